"""Each feature once on Teams, through the real `draftwire run`."""

import asyncio
import json

import pytest

from channels.contract.peer import THREAD
from tests.channels.teams.test_adapter import picture
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Place
from tests.fakes.teams import OTHER_TENANT, TEAM
from tests.gateway.api.caller import Caller, clients
from tests.gateway.conftest import Scene
from tests.gateway.readiness import readiness
from tests.real.postgres import postgres, postgres_url  # noqa: F401

ENTRA_GROUP = OTHER_TENANT
SENDS_FILES = {"default": {"tools": ["send_file"]}}
NATIVE = {"native_streams": True}


@pytest.fixture
def begin(teams, launch):
    async def start(channel=None, **sections):
        quick = {"rate_limit": False, "draft_update_interval_ms": 30}
        return Scene(teams, await launch(teams, quick | (channel or {}), warm=True, **sections))

    return start


def asked(model):
    return json.dumps(model.requests[-1]["messages"])


async def half_way(scene, model, place=PRIVATE):
    """Gives the reply's deltas, the gate that lets the model go on, and the message that shows its first half."""
    gate = asyncio.Event()
    model.script = [Answer(deltas := [*prose(40), gate, *prose(40, first=40)], delay_s=0.002)]
    await scene.platform.say("go", place)
    return deltas, gate, await scene.sees("r1w38", place)


async def test_a_draft_grows_in_one_message_in_each_kind_of_chat(teams, model, begin):
    scene = await begin()
    for count, place in enumerate((PRIVATE, Place(3, group=True), THREAD), 1):
        deltas, gate, draft = await half_way(scene, model, place)
        assert list(draft.buttons) == ["Stop"]
        gate.set()
        await scene.finished(count)
        [shown] = teams.messages(place)
        assert (shown.id, shown.place, shown.buttons) == (draft.id, place, {})
        assert words(shown.text) == words(deltas)
    assert not teams.count(outcome="refused")


async def test_the_stop_button_a_command_and_a_repeated_request(teams, model, begin):
    scene = await begin()
    _, _, draft = await half_way(scene, model, THREAD)
    await teams.repeat(next(iter(teams.written)))
    await teams.click(draft, "Stop")
    await scene.sees("Stopped.", THREAD)
    await scene.sync(THREAD)
    assert (len(model.requests), model.hung_up) == (1, 1)
    scene.assert_closed()


async def test_an_entra_group_approves(teams, model, begin):
    teams.groups[ENTRA_GROUP] = {3}
    policy = {"current_time": {"policy": "ask", "approvers": ["role:leads"]}}
    scene = await begin({"roles": {"leads": [ENTRA_GROUP]}}, agents={"default": {"tool_policy": policy}})
    model.script = [Answer(calls=[("current_time", {})])]
    await teams.say("go", GROUP)
    request = await scene.sees("May I run current_time", GROUP)
    await teams.click(request, "Approve")
    await scene.sees("Only an approver can", GROUP)
    await teams.click(request, "Approve", user=3)
    await scene.finished()
    assert "Approved by User3" in teams.text(GROUP)
    scene.assert_closed()


async def test_whoever_is_hindered_by_the_missing_permission_for_groups_is_told(teams, model, begin):
    teams.permissions.remove(permission := "GroupMember.Read.All")
    leads, guarded, closed = ["role:leads"], Place(3, group=True), Place(4, group=True)
    chats = {
        teams.chat_id(GROUP): {"agent": "asking"},
        teams.chat_id(guarded): {"deny_from": leads},
        teams.chat_id(closed): {"allow_from": leads},
    }
    agents = {
        "default": {"tool_policy": {"current_time": {"allow_from": leads}}},
        "asking": {
            "provider": "main",
            "tools": ["current_time"],
            "tool_policy": {"current_time": {"policy": "ask", "approvers": leads}},
        },
    }
    channel = {"roles": {"leads": [ENTRA_GROUP]}, "chats": chats, "admins": leads}
    scene = await begin(channel, agents=agents, tools={"approval_timeout_s": 0.2})
    assert permission in await scene.ask("a tool is kept from me") and permission in asked(model)

    model.script = [Answer(calls=[("current_time", {})])]
    assert permission in await scene.ask("nobody can approve", GROUP)
    assert permission in model.requests[-1]["messages"][-1]["content"]

    for user, (text, place) in enumerate([("hello", guarded), ("hello", closed), ("!ban 9", Place(7))], 5):
        await teams.say(text, place, user=user)
        assert "Try again" not in (await scene.sees(permission, place)).text


