"""Tries every token, model, tool source and the store for real, and says how to fix what fails."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from channels.errors import ChannelError
from channels.files import File
from channels.registry import create_channel
from config.finding import Finding
from config.loading.summary import streaming
from config.schema.agents import AgentSettings
from config.schema.root import Settings
from config.schema.speech import SpeakSettings
from gateway import tracing
from gateway.backends.clients import create_client
from gateway.backends.outside.faults import AgentFault
from gateway.bots.connection import StoredState
from gateway.knowledge.library import open_folder
from gateway.readers.readers import Readers
from gateway.readers.reading import Unreadable
from gateway.readers.speech import SpeechError, silence, speak
from gateway.store import offline
from gateway.store.bot_store import BotStore
from gateway.store.credentials import Credentials
from gateway.store.errors import StoreRefused
from gateway.tasks import in_thread
from gateway.tools.errors import ToolSetupError
from gateway.tools.functions import import_function
from gateway.tools.toolbox import Toolbox
from providers.factory import create_provider
from providers.messages import TextContent, UserMessage

TIMEOUT_S = 60.0
Findings = AsyncGenerator[Finding, None]


async def examine(settings: Settings, timeout_s: float = TIMEOUT_S) -> dict[str, list[Finding]]:
    """Returns the findings for each part. The parts are tried in parallel, and one that fails stops no other."""
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
        toolbox = Toolbox(settings.tools, await _credentials(settings, stack))
        tools = group.create_task(_bounded(_tools(toolbox, settings, timeout_s), 2 * timeout_s))
        # Providers are asked with the real tools. A tool source that hangs must leave them time to answer.
        tools_tried = group.create_task(asyncio.wait([tools], timeout=timeout_s / 2))
        checks = {f"channel {name}": _channel(name, settings) for name in settings.channels}
        checks |= {f"screen of {name}": _screen(each.screen) for name, each in settings.channels.items() if each.screen}
        for name in settings.providers:
            checks[f"provider {name}"] = _provider(name, settings, toolbox, asyncio.shield(tools_tried))
        checks |= {f"agent {name}": _agent(name, agent) for name, agent in settings.agents.items() if agent.is_outside}
        checks |= {f"knowledge {name}": _knowledge(name, settings, timeout_s / 2) for name in settings.knowledge}
        checks |= {
            f"skills {name}": _skills(name, each.skills, settings)
            for name, each in settings.agents.items()
            if each.skills
        }
        if settings.speech.transcribe:
            checks["speech.transcribe"] = _transcribe(settings)
        if settings.speech.speak:
            checks["speech.speak"] = _speak(settings.speech.speak)
        if settings.tracing.enabled:
            checks["tracing"] = _tracing()
        tasks = {part: group.create_task(_bounded(check, timeout_s)) for part, check in checks.items()}
        tasks |= {"tools": tools, "storage": group.create_task(_bounded(_storage(settings), timeout_s))}
    return {part: task.result() for part, task in tasks.items()}


async def _bounded(check: Findings, timeout_s: float) -> list[Finding]:
    findings = []
    try:
        async with asyncio.timeout(timeout_s):
            async for finding in check:
                findings.append(finding)
    except TimeoutError:
        findings.append(Finding("error", f"no answer within {timeout_s:g} s; check its address and the network"))
    except (ChannelError, AgentFault) as error:
        findings.append(Finding("error", str(error)))
    except Exception as error:
        findings.append(Finding("error", f"{type(error).__name__}: {error}"))
    return findings


async def _channel(name: str, settings: Settings) -> Findings:
    yield Finding("ok", streaming(settings, settings.channels[name]))
    channel = create_channel(name, settings.channels[name])
    try:
        bot = await channel.open()
        yield Finding("ok", f"signed in as {bot}")
        async with AsyncExitStack() as stack:
            # The store's own check reports a store that cannot be used.
            with suppress(StoreRefused):
                opening = offline.open_beside_gateway(settings.storage.url.get_secret_value(), create=False)
                store = BotStore(await stack.enter_async_context(opening), f"{channel.settings.type}:{bot}")
                channel.state = StoredState(store, owned=False)
            findings = await channel.diagnose()
        for finding in findings:
            yield finding
    finally:
        await channel.close()


async def _provider(name: str, settings: Settings, toolbox: Toolbox, tools_tried: Awaitable[object]) -> Findings:
    """Asks as each agent would, because a server may refuse only streams, or only one tool's schema."""
    source = settings.providers[name]
    patterns = {
        agent.tools: agent_name
        for agent_name, agent in settings.agents.items()
        if agent.tools and name in (agent.provider, *agent.fallback, *agent.models)
    }
    if patterns:
        await tools_tried
    failed = False
    async with create_provider(source.model_copy(update={"max_retries": 0})) as provider:
        for wanted in patterns or [()]:
            tools = [tool.spec for tool in toolbox.matching(wanted)]
            stream = await provider.stream([UserMessage([TextContent("Reply with the one word: ok")])], tools=tools)
            answer = await stream.result()
            if answer.stop_reason != "error":
                continue
            failed, cause = True, answer.error_message or "the call failed"
            if not tools or answer.error_kind not in ("bad_request", "context_overflow", "too_large"):
                yield Finding("error", cause)
                return
            yield Finding("error", f"with the {len(tools)} tools of the agent {patterns[wanted]}: {cause}")
    if not failed:
        yield Finding("ok", f"{source.model} answers")


