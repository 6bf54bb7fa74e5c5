import asyncio
import sys

from channels.registry import installed_platforms
from config.loading.loader import load
from config.schema.root import Settings
from gateway.app.doctor import examine
from tests.daemon import DRAFTWIRE, Daemon
from tests.fakes.model import Answer
from tests.fakes.speech import FakeSpeech
from tests.fakes.telegram import FakeTelegram
from tests.warm import run_warm


def configured(home, model, platform, **channel):
    channels = {"bot": platform.config() | {"allow_from": ["*"]} | channel}
    return Daemon(home, {"providers": {"main": model.config()}, "channels": channels}).path


async def doctor(path):
    done = await asyncio.to_thread(run_warm, DRAFTWIRE, "doctor", "--config", path)
    return done.returncode, done.stdout + done.stderr


async def test_a_healthy_set_up_passes(tmp_path, model, platform):
    status, output = await doctor(configured(tmp_path, model, platform, stream_mode="off"))
    assert status == 0, output
    for line in ("channel bot: streaming off", "channel bot: signed in", "provider main: fake answers", "storage: "):
        assert f"ok       {line}" in output


async def test_each_fault_is_named_without_its_secret(tmp_path, model):
    token = "4242:a-revoked-token"
    model.script = [Answer(status=401, error=f"no such key, nor {token}")]
    async with FakeTelegram() as telegram:
        status, output = await doctor(configured(tmp_path, model, telegram, token=token))
    assert status == 1
    assert "error    channel bot: " in output
    assert "BotFather" in output
    assert "error    provider main: " in output
    assert "ok       storage: " in output
    assert token not in output


async def test_a_silent_model_is_given_up_on(tmp_path):
    silent = await asyncio.start_server(lambda reader, writer: held.append(writer), "127.0.0.1", 0)
    held, url = [], f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
    path = Daemon(tmp_path, {"providers": {"main": {"model": "m", "base_url": url}}}).path
    async with silent:
        report = await examine(load(path, installed_platforms()).settings, timeout_s=0.5)
        for writer in held:
            writer.close()
    ((level, message),) = report["provider main"]
    assert level == "error"
    assert "no answer within 0.5 s" in message


async def test_tracing_without_its_extra_is_a_fault(tmp_path, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    path = Daemon(tmp_path, {"providers": {"main": model.config()}, "tracing": {"enabled": True}}).path
    ((level, message),) = (await examine(load(path, installed_platforms()).settings))["tracing"]
    assert level == "error"
    assert "draftwire[tracing]" in message


async def test_a_model_is_asked_as_its_agents_would_ask(tmp_path, model):
    providers = {name: model.config() | {"model": name} for name in ("plain", "spare")}
    agents = {"default": {"provider": "tour", "fallback": ["spare"], "tools": ["fetch_url"]}}
    await examine(
        load(Daemon(tmp_path, {"providers": providers, "agents": agents}).path, installed_platforms()).settings
    )
    asked = {body["model"]: (body["stream"], "tools" in body) for body in model.requests}
    assert asked == {"plain": (True, False), "spare": (True, True)}


async def test_speech_is_tried_in_both_directions(tmp_path):
    async with FakeSpeech() as endpoint:
        settings = Settings(speech=endpoint.config(), storage={"url": f"sqlite:///{tmp_path}/a.db"})
        healthy = await examine(settings)
        endpoint.formats.clear()
        faulty = await examine(settings)
    assert [level for part in ("transcribe", "speak") for level, _ in healthy[f"speech.{part}"]] == ["ok", "ok"]
    ((level, message),) = faulty["speech.transcribe"]
    assert level == "error"
    assert "The model does not exist" in message
