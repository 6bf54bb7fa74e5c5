"""What is being erased, and how to tell that a question or a turn holds its words."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from channels.inbound import Inbound
from gateway.job import Command, Job, Question
from gateway.store.keys import key_part
from gateway.store.records import Source, TurnRecord


@dataclass(slots=True)
class Traces:
    """It outlasts the rows from which it was gathered, so that a second pass can find what was written meanwhile."""

    person: str | None
    """Who is being forgotten. None where only some messages are erased."""
    conversations: set[str] = field(default_factory=set)
    """Those whose history holds the words."""
    sources: set[tuple[str, str]] = field(default_factory=set)
    """Messages, facts and posts. Each is a chat's `key_part` and a source's `key`."""
    private_chats: set[str] = field(default_factory=set)
    """The person's, each as its `key_part`."""

    def includes(self, chat: str, source: Source) -> bool:
        return source.author == self.person or (chat, source.key) in self.sources

    def is_quoted_by(self, message: Inbound) -> bool:
        if not (quoted := message.quoted):
            return False
        return self.includes(key_part(message.route.identity), Source("quote", quoted.id, quoted.author_id))

    def were_read_by(self, record: TurnRecord, chat: str) -> bool:
        if any(self.includes(chat, source) for source in record.sources):
            return True
        return any(map(self.is_quoted_by, record.exchange.asked))

    def owns(self, job: Job) -> bool:
        return job.author.id == self.person or key_part(job.route.identity) in self.private_chats

    def without_quotes(self, messages: Iterable[Inbound]) -> tuple[Inbound, ...]:
        return tuple(replace(each, quoted=None) if self.is_quoted_by(each) else each for each in messages)

    def cleaned(self, job: Job) -> Job:
        """Somebody else's job, without what it quotes of the words."""
        if isinstance(job, Command):
            return replace(job, message=self.without_quotes([job.message])[0])
        return replace(job, messages=self.without_quotes(job.messages)) if isinstance(job, Question) else job
