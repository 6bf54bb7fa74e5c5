"""The audio routes of OpenAI's API, as strict as its reference describes them."""

import base64

from aiohttp import web

from tests.fakes.server import LoopbackServer

KEY = "sk-speech-0123456789"
OGG = b"OggS\0\x02" + bytes(22) + b"OpusHead"
MP3 = b"ID3\x04" + bytes(30)
SIGNATURES = {
    "flac": b"fLaC", "mp3": b"ID3", "mp4": b"ftyp", "m4a": b"ftyp", "ogg": b"OggS", "wav": b"RIFF", "webm": b"\x1aE",
}  # fmt: skip
FORMATS = {
    "whisper-1": ("json", "text", "srt", "verbose_json", "vtt"),
    "gpt-4o-transcribe": ("json",),
    "gpt-transcribe": ("json",),
}
VOICES = ("alloy", "ash", "coral", "echo", "fable", "onyx", "nova", "sage", "shimmer")


def refusal(status, message, code=None):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return web.json_response({"error": error}, status=status, headers={"retry-after-ms": "1"})


class FakeSpeech(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.words = "Water the garden."
        """What every recording says. None is silence, for which Whisper makes something up."""
        self.formats = dict(FORMATS)
        self.script = []
        """Responses that are given first, whatever is asked."""
        self.transcriptions, self.speeches = [], []

    def config(self):
        """The whole `speech` section."""
        endpoint = {"base_url": f"{self.url}/v1", "api_key": KEY}
        return {"transcribe": endpoint | {"model": "whisper-1"}, "speak": endpoint | {"model": "tts-1"}}

    def routes(self):
        return [
            web.post("/v1/audio/transcriptions", self._transcribe),
            web.post("/v1/audio/speech", self._speak),
            web.get("/v1/realtime", self._realtime),
        ]

    def _interruption(self, request):
        if (authorization := request.headers.get("Authorization")) != f"Bearer {KEY}":
            return refusal(401, f"Incorrect API key provided: {authorization}", "invalid_api_key")
        return self.script.pop(0) if self.script else None

    async def _transcribe(self, request):
        form = dict(await request.post())
        if (response := self._interruption(request)) is not None:
            return response
        language = "languages[]" if form.get("model") == "gpt-transcribe" else "language"
        if set(form) - {"file", "model", language, "prompt", "response_format", "temperature"}:
            return refusal(400, "Unrecognized request argument supplied")
        with form["file"].file as upload:
            audio = upload.read()
        if form["model"] not in self.formats:
            return refusal(404, "The model does not exist", "model_not_found")
        if form.get("response_format", "json") not in self.formats[form["model"]]:
            return refusal(400, "response_format is not compatible with this model", "unsupported_value")
        signature = SIGNATURES.get(form["file"].filename.rpartition(".")[2])
        if not signature or signature not in audio[:8]:
            return refusal(400, f"Invalid file format. Supported formats: {list(SIGNATURES)}")
        self.transcriptions.append(form | {"file": audio})
        result = {"text": self.words or "Thank you."}
        if form.get("response_format") == "verbose_json":
            segment = {"id": 0, "start": 0.0, "end": 2.0, "no_speech_prob": 0.02 if self.words else 0.94} | result
            result |= {"task": "transcribe", "language": "english", "duration": 2.0, "segments": [segment]}
        return web.json_response(result)

    async def _speak(self, request):
        if (response := self._interruption(request)) is not None:
            return response
        body = await request.json() if request.content_type == "application/json" else {}
        if body.get("model") != "tts-1":
            return refusal(404, "The model does not exist", "model_not_found")
        if body.get("voice") not in VOICES or not 0 < len(body.get("input", "")) <= 4096:
            return refusal(400, "voice or input is not valid")
        self.speeches.append(body)
        if body.get("response_format") == "opus":
            return web.Response(body=OGG, content_type="audio/opus")
        return web.Response(body=MP3, content_type="audio/mpeg")

    async def _realtime(self, request):
        """What it takes and what it sends are both checked against the types of OpenAI's SDK."""
        from openai.types import realtime as sdk

        if (response := self._interruption(request)) is not None:
            return response
        await (socket := web.WebSocketResponse()).prepare(request)

        async def send(kind, **fields):
            await socket.send_str(kind(event_id="event_1", **fields).to_json(indent=None))

        await send(sdk.SessionCreatedEvent, type="session.created", session={"type": "realtime"})
        async for message in socket:
            event = sdk.ResponseCreateEvent.model_validate(message.json(), extra="forbid")
            if event.response.audio.output.voice not in (*VOICES, "marin"):
                error = {"type": "invalid_request_error", "code": "invalid_value", "message": "Invalid voice"}
                await send(sdk.RealtimeErrorEvent, type="error", error=error)
                continue
            self.speeches.append({"model": request.query["model"], "input": event.response.input[0].content[0].text})
            place = {"response_id": "resp_1", "item_id": "item_1", "output_index": 0, "content_index": 0}
            for _ in range(2):
                half_a_second = base64.b64encode(bytes(24_000)).decode()
                await send(
                    sdk.ResponseAudioDeltaEvent, type="response.output_audio.delta", delta=half_a_second, **place
                )
            usage = {"input_tokens": 50, "output_tokens": 30, "output_token_details": {"audio_tokens": 20}}
            await send(sdk.ResponseDoneEvent, type="response.done", response={"status": "completed", "usage": usage})
        return socket
