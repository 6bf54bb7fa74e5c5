"""What the chat shows of one reply, as far as the platform has acknowledged it. Only a screen changes that record.

A call that succeeds is recorded as it was made. A call that fails is never simply repeated: the record is corrected
for what the error says, and the next step is planned from it. A refusal also rules out the way of writing that met it,
so the reply falls back from a native draft or stream to edits, from markup to plain text, and from edits to new
messages.
"""

from dataclasses import dataclass, replace
from typing import Any

from channels.abilities import Native, ToolStatus
from channels.base import Channel, Content
from channels.errors import BadMarkup, ChannelError, Forbidden, Gone, NativeRefused, OutcomeUnknown, Refused, TooLong
from gateway.delivery.step import TextStep
from gateway.store.progress import Progress, SentFile, UnansweredSend

MAX_RESENDS = 5
"""If more messages than this vanish, something is deleting them on purpose."""
MAX_UNANSWERED = 20
REFUSALS = (BadMarkup, TooLong, NativeRefused, Refused, Forbidden)


@dataclass(slots=True)
class Stream:
    text: str | None
    """What was acknowledged, or None when that is not known."""
    expires_at: float = 0.0
    calls: int = 1
    """How many it has had."""


@dataclass(slots=True)
class SentMessage:
    id: str
    content: Content | None = None
    """What was acknowledged, or None when that is not known."""
    stream: Stream | None = None
    """Set while it is an open stream."""
    stop_refused: bool = False
    """It was a stream, and the platform refused to stop it."""


