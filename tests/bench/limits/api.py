"""Requests to the API."""

import asyncio
import base64
import json

from gateway.http.api import limits
from tests.bench.limits.trial import together
from tests.gateway.api.caller import clients

HOOK = "hooks/ci"
LONGEST = "🙂" + "word " * (limits.MAX_TEXT_CHARS // 5 - 1) + "word"
"""One emoji makes it take 1 MB."""


async def prepare(trial, stack):
    hook = {"channel": "bot", "chat": "99", "text": "{{ title }}"}
    return {"api": clients({"messages_per_minute": 10_000, "allow_mentions": True, "hook": hook})}


async def open_messages(trial):
    text = LONGEST.removesuffix("word")
    fields = {"channel": "bot", "text": text, "final": False}
    answers = [
        await trial.caller.call("POST", "messages", fields | {"chat": next(trial.chats)})
        for _ in range(limits.MAX_OPEN + 1)
    ]
    opened = [answer["id"] for status, answer in answers if status == 202]
    for id in opened:
        await trial.caller.put(id, text=f"{text}more")
    for id in opened:
        await trial.caller.put(id, text="closed", final=True)
    await asyncio.gather(*map(trial.caller.delivered, opened))
    return [status for status, _ in answers] != [202] * limits.MAX_OPEN + [429]


async def backlog(trial, count):
    """Posts of the longest text wait while the platform is down. One emoji makes each take 1 MB."""
    trial.is_down = True
    trial.platform.fail("send", "502", times=10**9)
    wrong = 0
    for n in range(count):
        wrong += await trial.bodies("messages", {"channel": "bot", "chat": 1 + n % 10, "text": LONGEST}, 202)
    return wrong + (await trial.message(429, text="one more") if count == limits.MAX_WAITING else 0)


async def restart(trial, waiting):
    await trial.restart(trial.daemon.config)
    return await trial.message(429 if waiting == limits.MAX_WAITING else 202, text="one more")


async def keyed(trial, length, expected):
    body = {"channel": "bot", "chat": next(trial.chats), "text": "a"}
    status, _ = await trial.caller.call("POST", "messages", body, key="k" * length)
    return status != expected


async def with_values(trial, count, *, is_refused):
    """No valid message has this many, so within the limit it is read far enough to name the unknown key."""
    _, answer = await trial.caller.call("POST", "messages", {"other": [0] * (count - 1)})
    return ("limit of 1,000 JSON values" in answer["error"]) != is_refused


def uploads(size, count=1):
    return [{"name": "a.bin", "content": base64.b64encode(bytes(size)).decode()}] * count


def alerts():
    firing = [{"status": "firing", "labels": {"job": "node", "instance": f"host{n}"}} for n in range(50_000)]
    return {"title": "down", "alerts": firing}


def padded(body, size):
    return json.dumps(body).encode().ljust(size)


def largest_bodies(trial):
    posts = trial.message(202, text="🙂", files=uploads(limits.MAX_FILE_BYTES), times=5)
    return together(posts, trial.bodies(HOOK, alerts(), 202, times=5))


def inputs(trial):
    message, bodies = trial.message, trial.bodies
    post, hook = {"channel": "bot", "chat": 98, "text": "a"}, {"title": "a"}
    return {
        "20 open messages of the longest text, and one more": lambda: open_messages(trial),
        "a text and a prompt of 250,000 characters": lambda: together(
            message(202, text=LONGEST), message(202, prompt=LONGEST)
        ),
        "a text and a prompt of one character more": lambda: together(
            message(400, text=LONGEST + "."), message(400, prompt=LONGEST + ".")
        ),
        "a text of 16.9 MB with an emoji": lambda: message(400, text="🙂" + "x" * 16_900_000),
        "bodies of 17 MB and of 4 MB": lambda: together(
            bodies("messages", padded(post, limits.MAX_POST_BYTES), 202),
            bodies(HOOK, padded(hook, limits.MAX_BODY_BYTES), 202),
        ),
        "bodies of one byte more": lambda: together(
            bodies("messages", padded(post, limits.MAX_POST_BYTES + 1), 413),
            bodies(HOOK, padded(hook, limits.MAX_BODY_BYTES + 1), 413),
        ),
        "a body of 1,000 values, and of one more": lambda: together(
            with_values(trial, 1000, is_refused=False), with_values(trial, 1001, is_refused=True)
        ),
        "a body of 1.2 million unknown keys": lambda: bodies("messages", dict.fromkeys(range(1_200_000), 0), 400),
        "five hooks of 50,000 alerts": lambda: bodies(HOOK, alerts(), 202, times=5),
        "ten hooks of 400,000 values": lambda: bodies(HOOK, hook | {"all": [{}] * 199_999}, 202, times=10),
        "ten hooks of more values": lambda: bodies(HOOK, hook | {"all": [{}] * 990_000}, 400, times=10),
        "ten posts with 10 MB of files": lambda: message(
            202, text="🙂", files=uploads(limits.MAX_FILE_BYTES), times=10
        ),
        "a post with one byte more": lambda: message(413, files=uploads(limits.MAX_FILE_BYTES + 1)),
        "a post with 10 files, and with 11": lambda: together(
            message(202, files=uploads(1, 10)), message(400, files=uploads(1, 11))
        ),
        "a post that mentions 5 people, and 6": lambda: together(
            message(202, text="a", mentions=[1, 2, 3, 4, 5]), message(400, text="a", mentions=[1, 2, 3, 4, 5, 6])
        ),
        "an Idempotency-Key of 255 characters, and of 256": lambda: together(
            keyed(trial, 255, 202), keyed(trial, 256, 400)
        ),
    }


def backlog_inputs(trial, quick):
    waiting = 50 if quick else limits.MAX_WAITING
    return {
        f"{waiting:,} waiting posts of 250,000 characters": lambda: backlog(trial, waiting),
        "a restart with those posts": lambda: restart(trial, waiting),
    }
