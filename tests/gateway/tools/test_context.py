import asyncio
import json
from dataclasses import dataclass
from typing import Annotated

import pytest

from draftwire import Agent, AssistantMessage, Gate, Provider, Tool, ToolCall, ToolContext
from gateway.tools.built_in.clock import current_time
from gateway.tools.context import current_context


class Calls(Provider):
    """Calls the agent's only tool once."""

    def __init__(self, **arguments):
        self.arguments = arguments

    async def chat(self, messages, *, tools, **options):
        self.tools = tools
        await asyncio.sleep(0)
        return AssistantMessage([ToolCall("1", tools[0].name, self.arguments)] if len(messages) == 1 else [])


async def result_of(tool, context, model=None, **options):
    agent = Agent(model or Calls(), tools=[tool], context=context, **options)
    await agent.prompt("go")
    return agent.messages[2]


def plain(who: ToolContext):
    return who.user_id


async def optional(who: "ToolContext | None" = None):
    return who.user_id


def positional(who: Annotated[ToolContext, "the asker"], /, **rest):
    return who.user_id


@pytest.mark.parametrize("tool", [plain, optional, positional])
async def test_a_tool_learns_who_asks_and_the_model_can_neither_see_nor_set_it(tool):
    ann, bob = ToolContext(user_id="ann"), ToolContext(user_id="bob")
    results = await asyncio.gather(result_of(tool, ann), result_of(tool, bob))
    assert [result.text for result in results] == ["ann", "bob"]

    forger = Calls(who={"user_id": "ann"})
    assert "Invalid arguments" in (await result_of(tool, bob, forger)).text
    assert "who" not in json.dumps(forger.tools[0].parameters)
    assert current_context.get() is None


async def test_outside_a_chat_nobody_is_asking():
    assert (await result_of(plain, None)).text == "(no output)"


async def test_a_tool_that_needs_a_richer_context_runs_only_with_one():
    @dataclass(frozen=True)
    class Richer(ToolContext):
        conversation: str

    def tool(context: Richer):
        return context.conversation

    assert (await result_of(tool, Richer("c1"))).text == "c1"
    assert "only in a chat" in (await result_of(tool, ToolContext())).text


async def test_the_time_is_told_in_the_chats_zone_unless_another_is_named():
    context = ToolContext(timezone="Asia/Kolkata")
    assert "+05:30" in (await result_of(current_time, context)).text
    assert "+00:00" in (await result_of(current_time, context, Calls(timezone="UTC"))).text


async def test_progress_is_free_of_secrets():
    async def work(on_update):
        on_update("using s3cret")

    updates = []
    gate = Gate(redact=lambda text: text.replace("s3cret", "***"))
    await gate.run(ToolCall("1", "work", {}), Tool.from_function(work), updates.append)
    assert updates == ["using ***"]
