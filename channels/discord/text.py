"""What a Discord message shows: its words, embeds, components, poll, stickers and forwards as text, and its files."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

from yarl import URL

from channels.inbound import Attachment
from config.payloads import Json

NameOf = Callable[[str], str | None]
"""Gives the name of a channel or a role, or a member's nickname, by its id, if that is known."""

IS_VOICE_MESSAGE = 1 << 13
BUTTON = 2
PNG_STICKER = 1
STICKER_URL = "https://cdn.discordapp.com/stickers/{id}.png"
REFERENCE = re.compile(r"<(?P<kind>@[!&]?|#|a?:\w+:|t:)(?P<number>\d{1,20})(?::\w)?>")


def text_of(message: Json, name_of: NameOf) -> str:
    """All but the content comes after a label in brackets, so that none of it can be taken for a command."""
    components = _lines(map(_component_text, _components(message)))
    parts = [
        message.get("content", "").strip(),
        *(_labelled("[Embed]", _embed_text(embed)) for embed in message.get("embeds") or ()),
        _labelled("[Card]", components),
        _poll_text(message["poll"]) if message.get("poll") else "",
        *(f"[Sticker: {sticker['name']}]" for sticker in message.get("sticker_items") or ()),
    ]
    forwards = [f"[Forwarded]\n{text_of(forward, name_of)}".strip() for forward in _forwards(message)]
    return _lines([_spelled_out(_lines(parts), message, name_of), *forwards])


def holds_others_words(message: Json) -> bool:
    """Whether its text has a forward or an embed. Under a person's message, an embed is a linked page's preview."""
    return bool(_forwards(message)) or any(map(_embed_text, message.get("embeds") or ()))


def attachments_of(message: Json) -> list[Attachment]:
    voice = bool(message.get("flags", 0) & IS_VOICE_MESSAGE)
    files = [
        Attachment(file["filename"], _media_type(file), file["size"], file["url"], voice)
        for file in message.get("attachments") or ()
    ]
    # Only Discord's own copy of an image is fetched, never the address that the message's author gave.
    shown = [(name, media) for name, media in _media(message) if media.get("proxy_url")]
    attached = {file.name for file in files}
    for name, media in shown:
        name = name or URL(media["proxy_url"]).name or "image"
        if name not in attached:
            address = media["url"] if media.get("attachment_id") else media["proxy_url"]
            files.append(Attachment(name, _media_type(media), ref=address))
    for sticker in message.get("sticker_items") or ():
        if sticker.get("format_type") == PNG_STICKER:
            files.append(Attachment(f"{sticker['name']}.png", "image/png", ref=STICKER_URL.format(id=sticker["id"])))
    return files + [file for forward in _forwards(message) for file in attachments_of(forward)]


def display_name(user: Json, nickname: str | None) -> str:
    return str(nickname or user.get("global_name") or user["username"])


def _forwards(message: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]


def _embed_text(embed: Json) -> str:
    title = embed.get("title")
    if title and embed.get("url"):
        title = f"[{title}]({embed['url']})"
    fields = [f"{field['name']}: {field['value']}" for field in embed.get("fields") or ()]
    author, footer = embed.get("author") or {}, embed.get("footer") or {}
    return _lines([author.get("name"), title, embed.get("description"), *fields, footer.get("text")])


def _components(parent: Json) -> Iterator[Json]:
    """Every component inside a message or a container, in the order in which they are shown."""
    for component in filter(None, [*(parent.get("components") or ()), parent.get("accessory")]):
        yield component
        yield from _components(component)


def _component_text(component: Json) -> str:
    if component["type"] == BUTTON:
        label = component.get("label") or (component.get("emoji") or {}).get("name")
        return f"[Button: {', '.join(filter(None, [label, component.get('url')]))}]"
    if options := component.get("options"):
        return f"[Menu: {', '.join(option['label'] for option in options)}]"
    captions = [item.get("description") for item in (component, *component.get("items", ()))]
    return _lines([component.get("content"), *captions])


def _media(message: Json) -> Iterator[tuple[str, Json]]:
    """The images and files inside embeds and components, each with its name if it has one."""
    for embed in message.get("embeds") or ():
        if embed.get("type", "rich") == "rich" and embed.get("image"):
            yield "", embed["image"]
    for component in _components(message):
        if "file" in component:
            yield component.get("name", ""), component["file"]
        for item in component.get("items", ()):
            yield "", item["media"]


def _media_type(file: Json) -> str:
    return str(file.get("content_type") or "application/octet-stream").partition(";")[0]


def _poll_text(poll: Json) -> str:
    counts = (poll.get("results") or {}).get("answer_counts", ())
    votes = {count["id"]: f" (votes: {count['count']})" for count in counts}
    answers = [f"- {one['poll_media'].get('text', '')}{votes.get(one['answer_id'], '')}" for one in poll["answers"]]
    return _lines([f"[Poll: {poll['question'].get('text', '')}]", *answers])


def _spelled_out(text: str, message: Json, name_of: NameOf) -> str:
    """Replaces mentions, custom emoji and timestamps with what a reader sees."""
    users = {user["id"]: display_name(user, name_of(user["id"])) for user in message.get("mentions") or ()}

    def spelled(found: re.Match[str]) -> str:
        kind, number = found["kind"], found["number"]
        if kind == "t:":
            return f"{datetime.fromtimestamp(int(number), UTC):%Y-%m-%d %H:%M} UTC" if len(number) <= 11 else found[0]
        if kind.endswith(":"):
            return kind.removeprefix("a")
        name = name_of(number) if kind in ("#", "@&") else users.get(number)
        return kind[0] + name if name else found[0]

    return REFERENCE.sub(spelled, text)


def _labelled(label: str, text: str) -> str:
    return f"{label}\n{text}" if text else ""


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))
