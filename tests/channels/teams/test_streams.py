"""Native streams, judged by Microsoft's own streamer and by its Web Chat."""

import pytest

from channels.abilities import StreamUpdate, ToolStatus
from tests.channels.teams.judges import installed
from tests.channels.web.conftest import browser  # noqa: F401
from tests.daemon import until

WEB_CHAT = """() => {
  const observable = (subscribe) => ({ subscribe: (observer) => (subscribe(observer), { unsubscribe() {} }) });
  const directLine = {
    activity$: observable((observer) => (window.show = (activity) => observer.next(activity))),
    connectionStatus$: observable((observer) => [0, 1, 2].forEach((status) => observer.next(status))),
    end() {},
  };
  WebChat.renderWebChat({ directLine }, document.querySelector("main"));
}"""


async def our_stream(teams, connect):
    bot = await connect(native_streams=True)
    channel, route = bot.channel, await bot.route()
    id = await channel.start_stream(route, StreamUpdate("", (ToolStatus("1", "search", "running"),), ""))
    await channel.append_stream(route, id, StreamUpdate("One", (), "One", 2))
    await channel.stop_stream(route, id, StreamUpdate(" two", (), "One two", 3))
    return id, route, list(teams.sent)


def protocol_of(activity):
    """All that a stream's rules speak of, apart from its id."""
    [info] = [entity for entity in activity["entities"] if entity["type"] == "streaminfo"]
    kind = [(copy["streamType"], "streamId" in copy) for copy in (info, activity["channelData"])]
    return activity["type"], activity["text"], activity["replyToId"], kind, info.get("streamSequence")


async def test_microsofts_streamer_passes_the_fake_and_says_the_same(teams, connect):
    from microsoft_teams.api import ApiClient, ConversationReference
    from microsoft_teams.apps.http_stream import HttpStream
    from microsoft_teams.common import ClientOptions

    _, route, ours = await our_stream(teams, connect)
    service_url = f"{teams.url}/smba"
    chat = {"bot": teams.account, "conversation": {"id": route.chat}, "activityId": route.reply_to}
    stream = HttpStream(
        ApiClient(service_url, ClientOptions(token=next(iter(teams.tokens)))),
        ConversationReference.model_validate(chat | {"channelId": "msteams", "serviceUrl": service_url}),
    )
    stream.update("Running search…")
    await until(lambda: len(teams.sent) == 4)
    stream.emit("One")
    await until(lambda: len(teams.sent) == 5)
    stream.emit(" two")
    await stream.close()
    theirs = [*teams.sent[3:5], teams.sent[-1]]
    del teams.sent[3:]
    assert list(map(protocol_of, ours)) == list(map(protocol_of, theirs))
    assert [shown.text for shown in teams.messages()] == ["One two"] * 2 and not teams.count(outcome="refused")


@pytest.mark.browser
async def test_web_chat_shows_one_growing_message(teams, connect, browser):  # noqa: F811
    from playwright.async_api import expect

    script = installed("dist/webchat.js")
    id, _, activities = await our_stream(teams, connect)
    page = await browser.new_page()
    await page.set_content("<main style='height: 400px'></main>")
    await page.add_script_tag(path=script)
    await page.evaluate(WEB_CHAT)
    await page.wait_for_function("window.show !== undefined")
    for number, (activity, text) in enumerate(zip(activities, ("", "One", "One two"), strict=True)):
        stamp = {"id": f"{id}-{number}" if number else id, "timestamp": f"2030-01-01T00:00:0{number}Z"}
        await page.evaluate("(activity) => show(activity)", activity | stamp | {"from": {"id": "bot", "role": "bot"}})
        # Web Chat shows no status.
        if text:
            await expect(page.locator(".webchat__bubble__content")).to_have_text([text], timeout=8000)
