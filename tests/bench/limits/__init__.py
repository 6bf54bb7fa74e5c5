"""Each input at its limit and past it, under a memory cap.

Where the system allows a cgroup, the kernel holds the daemon and its workers to the cap together. Elsewhere on Linux it
holds each process's data to it. The figures are the resident memory of all those processes, which is read every 20 ms.

The floods of replies and posts meet a daemon with default settings, and the rest one with every kind of tool and agent.
It tries what people, scripts, models and agents can send. Rates, daily budgets, timeouts and the platforms' own limits
are left to the tests. Recordings are tried only where `.ci/whisper` has run. To use PostgreSQL, set `LIMITS_STORE` to
the address of an empty database.
"""

import os
import tempfile
from contextlib import AsyncExitStack
from functools import partial, reduce
from pathlib import Path

from gateway.byte_budget import MB, TOTAL_BYTES
from tests.bench.figures import Figure
from tests.bench.limits import agents, api, chats, files, recordings, replies, tools
from tests.bench.limits.cap import capped
from tests.bench.limits.trial import Trial, together
from tests.daemon import Daemon, merged
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram


def inputs(trial, quick):
    """Each gives something true if it did not end as it should. The backlog comes last, as it is never delivered."""
    each = {
        name: attempt
        for part in (chats, replies, files, recordings, api, tools, agents)
        for name, attempt in part.inputs(trial).items()
    }
    images = partial(files.largest_images, trial, people=4)
    posts = partial(api.largest_bodies, trial)
    return each | {
        "the largest images, posts and hooks at once": lambda: together(images(), posts()),
        "the largest images and files of a Python tool at once": lambda: together(
            images(), tools.largest_files(trial, "make", people=2)
        ),
        "the largest images, posts, hooks and MCP files at once": lambda: together(
            images(), posts(), tools.largest_files(trial, "remote_export", people=6)
        ),
        "the largest images, posts, hooks, replies and files of tools and agents at once": lambda: together(
            images(),
            posts(),
            tools.largest_files(trial, "remote_export", people=3),
            replies.largest_pictures(trial, people=3),
            agents.largest_files(trial, people=3),
        ),
        **({} if quick else chats.long_inputs(trial)),
        "a restart with default settings and the API": lambda: trial.restart(trial.plain_config),
        **({} if quick else replies.long_inputs(trial)),
        **api.backlog_inputs(trial, quick),
    }


async def measure(quick):
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="draftwire-bench-")))
        model, platform = [await stack.enter_async_context(each) for each in (FakeModel(), FakeTelegram())]
        cgroup = stack.enter_context(capped(TOTAL_BYTES))
        platform.metered = False
        channel = {"allow_from": ["*"], "rate_limit": 1000, "limits": {"user_messages_per_minute": 1000}}
        config = {
            "providers": {"main": model.config()},
            "agents": {"default": {"provider": "main"}},
            "channels": {"bot": platform.config() | channel},
            "storage": {"url": os.environ.get("LIMITS_STORE", f"sqlite:///{home}/draftwire.db")},
        }
        trial = Trial(Daemon(home, config), platform, model, cgroup)
        trial.plain_config = merged(trial.daemon.config, await api.prepare(trial, stack))
        trial.daemon.configure(
            reduce(merged, [await part.prepare(trial, stack) for part in (api, chats, tools, agents)])
        )
        await trial.start()
        stack.push_async_callback(trial.daemon.kill)
        wrong = []
        for name, attempt in inputs(trial, quick).items():
            with trial.watching() as samples:
                is_wrong = await attempt()
            wrong += [name] if is_wrong else []
            yield Figure(name, max(samples) / MB, "MB", TOTAL_BYTES / MB)
            trial.forget()
        yield Figure("inputs that did not end as documented", len(wrong), at_most=0, note=", ".join(wrong))
        yield Figure("internal errors", trial.daemon.log.count("internal error"), at_most=0)
        if cgroup:
            yield Figure("processes that the kernel ended at the cap", cgroup.kills, at_most=0)
        else:
            yield Figure("caps that the kernel enforced on all processes together", 0, note="no cgroup is allowed here")
