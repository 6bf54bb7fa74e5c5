"""A strict Slack: the Web API with native streams, Socket Mode, and the signed Events API."""

import asyncio
import contextlib
import hashlib
import hmac
import html
import json
import math
import mimetypes
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from markdown_it import MarkdownIt

from tests.fakes.platform import PRIVATE, FakePlatform, Place, Refused, Shown

TEAM = "T1"
METHODS = {
    # The op, the scope that it needs, and calls a minute.
    "auth.test": ("auth", None, None),
    "apps.connections.open": ("connect", None, None),
    "users.info": ("user", "users:read", 100),
    "conversations.history": ("history", None, 50),
    "conversations.replies": ("replies", None, 50),
    "conversations.members": ("members", "channels:read", 100),
    "conversations.info": ("channel", "channels:read", 50),
    "usergroups.list": ("user_groups", "usergroups:read", 20),
    "conversations.open": ("private_chat", "im:write", 50),
    "agents.sessions.setStatus": ("typing", "chat:write", 100),
    "chat.postMessage": ("send", "chat:write", None),
    "chat.update": ("edit", "chat:write", 50),
    "chat.delete": ("delete", "chat:write", 50),
    "chat.startStream": ("start_stream", "chat:write", 20),
    "chat.appendStream": ("append_stream", "chat:write", 100),
    "chat.stopStream": ("stop_stream", "chat:write", 20),
    "files.getUploadURLExternal": ("upload_url", "files:write", 100),
    "files.completeUploadExternal": ("send_file", "files:write", 100),
    "assistant.threads.setSuggestedPrompts": ("prompts", "assistant:write", 100),
    "files.info": ("file_info", "files:read", 100),
    "files.delete": ("delete_file", "files:write", 50),
}
TAKE_JSON = ("conversations.open", "chat.", "agents.", "assistant.", "files.completeUploadExternal")
SCOPES = {"app_mentions:read", "assistant:write", "chat:write", "commands", "files:read", "files:write", "users:read"}
SCOPES |= {"im:write", "usergroups:read"} | {f"{kind}:history" for kind in ("channels", "groups", "im", "mpim")}
SCOPES |= {f"{kind}:read" for kind in ("channels", "groups", "mpim", "reactions")}
PING = re.compile(r"<!(?:channel|here|everyone|subteam)[^>]*>|<@[UW]\w+[^>]*>")
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def read_markdown(source):
    text = html.unescape(re.sub(r"<[^>]*>", "", MARKDOWN.render(source).replace("</p>\n", "\n\n")))
    return re.sub(r"\n{3,}", "\n\n", re.sub("[\u200b\u2060]", "", text)).strip("\n")


def expand(markdown):
    """The kinds of block that Slack makes of Markdown. A table has at most 100 rows of 20 cells."""
    kinds, rows, cells = [], 0, 0
    for token in MARKDOWN.parse(markdown):
        if token.level == 0 and token.nesting >= 0:
            kind = {"heading_open": "header", "hr": "divider", "table_open": "table"}.get(token.type, "rich_text")
            if kind != "rich_text" or kinds[-1:] != [kind]:
                kinds.append(kind)
            rows = 0
        elif token.type == "tr_open":
            rows, cells = rows + 1, 0
        elif token.type in ("th_open", "td_open"):
            cells += 1
        require(rows <= 100 and cells <= 20, "invalid_blocks")
    return kinds


def stored_kinds(args):
    """The kinds of block that a message is stored as."""
    blocks = (
        [{"type": "markdown", "text": args["markdown_text"]}] if "markdown_text" in args else args.get("blocks", [])
    )
    return [kind for one in blocks for kind in (expand(one["text"]) if one["type"] == "markdown" else [one["type"]])]


def error(code, **details):
    return web.json_response({"ok": False, "error": code} | details)


def require(condition, code, **details):
    if not condition:
        raise Refused(error(code, **details))


