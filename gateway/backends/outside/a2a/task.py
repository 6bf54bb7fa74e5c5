"""Follows the events of one A2A task, and keeps the output equal to what the task has said in this turn."""

from channels.files import hash_of
from config.language import sentence, tr
from config.payloads import Json
from gateway.backends.outside.a2a.wire import Event, Payload
from gateway.backends.outside.output import MAX_CHARS, Output

PROGRESS = sentence("the task")
WAITING = ("input-required", "auth-required")
ENDED = ("completed", "failed", "canceled", "rejected")


class TaskView:
    def __init__(self, output: Output, shown_before: Json) -> None:
        """`shown_before` is the `shown` of an earlier turn. A task that asks a question goes on in the next turn."""
        self.state = ""
        self.said = ""
        """The text that came with the latest state."""
        self._output = output
        self._earlier: dict[str, str] = dict(shown_before.get("artifacts", {}))
        self._files: set[str] = set(shown_before.get("files", ()))
        self._artifacts: dict[str, str] = {}
        self._progress: list[str] = []
        self._progress_chars = 0
        self._closing = ""
        self._stamp = self._answered = ""

    @property
    def is_running(self) -> bool:
        return self.state not in (*WAITING, *ENDED)

    @property
    def shown(self) -> Json:
        return {"artifacts": self._earlier | self._artifacts, "files": sorted(self._files)}

    def begin_new_message(self) -> Json:
        """What has been shown becomes earlier text, as that of an earlier turn is. Gives `shown`."""
        self._earlier = self._earlier | self._artifacts
        self._artifacts = {}
        self._progress.clear()
        return self.shown

    def mark_answered(self, stamp: str | None = None) -> None:
        """The task's question is about to be answered. For a moment, snapshots may still show it as open."""
        self.state = ""
        self._answered = stamp or self._stamp

    def read(self, event: Event) -> None:
        if event.is_snapshot and event.state in WAITING and self._answered and event.stamp == self._answered:
            return
        self._stamp = event.stamp or self._stamp
        for artifact in event.artifacts:
            before = self._artifacts.get(artifact.id, self._earlier.get(artifact.id, "")) if artifact.append else ""
            self._artifacts[artifact.id] = before + artifact.content.text
            self._attach(artifact.content)
        if event.state or event.said.text:
            self.state = event.state or self.state
            self.said = event.said.text
        self._attach(event.said)
        if self.is_running and event.said.text:
            self._keep_progress(event)
            self._output.show_progress(tr(PROGRESS), event.said.text)
        elif event.artifacts or not self.is_running:
            self._output.end_tool(tr(PROGRESS))
        self._show()

    def close_with(self, text: str, otherwise: str = "") -> None:
        """Adds the last message, unless it repeats the answer. Some agents' only answer is in their status messages."""
        answer = self._output.text
        if text.strip() not in answer:
            self._closing = text
        elif not answer and self._progress:
            # The pieces of a streamed text bring their own spaces, and whole messages do not.
            is_streamed = any(piece != piece.strip() for piece in self._progress)
            self._closing = ("" if is_streamed else "\n\n").join(self._progress)
        elif not text:
            self._closing = otherwise
        self._show()

    def _keep_progress(self, event: Event) -> None:
        is_repeated = event.is_snapshot and self._progress[-1:] == [event.said.text]
        if not is_repeated and self._progress_chars <= MAX_CHARS:
            self._progress.append(event.said.text)
            self._progress_chars += len(event.said.text)

    def _show(self) -> None:
        texts = [text.removeprefix(self._earlier.get(artifact, "")) for artifact, text in self._artifacts.items()]
        self._output.set_text("\n\n".join(filter(None, [*texts, self._closing])))

    def _attach(self, content: Payload) -> None:
        for file in content.files:
            # Every snapshot of the task holds all its files again.
            if (identity := f"{hash_of(file.content)}/{file.name}") not in self._files:
                self._files.add(identity)
                self._output.add_file(file.name, file.content, file.media_type)
