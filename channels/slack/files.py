"""Describes, downloads and uploads Slack's files."""

import asyncio
from collections.abc import Iterable, Iterator

import aiohttp

from channels.errors import (
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    OutcomeUnknown,
    TooLong,
    Unavailable,
    transport_error,
)
from channels.files import File, UploadBody
from channels.http import download
from channels.inbound import Attachment
from channels.slack.api import BEFORE_ACK_TIMEOUT_S, WebApi
from channels.slack.errors import missing_scope
from config.payloads import Json

BY_ID = "id:"
"""Begins the `ref` of a file whose address has yet to be looked up."""


def attachments_of(files: Iterable[Json]) -> Iterator[Attachment]:
    for file in files:
        ref = file.get("url_private_download") or file.get("url_private") or ""
        if _is_stub(file):
            ref = BY_ID + file["id"]
        # A file that was deleted, or that another service keeps, has no bytes that the bot could fetch.
        has_bytes = ref and not file.get("is_external")
        yield Attachment(
            name=file.get("name") or file.get("title") or "file",
            media_type=(file.get("mimetype") or "application/octet-stream") if has_bytes else "",
            size=file.get("size") or 0,
            ref=ref,
            voice=file.get("subtype") == "slack_audio",
        )


def _is_stub(file: Json) -> bool:
    """In a channel that is shared with another organisation, an event gives only the id of a file."""
    return file.get("file_access") == "check_file_info"


class Files:
    def __init__(self, api: WebApi) -> None:
        self._api = api

    async def described(self, files: list[Json]) -> list[Json]:
        """Fills in the names of stubs. A stub that Slack does not describe in time can still be downloaded."""
        return await asyncio.gather(*map(self._described, files))

    async def _described(self, file: Json) -> Json:
        if not _is_stub(file):
            return file
        try:
            return await asyncio.wait_for(self._info(file["id"]), BEFORE_ACK_TIMEOUT_S)
        except (ChannelError, TimeoutError):
            return file

    async def _info(self, file_id: str) -> Json:
        return dict((await self._api.read("files.info", file=file_id))["file"])

    async def shares(self, file_id: str) -> Json | None:
        """Where the file has been posted so far. None if Slack has no such file."""
        try:
            return dict((await self._info(file_id)).get("shares", {}))
        except Gone:
            return None

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if attachment.ref.startswith(BY_ID):
            [attachment] = attachments_of([await self._info(attachment.ref.removeprefix(BY_ID))])
        if not self._api.is_slacks(attachment.ref):
            raise Forbidden("the file is not kept by Slack")
        data = await download(self._api.session, attachment.ref, max_bytes, headers=self._api.authorization)
        is_sign_in_page = len(data) != attachment.size and data[:14].lower() == b"<!doctype html"
        if is_sign_in_page:
            raise Misconfigured(missing_scope("files:read"))
        return data

    async def upload(self, file: File, timeout_s: float) -> str:
        """Gives the id of the uploaded file. Nobody sees it until it is shared, so any failure is safe to retry."""
        timeout = aiohttp.ClientTimeout(total=timeout_s)
        try:
            ticket = await self._api.read("files.getUploadURLExternal", filename=file.name, length=len(file.content))
            body = UploadBody(file.content)
            async with self._api.session.post(ticket["upload_url"], data=body, timeout=timeout) as response:
                status = response.status
        except OutcomeUnknown as error:
            raise Unavailable(str(error)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(str(transport_error(error))) from None
        if status != 200:
            kind = TooLong if status == 413 else Unavailable
            raise kind(f"Slack answered the upload with HTTP {status}")
        return str(ticket["file_id"])
