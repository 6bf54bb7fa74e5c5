"""What a message holds besides its text: a file as an attachment, and anything else as a short description."""

from collections.abc import Callable

from channels.inbound import Attachment
from channels.telegram.vocabulary import name_of
from config.payloads import Json

# Each field's name for a person, and its usual type. An animation is also a document, so the first match counts.
FILES = {
    "animation": ("animation", "video/mp4"),
    "document": ("document", "application/octet-stream"),
    "voice": ("voice note", "audio/ogg"),
    "voice_note": ("voice note", "audio/ogg"),
    "audio": ("audio", "audio/mpeg"),
    "video": ("video", "video/mp4"),
    "video_note": ("video note", "video/mp4"),
}
UNREADABLE = ("story", "game", "paid_media", "giveaway", "giveaway_winners")


def attachments_of(holder: Json) -> tuple[Attachment, ...]:
    """`holder` is a message, an `external_reply` or a block of a rich message, which all name files alike."""
    if sizes := holder.get("photo"):
        photo = max(sizes, key=lambda size: size["width"])
        return (Attachment("photo.jpg", "image/jpeg", photo.get("file_size", 0), photo["file_id"]),)
    if (sticker := holder.get("sticker")) and not sticker.get("is_animated") and not sticker.get("is_video"):
        return (Attachment("sticker.webp", "image/webp", sticker.get("file_size", 0), sticker["file_id"]),)
    for kind, (usual_name, usual_type) in FILES.items():
        if file := holder.get(kind):
            name, media_type = file.get("file_name") or usual_name, file.get("mime_type") or usual_type
            is_voice = kind in ("voice", "voice_note")
            return (Attachment(name, media_type, file.get("file_size", 0), file["file_id"], voice=is_voice),)
    return tuple(Attachment(kind.replace("_", " "), "") for kind in UNREADABLE if kind in holder)


def description_of(holder: Json) -> str:
    for kind, describe in _DESCRIPTIONS.items():
        if kind in holder:
            return describe(holder[kind])
    return ""


def _sticker(sticker: Json) -> str:
    return f"[Sticker: {sticker['emoji']}]" if "emoji" in sticker else "[Sticker]"


def _venue(venue: Json) -> str:
    return f"[Place: {venue['title']}, {venue['address']}, at {_coordinates(venue['location'])}]"


def _location(location: Json) -> str:
    kind = "Live location" if "live_period" in location else "Location"
    return f"[{kind}: {_coordinates(location)}]"


def _coordinates(location: Json) -> str:
    return f"latitude {location['latitude']}, longitude {location['longitude']}"


def _contact(contact: Json) -> str:
    return f"[Contact: {name_of(contact)}, {contact['phone_number']}]"


def _poll(poll: Json) -> str:
    lines = [f"[{'Quiz' if poll.get('type') == 'quiz' else 'Poll'}: {poll['question']}]"]
    if "description" in poll:
        lines.append(poll["description"])
    for option in poll["options"]:
        votes = f" (votes: {option['voter_count']})" if poll.get("total_voter_count") else ""
        lines.append(f"- {option['text']}{votes}")
    return "\n".join(lines)


def _checklist(checklist: Json) -> str:
    tasks = (f"- [{'x' if task.get('completion_date') else ' '}] {task['text']}" for task in checklist["tasks"])
    return "\n".join([f"[Checklist: {checklist['title']}]", *tasks])


def _dice(dice: Json) -> str:
    return f"[Dice: {dice['emoji']} shows {dice['value']}]"


def _invoice(invoice: Json) -> str:
    return f"[Invoice: {invoice['title']}]\n{invoice['description']}"


# A venue is also a location, so the first match counts.
_DESCRIPTIONS: dict[str, Callable[[Json], str]] = {
    "sticker": _sticker,
    "venue": _venue,
    "location": _location,
    "contact": _contact,
    "poll": _poll,
    "checklist": _checklist,
    "dice": _dice,
    "invoice": _invoice,
}
