"""What every adapter must do: its real SDK against its platform's fake."""

import time
from collections import defaultdict
from itertools import cycle, islice
from types import SimpleNamespace

import pytest

from channels.abilities import StreamUpdate
from channels.contract.bot import Bot, words
from channels.contract.peer import THREAD
from channels.errors import RetryAfter
from channels.files import File
from draftwire.testing import ChannelContract
from tests.conftest import EVERY_PLATFORM, native, only
from tests.fakes.platform import GROUP, PRIVATE, Place

pytestmark = only(*EVERY_PLATFORM)
TABLE = File("table.csv", b"name,count", "text/csv")
REPEATED_BY_AIOHTTP = {"discord": ("delete",), "teams": ("edit", "delete")}
MEANT_TO_BE_REFUSED = ("bad_secret", "too_long", "changes_nothing", "deleted_message")


class TestBuiltIn(ChannelContract):
    @pytest.fixture
    def peer(self, platform, request):
        case = request.node.callspec.params
        if case.get("fault") == "reset" and case.get("op") in REPEATED_BY_AIOHTTP.get(platform.type, ()):
            pytest.skip("aiohttp itself repeats a PUT or DELETE once when a kept-alive connection is reset")
        platform.metered = False
        yield platform
        if not any(part in request.node.name for part in MEANT_TO_BE_REFUSED):
            # Teams' doctor asks about a chat that does not exist.
            expected = ["member"] if platform.type == "teams" and "sound_setup" in request.node.name else []
            assert [call.op for call in platform.calls if call.outcome == "refused"] == expected


@pytest.fixture
async def bot(platform):
    platform.metered = False
    async with Bot(platform) as bot:
        await bot.listen()
        yield bot


async def test_the_id_is_the_bots_own(bot, platform):
    assert str(platform.bot) in bot.id


async def test_other_bots_are_left_out_and_lines_are_kept(bot, platform):
    await platform.say("beep", GROUP, user=9, bot=True)
    await bot.hear("a person\nsecond line", GROUP)
    assert {message.text for message in bot.received} == {"a person\nsecond line"}


@pytest.fixture
def clock(platform, monkeypatch):
    """Lets a test move the clock by which the platform counts calls."""
    clock, serve = SimpleNamespace(**vars(time), now=1000.0), platform.serve
    clock.monotonic = lambda: clock.now
    for module in ("tests.fakes.platform", type(platform).__module__):
        monkeypatch.setattr(f"{module}.time", clock)

    async def serve_without_hints(*arguments):
        # An SDK that is told to wait would do so by the real clock.
        response = await serve(*arguments)
        for name in [name for name in response.headers if name.lower().startswith("x-ratelimit")]:
            del response.headers[name]
        return response

    monkeypatch.setattr(platform, "serve", serve_without_hints)
    return clock


async def prepared(channel, op, route, number):
    """Makes the message that a call needs, and gives the call."""
    content, nonce = words(f"message {number}"), f"nonce{number}"
    if op in ("edit", "delete"):
        message_id = await channel.send(route, words("first"), nonce)
    elif op in ("append_stream", "stop_stream"):
        message_id = await channel.start_stream(route, StreamUpdate("first", ()))
    return {
        "send": lambda: channel.send(route, content, nonce),
        "send_file": lambda: channel.send_file(route, TABLE, nonce),
        "edit": lambda: channel.edit(route, message_id, content),
        "delete": lambda: channel.delete(route, message_id),
        "typing": lambda: channel.typing(route, "Working"),
        "draft": lambda: channel.draft(route, 1, content),
        "start_stream": lambda: channel.start_stream(route, StreamUpdate("first", ())),
        "append_stream": lambda: channel.append_stream(route, message_id, StreamUpdate(" more", ())),
        "stop_stream": lambda: channel.stop_stream(route, message_id, StreamUpdate(" end", ())),
    }[op]


async def rush(channel, platform, clock, calls):
    """Makes each (op, route) at the first moment that its declared limits allow. Gives those refused for rate."""
    clock.now += 4000
    times, refused = defaultdict(list), set()
    for op, route in calls:
        platform.metered = False
        limits = channel.limits(op, route)
        for limit in limits:
            if len(times[limit]) >= limit.calls:
                clock.now = max(clock.now, times[limit][-limit.calls] + limit.seconds + 0.001)
        for limit in limits:
            times[limit].append(clock.now)
        call = await prepared(channel, op, route, len(platform.calls))
        platform.metered = True
        try:
            await call()
        except RetryAfter:
            refused.add(op)
    platform.metered = False
    return refused


def ops_of(channel, route):
    own = {"draft": ["draft"], "stream": ["start_stream", "append_stream", "stop_stream"], None: []}
    files = [] if channel.file_refusal(route, TABLE) else ["send_file"]
    return ["send", *files, "edit", "delete", "typing", *own[native(channel, route)]]


@pytest.mark.parametrize(
    "places", [[PRIVATE], [THREAD], [Place(chat) for chat in range(10, 22)]], ids=["private", "thread", "many"]
)
async def test_declared_limits_are_not_looser_than_the_platform(bot, platform, clock, places):
    channel, routes = bot.channel, [await bot.route(place) for place in places]
    if platform.type == "telegram":
        channel.settings = channel.settings.model_copy(update={"native_drafts": True})
    if platform.type == "teams":
        platform.consents = False
    ops = ops_of(channel, routes[0])
    # Each kind of call goes alone, and then all go together, which shows the windows that they share.
    for mix in (*([op] for op in ops), ops):
        # That is more than any declared window holds, and enough to meet a window that was not declared at all.
        limits = [limit for op in mix for limit in channel.limits(op, routes[0])]
        # An hour's window takes long to fill, so only sends do.
        count = 2 + max([60, *(limit.calls for limit in limits if limit.seconds < 3600 or mix == ["send"])])
        calls = islice(cycle((op, route) for route in routes for op in mix), count)
        assert await rush(channel, platform, clock, calls) == set()


async def test_limits_that_are_too_loose_are_noticed(bot, platform, clock):
    route, declared = await bot.route(), bot.channel.limits
    bot.channel.limits = lambda op, route: [limit._replace(calls=limit.calls + 2) for limit in declared(op, route)]
    assert await rush(bot.channel, platform, clock, [("send", route)] * 14) == {"send"}
