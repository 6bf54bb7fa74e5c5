"""The `channels` section: one entry for each bot. A platform adds its own keys in a subclass, in its own folder."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, field_validator

from config.mistakes import Key, Mistake
from config.people import DIRECT, ROLE, SERVER, UNKNOWN_ROLES, Person, Place
from config.schema.fields import AnyCase, FalseIsOff, FunctionName, Ids, LanguageTag, Names, ProxyUrl, Section, TimeZone

StreamMode = Literal["off", "partial", "multi_message"]
Respond = Annotated[Literal["mention", "thread", "always"], AnyCase]
ASKER = "asker"
"""As `approvers`, it says that people decide on their own calls, even where there are admins."""


class IdFormat(NamedTuple):
    pattern: str
    example: str

    def matches(self, id: str) -> bool:
        return bool(re.fullmatch(self.pattern, id, re.ASCII))


class Limits(Section):
    totals: ClassVar[tuple[str, ...]] = ("tokens_per_day", "usd_per_day")
    """The keys that count everybody's spending. A chat's do not replace the channel's, but hold beside them."""

    user_messages_per_minute: int = Field(60, gt=0)
    """Messages that one person may send in a minute."""
    user_tokens_per_day: int = Field(5_000_000, gt=0)
    """Tokens that one person may spend in a day (UTC)."""
    tokens_per_day: int = Field(200_000_000, gt=0)
    """Tokens that the whole channel may spend in a day (UTC)."""
    user_usd_per_day: float | None = Field(None, gt=0)
    """US dollars that one person may spend in a day (UTC). Every model needs a price."""
    usd_per_day: float | None = Field(None, gt=0)
    """US dollars that the whole channel may spend in a day (UTC)."""
    concurrent_runs: int = Field(500, gt=0)
    """Replies made at once. Further ones wait their turn."""
    concurrent_runs_per_chat: int = Field(8, gt=0)
    """How many people in one conversation are answered side by side. 1 answers them in order."""
    concurrent_runs_per_user: int = Field(3, gt=0)
    """Replies made at once for one person. One that is waiting for approval does not count."""
    schedules_per_user: int = Field(20, gt=0)
    """Reminders and other schedules that one person may have at a time."""
    schedule_min_interval_s: float = Field(900, ge=60)
    """The least time between two runs of a schedule that a person makes."""


class ChatSettings(Section):
    agent: str | None = None
    """The agent for this chat."""
    instructions: str | None = None
    """What the model is told here, after the agent's system prompt. An outside agent gets it with each question."""
    admins: Ids | None = None
    """Who is an admin here, beside the channel's `admins`."""
    limits: Limits = Field(default_factory=Limits)
    """Limits for this chat. `tokens_per_day` and `usd_per_day` give it a budget of its own, within the channel's."""
    allow_from: Ids | None = None
    """Who is answered here, in place of the channel's rules."""
    allow_roles: Ids | None = None
    """Roles that are answered here, in place of the channel's rules. Only for a platform that has roles."""
    deny_from: Ids = ()
    """Who is refused here, beside the channel's `deny_from`."""
    respond: Respond | None = None
    """What the bot answers here."""
    timezone: TimeZone | None = None
    """The time zone of this chat, in place of the channel's."""
    language: LanguageTag | None = None
    """The language of this chat, in place of the channel's."""


_NO_RULES = ChatSettings.model_construct()


