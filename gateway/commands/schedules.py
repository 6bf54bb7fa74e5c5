"""The command `/schedules`, which lists and cancels schedules."""

from config.language import tr, tr_count
from gateway.job import Command
from gateway.tools.built_in.schedules import described, schedules_of
from gateway.turn.bot import Bot

MAX_LISTED = 50


async def schedules_command(bot: Bot, command: Command) -> str:
    name = f"{bot.channel.command_prefix}schedules"
    usage = tr(
        "{command} cancel NUMBER cancels one, and {command} cancel all cancels all of yours in this chat.", command=name
    )
    found = await schedules_of(bot.store, bot.settings, command)
    match command.argument.lower().split():
        case [] | ["list" | "show"]:
            lines = [described(stored, command) for stored in found[:MAX_LISTED]]
            if len(found) > MAX_LISTED:
                lines.append(tr("And {count} more.", count=len(found) - MAX_LISTED))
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
