"""Tells the model what it remembers.

Facts go into a question and never into the system prompt, so saving one changes nothing that the model has already
read, and prompt caches keep working. A turn notes among its `sources` which facts it told. So each is told once, and
told again when `/new` or a summary has taken that turn out of the history.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from gateway import access
from gateway.store.records import Source
from gateway.turn.backend import TurnContext
from gateway.turn.question import wording
from gateway.turn.recorder import Recorder


async def recall(context: TurnContext, recorder: Recorder) -> None:
    """Begins the question with whatever the history gets wrong about the chat's memory."""
    patterns = context.settings.agent.tools
    if not any(fnmatchcase(tool, pattern) for tool in ("memory_save", "memory_forget") for pattern in patterns):
        return
    stored = await context.store.memory.facts(context.job)
    facts = [fact for fact in stored if not access.is_denied(context.settings.channel, context.job.route, fact.author)]
    sources = [source for turn in (*recorder.history.turns, recorder.record) for source in turn.sources]
    told = _standing(sources)
    new = [fact for fact in facts if fact.id not in told]
    # A summary may have kept a fact, so it cannot count as telling it, but what it holds must still be withdrawn.
    withdrawn = sorted(_standing([*recorder.history.summary.sources, *sources]) - {fact.id for fact in facts})
    if new or withdrawn:
        marks = [Source("fact", str(fact.id), fact.author) for fact in new]
        marks += [Source("withdrawal", str(fact_id)) for fact_id in withdrawn]
        recorder.preface_question(wording.remembered(new, withdrawn, shared=not context.private), marks)


def _standing(sources: Iterable[Source]) -> set[int]:
    """The facts that have been told, and not withdrawn since."""
    standing = set()
    for source in sources:
        if source.kind == "fact":
            standing.add(int(source.id))
        elif source.kind == "withdrawal":
            standing.discard(int(source.id))
    return standing