class ChannelSettings(Section):
    supports_draft_updates: ClassVar[bool] = False
    supports_multi_message_streaming: ClassVar[bool] = False
    connection_keys: ClassVar[tuple[str, ...]] = ()
    """Keys whose change restarts the channel. Every other key applies live."""
    token_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that identify the bot, so that two channels must not have the same value."""
    group_keys: ClassVar[tuple[str, ...]] = ()
    """The platform's own keys that admit groups of people. `draftwire check` lists their ids."""
    user_id_format: ClassVar[IdFormat | None] = IdFormat(r".+", example="the id that the bot tells you")
    """What a user id looks like. None where the platform does not tell people apart by ids that one could list."""
    chat_id_format: ClassVar[IdFormat] = IdFormat(r".+", example="the id in the log's `conversation`")
    thread_id_format: ClassVar[IdFormat | None] = chat_id_format
    """None where there are no threads."""
    server_id_format: ClassVar[IdFormat | None] = None
    """None where no server or team holds the chats. The adapter gives the id as `Route.server`."""
    role_id_format: ClassVar[IdFormat | None] = None
    """None where the platform has no roles or user groups. The adapter gives each as `role:ID` in `Sender.groups`."""
    private_chat_pattern: ClassVar[str] = ""
    """What the ids of private chats look like, if they differ from those of shared ones."""
    has_topics: ClassVar[bool] = False
    """Its threads last like chats, and are not each about one question."""
    main_thread: ClassVar[str] = ""
    """The id by which people know the part of a chat that is outside its threads, if it has one."""
    fault: ClassVar[str] = ""
    """Set on the settings that stand in for those of a broken plug-in. It says what is wrong."""

    type: str
    """The platform. It defaults to the channel's name."""
    agent: str = "default"
    """The agent that answers."""
    agents: Names = ()
    """The agents that `/agent` may switch to."""
    roles: dict[str, Ids] = Field(default_factory=dict)
    """Lists of people, and of the platform's own roles or user groups. `role:NAME` names one in any list of people."""
    allow_from: Ids = ()
    """User ids that are answered. `"*"` is everyone; empty is nobody."""
    allow_chats: Ids = ()
    """Chats in which everyone is answered. Threads inherit."""
    deny_from: Ids = ()
    """User ids that are never answered, whatever else admits them."""
    direct_messages: bool = True
    """Whether private chats are answered."""
    admins: Ids = ()
    """User ids that may stop any reply, reset a shared conversation and switch its model."""
    approvers: Ids = ()
    """User ids that may approve a tool call, or `asker` for the person who asked. The default is `admins`, if any."""
    pairing: bool = False
    """Whether a stranger's first private message asks the `admins` to admit them."""
    respond: Respond = "mention"
    """In a shared chat: `mention` (mentions and replies), `thread` (also threads that the bot is in) or `always`."""
    chats: dict[str, ChatSettings] = Field(default_factory=dict)
    """Rules for `CHAT/THREAD`, a chat's id, `server:ID` or `direct` (every private chat). The most specific wins."""
    session_scope: Annotated[Literal["chat", "user", "reply_chain"], AnyCase] = "chat"
    """In a group, `user` gives each person a history of their own, and `reply_chain` each new mention."""
    screen: FunctionName | None = None
    """A function that sees each question before the model does, as `module:function` or `file.py:function`."""
    on_busy: Annotated[Literal["queue", "interrupt", "steer"], AnyCase] = "queue"
    """What a message does to its sender's reply in progress. With `steer` the model reads it at its next call."""
    show_reasoning: Annotated[Literal["off", "status", "full"], FalseIsOff] = "status"
    """`status` shows that the model is thinking; `full` shows its reasoning apart from the answer."""
    show_transcription: bool = False
    """Show in the reply what was heard in a voice note."""
    timezone: TimeZone | None = None
    """The time zone of this channel's chats, in place of the top-level `timezone`."""
    language: LanguageTag | None = None
    """The language of this channel's chats, in place of the top-level `language`."""
    max_reply_chars: int | None = Field(40_000, gt=0)
    """The most characters of a reply that the chat shows. The whole text of a longer one comes as a file."""
    context_messages: int = Field(30, ge=0, le=100)
    """How many earlier messages of the chat, thread or reply chain the bot reads when it is mentioned there."""
    max_attachment_mb: float = Field(10, gt=0, le=20)
    """The largest file that is read."""
    draft_update_interval_ms: int = Field(1000, gt=0)
    """The least time between two updates of a draft."""
    rate_limit: bool | PositiveFloat = True
    """`false` lifts the platform's call budget; a number scales it."""
    proxy: ProxyUrl | None = None
    """The URL of an HTTP or SOCKS5 proxy for this platform. Unset follows `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`."""
    limits: Limits = Field(default_factory=Limits)
    """Caps on what people may spend."""

    @field_validator("rate_limit", mode="before")
    @classmethod
    def _switch_or_scale(cls, value: object) -> bool | float:
        """Left to the union, 0 would be read as `false` and lift the budget."""
        text = str(value).strip().lower()
        if text in ("true", "yes", "on", "false", "no", "off"):
            return text in ("true", "yes", "on")
        if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
            raise ValueError("expected true, false or a number above 0")
        return float(text)

    @property
    def mode(self) -> StreamMode:
        return "off"

    @property
    def draft_interval_s(self) -> float:
        return self.draft_update_interval_ms / 1000

    @property
    def message_delay_s(self) -> float:
        return 0.0

    @property
    def max_attachment_bytes(self) -> int:
        return int(self.max_attachment_mb * 1_000_000)

    @property
    def admitted_groups(self) -> frozenset[str]:
        """Admits a sender who has one of these among their `groups`."""
        return frozenset()

    @property
    def admitted_standings(self) -> frozenset[str]:
        """Who may be admitted by chat or group rather than by their own id."""
        return frozenset({"member"})

    @property
    def keeps_messages(self) -> bool:
        """Whether the gateway stores what the bot sees in groups, because the platform offers no history."""
        return False

    @property
    def native_streaming(self) -> str:
        """Where the platform's own way to stream is used, in a few words for `draftwire check`. Empty if nowhere."""
        return ""

    @property
    def platform_roles(self) -> frozenset[str]:
        """The entries of `roles` that may be the platform's own roles or user groups."""
        ids = self.role_id_format
        return frozenset(filter(ids.matches, chain(*self.roles.values()))) if ids else frozenset()

    @property
    def agent_names(self) -> list[str]:
        """Of every agent that may answer somewhere on this channel."""
        return list(dict.fromkeys([*(scope.agent for _, scope in self.scopes() if scope.agent), *self.agents]))

    def entries_for(self, user: str) -> tuple[str, ...]:
        """The entries of `allow_from` and `deny_from` that stand for this person."""
        return user, "*"

    def is_private(self, chat: str) -> bool:
        """Whether a chat's id alone shows that it is a private one."""
        return bool(self.private_chat_pattern and re.fullmatch(self.private_chat_pattern, chat))

    def is_wildcard(self, entry: str) -> bool:
        """Whether an entry of `allow_from` or `deny_from` stands for many people."""
        return entry == "*"

    def person(self, user: str, groups: Collection[str] = ()) -> Person:
        """`groups` are the sender's, as the adapter gives them. A role may list other roles."""
        wildcards = tuple(entry for entry in self.entries_for(user) if entry != user)
        entries = {user, *wildcards, *(group.removeprefix(ROLE) for group in groups if group.startswith(ROLE))}
        possible = self._roles_of(entries | self.platform_roles) if UNKNOWN_ROLES in groups else ()
        return Person(user, self._roles_of(entries), wildcards, possible)

    def _roles_of(self, entries: set[str]) -> tuple[str, ...]:
        held: list[str] = []
        while more := [name for name, ids in self.roles.items() if name not in held and not entries.isdisjoint(ids)]:
            held += more
            entries = entries | {ROLE + name for name in more}
        return tuple(sorted(held))

    def without_roles(self, people: Collection[str]) -> list[str]:
        """A list of people, with each role replaced by its entries."""
        found = list(dict.fromkeys(people))
        # The list grows while it is read, because a role may list other roles.
        for entry in found:
            if entry.startswith(ROLE):
                found += [each for each in self.roles.get(entry.removeprefix(ROLE), ()) if each not in found]
        return [entry for entry in found if not entry.startswith(ROLE)]

    def keys_at(self, place: Place) -> list[str]:
        """Every key of `chats` that would cover the place, the most specific first."""
        thread = place.thread or ("" if place.private else self.main_thread)
        ids = [id for id in (place.chat, place.formerly) if id]
        wider = [DIRECT] if place.private else [SERVER + place.server] if place.server else []
        return [*(f"{id}/{thread}" for id in ids if thread), *ids, *wider]

    def rules_at(self, place: Place) -> dict[str, ChatSettings]:
        """The entries of `chats` that cover the place, the most specific first."""
        rules = {key: self.chats[key] for key in self.keys_at(place) if key in self.chats}
        if place.chat in rules:
            rules.pop(place.formerly, None)
        return rules

    def chat_at(self, place: Place) -> ChatSettings:
        """Those entries as one. Each key comes from the most specific that sets it, but refusals add up."""
        rules = list(self.rules_at(place).values())
        if len(rules) < 2:
            return rules[0] if rules else _NO_RULES
        merged: dict[str, Any] = {}
        for rule in reversed(rules):
            if rule.allow_from is not None or rule.allow_roles is not None:
                merged |= {"allow_from": None, "allow_roles": None}
            merged |= {key: value for key, value in rule if value is not None}
        merged["deny_from"] = tuple(entry for rule in rules for entry in rule.deny_from)
        return ChatSettings.model_construct(**merged)

    def limits_at(self, place: Place) -> Limits:
        """Its `totals` are the channel's."""
        own = {
            key: getattr(rule.limits, key)
            for rule in reversed(self.rules_at(place).values())
            for key in rule.limits.model_fields_set.difference(Limits.totals)
        }
        return self.limits.model_copy(update=own) if own else self.limits

    def respond_at(self, place: Place) -> Respond:
        return self.chat_at(place).respond or self.respond

    def budgets_at(self, place: Place) -> dict[str, Limits]:
        """By their keys in `chats`, the entries there that cap what everybody spends together."""
        rules = self.rules_at(place).items()
        return {key: rule.limits for key, rule in rules if rule.limits.model_fields_set.intersection(Limits.totals)}

    def agents_at(self, place: Place) -> list[str]:
        """The agent that answers there, and then those that `/agent` may switch to."""
        return list(dict.fromkeys([self.chat_at(place).agent or self.agent, *self.agents]))

    def place_fault(self, key: str) -> str | None:
        """Why a key of `chats` can cover no place on this platform."""
        if key.startswith(SERVER):
            if not self.server_id_format:
                return "this platform has no servers"
            is_id = self.server_id_format.matches(key.removeprefix(SERVER))
            return None if is_id else f"a server's id looks like {self.server_id_format.example}"
        if key == DIRECT or not self.address_fault(key):
            return None
        chat, slash, thread = key.partition("/")
        if not (fault := self.address_fault(chat, thread or slash)):
            return None
        return f"it {fault[1]}" if fault[0] == "chat" else f"the part after the slash {fault[1]}"

    def scopes(self) -> Iterator[tuple[Key, "ChannelSettings | ChatSettings"]]:
        """The channel itself and then each of its `chats`, with the key under the channel that leads to it."""
        yield (), self
        for chat_id, chat in self.chats.items():
            yield ("chats", chat_id), chat

    def address_fault(self, chat: str, thread: str = "") -> tuple[Literal["chat", "thread"], str] | None:
        """Which of these cannot be an id on this platform, and why. A thread may be left out."""
        if not self.chat_id_format.matches(chat):
            return "chat", f"is not a chat's id on this platform, which looks like {self.chat_id_format.example}"
        if not thread:
            return None
        if not self.thread_id_format:
            return "thread", "cannot be given: this platform has no threads"
        if not self.thread_id_format.matches(thread):
            return "thread", f"is not a thread's id on this platform, which looks like {self.thread_id_format.example}"
        return None

    def mistakes(self, earlier: Mapping[str, Self]) -> Iterator[Mistake]:
        """Checks the rules that span several keys. The keys of the mistakes are relative to the channel.

        `earlier` holds the channels of the same platform that come before this one in the file, by name.
        """
        if ASKER in self.approvers and len(self.approvers) > 1:
            yield Mistake(("approvers",), "is either `asker` or a list of user ids, and cannot be both")
        if self.pairing and (not self.admins or "*" in self.without_roles(self.admins)):
            yield Mistake(("pairing",), "needs `admins` to name the people who are asked to admit a stranger")
        if self.pairing and not self.direct_messages:
            yield Mistake(("pairing",), "needs `direct_messages`, because a stranger asks in a private chat")
        for key in self.token_keys:
            token = getattr(self, key)
            owners = [name for name, other in earlier.items() if token and getattr(other, key) == token]
            if owners:
                yield Mistake((key,), f"channel `{owners[0]}` has the same token; each needs its own bot")


