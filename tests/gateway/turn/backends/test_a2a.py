import asyncio
import base64
import re

import pytest

from gateway.backends.outside.a2a.wire import read_event
from gateway.backends.outside.consent import APPROVAL_PATTERN
from tests.conftest import only
from tests.gateway.api.caller import Caller, clients
from tests.gateway.readiness import reload
from tests.gateway.turn.backends.support import decide, doctor_says, photo

IDS = {"taskId": "t", "contextId": "c"}


def status(state, said=None):
    message = {"message": {"messageId": said, "role": "ROLE_AGENT", "parts": [{"text": said}]}} if said else {}
    return {"state": f"TASK_STATE_{state}"} | message


def task(state, said=None, *parts):
    artifacts = [{"artifactId": "a", "parts": list(parts)}] if parts else []
    return {"id": "t", "contextId": "c", "status": status(state, said), "artifacts": artifacts}


def opened():
    return {"result": {"task": task("SUBMITTED")}}


def changed(state, said=None):
    return {"result": {"statusUpdate": IDS | {"status": status(state, said)}}}


def artifact(*parts, **flags):
    return {"result": {"artifactUpdate": IDS | {"artifact": {"artifactId": "a", "parts": list(parts)}} | flags}}


@pytest.fixture
def config(remote):
    interface = {"url": f"{remote.url}/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    modes = ["text/plain", "image/*", "application/zip"]
    remote.card = {"supportedInterfaces": [interface], "capabilities": {"streaming": True}, "defaultInputModes": modes}
    return {"type": "a2a", "url": remote.url}


@only("telegram")
async def test_every_shape_of_answer_is_shown(meet, remote, config, platform):
    chat, gate = await meet(config), asyncio.Event()
    file = {"raw": base64.b64encode(b"a,b").decode(), "filename": "sums.csv", "mediaType": "text/csv"}
    link = {"url": f"{remote.url}/big.zip", "filename": "Archive"}
    remote.script = [
        [
            *(opened(), changed("WORKING", "Adding up"), gate, artifact({"text": "A first try"})),
            *(
                artifact({"text": "The sum"}),
                artifact({"text": " is 3."}, {"data": {"sum": 3}}, link, file, append=True),
            ),
            changed("COMPLETED", "The sum is 3."),
        ]
    ]
    await platform.say("Add")
    await chat.sees("Adding up")
    gate.set()
    await chat.finished()
    answer, sent = platform.messages()
    assert answer.text.split() == f'The sum is 3. {{ "sum": 3 }} Archive: {remote.url}/big.zip'.split()
    assert sent.file == ("sums.csv", "text/csv", b"a,b")

    bare = {"result": {"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Bare."}]}}}
    for script, expected in [
        ([bare], "Bare."),
        ([[opened(), changed("COMPLETED", "In the status.")]], "In the status."),
        ([[opened(), changed("WORKING", "On the way."), changed("COMPLETED")]], "On the way."),
        (
            [[opened(), artifact({"text": "Cut"})], {"result": task("COMPLETED", None, {"text": "Cut off."})}],
            "Cut off.",
        ),
        ([[opened(), changed("REJECTED", "raw trouble")]], "The agent declined to answer."),
    ]:
        remote.script = script
        await chat.ask("Again")
        assert platform.messages()[-1].text == expected
    assert remote.requests[1]["params"]["message"]["contextId"] == "c"
    assert "taskId" not in remote.requests[1]["params"]["message"]


@only("telegram")
async def test_it_gets_the_files_that_its_card_accepts_and_only_at_the_configured_host(meet, remote, config, platform):
    async with type(remote)() as other:
        remote.card["supportedInterfaces"][0]["url"] = f"{other.url}/rpc"
        chat = await meet(config | {"headers": {"X-Key": "k3y-f0r-agent"}})
        for file in (photo(), ("code.zip", "application/zip", b"PK\3\4 as it is"), ("a.txt", "text/plain", b"Inline")):
            remote.script = [[opened(), changed("COMPLETED", "Seen.")]]
            await chat.ask("Look", file=file)
    assert not other.requests and remote.paths[0] == "/rpc"
    assert (remote.headers[0]["X-Key"], remote.headers[0]["A2A-Version"]) == ("k3y-f0r-agent", "1.0")
    image, archive, plain = (request["params"]["message"] for request in remote.requests)
    assert image["metadata"]["draftwire/context"]["user_id"] == str(platform.user_id(1))
    assert image["parts"][1]["mediaType"].startswith("image/")
    assert base64.b64decode(archive["parts"][1]["raw"]) == b"PK\3\4 as it is"
    assert len(plain["parts"]) == 1 and "Inline" in plain["parts"][0]["text"]


@only("telegram")
async def test_an_answered_request_is_not_made_again_while_the_task_still_shows_it(meet, remote, config, platform):
    chat = await meet(config | {"approval_pattern": "^Darf ich"})
    asking = task("INPUT_REQUIRED", "Darf ich zahlen?")
    remote.script = [[{"result": {"task": asking}}], {"result": {"task": asking}}, {"result": asking}]
    remote.script.append({"result": task("COMPLETED", "Bezahlt.")})
    await platform.say("Zahle")
    await decide(platform, granted=True)
    await chat.sees("Bezahlt.")
    assert remote.requests[1]["params"]["message"]["parts"] == [{"text": "yes"}]


@only("telegram")
async def test_a_silent_task_is_cancelled_and_a_lost_one_is_not_sent_again(meet, remote, config, platform):
    chat = await meet(config | {"idle_timeout_s": 1.5})
    remote.script = [[opened(), asyncio.Event()], {"result": task("CANCELED")}]
    assert "stopped responding" in await chat.ask()

    await reload(chat.daemon, {"agents": {"outside": {"idle_timeout_s": 600}}})
    gone = {"error": {"code": -32001, "message": "Task not found"}}
    remote.script = [[opened(), artifact({"text": "So far."}), asyncio.Event()], gone, gone]
    await platform.say("Again")
    await chat.sees("So far.")
    await chat.sends_recorded()
    await chat.daemon.kill()
    await chat.daemon.start(platform)
    await chat.sees("So far.\n\nThe agent's answer broke off.")
    methods = [request["method"] for request in remote.requests]
    assert methods[:4] == ["SendStreamingMessage", "CancelTask", "SendStreamingMessage", "GetTask"]
    assert methods.count("SendStreamingMessage") == 2


async def test_doctor_says_when_the_card_offers_no_json_rpc(remote, config, tmp_path):
    remote.card["supportedInterfaces"][0]["protocolBinding"] = "GRPC"
    assert "offers no JSON-RPC" in (await doctor_says(config, tmp_path)).message


@pytest.mark.parametrize(
    ("question", "is_request"),
    [
        ("May I delete the file?", True),
        ("Do you approve a refund of $20?", True),
        ("Approve the refund?", True),
        ("Send it now (y/n)", True),
        ("This will delete 3 rows.\nProceed?", True),
        ("Which account shall I use?", False),
        ("Should I pay by card or by transfer?", False),
        ("May I have your order number?", False),
        ("Please confirm your address.", False),
    ],
)
def test_only_a_question_for_a_yes_or_a_no_is_a_request_for_approval(question, is_request):
    assert bool(re.search(APPROVAL_PATTERN, question)) == is_request


@only("telegram")
async def test_a_prompt_that_no_person_sent_is_not_taken_for_their_answer(meet, remote, config, platform):
    chat = await meet(config, api=clients())
    remote.script = [[opened(), changed("INPUT_REQUIRED", "Which one?")], [opened(), changed("COMPLETED", "Calm.")]]
    await chat.ask("Delete a server")
    await Caller(chat.daemon, platform).deliver(prompt="Report on all servers")
    message = remote.requests[-1]["params"]["message"]
    assert (message["contextId"], message.get("taskId", "")) == ("c", "")


def test_a_files_name_and_type_become_text():
    [file] = read_event({"message": {"parts": [{"raw": "QUJD", "filename": 2024, "mediaType": 1}]}}).said.files
    assert (file.name, file.media_type, file.content) == ("2024", "1", b"ABC")
