"""Teams: the Bot Connector, its sign-in service and keys, Graph, OneDrive, and the people who call the bot's webhook.

Teams gives up a delivery after two tries. This fake goes on until it is taken, unless `patient` is turned off, so it
stands for Teams in front of a replica that is still up.
"""

import asyncio
import base64
import html
import io
import json
import math
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache

import aiohttp
import jwt
from aiohttp import web
from markdown_it import MarkdownIt
from PIL import Image

from tests.daemon import WEBHOOK_CALLERS
from tests.fakes.platform import FakePlatform, Place, Refused, Shown
from tests.fakes.teams_people import (
    CARD,
    CONSENT,
    FILE_CARD,
    ISSUER,
    OTHER_TENANT,
    TEAM,
    TEAM_GROUP,
    TENANT,
    People,
    now_text,
    signing_key,
)

SECRET = "Qx~8.app-secret-0123456789abcdefghijklmn"
MAX_MESSAGE_BYTES = 80_000
GRAPH_PERMISSIONS = ("User.ReadBasic.All", "GroupMember.Read.All", "ChannelMessage.Read.Group", "ChatMessage.Read.Chat")


def error(status, code, message="", **headers):
    return web.json_response({"error": {"code": code, "message": message}}, status=status, headers=headers)


def refuse(*how):
    raise Refused(error(*how))


@cache
def renderer(text_format):
    """Teams interprets HTML, and shows a single line break as a space."""
    markdown = MarkdownIt("commonmark").enable(["strikethrough", *["table"] * (text_format == "extendedmarkdown")])
    markdown.add_render_rule("softbreak", lambda *_: " ")
    return markdown


def as_html(activity):
    text, text_format = activity.get("text") or "", activity.get("textFormat")
    return html.escape(text) if text_format == "plain" else renderer(text_format).render(text)


def visible(activity):
    """What a person reads."""
    if activity.get("textFormat") == "plain":
        return activity.get("text") or ""
    page = re.sub(r"\n?</(p|pre|h\d|blockquote|ul|ol)>\n", "\n\n", as_html(activity))
    return re.sub(r"\n{3,}", "\n\n", html.unescape(re.sub(r"<[^>]*>", "", page))).strip()


def card_text(card):
    blocks = (
        re.sub(r"</?at>", "", block["text"]) if "text" in block else "".join(run["text"] for run in block["inlines"])
        for block in card["body"]
    )
    return "\n\n".join(blocks)


