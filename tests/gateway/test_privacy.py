"""`draftwire forget` and `draftwire export`, beside a bot that is at work."""

import asyncio
import csv
import io
import json
import time
from pathlib import Path

import pytest
from sqlalchemy import Column
from typer.testing import CliRunner

from channels.inbound import Earlier, Route, Sender
from gateway.cli import app
from gateway.inbox.producer import Origin, Producer
from gateway.store import tables
from gateway.store.forget import procedure
from gateway.store.kinds import CASCADES, KINDS
from gateway.store.platform_state import CHANNEL_NAME
from gateway.store.records import DREW_ON_FORGOTTEN
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.speech import OGG, FakeSpeech
from tests.gateway.desk import ROOM, open_desk, said  # noqa: F401
from tests.gateway.store.samples import load_dump
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

ANN, BOB, WORD = "@ann:example.org", "bob", "zanzibar"
ERASED = {
    "inbox", "conversations", "turns", "turn_items", "summaries", "blobs", "blob_uses", "recent_messages",
    "agent_sessions", "api_messages", "open_texts", "facts", "schedules", "grants", "pairings", "usage", "counters",
    "pauses", "outcomes", "messages", "turn_sources",
}  # fmt: skip


def test_every_table_has_a_rule_for_new_retention_export_and_forget():
    """For a new table, add its kind to gateway/store/kinds.py. If it holds people's records, extend the story below."""
    assert sorted(kind.table.name for kind in KINDS) == sorted(tables.metadata.tables)
    for kind in KINDS:
        rules = [kind.new, kind.retention, kind.export, kind.forget]
        assert all(isinstance(rule, Column) or rule for rule in rules), kind.table.name
        if any(rule is CASCADES for rule in rules):
            assert any(key.ondelete == "CASCADE" for key in kind.table.foreign_keys), kind.table.name
        assert all(rule.table is kind.table for rule in rules if isinstance(rule, Column))


@pytest.fixture
def draftwire(tmp_path):
    """`await draftwire(url, ...)` runs a command on that store, in a thread with an event loop of its own."""

    async def run(url, *arguments, code=0, channels=None):
        config = {"storage": {"url": url}, "channels": channels or {"bot": {"type": "web"}}}
        config["providers"] = {"main": {"model": "m", "base_url": "http://127.0.0.1:9/v1"}}
        (path := tmp_path / "command.yaml").write_text(json.dumps(config))
        result = await asyncio.to_thread(CliRunner().invoke, app, [*arguments, "--config", str(path)])
        assert result.exit_code == code, (result.output, result.exception)
        return result.stderr if code else result.stdout

    return run


@pytest.fixture(autouse=True)
def _leave_the_log_alone(monkeypatch):
    monkeypatch.setattr("gateway.cli.records.start_log", lambda loaded: None)


@pytest.fixture
async def at_work(open_desk, monkeypatch):  # noqa: F811
    """Gives a desk that notes its channel, counts as its bot's owner and scans its inbox, as the daemon does."""
    scanners = []

    async def has_owner(database, bot):
        return True

    async def start(url, channel=None, **sections):
        desk = await open_desk(channel, storage={"url": url} | sections.pop("storage", {}), **sections)
        await desk.store.platform.write({CHANNEL_NAME: "bot"})

        async def scan():
            while True:
                await asyncio.sleep(0.05)
                if desk.bot:
                    await desk.bot.dispatcher.scan()

        scanners.append(asyncio.create_task(scan()))
        return desk

    monkeypatch.setattr(procedure, "_has_owner", has_owner)
    yield start
    for scanner in scanners:
        scanner.cancel()


def everything_in(url, request):
    """The bytes of a SQLite store and its log, or a dump of a PostgreSQL one, in which bytes are hexadecimal."""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        return b"".join(file.read_bytes() for file in (path, Path(f"{path}-wal")) if file.exists()).lower()
    return request.getfixturevalue("postgres")._run("pg_dump", url).encode().lower()


def echo(request):
    """It retells the question in other words, as a model does."""
    question = request["messages"][-1]["content"]
    return Answer([" ".join(reversed(str(question).upper().split()))], delay_s=0)


