"""A strict Bot API. Markup is judged by TDLib, the parser that Telegram itself uses."""

import asyncio
import contextlib
import itertools
import json
import math
import re
import time
from collections import defaultdict
from dataclasses import replace

import aiohttp
import tdjson
from aiohttp import web

from tests.fakes.platform import PRIVATE, FakePlatform, Place, Refused, Shown
from tests.fakes.telegram_rich import RichHtml, blocks_of

GROUP_BASE = -1_001_000_000_000
OPS = {
    "sendMessage": "send",
    "sendRichMessage": "send",
    "editMessageText": "edit",
    "editMessageReplyMarkup": "find",
    "deleteMessage": "delete",
    "sendChatAction": "typing",
    "sendMessageDraft": "draft",
} | dict.fromkeys(("sendPhoto", "sendDocument", "sendAudio", "sendVoice"), "send_file")
MAX_UPLOAD_BYTES = 50 * 2**20
SIGNATURES = {
    "photo": re.compile(rb"\x89PNG|\xff\xd8\xff|RIFF....WEBP", re.DOTALL),
    "voice": re.compile(rb"OggS|ID3|\xff[\xe0-\xff]|....ftyp", re.DOTALL),
}
NO_MENTIONS_INSIDE = {f"textEntityType{kind}" for kind in ("Code", "Pre", "PreCode", "TextUrl")}


def tdlib(request):
    return json.loads(tdjson.td_execute(json.dumps(request).encode()))


tdlib({"@type": "setLogVerbosityLevel", "new_verbosity_level": 0})


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


def success(result):
    return web.json_response({"ok": True, "result": result})


