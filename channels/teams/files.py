"""Files in both directions.

A small image goes into a message. Any other file can go only to a person's OneDrive: the bot posts a card that asks for
their consent, and uploads the file when they give it, which may be much later and on another replica. Until then the
file waits in the channel's state, encrypted with a key that only the card holds. Their answer becomes deferred work,
whose steps are noted in the same place, so that none is done twice.
"""

import asyncio
import base64
import hashlib
import io
import json
import mimetypes
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import aiohttp
from cryptography.fernet import Fernet, InvalidToken
from yarl import URL

from channels.errors import BadMarkup, Forbidden, Gone, Refused, TooLong, Unavailable
from channels.files import File
from channels.http import download
from channels.inbound import UNKNOWN_KIND, Attachment, Deferred, Route, Sender
from channels.state import State
from channels.teams.api import Api, origin_of
from config.language import sentence, tr
from config.payloads import Json, parse

MAX_IMAGE_BYTES = 1_000_000
MAX_IMAGE_SIDE = 1024
MAX_FILE_BYTES = 20_000_000
KEEP_FILE_S = 24 * 3600
UPLOADED = "uploaded:"
"""Once a file is uploaded, the state holds this prefix and the card that is to show the file."""
SENT = "sent:"
"""Once the chat shows that card, the state holds this prefix and the message's id."""
UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10)
PERSONAL_ONLY = sentence(
    "outside a personal chat, Teams shares files only with apps that have Graph permissions for SharePoint, "
    "which this bot does not have"
)
_TARGET = ("name", "uploadUrl", "contentUrl", "uniqueId", "fileType")
"""What is kept of the place in OneDrive that a person's consent names."""
_STORAGE = re.compile(r"https://[a-z0-9-]+\.sharepoint(?:\.com|\.us|-mil\.us|\.cn)")
_IMAGE_PATH = re.compile(r"(/[\w-]+){0,2}/v3/attachments/[^/]+/views/\w+")


def _is_storage(api: Api, url: str) -> bool:
    """A person's client has a say in these addresses, so they must not lead into our own network."""
    return bool(_STORAGE.fullmatch(origin_of(url))) or api.is_service(url)


def _is_image(api: Api, url: str) -> bool:
    """It is read with the bot's token, which also opens the service's other addresses, such as lists of members."""
    return api.is_service(url) and bool(_IMAGE_PATH.fullmatch(URL(url).path))


def _key_from(secret: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(b"draftwire/teams/" + secret).digest()).decode()


def _address_cipher(app_secret: str) -> Fernet:
    """A file's address lets anyone read or write that file, so it is stored encrypted."""
    return Fernet(_key_from(app_secret.encode()))


class Downloads:
    def __init__(self, api: Api, app_secret: str) -> None:
        self._api = api
        self._cipher = _address_cipher(app_secret)

    def attachments(self, attached: Iterable[Json], markup: str) -> tuple[Attachment, ...]:
        found = [self._attachment(each) for each in attached if each["contentType"] != "text/html"]
        if not found and "<attachment " in markup:
            # This tag is all that Teams delivers of a file in a shared chat.
            found.append(Attachment("file", "", unreadable=PERSONAL_ONLY))
        return tuple(found)

    def _attachment(self, attached: Json) -> Attachment:
        kind, name, url = attached["contentType"], attached.get("name") or "", attached.get("contentUrl") or ""
        if kind == "application/vnd.microsoft.teams.file.download.info":
            url = attached["content"].get("downloadUrl") or ""
            if _is_storage(self._api, url):
                media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
                return Attachment(name or "file", media_type, ref=self._cipher.encrypt(url.encode()).decode())
        if kind == "reference":
            return Attachment(name or "file", "", unreadable=PERSONAL_ONLY)
        if kind.startswith("image/") and _is_image(self._api, url):
            return Attachment(name or "image", kind, ref=url)
        return Attachment(name, "") if name else UNKNOWN_KIND

    async def read(self, attachment: Attachment, max_bytes: int) -> bytes:
        if self._api.is_service(attachment.ref):
            return await download(self._api.session, attachment.ref, max_bytes, await self._api.authorization())
        try:
            url = self._cipher.decrypt(attachment.ref).decode()
        except InvalidToken:
            raise Gone("the file's address was stored under another app_secret") from None
        return await download(self._api.session, url, max_bytes)


def fits_in_a_message(file: File) -> bool:
    if file.media_type not in ("image/png", "image/jpeg", "image/gif") or len(file.content) > MAX_IMAGE_BYTES:
        return False
    from PIL import Image

    try:
        # This reads only the header.
        with Image.open(io.BytesIO(file.content), formats=("PNG", "JPEG", "GIF")) as image:
            return max(image.size) <= MAX_IMAGE_SIDE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _with(attachment: Json) -> Json:
    return {"type": "message", "attachments": [attachment]}


def _note(text: str) -> Json:
    return {"type": "message", "text": text, "textFormat": "plain"}


