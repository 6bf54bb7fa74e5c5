"""Finds the targets, and runs one on an input.

A target is a module here with `SEEDS` (inputs as bytes), `mutate(data, random)` and `async check(data)`, which raises
on a finding. If it has `rig`, an async context manager that lasts for the whole run, `check` is also given the parts
that `rig` yields.
"""

import asyncio
from contextlib import AsyncExitStack, contextmanager
from importlib import import_module

TARGETS = {
    "markdown": ("channels.markup",),
    "filters": ("gateway.delivery", "providers.inline"),
    "framing": ("providers.http.framing",),
    "formats": ("providers",),
    "agents": ("gateway.backends.outside",),
    "api": ("gateway.http.api", "gateway.tools.files"),
    "hooks": ("config.templates", "channels.markup.inline", "channels.markup.scanner"),
    "webhooks": ("channels.telegram", "channels.slack", "channels.teams"),
    "sign_in": ("gateway.http.connect", "gateway.tools.mcp", "mcp.client.oauth"),
    "documents": ("gateway.readers",),
    "pages": ("gateway.readers", "gateway.tools.readable"),
    "tool_results": ("gateway.tools",),
    "knowledge": ("gateway.knowledge",),
    **{
        name: (f"channels.{name}", "config.payloads")
        for name in ("telegram", "discord", "slack", "matrix", "teams", "web")
    },
}
"""Each with the code whose coverage guides its search."""


def load(name):
    return import_module(f"tests.fuzz.{name}")


@contextmanager
def checking(target):
    """Gives a plain function of one input."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    run = loop.run_until_complete
    try:
        parts = run(stack.enter_async_context(target.rig())) if hasattr(target, "rig") else ()
        yield lambda data: run(target.check(data, *parts))
    finally:
        run(stack.aclose())
        run(loop.shutdown_asyncgens())
        loop.close()