async def test_a_quote_an_edit_feedback_and_a_deletion(teams, model, begin):
    scene = await begin()
    model.script = [Answer(["The first answer."]), Answer(["Because."]), Answer(["Since."])]
    await scene.ask("first")
    [first] = teams.messages()
    await teams.give_feedback(first, "dislike")
    assert scene.rows("SELECT value FROM feedback") == [("down",)]
    question = await teams.say("why so?", reply_to=first.id)
    await scene.finished(2)
    assert "In reply to" in asked(model)
    await teams.edit(question, "how come?")
    await scene.finished(3)
    assert [shown.text for shown in teams.messages()] == ["The first answer.", "Since."]
    assert scene.stored("how come?")
    await teams.take_back(question)
    await until(lambda: not scene.stored("how come?"))


async def test_files_pass_in_a_personal_chat_and_elsewhere_both_sides_are_told(teams, model, begin):
    scene = await begin(agents=SENDS_FILES)
    notes, sending = ("notes.txt", "text/plain", b"the ferry"), [("send_file", {"name": "a.csv", "content": "1,2"})]
    model.script = [Answer(calls=sending)]
    teams.fail("upload", "502")
    await scene.ask("read", file=notes)
    assert "the ferry" in asked(model)
    await until(lambda: ("a.csv", "text/csv", b"1,2") in [shown.file for shown in teams.messages()])

    model.script = [Answer(calls=sending)]
    text = await scene.ask("read", GROUP, file=notes)
    for told in (text, asked(model)):
        assert "file was not read: outside a personal chat" in told and "a.csv was not sent: outside a" in told
    await scene.ask("look", GROUP, file=("chart.png", "image/png", picture(64).content))
    assert "data:image/" in asked(model)


async def offered_file(scene, model):
    scene.platform.consents = False
    model.script = [Answer(calls=[("send_file", {"name": "a.csv", "content": "1,2"})])]
    await scene.ask("send it")
    [card] = scene.platform.open_offers()
    return card


async def test_one_click_on_a_files_card_outlasts_a_kill_and_a_failure_is_told(teams, model, begin):
    scene = await begin(agents=SENDS_FILES)
    card = await offered_file(scene, model)
    teams.fail("upload", "blocked")
    await teams.answer_consent(card)
    await scene.sees("a.csv was not sent: the upload failed.")

    teams.fail("upload", "hang")
    await teams.answer_consent(card)
    await teams.deliver(teams.delivered[-1] | {"id": "f:again"})
    assert scene.rows("SELECT count(*) FROM inbox WHERE job LIKE '%\"adapter\"%'") == [(1,)]
    assert not scene.stored("tempauth")
    await until(lambda: teams.count(outcome="hang"))
    await scene.daemon.kill()
    await scene.daemon.start(teams)
    await until(lambda: scene.rows("SELECT count(job) FROM inbox") == [(0,)])
    assert teams.screen[card.id].file == ("a.csv", "text/csv", b"1,2")
    assert "tempauth" not in scene.daemon.log


@pytest.mark.postgres
async def test_the_owner_uploads_what_a_standby_replica_was_asked_for(teams, model, begin, postgres_url):  # noqa: F811
    shared = {"agents": SENDS_FILES, "storage": {"url": postgres_url}}
    card = await offered_file(await begin(**shared), model)
    standby = (await begin(home="other", wait=False, **shared)).daemon
    await readiness(standby, 200)
    teams.webhooks = [url for url in teams.webhooks if url.startswith(f"{standby.url}/")]
    await teams.answer_consent(card)
    await until(lambda: teams.screen[card.id].file)
    assert "lease taken" not in standby.log


