"""Discord's REST API, as strict as Discord documents it."""

import base64
import json
import mimetypes
import re
import time
from datetime import UTC, datetime

from aiohttp import web

from tests.fakes.discord_markdown import read
from tests.fakes.discord_server import IS_VOICE_MESSAGE, SERVER, DiscordServer
from tests.fakes.platform import Place, Refused, Shown

PING = re.compile(r"@everyone|@here|<@[&!]?\d+>")


def reply(body, status=200, headers=None):
    # discord.py takes only this exact content type, and a 429 only with a Via header.
    headers = {"Content-Type": "application/json", "Via": "1.1 fake"} | (headers or {})
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


def error(status, code, message):
    return reply({"code": code, "message": message}, status)


def invalid(field, message):
    errors = {field: {"_errors": [{"code": "BASE_TYPE_INVALID", "message": message}]}}
    return reply({"code": 50035, "message": "Invalid Form Body", "errors": errors}, 400)


def require(condition, response):
    if not condition:
        raise Refused(response)


def throttled(seconds, *, everywhere=False):
    body = {"message": "You are being rate limited.", "retry_after": seconds, "global": everywhere}
    scope = "global" if everywhere else "user"
    return reply(body, 429, {"Retry-After": str(int(seconds) + 1), "X-RateLimit-Scope": scope})


async def read_arguments(request):
    """A message with files is a form, whose parts are given as `files`: a name, a media type and bytes for each."""
    if request.content_type != "multipart/form-data":
        return await request.json() if request.can_read_body else dict(request.query)
    args, files = {}, {}
    async for part in await request.multipart():
        if part.name == "payload_json":
            args = json.loads(await part.read())
        else:
            files[part.name] = part.filename, part.headers["Content-Type"], bytes(await part.read())
    return args | {"files": files}


