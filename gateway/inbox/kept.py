"""The commands `/memory` and `/schedules`, which show and remove what the bot keeps for a chat. They need no model."""

from gateway.job import Command
from gateway.tools.memory import NOT_THEIRS, may_forget
from gateway.tools.schedules import described, schedules_of
from gateway.turn.bot import Bot

MAX_LISTED = 50


async def memory_command(bot: Bot, command: Command) -> str:
    name = f"{bot.channel.command_prefix}memory"
    usage = f"{name} forget NUMBER removes one fact, and {name} clear removes all."
    facts = await bot.store.memory.facts(command)
    match command.argument.lower().split():
        case [] | ["list" | "show"]:
            lines = [f"Fact {fact.id}: {fact.text}" for fact in facts]
            return "\n".join([*lines, usage]) if facts else "I remember nothing here."
        case ["clear"] | ["forget", "all"]:
            meant = facts
        case ["forget" | "clear", number]:
            meant = [fact for fact in facts if str(fact.id) == number.lstrip("#")]
        case _:
            return usage
    if not meant:
        return f"There is no such fact here. {name} lists them." if facts else "I remember nothing here."
    if not (allowed := [fact.id for fact in meant if may_forget(bot.settings, command, fact)]):
        return NOT_THEIRS
    await bot.store.memory.forget(command, allowed)
    others = f" {NOT_THEIRS}" if len(allowed) < len(meant) else ""
    fresh = f"{bot.channel.command_prefix}new also clears what was said in this conversation."
    return f"Forgot {_count(len(allowed), 'fact')}.{others} {fresh}"


async def schedules_command(bot: Bot, command: Command) -> str:
    name = f"{bot.channel.command_prefix}schedules"
    usage = f"{name} cancel NUMBER cancels one, and {name} cancel all cancels all of yours in this chat."
    found = await schedules_of(bot.store, bot.settings, command)
    match command.argument.lower().split():
        case [] | ["list" | "show"]:
            lines = [described(stored, command) for stored in found[:MAX_LISTED]]
            lines += [f"And {len(found) - MAX_LISTED} more."] if len(found) > MAX_LISTED else []
            return "\n".join([*lines, usage]) if found else "You have no schedules here."
        case ["clear"] | ["cancel", "all"]:
            own_here = command.author.id, command.route.chat
            meant = [stored.id for stored in found if (stored.schedule.author.id, stored.schedule.chat) == own_here]
        case ["cancel", number]:
            meant = [stored.id for stored in found if str(stored.id) == number.lstrip("#")]
        case _:
            return usage
    if not meant:
        return f"You have no such schedule here. {name} lists yours."
    await bot.store.schedules.cancel(meant)
    return f"Cancelled {_count(len(meant), 'schedule')}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