async def test_history_is_read_or_both_sides_learn_the_missing_permission(teams, model, begin):
    scene = await begin()
    for place in (THREAD, Place(3, group=True)):
        await teams.say("the ferry leaves at nine", place, user=3, mention=False)
        await scene.ask("when?", place)
        assert "the ferry leaves at nine" in asked(model)
    with_file = Place(2, group=True, thread=9)
    teams.written["9"] = teams.message("see this", with_file, user=3, mention=False)
    teams.shared_files["9"] = ["plan.docx"]
    text = await scene.ask("what is in it?", with_file)
    assert all("plan.docx was not read: outside a personal chat" in told for told in (text, asked(model)))
    teams.permissions.clear()
    text = await scene.ask("when?", Place(2, group=True, thread=8))
    assert "ChannelMessage.Read.Group" in text and "ChannelMessage.Read.Group" in asked(model)


async def test_sources_are_listed(teams, model, begin, tmp_path):
    (folder := tmp_path / "handbook").mkdir()
    (folder / "ferry.md").write_text("# Ferry\n\nThe ferry leaves at nine.")
    scene = await begin(knowledge={"handbook": {"path": str(folder)}}, agents={"default": {"knowledge": ["handbook"]}})
    model.script = [Answer(calls=[("knowledge_read", {"source": "ferry.md"})]), Answer(["At nine [1]."])]
    assert "ferry.md" in await scene.ask("when?")


async def test_the_api_and_schedules_reach_chats_under_their_rules(teams, model, begin):
    rules = {f"server:{TEAM}": {"instructions": "In the team."}, "direct": {"instructions": "In private."}}
    scene = await begin({"chats": rules}, api=clients(), agents={"default": {"tools": ["schedule_create"]}})
    model.script = [Answer(calls=[("schedule_create", {"text": "Time to go.", "in_s": 0.1})])]
    await scene.ask("remind me", THREAD)
    await until(lambda: teams.user_id(1) in teams.pings and "Time to go." in teams.messages(THREAD)[-1].text)
    caller = Caller(scene.daemon, teams)
    await caller.deliver(GROUP, thread="9", prompt="report")
    assert "In the team." in asked(model) and teams.text(Place(2, group=True, thread=9)) == "ok"
    await caller.deliver(Place(5), prompt="report")
    assert "In private." in asked(model)


@pytest.mark.parametrize("channel", [{}, NATIVE], ids=["edits", "native"])
async def test_a_killed_reply_goes_on_in_its_message(teams, model, begin, channel):
    scene = await begin(channel)
    deltas, gate, draft = await half_way(scene, model)
    await scene.sends_recorded()
    await scene.daemon.kill()
    gate.set()
    model.script = [Answer(deltas)]
    await scene.daemon.start(teams)
    await scene.finished()
    assert [(shown.id, words(shown.text)) for shown in teams.messages()] == [(draft.id, words(deltas))]
    scene.assert_closed()


async def test_a_native_stream_ends_expires_or_is_stopped(teams, model, begin):
    scene = await begin(NATIVE)
    model.script = [Answer(calls=[("current_time", {})]), Answer(deltas := prose(60), delay_s=0.005)]
    assert words(await scene.ask("go", Place(1))) == words(deltas)
    assert (teams.count(op="stop_stream"), teams.count(op="edit"), teams.count(outcome="refused")) == (1, 0, 0)

    deltas, gate, stream = await half_way(scene, model, Place(3))
    teams.streams[stream.id]["began"] -= teams.stream_lasts_s
    gate.set()
    await scene.finished(2)
    assert [(shown.id, words(shown.text)) for shown in teams.messages(Place(3))] == [(stream.id, words(deltas))]

    model.script = [Answer([*prose(40), gate := asyncio.Event(), *prose(40, first=40), asyncio.Event()])]
    await teams.say("go", Place(4))
    teams.press_stop(stream := await scene.sees("r1w38", Place(4)))
    calls_before = len(teams.calls)
    gate.set()
    await scene.finished(3)
    await until(lambda: model.hung_up)
    assert scene.rows("SELECT outcome FROM outcomes")[-1] == ("stopped",)
    assert teams.messages(Place(4)) == [stream]
    assert [call.outcome for call in teams.calls[calls_before:] if call.op != "typing"] == ["refused"]
    scene.assert_closed()