class FakeDiscord(DiscordServer):
    def __init__(self, bot=4242):
        super().__init__(bot)
        self.bucket_s, self.max_file_bytes = 5, 10 * 2**20
        self._buckets, self._nonces = {}, {}

    def routes(self):
        messages = "/channels/{channel}/messages"
        api = [
            ("GET", "/users/@me", "me", lambda call: reply(self._user(self.bot))),
            ("GET", "/gateway/bot", "shards", lambda call: reply(self.gateway.advice())),
            ("GET", "/users/@me/guilds", "servers", self._servers),
            ("POST", "/users/@me/channels", "private_chat", self._private_chat),
            ("GET", "/oauth2/applications/@me", "application", self._application),
            ("GET", f"/applications/{self.bot}/commands", "list_commands", self._list_commands),
            ("PUT", f"/applications/{self.bot}/commands", "commands", self._register),
            ("POST", "/interactions/{key}/{token}/callback", "acknowledge", self._acknowledge),
            ("GET", f"/guilds/{SERVER}/roles", "roles", lambda call: reply(self._roles())),
            ("GET", f"/guilds/{SERVER}/members", "members", self._list_members),
            ("GET", f"/guilds/{SERVER}/members/{{user}}", "member", self._get_member),
            ("GET", "/channels/{channel}", "channel", lambda call, channel: reply(self._channel(channel))),
            ("POST", "/channels/{channel}/typing", "typing", lambda call, channel: web.Response(status=204)),
            ("GET", messages, "history", self._history),
            ("POST", messages, "send", self._send),
            ("PATCH", messages + "/{key}", "edit", self._edit),
            ("DELETE", messages + "/{key}", "delete", self._delete),
            ("POST", messages + "/{key}/threads", "open_thread", self._open_thread),
        ]
        routes = [web.route(method, f"/api/v10{path}", self._handler(op, answer)) for method, path, op, answer in api]
        return [*routes, web.get("/gateway", self.gateway.handle), web.get("/attachments/{key}", self._file)]

    def refusal(self, fault, call):
        if fault == "markup":
            return invalid("components", "Invalid component.")
        if fault == "blocked":
            return error(403, 50013, "Missing Permissions")
        if fault == "unknown":
            return error(400, 99999, "A refusal of the future")
        if fault == "banned":
            return web.Response(status=429, text="<html>error 1015</html>", headers={"Retry-After": "600"})
        kind, seconds = fault.split(":")
        return throttled(float(seconds), everywhere=kind == "global")

    def _handler(self, op, answer):
        async def handle(request):
            if op != "acknowledge" and request.headers.get("Authorization") != f"Bot {self.token}":
                return error(401, 0, "401: Unauthorized")
            args = await read_arguments(request)
            channel = request.match_info.get("channel")

            def metered(call):
                headers = self._meter(call, channel)
                require(not channel or call.place, error(404, 10003, "Unknown Channel"))
                self._need(call, "view", error(403, 50001, "Missing Access"))
                response = answer(call, **request.match_info)
                response.headers.update(headers)
                return response

            response = await self.serve(
                request, "send_file" if "files" in args else op, self.places.get(channel), args, metered
            )
            await self.gateway.flush()
            return response

        return handle

    def _meter(self, call, channel):
        """A bucket opens with its first call and empties all at once."""
        if not self.metered or call.op == "acknowledge":
            return {}
        try:
            self.spend(call, ("global", 50, 1))
        except Refused as refused:
            raise Refused(throttled(json.loads(refused.response.body)["retry_after"], everywhere=True), "429") from None
        if not channel:
            return {}
        now, bucket = time.monotonic(), "send" if call.op == "send_file" else call.op
        reset, left = self._buckets.get((bucket, channel), (0, 0))
        if reset <= now:
            reset, left = now + self.bucket_s, 5
        if not left:
            raise Refused(throttled(reset - now), "429")
        self._buckets[bucket, channel] = reset, left - 1
        state = {"Limit": 5, "Remaining": left - 1, "Reset-After": reset - now, "Reset": time.time() + reset - now}
        return {f"X-RateLimit-{name}": str(value) for name, value in (state | {"Bucket": bucket}).items()}

    def _may(self, call, permission):
        return not (call.place and call.place.group) or permission in self.permissions

    def _need(self, call, permission, refusal=None):
        require(self._may(call, permission), error(403, 50013, "Missing Permissions") if refusal is None else refusal)

    def _private_chat(self, call):
        return reply(self._channel(self._visit(Place(int(call.args["recipient_id"])))))

    def _servers(self, call):
        limit, after = int(call.args.get("limit", 200)), int(call.args.get("after", 0))
        require(1 <= limit <= 200, invalid("limit", "int value should be less than or equal to 200."))
        ids = [id for id in sorted([int(SERVER), *self.gateway.other_servers]) if id > after][:limit]
        return reply([{"id": str(id), "name": "Testers", "permissions": self._granted()} for id in ids])

    def _application(self, call):
        about = {"id": str(self.bot), "name": "Bot", "description": "", "icon": None, "owner": self._user(1)}
        flags = {"bot_public": False, "bot_require_code_grant": False, "flags": self.content_granted << 19}
        return reply(about | flags | {"verify_key": ""})

    def _list_commands(self, call):
        left_out = () if call.args.get("with_localizations") == "true" else ("description_localizations",)
        return reply([{key: one[key] for key in one if key not in left_out} for one in self.commands.values()])

    def _register(self, call):
        names = [command["name"] for command in call.args]
        require(len(set(names)) == len(names), invalid("name", "Application command names must be unique"))
        for command in call.args:
            for part in (command, *command.get("options", [])):
                require(re.fullmatch(r"[-_a-z0-9]{1,32}", part["name"]), invalid("name", "Command name is invalid"))
                for text in (part["description"], *part.get("description_localizations", {}).values()):
                    require(1 <= len(text) <= 100, invalid("description", "Must be between 1 and 100."))
        self.commands = {command["name"]: command for command in call.args}
        return reply(call.args)

    def _acknowledge(self, call, key, token):
        require(key in self.interactions and token == f"secret{key}", error(404, 10062, "Unknown interaction"))
        require(self.interactions[key] is None, error(400, 40060, "Interaction has already been acknowledged."))
        if call.args["type"] == 4:
            self._check(call.args["data"])
        self.interactions[key] = call.args
        return web.Response(status=204)

    def _list_members(self, call):
        require(self.members_granted, error(403, 50001, "Missing Access"))
        limit, after = int(call.args.get("limit", 1)), int(call.args.get("after", 0))
        require(1 <= limit <= 1000, invalid("limit", "int value should be between 1 and 1000."))
        users = sorted(user for user, roles in self.roles.items() if roles is not None and user > after)
        return reply([self._member(user) for user in users[:limit]])

    def _get_member(self, call, user):
        require(self.roles[int(user)] is not None, error(404, 10007, "Unknown Member"))
        return reply(self._member(int(user)))

    def _history(self, call, channel):
        limit, after, before = (int(call.args.get(key, 0)) for key in ("limit", "after", "before"))
        require(1 <= limit <= 100, invalid("limit", "int value should be between 1 and 100."))
        found = [
            self._seen(message)
            for key, message in self.history.items()
            if message["channel_id"] == channel and after < int(key) < (before or 2**64) and self._may(call, "history")
        ]
        return reply((found[:limit] if "after" in call.args else found[-limit:])[::-1])

    def _send(self, call, channel):
        self._need(call, "in_threads" if call.place.thread else "send")
        nonce = str(call.args.get("nonce", ""))
        require(len(nonce) <= 25, invalid("nonce", "Must be 25 or fewer characters long."))
        if call.args.get("enforce_nonce") and nonce in self._nonces:
            return reply(self._nonces[nonce])
        if "files" in call.args:
            return reply(self._send_file(call, channel, nonce))
        self._check(call.args)
        question = None
        if reference := call.args.get("message_reference"):
            self._need(call, "history", error(400, 160002, "Cannot reply without permission to read message history"))
            if self.history.get(reference["message_id"], {}).get("channel_id") == channel:
                question = self.history[reference["message_id"]]
            lenient = reference.get("fail_if_not_exists") is False
            require(question or lenient, invalid("message_reference", "Unknown message"))
        if question and call.args.get("allowed_mentions", {"replied_user": True}).get("replied_user"):
            self.pings.append(f"<@{question['author']['id']}>")
        message = self._nonces[nonce] = self._post(channel, self._user(self.bot), "", question and question["id"])
        self._write(call, message)
        self._announce(message)
        return reply(message)

    def _send_file(self, call, channel, nonce):
        self._need(call, "files")
        [described] = call.args["attachments"]
        require(f"files[{described['id']}]" in call.args["files"], invalid("attachments", "Attachment data not found"))
        [(name, declared_type, data)] = call.args["files"].values()
        require(len(data) <= self.max_file_bytes, error(413, 40005, "Request entity too large"))
        if (flags := call.args.get("flags", 0)) & IS_VOICE_MESSAGE:
            self._need(call, "voice", error(400, 50173, "You cannot send voice messages in this channel."))
            require(
                not call.args.get("content"), error(400, 50159, "Voice messages do not support additional content.")
            )
            require(
                declared_type.startswith("audio/"),
                error(400, 50160, "Voice messages must have a single audio attachment."),
            )
            complete = (
                described.get("duration_secs") and 0 < len(base64.b64decode(described.get("waveform", ""))) <= 256
            )
            require(complete, error(400, 50161, "Voice messages must have supporting metadata."))
        name = described.get("filename", name)
        file = name, mimetypes.guess_type(name)[0] or declared_type, data
        message = self._nonces[nonce] = self._post(channel, self._user(self.bot), "")
        message |= {"attachments": [described | self.attachment(*file)], "flags": flags}
        self.show(Shown(message["id"], call.place, "", file=file))
        self._announce(message)
        return message

    def _edit(self, call, channel, key):
        message = self._find(channel, key)
        require(key in self.screen, error(403, 50005, "Cannot edit a message authored by another user"))
        self._check(message | call.args)
        self._write(call, message)
        message["edited_timestamp"] = datetime.now(UTC).isoformat()
        self._announce(message, "MESSAGE_UPDATE")
        return reply(message)

    def _delete(self, call, channel, key):
        self._find(channel, key)
        require(key in self.screen, error(403, 50013, "Missing Permissions"))
        del self.history[key], self.screen[key]
        return web.Response(status=204)

    def _open_thread(self, call, channel, key):
        self._find(channel, key)
        require(
            call.place.group and not call.place.thread, error(400, 50024, "Cannot execute action on this channel type")
        )
        self._need(call, "open_threads")
        require(key not in self.threads, error(400, 160004, "A thread has already been created for this message"))
        require(1 <= len(call.args["name"]) <= 100, invalid("name", "Must be between 1 and 100 in length."))
        self.open_thread(key, self.bot, call.args["name"])
        return reply(self.threads[key], 201)

    def _find(self, channel, key):
        """A message of the bot's that a test took off the screen counts as deleted."""
        there = self.history.get(key, {}).get("channel_id") == channel
        require(
            there and (key in self.screen or self.history[key]["author"]["id"] != str(self.bot)),
            error(404, 10008, "Unknown Message"),
        )
        return self.history[key]

    def _check(self, body):
        content, rows = body.get("content") or "", body.get("components", [])
        require(len(content) <= 2000, invalid("content", "Must be 2000 or fewer in length."))
        require(content.strip() or rows, error(400, 50006, "Cannot send an empty message"))
        buttons = [button for row in rows for button in row["components"]]
        fit = len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows)
        fit = fit and all(len(button["label"]) <= 80 and len(button["custom_id"]) <= 100 for button in buttons)
        require(fit and len({button["custom_id"] for button in buttons}) == len(buttons), self.refusal("markup", None))

    def _write(self, call, message):
        message |= {key: call.args[key] for key in ("content", "components", "flags") if key in call.args}
        message["content"] = raw = message["content"].strip()
        if call.args.get("allowed_mentions", {"parse": ["everyone"]}).get("parse"):
            self.pings += PING.findall(raw)
        elif call.op == "send":
            self.pings += [
                f"<@{user}>" for user in call.args["allowed_mentions"].get("users", ()) if f"<@{user}>" in raw
            ]
        buttons = {
            button["label"]: button["custom_id"] for row in message["components"] for button in row["components"]
        }
        self.show(Shown(message["id"], call.place, read(raw), raw, buttons))

    async def _file(self, request):
        if "Authorization" in request.headers or request.query.get("hm") != "signature":
            raise web.HTTPForbidden
        return web.Response(body=self._files[request.match_info["key"]])
