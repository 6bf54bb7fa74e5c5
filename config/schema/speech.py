"""The `speech` section: how recordings are transcribed, and how answers are spoken."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from config.schema.fields import AnyCase, Section, Token, Url


class TranscribeSettings(Section):
    type: Annotated[Literal["openai_compatible", "local"], AnyCase] = "openai_compatible"
    """An endpoint, or faster-whisper on this machine, which needs the `speech` extra."""
    model: str = Field(min_length=1)
    """The model's name at the endpoint. With `local`, a Whisper size such as `small`, or a model's folder."""
    base_url: Url | None = None
    """The endpoint's address, without `/audio/transcriptions`. The default is OpenAI's."""
    api_key: Token | None = None
    """The key, where the endpoint wants one."""
    language: Annotated[str | None, AnyCase] = None
    """The language that is spoken, as a code such as `de`. Unset detects it in each recording."""
    timeout_s: float = Field(600, gt=0)
    """The longest that one recording may take."""

    @field_validator("base_url", "api_key")
    @classmethod
    def _needs_an_endpoint(cls, value: object, info: ValidationInfo) -> object:
        if info.data.get("type") == "local":
            raise ValueError("`type: local` calls no endpoint; remove this key or the type")
        return value

    @field_validator("language")
    @classmethod
    def _is_a_code(cls, language: str) -> str:
        if not (language.isascii() and language.isalpha() and 2 <= len(language) <= 3):
            raise ValueError("expected a language code such as en or de, with no region")
        return language


class SpeakSettings(Section):
    model: str = Field(min_length=1)
    """The model's name at the endpoint. One with `realtime` in it is reached through the Realtime API."""
    voice: str = "alloy"
    """The voice's name at the endpoint."""
    base_url: Url | None = None
    """The endpoint's address, without `/audio/speech`. The default is OpenAI's."""
    api_key: Token | None = None
    """The key, where the endpoint wants one."""
    timeout_s: float = Field(120, gt=0)
    """The longest that one voice note may take."""


class SpeechSettings(Section):
    transcribe: TranscribeSettings | None = None
    """Turns voice notes and audio files into text. Without it they get a notice."""
    speak: SpeakSettings | None = None
    """Answers a voice note by voice too, after the text."""