def _file_card(target: Json) -> Json:
    return {
        "contentType": "application/vnd.microsoft.teams.card.file.info",
        "contentUrl": target["contentUrl"],
        "name": target["name"],
        "content": {"uniqueId": target["uniqueId"], "fileType": target["fileType"]},
    }


def _state_key(route: Route, key: str) -> str:
    return f"chat/{route.chat}/file/{hashlib.sha256(key.encode()).hexdigest()}"


def upload_failed(work: Deferred) -> str:
    if not (name := work.details["name"]):
        return tr("The card could not be removed.")
    return tr("{name} was not sent: the upload failed.", name=name)


class Uploads:
    def __init__(self, api: Api, app_secret: str, state: Callable[[], State]) -> None:
        self._api = api
        self._state = state
        self._cipher = _address_cipher(app_secret)

    async def send(self, route: Route, file: File, nonce: str) -> str:
        if fits_in_a_message(file):
            url = f"data:{file.media_type};base64,{base64.b64encode(file.content).decode()}"
            return await self._api.post(
                route, _with({"contentType": file.media_type, "contentUrl": url, "name": file.name})
            )
        if not route.private:
            raise Forbidden(PERSONAL_ONLY)
        if len(file.content) > MAX_FILE_BYTES:
            raise TooLong(f"a file that waits for consent may have {MAX_FILE_BYTES} bytes")
        if not file.content:
            raise Refused("OneDrive takes no empty file")
        # A repeated send gets the same key, and so stores no second copy.
        key = _key_from(nonce.encode() + file.content)
        encrypted = await asyncio.to_thread(Fernet(key).encrypt, file.content)
        await self._state().write({_state_key(route, key): encrypted.decode()}, KEEP_FILE_S)
        consent = {
            "description": "",
            "sizeInBytes": len(file.content),
            "acceptContext": {"key": key, "size": len(file.content)},
            "declineContext": {"key": key},
        }
        name = re.sub(r'["*:<>?/\\|]', "_", file.name)
        return await self._api.post(
            route,
            _with(
                {"contentType": "application/vnd.microsoft.teams.card.file.consent", "name": name, "content": consent}
            ),
        )

    def deferred(self, route: Route, sender: Sender, answer: Json) -> Deferred:
        """Takes a person's answer to the card `route.reply_to`. No I/O."""
        context = answer["context"]
        target = answer["uploadInfo"] if answer["action"] == "accept" else {}
        kept = json.dumps([str(context["key"]), target and {field: str(target[field]) for field in _TARGET}]).encode()
        # A request that Teams repeats may have a new id, but only a new click has a new address.
        key = f"{route.chat}/consent/{route.reply_to}/{hashlib.sha256(kept).hexdigest()[:16]}"
        details = {"name": str(target.get("name", "")), "answer": self._cipher.encrypt(kept).decode()}
        size = context.get("size")
        return Deferred(key, route, sender, details, size if isinstance(size, int) and size > 0 else 0)

    async def settle(self, work: Deferred) -> None:
        """Goes on from the step that the state has reached."""
        route, card_id = work.route, work.route.reply_to
        try:
            key, target = parse(self._cipher.decrypt(work.details["answer"]))
        except InvalidToken:
            raise Gone("the answer was stored under another app_secret") from None
        place = _state_key(route, key)
        stored = await self._state().read(place)
        if stored == SENT + card_id:
            return
        if not target or (stored and stored.startswith(SENT)):
            # They have declined, or the card was sent twice and the other copy has become the file.
            with suppress(Gone):
                await self._api.change(route, card_id, None)
        elif stored is None:
            missing = tr("{name} was not sent: it is no longer stored.", name=target["name"])
            await self._api.change(route, card_id, _note(missing))
        else:
            if not stored.startswith(UPLOADED):
                await self._upload(target["uploadUrl"], await asyncio.to_thread(Fernet(key).decrypt, stored))
                stored = UPLOADED + json.dumps(_file_card(target))
                await self._state().write({place: stored}, KEEP_FILE_S)
            await self._show(route, card_id, parse(stored.removeprefix(UPLOADED)))
            await self._state().write({place: SENT + card_id}, KEEP_FILE_S)

    async def _upload(self, url: str, content: bytes) -> None:
        if not _is_storage(self._api, url):
            raise Forbidden("the address for the upload is not SharePoint's")
        headers = {"Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"}
        answer = await self._api.request("PUT", url, data=content, headers=headers, timeout=UPLOAD_TIMEOUT)
        if answer.status not in (200, 201):
            kind = Unavailable if answer.status == 429 or answer.status >= 500 else Refused
            raise kind(f"the upload was answered with HTTP {answer.status}")

    async def _show(self, route: Route, card_id: str, file_card: Json) -> None:
        try:
            # It takes the card's place, so the id that the gateway knows stays right.
            await self._api.change(route, card_id, _with(file_card))
        except (Gone, Refused, BadMarkup):
            await self._api.post(route, _with(file_card))
