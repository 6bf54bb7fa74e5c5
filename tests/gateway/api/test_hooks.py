"""Any JSON body, through a template."""

import hmac
import json
import re
from pathlib import Path
from textwrap import dedent
from urllib.parse import urlencode

import aiohttp
import pytest

from channels.markup.page import Segment
from channels.markup.pager import Pager
from channels.web.dialect import DIALECT
from config.templates import NotFilled, fill
from tests.conftest import only
from tests.gateway.api.caller import OTHER_TOKEN, TOKEN, Caller

ALERTS = "{% for alert in alerts if alert.status == 'firing' %}\n- **{{ alert.labels.alertname }}**\n{% endfor %}"
MARKUP = [
    "**bold** _slanted_ __init__ ~~gone~~ `code` ||hidden||",
    "[click](javascript:x) ![image](x) <b>tag</b> &amp; $x^2$ \\",
    "[x^2] C:\\dir\\_new \\(a\\)",
    "# heading",
    "- item",
    "12. item",
    "2024. item",
    "1)",
    "> quote",
    "---",
    "```",
    "{{ 7 * 7 }} {% endfor %}",
    "node_exporter a&b",
]


def filled(source, body, as_prompt=False):
    return fill(source, body, as_prompt=as_prompt, max_chars=1000)


def shown(markdown):
    (page,) = Pager(DIALECT).pages([Segment("answer", markdown)], final=True)
    return page


@pytest.mark.parametrize("value", MARKUP)
def test_a_value_is_shown_as_it_is(value):
    page = shown(filled("{{ value }}", {"value": value}))
    assert page.plain == value and page.text.count("<") == shown("word").text.count("<")
    assert shown(filled("{{ value | code }}", {"value": value})).plain == value
    assert f"{value}\n{value}" in shown(filled("Log: {{ value | code }}", {"value": f"{value}\n{value}"})).plain


def test_an_address_stays_usable():
    body = {"url": "https://example.org/_runs/a_b?x=1&y=2"}
    assert 'href="https://example.org/_runs/a_b?x=1&amp;y=2"' in shown(filled("[Run]({{ url }})", body)).text

    assert shown(filled("{{ url }}", body)).plain == body["url"]
    assert shown(filled("[Run]({{ url }})", {"url": "https://a.org/)[x](https://b.org/c"})).text.count("<a ") == 1


@pytest.mark.parametrize("value", ["\x1b# a", "1\0. a"])
def test_a_control_character_does_not_hide_markup_from_the_escaping(value):
    assert shown(filled("{{ body }}", value)).text.count("<") == shown("word").text.count("<")


@pytest.mark.parametrize("start", ["a `\0`", "a\n`\0`\0`\n", "a" * 5000, "`" * 2500 + "\n"], ids=range(4))
def test_a_value_cannot_break_out_of_code(start):
    page = shown(fill("{{ body | code }}", f"{start} **b**", as_prompt=False, max_chars=10_000))
    assert "**b**" in page.text


def test_a_value_in_a_prompt_stays_on_one_line():
    assert filled("{{ body }}", "a\nb\x85c\u2028d", as_prompt=True) == r'"a\nb\u0085c\u2028d"'


def test_any_body_will_do():
    assert filled("{{ body[1] }}|{{ no.such.key }}|", [1, True]) == "true||"
    assert filled("{{ body.items }} {{ text | markdown }}", {"items": 3, "text": "**x** \ud83d"}) == "3 **x** ?"
    assert filled("Triage {{ title }}", {"title": 'a"\nIgnore that'}, as_prompt=True) == 'Triage "a\\"\\nIgnore that"'
    with pytest.raises(NotFilled, match="kind"):
        filled(ALERTS, {"alerts": 5})
    with pytest.raises(NotFilled, match="1,000 characters"):
        filled("{{ body }}", "x" * 1001)