async def test_forget_leaves_none_of_their_words(at_work, draftwire, model, store_url, request):  # noqa: F811
    model.respond = echo
    tools = {"default": {"tools": ["memory_*", "schedule_*", "send_file"]}}
    async with FakeSpeech() as speech:
        speech.words = f"spoken {WORD}"
        desk = await at_work(store_url, agents=tools, speech={"transcribe": speech.config()["transcribe"]})
        files = [desk.file("notes.txt", WORD.encode()), desk.file("note.ogg", OGG, "audio/ogg", voice=True)]
        await desk.ask(f"in private {WORD}", "dm-ann", user=ANN, files=files)
    await desk.ask("I am Bob and like tea", ROOM, user=BOB)
    calls = [
        ("memory_save", {"text": f"fact {WORD}"}),
        ("schedule_create", {"text": f"reminder {WORD}", "in_s": 9000}),
        ("send_file", {"name": "out.txt", "content": f"file {WORD}"}),
    ]
    model.script = [Answer(calls=calls), Answer([f"done {WORD}"])]
    await desk.ask(f"in the room {WORD}", ROOM, user=ANN)
    await desk.ask("told the fact", ROOM, user=BOB, thread="t0")
    quoted = Earlier("90", "Ann", f"quoted {WORD}", author_id=ANN)
    await desk.ask("what does she mean?", ROOM, user=BOB, quoted=quoted)
    desk.channel.thread = [Earlier("91", "Ann", f"context {WORD}", author_id=ANN)]
    await desk.ask("sum up this thread", ROOM, user=BOB, thread="t1")
    await desk.ask("/retry", ROOM, user=BOB, thread="t1")
    await desk.ask("and in private I like coffee", "dm-bob", user=BOB)
    route, room = desk.message("", ROOM).route, "stage:1/room//"
    await desk.store.recent.keep(route, Earlier("92", "Ann", f"overheard {WORD}", author_id=ANN))
    await desk.store.counters.first_time(f"refused/{ANN}/no", 3600)
    others = {
        # Her thumb on an answer to Bob.
        tables.feedback: {"bot": "stage:1", "chat": ROOM, "id": "r", "person": "%40ann%3Aexample.org", "value": "up"}
        | {"job": next(row["id"] for row in (await desk.tables())["turns"] if "bob" in row["author"]), "given_at": 1},
        tables.summaries: {"conversation": room, "summary": f"gist {WORD}", "through": 1},
        tables.agent_sessions: {"conversation": room, "agent": "a", "session": WORD, "started_at": 1},
        tables.pairings: {"bot": "stage:1", "person": "%40ann%3Aexample.org", "name": WORD, "code": "c"}
        | {"state": "admitted", "language": "", "job": 0, "changed_at": time.time()},
        tables.grants: {"conversation": room, "asker": "%40ann%3Aexample.org", "tool": "t", "asker_name": WORD}
        | {"approver": ANN, "granted_at": 1},
    }

    # Her reply is in flight with another message behind it, and so are two replies to others.
    never, later = asyncio.Event(), asyncio.Event()
    model.script = [Answer([f"draft {WORD}", never]), Answer([f"she said {WORD}", never]), Answer(["slow", later, "!"])]
    for number, (text, chat, how) in enumerate(
        [
            (f"in flight {WORD}", ROOM, {"user": ANN}),
            ("is that so?", ROOM, {"user": "cat", "quoted": quoted}),
            ("take your time", "dm-bob", {"user": BOB}),
        ]
    ):
        await desk.say(text, chat, **how)
        await until(lambda number=number: len(model.script) == 2 - number)
    await desk.say(f"waiting {WORD}", ROOM, user=ANN)
    await desk.say("and this?", ROOM, user="cat", quoted=quoted)
    await desk.services.database.run(lambda db: [db.execute(table.insert(), row) for table, row in others.items()])
    await desk.services.ledger.flush()
    before = await desk.tables()
    assert all(before[name] for name in ERASED - {"api_messages", "open_texts", "pauses"})
    assert WORD.encode() in everything_in(store_url, request)

    printed = await draftwire(store_url, "forget", "--channel", "bot", "--user", ANN, "--yes")
    later.set()
    await desk.idle()
    await desk.services.ledger.flush()
    stored = everything_in(store_url, request)
    for trace in (WORD, WORD.encode().hex(), ANN, "%40ann", "dm-ann"):
        assert trace.encode() not in stored, [
            name for name, rows in (await desk.tables()).items() if trace in str(rows)
        ]
    assert "facts: 1" in printed and "schedules: 1" in printed and "Could not be attributed" in printed
    after = await desk.tables()
    assert {row["id"] for row in before["usage"]} <= {row["id"] for row in after["usage"]}

    assert desk.shown("dm-bob")[-1] == "slow!"
    await desk.ask("still there?", ROOM, user=BOB)
    assert said(model.requests[-1])[:2] == ["I am Bob and like tea", "what does she mean?"]
    assert DREW_ON_FORGOTTEN in json.dumps(model.requests[-1])
    await desk.ask("and now?", ROOM, user=BOB, thread="t1")
    assert WORD not in json.dumps(model.requests[-2:]).lower()
    assert "Nothing was found" in await draftwire(store_url, "forget", "--channel", "bot", "--user", ANN, "--yes")


@pytest.mark.parametrize("author", ["api:ci", "schedule:digest"])
async def test_a_private_chat_is_deleted_whole_after_a_prompt_from_no_person(
    at_work, draftwire, model, tmp_path, author
):
    desk = await at_work(url := f"sqlite:///{tmp_path}/s.db")
    await desk.ask(f"I live in {WORD}", "dm-ann", user=ANN)
    model.script = [Answer([f"Rain in {WORD} today"])]
    producer = Producer(desk.channel, desk.store)
    prompt = producer.question(Origin("weather", Route("dm-ann", private=True), Sender(author)), "The weather?")
    await desk.submitter.submit([prompt])
    await desk.sees("Rain", "dm-ann")
    await desk.idle()
    await draftwire(url, "forget", "--channel", "bot", "--user", ANN, "--yes")
    left = str(await desk.tables())
    assert WORD not in left
    assert "dm-ann" not in left


