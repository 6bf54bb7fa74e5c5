"""The built-in tools `memory_save` and `memory_forget`. Whose memory they reach is never up to the model."""

import unicodedata
from typing import Annotated

from pydantic import Field

from config.language import sentence
from gateway import access
from gateway.job import Job
from gateway.settings import TurnSettings
from gateway.store.memory import Fact
from gateway.tools.built_in.chat import ChatContext
from gateway.tools.errors import ToolError

MAX_FACTS = 50
MAX_FACT_CHARS = 400
NOT_THEIRS = sentence("Only the person who had it saved, or an admin, can remove a fact.")


async def memory_save(
    context: ChatContext, text: Annotated[str, Field(description="One short sentence that names whom it is about.")]
) -> str:
    """Remember a lasting fact or preference for later conversations in this chat. In a group, everyone can see it."""
    _require_person(context.job)
    if not (fact := _one_line(text)):
        raise ToolError("The text is empty.")
    if len(fact) > MAX_FACT_CHARS:
        raise ToolError(f"Nothing was saved: a fact has at most {MAX_FACT_CHARS} characters. Make it shorter.")
    fact_id = await context.store.memory.save(context.job, fact, MAX_FACTS)
    if fact_id is None:
        raise ToolError(f"Nothing was saved: this chat has {MAX_FACTS} facts, which is the limit. Forget one first.")
    return f"Saved as fact {fact_id}."


async def memory_forget(context: ChatContext, id: Annotated[int, Field(description="The fact's number.")]) -> str:
    """Forget a saved fact, because it is out of date or the person asks you to."""
    _require_person(context.job)
    facts = {fact.id: fact for fact in await context.store.memory.facts(context.job)}
    if id not in facts:
        raise ToolError(f"There is no fact {id} here.")
    if not may_forget(context.settings, facts[id]):
        raise ToolError(NOT_THEIRS)
    await context.store.memory.forget(context.job, [id])
    return f"Fact {id} is forgotten."


def may_forget(settings: TurnSettings, fact: Fact) -> bool:
    """Like a shared conversation, a group's memory is everyone's to clear unless the channel has admins."""
    return not settings.admins or access.may_control(settings, fact.author)


def _require_person(job: Job) -> None:
    # An alert's body or a fetched page must not be able to plant a fact while nobody is watching.
    if not job.from_chat:
        raise ToolError("Memory can be changed only in answer to a person's message.")


def _one_line(text: str) -> str:
    """Also without the NULs and lone surrogates that a database refuses."""
    kept = (" " if unicodedata.category(character) in ("Cc", "Cs") else character for character in text)
    return " ".join("".join(kept).split())
