"""The list of entries and each one's timeline, on both databases."""

import pytest
from sqlalchemy import event

from channels.inbound import Deletion, Earlier, Reaction, Route, Sender
from config.redaction import add_secrets
from gateway import metrics
from gateway.http import activity as page
from gateway.store import activity, kinds, upkeep
from gateway.store.activity import ActivityFilter
from gateway.store.export import exported_turns
from gateway.store.forget.procedure import forget
from gateway.store.schedules import Schedule
from gateway.store.tables import facts, outcomes
from gateway.store.usage import Selection, report
from tests.fakes.model import Answer
from tests.gateway.desk import DM, ROOM, open_desk  # noqa: F401
from tests.gateway.turn.test_approvals import ALLOW, TOOLS, click, ordering
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

NAMES = {"stage:1": "bot"}


async def entries(desk, **search):
    return (await desk.services.database.run(lambda db: page._page(ActivityFilter(**search), None, {}, db)))["entries"]


async def opened(desk, entry):
    return await desk.services.database.run(lambda db: page._entry(entry["entry"], {}, db))


async def exported(desk, **selection):
    return [row async for row in exported_turns(desk.services.database, NAMES, Selection(**selection), full=True)]


async def test_a_timeline_has_every_step_and_the_export_has_the_same(open_desk, model, store_url, tmp_path):  # noqa: F811
    (tmp_path / "tools.py").write_text(TOOLS)
    add_secrets([secret := "a-secret-in-an-argument"])
    desk = await open_desk(
        {"type": "telegram", "token": "1:a", "allow_from": ["1", "2"], "approvers": ["2"]},
        tools={"python": {"order": f"{tmp_path}/tools.py:order"}},
        agents={"default": {"tools": ["order"], "tool_policy": {"*": "ask"}}},
        storage={"url": store_url},
        prices={model.config()["model"]: {"input_usd_per_mtok": 1000, "output_usd_per_mtok": 1000}},
    )
    cost = metrics.COST.labels("bot", "default")._value
    cost_before = cost.get()
    model.script = [ordering("tea"), ordering(secret), Answer(["Done."])]
    await desk.say("Order this", ROOM, id="asked", files=[desk.file("list.txt", b"tea")])
    await click(desk, ALLOW, ROOM, user="2")
    await desk.idle()
    await desk.services.ledger.flush()

    [entry] = await entries(desk, selection=Selection(user="1"))
    steps = (await opened(desk, entry))["timeline"]
    assert " ".join(each["step"] for each in steps) == "question wait files model tool model tool model answer writes"
    first, second = (each for each in steps if each["step"] == "tool")
    assert (first["arguments"], first["result"]) == ({"item": "tea"}, "ordered tea")
    assert [(each["decision"], each["approver"]) for each in (first, second)] == [("approved", "2")] * 2
    assert secret not in str(steps)
    assert (steps[2]["names"], steps[3]["input_tokens"], steps[-2]["text"][-5:]) == (["list.txt"], 10, "Done.")
    assert steps[-1]["calls"]["send"] == len(steps[-1]["messages"]) == len(desk.shown(ROOM))
    [turn] = await exported(desk)
    assert (turn["timeline"], turn["agent"], turn["model"]) == (steps, "default", model.config()["model"])

    [by_agent] = await desk.services.database.run(lambda db: report(db, "agent", Selection()))
    assert (by_agent["agent"], by_agent["calls"]) == ("default", 3)
    assert 0 < by_agent["cost_usd"] == pytest.approx(cost.get() - cost_before)
    await desk.crash()
    await forget(desk.services.database, list(NAMES), "2", print)
    assert {each.get("approver") for each in (await opened(desk, entry))["timeline"]} == {None}
    await desk.start()


@pytest.mark.parametrize("keep", [False, True], ids=["deleted", "kept for export"])
async def test_words_leave_the_page_with_a_deletion_with_new_and_with_retention(open_desk, model, keep):  # noqa: F811
    desk = await open_desk(storage={"keep_after_new": keep})
    model.respond = lambda body: Answer(status=400, error="zebra is too long")

    async def shown():
        return [("zebra" in str(await opened(desk, each))) for each in await entries(desk, outcome="failed")]

    await desk.ask("zebra", id="first")
    await desk.ask("zebra", id="second")
    assert await shown() == [True, True]
    await desk.intake.receive(Deletion(DM, ("first",)))
    assert await shown() == [True, False]
    await desk.ask("/new")
    assert await shown() == [False, False]
    assert "zebra" not in str(await entries(desk))
    await upkeep.prune(desk.services.database, 1e-9)
    assert await entries(desk) == []


