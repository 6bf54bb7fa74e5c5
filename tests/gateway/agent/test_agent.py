import asyncio
import subprocess
import sys
import threading
from itertools import count, groupby

import pytest
from structlog.testing import capture_logs

from draftwire import (
    Agent,
    AssistantMessage,
    MessageStream,
    Provider,
    TextContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    create_provider,
)
from gateway.tools.gate import Approval, Gate
from providers.http import failover
from tests.daemon import until
from tests.fakes.model import Answer


class Scripted(Provider):
    """Knows only `chat`. A step is a message, an exception, or an event to wait for."""

    max_retries = 0

    def __init__(self, *steps):
        self.steps, self.requests = list(steps), []

    async def chat(self, messages, **options):
        self.requests.append(messages)
        step = self.steps.pop(0)
        if isinstance(step, Exception):
            raise step
        return await step.wait() if isinstance(step, asyncio.Event) else step


def saying(text):
    return AssistantMessage([TextContent(text)])


def calling(*names, stop_reason="tool_use"):
    return AssistantMessage([ToolCall(f"c{n}", name, {}) for n, name in enumerate(names)], stop_reason)


def watch(agent):
    events = []
    agent.subscribe(lambda event, signal: events.append(event))
    return events


def of(events, kind):
    return [event for event in events if event.type == kind]


def results(agent):
    return [message for message in agent.messages if message.role == "tool_result"]


def assert_well_formed(agent, events):
    kinds = [event.type for event in events]
    assert (kinds[0], kinds[-1], kinds.count("agent_end")) == ("agent_start", "agent_end", 1)
    for pair in (["message_start", "message_end"], ["turn_start", "turn_end"]):
        assert [kind for kind in kinds if kind in pair] == pair * kinds.count(pair[0])
    assert [event.message for event in of(events, "message_end") if not event.discarded] == agent.messages
    calls = [call.id for message in agent.messages if message.role == "assistant" for call in message.tool_calls]
    assert calls == [result.tool_call_id for result in results(agent)]
    assert calls == [event.tool_call.id for event in of(events, "tool_execution_start")]
    assert sorted(calls) == sorted(event.result.tool_call_id for event in of(events, "tool_execution_end"))


@pytest.fixture
async def provider(model):
    async with create_provider(model.config()) as provider:
        yield provider


@pytest.fixture
def ran():
    return []


@pytest.fixture
def mark(ran):
    async def mark():
        ran.append("mark")
        return "marked"

    return mark


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def test_one_tool_round(model, provider):
    model.script = [Answer(["Let ", "me."], [("add", {"a": 1, "b": 2})]), Answer(["It is ", "3."])]
    agent = Agent(provider, tools=[add], system_prompt="Be exact.")
    events = watch(agent)
    assert (await agent.prompt("1+2?")).text == "It is 3."
    assistant = ["message_start", "message_update", "message_end"]
    assert [kind for kind, _ in groupby(event.type for event in events)] == [
        *["agent_start", "turn_start", "message_start", "message_end", *assistant],
        *["tool_execution_start", "tool_execution_end", "message_start", "message_end", "turn_end"],
        *["turn_start", *assistant, "turn_end", "agent_end"],
    ]
    inner = [event.stream_event for event in of(events, "message_update")]
    assert "".join(event.delta for event in inner if event.type == "text_delta") == "Let me.It is 3."
    assert (inner[0].type, inner[-1].type) == ("start", "done")
    sent = model.requests[1]
    assert [message["role"] for message in sent["messages"]] == ["system", "user", "assistant", "tool"]
    assert sent["messages"][-1]["content"] == "3"
    assert sent["tools"][0]["function"]["description"] == "Add two numbers."
    assert_well_formed(agent, events)


