"""Files in both directions.

A small image goes into a message. Any other file can go only to a person's OneDrive: the bot posts a card that asks for
their consent, and uploads the file when they give it, which may be much later and on another replica. Until then the
file waits in the channel's state, encrypted with a key that only the card holds.
"""

import asyncio
import base64
import hashlib
import io
import mimetypes
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import aiohttp
import structlog
from cryptography.fernet import Fernet, InvalidToken
from yarl import URL

from channels.base import Sink
from channels.errors import BadMarkup, ChannelError, Forbidden, Gone, Refused, TooLong, Unavailable
from channels.files import File
from channels.http import download
from channels.inbound import UNKNOWN_KIND, Attachment, Route
from channels.state import State
from channels.teams.api import Api, origin_of
from config.language import sentence, tr
from config.payloads import Json

MAX_IMAGE_BYTES = 1_000_000
MAX_IMAGE_SIDE = 1024
MAX_FILE_BYTES = 20_000_000
KEEP_FILE_S = 24 * 3600
MAX_UPLOADS = 8
SENT = "sent:"
"""With the id of its card, it takes the place of a file that has been uploaded."""
UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10)
PERSONAL_ONLY = sentence(
    "outside a personal chat, Teams shares files only with apps that have Graph permissions for SharePoint, "
    "which this bot does not have"
)
_STORAGE = re.compile(r"https://[a-z0-9-]+\.sharepoint(?:\.com|\.us|-mil\.us|\.cn)")
_IMAGE_PATH = re.compile(r"(/[\w-]+){0,2}/v3/attachments/[^/]+/views/\w+")
log = structlog.get_logger()


def _is_storage(api: Api, url: str) -> bool:
    """A person's client has a say in these addresses, so they must not lead into our own network."""
    return bool(_STORAGE.fullmatch(origin_of(url))) or api.is_service(url)


def _is_image(api: Api, url: str) -> bool:
    """It is read with the bot's token, which also opens the service's other addresses, such as lists of members."""
    return api.is_service(url) and bool(_IMAGE_PATH.fullmatch(URL(url).path))


def _key_from(secret: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(b"draftwire/teams/" + secret).digest()).decode()


class Downloads:
    def __init__(self, api: Api, app_secret: str) -> None:
        self._api = api
        # A file's address lets anyone read it, so it is stored encrypted.
        self._cipher = Fernet(_key_from(app_secret.encode()))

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


def _state_key(route: Route, key: str) -> str:
    return f"chat/{route.chat}/file/{hashlib.sha256(key.encode()).hexdigest()}"


class Uploads:
    def __init__(self, api: Api, state: Callable[[], State]) -> None:
        self._api = api
        self._state = state
        self._running: dict[str, asyncio.Task[None]] = {}
        """By the file's key."""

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
        # The notes are worded now, while the chat's language is known.
        context = {
            "key": key,
            "missing": tr("{name} was not sent: it is no longer stored.", name=file.name),
            "failed": tr("{name} was not sent: the upload failed.", name=file.name),
        }
        consent = {
            "description": "",
            "sizeInBytes": len(file.content),
            "acceptContext": context,
            "declineContext": {"key": key},
        }
        name = re.sub(r'["*:<>?/\\|]', "_", file.name)
        return await self._api.post(
            route,
            _with(
                {"contentType": "application/vnd.microsoft.teams.card.file.consent", "name": name, "content": consent}
            ),
        )

    def answered(self, sink: Sink, route: Route, card_id: str, answer: Json) -> bool:
        """Acts on a person's answer to the card, which takes longer than Teams waits. False if there is no room."""
        if (key := answer["context"]["key"]) not in self._running:
            if len(self._running) >= MAX_UPLOADS:
                return False
            self._running[key] = asyncio.create_task(self._settle(sink, route, card_id, answer))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        return True

    async def close(self) -> None:
        """The card of an upload that is cut off stays, so its button can be pressed again."""
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _settle(self, sink: Sink, route: Route, card_id: str, answer: Json) -> None:
        context = answer["context"]
        change = partial(self._api.change, route, card_id)
        try:
            stored = await self._state().read(_state_key(route, context["key"]))
            if answer["action"] != "accept":
                await sink.call("delete", route, partial(change, None))
            elif stored is None:
                await sink.call("edit", route, partial(change, _note(context["missing"])))
            elif stored.startswith(SENT):
                if stored != SENT + card_id:
                    # The card was sent twice, and the other copy has become the file.
                    await sink.call("delete", route, partial(change, None))
            else:
                await self._deliver(sink, route, card_id, stored, answer)
        except ChannelError as error:
            log.warning("file not sent", cause=str(error))
        except Exception:
            log.exception("internal error")

    async def _deliver(self, sink: Sink, route: Route, card_id: str, encrypted: str, answer: Json) -> None:
        key, target = answer["context"]["key"], answer["uploadInfo"]
        content = await asyncio.to_thread(Fernet(key).decrypt, encrypted)
        try:
            await sink.call("send_file", route, partial(self._upload, target["uploadUrl"], content))
            await sink.call("edit", route, partial(self._show, route, card_id, target))
        except ChannelError:
            await self._api.post(route, _note(answer["context"]["failed"]))
            raise
        # Only the bot's owner may write its state. On another replica the file is left to expire.
        with suppress(ChannelError):
            await self._state().write({_state_key(route, key): SENT + card_id}, KEEP_FILE_S)

    async def _upload(self, url: str, content: bytes) -> None:
        if not _is_storage(self._api, url):
            raise Forbidden("the address for the upload is not SharePoint's")
        headers = {"Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"}
        answer = await self._api.request("PUT", url, data=content, headers=headers, timeout=UPLOAD_TIMEOUT)
        if answer.status not in (200, 201):
            kind = Unavailable if answer.status == 429 or answer.status >= 500 else Refused
            raise kind(f"the upload was answered with HTTP {answer.status}")

    async def _show(self, route: Route, card_id: str, target: Json) -> None:
        uploaded = {
            "contentType": "application/vnd.microsoft.teams.card.file.info",
            "contentUrl": target["contentUrl"],
            "name": target["name"],
            "content": {"uniqueId": target["uniqueId"], "fileType": target["fileType"]},
        }
        try:
            # It takes the card's place, so the id that the gateway knows stays right.
            await self._api.change(route, card_id, _with(uploaded))
        except (Gone, Refused, BadMarkup):
            await self._api.post(route, _with(uploaded))