async def test_disliked_answers_are_listed_and_a_persons_export_has_their_facts(open_desk):  # noqa: F811
    desk = await open_desk()
    for text in ("good", "bad"):
        await desk.ask(text, id=text)
    answer = max((row for row in (await desk.tables())["messages"] if not row["author"]), key=lambda row: row["job"])
    await desk.intake.receive(Reaction(Route(DM, reply_to=answer["id"], private=True), Sender("1"), "down"))
    assert [(each["text"], each["thumbs_down"]) for each in await entries(desk, feedback="down")] == [("bad", 1)]

    for person in "12":
        fact = {"bot": "stage:1", "chat": DM, "private": True, "author": person, "text": f"fact of {person}"}
        await desk.services.database.run(lambda db, fact=fact: db.execute(facts.insert(), fact))
        await desk.store.schedules.add(Schedule(DM, "", Sender(person), "UTC", text=f"plan of {person}"), 4e9, 1)
    rows = await exported(desk, user="1")
    assert [(row["state"], row["question"]) for row in rows[2:]] == [("fact", "fact of 1"), ("schedule", "plan of 1")]
    assert len({tuple(row) for row in rows}) == 1


async def test_a_timeline_names_what_the_model_was_told_beside_the_question(open_desk):  # noqa: F811
    desk = await open_desk()
    desk.channel.thread = [Earlier("before", "User2", "The ferry leaves at nine.", author_id="2")]
    await desk.ask("When?", ROOM, thread="7", id="asked")
    [entry] = await entries(desk)
    [step] = (each for each in (await opened(desk, entry))["timeline"] if each["step"] == "sources")
    assert step["sources"] == [{"kind": "message", "name": "before", "url": None}]


async def test_a_command_that_its_sender_may_not_give_is_refused(open_desk):  # noqa: F811
    desk = await open_desk({"type": "telegram", "token": "1:a", "allow_from": ["1", "2"], "admins": ["2"]})
    assert await desk.ask("/ban 3") == "Only an admin can do that."
    await desk.ask("/ban 3", ROOM, user="2")
    assert [(each["user"], each["outcome"], each["cause"]) for each in await entries(desk)] == [
        ("2", "answered", None),
        ("1", "refused", "its sender lacks the right to this use of ban"),
    ]


async def test_an_outcome_is_written_only_in_transactions_that_write_its_job(open_desk, monkeypatch):  # noqa: F811
    desk = await open_desk()
    database = desk.services.database
    attempt = database.attempt
    transactions = []

    def noting(work, **options):
        def noted(db):
            transactions.append(written := set())

            def note(db, statement, *rest):
                if statement.is_dml:
                    written.add(statement.table.name)

            event.listen(db, "before_execute", note)
            try:
                return work(db)
            finally:
                event.remove(db, "before_execute", note)

        return attempt(noted, **options)

    monkeypatch.setattr(database, "attempt", noting)
    await desk.ask()
    assert ["inbox" in written for written in transactions if "outcomes" in written] == [True, True]


async def test_pages_miss_nothing_and_a_raid_is_cut_back(open_desk, store_url, monkeypatch):  # noqa: F811
    database = (await open_desk(storage={"url": store_url})).services.database
    whose = {"bot": "stage:1", "kind": "message", "chat": "c"}
    rows = [
        whose
        | {"run": str(n), "person": f"%40{n % 2}", "received_at": 4e9 + n // 3, "outcome": "refused" if n else "failed"}
        | {"cause": "100% Rare" if n % 25 == 0 else "1000 rare"}
        for n in range(60)
    ]
    await database.run(lambda db: db.execute(outcomes.insert(), rows))
    monkeypatch.setattr(activity, "STRETCH", 7)

    def runs(db, search):
        found, after = activity.page_of(db, NAMES, search, size=4)
        while after:
            more, after = activity.page_of(db, NAMES, search, after, size=4)
            found += more
        return [int(row.run) for row in found]

    for search, expected in [
        (ActivityFilter(), range(59, -1, -1)),
        (ActivityFilter(cause="0% rare"), [50, 25, 0]),
        (ActivityFilter(Selection(user="@1", chat="c", since=4e9 + 1, before=4e9 + 3), "refused"), [7, 5, 3]),
        (ActivityFilter(Selection(channel="other")), []),
        (ActivityFilter(run="7"), [7]),
    ]:
        assert await database.run(lambda db, search=search: runs(db, search)) == list(expected)

    [kind] = (kind for kind in kinds.KINDS if kind.table is outcomes)
    await upkeep._expire(database, kind.retention[1]._replace(most=6), 0)
    assert await database.run(lambda db: runs(db, ActivityFilter())) == [59, 58, 57, 56, 55, 54, 0]
