"""One Discord server and its people: channels, threads, roles, history and the events they cause."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime

from tests.fakes.discord_gateway import DIRECT_MESSAGES, GUILD_MESSAGES, GUILDS, MESSAGE_CONTENT, Gateway
from tests.fakes.platform import PRIVATE, FakePlatform, Place

SERVER, BOT_ROLE = "77", "78"
PERMISSIONS = {"view": 1 << 10, "send": 1 << 11, "history": 1 << 16, "open_threads": 1 << 35, "in_threads": 1 << 38}
PERMISSIONS |= {"files": 1 << 15, "voice": 1 << 46}
IS_VOICE_MESSAGE = 1 << 13
DIRECT_BASE, CHANNEL_BASE, THREAD_BASE = 10**6, 2 * 10**6, 10**12
EPOCH_MS, LONG_AGO = 1420070400000, "2020-01-01T00:00:00+00:00"


class DiscordServer(FakePlatform):
    type = "discord"

    def __init__(self, bot=4242):
        super().__init__(bot)
        self.token = f"token.of.bot.{bot}"
        self.gateway = Gateway(self)
        self.content_granted = True
        self.members_granted = False
        """The Message Content Intent switch of the Developer Portal."""
        self.permissions = set(PERMISSIONS)
        self.roles = defaultdict(list)
        """Role ids by user. None is someone who has left the server."""
        self.nicknames = {}
        self.commands = {}
        self.languages = {}
        """The locale of each user who has not kept `en-US`. Only interactions carry it."""
        self.interactions = {}
        """The bot's answer by interaction id, or None."""
        self.history = {}
        self.threads, self.private_threads = {}, set()
        self.forums = set()
        self.places = {}
        self._files, self._last_id = {}, 0

    def config(self):
        urls = {"api_base_url": f"{self.url}/api/v10", "gateway_url": self.url.replace("http", "ws") + "/gateway"}
        return {"type": "discord", "token": self.token, "message_content_intent": self.content_granted} | urls

    def user_id(self, user):
        return str(user)

    def chat_id(self, place):
        return str((CHANNEL_BASE if place.group else DIRECT_BASE) + place.chat)

    def channel_id(self, place):
        """A thread that the bot opened is the `Place` whose `thread` is its id."""
        if place.thread and place.thread < THREAD_BASE:
            return str(THREAD_BASE + place.chat * 10**4 + place.thread)
        return str(place.thread or self.chat_id(place))

    # What people do

    async def say(
        self, text, place=PRIVATE, *, user=1, mention=True, reply_to=None, file=None, voice=False, bot=False, **fields
    ):
        """`fields` go into the message as they are."""
        content = f"<@{self.bot}> {text}" if mention and place.group else text
        message = self._post(self._visit(place), self._user(user, bot), content, reply_to)
        if file:
            message["attachments"] = [self.attachment(*file)]
        if voice:
            message["flags"] = IS_VOICE_MESSAGE
            message["attachments"][0] |= {"duration_secs": 1.0, "waveform": "AAAA"}
        message |= fields
        await self.repeat(message["id"])
        return message["id"]

    async def react(self, shown, emoji, *, user=1, remove=False):
        """Only an addition names the message's author and, in a server, the member."""
        message, in_server = self.history[shown.id], shown.place.group
        if not self.gateway.intents & (1 << 10 if in_server else 1 << 13):
            return
        event = {"user_id": self.user_id(user), "channel_id": message["channel_id"], "message_id": shown.id}
        event |= {"emoji": {"id": None, "name": emoji}, "burst": False, "type": 0}
        event |= {"guild_id": SERVER} if in_server else {}
        if not remove:
            person = self._user(user)
            event |= {"message_author_id": message["author"]["id"]}
            event |= {"member": self._partial_member(person) | {"user": person}} if in_server else {}
        self.gateway.dispatch("MESSAGE_REACTION_REMOVE" if remove else "MESSAGE_REACTION_ADD", event)
        await self.gateway.flush()

    async def clear_reactions(self, shown, emoji=None):
        """A moderator removes all of a message's reactions, or those with one emoji. The event names nobody."""
        event = {"channel_id": self.history[shown.id]["channel_id"], "message_id": shown.id, "guild_id": SERVER}
        event |= {"emoji": {"id": None, "name": emoji}} if emoji else {}
        self.gateway.dispatch("MESSAGE_REACTION_REMOVE_EMOJI" if emoji else "MESSAGE_REACTION_REMOVE_ALL", event)
        await self.gateway.flush()

    async def take_back(self, message_id):
        """A person deletes their message. The event names neither its author nor its text."""
        channel = self.history.pop(message_id)["channel_id"]
        where = {"guild_id": SERVER} if self.places[channel].group else {}
        self.gateway.dispatch("MESSAGE_DELETE", {"id": message_id, "channel_id": channel} | where)
        await self.gateway.flush()

    async def edit(self, message_id, text, *, add_mention=False):
        """A person edits their message. A mention of the bot at its start stays."""
        if add_mention:
            self.history[message_id]["mentions"] = [self._user(self.bot)]
        mentioned = add_mention or self.history[message_id]["content"].startswith(f"<@{self.bot}>")
        mention = f"<@{self.bot}> " if mentioned else ""
        await self.change(message_id, content=mention + text, edited_timestamp=datetime.now(UTC).isoformat())

    async def change(self, message_id, **fields):
        """Changes a message, as an edit, a pin or a link's preview does."""
        self.history[message_id] |= fields
        self._announce(self.history[message_id], "MESSAGE_UPDATE")
        await self.gateway.flush()

    async def post_in_forum(self, title, text, chat=3, *, user=1, mention=True):
        """Gives the place of a new post, which is a thread whose first message has the thread's own id."""
        self.forums.add(self.chat_id(Place(chat, group=True)))
        place = Place(chat, group=True, thread=int(self._snowflake()))
        key = self._visit(place, user, title)
        self._post(key, self._user(user), f"<@{self.bot}> {text}" if mention else text, key=key)
        await self.repeat(key)
        return place

    async def repeat(self, message_id):
        self._announce(self.history[message_id])
        await self.gateway.flush()

    async def click(self, shown, label, *, user=1):
        data = {"component_type": 2, "custom_id": shown.buttons[label]}
        return await self._interact(3, data, shown.place, user, message=self._seen(self.history[shown.id]))

    async def slash(self, name, place=PRIVATE, /, *, user=1, **options):
        """Gives the interaction's id. Only a registered command, with its own options, can be used."""
        assert set(options) <= {option["name"] for option in self.commands[name].get("options", [])}
        given = [{"type": 3, "name": key, "value": value} for key, value in options.items()]
        return await self._interact(
            2, {"id": "1", "type": 1, "name": name} | ({"options": given} if given else {}), place, user
        )

    def open_thread(self, message_id, user=1, name="a thread"):
        """Gives the place of a new thread on a message."""
        place = Place(self.places[self.history[message_id]["channel_id"]].chat, group=True, thread=int(message_id))
        starter = self._post(self._visit(place, user, name), self._user(user), "", message_id)
        starter |= {"type": 21, "mentions": []}
        self._announce(self.history[message_id], "MESSAGE_UPDATE")
        return place

    async def _interact(self, kind, data, place, user, **fields):
        self.interactions[key := self._snowflake()] = None
        who = {"guild_id": SERVER, "member": self._member(user)} if place.group else {"user": self._user(user)}
        where = {"channel_id": (channel := self._visit(place)), "channel": self._channel(channel)}
        event = {"id": key, "application_id": str(self.bot), "type": kind, "token": f"secret{key}", "data": data}
        event["locale"] = self.languages.get(user, "en-US")
        self.gateway.dispatch("INTERACTION_CREATE", event | who | where | fields)
        await self.gateway.flush()
        return key

    # The server and its objects

    def attachment(self, name, media_type, data):
        """Stores a file, and gives Discord's description of it."""
        self._files[key := self._snowflake()] = data
        url = f"{self.url}/attachments/{key}?hm=signature"
        return {
            "id": key,
            "filename": name,
            "content_type": media_type,
            "size": len(data),
            "url": url,
            "proxy_url": url,
        }

    def greet(self, session):
        guilds = [{"id": SERVER, "unavailable": True}]
        self.gateway.dispatch("READY", {"v": 10, "user": self._user(self.bot), "guilds": guilds} | session)
        known = [self._channel(key) for key, place in self.places.items() if place.group and not place.thread]
        server = {"id": SERVER, "name": "Testers", "owner_id": "1", "unavailable": False, "roles": self._roles()}
        contents = {"channels": known, "threads": list(self.threads.values()), "members": [self._member(self.bot)]}
        self._tell("GUILD_CREATE", server | contents)

    def _tell(self, event, data):
        if self.gateway.intents & GUILDS:
            self.gateway.dispatch(event, data)

    def _snowflake(self):
        self._last_id = max(self._last_id + 1, int(time.time() * 1000 - EPOCH_MS) << 22)
        return str(self._last_id)

    def _user(self, user, bot=False):
        fields = {"id": str(user), "username": f"user{user}", "global_name": f"User {user}", "discriminator": "0"}
        return fields | {"avatar": None} | ({"bot": True} if bot or user == self.bot else {})

    def _member(self, user):
        roles = [BOT_ROLE] if user == self.bot else self.roles[user] or []
        nick = self.nicknames.get(user)
        return {"user": self._user(user), "nick": nick, "roles": roles, "joined_at": LONG_AGO, "flags": 0}

    def _partial_member(self, user):
        return {key: value for key, value in self._member(int(user["id"])).items() if key != "user"}

    def _granted(self):
        return str(sum(PERMISSIONS[name] for name in self.permissions))

    def _roles(self):
        own = {"id": BOT_ROLE, "name": "bot", "permissions": self._granted(), "tags": {"bot_id": str(self.bot)}}
        on_call = {"id": "90", "name": "on call", "permissions": "0"}
        return [{"id": SERVER, "name": "@everyone", "permissions": "0"}, own, on_call]

    def _channel(self, key):
        if not self.places[key].group:
            return {"id": key, "type": 1, "recipients": []}
        text = {"id": key, "type": 0, "guild_id": SERVER, "name": "general", "position": 0, "permission_overwrites": []}
        return self.threads.get(key, text | ({"type": 15} if key in self.forums else {}))

    def _visit(self, place, owner=1, name="a thread"):
        """Gives the channel's id, and makes the channel if it is new."""
        if (key := self.channel_id(place)) in self.places:
            return key
        self.places[key] = place
        if place.thread:
            state = {"archived": False, "auto_archive_duration": 1440, "archive_timestamp": LONG_AGO}
            kind = 12 if place in self.private_threads else 11
            self.threads[key] = {"id": key, "type": kind, "guild_id": SERVER, "name": name, "owner_id": str(owner)} | {
                "parent_id": self._visit(Place(place.chat, group=True)),
                "message_count": 0,
                "member_count": 1,
                "thread_metadata": state,
            }
        if place.group:
            self._tell("THREAD_CREATE" if place.thread else "CHANNEL_CREATE", self._channel(key))
        return key

    def _post(self, channel, author, content, reply_to=None, key=None):
        message = {"id": key or self._snowflake(), "channel_id": channel, "author": author, "content": content}
        message |= {"type": 19 if reply_to else 0, "timestamp": datetime.now(UTC).isoformat()}
        message |= {"attachments": [], "embeds": [], "components": [], "edited_timestamp": None}
        message["mentions"] = [self._user(int(user)) for user in re.findall(r"<@!?(\d+)>", content)]
        message["mention_roles"] = re.findall(r"<@&(\d+)>", content)
        if reply_to:
            message["message_reference"] = {"message_id": reply_to, "channel_id": channel}
            message["mentions"].append(self.history[reply_to]["author"])
        self.history[message["id"]] = message
        return message

    def _seen(self, message, intent=True, *, nested=False):
        """The message as the bot gets it. REST goes by the portal's switch alone, the gateway also by the intent."""
        if "message_reference" in message and not nested:
            referenced = self.history.get(message["message_reference"]["message_id"])
            message = message | {"referenced_message": referenced and self._seen(referenced, intent, nested=True)}
        concerned = {user["id"] for user in (message["author"], *message["mentions"])}
        if (
            (intent and self.content_granted)
            or str(self.bot) in concerned
            or not self.places[message["channel_id"]].group
        ):
            return message
        emptied = message | {"content": "", "attachments": [], "embeds": [], "components": []}
        return {key: value for key, value in emptied.items() if key != "poll"}

    def _announce(self, message, name="MESSAGE_CREATE"):
        in_server = self.places[message["channel_id"]].group
        if self.gateway.intents & (GUILD_MESSAGES if in_server else DIRECT_MESSAGES):
            event = self._seen(message, self.gateway.intents & MESSAGE_CONTENT)
            if in_server:
                # Only events have members. REST and a quoted message do not.
                mentions = [{"member": self._partial_member(user)} | user for user in event["mentions"]]
                member = self._partial_member(message["author"])
                event = event | {"guild_id": SERVER, "member": member, "mentions": mentions}
            self.gateway.dispatch(name, event)
