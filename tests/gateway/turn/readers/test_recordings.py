import pytest

from gateway.readers.reading import Reading, Unreadable
from gateway.readers.speech import silence
from tests.fakes.speech import MP3, OGG, FakeSpeech
from tests.real.whisper import whisper  # noqa: F401


def mp4(*tracks):
    return b"\0\0\0\x18ftypisom" + b"".join(b"\0\0\0\x21hdlr" + bytes(8) + track for track in tracks)


def webm(*codecs):
    return b"\x1a\x45\xdf\xa3" + b"".join(bytes([0x86, 0x80 + len(codec)]) + codec for codec in codecs)


@pytest.fixture
async def endpoint():
    async with FakeSpeech() as server:
        yield server


@pytest.mark.parametrize(
    "content", [OGG, MP3, silence(), mp4(b"soun"), webm(b"A_OPUS")], ids=["ogg", "mp3", "wav", "m4a", "webm"]
)
async def test_a_recording_is_known_by_its_bytes(endpoint, read_with, content):
    assert await read_with(speech=endpoint.config())("a.bin", content) == Reading("Water the garden.", is_speech=True)


async def test_with_nothing_configured_the_notice_says_who_can_turn_it_on(read_with):
    with pytest.raises(Unreadable, match=r"owner can turn it on with the speech\.transcribe setting"):
        await read_with()("voice.ogg", OGG)


async def test_silence_is_said(endpoint, read_with):
    endpoint.words = None
    with pytest.raises(Unreadable, match=r"I heard no speech in voice\.ogg"):
        await read_with(speech=endpoint.config())("voice.ogg", OGG)


async def test_a_long_transcription_is_cut(endpoint, read_with):
    reading = await read_with(speech=endpoint.config())("voice.ogg", OGG, max_chars=5)
    assert (reading.text, len(reading.notes)) == ("Water", 1)


@pytest.mark.parametrize(
    ("talking", "mute"),
    [(mp4(b"vide", b"soun"), mp4(b"vide")), (webm(b"V_VP9", b"A_OPUS"), webm(b"V_VP9"))],
    ids=["mp4", "webm"],
)
async def test_of_a_video_only_the_sound_is_heard(endpoint, read_with, talking, mute):
    read = read_with(speech=endpoint.config())
    assert "Only the sound of clip was heard" in (await read("clip", talking)).notes[0]
    with pytest.raises(Unreadable, match="cannot watch videos"):
        await read("clip", mute)
    assert len(endpoint.transcriptions) == 1


@pytest.mark.whisper
async def test_a_real_model_invents_nothing_and_names_what_fails(whisper, read_with, tmp_path):  # noqa: F811
    read = read_with(speech=whisper.config())
    with pytest.raises(Unreadable, match="heard no speech"):
        await read("quiet.wav", silence())
    with pytest.raises(Unreadable, match="damaged"):
        await read("broken.ogg", whisper.note[:60])
    with pytest.raises(Unreadable, match="the speech model does not run") as raised:
        await read_with(speech={"transcribe": {"type": "local", "model": str(tmp_path)}})("a.ogg", whisper.note)
    assert "model.bin" in raised.value.cause
