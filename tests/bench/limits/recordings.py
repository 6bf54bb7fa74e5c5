"""Recordings that are transcribed locally. The budget does not cover the speech model, so it runs outside the cap.

Their figures are therefore those of a daemon at rest.
"""

from io import BytesIO

from channels.files import File
from config.schema.root import Settings
from gateway.readers.readers import Readers
from tests.real import whisper

MAX_MINUTES = 30
RATE = 16_000


def recording(seconds):
    """The voice note, and then silence."""
    import av
    import numpy

    with av.open(whisper.ROOT / "note.ogg") as note:
        resampler = av.AudioResampler(format="s16", layout="mono", rate=RATE)
        spoken = [each.to_ndarray()[0] for frame in note.decode(audio=0) for each in resampler.resample(frame)]
    samples = numpy.concatenate(spoken)
    samples = numpy.pad(samples, (0, seconds * RATE - len(samples)))
    frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
    frame.sample_rate = RATE
    with av.open(buffer := BytesIO(), "w", format="flac") as file:
        stream = file.add_stream("flac", rate=RATE, layout="mono")
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return File("a.flac", buffer.getvalue())


async def transcribed(seconds, *, is_cut):
    settings = Settings(speech=whisper.Whisper(b"").config())
    readers = Readers(lambda: settings)
    try:
        reading = await readers.read(recording(seconds), max_chars=10_000, takes_images=False)
    finally:
        await readers.close()
    return "garden" not in reading.text or (f"first {MAX_MINUTES} minutes" in str(reading.notes)) != is_cut


def inputs(trial):
    if not whisper.is_installed():
        return {}
    return {
        "a recording of 30 minutes": lambda: transcribed(MAX_MINUTES * 60, is_cut=False),
        "a recording of one second more": lambda: transcribed(MAX_MINUTES * 60 + 1, is_cut=True),
    }
