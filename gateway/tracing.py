"""OpenTelemetry traces. While they are off, nothing is imported and a span is one shared object that does nothing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import structlog

from config.redaction import redact_error
from config.schema.accounting import TracingSettings
from gateway.tasks import in_thread

Attributes = dict[str, str | int | float | bool]
MAX_TEXT_CHARS = 8000
EXPORT_TIMEOUT_S = 3
NO_EXTRA = "no traces are sent, because tracing.enabled needs the extra: install draftwire[tracing]"
log = structlog.get_logger()


class Span:
    def __init__(self, span: Any = None) -> None:
        self._span = span

    def set(self, attributes: Attributes) -> None:
        if self._span:
            self._span.set_attributes(attributes)

    def set_text(self, name: str, text: str) -> None:
        """For what people and models write, which is left out unless the operator asks for it."""
        if self._span and _settings.message_text:
            self._span.set_attribute(name, redact_error(text)[:MAX_TEXT_CHARS].encode(errors="replace").decode())

    def fail(self, kind: str) -> None:
        """It takes the kind of an error and not its message, which may quote what somebody wrote."""
        if self._span:
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", kind)
            self._span.set_status(StatusCode.ERROR)


_OFF = nullcontext(Span())
_settings = TracingSettings()
_provider: Any = None


def span(name: str, attributes: Attributes) -> AbstractContextManager[Span]:
    """Spans that begin inside the block, or in a task that it starts, become its children."""
    return _recorded(name, attributes) if _provider else _OFF


@contextmanager
def _recorded(name: str, attributes: Attributes) -> Iterator[Span]:
    start = _provider.get_tracer("draftwire").start_as_current_span
    with start(name, attributes=attributes, record_exception=False, set_status_on_exception=False) as current:
        try:
            yield Span(current)
        except Exception as error:
            Span(current).fail(type(error).__name__)
            raise


async def configure(settings: TracingSettings) -> None:
    """Turning traces off sends the spans that still wait."""
    global _settings, _provider
    if settings == _settings:
        return
    previous, _settings, _provider = _provider, settings, None
    if settings.enabled:
        try:
            _provider = await in_thread(_create_provider, settings)
        except ImportError:
            log.error(NO_EXTRA)
    if previous:
        await in_thread(previous.shutdown)


def has_extra() -> bool:
    try:
        import opentelemetry.exporter.otlp.proto.http.trace_exporter  # noqa: F401
    except ImportError:
        return False
    return True


def _create_provider(settings: TracingSettings) -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    exporter = OTLPSpanExporter(endpoint=settings.endpoint, headers=headers or None, timeout=EXPORT_TIMEOUT_S)
    # The variables are applied last, so that OTEL_SERVICE_NAME can replace the name.
    resource = Resource.create({"service.name": "draftwire"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