async def test_tools_run_side_by_side_and_results_keep_the_models_order():
    second_ended = threading.Event()

    def first(on_update):
        on_update("waiting")
        return second_ended.wait(30)

    async def second():
        raise ValueError("no")

    agent = Agent(Scripted(calling("first", "second", "unknown"), saying("done")), tools=[first, second])
    events = watch(agent)
    agent.subscribe(lambda event, signal: len(of(events, "tool_execution_end")) == 2 and second_ended.set())
    assert (await agent.prompt("go")).text == "done"
    assert [event.type for event in events if event.tool_call][:3] == ["tool_execution_start"] * 3
    assert of(events, "tool_execution_end")[-1].tool_call.name == "first"
    assert [event.update for event in of(events, "tool_execution_update")] == ["waiting"]
    assert [result.is_error for result in results(agent)] == [False, True, True]
    assert_well_formed(agent, events)


async def test_a_flood_of_updates_is_bounded():
    async def chatty(on_update):
        for n in range(50_000):
            on_update(str(n))

    agent = Agent(Scripted(calling("chatty"), saying("done")), tools=[chatty])
    events = watch(agent)
    await agent.prompt("go")
    assert 0 < len(of(events, "tool_execution_update")) <= 1000
    assert not results(agent)[0].is_error


async def test_the_run_waits_for_async_listeners(mark, ran):
    async def store(event, signal):
        if event.type == "message_end" and event.message.role == "assistant":
            await asyncio.sleep(0.01)
            ran.append("stored")

    agent = Agent(Scripted(calling("mark"), saying("done")), tools=[mark])
    agent.subscribe(store)
    await agent.prompt("go")
    assert ran == ["stored", "mark", "stored"]


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError])
async def test_a_listener_that_raises_affects_nobody(error):
    async def broken(event, signal):
        raise error

    agent = Agent(Scripted(saying("done")))
    agent.subscribe(broken)
    events = watch(agent)
    with capture_logs() as logs:
        assert (await agent.prompt("go")).text == "done"
    assert len(logs) == len(events)
    assert_well_formed(agent, events)


async def test_listeners_come_and_go_during_a_run():
    agent, early, late = Agent(Scripted(saying("done"))), [], []

    def once(event, signal):
        early.append(event.type)
        unsubscribe()
        unsubscribe()
        agent.subscribe(lambda event, signal: late.append(event.type))

    unsubscribe = agent.subscribe(once)
    await agent.prompt("go")
    assert (early, late[0], late[-1]) == (["agent_start"], "turn_start", "agent_end")


async def test_rounds_are_counted_from_the_history(mark, ran):
    earlier = [UserMessage([TextContent("go")]), calling("mark"), ToolResultMessage("c0", "mark", [])]
    provider = Scripted(*[calling("mark")] * 3, saying("done"))
    agent = Agent(provider, tools=[mark], messages=earlier, max_tool_rounds=2)
    await agent.resume()
    assert len(ran) == 1 and "limit of 2" in agent.messages[-1].text
    assert (await agent.prompt("again")).text == "done"
    assert len(ran) == 2


@pytest.mark.parametrize("stop_reason", ["length", "error", "aborted"])
async def test_calls_in_a_cut_message_are_answered_but_never_run(mark, ran, stop_reason):
    agent = Agent(Scripted(calling("mark", stop_reason=stop_reason)), tools=[mark])
    events = watch(agent)
    assert (await agent.prompt("go")).stop_reason == stop_reason
    assert not ran and results(agent)[0].is_error
    assert_well_formed(agent, events)


async def test_calls_left_unanswered_by_a_crash_are_marked_and_never_run(mark, ran):
    user, done = UserMessage([TextContent("go")]), ToolResultMessage("c1", "mark", [TextContent("marked")])
    provider = Scripted(saying("done"))
    agent = Agent(provider, tools=[mark], messages=[user, calling("mark"), user, calling("mark", "mark"), done])
    events = watch(agent)
    await agent.resume()
    assert [
        (getattr(sent, "tool_call_id", sent.role), "interrupted" in sent.text) for sent in provider.requests[0]
    ] == [
        *[("user", False), ("assistant", False), ("c0", True)],
        *[("user", False), ("assistant", False), ("c1", False), ("c0", True)],
    ]
    assert not ran and not any(event.tool_call for event in events)
    assert [event.message.role for event in of(events, "message_end")] == ["tool_result", "tool_result", "assistant"]


