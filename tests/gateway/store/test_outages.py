"""Which of PostgreSQL's errors are waited out. Intake skips a message that meets any other."""

import asyncpg
import pytest

from gateway.store.database import create_database


def failing_once(message):
    database, errors = create_database("postgresql://127.0.0.1/unused"), [asyncpg.ProgramLimitExceededError(message)]

    async def transact(work):
        if errors:
            raise errors.pop()
        return "stored"

    database.transact = transact
    return database


async def test_a_server_that_is_out_of_transaction_ids_is_waited_for():
    database = failing_once('database is not accepting commands to avoid wraparound data loss in database "a"')
    assert await database.run(lambda db: None) == "stored"


async def test_a_row_that_is_too_large_is_not_tried_again():
    with pytest.raises(asyncpg.ProgramLimitExceededError):
        await failing_once("index row requires 9000 bytes, maximum size is 8191").run(lambda db: None)
