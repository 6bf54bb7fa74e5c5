"""Who may read what. The model's requests are too many to keep, so each is checked as it arrives."""

import json
import re
import time

from tests.bench.chaos.errands import ON_CALL

_TRACE = re.compile(r"\bjob(\d+)|\br(\d+)w0\b")
_TOOL_TRACE = re.compile(r"noted (\d+)|errand\W+(\d+)")


def check_request(errands, body, asked):
    """Notes on each errand that the request holds whether it should not. `asked` is empty for a summary."""
    text = json.dumps(body["messages"])
    by_number, reader = errands.by_number, asked[0] if asked else None
    held = [by_number[int(job)] if job else errands.owner(f"r{word}w0") for job, word in _TRACE.findall(text)]
    for errand in held:
        first = reader or held[0]
        if (errand.bot, errand.place) != (first.bot, first.place):
            errand.faults.add("text outside its audience")
        # Only its own author's next question cannot overtake a deletion on the way.
        if reader and reader.user == errand.user and errand.deleted_at and reader.asked_at > errand.deleted_at:
            errand.read_again_at = errand.read_again_at or time.monotonic()
            errand.faults.add("deleted text read")
    for result, argument in _TOOL_TRACE.findall(text):
        errand = by_number[int(result or argument)]
        # The summary of a private chat has only one reader.
        if (reader or errand.place.group) and not _may_read_call(reader and reader.user, errand):
            errand.faults.add("text outside its audience")
    questions = json.dumps([message for message in body["messages"] if message["role"] == "user"])
    for errand in held:
        if errand.steers and len(re.findall(rf"\bjob{errand.number}\b", questions)) > 1:
            errand.faults.add("follow-ups heard twice")


def _may_read_call(user, errand):
    """Its asker may read even a call that was refused, since that holds nothing but their own words."""
    if errand.kind == "restricted tool":
        return user in (*ON_CALL, errand.user)
    if errand.kind in ("account", "shared account"):
        return user == errand.user
    return True
