"""The `prices` and `tracing` sections."""

from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from config.schema.fields import Section, Url

Dollars = Annotated[float, Field(ge=0, le=1_000_000, allow_inf_nan=False)]


class PriceSettings(Section):
    input_usd_per_mtok: Dollars | None = None
    """US dollars for a million tokens that the model reads."""
    output_usd_per_mtok: Dollars | None = None
    """US dollars for a million tokens that the model writes, reasoning included."""
    cache_read_usd_per_mtok: Dollars | None = None
    """For input that comes from the provider's cache. The default is the input's price."""
    cache_write_usd_per_mtok: Dollars | None = None
    """For input that goes into the provider's cache. The default is the input's price."""
    audio_usd_per_minute: Dollars | None = None
    """For a minute of audio that is transcribed."""
    speech_usd_per_mchar: Dollars | None = None
    """For a million characters that are spoken."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.input_usd_per_mtok is None) != (self.output_usd_per_mtok is None):
            raise ValueError("input_usd_per_mtok and output_usd_per_mtok go together; write 0 for one that is free")
        if (self.input_usd_per_mtok, self.audio_usd_per_minute, self.speech_usd_per_mchar) == (None, None, None):
            raise ValueError("needs input_usd_per_mtok and output_usd_per_mtok, or a price for audio or speech")
        return self


class TracingSettings(Section):
    enabled: bool = False
    """Send OpenTelemetry traces, over OTLP and HTTP. It needs the `tracing` extra."""
    endpoint: Url | None = None
    """Where they go, such as `http://localhost:4318/v1/traces`. Unset leaves it to the `OTEL_*` variables."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Headers added to every request to the endpoint."""
    message_text: bool = False
    """Also put each turn's question and answer in its span."""
