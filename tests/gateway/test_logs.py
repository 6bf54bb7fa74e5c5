"""Logging is process-wide, so each test has a process of its own."""

import json
import subprocess
import sys
from textwrap import dedent

import pytest

PRELUDE = """
import json, logging, threading, warnings, structlog
from urllib.parse import quote
from config.redaction import add_secrets
from config.schema.root import LoggingSettings
from gateway.logs import configure_logging
log, SECRET = structlog.get_logger(), '42:pä"s\\\\s/wo rd'
"""


def logged(script):
    done = subprocess.run([sys.executable, "-c", PRELUDE + dedent(script)], capture_output=True, encoding="utf-8")
    assert done.stdout == ""
    return done.stderr


@pytest.mark.parametrize("style", ["json", "console"])
def test_no_spelling_of_a_secret_is_logged_by_any_route(style):
    output = logged(f"""
        add_secrets([SECRET])
        configure_logging(LoggingSettings(format="{style}"))
        def fail(local="a-local-value"):
            raise OSError(f"http://h/bot{{quote(SECRET)}}/getMe")
        log.info("own", values=[SECRET, quote(SECRET, safe=""), json.dumps(SECRET)])
        logging.getLogger("library").warning("said %r", SECRET)
        warnings.warn(SECRET)
        thread = threading.Thread(target=fail); thread.start(); thread.join()
        fail()
    """)
    assert output.count("[redacted]") == 7
    assert output.count("Traceback") == 2
    assert "wo rd" not in output
    assert "a-local-value" not in output


def test_lines_are_json_with_context_and_without_message_text():
    output = logged("""
        configure_logging(LoggingSettings(level="debug"))
        structlog.contextvars.bind_contextvars(channel="bot")
        bound = log.bind(run="r1")
        bound.debug("received", text="private", odd="\\ud800\\n")
        logging.getLogger("library").setLevel(logging.DEBUG)
        logging.getLogger("library").info("request body: private")
        configure_logging(LoggingSettings(message_text=True))
        bound.debug("below the new level")
        bound.info("received", text="wanted")
    """)
    first, second = map(json.loads, output.splitlines())
    assert first.pop("timestamp")
    assert first == {"event": "received", "level": "debug", "channel": "bot", "run": "r1", "odd": "\ud800\n"}
    assert second["text"] == "wanted"


def test_a_terminal_gets_readable_lines():
    output = logged("""
        import sys
        sys.stderr.isatty = lambda: True
        configure_logging(LoggingSettings())
        log.info("ready")
    """)
    assert "ready" in output
    assert "{" not in output
