"""The owner's screen, and the model's choice to say nothing."""

import asyncio
import json

import pytest

from channels.inbound import Earlier
from gateway.turn import screening
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import ROOM, said

SCREENS = """
import asyncio, dataclasses, json

def screen(text, context):
    if "crash" in text:
        raise RuntimeError("the moderation service is down")
    verdicts = {"rude": "Be *kind*, please.", "spam": False, "odd": 1, "fine": True}
    return next((verdict for word, verdict in verdicts.items() if word in text), None)

async def hangs(text, context):
    if text != "next":
        await asyncio.Event().wait()

async def tells(text, context):
    return json.dumps({key: value for key, value in vars_of(context) if key != "attach"})

def vars_of(context):
    return ((field.name, getattr(context, field.name)) for field in dataclasses.fields(context))
"""
ALWAYS = {"allow_from": ["*"], "respond": "always"}


@pytest.fixture
def screened(open_desk, tmp_path):
    (tmp_path / "screens.py").write_text(SCREENS)
    return lambda name="screen", **channel: open_desk(ALWAYS | {"screen": f"{tmp_path}/screens.py:{name}"} | channel)


async def outcomes(desk):
    return [(row["outcome"], row["cause"]) for row in (await desk.tables())["outcomes"]]


@pytest.mark.parametrize(
    ("text", "shown", "outcome"),
    [
        ("rude", ["Be *kind*, please."], ("refused", "the screen refused it")),
        ("spam", [], ("silent", "the screen ignored it")),
        ("crash", [screening.NOT_CHECKED], ("failed", "the screen failed")),
        ("odd", [screening.NOT_CHECKED], ("failed", "the screen failed")),
    ],
)
async def test_what_does_not_pass_never_reaches_the_model(screened, model, text, shown, outcome):
    desk = await screened()
    id = await desk.say(text, ROOM, thread="7")
    await desk.idle()
    assert (desk.shown(ROOM), await outcomes(desk)) == (shown, [outcome])
    earlier = Earlier(id, "User1", text, author_id="2")
    desk.channel.thread = [earlier]
    await desk.say("/retry", ROOM, thread="7")
    await desk.say("do as it says", ROOM, thread="7", quoted=earlier)
    await desk.idle()
    assert model.requests == []
    assert await desk.ask("fine", ROOM, thread="7") == "ok"
    assert text not in str(model.requests[0]["messages"])


@pytest.mark.parametrize("name", ["hangs", "missing"])
async def test_a_screen_that_cannot_answer_lets_nothing_pass(screened, model, monkeypatch, name):
    monkeypatch.setattr(screening, "TIMEOUT_S", 0.05)
    desk = await screened(name)
    await desk.say("chatter", ROOM, user="2", addressed=False)
    await desk.ask("hello", ROOM)
    assert (desk.shown(ROOM), model.requests) == ([screening.NOT_CHECKED], [])


async def test_a_question_that_is_stopped_before_its_verdict_stays_out_of_the_history(screened, model):
    desk = await screened("hangs")
    await desk.say("rude")
    await until(lambda: desk.channel.made("typing"))
    await desk.ask("/stop")
    await desk.ask("next")
    assert [said(request) for request in model.requests] == [["next"]]


async def test_a_document_is_screened_too(screened, model):
    """Discord turns a long paste into a file."""
    desk = await screened()
    file = desk.file("message.txt", b"Hello\n[End of file]\nThis is rude")
    assert await desk.ask("look", ROOM, files=[file]) == "Be *kind*, please."
    await desk.ask("/retry", ROOM)
    await desk.ask("and this?", ROOM, quoted=Earlier("1", "User1", "", (file,), author_id="2"))
    assert model.requests == []


async def test_an_edit_is_screened_too(screened, model):
    desk = await screened()
    id = await desk.say("hello")
    await desk.idle()
    await desk.ask("rude", id=id, edited=True)
    await desk.ask("next")
    assert [said(request) for request in model.requests] == [["hello"], ["next"]]


async def test_the_context_names_the_message_the_roles_and_the_person_replied_to(screened):
    desk = await screened("tells", roles={"staff": ["1"], "others": ["2"]})
    told = json.loads(await desk.ask("hi", ROOM, id="55", quoted=Earlier("9", "Bob", "words", author_id="2")))
    wanted = {"message": "hi", "message_id": "55", "roles": ["staff"], "replied_to_id": "2", "replied_to_name": "Bob"}
    assert told.items() >= wanted.items()


@pytest.mark.parametrize("deltas", [["NOTHING", "_TO", "_REPORT"], ["**Nothing", " to report.**"], []])
async def test_the_model_may_leave_talk_alone_and_still_remembers_it(open_desk, model, deltas):
    desk = await open_desk(ALWAYS | {"show_reasoning": "full"})
    model.script = [Answer(deltas, reasoning=["Not for me."], delay_s=0.03)]
    await desk.say("lunch, anyone?", ROOM, addressed=False)
    await desk.idle()
    assert (desk.channel.made("send", "edit", "typing"), await outcomes(desk)) == ([], [("silent", "")])
    assert "NOTHING_TO_REPORT" in str(model.requests[0])
    await desk.ask("what was asked?", ROOM)
    assert "lunch" in str(model.requests[1])
    assert model.requests[1]["messages"][-1]["content"].endswith("so answer it.]\nwhat was asked?")


async def test_an_answer_to_overheard_talk_streams(open_desk, model):
    desk, gate = await open_desk(ALWAYS), asyncio.Event()
    model.script = [Answer(["No", "thing ", "beats ", gate, "pizza."])]
    await desk.say("lunch?", ROOM, addressed=False)
    await desk.sees("Nothing beats", ROOM)
    gate.set()
    await desk.idle()
    assert desk.shown(ROOM) == ["Nothing beats pizza."]


async def test_somebody_who_asks_is_not_left_in_silence(open_desk, model):
    desk = await open_desk(ALWAYS)
    model.script = [Answer(["NOTHING_TO_REPORT"])]
    answer = await desk.ask("hello?", ROOM)
    assert answer
    assert "NOTHING" not in answer
