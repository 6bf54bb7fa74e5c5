"""All that a person sees in one Telegram message, as text and attachments."""

import json
import re
from typing import NamedTuple

from channels.inbound import UNKNOWN_KIND, Attachment
from channels.telegram.formatting import as_quotation, with_entities
from channels.telegram.media import attachments_of, description_of
from channels.telegram.rich_inbound import RichReader
from channels.telegram.vocabulary import Identity, name_of
from config.payloads import Json

# Nothing marks a service message but the name of its field. Most are named for what happened, as `boost_added` is.
_SERVICE_FIELD = re.compile(
    r"(new_chat|left_chat|delete_chat|migrate)_\w+"
    r"|\w+_(added|allowed|approved|changed|closed|completed|created|declined|deleted|done|edited|ended|failed|hidden"
    r"|invited|left|paid|refunded|reopened|scheduled|sent|set|shared|started|triggered|unhidden)"
    r"|\w+_payment|(unique_)?gift|pinned_message|connected_website|passport_data|web_app_data"
)


class Body(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...]
    mentions_bot: bool = False


def body_of(message: Json, bot: Identity | None = None) -> Body | None:
    """None for a service message. The sender's mentions of `bot` are taken out of the text."""
    origin = message.get("forward_origin")
    # Someone else wrote what is forwarded, so a mention in it does not address the bot.
    words = _words(message, None if origin else bot)
    text = "\n".join(filter(None, (description_of(message), words.text)))
    attachments = words.attachments + attachments_of(message)
    shows_nothing = not (text or attachments or words.mentions_bot)
    if shows_nothing and any(map(_SERVICE_FIELD.fullmatch, message)):
        return None
    if shows_nothing or ("caption" in message and not attachments):
        attachments = (UNKNOWN_KIND,)
    if origin:
        # The heading also keeps forwarded words from being read as a command.
        author = json.dumps(origin_name(origin), ensure_ascii=False)
        text = f"[Forwarded from {author}]\n{as_quotation(text)}".strip()
    return Body(text, attachments, words.mentions_bot)


def origin_name(origin: Json) -> str:
    """Who first wrote a message that was forwarded, or quoted from another chat."""
    source = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    name = name_of(source) or origin.get("sender_user_name", "someone")
    return f"{name} ({origin['author_signature']})" if "author_signature" in origin else name


def _words(message: Json, bot: Identity | None) -> Body:
    if rich := message.get("rich_message"):
        reader = RichReader(bot)
        text = reader.blocks(rich["blocks"]).strip()
        return Body(text, tuple(reader.attachments), reader.mentioned)
    written = message.get("text") or message.get("caption", "")
    text, mentioned = with_entities(written, message.get("entities") or message.get("caption_entities", []), bot)
    return Body(text, (), mentioned)
