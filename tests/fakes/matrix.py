"""A strict loopback homeserver: the client-server endpoints that a bot needs, with Synapse's default limits."""

import asyncio
import contextlib
import json
import math
import re
import time
from dataclasses import replace
from html.parser import HTMLParser

from aiohttp import web

from tests.fakes.platform import PRIVATE, FakePlatform, Place, Refused, Shown

MAX_EVENT_BYTES = 65_536
ENVELOPE_BYTES = 700
"""About what a server adds to an event's content: ids, hashes and its signature."""
DEVICE = "BOTDEVICE"
BURST, EVENTS_PER_S = 10, 0.2
BLOCKS = {"p", "div", "blockquote", "pre", "ul", "ol", "li", "table", "tr", "caption", "details", "summary"}
BLOCKS |= {f"h{level}" for level in range(1, 7)}
INLINE = {"a", "b", "i", "u", "s", "strong", "em", "del", "sup", "sub", "code", "span", "thead", "tbody", "th", "td"}


def error(status, code, message, **extra):
    return web.json_response({"errcode": code, "error": message} | extra, status=status)


class ClientView(HTMLParser):
    """What a client shows of a formatted body. Unlike a server, it refuses tags that are unknown or unbalanced."""

    def __init__(self, markup):
        super().__init__()
        self.text, self.open = "", []
        self.feed(markup)
        self.close()
        self.require(not self.open, f"unclosed {self.open}")

    def require(self, condition, message):
        if not condition:
            raise Refused(error(400, "M_BAD_JSON", message))

    def handle_starttag(self, tag, attrs):
        self.require(tag in BLOCKS | INLINE | {"br", "hr"}, f"unknown tag {tag}")
        if tag in ("br", "hr") or (tag in BLOCKS and not self.text.endswith("\n")):
            self.text += "\n"
        if tag not in ("br", "hr"):
            self.open.append(tag)

    def handle_startendtag(self, tag, attrs):
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag):
        self.require(self.open and self.open.pop() == tag, f"stray </{tag}>")
        self.text += "\n" if tag in BLOCKS else " " if tag in ("th", "td") else ""

    def handle_data(self, data):
        self.text += data if "pre" in self.open else re.sub(r"[ \t\n]+", " ", data)


