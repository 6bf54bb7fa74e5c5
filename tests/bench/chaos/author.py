"""The model. Each attempt at an answer has its own words and length, so that a stale one shows."""

import base64
import json
import re

from tests.bench.chaos.audiences import check_request
from tests.bench.chaos.errands import Heard, file_out, files_in
from tests.fakes.model import Answer

BREAK_RATE = 0.15
LONG_RATE = 0.08
MAX_SCHEDULE_DELAY_S = 4
TOOLS = {
    "tool": "note",
    "approval": "guarded_note",
    "file out": "send_file",
    "schedule": "schedule_create",
    "steered": "note",
    "restricted tool": "restricted_note",
    "account": "tracker_whoami",
    "shared account": "tracker_whoami",
}
"""By the kind of errand."""
SIGN_IN = "tracker_sign_in"
SUCCESS = re.compile(r"noted \d+|The file \S+ is attached|Schedule \d+ is set")


class Author:
    def __init__(self, errands, dice):
        self._errands, self._dice = errands, dice
        self.calls = self.summaries = 0
        self.replies, self.broken = set(), set()
        """Each by its first errand: messages that wait together get one reply."""
        self._summarised = set()
        """The first word of each text that the history kept until a summary took its place."""

    def respond(self, body):
        self.calls += 1
        if not body.get("tools"):
            self.summaries += 1
            check_request(self._errands, body, [])
            self._summarised |= _first_words(body["messages"])
            return Answer(["People asked, and were answered."])
        messages = body["messages"]
        asked_at = max(index for index, message in enumerate(messages) if message["role"] == "user")
        errands, since = self._hear(messages[asked_at]["content"]), messages[asked_at + 1 :]
        check_request(self._errands, body, errands)
        for errand in errands:
            # A follow-up that finds its question still waiting is answered together with it.
            if errand.steers and errand.steers not in errands:
                _end_steered(errand.steers, _first_words(messages) | self._summarised)
        offered = [tool["function"]["name"] for tool in body["tools"]]
        position = sum(message["role"] == "assistant" for message in since)
        calls = [call for errand in errands if (call := self._call_for(errand, since, offered))]
        deltas = []
        for errand in errands:
            long = not calls and self._dice.random() < LONG_RATE
            text = self._errands.write(errand, self._dice.randint(*(20, 35) if long else (1, 4)), position)
            deltas += ["".join(text[start : start + 4]) for start in range(0, len(text), 4)]
            errand.complete = not calls
        first = errands[0].number if errands else None
        self.replies.add(first)
        if self._dice.random() < BREAK_RATE and first not in self.broken:
            self.broken.add(first)
            status = self._dice.choice((200, 200, 500))
            return Answer(deltas[: len(deltas) // 2], finish=None, delay_s=0.02, status=status)
        return Answer(deltas or ["I was asked something that nobody asked."], calls, delay_s=0.02)

    def _hear(self, content):
        """Notes what has reached the model, and gives the errands that the question holds."""
        blocks = [{"text": content}] if isinstance(content, str) else content
        text = "\n".join(block.get("text", "") for block in blocks)
        urls = [block["image_url"]["url"] for block in blocks if "image_url" in block]
        files = files_in(text, [base64.b64decode(url.partition(",")[2]) for url in urls])
        # Where the platform has given no name, the id stands for it.
        user = int(found[1]) if (found := re.search(r'\[From "(?:User ?|U|@user)(\d+)[":]', text)) else None
        errands = []
        for number, edited in re.findall(r"job(\d+)( reworded)?", text):
            errands.append(errand := self._errands.by_number[int(number)])
            errand.heard = Heard(user, bool(edited), files if errand.files_in else ())
        return errands

    def _call_for(self, errand, since, offered):
        """Only `send_file` is called again after an interruption, because the same file is attached only once."""
        if errand.kind not in TOOLS:
            return None
        if errand.kind == "account" and "tracker_whoami" not in json.dumps([each.get("tool_calls") for each in since]):
            return (SIGN_IN, {}) if SIGN_IN in offered else (TOOLS[errand.kind], self._arguments(errand))
        results = [str(message["content"]) for message in since if message["role"] == "tool"]
        errand.tool_succeeded = any(map(SUCCESS.search, results))
        if errand.occurrence:
            errand.occurrence.optional = not errand.tool_succeeded
        if errand.tool_succeeded or (results and errand.kind != "file out"):
            return None
        return TOOLS[errand.kind], self._arguments(errand)

    def _arguments(self, errand):
        if errand.kind == "file out":
            name, text = file_out(errand)
            return {"name": name, "content": text}
        if errand.kind == "steered":
            return {"errand": errand.number, "seconds": self._dice.uniform(0.2, 1.5)}
        if errand.kind != "schedule":
            return {"errand": errand.number}
        occurrence, when = errand.occurrence, {"in_s": self._dice.uniform(0.1, MAX_SCHEDULE_DELAY_S)}
        if occurrence.kind == "scheduled prompt":
            return when | {"prompt": f"job{occurrence.number}"}
        if not occurrence.complete:
            self._errands.write(occurrence, 1)
            occurrence.complete = True
        return when | {"text": " ".join(occurrence.words)}


def _first_words(messages):
    return set(re.findall(r"r\d+w0\b", json.dumps(messages)))


def _end_steered(errand, history):
    """Its follow-up is being answered. An answer to its tool's result counts only if the history has kept it."""
    if len(errand.texts) == 1 or (errand.texts[0][0] in history and errand.texts[1][0] not in history):
        del errand.texts[1:]
        errand.complete = errand.was_steered = True
