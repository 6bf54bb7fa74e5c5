"""The socket between one page and its web channel."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from channels.web import inbound
from channels.web.adapter import WebChannel
from channels.web.exchange import Event
from channels.web.rooms import Viewer
from config.language import tr
from gateway.bots.runner import Runner
from gateway.commands.table import menu
from gateway.http.web_chat.accepting import accept
from gateway.http.web_chat.drawing import whole_chat
from gateway.tasks import Tasks, wait_at_most

NOT_THE_OWNER = 4001
"""A close code: the page tries again at once, and a load balancer then offers it another replica."""
CHECK_INTERVAL_S = 1.0
QUIET_CHECKS = 10
"""After this many, an empty frame shows the page that the connection is alive."""
SEND_TIMEOUT_S = 60.0


async def serve(request: web.Request, runner: Runner, chat: str, admitted: Callable[[], bool]) -> web.StreamResponse:
    """Sends the whole chat, then each change, for as long as this replica owns the channel and `admitted` holds."""
    socket = web.WebSocketResponse(max_msg_size=inbound.MAX_FRAME_BYTES, compress=False, timeout=1)
    await socket.prepare(request)
    channel, bot, state = runner.channel, runner.bot, runner.health().state
    assert isinstance(channel, WebChannel)
    if not bot or state != "connected":
        await socket.close(code=NOT_THE_OWNER if state == "standby" else WSCloseCode.TRY_AGAIN_LATER)
        return socket
    tasks = Tasks()
    with channel.rooms.watch(chat) as viewer:
        exchanges = await whole_chat(bot.store, channel, chat)
        transcript = [event for exchange in exchanges for event in exchange.events()]
        limits = {
            "chars": inbound.MAX_TEXT_CHARS,
            "files": inbound.MAX_FILES,
            "bytes": channel.settings.max_attachment_bytes,
        }
        commands = {
            name: tr(description) for name, description in menu(channel.settings, runner.settings.root.tools).items()
        }
        hello = {"type": "hello", "commands": commands, "limits": limits}

        async def read() -> None:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and admitted():
                    receipt = await accept(frame.data, chat, channel, bot.store, runner.connection)
                    viewer.push(f"receipt/{receipt['id']}", receipt)

        tasks.spawn(read()).add_done_callback(lambda _: viewer.drop())
        try:
            with suppress(ConnectionError, TimeoutError):
                await _send(socket, [hello, *transcript])
                await _relay(socket, viewer, admitted, lambda: runner.bot is bot)
        finally:
            await tasks.close()
    await socket.close(drain=False)
    return socket


async def _relay(
    socket: web.WebSocketResponse, viewer: Viewer, admitted: Callable[[], bool], owned: Callable[[], bool]
) -> None:
    quiet = 0
    while owned():
        await wait_at_most(viewer.changed, CHECK_INTERVAL_S)
        if viewer.dropped or not admitted():
            return
        quiet += 1
        if (events := viewer.take()) or quiet >= QUIET_CHECKS:
            quiet = 0
            await _send(socket, events)


async def _send(socket: web.WebSocketResponse, events: list[Event]) -> None:
    async with asyncio.timeout(SEND_TIMEOUT_S):
        await socket.send_str(json.dumps(events))
