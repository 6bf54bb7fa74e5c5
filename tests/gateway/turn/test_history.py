"""How the model's history is derived from the transcript."""

from channels.files import StoredFile
from gateway.store.records import History, Item, Summary, TurnRecord
from gateway.turn.history import items_for_model
from gateway.usage.estimates import estimate_tokens
from providers.messages import (
    AssistantMessage,
    ServerToolResult,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)

ANSWER = AssistantMessage([ThinkingContent("hm", {"signature": "s"}), TextContent("yes")], origin="vendor")


def add_turn(history, *, seeing=None, instructions="", image_bytes=0):
    """Appends a turn that was answered from the history `seeing`, by default this one."""
    number = max([history.summary.through, *(turn.id for turn in history.turns)]) + 1
    images = (StoredFile(str(number), "a.png", "image/png", image_bytes),) if image_bytes else ()
    items = {0: Item(UserMessage([TextContent("so?")]), images), 1: Item(ANSWER)}
    prefix = items_for_model(seeing or history, instructions)[1]
    history.turns.append(TurnRecord(number, number, "1", 0, sequence=number, prefix=prefix, items=items))


def signed(history, instructions=""):
    items, _ = items_for_model(history, instructions)
    return [bool(message.origin) for message, _ in items if isinstance(message, AssistantMessage)]


def test_signed_reasoning_is_sent_only_after_the_prefix_that_it_was_made_with():
    history = History()
    for _ in range(3):
        add_turn(history)
    assert (signed(history), signed(history, "another prompt")) == ([True] * 3, [False] * 3)
    summarised = History(Summary("gist", through=1), history.turns[1:])
    add_turn(summarised)
    assert signed(summarised) == [False, False, True]


def test_a_turn_that_ran_side_by_side_loses_its_signature_and_later_ones_keep_theirs():
    history = History()
    add_turn(history)
    add_turn(history, seeing=History())
    add_turn(history)
    assert signed(history) == [True, False, True]


def test_only_the_newest_images_are_sent_and_the_model_is_told_of_the_rest():
    history = History()
    for _ in range(4):
        add_turn(history, image_bytes=5_000_000)
    questions = items_for_model(history, "")[0][::2]
    assert [len(item.images) for item in questions] == [0, 0, 1, 1]
    assert ["no longer shown" in item.message.text for item in questions] == [True, True, False, False]


def test_search_results_count_toward_the_size():
    results = ServerToolResult("s1", {"content": "x" * 40_000})
    assert estimate_tokens([Item(AssistantMessage([results, TextContent("Found it.")]))]) > 10_000


def test_later_reasoning_that_may_retell_a_hidden_result_is_not_sent():
    call = AssistantMessage([ToolCall("c", "mail_read", {})], origin="model")
    result = ToolResultMessage("c", "mail_read", [TextContent("a raise")])
    history = History(turns=[TurnRecord(1, 1, "alice", 0, sequence=1, items={0: Item(call), 1: Item(result)})])
    retelling = Item(AssistantMessage([ThinkingContent("a raise"), TextContent("Yes.")], origin="model"))
    prefix = items_for_model(history, "")[1]
    history.turns.append(TurnRecord(2, 2, "alice", 0, sequence=2, prefix=prefix, items={0: retelling}))
    assert items_for_model(history, "")[0][-1].message.origin == "model"
    assert items_for_model(history, "", lambda turn, tool: False)[0][-1].message.origin == ""