class FakeTeams(People, FakePlatform):
    type = "teams"
    calls_webhook = True
    takes_files_in_groups = False

    def __init__(self, bot=4242):
        super().__init__(bot)
        self.app_id = self.user_id(bot)
        self.account = {"id": f"28:{self.app_id}", "name": "Helper"}
        self.webhooks = []
        """The addresses of the replicas, which are tried in order."""
        self.patient = True
        self.keys = {"k1": ["msteams"], "skype": ["skype"]}
        """The endorsements of each published key."""
        self.key_reads = 0
        self.sign_in_fault = None
        """The number of an AADSTS error."""
        self.connector_fault = None
        """The status and the code with which the Bot Connector refuses every call."""
        self.tokens = {}
        """The scope of each token that is still good."""
        self.permissions = set(GRAPH_PERMISSIONS)
        self.groups = {}
        """The people in each Entra group."""
        self.guests, self.outsiders, self.absent = set(), set(), set()
        self.consents = True
        """People accept a file as soon as it is offered."""
        self.sent, self.delivered = [], []
        """Every activity that the bot has sent, and every one that it was sent."""
        self.written = {}
        """By id, the activities of people's messages."""
        self.streams = {}
        self.stream_lasts_s = 120
        self.files = {}
        self.shared_files = {}
        """By message, the names of the files that only Graph tells of."""
        self.posts = {}
        """By id, the bot's messages as Graph gives them."""
        self._attachments = {}
        self._order = defaultdict(asyncio.Lock)
        self._tasks = set()

    async def __aenter__(self):
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True), timeout=aiohttp.ClientTimeout(5)
        )
        WEBHOOK_CALLERS.add(self)
        return await super().__aenter__()

    async def __aexit__(self, *error):
        WEBHOOK_CALLERS.discard(self)
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._http.close()
        await super().__aexit__(*error)

    def _spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def routes(self):
        chat = "/smba/v3/conversations/{conversation}"
        return [
            web.get("/keys", self._keys),
            web.post("/login/{tenant}/oauth2/v2.0/token", self._sign_in),
            web.post("/smba/v3/conversations", self._open_chat),
            web.post(f"{chat}/activities", self._write),
            web.put(chat + "/activities/{id}", self._write),
            web.delete(chat + "/activities/{id}", self._write),
            web.get(chat + "/members/{user}", self._members),
            web.get(f"{chat}/pagedmembers", self._members),
            web.get("/smba/v3/teams/{team}", self._team),
            web.get("/smba/v3/attachments/{id}/views/original", self._image),
            web.route("*", "/onedrive/{id}", self._onedrive),
            web.route("*", "/graph/v1.0/{path:.*}", self._graph),
        ]

    def config(self):
        return {
            "type": "teams",
            "app_id": self.app_id,
            "app_secret": SECRET,
            "tenant_id": TENANT,
            "login_url": f"{self.url}/login",
            "keys_url": f"{self.url}/keys",
            "service_urls": [f"{self.url}/smba/"],
            "graph_url": f"{self.url}/graph",
            "read_history": True,
        }

    def user_id(self, user):
        return f"00000000-0000-4000-8000-{user:012d}"

    def chat_id(self, place):
        """Older group chats and channels have ids of the same form."""
        if not place.group:
            return f"a:chat{place.chat}"
        return f"19:chat{place.chat}@thread.skype"

    def webhook_at(self, url):
        self.webhooks = [url, *(other for other in self.webhooks if other != url)]

    def _place(self, conversation):
        if not (found := re.fullmatch(r"(a|19):chat(\d+)(?:@thread\.skype)?(?:;messageid=(\d+))?", conversation)):
            return None
        return Place(int(found[2]), found[1] == "19", int(found[3]) if found[3] else None)

    # Signing in

    async def _keys(self, request):
        self.key_reads += 1
        keys = [
            jwt.algorithms.RSAAlgorithm.to_jwk(signing_key(kid).public_key(), as_dict=True)
            | {"kid": kid, "use": "sig", "endorsements": endorsements}
            for kid, endorsements in self.keys.items()
        ]
        return web.json_response({"keys": keys})

    async def _sign_in(self, request):
        form = await request.post()
        faults = {
            90002: request.match_info["tenant"] != TENANT,
            700016: form.get("client_id") != self.app_id,
            7000215: form.get("client_secret") != SECRET or form.get("grant_type") != "client_credentials",
            500011: form.get("scope") not in (f"{ISSUER}/.default", f"{self.url}/graph/.default"),
        }
        if code := self.sign_in_fault or next((code for code, is_so in faults.items() if is_so), None):
            return web.json_response({"error": "invalid_client", "error_description": f"AADSTS{code}: No."}, status=401)
        self.tokens[token := f"access-token-{next(self.ids)}"] = form["scope"]
        self._spawn(self._wait_until_ready())
        return web.json_response({"token_type": "Bearer", "expires_in": 3599, "access_token": token})

    async def _wait_until_ready(self):
        """Teams has no connection, so the gateway counts as connected once it says that it is ready."""
        while not self.connected.is_set():
            for url in self.webhooks:
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with self._http.get(url.replace("/webhooks/", "/readyz?channel=")) as response:
                        if response.status == 200 and '"connected"' in await response.text():
                            self.connected.set()
            await asyncio.sleep(0.05)

    async def _serve(self, request, op, place, args, answer, resource=ISSUER):
        def authorized(call):
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if self.tokens.get(token) != f"{resource}/.default":
                raise Refused(web.json_response({"message": "Authorization has been denied."}, status=401))
            if self.connector_fault and resource == ISSUER:
                refuse(*self.connector_fault)
            return answer(call)

        return await self.serve(request, op, place, args, authorized)

    def refusal(self, fault, call):
        if fault == "blocked":
            nested = json.dumps(
                {"subCode": "MessageWritesBlocked", "details": "Thread is blocked from message writes."}
            )
            return web.json_response({"errorCode": 209, "message": nested}, status=403)
        if fault == "markup":
            return error(400, "BadSyntax", "Invalid content")
        return error(429, "Throttled", **{"Retry-After": str(math.ceil(float(fault.removeprefix("429:"))))})

    # The Bot Connector

    async def _write(self, request):
        place, id = self._place(request.match_info["conversation"]), request.match_info.get("id")
        body = await request.json() if request.can_read_body else {}
        info = next((each for each in body.get("entities", ()) if each["type"] == "streaminfo"), None)
        kinds = {each["contentType"] for each in body.get("attachments", ())} - {CARD}
        if info:
            op = "stop_stream" if info["streamType"] == "final" else "append_stream"
            op = op if "streamId" in info else "start_stream"
        elif request.method == "POST":
            op = "typing" if body.get("type") == "typing" else "send_file" if kinds else "send"
        else:
            op = "delete" if request.method == "DELETE" else "show_file" if kinds else "edit"

        def answer(call):
            if not place:
                refuse(404, "ConversationNotFound", "Conversation not found.")
            chat = request.match_info["conversation"].partition(";")[0]
            self.spend(call, (chat, 7, 1), (chat, 8, 2), (chat, 60, 30), (chat, 1800, 3600), ("tenant", 50, 1))
            self.sent += [body] * bool(body)
            without_images = re.sub(r"data:image/[^\"]*", "", json.dumps(body, ensure_ascii=False))
            if len(without_images.encode("utf-16-le")) > MAX_MESSAGE_BYTES:
                refuse(413, "MessageSizeTooBig", "Message size too large.")
            if info:
                return self._stream(call, chat, info, body)
            if id:
                return self._change(place, id, body)
            if op == "typing":
                return web.json_response({}, status=201)
            if body.get("text") and body.get("attachments"):
                self._put(str(next(self.ids)), place, body | {"attachments": []})
                self._put(str(next(self.ids)), place, body | {"text": ""})
                return web.json_response({}, status=201)
            return web.json_response({"id": self._put(str(next(self.ids)), place, body).id}, status=201)

        return await self._serve(request, op, place, body, answer)

    def _change(self, place, id, body):
        if id not in self.screen or self.screen[id].place != place:
            refuse(404, "ActivityNotFoundInConversation", "Conversation not found.")
        if "canceled" in self.streams.get(id, {}).get("ended", ""):
            refuse(403, "ContentStreamNotAllowed", self.streams[id]["ended"])
        if body.get("text") and body.get("attachments"):
            refuse(400, "BadSyntax", "Activity resulted into multiple skype activities")
        # Nobody knows what Teams does to an open stream here.
        self.streams.pop(id, None)
        self._put(id, place, body) if body else self.screen.pop(id)
        return web.json_response({"id": id})

    def _put(self, id, place, body, *, is_open=False):
        shown, entities = Shown(id, place, visible(body), json.dumps(body), open=is_open), body.get("entities", [])
        if not body.get("text") and not body.get("attachments"):
            refuse(400, "BadArgument", "Activity must include non empty 'text' field or at least 1 attachment")
        for attachment in body.get("attachments", ()):
            kind, content = attachment["contentType"], attachment.get("content")
            if kind == CARD:
                shown.text, entities = card_text(content), content.get("msteams", {}).get("entities", [])
                for action in content["actions"]:
                    shown.buttons[action["title"]] = json.dumps({"verb": action["verb"], "data": action["data"]})
            elif kind == CONSENT and not place.group:
                self._attachments[id] = attachment
                if self.consents:
                    self.answer_consent(shown)
            elif kind == FILE_CARD and content["uniqueId"] in self.files:
                types = {"csv": "text/csv", "zip": "application/zip", "png": "image/png", "md": "text/markdown"}
                media_type = types.get(content["fileType"], "text/plain")
                shown.file = attachment["name"], media_type, self.files[content["uniqueId"]]
            elif kind.startswith("image/") and attachment["contentUrl"].startswith(f"data:{kind};base64,"):
                image = base64.b64decode(attachment["contentUrl"].partition(",")[2])
                if len(image) > 2**20 or max(Image.open(io.BytesIO(image)).size) > 1024:
                    refuse(413, "MessageSizeTooBig", "Message size too large.")
                shown.file = attachment["name"], kind, image
            else:
                refuse(400, "BadArgument", "Unknown attachment type")
        for mention in (each for each in entities if each["type"] == "mention"):
            if mention["text"] not in json.dumps(body | {"entities": []}, ensure_ascii=False):
                refuse(400, "BadArgument", "Mentioned text is not in the message")
            self.pings += [mention["mentioned"]["id"]] * (id not in self.screen)
        self.show(shown)
        self._note_post(id, body)
        return shown

    def _note_post(self, id, body):
        attached = [
            {"id": "1", "contentType": each["contentType"], "content": json.dumps(each.get("content"), sort_keys=True)}
            for each in body.get("attachments", ())
        ]
        author = {"id": self.app_id, "displayName": "Helper", "applicationIdentityType": "bot"}
        self.posts[id] = {
            "id": id,
            "createdDateTime": self.posts[id]["createdDateTime"] if id in self.posts else now_text(),
            "lastEditedDateTime": now_text() if id in self.posts else None,
            "from": {"application": author, "user": None},
            "body": {
                "contentType": "html",
                "content": as_html(body) + '<attachment id="1"></attachment>' * len(attached),
            },
            "attachments": attached,
        }

    def _stream(self, call, chat, info, body):
        kind, text, place = info["streamType"], body.get("text"), call.place
        is_final = kind == "final"
        if not text or (body["type"] == "message") != is_final or ("streamSequence" in info) == is_final:
            refuse(400, "BadRequest", "A value is missing or out of place")
        if not is_final:
            self.spend(call, (f"stream/{chat}", 1, 1))
        if call.op == "start_stream":
            if info.get("streamSequence") != 1:
                refuse(400, "BadRequest", "A stream starts with the sequence number 1")
            if any(shown.open for shown in self.messages(place)):
                refuse(403, "ContentStreamNotAllowed", "Content stream is not allowed")
            self.streams[id := str(next(self.ids))] = {"text": "", "sequence": 0, "began": time.monotonic()}
        elif (id := info["streamId"]) not in self.streams:
            refuse(
                403, "ContentStreamNotAllowed", "Content stream is not allowed on an already completed streamed message"
            )
        stream = self.streams[id]
        if time.monotonic() - stream["began"] > self.stream_lasts_s:
            stream.setdefault("ended", "Content stream finished due to exceeded streaming time.")
            self.screen[id].open = False
        if "ended" in stream:
            refuse(403, "ContentStreamNotAllowed", stream["ended"])
        if not is_final and info["streamSequence"] <= stream["sequence"]:
            raise Refused(error(202, "ContentStreamSequenceOrderPreConditionFailed"))
        if kind != "informative" and not text.startswith(stream["text"]):
            refuse(403, "ContentStreamNotAllowed", "Request should contain the previously streamed content")
        if kind != "informative" or not stream["text"]:
            self._put(id, place, body, is_open=not is_final)
        stream |= {"sequence": info.get("streamSequence")} | ({} if kind == "informative" else {"text": text})
        if is_final:
            del self.streams[id]
        return (
            web.json_response({"id": id}, status=201)
            if call.op == "start_stream"
            else web.json_response({}, status=202)
        )

    def _member(self, user):
        return {
            "id": f"29:user{user}",
            "name": f"User{user}",
            "aadObjectId": self.user_id(user),
            "tenantId": OTHER_TENANT if user in self.outsiders else TENANT,
            "userRole": "guest" if user in self.guests else "user",
        }

    async def _members(self, request):
        place, wanted = self._place(request.match_info["conversation"]), request.match_info.get("user")

        def answer(call):
            if not place:
                refuse(404, "ConversationNotFound", "Conversation not found.")
            if not wanted:
                return web.json_response({"members": [self._member(user) for user in range(1, 2 + 2 * place.group)]})
            if (user := int(re.search(r"\d+$", wanted)[0])) in self.absent:
                return error(404, "MemberNotFoundInConversation")
            return web.json_response(self._member(user))

        return await self._serve(request, "member", place, {}, answer)

    async def _open_chat(self, request):
        body = await request.json()

        def answer(call):
            if body["channelData"]["tenant"]["id"] != TENANT or body["bot"]["id"] != self.account["id"]:
                refuse(400, "BadArgument", "Invalid tenant or bot")
            return web.json_response({"id": self.chat_id(Place(int(body["members"][0]["id"][-12:])))}, status=201)

        return await self._serve(request, "open_chat", None, body, answer)

    async def _team(self, request):
        team = {"id": TEAM, "aadGroupId": TEAM_GROUP}
        return await self._serve(request, "team", None, {}, lambda call: web.json_response(team))

    async def _image(self, request):
        content = self.files[request.match_info["id"]]
        return await self._serve(request, "download", None, {}, lambda call: web.Response(body=content))

    async def _onedrive(self, request):
        """Its addresses carry their own authority, and it refuses a bearer token beside that."""
        id, content = request.match_info["id"], await request.read()

        def answer(call):
            if "Authorization" in request.headers or request.query.get("tempauth") != "secret":
                refuse(401, "unauthenticated")
            if request.method == "GET":
                return web.Response(body=self.files[id])
            if request.headers.get("Content-Range") != f"bytes 0-{len(content) - 1}/{len(content)}":
                refuse(400, "invalidRange")
            self.files[id] = content
            return web.json_response({"id": id}, status=201)

        return await self.serve(request, "download" if request.method == "GET" else "upload", None, {}, answer)

    # Graph

    async def _graph(self, request):
        path, body = request.match_info["path"], await request.json() if request.can_read_body else {}

        def needs(*permissions):
            if not self.permissions.issuperset(permissions):
                refuse(403, "Authorization_RequestDenied", "Insufficient privileges to complete the operation.")

        def answer(call):
            match path.split("/"):
                case ["users" | "groups" as listing]:
                    needs("User.ReadBasic.All" if listing == "users" else "GroupMember.Read.All")
                    found = []
                case ["users", user, "checkMemberGroups"] if len(body["groupIds"]) <= 20:
                    needs("User.ReadBasic.All", "GroupMember.Read.All")
                    found = [id for id in body["groupIds"] if int(user[-12:]) in self.groups.get(id, ())]
                case ["groups", group, "transitiveMembers"]:
                    needs("GroupMember.Read.All")
                    if group not in self.groups:
                        return error(404, "Request_ResourceNotFound")
                    found = [
                        {"@odata.type": "#microsoft.graph.user", "id": self.user_id(u)} for u in self.groups[group]
                    ]
                case ["chats", chat, "messages"]:
                    needs("ChatMessage.Read.Chat")
                    found = self._history(chat)
                case ["teams", team, "channels", chat, "messages", root, *replies] if team == TEAM_GROUP:
                    needs("ChannelMessage.Read.Group")
                    found = self._history(f"{chat};messageid={root}")
                    if not replies:
                        first = {"id": root, "from": None, "body": {"content": "<systemEventMessage/>"}}
                        return web.json_response(next((each for each in found if each["id"] == root), first))
                    found = [each for each in found if each["id"] != root]
                case ["teams", team, "channels", _, "messages"] if team == TEAM_GROUP:
                    needs("ChannelMessage.Read.Group")
                    found = []
                case _:
                    refuse(400, "BadRequest")
            return web.json_response({"value": found[: int(request.query.get("$top", 100))]})

        return await self._serve(request, "graph", None, {"path": path}, answer, f"{self.url}/graph")

    def _history(self, conversation):
        """The newest first."""
        place = self._place(conversation)
        own = [self.posts[id] for id, shown in self.screen.items() if shown.place == place]
        people = [
            {
                "id": id,
                "createdDateTime": each["timestamp"],
                "from": {
                    "user": {
                        "id": each["from"].get("aadObjectId"),
                        "displayName": each["from"]["name"],
                        "userIdentityType": "aadUser",
                    }
                },
                "body": {"contentType": "html", "content": each["attachments"][-1]["content"]},
                "attachments": [
                    {"id": "1", "contentType": "reference", "name": name} for name in self.shared_files.get(id, ())
                ],
            }
            for id, each in self.written.items()
            if each["conversation"]["id"] == conversation
        ]
        return sorted([*own, *people], key=lambda message: int(message["id"]), reverse=True)