class Screen:
    def __init__(self, channel: Channel[Any], progress: Progress, native: Native | None) -> None:
        self.posted = [
            SentMessage(id, stream=Stream(None) if id in progress.streams else None) for id in progress.messages
        ]
        self.uploads = {upload.key: upload for upload in progress.uploads}
        self.sends = progress.sends
        self.send_in_doubt = progress.sending
        """A message may exist whose id never arrived."""
        self.unanswered = progress.unanswered
        self.looked_at = progress.looked_at
        self.idempotent_sends = channel.idempotent_sends
        self.native = native.way if native else None
        """The platform's own way of streaming, while this reply still uses it."""
        self.draft: Content | None = None
        """The native draft that is showing."""
        self.tools: dict[str, ToolStatus] = {}
        """What a native stream has been told about each tool call."""
        self.editable = True
        """Once edits are refused, a message that is wrong is deleted and sent anew."""
        self.stream_lost = False
        """A native stream ended without being stopped in good order."""
        self._native_lasts_s = native.lasts_s if native else 0.0
        self._draft_expires_at = 0.0
        self._refused_markup: set[tuple[int, bool]] = set()
        # Messages from before may have been deleted long ago, which says nothing about what happens to new ones.
        self._resends_left = MAX_RESENDS + len(self.posted)

    @property
    def progress(self) -> Progress:
        messages = tuple(posted.id for posted in self.posted)
        streams = tuple(posted.id for posted in self.posted if posted.stream)
        uploads = tuple(self.uploads.values())
        return Progress(
            messages,
            streams,
            self.sends,
            self.send_in_doubt,
            uploads,
            unanswered=self.unanswered,
            looked_at=self.looked_at,
        )

    def progress_during(self, step: TextStep) -> Progress:
        """What a restart must find if the process dies while this step creates a message."""
        return replace(self.progress, sending=True)

    @property
    def text_count(self) -> int:
        return len(self.posted)

    @property
    def message_count(self) -> int:
        return self.text_count + sum(upload.state == "sent" for upload in self.uploads.values())

    def takes_markup(self, index: int, *, final: bool) -> bool:
        """Markup that was refused while the reply was growing gets one more try when the text is final."""
        return (index, final) not in self._refused_markup

    def draft_expired(self, now: float) -> bool:
        return self.draft is not None and now >= self._draft_expires_at

    def deadline(self) -> float | None:
        """When a native draft or stream must be given up, if nothing happens before."""
        expiries = [posted.stream.expires_at for posted in self.posted if posted.stream]
        if self.draft and self.native:
            expiries.append(self._draft_expires_at)
        return min(expiries, default=None)

    def give_up_native(self) -> None:
        self.native = None

    def give_up_resending(self) -> None:
        self._resends_left = 0

    def doubt(self) -> None:
        """Somebody else may have written to the messages, so what they show is no longer known."""
        for posted in self.posted:
            posted.content = None

    def record_upload(self, upload: SentFile) -> None:
        self.uploads[upload.key] = upload

    def forget_upload(self, key: str) -> None:
        self.uploads.pop(key, None)

    def unanswered_with(self, send: UnansweredSend) -> tuple[UnansweredSend, ...]:
        """Past the bound the earliest are kept, because a look begins at their time."""
        return () if self.idempotent_sends else (*self.unanswered[: MAX_UNANSWERED - 1], send)

    def forget_unanswered(self) -> None:
        self.send_in_doubt = False
        self.unanswered = ()

    def found(self, send: UnansweredSend, message_ids: list[str]) -> None:
        """Records what a call in doubt has made. What those messages show is not known."""
        self.posted += [
            SentMessage(id, stream=Stream(None) if send.op == "start_stream" else None) for id in message_ids
        ]
        self.forget_unanswered()
        self.sends += 1

    def created(self, step: TextStep, message_id: str, now: float) -> None:
        if step.op == "start_stream":
            posted = SentMessage(message_id, stream=Stream(step.text, now + self._native_lasts_s))
        elif self.send_in_doubt and self.idempotent_sends:
            # A repeated nonce gives back the first message, with whatever text it had then.
            posted = SentMessage(message_id)
        else:
            posted = SentMessage(message_id, step.content)
        self.posted.append(posted)
        self.tools.update((tool.id, tool) for tool in step.tools)
        self.draft = None
        self.forget_unanswered()
        self.sends += 1

    def changed(self, step: TextStep, now: float) -> None:
        self.tools.update((tool.id, tool) for tool in step.tools)
        if step.op == "draft":
            self.draft = step.content
            self._draft_expires_at = now + self._native_lasts_s
            return
        posted = self.posted[step.index]
        if step.op == "edit":
            posted.content = step.content
        elif step.op == "delete":
            self._forget(step)
        elif step.op == "stop_stream":
            self._end_stream(posted, step.content)
        elif posted.stream:
            posted.stream.text = (posted.stream.text or "") + step.text
            posted.stream.calls += 1

    def failed(self, step: TextStep, error: ChannelError) -> None:
        """Raises `Forbidden` if the error means that the reply can never be shown."""
        if isinstance(error, Forbidden) and step.op in ("send", "edit"):
            raise error
        if step.op in ("send", "start_stream", "draft"):
            self._creation_failed(step, error)
        elif step.op == "delete":
            if isinstance(error, (Gone, *REFUSALS)):
                self._forget(step)
        elif isinstance(error, Gone):
            self._forget(step)
            self._resends_left -= 1
            if self._resends_left < 0:
                raise Forbidden("the reply's messages keep being deleted")
        elif step.op == "edit":
            self._edit_failed(step, error)
        else:
            self._stream_failed(step, error)

    def _creation_failed(self, step: TextStep, error: ChannelError) -> None:
        if isinstance(error, Gone):
            raise Forbidden(str(error))
        if isinstance(error, OutcomeUnknown) and step.op != "draft":
            self.send_in_doubt = True
        elif step.op == "send":
            if isinstance(error, BadMarkup | Refused):
                self._refuse_markup(step)
        elif isinstance(error, BadMarkup) and _has_markup(step):
            self._refuse_markup(step)
        elif isinstance(error, REFUSALS):
            self.native = None

    def _edit_failed(self, step: TextStep, error: ChannelError) -> None:
        posted = self.posted[step.index]
        if isinstance(error, OutcomeUnknown):
            posted.content = None
        elif isinstance(error, NativeRefused) and not posted.stop_refused:
            # The message is still an open stream, which has to be stopped first.
            posted.stream = Stream(None)
        elif isinstance(error, BadMarkup | Refused) and _has_markup(step):
            self._refuse_markup(step)
        elif isinstance(error, BadMarkup | Refused | NativeRefused):
            # The markup was not the cause, so the new message may have it again.
            self.editable = False
            self.native = None
            self._refused_markup.clear()

    def _stream_failed(self, step: TextStep, error: ChannelError) -> None:
        posted = self.posted[step.index]
        bare_stop = step.op == "stop_stream" and not step.text and not step.tools
        if isinstance(error, NativeRefused) or (bare_stop and isinstance(error, REFUSALS)):
            self.stream_lost = True
            posted.stop_refused = step.op == "stop_stream"
            self._end_stream(posted, None)
        elif isinstance(error, (OutcomeUnknown, *REFUSALS)):
            # An append is never repeated: the stream is stopped, and an edit puts the text right.
            posted.stream = Stream(None)

    def _refuse_markup(self, step: TextStep) -> None:
        # After a rich message, the ordinary markup has yet to be tried.
        if not (step.content and step.content.rich):
            self._refused_markup.add((step.index, step.final))

    def _end_stream(self, posted: SentMessage, content: Content | None) -> None:
        posted.stream = None
        posted.content = content
        if not content:
            self.native = None

    def _forget(self, step: TextStep) -> None:
        # Later messages move up a place and are rewritten, which keeps the text in order.
        del self.posted[step.index]


def _has_markup(step: TextStep) -> bool:
    return step.content is not None and step.content.text is not None