async def _agent(name: str, settings: AgentSettings) -> Findings:
    client = await create_client(name, settings)
    try:
        yield Finding("ok", await client.describe())
    finally:
        await client.close()


async def _knowledge(name: str, settings: Settings, seconds: float) -> Findings:
    """It indexes for up to `seconds`, and the gateway goes on from there."""
    readers = Readers(lambda: settings)
    folder = open_folder(name, settings, readers)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while await folder.step():
                    pass
    finally:
        await readers.close()
    yield Finding("ok" if folder.total and folder.waiting == 0 else "warning", folder.progress)
    for line in (*folder.problems, *(f"{path}: {each.notes}" for path, each in folder.entries.items() if each.notes)):
        yield Finding("warning", line)


async def _skills(name: str, path: Path, settings: Settings) -> Findings:
    from gateway.knowledge.skills import Skills

    readers = Readers(lambda: settings)
    skills = Skills(name, path, readers)
    try:
        await skills.step()
    finally:
        await readers.close()
    yield Finding("ok", skills.progress)
    for problem in skills.problems:
        yield Finding("warning", problem)


async def _transcribe(settings: Settings) -> Findings:
    """This downloads a local model, as the first voice note would."""
    readers = Readers(lambda: settings)
    try:
        await readers.transcribe(File("a test recording", silence(), "audio/wav"))
    except Unreadable as error:
        yield Finding("error", f"{error} ({error.cause})")
    else:
        yield Finding("ok", "a test recording was transcribed")
    finally:
        await readers.close()


async def _speak(settings: SpeakSettings) -> Findings:
    try:
        audio = await speak(settings, "ok")
    except SpeechError as error:
        yield Finding("error", f"{error} ({error.cause})")
        return
    if audio and audio.voice:
        yield Finding("ok", f"{settings.model} speaks as {settings.voice}")
    else:
        yield Finding("warning", "the endpoint does not give Opus, so answers come as audio files, not voice notes")


async def _tracing() -> Findings:
    if tracing.has_extra():
        yield Finding("ok", "the extra is installed; the endpoint is not tried")
    else:
        yield Finding("error", tracing.NO_EXTRA)


async def _credentials(settings: Settings, stack: AsyncExitStack) -> Credentials | None:
    """None if no server could use them, or if the store is unusable, which the store's own check reports."""
    if not any(server.url for server in settings.tools.mcp.values()):
        return None
    try:
        return await stack.enter_async_context(
            offline.open_credentials(
                settings.storage.url.get_secret_value(), settings.storage.secret_text, create=False
            )
        )
    except StoreRefused:
        return None


async def _tools(toolbox: Toolbox, settings: Settings, timeout_s: float) -> Findings:
    """Each MCP server has the time limit to itself, so that a silent one is named and the others are still reported."""
    for finding in await toolbox.diagnose(timeout_s):
        yield finding
    for name, agent in settings.agents.items():
        for fault in toolbox.faults_in(agent.denied_tools):
            yield Finding("error", f"agents.{name}.tool_policy: {fault}")


async def _screen(target: str) -> Findings:
    try:
        await in_thread(import_function, "screen", target)
        yield Finding("ok", "imported")
    except ToolSetupError as error:
        yield Finding("error", f"{error}. No question is answered until that is mended")


async def _storage(settings: Settings) -> Findings:
    yield await offline.diagnose(settings.storage.url.get_secret_value())
