"""A stream whose caller can wait leaves its deltas in the socket."""

import asyncio
import shutil
import ssl
import subprocess
from functools import partial

import pytest
import uvloop

from draftwire import TextContent, UserMessage, create_provider
from providers.http.resting import CAN_REST
from tests.daemon import until
from tests.fakes.model import Answer, prose
from tests.providers import wire

pytestmark = pytest.mark.skipif(not CAN_REST, reason="streams rest only on Linux 4.18 or later")


def for_s(seconds):
    return lambda end_rest: bool(asyncio.get_running_loop().call_later(seconds, end_rest))


@pytest.fixture
async def ask(model):
    async with create_provider(model.config() | {"max_retries": 0, "idle_timeout_s": 1}) as provider:
        yield partial(stream_of, provider)


async def stream_of(provider, begin_rest=None):
    stream = await provider.stream([UserMessage([TextContent("hello")])])
    if begin_rest:
        stream.rest_when(begin_rest)
    return stream


async def test_deltas_that_came_during_a_rest_are_one_event(model, ask):
    gate, rests, deltas = asyncio.Event(), [], prose(30)

    def answer():
        yield from (deltas[0], gate, *deltas[1:])
        rests.pop()()

    model.script = [Answer(answer(), usage=False)]
    seen = []
    async for event in await ask(lambda end_rest: not rests.append(end_rest)):
        if event.type == "text_delta":
            gate.set()
            seen.append((event.delta, event.partial.text))
        if len(seen) == 2:
            break

    assert seen == [(deltas[0], deltas[0]), ("".join(deltas[1:]), "".join(deltas))]


async def test_without_a_rest_deltas_that_arrive_together_stay_apart(model, ask):
    model.script = [Answer(deltas := prose(30), delay_s=0)]
    stream = await ask()
    await asyncio.sleep(0.05)

    assert [event.delta async for event in stream if event.type == "text_delta"] == deltas


async def test_a_rest_is_no_silence_of_the_server(model, ask):
    model.script = [Answer(deltas := prose(10), delay_s=0.02)]
    message = await (await ask(for_s(1.2))).result()

    assert (message.stop_reason, message.text) == ("stop", "".join(deltas))


async def test_a_server_that_falls_silent_during_a_rest_still_times_out(model, ask):
    model.script = [Answer(["So far", asyncio.Event()])]
    message = await (await ask(for_s(0.05))).result()

    assert message.text == "So far"
    assert "silent for 1 s" in message.error_message


async def test_closing_a_resting_stream_hangs_up(model, ask):
    model.script, rests = [Answer(["So far", asyncio.Event()])], []
    stream = await ask(lambda end_rest: not rests.append(end_rest))
    reading = asyncio.create_task(stream.result())
    await until(lambda: rests)
    await stream.aclose()

    assert (await reading).stop_reason == "aborted"
    await until(lambda: model.hung_up)
    rests[0]()


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, with a certificate that aiohttp trusts."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem"
    command = f"openssl req -x509 {key} -out cert.pem -subj /CN=model -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    trusting = ssl.create_default_context(cafile=tmp_path / "cert.pem")
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trusting)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    return context


@pytest.mark.parametrize("ending", ["abort", "close", "stay open"])
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_reply_that_ends_during_a_rest_is_whole(tls, run, scheme, ending):
    kind = "openai_compatible"

    async def deltas_and_ending():
        rest_began = asyncio.Event()

        def begin_rest(end_rest):
            rest_began.set()
            return for_s(1)(end_rest)

        async def answer(reader, writer):
            await reader.readuntil(b"hello")
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + wire.text(kind, "a"))
            await rest_began.wait()
            writer.write(wire.text(kind, "b"))
            await asyncio.sleep(0.01)
            writer.write(wire.text(kind, "c") + wire.end(kind))
            if ending == "stay open":
                await reader.read()
            if ending == "close":
                writer.close()
            else:
                writer.transport.abort()

        async with await asyncio.start_server(answer, "127.0.0.1", ssl=tls if scheme == "https" else None) as server:
            url = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with create_provider({"type": kind, "model": "m", "base_url": url, "max_retries": 0}) as provider:
                events = [event async for event in await stream_of(provider, begin_rest)]
        return [event.delta for event in events if event.type == "text_delta"], events[-1].type

    assert run(deltas_and_ending()) == (["a", "bc"], "done")
