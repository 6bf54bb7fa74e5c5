"""Whose turns `/new` deletes in a shared chat."""

import asyncio
import re

import pytest

from tests.fakes.model import Answer
from tests.gateway.desk import ROOM, said

BOT = {"type": "telegram", "token": "1:a", "allow_from": ["*"]}


async def stored_words(desk):
    return set(re.findall("apple|pear|plum", str(await desk.tables())))


@pytest.mark.parametrize("admins", [[], ["3"]])
async def test_a_member_deletes_only_their_own_turns_and_the_model_forgets_all(open_desk, model, admins):
    desk = await open_desk(BOT | {"admins": admins})
    await desk.ask("apple", ROOM, user="1")
    await desk.ask("pear", ROOM, user="2")
    assert "fresh" in await desk.ask("/new", ROOM, user="1")
    assert await stored_words(desk) == {"pear"}
    assert "nothing to answer" in await desk.ask("/retry", ROOM, user="2")
    await desk.ask("plum", ROOM, user="1")
    assert said(model.requests[-1]) == ["plum"]
    await desk.ask("/new", ROOM, user="2")
    assert await stored_words(desk) == {"plum"}


async def test_an_admin_deletes_all_with_what_a_members_new_left_and_what_is_being_answered(open_desk, model):
    desk = await open_desk(BOT | {"admins": ["3"]})
    await desk.ask("apple", ROOM, user="1")
    await desk.ask("/new", ROOM, user="2")
    model.script = [Answer(["Thinking", asyncio.Event()])]
    await desk.say("pear", ROOM, user="2")
    await desk.sees("Thinking", ROOM)
    await desk.ask("/new", ROOM, user="3")
    assert await stored_words(desk) == set()
