import asyncio
import json
import subprocess
import sys
from datetime import date, datetime, timedelta
from functools import partial
from typing import Annotated, Literal

import pytest
from aiohttp import web
from pydantic import BaseModel, Field
from structlog.testing import capture_logs

from gateway.tools.built_in.clock import current_time
from gateway.tools.gate import Approval, Gate
from gateway.tools.tool import Tool
from providers.messages import ToolCall
from tests.fakes.server import LoopbackServer


async def call(tool, arguments=None, gate=None, **fields):
    tool = tool if isinstance(tool, Tool) else Tool.from_function(tool)
    return await (gate or Gate()).run(ToolCall("c1", tool.name, arguments or {}, **fields), tool, lambda update: None)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def note(notes):
    async def note(text: str):
        notes.append(text)
        return text

    return note


class Place(BaseModel):
    city: str


async def test_a_typed_function_is_its_own_schema():
    def plan(
        day: date,
        /,
        place: Place,
        on_update,
        schema: Annotated[Literal["a", "b"], Field(description="Which.")] = "a",
        _count: int = Field(2, description="How many."),
    ):
        """Plan a day."""
        return {"next": day + timedelta(1), "city": place.city, "rest": [schema, _count]}

    tool = Tool.from_function(plan)
    assert (tool.name, tool.description) == ("plan", "Plan a day.")
    assert list(tool.parameters["properties"]) == ["day", "place", "schema", "_count"]
    assert tool.parameters["required"] == ["day", "place"]
    assert tool.parameters["properties"]["schema"]["description"] == "Which."
    result = await call(tool, {"day": "2026-01-31", "place": {"city": "Łódź"}})
    assert json.loads(result.text) == {"next": "2026-02-01", "city": "Łódź", "rest": ["a", 2]}


async def test_what_a_partial_binds_is_not_offered_to_the_model():
    def look(word: str, key: str):
        return word + key

    tool = Tool.from_function(partial(look, key="private"))
    assert "private" not in json.dumps(tool.parameters)
    assert (await call(tool, {"word": "a"})).text == "aprivate"
    assert (await call(tool, {"word": "a", "key": "other"})).is_error


def test_a_name_that_a_provider_would_refuse_is_an_error():
    with pytest.raises(ValueError, match="cannot name a tool"):
        Tool.from_function(lambda: 1)


@pytest.mark.parametrize(
    ("arguments", "malformed", "cause"),
    [
        ({}, None, "'text' is a required"),
        ({"text": 1}, None, "$.text"),
        ({"text": "a", "on_update": 1}, None, "on_update"),
        ({}, '{"text": ', "JSON"),
    ],
)
async def test_bad_arguments_reach_neither_the_approver_nor_the_tool(note, notes, arguments, malformed, cause):
    async def approve(call):
        notes.append("asked")

    result = await call(note, arguments, Gate({"*": "ask"}, approve=approve), malformed_arguments=malformed)
    assert result.is_error and cause in result.text and not notes


async def test_a_remote_reference_is_not_fetched():
    requests = []

    class Schemas(LoopbackServer):
        def routes(self):
            return [web.get("/schema", self.schema)]

        async def schema(self, request):
            requests.append(request)
            return web.json_response({})

    async def run(arguments, on_update):
        return "ran"

    async with Schemas() as server:
        # On its own loop, so that a blocking download would be served and seen.
        result = await asyncio.to_thread(asyncio.run, call(Tool("t", "", {"$ref": f"{server.url}/schema"}, run)))
    assert result.is_error and not requests


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, "ask"),
        ({"other": "deny"}, "ask"),
        ({"*": "deny", "files_*": "allow"}, "allow"),
        ({"files_r*": "allow", "files_*": "deny"}, "allow"),
        ({"files_read*": "deny", "files_read": "allow"}, "allow"),
        ({"file*": "allow", "*read": "deny"}, "deny"),
    ],
)
def test_the_most_specific_policy_wins(policy, expected):
    assert Gate(policy).policy_for(Tool("files_read", "", {}, None, "ask")) == expected


