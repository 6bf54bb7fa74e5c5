"""Voice notes through the whole daemon."""

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.speech import KEY, OGG, FakeSpeech
from tests.real.whisper import whisper  # noqa: F401


@pytest.mark.whisper
@only("telegram")
async def test_the_model_gets_the_words_of_a_spoken_note(whisper, model, begin):  # noqa: F811
    scene = await begin({"show_transcription": True}, speech=whisper.config())
    chat = await scene.ask("", file=("voice.ogg", "audio/ogg", whisper.note), voice=True)
    assert whisper.words in model.requests[0]["messages"][-1]["content"].lower()
    assert whisper.words in chat.lower()


@only("telegram", "matrix")
async def test_a_voice_note_is_answered_in_text_and_then_by_voice(platform, model, begin):
    async with FakeSpeech() as endpoint:
        scene = await begin(speech=endpoint.config())
        await scene.ask("", file=("voice.ogg", "audio/ogg", OGG + b"question"), voice=True)
        await until(lambda: len(platform.messages()) == 2)
    assert endpoint.words in model.requests[0]["messages"][-1]["content"]
    assert [request["input"] for request in endpoint.speeches] == ["ok."]
    text, voice = platform.messages()
    assert (text.text, voice.file[1:]) == ("ok", ("audio/ogg", OGG))
    assert KEY not in scene.daemon.log
