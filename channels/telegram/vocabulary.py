"""What the modules that read Telegram's JSON share."""

from typing import NamedTuple

from config.payloads import Json


class Identity(NamedTuple):
    """Who the bot is."""

    id: int
    username: str

    def is_named(self, name: str) -> bool:
        return name.removeprefix("@").lower() == self.username.lower()


def name_of(user_or_chat: Json) -> str:
    return " ".join(user_or_chat[part] for part in ("first_name", "last_name", "title") if part in user_or_chat)