@pytest.mark.parametrize(
    ("policy", "approval", "decision", "approver"),
    [
        ("allow", None, "allowed", ""),
        ("deny", Approval(True, "ann"), "denied", ""),
        ("ask", None, "denied", ""),
        ("ask", Approval(True, "ann"), "approved", "ann"),
        ("ask", Approval(False, "ann"), "rejected", "ann"),
        ("ask", Approval(False, ""), "unanswered", ""),
    ],
)
async def test_each_decision_is_obeyed_and_logged(note, notes, policy, approval, decision, approver):
    async def approve(call):
        return approval

    with capture_logs() as logs:
        gate = Gate({"note": policy}, approve=approval and approve, asker="bob")
        result = await call(note, {"text": "private"}, gate)
    ran = decision in ("allowed", "approved")
    assert (bool(notes), result.is_error) == (ran, not ran)
    assert [(line["decision"], line["asker"], line["approver"]) for line in logs] == [(decision, "bob", approver)]
    assert "private" not in str(logs)


async def test_a_failing_approver_denies(note, notes):
    async def approve(call):
        raise ConnectionError

    assert (await call(note, {"text": "a"}, Gate({"*": "ask"}, approve=approve))).is_error
    assert not notes


async def test_time_is_capped_but_waiting_for_approval_is_not_counted():
    async def approve(call):
        await asyncio.sleep(0.05)
        return Approval(True, "ann")

    async def wait(forever: bool):
        await (asyncio.Event().wait() if forever else asyncio.sleep(0))

    gate = Gate({"*": "ask"}, timeout_s=0.04, approve=approve)
    assert "timed out" in (await call(wait, {"forever": True}, gate)).text

    async def prompt():
        return "done"

    assert (await call(prompt, {}, gate)).text == "done"


@pytest.mark.parametrize("error", [ValueError("no"), SystemExit(2), StopIteration(), TimeoutError("its own")])
async def test_any_exception_becomes_an_error_result(error):
    def broken():
        raise error

    result = await call(broken)
    assert result.is_error and type(error).__name__ in result.text


async def test_a_secret_is_redacted_before_the_cut_can_split_it(note):
    gate = Gate(max_output_chars=100, redact=lambda text: text.replace("s3cret" * 20, "***"))
    result = await call(note, {"text": "a" * 30 + "s3cret" * 20 + "b" * 500}, gate)
    assert len(result.text) == 100 and "s3" not in result.text and "Truncated" in result.text


async def test_a_result_can_always_be_sent(note):
    assert (await call(note, {"text": "a\udc80"})).text == "a?"
    assert (await call(note, {"text": ""})).text == "(no output)"


def test_a_hung_function_does_not_hold_up_the_exit():
    program = """
import asyncio, threading
from gateway.tools.gate import Gate, Tool, ToolCall
def hang(): threading.Event().wait()
print(asyncio.run(Gate(timeout_s=0.05).run(ToolCall("1", "hang", {}), Tool.from_function(hang), print)).text)
"""
    assert b"timed out" in subprocess.check_output([sys.executable, "-c", program], timeout=60)


@pytest.mark.parametrize(("zone", "hours"), [(None, 0), ("", 0), ("Asia/Kolkata", 5.5), (" asia/ho chi minh", 7)])
async def test_current_time(zone, hours):
    told = datetime.fromisoformat((await call(current_time, {"timezone": zone})).text.split()[0])
    assert told.utcoffset() == timedelta(hours=hours)
    assert abs(told - datetime.now().astimezone()) < timedelta(minutes=1)


async def test_an_unknown_time_zone_is_explained():
    result = await call(current_time, {"timezone": "Mars/Olympus"})
    assert result.is_error and "IANA" in result.text
