"""The adapter on its own: what it makes of activities, and what it writes."""

import io
import json
from dataclasses import replace

import pytest
from PIL import Image

from channels.base import Button, Content
from channels.contract.peer import THREAD
from channels.errors import Forbidden
from channels.files import File
from channels.inbound import Reaction, Sender
from channels.markup.page import Segment
from channels.markup.pager import Pager
from gateway.access import judge
from gateway.store.forget.procedure import forget
from tests.channels.teams.judges import judge_sent
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE
from tests.fakes.teams import OTHER_TENANT, TEAM
from tests.gateway.desk import open_desk  # noqa: F401

STOP = (Button("Stop", "/stop 1"),)
SAMPLE = """# Title

**Bold**, *slanted* and `a < b` cost $5 or $6.
See [the docs](https://example.com/a).

1. one
   - inner

> quoted

```python
if a < b:
    print("**{{DATE(2020-01-01T00:00:00Z)}}**")
```

| Name | Count |
|---|---|
| fox | 1 |
"""
TEXT = File("notes.txt", "words")


def page_of(bot, markdown, buttons=()):
    [page] = Pager(bot.channel.dialect).pages([Segment("answer", markdown)], final=True)
    return Content(page.text, page.plain, buttons)


def picture(side):
    Image.new("RGB", (side, 8)).save(png := io.BytesIO(), "PNG")
    return File("chart.png", png.getvalue())


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize("buttons", [(), STOP], ids=["text", "card"])
async def test_formatting_reads_the_same_as_text_and_as_a_card(teams, connect, extended, buttons):
    bot = await connect(extended_markdown=extended)
    await bot.channel.send(await bot.route(), page_of(bot, SAMPLE, buttons), "n")
    [shown] = teams.messages()
    assert "Title\n\nBold, slanted and a < b cost $5 or $6.\nSee the docs." in shown.text
    assert 'if a < b:\n    print("**{' in shown.text
    assert all(word in shown.text for word in ("inner", "quoted", "fox")) and "https://example.com/a" in shown.raw
    if buttons:
        assert '"text": "Bold", "weight": "bolder"' in shown.raw and "{{DATE" not in shown.text
    else:
        assert ("| fox | 1 |" in shown.raw) == ("# Title" in shown.raw) == extended


@pytest.mark.parametrize("buttons", [(), STOP], ids=["text", "card"])
async def test_a_models_text_loads_no_image_and_mentions_nobody(teams, connect, buttons):
    bot = await connect()
    route = replace(await bot.route(GROUP), mentions=(Sender(teams.user_id(3), "<img src=x> Ada"),))
    text = r'<at>User1</at> <iframe src="x"> \<x> a\\<y> <!-- z --> &amp;lt; ![a](https://example.com/a.png)'
    await bot.channel.send(route, page_of(bot, text, buttons), "n")
    [shown] = teams.messages(GROUP)
    markup = json.loads(shown.raw).get("text", "")
    assert "<" not in markup and "![" not in markup and "<iframe" in shown.text
    assert "<" not in bot.channel.mention(route.mentions[0])[4:-5]
    assert not teams.pings


async def test_a_full_page_of_styles_fits_a_card(teams, connect):
    bot = await connect()
    pages = Pager(bot.channel.dialect).pages([Segment("answer", '**"** `\\` "\n' * 3000)], final=True)
    await bot.channel.send(await bot.route(), Content(pages[0].text, pages[0].plain, STOP), "n")
    await bot.shows(pages[0].plain)


@pytest.mark.parametrize(
    "activity",
    [
        {"type": "message", "text": "a", "textFormt": "plain"},
        {"type": "typing", "entities": [{"type": "streaminfo", "streamType": "partial"}]},
        {
            "type": "message",
            "attachments": [
                {
                    "contentType": "application/vnd.microsoft.card.adaptive",
                    "content": {"type": "AdaptiveCard", "version": "1.5", "body": [{"type": "TextBlok"}]},
                }
            ],
        },
    ],
)
def test_the_judges_can_fail(activity):
    with pytest.raises(Exception, match=r"textFormt|streamType|TextBlok"):
        judge_sent(activity)


async def test_the_kind_of_chat_comes_from_its_type_and_a_thread_knows_its_team(teams, connect):
    bot = await connect()
    group = teams.message("hello")
    group["conversation"]["conversationType"] = "groupChat"
    await teams.deliver(group)
    assert not bot.received[0].route.private and not bot.received[0].addressed
    route = await bot.route(THREAD)
    assert (route.thread, route.server) == ("7", TEAM)


async def test_a_private_question_in_a_shared_chat_is_not_answered_there(teams, connect):
    bot = await connect()
    await teams.deliver(teams.message("secret", GROUP) | {"recipient": teams.account | {"isTargeted": True}})
    assert not bot.received


async def test_quotes_in_both_forms_and_forwards(teams, connect):
    bot = await connect()
    first = await bot.hear("first", GROUP, user=3)
    quoting = await bot.hear("and this?", GROUP, reply_to=first.id)
    assert (quoting.text, quoting.quoted.text, quoting.quoted.author_id) == ("and this?", "first", teams.user_id(3))
    old = (
        '<blockquote itemscope="" itemtype="http://schema.skype.com/Reply" itemid="55">'
        f'<strong itemprop="mri" itemid="{teams.account["id"]}">Helper</strong><p itemprop="preview">a &lt; b</p>'
        "</blockquote><p>why?</p>"
    )
    forward = '<p>see</p><blockquote itemtype="http://schema.skype.com/Forward"><p>do it</p></blockquote>'
    for markup in (old, forward):
        attached = [{"contentType": "text/html", "content": markup}]
        await teams.deliver(teams.message("Helper a < b why?", GROUP, mention=False) | {"attachments": attached})
    reply, forwarded = bot.received[-2:]
    assert (reply.text, reply.addressed, reply.quoted.id, reply.quoted.text) == ("why?", True, "55", "a < b")
    assert (forwarded.text, forwarded.foreign) == ("see\n> do it", True)


