"""The commands `/memory` and `/schedules`, which show and remove what the bot keeps for a chat. They need no model."""

from config.language import tr, tr_count
from gateway.job import Command
from gateway.tools.memory import NOT_THEIRS, may_forget
from gateway.tools.schedules import described, schedules_of
from gateway.turn.bot import Bot

MAX_LISTED = 50


async def memory_command(bot: Bot, command: Command) -> str:
    name = f"{bot.channel.command_prefix}memory"
    usage = tr("{command} forget NUMBER removes one fact, and {command} clear removes all.", command=name)
    facts = await bot.store.memory.facts(command)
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
    if not meant:
        return (
            tr("There is no such fact here. {command} lists them.", command=name)
            if facts
            else tr("I remember nothing here.")
        )
    if not (allowed := [fact.id for fact in meant if may_forget(bot.settings, command, fact)]):
        return tr(NOT_THEIRS)
    await bot.store.memory.forget(command, allowed)
    others = f" {tr(NOT_THEIRS)}" if len(allowed) < len(meant) else ""
    fresh = tr("{prefix}new also clears what was said in this conversation.", prefix=bot.channel.command_prefix)
    return tr_count("Forgot {count} fact.", "Forgot {count} facts.", len(allowed)) + f"{others} {fresh}"


async def schedules_command(bot: Bot, command: Command) -> str:
    name = f"{bot.channel.command_prefix}schedules"
    usage = tr(
        "{command} cancel NUMBER cancels one, and {command} cancel all cancels all of yours in this chat.", command=name
    )
    found = await schedules_of(bot.store, bot.settings, command)
    match command.argument.lower().split():
        case [] | ["list" | "show"]:
            lines = [described(stored, command) for stored in found[:MAX_LISTED]]
            lines += [tr("And {count} more.", count=len(found) - MAX_LISTED)] if len(found) > MAX_LISTED else []
            return "\n".join([*lines, usage]) if found else tr("You have no schedules here.")
        case ["clear"] | ["cancel" | "clear", "all"]:
            own_here = command.author.id, command.route.chat
            meant = [stored.id for stored in found if (stored.schedule.author.id, stored.schedule.chat) == own_here]
        case ["cancel", number]:
            meant = [stored.id for stored in found if str(stored.id) == number.lstrip("#")]
        case _:
            return usage
    if not meant:
        return tr("You have no such schedule here. {command} lists yours.", command=name)
    await bot.store.schedules.cancel(meant)
    return tr_count("Cancelled {count} schedule.", "Cancelled {count} schedules.", len(meant))
