"""The HTTP side of `draftwire send`: posts one message, keeps it up to date, and waits for its outcome."""

import asyncio
import signal
import sys
import time
from uuid import uuid4

import aiohttp

from config.payloads import Json
from gateway.cli.piped import PipedText
from gateway.tasks import in_thread

DELIVERED, FAILED, WRONG_USAGE, UNKNOWN = 0, 1, 2, 3
UPDATE_INTERVAL_S = 0.3
"""Input that ends within this time is posted whole, and other input is sent this often."""
FIRST_CONTACT_S = 3.0
CALL_TIMEOUT = aiohttp.ClientTimeout(total=40, connect=10)


class NotDelivered(Exception):
    def __init__(self, exit_code: int, why: str) -> None:
        super().__init__(why)
        self.exit_code = exit_code


async def send_message(
    url: str, token: str, message: Json, text: str | None, *, as_prompt: bool, timeout_s: float
) -> int:
    """With no `text` it reads standard input. Gives the exit code."""
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}, timeout=CALL_TIMEOUT) as session:
        sending = _Sending(_Gateway(session, url, timeout_s), message, "prompt" if as_prompt else "text")
        try:
            await sending.run(text)
        except NotDelivered as error:
            print(f"draftwire: {error}", file=sys.stderr, flush=True)
            await sending.let_input_end()
            return sending.interrupted or error.exit_code
    return sending.interrupted or DELIVERED


class _Gateway:
    def __init__(self, session: aiohttp.ClientSession, url: str, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._session = session
        self._url = url.rstrip("/")
        self._headers = {"Idempotency-Key": uuid4().hex}
        self._was_reached = False

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Repeats the call through a restart or a rate limit. Every call bears repeating."""
        began_at = time.monotonic()
        while True:
            url, exit_code, wait_s = f"{self._url}/api/v1/messages{path}", UNKNOWN, 0.5
            try:
                async with self._session.request(method, url, json=body, headers=self._headers) as response:
                    self._was_reached = True
                    answer = await _json_of(response)
                    if response.ok and "state" in answer:
                        return answer
                    why = answer.get("error") or f"{self._url} does not answer as Draftwire does ({response.status})"
                    if response.status not in (429, 502, 503, 504):
                        raise NotDelivered(FAILED, why)
                    if response.status == 429:
                        exit_code, wait_s = FAILED, 2.0
            except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
                raise NotDelivered(WRONG_USAGE, "expected the gateway's address, such as http://host:8080") from None
            except (aiohttp.ClientError, TimeoutError) as error:
                why = f"cannot reach the gateway at {self._url} ({type(error).__name__}). Is `draftwire run` running?"
            patience_s = self.timeout_s if self._was_reached else min(self.timeout_s, FIRST_CONTACT_S)
            if time.monotonic() + wait_s > began_at + patience_s:
                raise NotDelivered(exit_code, why)
            await asyncio.sleep(wait_s)


async def _json_of(response: aiohttp.ClientResponse) -> Json:
    try:
        answer = await response.json(content_type=None)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


class _Sending:
    def __init__(self, gateway: _Gateway, message: Json, field: str) -> None:
        """`field` is the one that takes the text."""
        self.interrupted = 0
        """The exit code for the signal that ended the input, if one did."""
        self._gateway = gateway
        self._message = message
        self._field = field
        self._input = PipedText()
        self._reading: asyncio.Task[None] | None = None
        self._posted: Json = {}

    async def run(self, text: str | None) -> None:
        if text is None:
            await self._follow_input()
            text = self._input.text
            for warning in self._input.warnings():
                print(f"draftwire: {warning}", file=sys.stderr)
        if self._posted:
            await self._gateway.call("PUT", f"/{self._posted['id']}", {"text": text, "final": True})
        elif self.interrupted:
            return
        elif text.strip() or self._message["files"]:
            self._posted = await self._gateway.call("POST", "", self._message | {self._field: text})
        else:
            raise NotDelivered(WRONG_USAGE, "there is nothing to send")
        await self._wait_for_outcome()

    async def let_input_end(self) -> None:
        """Closing the pipe would kill the command before it, and a chat's trouble should not cost a build."""
        if self._reading and self._posted:
            await asyncio.wait([self._reading])

    async def _follow_input(self) -> None:
        reading = self._reading = asyncio.create_task(in_thread(self._input.read_all, sys.stdin.fileno()))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, number)
        sent, sent_at = "", 0.0
        while not (await asyncio.wait([reading], timeout=UPDATE_INTERVAL_S))[0]:
            text = self._input.text
            if self._field == "prompt" or not (self._posted or text.strip()):
                continue
            if not self._posted:
                self._posted = await self._gateway.call("POST", "", self._message | {"text": text, "final": False})
            elif text != sent or time.monotonic() - sent_at > self._posted["max_silence_s"] / 3:
                await self._gateway.call("PUT", f"/{self._posted['id']}", {"text": text} if text != sent else {})
            else:
                continue
            sent, sent_at = text, time.monotonic()
        self._restore_signals()
        if not reading.cancelled() and (error := reading.exception()):
            raise NotDelivered(WRONG_USAGE, f"cannot read standard input: {error}")

    def _interrupt(self, number: int) -> None:
        """The first signal closes the message with what has been read, and a second ends the process."""
        self.interrupted = 128 + number
        self._restore_signals()
        if self._reading:
            self._reading.cancel()

    def _restore_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().remove_signal_handler(number)

    async def _wait_for_outcome(self) -> None:
        message_id, pause_s, timeout_s = self._posted["id"], 0.05, self._gateway.timeout_s
        give_up_at = time.monotonic() + timeout_s
        while (message := await self._gateway.call("GET", f"/{message_id}"))["state"] != "delivered":
            if message["state"] == "failed":
                raise NotDelivered(FAILED, f"the message failed: {message['error']}")
            if time.monotonic() >= give_up_at:
                raise NotDelivered(UNKNOWN, f"message {message_id} is stored, but not delivered after {timeout_s:g} s")
            await asyncio.sleep(pause_s := min(1.0, pause_s * 1.3))
