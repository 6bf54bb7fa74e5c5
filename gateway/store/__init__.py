"""All that the gateway keeps, in SQLite or PostgreSQL.

`database.py` runs transactions, `tables.py` is the schema, and `bot_store.py` lists the module for each kind of record.
`offline.py`, `copy.py`, `export.py` and `forget/` serve the commands that work beside a running gateway.
"""