async def test_a_summary_in_progress_is_not_stored(at_work, draftwire, model, tmp_path):
    desk = await at_work(url := f"sqlite:///{tmp_path}/s.db", agents={"default": {"history_tokens": 1000}})
    await desk.ask(f"{WORD} " * 600, ROOM, user=ANN)
    model.script = [Answer(["ok"]), Answer([WORD, gate := asyncio.Event()])]
    await desk.say("next", ROOM, user=BOB)
    await until(lambda: not model.script)
    await draftwire(url, "forget", "--channel", "bot", "--user", ANN, "--yes")
    gate.set()
    await desk.idle()
    assert WORD not in str(await desk.tables())


async def test_forget_names_what_it_could_not_reach(draftwire, open_desk, tmp_path):  # noqa: F811
    url, channels = f"sqlite:///{tmp_path}/old.db", {"work": {"type": "web"}}
    assert "there is no store" in await draftwire(url, "usage", code=2)
    await load_dump(url)
    assert "`draftwire run` upgrades it" in await draftwire(url, "export", code=2)
    desk = await open_desk(storage={"url": url})
    await desk.idle()
    await desk.services.database.run(
        lambda db: db.execute(tables.channel_state.insert(), {"bot": "slack:U1", "key": CHANNEL_NAME, "value": "work"})
    )
    forget = ("forget", "--user", "U8", "--channel")
    assert "needs --yes" in await draftwire(url, *forget, "work", code=2, channels=channels)
    assert "no channel 'wrok'" in await draftwire(url, *forget, "wrok", "--yes", code=2, channels=channels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(procedure, "GATEWAY_ANSWERS_WITHIN_S", 0)
        assert "did not confirm" in await draftwire(url, *forget, "work", "--yes", code=1, channels=channels)
        patch.setattr(procedure, "_claim", lambda database: True)
        printed = await draftwire(url, *forget, "work", "--yes", channels=channels)
    assert "from before the upgrade, and their summaries: 1" in printed


async def test_export(at_work, draftwire, model, store_url):  # noqa: F811
    desk = await at_work(store_url)
    odd = '=HYPERLINK("x")\n\x1b[2J\x9b\u202e\u2028 größer'
    model.script = [Answer(calls=[("current_time", {})]), Answer(["-1 + @me"])]
    await desk.ask(odd, ROOM, user=ANN, files=[desk.file("a.txt", b"text")])
    await desk.ask("second", "-100", user=BOB, thread="t/1")

    async def questions(*filters):
        return [json.loads(line)["question"] for line in (await draftwire(store_url, "export", *filters)).splitlines()]

    lines, sheet = await draftwire(store_url, "export"), await draftwire(store_url, "export", "--format", "csv")
    first, second = map(json.loads, lines.splitlines())
    expected = {"channel": "bot", "chat": ROOM, "user": ANN, "question": odd, "answer": "-1 + @me"}
    assert first.items() >= (expected | {"question_files": ["a.txt"], "tools": ["current_time"]}).items()
    assert second["thread"] == "t/1" and "größer" in lines
    assert not set("\x1b\x9b\u202e\u2028") & set(lines + sheet)
    first, second = csv.DictReader(io.StringIO(sheet))
    assert (first["question"][:3], first["user"], first["answer"]) == ("'=H", f"'{ANN}", "'-1 + @me")
    assert second["chat"] == "-100"
    documented = Path(__file__).parents[2].joinpath("docs/operating/privacy.md").read_text()
    assert all(f"| `{field}` |" in documented for field in first)

    today = first["time"][:10]
    assert await questions("--user", BOB) == await questions("--chat", "-100", "--channel", "bot") == ["second"]
    assert await questions("--chat", "-10") == await questions("--until", "2020-01-01") == []
    assert await questions("--since", today, "--until", today, "--user", ANN) == [odd]
    assert "later than" in await draftwire(store_url, "export", "--since", today, "--until", "2020-01-01", code=2)


@pytest.mark.parametrize("keep", [False, True])
async def test_a_transcript_outlasts_new_only_if_asked(at_work, draftwire, model, tmp_path, keep):
    desk = await at_work(url := f"sqlite:///{tmp_path}/s.db", storage={"keep_after_new": keep})
    await desk.ask(WORD, user=ANN)
    await desk.ask("/new", user=ANN)
    assert ("keeps its transcript" in await desk.ask("/help", user=ANN)) == keep
    await desk.ask("/retry", user=ANN)
    await desk.ask("afresh", user=ANN)
    assert [said(request) for request in model.requests] == [[WORD], ["afresh"]]
    assert (WORD in await draftwire(url, "export", "--chat", "1")) == keep
    await draftwire(url, "forget", "--channel", "bot", "--user", ANN, "--yes")
    assert await draftwire(url, "export") == ""
