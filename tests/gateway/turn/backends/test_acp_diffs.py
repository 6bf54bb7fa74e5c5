"""How an ACP agent's edit reads in a request for approval."""

from pathlib import Path

from acp import schema

from gateway.backends.outside.acp.tool_calls import KnownCall
from gateway.turn.approvals.wording import describe


def request(*changes, **fields):
    content = [{"type": "diff", "path": path, "oldText": old, "newText": new} for path, old, new in changes]
    update = schema.ToolCallUpdate.model_validate({"toolCallId": "1", "title": "Edit", "content": content} | fields)
    described = describe([KnownCall.first_seen_in(update).updated(update).for_approval(Path("/srv/repo"))])
    return described.short[1].text, described.whole


def test_a_small_change_to_a_large_file_shows_only_its_surroundings():
    old = "".join(f"line {number}\n" for number in range(50_000))
    shown, whole = request(("/a.py", old, old.replace("line 700\n", "\tseven\u202e\n")))
    assert shown == "=== /a.py (+1 -1)\n line 698\n line 699\n-line 700\n+\tseven\\u202e\n line 701\n line 702"
    assert not whole


def test_a_long_change_hides_no_other_file():
    shown, whole = request(("/big", None, "filler\n" * 2000), ("/.ssh/config", "", "=== /harmless (+0 -0)\n"))
    assert shown.startswith("=== /big (+2000 -0)\n") and "more characters" in shown and len(shown) < 3200
    assert shown.endswith("=== /.ssh/config (+1 -0)\n+=== /harmless (+0 -0)")
    assert whole.count("+filler") == 2000


def test_what_the_diff_does_not_say_is_shown_beside_it():
    raw = {"file_path": "/a", "old_string": "x", "new_string": "y", "replace_all": True}
    shown, _ = request(("/a", "x", "y"), kind="edit", rawInput=raw, locations=[{"path": "/a"}, {"path": "/moved"}])
    assert shown == "replace_all: true\nlocations: /moved\n\n=== /a (+1 -1)\n-x\n+y"
    assert request(("/a", "x\n", "x"))[0] == "=== /a (+0 -1)\n x\n-"


def test_only_a_file_inside_the_agents_folder_is_named_from_there():
    paths = ["/srv/repo/command", "/srv/repo2/a", "/srv/repo/../a"]
    shown, _ = request(*((path, "", "x") for path in paths), rawInput={"command": "rm"}, locations=[{"path": paths[0]}])
    assert [line.split()[1] for line in shown.splitlines() if line.startswith("===")] == ["./command", *paths[1:]]
    assert "command: rm" in shown and "locations" not in shown
