"""The worker process that transcribes on this machine. It needs the `speech` extra."""

from functools import lru_cache
from io import BytesIO
from typing import Any

import av
import numpy
from faster_whisper import WhisperModel

from config.language import tr
from gateway.readers.reading import Reading, ReadRequest, Unreadable
from gateway.readers.serving import serve

SAMPLE_RATE = 16_000
MAX_MINUTES = 30
MAX_SAMPLES = MAX_MINUTES * 60 * SAMPLE_RATE


def read(request: ReadRequest, model: str, language: str | None) -> Reading:
    name, samples = request.file.name, _samples(request.file.content)
    try:
        # Without the voice filter, Whisper makes up words for silence.
        segments, _ = _loaded(model).transcribe(samples[:MAX_SAMPLES], language=language, vad_filter=True)
        text = "".join(segment.text for segment in segments).strip()
    except Exception as error:
        message = tr("{name} could not be transcribed: the speech model does not run. The log says why.", name=name)
        raise Unreadable(message, f"{type(error).__name__}: {error}") from None
    if len(samples) <= MAX_SAMPLES:
        return Reading(text)
    note = tr("Only the first {limit} minutes of {name} were heard.", limit=MAX_MINUTES, name=name)
    return Reading(text, notes=(note,))


@lru_cache(maxsize=1)
def _loaded(model: str) -> Any:
    return WhisperModel(model, compute_type="int8")


def _samples(recording: bytes) -> Any:
    """Stops just past the limit, because a few megabytes can hold many hours."""
    resampler = av.AudioResampler(format="flt", layout="mono", rate=SAMPLE_RATE)
    chunks, count = [], 0
    with av.open(BytesIO(recording), "r") as container:
        for frame in container.decode(audio=0):
            for resampled in resampler.resample(frame):
                chunks.append(resampled.to_ndarray()[0])
                count += resampled.samples
            if count > MAX_SAMPLES:
                break
    return numpy.concatenate(chunks)


if __name__ == "__main__":
    serve(read)
