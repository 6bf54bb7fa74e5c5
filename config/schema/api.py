"""The clients of the HTTP API."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from config.schema.fields import Ids, Names, Section, Token


def _valid_template(source: str) -> str:
    from config.templates import check_template

    check_template(source)
    return source


Template = Annotated[str, AfterValidator(_valid_template)]


class HookSettings(Section):
    channel: str
    """The channel to post on."""
    chat: str
    """The chat's id."""
    thread: str = ""
    """A thread or topic in that chat."""
    text: Template | None = None
    """A Jinja template of the Markdown to post. The JSON body is `body`, and its keys are variables too."""
    prompt: Template | None = None
    """In place of `text`: a template of a prompt, whose answer is posted."""
    mentions: Ids = Field((), max_length=5)
    """The ids of the people whom each message notifies."""

    @model_validator(mode="after")
    def _has_one_template(self) -> Self:
        if (self.text is None) == (self.prompt is None):
            raise ValueError("set exactly one of `text` and `prompt`")
        return self


class ClientSettings(Section):
    token: Token
    """What the client sends as its bearer token. Make one with `openssl rand -hex 24`."""
    channels: Names
    """The channels that it may post on."""
    chats: Ids | None = None
    """The only chats that it may post in. Unset means every chat of those channels."""
    allow_prompts: bool = True
    """It may send prompts, which use the chat's agent and its tools."""
    allow_mentions: bool = False
    """It may name people whom its message notifies."""
    messages_per_minute: int = Field(120, gt=0)
    """How many new messages it may post. Replacing an open message's text does not count."""
    hook: HookSettings | None = None
    """Turns any JSON body sent to `/api/v1/hooks/<client>` into a message."""

    @model_validator(mode="before")
    @classmethod
    def _empty_chats_is_no_chat(cls, data: object) -> object:
        """An unset variable in `chats` must not open every chat."""
        if isinstance(data, dict) and data.get("chats", ()) in (None, ""):
            return data | {"chats": ()}
        return data

    def may_use(self, channel: str, chat: str) -> bool:
        return channel in self.channels and (self.chats is None or chat in self.chats)


class ApiSettings(Section):
    clients: dict[str, ClientSettings] = Field(default_factory=dict)
    """Clients by name. Without one the API is off."""
    max_silence_s: float = Field(600, ge=1, le=86_400)
    """An open message that hears nothing from its client for this long is closed."""