def _as_read(message, args):
    """The payload of a message's metadata is given only to those who ask for it."""
    if "metadata" in message and args.get("include_all_metadata") not in ("true", "1"):
        return message | {"metadata": {"event_type": message["metadata"]["event_type"]}}
    return message


@dataclass
class Stream:
    expires: float
    chunked: bool | None = None
    stopped_by_user: bool = False
    tasks: dict = field(default_factory=dict)


class FakeSlack(FakePlatform):
    type = "slack"

    def __init__(self, bot=4242, events_api=False):
        super().__init__(bot)
        self.me = self.user_id(bot)
        self.token, self.app_token, self.signing_secret = (
            f"xoxb-{bot}-bot-secret",
            f"xapp-{bot}-app-secret",
            "5ec2e7" * 5,
        )
        self.events_api, self.webhook_url = events_api, None
        self.scopes = set(SCOPES)
        self.group_members = []
        self.users = defaultdict(dict)
        """What `users.info` adds for a user's number, such as `is_restricted`."""
        self.refuse = {}
        """An error code by op."""
        self.strange_chats = set()
        """The numbers of the chats that the bot is no member of."""
        self.responses = defaultdict(list)
        """What was posted to each slash command's `response_url`."""
        self.prompts = {}
        """The suggested prompts by place."""
        self.history = defaultdict(dict)
        self.streams, self.statuses, self.files = {}, {}, {}
        self.uploads, self.max_file_bytes = {}, 2**30
        """The name and the length of each file that may be uploaded and has not been shared yet."""
        self.stream_life_s, self.stream_bytes, self.ack_timeout_s, self.page_size = 300, 11_000, 3, 200
        self.share_delay_s = 0
        """How long after its upload is completed a file is posted."""
        self.sockets, self.answers_pings, self.unacknowledged = [], True, {}
        self.spreads_events = False
        """Slack sends each payload to any one of an app's sockets: with this to each in turn, else to the newest."""
        self.left = set()
        """The users who are no longer in any channel."""
        self._threads, self._last_ts, self._retries, self._kinds, self._file_entries = {}, 0, set(), {}, {}

    @property
    def socket(self):
        return self.sockets[-1] if self.sockets else None

    async def __aexit__(self, *error):
        for task in self._retries:
            task.cancel()
        await super().__aexit__(*error)

    def config(self):
        transport = {"signing_secret": self.signing_secret} if self.events_api else {"app_token": self.app_token}
        return {"type": "slack", "bot_token": self.token, "api_base_url": f"{self.url}/api"} | transport

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._api),
            web.get("/socket", self._socket),
            web.get("/files/{id}", self._file),
            web.post("/upload/{id}", self._upload),
            web.post("/commands/{chat}/{trigger}", self._respond),
        ]

    def user_id(self, user):
        return f"U{user:08d}"

    def chat_id(self, place):
        return f"{'C' if place.group else 'D'}{place.chat:08d}"

    def thread_ts(self, place):
        """A thread that nobody opened hangs from a deleted message."""
        if place.thread is None:
            return None
        if place not in self._threads:
            self._threads[place] = self._record(self.chat_id(place), {"subtype": "tombstone", "text": "Deleted."})
        return self._threads[place]

    def place(self, chat, thread_ts=None):
        place = Place(int(chat[1:]), chat[0] == "C")
        if not thread_ts:
            return place
        known = (known for known, ts in self._threads.items() if ts == thread_ts)
        place = next(known, None) or Place(place.chat, place.group, next(self.ids))
        self._threads[place] = thread_ts
        return place

    def _ts(self):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06d}"

    def _record(self, chat, message, thread_ts=None):
        ts = self._ts()
        self.history[chat][ts] = message = {"type": "message", "ts": ts} | message
        if root := self.history[chat].get(thread_ts):
            root["thread_ts"] = thread_ts
            message["parent_user_id"] = root.get("user")
        if thread_ts:
            message["thread_ts"] = thread_ts
        return ts

    def file_entry(self, file_id, name, media_type, data):
        """Stores a file, and gives Slack's description of it."""
        self.files[file_id] = data
        entry = {"id": file_id, "name": name, "mimetype": media_type, "size": len(data)}
        self._file_entries[file_id] = entry | {"url_private_download": f"{self.url}/files/{file_id}"}
        return dict(self._file_entries[file_id])

    # What people do

    async def say(
        self, text, place=PRIVATE, *, user=1, mention=True, reply_to=None, file=None, voice=False, bot=False, **fields
    ):
        """`raw` is text in Slack's own syntax. Other `fields` are added to the event."""
        chat, text = self.chat_id(place), fields.pop("raw", html.escape(text, quote=False))
        message = {"user": self.user_id(user), "team": self.users[user].get("team_id", TEAM)}
        message["text"] = f"<@{self.me}> {text}" if place.group and mention else text
        if bot:
            message["bot_id"] = f"B{user}"
        if file:
            entry = self.file_entry(f"F{next(self.ids)}", *file)
            if voice:
                entry |= {"subtype": "slack_audio", "media_display_type": "audio"}
            message |= {"subtype": "file_share", "files": [entry]}
        thread_ts = self.history[chat][reply_to].get("thread_ts", reply_to) if reply_to else self.thread_ts(place)
        ts = self._record(chat, message | fields, thread_ts)
        await self.repeat(ts)
        return ts

    async def edit(self, message_id, text, *, add_mention=False):
        """A person edits their message. A mention of the bot at its start stays."""
        chat = self._chat_of(message_id)
        before = self.history[chat][message_id]
        mention = f"<@{self.me}> " if add_mention or before["text"].startswith(f"<@{self.me}>") else ""
        edited = {"user": before["user"], "ts": f"{int(time.time())}.000000"}
        await self.change(message_id, text=mention + html.escape(text, quote=False), edited=edited)
        if mention and chat[0] == "C":
            await self.event(self.history[chat][message_id] | {"type": "app_mention", "channel": chat})

    async def change(self, message_id, **fields):
        """Changes a message, as an edit or a link's preview does."""
        chat, ts = self._chat_of(message_id), self._ts()
        before = self.history[chat][message_id]
        self.history[chat][message_id] = after = before | fields
        event = {"type": "message", "subtype": "message_changed", "hidden": True, "channel": chat, "ts": ts}
        if self._history_scope(chat) in self.scopes:
            await self.event(event | {"event_ts": ts, "message": after, "previous_message": before})

    async def take_back(self, message_id):
        """A person deletes their message. One that has replies leaves a tombstone."""
        chat, ts = self._chat_of(message_id), self._ts()
        if any(id != message_id and each.get("thread_ts") == message_id for id, each in self.history[chat].items()):
            return await self.change(
                message_id, subtype="tombstone", text="This message was deleted.", user="USLACKBOT"
            )
        event = {"type": "message", "subtype": "message_deleted", "hidden": True, "channel": chat, "ts": ts}
        before = self.history[chat].pop(message_id)
        return await self.event(event | {"event_ts": ts, "deleted_ts": message_id, "previous_message": before})

    async def react(self, shown, emoji, *, user=1, remove=False):
        name = {"👍": "+1", "👍🏽": "+1::skin-tone-4", "👎": "-1", "🎉": "tada"}[emoji]
        chat = self.chat_id(shown.place)
        event = {"type": "reaction_removed" if remove else "reaction_added", "user": self.user_id(user)}
        event |= {"reaction": name, "item_user": self.history[chat][shown.id]["user"], "event_ts": self._ts()}
        await self.event(event | {"item": {"type": "message", "channel": chat, "ts": shown.id}})

    async def open_app(self, tab="messages", place=PRIVATE, *, user=1):
        event = {"type": "app_home_opened", "user": self.user_id(user), "channel": self.chat_id(place), "tab": tab}
        await self.event(event | {"event_ts": self._ts()})

    def _chat_of(self, message_id):
        return next(chat for chat, messages in self.history.items() if message_id in messages)

    async def repeat(self, message_id):
        chat = self._chat_of(message_id)
        event = self.history[chat][message_id] | {"channel": chat, "event_ts": message_id}
        if self._history_scope(chat) in self.scopes:
            await self.event(event | {"channel_type": "im" if chat[0] == "D" else "channel"})
        if chat[0] == "C" and f"<@{self.me}>" in event["text"]:
            await self.event({key: value for key, value in event.items() if key != "subtype"} | {"type": "app_mention"})

    async def click(self, shown, label, *, user=1):
        chat = self.chat_id(shown.place)
        action = {"type": "button", "value": shown.buttons[label], "action_ts": self._ts()}
        payload = {"type": "block_actions", "user": {"id": self.user_id(user), "team_id": TEAM}, "actions": [action]}
        await self.deliver("interactive", payload | {"channel": {"id": chat}, "message": self.history[chat][shown.id]})

    async def slash(self, text, place=PRIVATE, *, user=1):
        payload = {"command": "/draftwire", "text": text, "trigger_id": self._ts(), "team_id": TEAM}
        payload["response_url"] = f"{self.url}/commands/{self.chat_id(place)}/{payload['trigger_id']}"
        await self.deliver(
            "slash_commands", payload | {"user_id": self.user_id(user), "channel_id": self.chat_id(place)}
        )

    async def press_stop(self, place, *, user=1):
        """Slack's own Stop button, which ends the thread's streams before the app hears of it."""
        stopped = [shown for shown in self.messages(place) if shown.open]
        for shown in stopped:
            shown.open, self.streams[shown.id].stopped_by_user = False, True
        event = {"type": "agent_session_stopped", "user": self.user_id(user), "event_ts": self._ts()}
        event |= {"channel": self.chat_id(place), "thread_ts": self.thread_ts(place)}
        await self.event(event | {"streaming_message_ts": [shown.id for shown in stopped]})

    def expire_streams(self):
        for ts, stream in self.streams.items():
            stream.expires = 0
            self._streaming(ts)

    # Delivery to the app

    async def event(self, event):
        payload = {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{next(self.ids)}", "event": event}
        await self.deliver("events_api", payload)

    async def deliver(self, kind, payload):
        """What is said while no app is connected is never delivered."""
        if self.events_api:
            if self.webhook_url:
                assert (await self.post(kind, payload))[0] == 200
        elif self.socket is not None:
            envelope = {"type": kind, "envelope_id": str(next(self.ids)), "payload": payload, "retry_attempt": 0}
            self.unacknowledged[envelope["envelope_id"]] = envelope
            await self._push(envelope)
            if kind == "events_api":
                self._retries.add(task := asyncio.create_task(self._redeliver(envelope)))
                task.add_done_callback(self._retries.discard)

    async def post(self, kind, payload, *, secret=None, age_s=0, body=None):
        """One signed request of the Events API. Gives the answer's status and text."""
        forms = {"interactive": {"payload": json.dumps(payload)}, "slash_commands": payload}
        body = body or (urlencode(forms[kind]) if kind in forms else json.dumps(payload))
        at = str(int(time.time() - age_s))
        digest = hmac.new((secret or self.signing_secret).encode(), f"v0:{at}:{body}".encode(), hashlib.sha256)
        headers = {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": f"v0={digest.hexdigest()}"}
        headers["Content-Type"] = "application/x-www-form-urlencoded" if kind in forms else "application/json"
        async with aiohttp.request("POST", self.webhook_url, data=body, headers=headers) as response:
            return response.status, await response.text()

    async def disconnect(self, reason=None):
        """Asks the app to leave or, with no reason, drops its socket. After a warning, the socket still works."""
        self.connected.clear()
        socket = self.socket
        if reason != "warning":
            self.sockets.remove(socket)
        await (socket.send_json({"type": "disconnect", "reason": reason}) if reason else socket.close())

    async def _push(self, envelope):
        if self.sockets:
            if self.spreads_events:
                self.sockets.append(self.sockets.pop(0))
            with contextlib.suppress(ConnectionError):
                await self.socket.send_json(envelope)

    async def _redeliver(self, envelope):
        for attempt in (1, 2, 3):
            await asyncio.sleep(self.ack_timeout_s)
            if envelope["envelope_id"] not in self.unacknowledged:
                return
            await self._push(envelope | {"retry_attempt": attempt})

    async def _socket(self, request):
        socket = web.WebSocketResponse(autoping=False, timeout=1)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self.sockets.append(socket)
        for envelope in list(self.unacknowledged.values()):
            if envelope["type"] == "events_api":
                await self._push(envelope | {"retry_attempt": 1})
        self.connected.set()
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self.unacknowledged.pop(frame.json()["envelope_id"], None)
                elif frame.type is aiohttp.WSMsgType.PING and self.answers_pings:
                    await socket.pong(frame.data)
        finally:
            self.sockets = [each for each in self.sockets if each is not socket]
        return socket

    async def _file(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}" or "files:read" not in self.scopes:
            return web.Response(text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html")
        return web.Response(body=self.files[request.match_info["id"]])

    async def _upload(self, request):
        file_id, data = request.match_info["id"], await request.content.read()

        def answer(call):
            if len(data) != self.uploads[file_id][1]:
                raise Refused(web.Response(status=400))
            self.files[file_id] = data
            return web.Response(text=f"OK - {len(data)}")

        return await self.serve(request, "upload", None, {}, answer)

    async def _respond(self, request):
        """A slash command's `response_url`, which needs no token and no membership, and works five times."""
        args, trigger = await request.json(), request.match_info["trigger"]

        def answer(call):
            if len(self.responses[trigger]) == 5:
                raise Refused(web.Response(status=404, text="used_url"))
            if args.get("replace_original") or args.get("delete_original"):
                self.screen.popitem()
            self.responses[trigger].append(args)
            if not args.get("delete_original"):
                self.show(Shown(self._ts(), call.place, *self._content(args)))
            return web.Response(text="ok")

        return await self.serve(request, "respond", self.place(request.match_info["chat"]), args, answer)

    # The Web API

    def refusal(self, fault, call):
        if fault.startswith("429:"):
            wait = str(math.ceil(float(fault[4:])))
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": wait})
        if fault == "markup":
            return error("invalid_chunks" if call.op.endswith("stream") else "invalid_blocks")
        return error("not_in_channel")

    async def _api(self, request):
        if (method := request.match_info["method"]) not in METHODS:
            return error("unknown_method")
        op, scope, per_minute = METHODS[method]
        takes_json = request.content_type == "application/json" and method.startswith(TAKE_JSON)
        args = dict(request.query) | (await request.json() if takes_json else dict(await request.post()))
        chat = args.get("channel") or args.get("channel_id")
        thread_ts = args.get("thread_ts") or self.history[chat].get(args.get("ts"), {}).get("thread_ts")
        shown = self.screen.get(args.get("ts"))
        place = shown.place if shown else chat and self.place(chat, thread_ts)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")

        def answer(call):
            require(token in (self.token, self.app_token), "invalid_auth")
            require((token == self.app_token) == (op == "connect"), "not_allowed_token_type")
            needed = self._history_scope(chat) if op in ("history", "replies") else scope
            require(needed in (None, *self.scopes), "missing_scope", needed=needed)
            if place and place.chat in self.strange_chats:
                raise Refused(error("not_in_channel" if place.group else "channel_not_found"))
            require(op not in self.refuse, self.refuse.get(op))
            self.spend(call, *[(chat, 5, 5)] * (op == "send"), *[(method, per_minute, 60)] * bool(per_minute))
            body = {"ok": True} | (getattr(self, f"_on_{op}")(args, place) or {})
            return web.json_response(body, headers={"x-oauth-scopes": ",".join(sorted(self.scopes))})

        return await self.serve(request, op, place, args, answer)

    def _history_scope(self, chat):
        return "im:history" if chat[0] == "D" else "channels:history"

    def _on_auth(self, args, place):
        if self.events_api:
            self.connected.set()
        return {"user_id": self.me, "user": "draftwire", "bot_id": f"B{self.bot}", "team_id": TEAM}

    def _on_connect(self, args, place):
        return {"url": f"{self.url.replace('http', 'ws')}/socket?ticket={next(self.ids)}"}

    def _on_private_chat(self, args, place):
        require(re.fullmatch(r"U\d+", args["users"]), "user_not_found")
        return {"channel": {"id": self.chat_id(Place(int(args["users"][1:])))}}

    def _on_members(self, args, place):
        present = {message.get("user") for message in self.history[args["channel"]].values()} | {self.me}
        page = self._cut(sorted(present - {None, *map(self.user_id, self.left)}), args)
        return {"members": page["messages"], "response_metadata": page["response_metadata"]}

    def _on_channel(self, args, place):
        """The ids of private channels begin with G."""
        id = args["channel"]
        return {"channel": {"id": id, "name": f"room-{id[1:]}", "is_private": id.startswith("G")}}

    def _on_user_groups(self, args, place):
        group = {"id": "S1", "name": "Operations", "handle": "ops"}
        if args.get("include_users") in ("true", "1"):
            group["users"] = [self.user_id(user) for user in self.group_members]
        return {"usergroups": [group]}

    def _on_user(self, args, place):
        require(re.fullmatch(r"U\d+", args.get("user", "")), "user_not_found")
        number = int(args["user"][1:])
        profile = {"display_name": "", "real_name": f"User {number}"}
        user = {"id": args["user"], "team_id": TEAM, "profile": profile, "locale": "en-US"} | self.users[number]
        if args.get("include_locale") not in ("true", "1"):
            del user["locale"]
        return {"user": user}

    def _on_file_info(self, args, place):
        require(args["file"] in self._file_entries, "file_not_found")
        return {"file": {"shares": {}} | self._file_entries[args["file"]] | {"file_access": "visible"}}

    def _on_prompts(self, args, place):
        """For an agent app, a call that names a thread passes and does nothing."""
        complete = all(prompt.get("title") and prompt.get("message") for prompt in args["prompts"])
        require(complete and len(args["prompts"]) <= 4, "invalid_arguments")
        if "thread_ts" not in args:
            self.prompts[place] = [prompt["message"] for prompt in args["prompts"]]

    def _on_history(self, args, place):
        messages = self.history[args["channel"]].values()
        return self._page(
            [item for item in reversed(messages) if item.get("thread_ts", item["ts"]) == item["ts"]], args
        )

    def _on_replies(self, args, place):
        messages = self.history[args["channel"]]
        require(args["ts"] in messages, "thread_not_found")
        page = self._page([item for ts, item in messages.items() if item.get("thread_ts") == args["ts"] != ts], args)
        return page | {"messages": [_as_read(messages[args["ts"]], args), *page["messages"]]}

    def _page(self, messages, args):
        oldest, latest = float(args.get("oldest", 0)), float(args.get("latest", "inf"))
        messages = [_as_read(item, args) for item in messages if oldest < float(item["ts"]) < latest]
        return self._cut(messages, args)

    def _cut(self, messages, args):
        start = int(args.get("cursor", 0))
        end = start + min(int(args.get("limit", 100)), self.page_size)
        cursor = str(end) if end < len(messages) else ""
        return {"messages": messages[start:end], "has_more": bool(cursor), "response_metadata": {"next_cursor": cursor}}

    def _on_typing(self, args, place):
        require(args.get("thread_ts"), "invalid_thread_ts")
        require(args["status"] in ("processing", "active", "suspended", "closed"), "invalid_arguments")
        self.statuses[place] = args["status"]

    def _on_send(self, args, place):
        content = self._content(args)
        self._kinds[ts := self._post(args)] = stored_kinds(args)
        # Metadata that breaks the rules is dropped, and the message is posted. A stream's start takes none.
        metadata = args.get("metadata", {})
        if re.fullmatch(r"[\w-]+", metadata.get("event_type", "")) and isinstance(metadata.get("event_payload"), dict):
            self.history[args["channel"]][ts]["metadata"] = metadata
        return self._write(Shown(ts, place, *content))

    def _on_edit(self, args, place):
        before = self._mine(args)
        require(not self._streaming(before.id), "streaming_state_conflict")
        require(len(args.get("text", "").encode()) <= 4000, "msg_too_long")
        text, raw, buttons = self._content(args)
        kinds, all_rich_text = stored_kinds(args), set(self._kinds[before.id]) == {"rich_text"}
        require(not (all_rich_text and kinds and "rich_text" not in kinds), "block_mismatch")
        self._kinds[before.id] = kinds
        return self._write(Shown(before.id, place, text, raw, buttons if "blocks" in args else before.buttons))

    def _on_delete(self, args, place):
        del self.screen[self._mine(args).id], self.history[args["channel"]][args["ts"]]

    def _on_upload_url(self, args, place):
        require(args.get("filename") and int(args.get("length", 0)), "missing_argument")
        require(int(args["length"]) <= self.max_file_bytes, "file_upload_size_restricted")
        self.uploads[file_id := f"F{next(self.ids)}"] = args["filename"], int(args["length"])
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    def _on_send_file(self, args, place):
        """Works once for each file. The answer has no `ts`, so the file is on the screen under its own id."""
        [entry] = args["files"]
        require(entry["id"] in self.uploads and entry["id"] in self.files, "file_not_found")
        name, _ = self.uploads.pop(entry["id"])
        file = name, mimetypes.guess_type(name)[0] or "application/octet-stream", self.files[entry["id"]]
        message = {
            "user": self.me,
            "bot_id": f"B{self.bot}",
            "text": "",
            "files": [self.file_entry(entry["id"], *file)],
        }

        def share():
            ts = self._record(args["channel_id"], message, args.get("thread_ts"))
            shares = {"public" if place.group else "private": {args["channel_id"]: [{"ts": ts}]}}
            self._file_entries[entry["id"]]["shares"] = shares
            self.show(Shown(entry["id"], place, "", file=file))

        if self.share_delay_s:
            asyncio.get_running_loop().call_later(self.share_delay_s, share)
        else:
            share()
        return {"files": [entry]}

    def _on_delete_file(self, args, place):
        require(self.screen.pop(args["file"], None), "file_deleted")
        del self._file_entries[args["file"]]

    def _on_start_stream(self, args, place):
        require(args.get("thread_ts"), "invalid_arguments")
        for key in ("recipient_user_id", "recipient_team_id"):
            require(args.get(key) or not place.group, f"missing_{key}")
        stream = Stream(time.monotonic() + self.stream_life_s)
        raw = self._grown(stream, "", args)
        self.streams[ts := self._post(args)], self.statuses[place] = stream, "processing"
        self._kinds[ts] = ["rich_text"]
        return self._write(Shown(ts, place, read_markdown(raw), raw, open=True))

    def _on_append_stream(self, args, place):
        require(args.get("chunks") or args.get("markdown_text"), "no_text")
        return self._on_stop_stream(args, place, still_open=True)

    def _on_stop_stream(self, args, place, still_open=False):
        before = self._mine(args)
        stream = self.streams.get(before.id)
        require(not (stream and stream.stopped_by_user), "stopped_by_user")
        require(self._streaming(before.id), "message_not_in_streaming_state")
        raw = self._grown(stream, before.raw, args)
        if not still_open:
            self.statuses[place] = "active"
        return self._write(Shown(before.id, place, read_markdown(raw), raw, open=still_open))

    def _streaming(self, ts):
        if (shown := self.screen.get(ts)) and shown.open and time.monotonic() >= self.streams[ts].expires:
            shown.open = False
        return bool(shown and shown.open)

    def _grown(self, stream, raw, args):
        """The stream's text with this call's added. Task cards count towards its size."""
        chunks, text, tasks = args.get("chunks", []), args.get("markdown_text", ""), dict(stream.tasks)
        require(not (chunks and text), "cannot_provide_both_markdown_text_and_chunks")
        if chunks or text:
            require(stream.chunked in (None, bool(chunks)), "streaming_mode_mismatch")
            stream.chunked = bool(chunks)
        for chunk in chunks:
            if chunk["type"] == "task_update":
                require(chunk["status"] in ("pending", "in_progress", "complete", "error"), "invalid_chunks")
                require(all(0 < len(chunk[key]) <= 256 for key in ("id", "title")), "invalid_chunks")
                tasks[chunk["id"]] = (chunk["title"], chunk["status"])
            else:
                require(chunk["type"] == "markdown_text" and chunk["text"], "invalid_chunks")
                text += chunk["text"]
        require(len((raw + text).encode()) + len(json.dumps(tasks)) <= self.stream_bytes, "msg_too_long")
        stream.tasks = tasks
        return raw + text

    def _content(self, args):
        """What a whole message shows: its text, its raw text and its buttons."""
        markdown, blocks, text = args.get("markdown_text"), args.get("blocks", []), args.get("text", "")
        require(not (markdown and (blocks or text)), "markdown_text_conflict")
        require(markdown or blocks or text, "no_text")
        require(len(stored_kinds(args)) <= 50, "invalid_blocks")
        self.pings += PING.findall(text)
        parts, buttons = [], {}
        for block in [{"type": "markdown", "text": markdown}] if markdown else blocks:
            if block["type"] == "markdown":
                require(block["text"], "invalid_blocks")
                require(len(block["text"]) <= 12_000, "msg_too_long")
                parts.append((read_markdown(block["text"]), block["text"]))
            elif block["type"] == "rich_text":
                spans = [span for section in block["elements"] for span in section["elements"]]
                require(spans and all(span["type"] == "text" and span["text"] for span in spans), "invalid_blocks")
                literal = "".join(span["text"] for span in spans)
                parts.append((literal, html.escape(literal, quote=False)))
            elif block["type"] == "section":
                raw = block["text"]["text"]
                require(block["text"]["type"] == "plain_text" and 0 < len(raw) <= 3000, "invalid_blocks")
                parts.append((html.unescape(raw), raw))
            else:
                ids = {button["action_id"] for button in block["elements"]}
                require(block["type"] == "actions" and 0 < len(ids) == len(block["elements"]), "invalid_blocks")
                buttons |= {button["text"]["text"]: button["value"] for button in block["elements"]}
        read, raw = zip(*parts or [(html.unescape(text), text)], strict=True)
        return "".join(read), "".join(raw), buttons

    def _mine(self, args):
        require(args["ts"] in self.screen and args["ts"] in self.history[args["channel"]], "message_not_found")
        return self.screen[args["ts"]]

    def _post(self, args):
        return self._record(args["channel"], {"user": self.me, "bot_id": f"B{self.bot}"}, args.get("thread_ts"))

    def _write(self, shown):
        self.pings += PING.findall(shown.raw)
        self.history[chat := self.chat_id(shown.place)][shown.id]["text"] = shown.raw
        self.show(shown)
        return {"channel": chat, "ts": shown.id}
