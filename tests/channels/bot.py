"""An adapter on its own, connected to a fake platform."""

from channels.contract.bot import COMMANDS, Bot, channel_for, words

__all__ = ["COMMANDS", "Bot", "channel_for", "words"]