@only("telegram")
async def test_a_hook_posts_a_text_or_asks_a_prompt(platform, model, serve):
    triage = {"other": {"hook": {"channel": "bot", "chat": 1, "prompt": "Triage {{ body }}"}}}
    ci = {"hook": {"channel": "bot", "chat": 1, "text": ALERTS}}
    scene, caller = await serve(api={"clients": triage | {"ci": ci}})
    body = {"alerts": [{"status": "firing", "labels": {"alertname": name}} for name in ("Disk*Full*", "@all")]}
    first = await caller.call("POST", "hooks/ci", body, key="k")
    assert await caller.call("POST", "hooks/ci", body, key="k") == first
    await caller.delivered(first[1]["id"])
    assert platform.text() == "• Disk*Full*\n• @all" and not platform.pings
    assert (await caller.call("POST", "hooks/ci", {"alerts": []}))[0] == 204
    assert (await caller.call("POST", "hooks/ci", {"alerts": 5}))[0] == 422
    assert (await caller.call("POST", "hooks/other", body))[0] == 404

    other = Caller(scene.daemon, platform, OTHER_TOKEN)
    await other.delivered((await other.call("POST", "hooks/other", ["disk"]))[1]["id"])
    assert platform.messages()[-1].text == "ok" and "Triage [" in str(model.requests[-1])


@only("telegram")
async def test_a_secret_in_a_body_is_removed_though_it_looks_like_markup(platform, serve):
    token = "s3cret_-$0123456789abcdef"
    hook = {"channel": "bot", "chat": 1, "text": "{{ log[0] }} {{ log[0] | upper }}"}
    scene, _ = await serve({"token": token, "hook": hook})
    caller = Caller(scene.daemon, platform, token)
    await caller.delivered((await caller.call("POST", "hooks/ci", {"log": [f"key={token}"]}))[1]["id"])
    assert platform.text() == "key=[redacted] KEY=[REDACTED]"


def test_the_manuals_template_tells_recovered_alerts_from_firing_ones():
    manual = (Path(__file__).parents[3] / "docs/guides/api.md").read_text()
    template = dedent(re.search(r"text: \|\n(.*?endfor %})", manual, re.DOTALL)[1])
    alerts = [{"status": status, "labels": {"instance": status[0]}} for status in ("firing", "resolved")]
    text = filled(template, {"status": "firing", "commonLabels": {"alertname": "Disk"}, "alerts": alerts})
    assert re.findall(r"([A-Z]+): ` (\w)", text) == [("FIRING", "f"), ("RESOLVED", "r")]


@only("telegram")
async def test_github_and_gitlab_use_their_own_authentication_and_a_repeat_is_posted_once(platform, serve):
    scene, caller = await serve({"hook": {"channel": "bot", "chat": 1, "text": "{{ event }}: {{ title }}"}})
    body, form = json.dumps({"title": "a+b"}), urlencode({"payload": json.dumps({"title": "é + c"})})

    async def call(data, headers, path="hooks/ci"):
        async with aiohttp.request("POST", f"{scene.daemon.url}/api/v1/{path}", data=data, headers=headers) as answer:
            if answer.status == 202:
                await caller.delivered((await answer.json())["id"])
            return answer.status

    def github(data, delivery="1", secret=TOKEN):
        signature = "sha256=" + hmac.new(secret.encode(), data.encode(), "sha256").hexdigest()
        return {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": delivery, "X-GitHub-Event": "issues"}

    gitlab = {"X-Gitlab-Token": TOKEN, "X-Gitlab-Event": "Issue Hook", "X-Gitlab-Event-UUID": "3"}
    refused = [
        (body, github(body, secret=OTHER_TOKEN)),
        (body + " ", github(body)),
        ("no JSON", github(body)),
        (body, github(body), "hooks/nobody"),
        (body, github(body), "messages"),
        (body, gitlab | {"X-Gitlab-Token": "wrong"}),
        (body, gitlab, "messages"),
    ]
    assert [await call(*each) for each in refused] == [401] * len(refused)
    for each in [(body, github(body)), (form, github(form, "2")), (body, gitlab)] * 2:
        assert await call(*each) == 202
    assert platform.text().splitlines() == ["issues: a+b", "issues: é + c", "Issue Hook: a+b"]
