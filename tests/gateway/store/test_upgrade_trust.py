"""What counts as untrusted in a store from before there were marks."""

import json

from alembic.command import upgrade
from alembic.config import Config
from sqlalchemy import text

from gateway.store import codec, schema
from tests.gateway.store.samples import contents, on

ASKED = {"key": "k", "route": {"reply_to": "5"}, "sender": {"id": "1"}, "quoted": None}
PLAIN = {"author": "1", "asked": ASKED, "sources": ["5", "fact told/1"], "tool": "current_time"}
DOUBTFUL = [
    {"author": ""},
    {"asked": ASKED | {"sender": {"id": "api:ci"}}},
    {"asked": ASKED | {"quoted": {"id": "4"}}},
    {"asked": None},
    {"sources": ["5", "4"]},
    {"tool": "fetch_url"},
]


def dump(value):
    return json.dumps({"v": 1, "value": value})


def fill_second_schema(db):
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(schema.MIGRATIONS))
    upgrade(config, "0002")
    columns = "id, conversation, question_id, author, asked_at, base, sequence, in_history, prefix, sources, exchange"
    add = text(
        f"INSERT INTO turns ({columns}) VALUES (:id, 'b/c//', 1, :author, 1, 0, 1, TRUE, 0, :sources, :exchange)"
    )
    for id, change in enumerate([{}, *DOUBTFUL]):
        turn = PLAIN | change
        exchange = dump({"asked": [turn["asked"]]})
        db.execute(add, {"id": id, "author": turn["author"], "sources": dump(turn["sources"]), "exchange": exchange})
        result = {"id": id, "message": dump({"role": "tool_result", "tool_name": turn["tool"]})}
        db.execute(text("INSERT INTO turn_items (turn, position, message) VALUES (:id, 0, :message)"), result)
    row = "('b/c//', 'b', 'b/c//', '', '', 1)"
    db.execute(text(f"INSERT INTO conversations (key, bot, place, route, cursor, updated_at) VALUES {row}"))
    summary = text("INSERT INTO summaries (conversation, summary, through) VALUES ('b/c//', :summary, 1)")
    db.execute(summary, {"summary": dump({"text": "the gist"})})


async def test_only_a_turn_that_plainly_holds_its_askers_words_stays_trusted(store_url, connect):
    await on(store_url, fill_second_schema)
    tables = await (await connect(store_url)).run(contents)
    assert [row["id"] for row in tables["turns"] if not row["untrusted"]] == [0]
    assert len(tables["turns"]) == 1 + len(DOUBTFUL)
    assert codec.SUMMARY.load(tables["summaries"][0]["summary"]).untrusted
