"""The command `/memory`, which shows and removes the facts that are kept for a chat."""

from config.language import tr, tr_count
from gateway.job import Command
from gateway.tools.built_in.memory import NOT_THEIRS, may_forget
from gateway.turn.bot import Bot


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
    if not facts:
        return tr("I remember nothing here.")
    if not meant:
        return tr("There is no such fact here. {command} lists them.", command=name)
    if not (allowed := [fact.id for fact in meant if may_forget(bot.settings, command, fact)]):
        return tr(NOT_THEIRS)
    await bot.store.memory.forget(command, allowed)
    others = f" {tr(NOT_THEIRS)}" if len(allowed) < len(meant) else ""
    fresh = tr("{prefix}new also clears what was said in this conversation.", prefix=bot.channel.command_prefix)
    return tr_count("Forgot {count} fact.", "Forgot {count} facts.", len(allowed)) + f"{others} {fresh}"
