"""The commands that list and remove what is kept for a chat: `/schedules` and `/memory`."""

from config.language import sentence, tr, tr_count
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.job import Command
from gateway.notices import Denial
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.tools.built_in.memory import NOT_THEIRS, may_forget
from gateway.tools.built_in.schedules import described, schedules_of

MAX_LISTED = 50
_ACTION = rf"((cancel|clear|forget)\s+)?{WORD}"


class RecordCommands:
    def __init__(self, store: BotStore, prefix: str) -> None:
        self._store = store
        self._prefix = prefix

    @ChatCommand("schedules", sentence("List or cancel reminders and schedules"), _ACTION, tools=("schedule_create",))
    async def schedules(self, command: Command, settings: TurnSettings) -> Answer:
        name = f"{self._prefix}schedules"
        usage = tr(
            "{command} cancel NUMBER cancels one, and {command} cancel all cancels all of yours in this chat.",
            command=name,
        )
        found = await schedules_of(self._store, settings, command)
        match command.argument.lower().split():
            case [] | ["list" | "show"]:
                lines = [described(stored, command) for stored in found[:MAX_LISTED]]
                if len(found) > MAX_LISTED:
                    lines.append(tr("And {count} more.", count=len(found) - MAX_LISTED))
                return "\n".join([*lines, usage]) if found else tr("You have no schedules here.")
            case ["clear"] | ["cancel" | "clear", "all"]:
                own = [stored for stored in found if stored.schedule.author.id == command.author.id]
                meant = [stored.id for stored in own if stored.schedule.chat in command.route.chat_ids]
            case ["cancel", number]:
                meant = [stored.id for stored in found if str(stored.id) == number.lstrip("#")]
            case _:
                return usage
        if not meant:
            return tr("You have no such schedule here. {command} lists yours.", command=name)
        await self._store.schedules.cancel(meant)
        return tr_count("Cancelled {count} schedule.", "Cancelled {count} schedules.", len(meant))

    @ChatCommand(
        "memory", sentence("Show or clear what is remembered here"), _ACTION, tools=("memory_save", "memory_forget")
    )
    async def memory(self, command: Command, settings: TurnSettings) -> Answer:
        name = f"{self._prefix}memory"
        usage = tr("{command} forget NUMBER removes one fact, and {command} clear removes all.", command=name)
        facts = await self._store.memory.facts(command)
        match command.argument.lower().split():
            case [] | ["list" | "show"]:
                lines = [tr("Fact {number}: {text}", number=fact.id, text=fact.text) for fact in facts]
                return "\n".join([*lines, usage]) if facts else tr("I remember nothing here.")
            case ["clear"] | ["forget" | "clear", "all"]:
                meant = facts
            case ["forget" | "clear", number]:
                meant = [fact for fact in facts if str(fact.id) == number.lstrip("#")]
            case _:
                return usage
        if not facts:
            return tr("I remember nothing here.")
        if not meant:
            return tr("There is no such fact here. {command} lists them.", command=name)
        if not (allowed := [fact.id for fact in meant if may_forget(settings, fact)]):
            return Denial(tr(NOT_THEIRS))
        await self._store.memory.forget(command, allowed)
        others = f" {tr(NOT_THEIRS)}" if len(allowed) < len(meant) else ""
        fresh = tr("{prefix}new also clears what was said in this conversation.", prefix=self._prefix)
        return tr_count("Forgot {count} fact.", "Forgot {count} facts.", len(allowed)) + f"{others} {fresh}"
