"""One log on standard error for the gateway, its libraries, warnings and crashes, with secrets taken out."""

import json
import logging
import sys
import threading
from contextlib import suppress
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor

from config.redaction import redact_error
from config.schema.root import LoggingSettings

LEVELS = {name.lower(): level for name, level in logging.getLevelNamesMapping().items()}


class _Output:
    """The last processor. Bound loggers outlive a reload, so what a reload changes is kept here."""

    def __init__(self) -> None:
        self.level = logging.INFO
        self.message_text = False
        self.render: Processor = _json

    def admit(self, _: object, method: str, event: EventDict) -> EventDict:
        if LEVELS.get(method, logging.ERROR) < self.level:
            raise structlog.DropEvent
        if not self.message_text:
            event.pop("text", None)
        return event

    def __call__(self, logger: object, method: str, event: EventDict) -> str:
        return redact_error(str(self.render(logger, method, event)))


class _Stderr:
    def write(self, line: str) -> None:
        with suppress(OSError, ValueError):  # a closed pipe or a full disk must not stop a reply
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = write


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            message = str(record.msg)
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        failure = {"exc_info": record.exc_info} if record.exc_info else {}
        structlog.get_logger().log(level, message, logger=record.name, **failure)


def configure_logging(settings: LoggingSettings) -> None:
    """Sets up the log. A reload calls it again."""
    terminal = sys.stderr.isatty()
    console = settings.format == "console" or (settings.format == "auto" and terminal)
    _output.level = LEVELS[settings.level]
    _output.message_text = settings.message_text
    _output.render = _console(colors=terminal) if console else _json
    structlog.configure(
        processors=[
            _output.admit,
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            _output,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG),
        logger_factory=lambda *_: _Stderr(),
    )
    # Below warnings the SDKs log whole requests, with what people wrote in them.
    logging.basicConfig(handlers=[_Libraries(logging.WARNING)], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.excepthook = _uncaught
    threading.excepthook = lambda crash: _uncaught(crash.exc_type, crash.exc_value, crash.exc_traceback)
    sys.unraisablehook = lambda crash: _uncaught(crash.exc_type, crash.exc_value, crash.exc_traceback)


def _json(_: object, __: str, event: EventDict) -> str:
    try:
        return orjson.dumps(event, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
    except TypeError:  # a lone surrogate, or an integer past 64 bits
        return json.dumps(event, default=str)


def _console(colors: bool) -> Processor:
    return structlog.dev.ConsoleRenderer(colors=colors, exception_formatter=structlog.dev.plain_traceback)


def _uncaught(*exc_info: Any) -> None:
    if not issubclass(exc_info[0], KeyboardInterrupt | SystemExit):
        structlog.get_logger().critical("uncaught exception", exc_info=exc_info)


_output = _Output()
