"""Compares what Discord grants the bot with what its settings need."""

from collections.abc import Iterator
from typing import Any

import discord

from channels.discord.errors import NO_INTENT
from channels.discord.rest import RestApi
from channels.discord.settings import DiscordSettings
from config.finding import Finding
from config.payloads import Json

PERMISSIONS = {
    "view_channel": "View Channels",
    "send_messages": "Send Messages",
    "send_messages_in_threads": "Send Messages in Threads",
    "read_message_history": "Read Message History",
    "attach_files": "Attach Files",
    "send_voice_messages": "Send Voice Messages",
    "create_public_threads": "Create Public Threads",
}
SERVERS_A_PAGE = 200
SERVERS_NAMED = 20
"""The servers past this many are summed up, so that the report on a public bot stays readable."""


async def servers_of(rest: RestApi) -> list[Json]:
    servers: list[Json] = []
    while True:
        after = {"after": servers[-1]["id"]} if servers else {}
        page = await rest.get("/users/@me/guilds", {"limit": SERVERS_A_PAGE} | after)
        servers += page
        if len(page) < SERVERS_A_PAGE:
            return servers


def may_read_content(application: Json) -> bool:
    granted = discord.ApplicationFlags(gateway_message_content=True, gateway_message_content_limited=True)
    return bool(application.get("flags", 0) & granted.value)


def answers_unaddressed(settings: DiscordSettings) -> bool:
    """Whether any chat is answered without a mention."""
    return not {settings.respond, *(chat.respond for chat in settings.chats.values())} <= {"mention", None}


def findings(settings: DiscordSettings, application: Json, servers: list[Any]) -> Iterator[Finding]:
    yield _intent(settings, may_read_content(application))
    if application.get("interactions_endpoint_url"):
        yield Finding(
            "error",
            "buttons and slash commands go elsewhere: clear the Interactions Endpoint URL in the Developer Portal",
        )
    invitation = discord.utils.oauth_url(
        application["id"], permissions=discord.Permissions(**dict.fromkeys(PERMISSIONS, True))
    )
    if not servers:
        yield Finding("warning", f"the bot is in no server, so nobody can write to it: invite it at {invitation}")
    joined = {server["id"] for server in servers}
    for bare in sorted(joined & settings.chats.keys()):
        yield Finding("error", f"`chats.{bare}` matches no chat: this is a server's id; write `server:` before it")
    for absent in sorted(set(settings.allow_servers) - joined):
        yield Finding("warning", f"the bot is not in server {absent} of `allow_servers`: invite it at {invitation}")
    checked = sorted((_permissions(settings, server) for server in servers), key=lambda each: each.level == "ok")
    yield from checked[:SERVERS_NAMED]
    rest = checked[SERVERS_NAMED:]
    if lacking := sum(each.level != "ok" for each in rest):
        yield Finding("warning", f"the bot lacks permissions in {lacking} more of its {len(servers)} servers")
    elif rest:
        yield Finding("ok", f"the bot has its permissions in {len(rest)} more servers")


def _intent(settings: DiscordSettings, granted: bool) -> Finding:
    if settings.message_content_intent:
        return Finding("ok", "the message content intent is granted") if granted else Finding("error", NO_INTENT)
    remedy = "switch on Message Content Intent in the Developer Portal and set `message_content_intent: true`"
    if answers_unaddressed(settings):
        return Finding("error", f"`respond` asks for messages that Discord hides from the bot: {remedy}")
    if settings.auto_thread:
        return Finding("warning", f"in the bot's threads each message must still mention it: {remedy}")
    return Finding("ok", "without the message content intent, the bot reads only direct messages and mentions")


def _permissions(settings: DiscordSettings, server: Json) -> Finding:
    held = discord.Permissions(int(server["permissions"]))
    needed = [key for key in PERMISSIONS if settings.auto_thread or key != "create_public_threads"]
    lacking = [PERMISSIONS[key] for key in needed if not (held.administrator or getattr(held, key))]
    if not lacking:
        return Finding("ok", f"the bot has its permissions in {server['name']}")
    return Finding(
        "warning",
        f"in {server['name']} the bot lacks {', '.join(lacking)}: grant that to its role, or in each channel it serves",
    )
