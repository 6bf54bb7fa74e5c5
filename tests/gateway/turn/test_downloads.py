"""A platform's passing fault does not cost a question its file."""

import asyncio
from functools import partial

import pytest

from channels.errors import Forbidden, OutcomeUnknown, RetryAfter, Unavailable
from gateway.delivery import retrying
from gateway.turn.question import attachments
from tests.gateway.desk import said


@pytest.mark.parametrize(
    ("faults", "calls", "is_read"),
    [
        ([OutcomeUnknown("reset"), Unavailable("502"), RetryAfter(0.01, "bot")], 4, True),
        ([Unavailable("502")] * 10, 6, False),
        ([RetryAfter(600, "bot")], 1, False),
        ([Forbidden("403")], 1, False),
    ],
)
async def test_a_download_is_repeated_while_that_may_help(open_desk, model, monkeypatch, faults, calls, is_read):
    monkeypatch.setattr(retrying, "pause_s", partial(retrying.pause_s, first_s=0.001))
    desk, attempts = await open_desk(), []

    async def download(attachment, max_bytes):
        attempts.append(attachment)
        if len(attempts) <= len(faults):
            raise faults[len(attempts) - 1]
        return b"the content"

    desk.channel.download = download
    shown = await desk.ask("look", files=[desk.file("a.txt", None)])
    assert len(attempts) == calls
    assert said(model.requests[-1]) == ["look the content" if is_read else "look"]
    assert ("could not be downloaded" in shown) != is_read


async def test_a_download_that_hangs_is_given_up(open_desk, monkeypatch):
    monkeypatch.setattr(attachments, "DOWNLOAD_TIMEOUT_S", 0.05)
    monkeypatch.setattr(attachments, "RETRY_WITHIN_S", 0.05)
    desk = await open_desk()

    assert "could not be downloaded" in await desk.ask("look", files=[desk.file("a.txt", asyncio.Event())])