async def test_a_stream_that_keeps_breaking_is_discarded_and_the_fallback_answers(model, provider):
    model.respond = lambda body: Answer(["One sentence."], finish=None)
    provider.max_retries = 1
    agent = Agent(provider, fallback=[Scripted(saying("One sentence. Two."))])
    events = watch(agent)
    await agent.prompt("go")
    assert [event.discarded for event in of(events, "message_end")] == [False, True, True, False]
    assert [message.text for message in agent.messages] == ["go", "One sentence. Two."]
    assert_well_formed(agent, events)


async def test_a_provider_that_raises_ends_the_run_with_the_text_so_far():
    class Breaking(Scripted):
        supports_streaming = True

        async def stream(self, messages, **options):
            async def source(draft):
                draft.text("So far")
                yield
                raise KeyError("bug")

            return MessageStream(source)

    for provider, text in ((Breaking(), "So far"), (Scripted(KeyError("bug")), "")):
        agent = Agent(provider)
        events = watch(agent)
        message = await agent.prompt("go")
        assert (message.stop_reason, message.text, message.error_message) == ("error", text, "KeyError: 'bug'")
        assert_well_formed(agent, events)


@pytest.fixture(params=["abort", "cancel"])
def stop(request):
    async def stop(agent, task):
        if request.param == "abort":
            agent.abort()
        else:
            task.cancel()
        await asyncio.wait([task], timeout=30)
        assert task.done() and task.cancelled() == (request.param == "cancel")
        assert task.cancelled() or (task.result() and not task.cancelling())

    return stop


async def test_stopping_a_silent_stream_hangs_up_and_keeps_the_text(model, provider, stop):
    model.script = [Answer(["So far", asyncio.Event()])]
    agent = Agent(provider)
    events = watch(agent)
    task = asyncio.create_task(agent.prompt("go"))
    await until(lambda: any(event.stream_event.delta for event in of(events, "message_update")))
    with pytest.raises(RuntimeError, match="already running"):
        await agent.prompt("too")
    await stop(agent, task)
    assert (agent.messages[-1].text, agent.messages[-1].stop_reason) == ("So far", "aborted")
    assert_well_formed(agent, events)
    await until(lambda: model.hung_up)
    assert (await agent.prompt("again")).text == "ok"


async def test_stopping_before_the_model_has_answered(stop):
    agent = Agent(provider := Scripted(asyncio.Event()), fallback=[Scripted()])
    events = watch(agent)
    task = asyncio.create_task(agent.prompt("go"))
    await until(lambda: provider.requests)
    await stop(agent, task)
    assert agent.messages[-1].stop_reason == "aborted"
    assert_well_formed(agent, events)


async def test_stopping_during_the_wait_for_a_retry(stop, monkeypatch):
    retrying = failover.retrying
    monkeypatch.setattr(failover, "retrying", lambda *args: retrying(*args).copy(wait=lambda state: 600))
    provider = Scripted(AssistantMessage(stop_reason="error", error_kind="truncated"))
    provider.max_retries = 1
    agent = Agent(provider)
    events = watch(agent)
    task = asyncio.create_task(agent.prompt("go"))
    await until(lambda: provider.requests)
    await stop(agent, task)
    assert (len(provider.requests), agent.messages[-1].stop_reason) == (1, "aborted")
    assert_well_formed(agent, events)


async def test_stopping_cancels_tools_and_approvals_and_keeps_finished_results(mark, ran, stop):
    released = asyncio.Event()

    async def stubborn():
        try:
            await asyncio.Event().wait()
        finally:
            ran.append("cancelled")
            await released.wait()

    async def guarded():
        ran.append("guarded")

    gate = Gate({"guarded": "ask"}, approve=lambda call: asyncio.Event().wait())
    agent = Agent(Scripted(calling("stubborn", "guarded", "mark")), tools=[stubborn, guarded, mark], gate=gate)
    events = watch(agent)
    task = asyncio.create_task(agent.prompt("go"))
    await until(lambda: of(events, "tool_execution_end"))
    await stop(agent, task)
    released.set()
    assert ran == ["mark", "cancelled"]
    assert [result.is_error for result in results(agent)] == [True, True, False]
    assert_well_formed(agent, events)