def failure(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return web.json_response(body | ({"parameters": parameters} if parameters else {}), status=status)


def require(condition, description, **parameters):
    if not condition:
        raise Refused(failure(400, f"Bad Request: {description}", **parameters))


def entities_in(text):
    """The mentions and commands that Telegram marks in what a person writes."""
    kinds = {"textEntityTypeMention": "mention", "textEntityTypeBotCommand": "bot_command"}
    return [
        {"type": kinds[entity["type"]["@type"]], "offset": entity["offset"], "length": entity["length"]}
        for entity in tdlib({"@type": "getTextEntities", "text": text})["entities"]
        if entity["type"]["@type"] in kinds
    ]


async def arguments_of(request):
    """From a JSON body or from a form, whose files become (name, media type, bytes)."""
    if request.content_type != "multipart/form-data":
        return await request.json()
    return {
        key: (value.filename, value.content_type, value.file.read())
        if isinstance(value, web.FileField)
        else json.loads(value)
        for key, value in (await request.post()).items()
    }


class FakeTelegram(FakePlatform):
    """Beside the writes, `fail` takes any other method by its name, such as `getUpdates`."""

    type = "telegram"

    def __init__(self, bot=4242):
        super().__init__(bot)
        self.token = f"{bot}:AAH-fake-telegram-token-{bot}"
        self.username = f"fake{bot}_bot"
        self.privacy_mode = False
        self.offers_drafts = True
        self.offers_rich_messages = True
        """A server from before Bot API 10.1 lacks the method, and ignores the argument in an edit."""
        self.forbidden_kinds = set()
        """What the chats' permissions forbid, out of `photo`, `document`, `audio` and `voice`."""
        self.local_dir = None
        """Where the server keeps files if it runs with `--local`. It then offers no downloads."""
        self.direct_messages_chats = set()
        """The ids of the chats in which people write to a broadcast channel."""
        self.supergroups = {}
        """The place that each upgraded group moved to."""
        self.updates = []
        """Those not yet acknowledged."""
        self.update_ids = itertools.count(500)
        self.unanswered_clicks = set()
        self.commands, self.menus = [], {}
        self.languages = {}
        """The `language_code` of each user who has one."""
        self.webhook = {}
        self._webhook_error = {}
        self._wire, self._bodies, self._files = {}, {}, {}
        self._reactions = {}
        self._other_ids = itertools.count(1)
        starts = itertools.count(1_000_000, 1_000_000)
        self._sequences = defaultdict(lambda: itertools.count(next(starts)))
        """Each supergroup numbers its own messages, while private chats share `ids`. They lie far apart only
        because the screen is keyed by id."""
        self._arrived = asyncio.Event()
        self._pusher = None

    async def __aexit__(self, *error):
        await super().__aexit__(*error)
        if self._pusher:
            self._pusher.cancel()
            await asyncio.gather(self._pusher, return_exceptions=True)

    def routes(self):
        return [web.post("/bot{token}/{method}", self._handle), web.get("/file/bot{token}/files/{id}", self._file)]

    def config(self):
        return {"type": "telegram", "token": self.token, "api_base_url": self.url}

    def user_id(self, user):
        return str(user)

    def chat_id(self, place):
        return str(GROUP_BASE - place.chat if place.group else place.chat)

    def refusal(self, fault, call):
        if fault == "markup":
            return failure(400, "Bad Request: can't parse entities: Unexpected end tag at byte offset 0")
        if fault == "blocked":
            return failure(403, "Forbidden: bot was blocked by the user")
        if fault.startswith("429:"):
            wait = math.ceil(float(fault[4:]))
            return failure(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        status, description = fault.split(":", 1)
        return failure(int(status), description)

    # What people do

    async def say(
        self, text, place=PRIVATE, *, user=1, mention=True, reply_to=None, file=None, voice=False, bot=False, album=""
    ):
        text = f"@{self.username} {text}" if place.group and mention else text
        message = self._message(place, self._user(user) | {"is_bot": bot})
        if file:
            message |= self._upload(*file, voice=voice)
        if album:
            message["media_group_id"] = album
        message = self._with_words(message, text)
        if reply_to:
            message["reply_to_message"] = self._wire[reply_to]
        elif place.thread:
            opening = {"message_id": place.thread, "forum_topic_created": {"name": "Topic", "icon_color": 0}}
            message["reply_to_message"] = self._message(place, self._me()) | opening
        self._wire[str(message["message_id"])] = message
        self.push(message=message)
        return str(message["message_id"])

    async def edit(self, message_id, text, *, add_mention=False):
        """The message goes on mentioning the bot if it did."""
        message, mention = self._wire[message_id], f"@{self.username} "
        if add_mention or (message.get("text") or message.get("caption", "")).startswith(mention):
            text = mention + text
        self._wire[message_id] = self._with_words(message, text) | {"edit_date": int(time.time())}
        self.push(edited_message=self._wire[message_id])

    def upgrade(self, group, supergroup):
        """The group becomes a supergroup, which both of them announce."""
        self.supergroups[group] = supergroup
        old, new, person = int(self.chat_id(group)), int(self.chat_id(supergroup)), self._user(1)
        self.push(message=self._message(group, person) | {"migrate_to_chat_id": new})
        self.push(message=self._message(supergroup, person) | {"migrate_from_chat_id": old})

    async def repeat(self, message_id):
        self.push(message=self._wire[message_id])

    async def click(self, shown, label, *, user=1):
        self.unanswered_clicks.add(click_id := str(next(self._other_ids)))
        click = {"id": click_id, "from": self._user(user), "chat_instance": "1", "data": shown.buttons[label]}
        self.push(callback_query=click | {"message": self._wire[shown.id]})

    async def react(self, shown, emoji, *, user=1, remove=False):
        old = self._reactions.get((shown.id, user), [])
        one = {"type": "emoji", "emoji": emoji}
        new = self._reactions[shown.id, user] = [each for each in old if each != one] + ([] if remove else [one])
        where = {"chat": self._chat(shown.place), "message_id": int(shown.id), "date": int(time.time())}
        self.push(message_reaction=where | {"user": self._user(user), "old_reaction": old, "new_reaction": new})

    async def stop_draft(self, place=PRIVATE):
        """Presses Telegram's own Stop under a native draft."""
        args = next(call.args for call in reversed(self.calls) if call.op == "draft" and call.place == place)
        assert args["can_stop"]
        thread = {"message_thread_id": place.thread} if place.thread else {}
        self.push(stopped_message_generation={"chat": self._chat(place), "draft_id": args["draft_id"]} | thread)

    def push(self, **update):
        self.updates.append({"update_id": next(self.update_ids)} | update)
        self._arrived.set()

    def _me(self):
        return {"id": self.bot, "is_bot": True, "first_name": "Fake", "username": self.username}

    def _user(self, user):
        language = {"language_code": self.languages[user]} if user in self.languages else {}
        return {"id": user, "is_bot": False, "first_name": f"User{user}"} | language

    def _chat(self, place):
        kind = {"type": "supergroup", "title": "Group"} if place.group else {"type": "private", "first_name": "User"}
        return {"id": int(self.chat_id(place))} | kind

    def _message(self, place, author):
        topic = {"message_thread_id": place.thread, "is_topic_message": True} if place.thread else {}
        return {
            "message_id": next(self._sequences[place.chat] if place.group else self.ids),
            "date": int(time.time()),
            "chat": self._chat(place),
            "from": author,
        } | topic

    def _with_words(self, message, text):
        has_file = message.keys() & {"photo", "document", "voice"}
        text_key, entities_key = ("caption", "caption_entities") if has_file else ("text", "entities")
        fields = message | {text_key: text, entities_key: entities_in(text)}
        return {key: value for key, value in fields.items() if value}

    def _upload(self, name, media_type, data, voice=False, photo=False):
        self._files[file_id := f"file{next(self._other_ids)}"] = data
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)}
        if voice:
            return {"voice": file | {"duration": 2, "mime_type": media_type}}
        if media_type != "image/jpeg" and not photo:
            return {"document": file | {"file_name": name, "mime_type": media_type}}
        thumbnail = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 90, "height": 60}
        return {"photo": [thumbnail, file | {"width": 1280, "height": 853}]}

    # The API

    async def _file(self, request):
        if request.match_info["token"] != self.token or request.match_info["id"] not in self._files:
            return failure(404, "Not Found")
        return web.Response(body=self._files[request.match_info["id"]])

    async def _handle(self, request):
        method, args = request.match_info["method"], await arguments_of(request)
        if not re.fullmatch(r"\d+:.+", request.match_info["token"]):
            return failure(404, "Not Found")
        if request.match_info["token"] != self.token:
            return failure(401, "Unauthorized")
        if method == "sendRichMessage" and not self.offers_rich_messages:
            return failure(404, "Not Found: method not found")
        if method == "sendMessage" or not self.offers_rich_messages:
            args.pop("rich_message", None)
        if method == "getUpdates" and not self.webhook:
            await self._wait_for_updates(args)
        place = None
        if (chat := args.get("chat_id")) is not None:
            place = Place(GROUP_BASE - chat if chat < 0 else chat, chat < 0, args.get("message_thread_id"))
            if (shown := self.screen.get(str(args.get("message_id")))) and int(self.chat_id(shown.place)) == chat:
                place = shown.place
        return await self.serve(request, OPS.get(method, method), place, args, self._answer)

    def _answer(self, call):
        handler = getattr(self, f"_on_{call.op}", None)
        if not handler or (call.op == "draft" and not self.offers_drafts):
            raise Refused(failure(404, "Not Found: method not found"))
        if call.place and call.op != "getChatMember":
            self._meter(call)
            if moved := self.supergroups.get(call.place):
                new_id = int(self.chat_id(moved))
                require(False, "group chat was upgraded to a supergroup chat", migrate_to_chat_id=new_id)
        return success(handler(call))

    def _meter(self, call):
        chat, overall = call.args["chat_id"], ("all", 30, 1)
        if call.op in ("typing", "draft"):
            self.spend(call, (("action", chat), 20, 5), (("action", chat), 40, 30), *[overall] * (call.op == "draft"))
        else:
            self.spend(call, overall, (chat, 5, 5), *[(chat, 20, 60)] * call.place.group)

    def _on_getMe(self, call):
        return self._me() | {"can_join_groups": True, "can_read_all_group_messages": not self.privacy_mode}

    def _on_getChatMember(self, call):
        """Users 1 to 3 are in every group."""
        user = call.args["user_id"]
        return {"user": self._user(user), "status": "member" if user <= 3 else "left"}

    def _on_setMyCommands(self, call):
        for entry in call.args["commands"]:
            require(re.fullmatch(r"[a-z0-9_]{1,32}", entry["command"]), "BOT_COMMAND_INVALID")
            require(1 <= len(entry["description"]) <= 256, "command description must be non-empty")
        language = call.args.get("language_code", "")
        require(re.fullmatch(r"([a-z]{2})?", language), "invalid language code specified")
        self.menus[language] = {entry["command"]: entry["description"] for entry in call.args["commands"]}
        self.commands = list(self.menus.get("", ()))
        return True

    def _on_answerCallbackQuery(self, call):
        require(call.args["callback_query_id"] in self.unanswered_clicks, "query is too old or query ID is invalid")
        self.unanswered_clicks.remove(call.args["callback_query_id"])
        return True

    def _on_getFile(self, call):
        require((file_id := call.args["file_id"]) in self._files, "invalid file_id")
        if self.local_dir:
            path = self.local_dir / self.token / "documents" / file_id
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._files[file_id])
        else:
            require(len(self._files[file_id]) <= 20 * 2**20, "file is too big")
            path = f"files/{file_id}"
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": str(path)}

    def _on_typing(self, call):
        require(call.args["chat_id"] not in self.direct_messages_chats, "chat actions can't be sent to this chat")
        require(call.args["action"] == "typing", "wrong parameter action in request")
        return True

    def _on_send(self, call):
        body = self._parse(call.args)
        return self._display(self._new_message(call), call, body) | self._replied_to(call)

    def _replied_to(self, call):
        """A message in another topic is not shown."""
        quoted = self._wire.get(str(call.args.get("reply_parameters", {}).get("message_id")))
        if not quoted or quoted["chat"]["id"] != call.args["chat_id"]:
            return {}
        if quoted.get("message_thread_id") != call.place.thread:
            return {
                "external_reply": {"origin": {"type": "user", "date": quoted["date"], "sender_user": quoted["from"]}}
            }
        return {"reply_to_message": quoted}

    def _on_send_file(self, call):
        [kind] = call.args.keys() & {"photo", "document", "audio", "voice"}
        _, _, data = file = call.args[kind]
        if len(data) > MAX_UPLOAD_BYTES:
            raise Refused(failure(413, "Request Entity Too Large"))
        require(data, "file must be non-empty")
        require(kind not in self.forbidden_kinds, f"not enough rights to send {kind}s to the chat")
        if kind == "photo":
            require(len(data) <= 10 * 2**20, f"file of size {len(data)} bytes is too big for a photo")
            require(SIGNATURES["photo"].match(data), "IMAGE_PROCESS_FAILED")
        if kind == "photo" and data.startswith(b"\x89PNG"):
            short, long = sorted((int.from_bytes(data[16:20]), int.from_bytes(data[20:24])))
            require(short + long <= 10_000 and long <= 20 * short, "PHOTO_INVALID_DIMENSIONS")
        message = self._new_message(call)
        message |= self._upload(*file, voice=kind == "voice" and SIGNATURES["voice"].match(data), photo=kind == "photo")
        self._wire[message_id := str(message["message_id"])] = message
        self.show(Shown(message_id, call.place, "", file=file))
        return message

    def _new_message(self, call):
        if call.args["chat_id"] in self.direct_messages_chats:
            require("direct_messages_topic_id" in call.args, "channel direct messages topic must be specified")
        if (quote := call.args.get("reply_parameters")) and not quote.get("allow_sending_without_reply"):
            require(str(quote["message_id"]) in self._wire, "message to be replied not found")
        self.screen.pop(f"draft:{call.place}", None)
        return self._message(call.place, self._me())

    def _on_edit(self, call):
        message_id = self._own(call, "edit")
        require(message_id in self._bodies, "there is no text in the message to edit")
        body = self._parse(call.args)
        require(body != self._bodies[message_id], "message is not modified: specified new message content is the same")
        return self._display(self._wire[message_id], call, body)

    def _on_find(self, call):
        """`editMessageReplyMarkup`, with its checks in TDLib's order."""
        known = self._wire.get(str(call.args["message_id"]))
        if known and known["chat"]["id"] == call.args["chat_id"]:
            require(known["from"]["id"] == self.bot, "message can't be edited")
        shown, buttons = self.screen[self._own(call, "edit")], self._buttons(call.args)
        require(call.args.get("reply_markup", {}).keys() <= {"inline_keyboard"}, "inline keyboard expected")
        require(buttons != shown.buttons, "message is not modified: specified new reply markup is the same")
        self.screen[shown.id] = replace(shown, buttons=buttons)
        if shown.id in self._bodies:
            self._bodies[shown.id] = (*self._bodies[shown.id][:2], buttons)
        return self._wire[shown.id]

    def _on_delete(self, call):
        del self.screen[self._own(call, "delete")]
        return True

    def _on_draft(self, call):
        require(not call.place.group, "TEXTDRAFT_PEER_INVALID")
        require(0 < abs(call.args["draft_id"]) < 2**63, "RANDOM_ID_INVALID")
        text = self._parse(call.args)[0] if call.args["text"] else ""
        self.show(Shown(f"draft:{call.place}", call.place, text, call.args["text"], open=True))
        return True

    def _own(self, call, verb):
        shown = self.screen.get(str(call.args["message_id"]))
        require(shown and shown.place == call.place, f"message to {verb} not found")
        return shown.id

    def _display(self, message, call, body):
        message_id, (text, _, buttons) = str(message["message_id"]), body
        words = {"rich_message": {"blocks": blocks_of(text)}} if call.args.get("rich_message") else {"text": text}
        envelope = {key: value for key, value in message.items() if key not in ("text", "rich_message")}
        self._bodies[message_id], self._wire[message_id] = body, envelope | words
        self.show(
            Shown(message_id, call.place, text, call.args.get("text") or call.args["rich_message"]["html"], buttons)
        )
        return self._wire[message_id]

    def _parse(self, args):
        """Gives (text, entities, buttons), and notes whom the text would notify."""
        if rich := args.get("rich_message"):
            return self._parse_rich(rich), rich["html"], self._buttons(args)
        require("text" in args, "message text is empty")
        require(len(args["text"].encode()) <= 32768, "text is too long")
        if "parse_mode" in args:
            require(args["parse_mode"] == "HTML", "unsupported parse_mode")
            mode = {"@type": "textParseModeHTML"}
            parsed = tdlib({"@type": "parseTextEntities", "text": args["text"], "parse_mode": mode})
            require(parsed["@type"] != "error", parsed.get("message", "").replace("Can't", "can't", 1))
            text, entities = parsed["text"], parsed["entities"]
        else:
            text = args["text"]
            entities = [e | {"type": {"@type": f"textEntityType{e['type'].title()}"}} for e in args.get("entities", [])]
            require(all(e["offset"] + e["length"] <= utf16_length(text) for e in entities), "ENTITY_BOUNDS_INVALID")
        require(text.strip(), "message text is empty")
        require(utf16_length(text) <= 4096, "message is too long")
        # Telegram would drop the formatting past the hundredth entity without a word.
        require(len(entities) <= 100, "ENTITIES_TOO_LONG")
        buttons = self._buttons(args)
        self._note_pings(text, entities)
        return text.strip(), entities, buttons

    def _parse_rich(self, rich):
        require(rich.keys() & {"html", "markdown", "blocks"} == {"html"}, "exactly one rich message format is needed")
        parsed = RichHtml(rich["html"])
        require(not parsed.faults, ", ".join(parsed.faults))
        if not rich.get("skip_entity_detection"):
            self._note_pings(parsed.text, [])
        return parsed.text.strip()

    def _buttons(self, args):
        rows = args.get("reply_markup", {}).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        require(all(1 <= len(data.encode()) <= 64 for data in buttons.values()), "BUTTON_DATA_INVALID")
        return buttons

    def _note_pings(self, text, entities):
        self.pings += re.findall(r"tg://user|MentionName", json.dumps(entities))
        quiet = [(e["offset"], e["offset"] + e["length"]) for e in entities if e["type"]["@type"] in NO_MENTIONS_INSIDE]
        for found in entities_in(text) if "@" in text else ():
            start, end = found["offset"], found["offset"] + found["length"]
            if found["type"] == "mention" and not any(first < end and start < last for first, last in quiet):
                self.pings.append(text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le"))

    # Polling and webhooks

    async def _wait_for_updates(self, args):
        self.connected.set()
        self.updates = [update for update in self.updates if update["update_id"] >= args.get("offset", 0)]
        if not self.updates:
            self._arrived.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), args.get("timeout", 0))

    def _on_getUpdates(self, call):
        if self.webhook:
            raise Refused(failure(409, "Conflict: can't use getUpdates method while webhook is active"))
        return [update for update in self.updates if update.keys() & set(call.args["allowed_updates"])][:100]

    def _on_setWebhook(self, call):
        require(
            call.args["url"].startswith(("https://", "http://127.0.0.1:")), "bad webhook: HTTPS url must be provided"
        )
        require(re.fullmatch(r"[\w-]{1,256}", call.args["secret_token"]), "secret token contains unallowed characters")
        self._on_deleteWebhook(call)
        self.webhook = call.args
        self._pusher = self._pusher or asyncio.create_task(self._push_to_webhook())
        self.connected.set()
        return True

    def _on_deleteWebhook(self, call):
        self.webhook = {}
        if call.args.get("drop_pending_updates"):
            self.updates.clear()
        return True

    def _on_getWebhookInfo(self, call):
        return {
            "url": self.webhook.get("url", ""),
            "has_custom_certificate": False,
            "pending_update_count": len(self.updates),
        } | self._webhook_error

    async def _push_to_webhook(self):
        """Posts each update until it is answered with 200, and only ever to loopback."""
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            while True:
                await asyncio.sleep(0.02)
                try:
                    while self.updates and self.webhook.get("url", "").startswith("http://127.0.0.1:"):
                        headers = {"X-Telegram-Bot-Api-Secret-Token": self.webhook["secret_token"]}
                        async with session.post(self.webhook["url"], json=self.updates[0], headers=headers):
                            del self.updates[0]
                except aiohttp.ClientError as error:
                    self._webhook_error = {
                        "last_error_date": int(time.time()),
                        "last_error_message": type(error).__name__,
                    }
