"""What a protocol's client is given for one question, and what it must do."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, runtime_checkable

from channels.files import File
from channels.inbound import Route
from config.payloads import Json
from config.schema.agents import AgentSettings
from gateway import access
from gateway.backends.outside.output import Output
from gateway.settings import TurnSettings
from gateway.store.agent_sessions import AgentSession
from providers.messages import StopReason, ToolCall, ToolResultMessage, Usage


class AgentCall(Protocol):
    session: AgentSession
    """The client changes it in place, and calls `save_session` where a crash must not lose the change."""
    output: Output
    stop_reason: StopReason
    cost_usd: float | None
    """What the agent reported, if anything."""

    @property
    def conversation(self) -> str: ...

    @property
    def model(self) -> str:
        """What `/model` chose, if anything."""

    @property
    def question(self) -> str:
        """As a model would read it: with who asked and when, the messages that it refers to, and its documents."""

    @property
    def words(self) -> str:
        """Only what the person typed or said, which is how they answer a question of the agent's."""

    @property
    def is_from_person(self) -> bool:
        """A schedule's or a client's prompt is not, and must never be taken as the answer to the agent's question."""

    @property
    def question_id(self) -> int:
        """A retry or an edit has the id of the question that it repeats."""

    @property
    def draft(self) -> str:
        """After a crash: the text that had been shown since the last request for approval."""

    @property
    def asker(self) -> Json:
        """Who is asking, and where."""

    @property
    def will_be_recovered(self) -> bool:
        """After a cancellation: the gateway is shutting down, and nobody has asked to stop."""

    def files(self, accepts: Callable[[str], bool]) -> AbstractAsyncContextManager[list[File]]:
        """Loads the question's files whose media types the agent accepts. They count as in flight for the block."""

    async def hand_over(self) -> None:
        """Must come just before the question is sent. From here on it is never sent again unasked."""

    async def take_back(self) -> None:
        """The agent has declined the question for now, so after a crash it is still to be sent."""

    async def save_session(self) -> None: ...

    async def forget_mode(self) -> None:
        """The mode that `/mode` chose no longer applies."""

    def has_follow_up(self) -> bool: ...

    def add_usage(self, usage: Usage, cache_read_tokens: int = 0, cache_write_tokens: int = 0) -> None:
        """As the agent reported it. The cached tokens are among the input."""

    def record_tool(self, call: ToolCall, result: ToolResultMessage) -> None:
        """Adds a call that the agent ran itself to the transcript. The turn's next write stores it."""

    async def save_tools(self) -> None: ...

    async def may_run(self, command: str) -> bool:
        """An agent's own command may change its settings for everybody, so approvers approve anybody else's."""

    def approve(self, calls: Sequence[ToolCall]) -> Awaitable[list[bool]]:
        """Asks in the chat, once all the text so far is shown. The output's text begins again after it."""

    async def may_answer(self, question: str) -> bool:
        """Whether `words` may go to the agent as the answer to its question.

        Any question may be a request to go ahead. So where there are approvers, they approve everybody else's answer.
        """


class AgentClient(Protocol):
    """There is one for each agent, and all conversations share it. Its methods raise `AgentFault`."""

    name: str
    settings: AgentSettings

    async def describe(self) -> str:
        """Connects, and says what answers. It runs no prompt."""

    async def accepts(self, media_type: str) -> bool:
        """Whether the agent takes such a file as it is."""

    async def answer(self, call: AgentCall) -> None:
        """A stop cancels this, and the agent must then be stopped too."""

    async def rejoin(self, call: AgentCall) -> None:
        """After a crash, takes up `call.session.task` without repeating anything."""

    async def close(self) -> None: ...


class Choice(NamedTuple):
    """An agent's modes, or its models."""

    current: str = ""
    offered: Mapping[str, str] = {}
    """The name of each, by its id."""


class Offers(NamedTuple):
    mode: Choice
    model: Choice
    asking_modes: tuple[str, ...]
    """Those that ask no less than the one in which a session starts."""


@runtime_checkable
class SessionClient(Protocol):
    """What an `AgentClient` can do besides, if its protocol has steering, modes and models."""

    async def can_be_steered(self) -> bool: ...

    def abandon(self, conversation: str) -> None:
        """Cancels the work that a steered turn has left running, unless a follow-up has taken it over."""

    async def offers(self, session_id: str) -> Offers:
        """Those of this session if it is open, and otherwise those of a new one."""

    async def choose_mode(self, session_id: str, mode: str) -> None:
        """Changes it at once if the session is open, even in the middle of a turn."""


def mode_in_force(session: AgentSession, settings: TurnSettings, route: Route) -> str:
    """What `/mode` chose, unless that asks less and whoever chose it may no longer approve."""
    if not (chooser := session.mode_approver):
        return session.mode
    is_here = chooser.id == settings.person.id
    person = settings.person if is_here else settings.channel.person(chooser.id, chooser.groups)
    is_denied = not is_here and access.is_denied(settings.channel, route, chooser.id, chooser.groups)
    return session.mode if access.may_approve(access.approvers(settings), person, person.id) and not is_denied else ""


def session_name(agent: str, settings: AgentSettings) -> str:
    """What an agent's sessions are stored under. One protocol's session would mean nothing to another."""
    return f"{settings.type}/{agent}"
