import json
import os
from urllib.parse import quote, quote_plus

import pytest

from config.loading.dotenv import parse
from config.loading.secrets import secrets_in_dotenv, secrets_of
from config.redaction import add_secrets, redact, redact_error, redact_file
from config.schema.root import Settings

SECRET = 'k9/Zq+"ä 7Lw\\x=Tr4'
SPELLINGS = [SECRET, quote(SECRET), quote(SECRET, safe=""), quote_plus(SECRET), json.dumps(SECRET)[1:-1]]
RANDOM = "4eC39HqLyjWDarjtT1zdp7dc"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_leaves_texts_errors_files_and_drafts(spelling):
    add_secrets([SECRET])
    text = f"It is {spelling}."
    assert redact(text) == redact_error(text) == "It is [redacted]."
    for encoding in ("utf-8", "utf-16", "utf-16-be"):
        assert redact_file(text.encode(encoding)).decode(encoding) == "It is [redacted]."
    drafts = [redact(text[:end], growing=True) for end in range(len(text))]
    assert all("It is [redacted]".startswith(draft) for draft in drafts)


def test_an_example_address_keeps_its_password_in_an_answer_but_not_in_an_error():
    assert redact("postgresql://ann:example@db/app") == "postgresql://ann:example@db/app"
    assert redact_error("postgresql://ann:example@db/app") == "postgresql://ann:[redacted]@db/app"


def test_an_answer_may_end_in_the_host_of_a_secret_address():
    add_secrets([f"https://hooks.example.com/{RANDOM}"])
    assert redact("See https://hooks.example.com/") == "See https://hooks.example.com/"
    assert redact(f"See https://hooks.example.com/{RANDOM[:-2]}") == "See [redacted]"


def test_a_callers_own_secret_is_not_remembered():
    assert redact("a token", also=["token"]) == "a [redacted]"
    assert redact("a token") == "a token"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("WEATHER_KEY", "wk-12345678", "wk-12345678"),
        ("db_password", "correct horse battery", "correct horse battery"),
        ("PGPASSWORD", "hunter2!", "hunter2!"),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}/x", f"/{RANDOM}/x"),
        ("API_KEYS", f"{RANDOM},other", RANDOM),
        ("STRIPE", f"live_{RANDOM}", f"live_{RANDOM}"),
        ("OPENAI", "sk-abcdefgh-ijklmnop", "sk-abcdefgh-ijklmnop"),
        ("DATABASE_URL", "postgresql://app:s3cr3t-pw@db/app", "s3cr3t-pw"),
        ("ALERT_WEBHOOK_URL", f"https://hooks.example/{RANDOM}", f"https://hooks.example/{RANDOM}"),
    ],
)
def test_a_secret_looking_variable_is_found(monkeypatch, name, value, secret):
    monkeypatch.setattr(os, "environ", {name: value})
    assert secret in secrets_of(Settings())
    assert secret in secrets_in_dotenv(parse(f"export {name}='{value}'\r\n"))


@pytest.mark.parametrize(
    "line",
    [
        "USE_TOKEN=true",
        "ASK_PASSWORD=true",
        "POSTGRES_PASSWORD=postgres",
        "SECRET_KEY=development",
        "MAX_TOKENS=10000000",
        "PWD=/home/ann/bot",
        "SSH_KEY=~/.ssh/id_ed25519",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/bot/account.json",
        "TOKEN_FILE=token.txt",
        "GIT_AUTHOR_EMAIL=ann@example.org",
        "XDG_SESSION_DESKTOP=ubuntu-wayland",
        "KEYBOARD_LAYOUT=de-latin1",
        "API_KEY_HEADER=X-Api-Key",
        "TOKEN_URL=https://login.example/token",
        "BROKER=amqp://rabbitmq:rabbitmq@queue",
        "GITHUB_SHA=94e1432b7c0d4e1f94e1432b7c0d4e1f94e1432b",
        "LLM=Meta-Llama-3.1-8B-Instruct-Q4_K_M",
    ],
)
def test_an_ordinary_variable_is_no_secret(monkeypatch, line):
    monkeypatch.setattr(os, "environ", dict([line.split("=")]))
    assert secrets_of(Settings()) == secrets_in_dotenv(parse(line)) == frozenset()


def test_a_weak_password_is_removed_without_harm_to_ordinary_words():
    written = "DB_PASSWORD=hunter2\nexport SMTP_PASS='sunshine'\nPGPASSWORD=1234\n"
    known = secrets_in_dotenv(parse(written))
    assert redact(written, also=known) == "DB_PASSWORD=[redacted]\nexport [redacted]\n[redacted]\n"
    answer = "There is sunshine at 1234 m. Set PGPASSWORD"
    assert redact(answer, also=known) == answer


def test_loading_learns_the_keys_of_dotenv_that_the_settings_do_not_use(load_text, monkeypatch):
    text = "# OLD_KEY={}\nMAP_KEY={}\nMAP_KEY={}\nMAIL_TOKEN={}\nREGION=eu-central-1\n"
    written = text.format("retired-1", "replaced-2", "current-3", "overridden-4")
    monkeypatch.setenv("MAIL_TOKEN", "from-the-shell")
    load_text("{}", dotenv=written)
    assert redact(written) == text.format(*["[redacted]"] * 4)
