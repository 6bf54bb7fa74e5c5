"""`draftwire usage`, the status page and traces, with a real daemon."""

import asyncio
import csv
import io
import json

import aiohttp
import pytest
from aiohttp import web
from typer.testing import CliRunner

from gateway.cli import app
from gateway.store.tables import usage
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, FakeModel
from tests.fakes.server import LoopbackServer
from tests.gateway.store.samples import on
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401


async def draftwire(daemon, *arguments):
    result = await asyncio.to_thread(CliRunner().invoke, app, [*arguments, "--config", str(daemon.path)])
    assert result.exit_code == 0, result.output
    return result.stdout


def counted(server):
    """Makes a model server keep its own count, and gives the list of what it reported."""
    reported, respond = [], server.respond

    def counting(body):
        answer = respond(body)
        if answer.status == 200 and answer.finish and answer.usage:
            reported.append((10, len(answer.deltas)))
        return answer

    server.respond = counting
    return reported


@only("telegram")
async def test_usage_equals_what_the_model_servers_counted(begin, model, platform, store_url):  # noqa: F811
    never = asyncio.Event()
    script = [
        Answer(calls=[("current_time", {})]),
        Answer(["It is ", "late. " * 800]),
        Answer(status=503),  # Sent again by the provider.
        Answer(["Second", " answer."]),
        Answer(["A", " short", " summary."]),
        Answer(["Cut by a kill", never], usage=False),
        Answer(["Third", " answer."]),
        Answer(["Breaks off"], finish=None),  # Tried again by the agent, and then on the fallback.
        Answer(status=401),
    ]
    async with FakeModel() as spare:
        model.respond = lambda body: script.pop(0)
        reported = {"main": counted(model), "spare": counted(spare)}
        scene = await begin(
            providers={"spare": spare.config() | {"model": "other"}},
            agents={"default": {"fallback": ["spare"], "history_tokens": 1000}},
            prices={"fake": {"input_usd_per_mtok": 100, "output_usd_per_mtok": 1000}},
            storage={"url": store_url},
        )
        daemon = scene.daemon
        await scene.ask("first")
        await scene.ask("second")
        await until(lambda: len(model.requests) == 5)
        assert "Summarise" in model.requests[-1]["messages"][0]["content"]
        await asyncio.sleep(0.3)
        await platform.say("third")
        await scene.sees("Cut by a kill")
        await scene.sync()
        await daemon.kill()
        await daemon.start(platform)
        await scene.finished(3)
        await scene.ask("fourth")
        await scene.sync()

    main, other = json.loads(await draftwire(daemon, "usage", "--by", "model", "--format", "json"))
    assert (main["calls"], main["failed_calls"], main["estimated_calls"]) == (len(model.requests), 3, 2)
    assert main["cost_usd"] == pytest.approx(main["input_tokens"] / 1e4 + main["output_tokens"] / 1e3)
    assert (other["calls"], other["cost_usd"], other["unpriced_calls"]) == (len(spare.requests), None, 1)
    rows = await on(store_url, lambda db: db.execute(usage.select()).all())
    for provider, expected in reported.items():
        exact = [row for row in rows if row.provider == provider and row.outcome == "ok"]
        assert sorted((row.input_tokens, row.output_tokens) for row in exact) == sorted(expected)
    cut = [row for row in rows if row.estimated]
    assert sorted(row.outcome for row in cut) == ["failed", "unfinished"] and all(row.input_tokens for row in cut)
    total = sum(row.input_tokens + row.output_tokens for row in rows)
    assert total == sum(each["input_tokens"] + each["output_tokens"] for each in (main, other))
    assert f"You today: {total:,} of" in platform.text().split("This conversation")[-1]

    async with aiohttp.ClientSession() as client, client.get(f"{daemon.url}/status.json") as response:
        assert (await response.json())["usage"]["today"] == [main, other]
    [person] = csv.DictReader(io.StringIO(await draftwire(daemon, "usage", "--by", "user", "--format", "csv")))
    assert "Forgot" in await draftwire(daemon, "forget", "--channel", "bot", "--user", person["user"], "--yes")
    table = await draftwire(daemon, "usage", "--by", "user")
    assert "(forgotten)" in table and f"{int(person['input_tokens']):,}" in table and "+ unknown" in table


class Collector(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.spans = []

    def routes(self):
        return [web.post("/v1/traces", self._receive)]

    async def _receive(self, request):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return web.Response(content_type="application/x-protobuf")


@only("telegram")
@pytest.mark.parametrize("with_text", [False, True])
async def test_a_turn_is_one_trace(begin, model, with_text):
    pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
    model.script = [Answer(calls=[("current_time", {})]), Answer(["answer-word"])]
    async with Collector() as collector:
        tracing = {"enabled": True, "endpoint": f"{collector.url}/v1/traces", "message_text": with_text}
        scene = await begin(tracing=tracing)
        await scene.ask("question-word")
        assert await scene.daemon.stop() == 0
    [turn] = [span for span in collector.spans if span.name == "turn"]
    children = [span.name for span in collector.spans if span.parent_span_id == turn.span_id]
    assert children.count("chat fake") == 2 and {"execute_tool current_time", "write send"} <= set(children)
    assert "gen_ai.usage.input_tokens" in str(collector.spans)
    assert [word in str(collector.spans) for word in ("question-word", "answer-word")] == [with_text] * 2