async def test_abort_hangs_up_even_while_a_listener_holds_the_run(model, provider):
    model.script = [Answer(["So far", asyncio.Event()])]
    agent, finished = Agent(provider), []

    async def holding(event, signal):
        if event.stream_event and event.stream_event.delta:
            asyncio.get_running_loop().call_soon(agent.abort)
            await signal.wait()
            await until(lambda: model.hung_up)
            finished.append(True)

    agent.subscribe(holding)
    assert (await agent.prompt("go")).text == "So far"
    assert finished


@pytest.mark.parametrize("how", ["abort", "cancel"])
@pytest.mark.parametrize("ticks", [0, 1, 2, 3])
async def test_a_run_stopped_at_any_moment_is_well_formed(model, provider, how, ticks):
    model.respond = lambda body: Answer(["a"], [("work", {})] * 2 * (len(body["messages"]) == 1), delay_s=0)

    async def work(on_update):
        on_update("half")
        await asyncio.sleep(0)

    async def stopped_at(moment):
        agent = Agent(provider, tools=[work])
        events, heard, loop = watch(agent), [], asyncio.get_running_loop()

        def stop_after(ticks):
            if ticks:
                loop.call_soon(stop_after, ticks - 1)
            elif how == "abort":
                agent.abort()
            elif not task.done():
                task.cancel()

        async def listener(event, signal):
            if len(events) == moment:
                stop_after(ticks)
            await asyncio.sleep(0)
            heard.append(event)

        agent.subscribe(listener)
        task = asyncio.create_task(agent.prompt("go"))
        await asyncio.wait([task])
        assert_well_formed(agent, events)
        assert task.cancelled() == bool(task.cancelling())
        if how == "abort":
            assert task.result() and heard == events
        return len(events) > moment

    for moment in count(1):
        if not await stopped_at(moment):
            break
    assert moment > 30


def test_the_public_import_is_light():
    program = "import sys, draftwire; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"telegram", "discord", "slack_sdk", "mcp", "sqlalchemy", "alembic", "jsonschema"}


async def test_only_so_many_calls_run_at_once_and_all_of_them_run():
    running, counts = set(), []

    async def work():
        running.add(asyncio.current_task())
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(asyncio.current_task())

    agent = Agent(Scripted(calling(*["work"] * 50), saying("done")), tools=[work], gate=Gate(max_parallel_calls=3))
    await agent.prompt("go")
    assert (max(counts), len(counts)) == (3, 50)


async def test_a_batch_asks_for_approval_together_and_waiting_holds_up_no_other_call(mark, ran):
    asked, asked_in_first_pass, decided = [], [], asyncio.Event()

    async def approve(call):
        if not asked:
            asyncio.get_running_loop().call_soon(lambda: asked_in_first_pass.extend(asked))
        asked.append(call.id)
        await decided.wait()
        return Approval(True, "ann")

    async def guarded():
        return "ran"

    gate = Gate({"guarded": "ask"}, approve=approve, max_parallel_calls=1)
    agent = Agent(Scripted(calling(*["guarded"] * 5, "mark"), saying("done")), tools=[guarded, mark], gate=gate)
    run = asyncio.create_task(agent.prompt("go"))
    await until(lambda: ran)
    assert len(asked_in_first_pass) == 5
    decided.set()
    await run
    assert [result.text for result in results(agent)] == ["ran"] * 5 + ["marked"]


async def test_a_function_that_hangs_holds_a_bounded_number_of_threads(monkeypatch):
    monkeypatch.setattr("gateway.tools.typed_function.MAX_THREADS", 2)
    started, released = [], threading.Event()

    def hang():
        started.append(1)
        released.wait()

    provider = Scripted(calling(*["hang"] * 4), saying("gave up"), calling("hang"), saying("done"))
    agent = Agent(provider, tools=[hang], gate=Gate(timeout_s=0.4, max_parallel_calls=1))
    await agent.prompt("go")
    released.set()
    await until(lambda: len(started) >= 2)
    assert len(started) == 2
    await agent.prompt("again")
    await until(lambda: len(started) == 3)
