import json
import wave
from io import BytesIO

import pytest
from aiohttp import web

from channels.files import File
from channels.registry import installed_platforms
from config.loading.loader import load
from config.loading.secrets import secrets_of
from config.mistakes import ConfigError
from config.schema.root import Settings
from config.schema.speech import SpeakSettings, TranscribeSettings
from gateway.readers.speech import SpeechError, speak, spoken, transcribe
from tests.fakes.speech import KEY, MP3, OGG, FakeSpeech, refusal

NOTE = File("voice", OGG, "application/octet-stream")


@pytest.fixture
async def endpoint():
    async with FakeSpeech() as server:
        yield server


def hearing(endpoint, **changes):
    return TranscribeSettings(**endpoint.config()["transcribe"] | changes)


def speaking(endpoint, **changes):
    return SpeakSettings(**endpoint.config()["speak"] | changes)


@pytest.mark.parametrize("model", ["whisper-1", "gpt-4o-transcribe"])
async def test_a_recording_is_sent_under_the_name_of_its_format(endpoint, model):
    assert await transcribe(hearing(endpoint, model=model, language="DE"), NOTE) == "Water the garden."
    (sent,) = endpoint.transcriptions
    assert (sent["file"], sent["language"]) == (OGG, "de")


async def test_words_made_up_for_silence_are_dropped(endpoint):
    endpoint.words = None
    assert await transcribe(hearing(endpoint), NOTE) == ""


async def test_a_server_without_the_verbose_format_is_asked_for_the_plain_one(endpoint):
    endpoint.formats["whisper-1"] = ("json",)
    assert await transcribe(hearing(endpoint), NOTE) == "Water the garden."


async def test_a_passing_failure_is_retried(endpoint):
    endpoint.script = [refusal(429, "Slow down"), refusal(503, "Overloaded")]
    assert await transcribe(hearing(endpoint), NOTE) == "Water the garden."


async def test_a_failure_names_its_cause_and_repeats_nothing_from_the_server(endpoint):
    with pytest.raises(SpeechError) as raised:
        await transcribe(hearing(endpoint, api_key="sk-revoked-key"), NOTE)
    assert str(raised.value) == "voice could not be transcribed: the speech service did not accept the bot's key."


async def test_a_web_page_is_taken_for_neither_words_nor_audio(endpoint):
    endpoint.script = [web.Response(text="<html>Sign in</html>") for _ in range(2)]
    with pytest.raises(SpeechError, match="no usable answer"):
        await transcribe(hearing(endpoint), NOTE)
    with pytest.raises(SpeechError, match="no usable answer"):
        await speak(speaking(endpoint), "Hello")


async def test_an_answer_becomes_an_ogg_voice_note(endpoint):
    assert await speak(speaking(endpoint), "**Yes.**") == File("answer.ogg", OGG, "audio/ogg", voice=True)
    assert endpoint.speeches[0]["input"] == "Yes."
    assert await speak(speaking(endpoint), "```\nls\n```") is None


async def test_audio_in_another_format_goes_as_what_it_is(endpoint):
    wav = b"RIFF\0\0\0\0WAVEfmt "
    endpoint.script = [web.Response(body=MP3), web.Response(body=wav)]
    assert await speak(speaking(endpoint), "One") == File("answer.mp3", MP3, "audio/mpeg", voice=True)
    assert await speak(speaking(endpoint), "Two") == File("answer.wav", wav, "audio/wav", voice=False)


async def test_a_long_answer_is_spoken_up_to_a_whole_sentence(endpoint):
    await speak(speaking(endpoint), "It costs 1.50 for each one. " * 400)
    text = endpoint.speeches[0]["input"]
    assert len(text) > 4000
    assert text.endswith("each one.")


def test_markup_is_not_read_aloud():
    markdown = (
        "# Plan\n\n1. Read [the *guide*](https://example.com/a)\n2. Run `make`\n\n```sh\nrm x\n```\n\n"
        "| Item | Price |\n|---|---|\n| Tea | 3 |\n\n> See https://www.example.com/long/path?x=1 for more"
    )
    assert spoken(markdown).splitlines() == [
        "Plan.", "1, Read the guide.", "2, Run make.", "Item, Price.", "Tea, 3.", "See example.com for more.",
    ]  # fmt: skip