class StreamModeChannelSettings(ChannelSettings):
    """For a platform that can both edit a draft and send paragraph by paragraph. `stream_mode` chooses."""

    supports_draft_updates: ClassVar[bool] = True
    supports_multi_message_streaming: ClassVar[bool] = True

    stream_mode: Annotated[StreamMode, FalseIsOff] = "partial"
    """`partial` edits a draft in place, `multi_message` sends each paragraph, `off` sends the finished reply."""
    multi_message_delay_ms: int = Field(800, ge=0)
    """The time between two paragraphs in `multi_message`."""

    @property
    def mode(self) -> StreamMode:
        return self.stream_mode

    @property
    def message_delay_s(self) -> float:
        return self.multi_message_delay_ms / 1000


class MultiMessageChannelSettings(StreamModeChannelSettings):
    """For a platform that cannot edit or delete, and so streams only by sending paragraph by paragraph."""

    supports_draft_updates: ClassVar[bool] = False

    stream_mode: Annotated[Literal["off", "multi_message"], FalseIsOff] = "multi_message"
    """`multi_message` sends each paragraph, `off` sends the finished reply."""

    @field_validator("stream_mode", mode="before")
    @classmethod
    def _no_drafts(cls, value: object) -> object:
        if str(value).strip().lower() == "partial":
            raise ValueError("this channel cannot edit a message, so it has no `partial`; use multi_message or off")
        return value


class DraftChannelSettings(ChannelSettings):
    """For a platform that streams only by editing a draft. `stream_drafts` turns that on or off."""

    supports_draft_updates: ClassVar[bool] = True

    stream_drafts: bool = True
    """`false` sends the finished reply."""
    stream_mode: Annotated[Literal["off", "partial"] | None, FalseIsOff] = None
    """Another way to write `stream_drafts`."""

    @field_validator("stream_mode", mode="before")
    @classmethod
    def _drafts_only(cls, value: object) -> object:
        if str(value).strip().lower() == "multi_message":
            raise ValueError("this channel streams by drafts only, so it has no `multi_message`; use partial or off")
        return value

    @property
    def mode(self) -> StreamMode:
        return self.stream_mode or ("partial" if self.stream_drafts else "off")

    def mistakes(self, earlier: Mapping[str, Self]) -> Iterator[Mistake]:
        yield from super().mistakes(earlier)
        if "stream_drafts" in self.model_fields_set and self.stream_drafts != (self.mode == "partial"):
            yield Mistake(("stream_mode",), "contradicts `stream_drafts`; keep one of the two")
