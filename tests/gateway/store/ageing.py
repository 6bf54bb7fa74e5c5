"""Gives a store a long past quickly, by copying rows that the gateway itself wrote."""

from sqlalchemy import inspect

OF_A_TURN = {
    "inbox": "id",
    "outcomes": "job",
    "messages": "job",
    "api_messages": "job",
    "turns": "id",
    "turn_items": "turn",
    "turn_sources": "turn",
}
"""Each table, with the column that holds the turn's id."""


def repeat_last_turn(db, times):
    """The copies follow it in its conversation. It works on any schema from the second on."""
    sql, tables = db.exec_driver_sql, inspect(db)
    if db.dialect.name == "postgresql":
        sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    turn, last_job = sql("SELECT (SELECT max(id) FROM turns), max(id) FROM inbox").one()
    numbers = f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {times})"
    for table in filter(tables.has_table, OF_A_TURN):
        changed = {name: f"{name} || '-' || n" for name in ("id", "key")} | {"sequence": "sequence + n"}
        changed |= dict.fromkeys([OF_A_TURN[table], "question_id"], f"{last_job} + n")
        columns = [each["name"] for each in tables.get_columns(table) if (table, each["name"]) != ("outcomes", "id")]
        values = ", ".join(changed.get(name, name) for name in columns)
        copies = f"SELECT {values} FROM {table}, copies WHERE {OF_A_TURN[table]} = {turn}"
        sql(f"INSERT INTO {table} ({', '.join(columns)}) {numbers} {copies}")
    its_conversation = f"SELECT conversation FROM turns WHERE id = {turn}"
    sql(f"UPDATE conversations SET sequence = sequence + {times} WHERE key IN ({its_conversation})")
    if db.dialect.name == "postgresql":
        sql(f"SELECT setval('inbox_id_seq', {last_job + times})")
        sql("ANALYZE")