def test_the_keys_are_secrets():
    speech = {"transcribe": {"model": "m", "api_key": KEY}, "speak": {"model": "m", "api_key": "sk-another-key"}}
    assert secrets_of(Settings(speech=speech)) >= {KEY, "sk-another-key"}


def loaded(folder, **transcribe):
    (folder / "draftwire.yaml").write_text(json.dumps({"speech": {"transcribe": transcribe}, "channels": {"web": {}}}))
    return load(folder / "draftwire.yaml", installed_platforms()).settings.speech.transcribe


def test_a_local_model_is_a_name_or_a_folder_beside_the_file(tmp_path):
    (tmp_path / "models" / "mine").mkdir(parents=True)
    assert loaded(tmp_path, type="local", model="models/mine").model == str(tmp_path / "models" / "mine")
    assert loaded(tmp_path, type="local", model="small").model == "small"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "m", "langauge": "de"}, "did you mean `language`"),
        ({"model": "m", "language": "German"}, "a language code"),
        ({"type": "local", "model": "./missing"}, "there is no folder"),
        ({"type": "local", "model": "small", "api_key": "k"}, "calls no endpoint"),
    ],
)
def test_a_mistake_in_the_section_is_explained(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        loaded(tmp_path, **keys)


async def test_gpt_transcribe_is_given_its_language_as_the_sdk_sends_it(endpoint):
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=f"{endpoint.url}/v1", api_key=KEY) as sdk:
        await sdk.audio.transcriptions.create(
            file=("a.ogg", OGG), model="gpt-transcribe", languages=["de"], response_format="json"
        )
    assert await transcribe(hearing(endpoint, model="gpt-transcribe", language="de"), NOTE) == "Water the garden."
    theirs, ours = endpoint.transcriptions
    assert ours == theirs


async def test_a_realtime_model_gives_a_voice_note(endpoint):
    av = pytest.importorskip("av")
    note = await speak(speaking(endpoint, model="gpt-realtime-2.1-mini", voice="marin"), "It is **late**.")
    assert endpoint.speeches == [{"model": "gpt-realtime-2.1-mini", "input": "It is late."}]
    with av.open(BytesIO(note.content)) as audio:
        assert (note.voice, audio.streams.audio[0].codec.name) == (True, "opus")
        assert audio.duration / av.time_base == pytest.approx(1, abs=0.05)


async def test_without_the_speech_extra_a_realtime_model_gives_an_audio_file(endpoint, monkeypatch):
    monkeypatch.setattr("gateway.readers.realtime.find_spec", lambda name: None)
    endpoint.script = [refusal(503, "Busy")]
    note = await speak(speaking(endpoint, model="gpt-realtime-2.1-mini"), "Hello")
    with wave.open(BytesIO(note.content)) as audio:
        assert (note.name, audio.getnframes(), audio.getframerate()) == ("answer.wav", 24_000, 24_000)


@pytest.mark.parametrize(
    ("changes", "why"), [({"api_key": "wrong"}, "did not accept the bot's key"), ({"voice": "nobody"}, "rejected it")]
)
async def test_a_refusal_by_the_realtime_api_is_explained(endpoint, changes, why):
    with pytest.raises(SpeechError, match=why):
        await speak(speaking(endpoint, model="gpt-realtime-2.1-mini", **changes), "Hello")


async def test_the_realtime_api_is_not_followed_elsewhere(endpoint):
    endpoint.script = [web.Response(status=307, headers={"Location": f"{endpoint.url}/v1/realtime?model=other"})]
    with pytest.raises(SpeechError):
        await speak(speaking(endpoint, model="gpt-realtime-2.1-mini"), "Hello")
    assert not endpoint.speeches


def test_emoji_are_not_spoken():
    answer = "## 🌦️ Forecast\n\n- 1️⃣ 21 °C in 🇩🇪 Bonn ✓\n- 👩🏽‍🌾\n\nPay 5 € to Acme™ for #3 👍🏿"
    assert spoken(answer) == "Forecast.\n1 21 °C in Bonn.\nPay 5 € to Acme™ for #3."