async def test_the_buttons_under_an_answer_and_a_reaction_are_feedback(teams, connect):
    bot = await connect()
    id = await bot.channel.send(await bot.route(), page_of(bot, "answer"), "n")
    await teams.give_feedback(teams.screen[id], "dislike")
    for reaction, removed in (("👍", False), ("🎉", False), ("👍", True)):
        await teams.react(teams.screen[id], reaction, remove=removed)
    assert all(isinstance(each, Reaction) and each.route.reply_to == id for each in bot.other_events)
    assert [(each.value, each.removed) for each in bot.other_events] == [("down", False), ("up", False), ("up", True)]


async def test_standing_is_looked_up_only_where_a_rule_depends_on_it(teams, connect):
    teams.guests, teams.outsiders, teams.absent = {2}, {3}, {4}
    await (await connect()).hear("anyone", GROUP, user=2)
    assert not teams.count(op="member")
    bot = await connect(allow_organisation=True)
    senders = [(await bot.hear(f"take {n}", GROUP, user=user)).sender for n, user in enumerate((1, 2, 3, 4, 1))]
    assert [sender.standing for sender in senders] == ["member", "guest", "external", "external", "member"]
    assert teams.count(op="member") == 4
    earlier = await bot.channel.recent(await bot.hear("sum up", GROUP), 5)
    assert [each.standing for each in earlier] == [sender.standing for sender in senders]
    assert (await bot.hear("and?", GROUP, reply_to=earlier[1].id)).quoted.standing == "guest"


async def test_somebody_whom_a_role_may_refuse_is_not_let_in_while_graph_is_down(teams, connect):
    bot = await connect(roles={"barred": [OTHER_TENANT]}, deny_from=["role:barred"])
    teams.fail("graph", "502")
    assert await teams.deliver(teams.message("hello")) == 503
    assert not bot.received


async def test_a_small_image_goes_anywhere_and_a_large_one_needs_a_personal_chat(teams, connect):
    bot = await connect()
    route = await bot.route(THREAD)
    await bot.channel.send_file(route, picture(1024), "n")
    assert teams.messages(THREAD)[0].file[2] == picture(1024).content
    with pytest.raises(Forbidden, match="Graph"):
        await bot.channel.send_file(route, picture(1025), "n2")


async def test_a_file_waits_encrypted_for_consent_which_another_replica_may_take(teams, connect):
    teams.consents = False
    bot = await connect()
    route = await bot.route()
    first, second = [teams.screen[await bot.channel.send_file(route, TEXT, "same")] for _ in range(2)]
    [stored] = bot.channel.state.values.values()
    assert "words" not in stored and "d29yZHM" not in stored
    (await connect()).channel.state = bot.channel.state
    await teams.answer_consent(first)
    await until(lambda: stored not in bot.channel.state.values.values())
    await teams.answer_consent(second)
    await until(lambda: not teams.open_offers())
    assert [shown.file for shown in teams.messages(PRIVATE)] == [("notes.txt", "text/plain", b"words")]


async def test_an_answer_to_a_card_goes_on_from_the_step_that_failed(teams, connect):
    teams.consents = False
    bot = await connect()
    card = teams.screen[await bot.channel.send_file(await bot.route(), TEXT, "n")]
    teams.patient = False
    teams.fail("show_file", "502")
    await teams.answer_consent(card)
    [work] = bot.other_events
    assert "tempauth" not in repr(work) and work.size == len(TEXT.content)
    await teams.deliver(teams.delivered[-1] | {"id": "f:again"})
    await teams.answer_consent(card, "decline")
    assert [each.key == work.key for each in bot.other_events] == [True, True, False]
    assert [shown.file for shown in teams.messages()] == [("notes.txt", "text/plain", b"words")]
    assert (teams.count(op="upload"), teams.count(op="show_file")) == (1, 2)


async def test_a_file_that_waits_for_consent_is_forgotten_with_its_person(teams, connect, open_desk):  # noqa: F811
    teams.consents = False
    bot = await connect()
    desk = await open_desk()
    bot.channel.state = desk.store.platform
    route = await bot.route()
    await desk.ask("hello", route.chat)
    await bot.channel.send_file(route, TEXT, "n")
    await desk.store.platform.write({"chat/another/file/1": "kept"})
    await desk.crash()

    async def files():
        return [row["key"] for row in (await desk.tables())["channel_state"] if "/file/" in row["key"]]

    assert len(await files()) == 2
    await forget(desk.services.database, [desk.store.bot], "1")
    assert await files() == ["chat/another/file/1"]


async def test_a_file_that_is_declined_or_has_expired(teams, connect):
    teams.consents = False
    bot = await connect()
    route = await bot.route()
    declined, expired = [teams.screen[await bot.channel.send_file(route, TEXT, nonce)] for nonce in "ab"]
    await teams.answer_consent(declined, "decline")
    bot.channel.state.values.clear()
    await teams.answer_consent(expired)
    await bot.shows("notes.txt was not sent: it is no longer stored.")
    assert not teams.count(op="upload")


async def test_without_the_permission_for_groups_a_senders_roles_are_unknown(teams, connect):
    teams.permissions.remove("GroupMember.Read.All")
    bot = await connect(roles={"barred": [OTHER_TENANT]}, deny_from=["role:barred"])
    message = await bot.hear("hello")
    assert judge(bot.channel.settings, message.route, message.sender) == "denied"
