"""Tries every token, model, tool source and the store for real, and says how to mend what fails."""

import asyncio
from collections.abc import AsyncGenerator

from channels.errors import ChannelError
from channels.registry import create_channel
from config.finding import Finding
from config.loading.summary import streaming
from config.schema.root import Settings
from gateway.store import database
from gateway.tools.clock import current_time
from gateway.tools.tool import Tool
from gateway.tools.toolbox import Toolbox
from providers.factory import create_provider
from providers.messages import TextContent, UserMessage

TIMEOUT_S = 60.0
Findings = AsyncGenerator[Finding, None]


async def examine(settings: Settings, timeout_s: float = TIMEOUT_S) -> dict[str, list[Finding]]:
    """The findings for each part. The parts are tried side by side, and none can hide another's."""
    checks = {f"channel {name}": _channel(name, settings) for name in settings.channels}
    checks |= {f"provider {name}": _provider(name, settings) for name in settings.providers}
    checks |= {"tools": _tools(settings), "storage": _storage(settings)}
    findings = await asyncio.gather(*(_bounded(check, timeout_s) for check in checks.values()))
    return dict(zip(checks, findings, strict=True))


async def _bounded(check: Findings, timeout_s: float) -> list[Finding]:
    findings = []
    try:
        async with asyncio.timeout(timeout_s):
            async for finding in check:
                findings.append(finding)
    except TimeoutError:
        findings.append(Finding("error", f"no answer within {timeout_s:g} s; check its address and the network"))
    except ChannelError as error:
        findings.append(Finding("error", str(error)))
    except Exception as error:
        findings.append(Finding("error", f"{type(error).__name__}: {error}"))
    return findings


async def _channel(name: str, settings: Settings) -> Findings:
    yield Finding("ok", streaming(settings, settings.channels[name]))
    channel = create_channel(name, settings.channels[name])
    try:
        yield Finding("ok", f"signed in as {await channel.open()}")
        for finding in await channel.diagnose():
            yield finding
    finally:
        await channel.close()


async def _provider(name: str, settings: Settings) -> Findings:
    """Asks as a reply would, because a server may refuse only streams, or only tools."""
    source = settings.providers[name]
    agents = [agent for agent in settings.agents.values() if name in (agent.provider, *agent.fallback, *agent.models)]
    tools = [Tool.from_function(current_time).spec] if any(agent.tools for agent in agents) else []
    async with create_provider(source.model_copy(update={"max_retries": 0})) as provider:
        stream = await provider.stream([UserMessage([TextContent("Reply with the one word: ok")])], tools=tools)
        answer = await stream.result()
    if answer.stop_reason == "error":
        yield Finding("error", answer.error_message or "the call failed")
    else:
        yield Finding("ok", f"{source.model} answers")


async def _tools(settings: Settings) -> Findings:
    for finding in await Toolbox(settings.tools).diagnose():
        yield finding


async def _storage(settings: Settings) -> Findings:
    yield await database.diagnose(settings.storage.url.get_secret_value())