class FakeMatrix(FakePlatform):
    """The bot is in the room of every `Place`, except between `invite` and its join."""

    type = "matrix"

    def __init__(self, bot=4242):
        super().__init__(bot)
        self.me, self.token = f"@bot{bot}:fake.test", f"syt_fake_{bot}_0123456789abcdef"
        self.log, self.events, self.media = [], {}, {}
        """Every event in order. A sync token is a length of `log`."""
        self.max_upload_bytes = 50 * 2**20
        self.invited, self.typing, self.account_data = set(), set(), {}
        self._members, self._transactions, self._threads = {}, {}, {}
        self._news = asyncio.Event()
        self._drained_at = 0.0

    def config(self):
        return {"type": "matrix", "homeserver": self.url, "access_token": self.token}

    def user_id(self, user):
        return f"@user{user}:fake.test"

    def chat_id(self, place):
        return f"!{'group' if place.group else 'direct'}{place.chat}:fake.test"

    def members(self, place, person=1):
        """A direct room that does not exist yet is made for `person`."""
        users = {self.user_id(user): f"User {user}" for user in ((1, 2, 3) if place.group else (person,))}
        return self._members.setdefault(self.chat_id(place), {self.me: "Draft Bot"} | users)

    def post(self, place, content, *, sender=None, type="m.room.message", **extra):
        """Adds any event to a room, and gives its id."""
        event = self._event(place, f"$event/{next(self.ids)}", sender or self.user_id(1), type, content) | extra
        self.events[event["event_id"]] = event
        self._publish(event)
        return event["event_id"]

    async def say(self, text, place=PRIVATE, *, user=1, mention=True, reply_to=None, file=None, voice=False, bot=False):
        self._let_in(place, user)
        content = {"msgtype": "m.notice" if bot else "m.text", "body": text, "m.mentions": {}}
        if place.group and mention:
            content |= {"body": f"Draft Bot: {text}", "m.mentions": {"user_ids": [self.me]}}
        if file:
            name, media_type, data = file
            self.media[media_id := f"media{next(self.ids)}"] = data
            content |= {
                "msgtype": "m.image" if media_type.startswith("image/") else "m.file",
                "body": content["body"] or name,
                "filename": name,
                "url": f"mxc://fake.test/{media_id}",
                "info": {"mimetype": media_type, "size": len(data)},
            }
        if voice:
            content |= {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}}
        if place.thread is not None:
            root = self.thread_root(place)
            relation = {"rel_type": "m.thread", "event_id": root, "is_falling_back": not reply_to}
            content["m.relates_to"] = relation | {"m.in_reply_to": {"event_id": reply_to or "$previous"}}
        elif reply_to:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to}}
        return self.post(place, content, sender=self.user_id(user))

    def _let_in(self, place, user):
        """Only a member can write. In a direct room they take the place of whoever had it."""
        members, writer = self.members(place, user), self.user_id(user)
        if writer in members:
            return
        for other in () if place.group else members.keys() - {self.me}:
            self.membership(place, other, "leave", before="join")
        members[writer] = f"User {user}"
        self.membership(place, writer, "join")

    async def edit(self, message_id, text, *, user=None, add_mention=False):
        """The message goes on mentioning the bot if it did. A server passes on anybody's edit of any message."""
        original = self.events[message_id]
        content = {key: value for key, value in original["content"].items() if key != "m.relates_to"}
        content["body"] = f"Draft Bot: {text}" if add_mention or content["body"].startswith("Draft Bot: ") else text
        if add_mention:
            content["m.mentions"] = {"user_ids": [self.me]}
        # The outer `m.mentions` names only those whom the edit adds.
        fallback = {"msgtype": content["msgtype"], "body": f"* {content['body']}", "m.mentions": {}}
        edit = fallback | {"m.new_content": content, "m.relates_to": {"rel_type": "m.replace", "event_id": message_id}}
        sender = self.user_id(user) if user else original["sender"]
        edit_id = self.post(self._place(original["room_id"]), edit, sender=sender)
        if sender == original["sender"]:
            original["unsigned"] = {"m.relations": {"m.replace": self.events[edit_id]}}
        return edit_id

    def thread_root(self, place):
        """A numbered thread is already under way, and hangs from an old message of the bot's."""
        root = f"$thread{place.thread}-{'group' if place.group else 'direct'}{place.chat}"
        self._threads[root] = place.thread
        self.events.setdefault(root, self._event(place, root, self.me, "m.room.message", {"body": "Welcome"}))
        return root

    async def repeat(self, message_id):
        self._publish(self.events[message_id])

    def invite(self, place, user=1):
        self.invited.add(self.chat_id(place))
        self.membership(place, self.me, "invite", sender=self.user_id(user))

    def membership(self, place, member, now, *, before="leave", sender=None):
        if now == "join":
            self.members(place).setdefault(member, "")
        elif member != self.me:
            self.members(place).pop(member, None)
        extra = {"state_key": member, "unsigned": {"prev_content": {"membership": before}}}
        content = {"membership": now, "displayname": self.members(place).get(member) or None}
        self.post(place, content, sender=sender or member, type="m.room.member", **extra)

    async def react(self, shown, emoji, *, user=1, remove=False):
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": shown.id, "key": emoji}}
        sender = self.user_id(user)
        if remove:
            [id] = [id for id, event in self.events.items() if (event["sender"], event["content"]) == (sender, content)]
            await self.take_back(id)
        else:
            self.post(shown.place, content, sender=sender, type="m.reaction")

    async def take_back(self, message_id):
        self.redact(message_id, self.events[message_id]["sender"])

    def redact(self, message_id, sender=None):
        event = self.events[message_id]
        event.update(content={}, unsigned={})
        self.screen.pop(message_id, None)
        return self.post(self._place(event["room_id"]), {"redacts": message_id}, sender=sender, type="m.room.redaction")

    def refusal(self, fault, call):
        if fault == "markup":
            return error(400, "M_BAD_JSON", "Invalid content")
        if fault == "blocked":
            return error(403, "M_FORBIDDEN", f"User {self.me} not in room")
        if fault == "proxy":
            return web.Response(status=404, text="404 page not found")
        seconds = float(fault.removeprefix("429:"))
        response = error(429, "M_LIMIT_EXCEEDED", "Too Many Requests", retry_after_ms=math.ceil(seconds * 1000))
        response.headers["Retry-After"] = str(math.ceil(seconds))
        return response

    def routes(self):
        room = "v3/rooms/{room}"
        endpoints = [
            ("GET", "v3/account/whoami", "whoami", lambda *_: {"user_id": self.me, "device_id": DEVICE}),
            ("GET", "v3/joined_rooms", "rooms", lambda *_: {"joined_rooms": list(self._members.keys() - self.invited)}),
            ("GET", "v3/sync", "poll", self._sync),
            ("POST", "v3/createRoom", "private_chat", self._create_room),
            ("GET", "v3/user/{user}/account_data/{type}", "account_data", self._account_data),
            ("PUT", "v3/user/{user}/account_data/{type}", "account_data", self._account_data),
            ("GET", room + "/state/m.room.member/{user}", "state", self._member),
            ("POST", room + "/join", "join", self._join),
            ("GET", room + "/joined_members", "members", self._joined_members),
            ("GET", room + "/messages", "history", self._history),
            ("GET", room + "/event/{event}", "history", lambda request, _: self._find(request)),
            ("GET", room + "/state/{type}/", "state", self._setting),
            ("GET", "v1/rooms/{room}/relations/{event}/{rel_type}", "history", self._relations),
            ("GET", room + "/context/{event}", "history", self._context),
            ("GET", "v1/media/config", "media_config", lambda *_: {"m.upload.size": self.max_upload_bytes}),
            ("GET", "v1/media/download/fake.test/{media}", "download", self._download),
            ("PUT", room + "/send/m.room.message/{txn}", "send", self._write),
            ("PUT", room + "/redact/{event}/{txn}", "delete", self._write),
            ("PUT", room + "/typing/{user}", "typing", self._typing),
        ]
        client = [web.route(verb, f"/_matrix/client/{path}", self._endpoint(*rest)) for verb, path, *rest in endpoints]
        return [*client, web.post("/_matrix/media/v3/upload", self._endpoint("upload", self._upload))]

    def _endpoint(self, op, handler):
        async def endpoint(request):
            if request.headers.get("Authorization") != f"Bearer {self.token}":
                return error(401, "M_UNKNOWN_TOKEN", "Invalid access token passed.")
            if op == "upload":
                args = {"data": await request.read()}
            else:
                args = dict(request.query) if request.method == "GET" else await request.json()
            room, relation = request.match_info.get("room"), args.get("m.relates_to", {})
            target = request.match_info.get("event") or relation.get("event_id")
            place = self.screen[target].place if target in self.screen else room and self._place(room, target)
            if room and (not place or (room in self.invited and op != "join")):
                return self.refusal("blocked", None)
            if op == "poll":
                await self._wait_for_news(args)

            def answer(call):
                result = handler(request, call)
                return web.json_response(result) if isinstance(result, dict) else result

            if relation.get("rel_type") == "m.replace":
                return await self.serve(request, "edit", place, args, answer)
            return await self.serve(request, "send_file" if "url" in args else op, place, args, answer)

        return endpoint

    def _place(self, room, root=None):
        found = re.fullmatch(r"!(group|direct)(\d+):fake\.test", room)
        return found and Place(int(found[2]), found[1] == "group", self._threads.get(root))

    def _event(self, place, event_id, sender, type, content):
        self.members(place)
        envelope = {"event_id": event_id, "room_id": self.chat_id(place), "origin_server_ts": int(time.time() * 1000)}
        return envelope | {"sender": sender, "type": type, "content": content, "unsigned": {}}

    def _publish(self, event):
        self.log.append(event)
        self._news.set()
        self._news = asyncio.Event()

    def _find(self, request, event_id=None):
        event = self.events.get(event_id or request.match_info["event"])
        if not event or event["room_id"] != request.match_info["room"]:
            raise Refused(error(404, "M_NOT_FOUND", "Event not found."))
        return event

    def _index(self, token):
        if not re.fullmatch(r"s\d+", token):
            raise Refused(error(400, "M_UNKNOWN", "Invalid stream token"))
        return int(token[1:])

    def _timeline(self, room, start, end, types):
        return [(n, e) for n, e in enumerate(self.log[start:end], start) if e["room_id"] == room and e["type"] in types]

    async def _wait_for_news(self, query):
        if "since" in query:
            self.connected.set()
        if query.get("since") == f"s{len(self.log)}":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), int(query["timeout"]) / 1000)

    def _sync(self, request, call):
        since, wanted = self._index(call.args.get("since", "s0")), json.loads(call.args["filter"])["room"]["timeline"]
        rooms = {"join": {}, "invite": {}}
        for room in dict.fromkeys(event["room_id"] for event in self.log[since:]):
            events = self._timeline(room, since, None, wanted["types"])
            own = [event for _, event in events if event.get("state_key") == self.me]
            if room in self.invited:
                rooms["invite"] |= {room: {"invite_state": {"events": own[-1:]}}} if own else {}
            elif events:
                # As in Synapse, a room just joined comes with its history.
                joined = any(event["unsigned"]["prev_content"]["membership"] != "join" for event in own)
                events = self._timeline(room, 0, None, wanted["types"]) if joined else events
                last = events[-wanted["limit"] :]
                timeline = {"events": [event for _, event in last], "prev_batch": f"s{last[0][0]}"}
                rooms["join"][room] = {"timeline": timeline | {"limited": joined or len(last) < len(events)}}
        return {"next_batch": f"s{len(self.log)}", "rooms": rooms}

    def _history(self, request, call):
        start, end = self._index(call.args.get("to", "s0")), self._index(call.args["from"])
        wanted = json.loads(call.args["filter"])
        events = self._timeline(request.match_info["room"], start, end, wanted["types"])
        events = [(n, event) for n, event in events if event["sender"] not in wanted.get("not_senders", ())]
        if "m.room.create" in wanted["types"] and end and not start:
            creation = self._event(call.place, "$creation", self.user_id(1), "m.room.create", {"room_version": "11"})
            events.insert(0, (0, creation | {"state_key": ""}))
        page = events[::-1][: int(call.args["limit"])]
        return {"chunk": [event for _, event in page]} | ({"end": f"s{page[-1][0]}"} if page else {})

    def _context(self, request, call):
        """As in Synapse, half of the `limit` is for the events before. Those after it are left out here."""
        index, half = self.log.index(event := self._find(request)), int(call.args["limit"]) // 2
        before = self._history(request, replace(call, args=call.args | {"from": f"s{index}", "limit": half}))
        found = {"start": before.get("end", f"s{index}"), "events_before": before["chunk"]}
        return found | {"event": event, "end": f"s{index + 1}", "events_after": []}

    def _relations(self, request, call):
        wanted = {"rel_type": request.match_info["rel_type"], "event_id": self._find(request)["event_id"]}
        limit = int(call.args["limit"])
        events = [e for e in self.log[::-1] if wanted.items() <= e["content"].get("m.relates_to", {}).items()]
        return {"chunk": events[:limit]} | ({"next_batch": "more"} if events[limit:] else {})

    def _join(self, request, call):
        if (room := request.match_info["room"]) in self.invited:
            self.invited.remove(room)
            self.membership(call.place, self.me, "join", before="invite")
        return {"room_id": room}

    def _create_room(self, request, call):
        """The room is the `Place` with the number of the invited user, who accepts at once."""
        (user,) = call.args["invite"]
        room = self.chat_id(Place(int(re.search(r"\d+", user)[0])))
        self._members[room] = {self.me: "Draft Bot", user: ""}
        return {"room_id": room}

    def _account_data(self, request, call):
        if request.match_info["user"] != self.me:
            return error(403, "M_FORBIDDEN", "Cannot use account data for other users.")
        if request.method == "PUT":
            self.account_data[request.match_info["type"]] = call.args
            return {}
        return self.account_data.get(request.match_info["type"]) or error(404, "M_NOT_FOUND", "Account data not found")

    def _member(self, request, call):
        return {"membership": "join" if request.match_info["user"] in self.members(call.place) else "leave"}

    def _joined_members(self, request, call):
        return {"joined": {user: {"display_name": name or None} for user, name in self.members(call.place).items()}}

    def _setting(self, request, call):
        events = self._timeline(request.match_info["room"], 0, None, [request.match_info["type"]])
        return events[-1][1]["content"] if events else error(404, "M_NOT_FOUND", "Event not found.")

    def _download(self, request, call):
        data = self.media.get(request.match_info["media"])
        return error(404, "M_NOT_FOUND", "Not found") if data is None else web.Response(body=data)

    def _upload(self, request, call):
        if len(call.args["data"]) > self.max_upload_bytes:
            raise Refused(error(413, "M_TOO_LARGE", "Upload request body is too large"))
        self.media[media_id := f"media{next(self.ids)}"] = call.args["data"]
        return {"content_uri": f"mxc://fake.test/{media_id}"}

    def _typing(self, request, call):
        if request.match_info["user"] != self.me:
            raise Refused(error(403, "M_FORBIDDEN", "Cannot set another user's typing state"))
        (self.typing.add if call.args["typing"] else self.typing.discard)(call.place)
        return {}

    def _write(self, request, call):
        if request.path not in self._transactions:
            size = len(json.dumps(call.args, ensure_ascii=False, separators=(",", ":")).encode())
            if size + ENVELOPE_BYTES > MAX_EVENT_BYTES:
                raise Refused(error(413, "M_TOO_LARGE", "event too large"))
            self._take_token(call)
            apply = {"send": self._send, "send_file": self._send, "edit": self._edit, "delete": self._delete}[call.op]
            self._transactions[request.path] = apply(request, call.place, call.args)
        return {"event_id": self._transactions[request.path]}

    def _take_token(self, call):
        if self.metered:
            now = time.monotonic()
            if (wait := self._drained_at - now - (BURST - 1) / EVENTS_PER_S) > 0:
                raise Refused(self.refusal(f"429:{wait}", call), "429")
            self._drained_at = max(now, self._drained_at) + 1 / EVENTS_PER_S

    def _read(self, content):
        """Checks a message, notes its pings, and gives (what a person reads, its source)."""
        if not isinstance(content.get("body"), str) or "msgtype" not in content:
            raise Refused(error(400, "M_BAD_JSON", "a message needs `body` and `msgtype`"))
        mentions = content.get("m.mentions")
        if mentions is None:
            self.pings += re.findall(r"@room|@\w+:fake\.test|User \d+", content["body"])
        else:
            self.pings += mentions.get("user_ids", []) + ["@room"] * mentions.get("room", False)
        if content.get("format") != "org.matrix.custom.html":
            return content["body"], content["body"]
        return ClientView(content["formatted_body"]).text.strip(), content["formatted_body"]

    def _send(self, request, place, content):
        if root := content.get("m.relates_to", {}).get("event_id"):
            self._find(request, root)
        text, raw = self._read(content)
        shown = Shown(self.post(place, content, sender=self.me), place, text, raw)
        if "url" in content:
            name = content.get("filename", text)
            shown.file = name, content["info"]["mimetype"], self.media[content["url"].removeprefix("mxc://fake.test/")]
            # The body is a caption only where it differs from the file's name.
            shown.text = shown.raw = "" if text == name else text
        self.show(shown)
        return shown.id

    def _edit(self, request, place, content):
        original = self._find(request, content["m.relates_to"]["event_id"])
        self._read(content)
        text, raw = self._read(content.get("m.new_content", {}))
        event_id = self.post(place, content, sender=self.me)
        # Clients apply no edit to a redacted message, to someone else's, or to another edit.
        if original["event_id"] in self.screen:
            original["unsigned"] = {"m.relations": {"m.replace": self.events[event_id]}}
            self.show(Shown(original["event_id"], place, text, raw))
        return event_id

    def _delete(self, request, place, content):
        return self.redact(self._find(request)["event_id"], self.me)
