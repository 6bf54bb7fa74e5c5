"""What is known of the person being forgotten, and how to tell that another's question holds their words."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from channels.inbound import Inbound
from gateway.job import Job, Question
from gateway.store.keys import key_part
from gateway.store.records import TurnRecord


@dataclass(slots=True)
class Traces:
    """It outlasts the rows from which it was gathered, so that a second pass can find what was written meanwhile."""

    person: str
    conversations: set[str] = field(default_factory=set)
    """Those whose history holds their words."""
    sources: set[tuple[str, str]] = field(default_factory=set)
    """Their messages, facts and posts, and the answers to them. Each is a chat's `key_part` and a turn's source."""
    private_chats: set[str] = field(default_factory=set)
    """Each as its `key_part`."""

    def any_in(self, chat: str, sources: Iterable[str]) -> bool:
        return any((chat, source) in self.sources for source in sources)

    def is_quoted_by(self, message: Inbound) -> bool:
        if not (quoted := message.quoted):
            return False
        return quoted.author_id == self.person or self.any_in(key_part(message.route.chat), [quoted.id])

    def were_read_by(self, record: TurnRecord, chat: str) -> bool:
        exchange = record.exchange
        if self.person in exchange.draws_on or self.any_in(chat, record.sources):
            return True
        return any(map(self.is_quoted_by, exchange.asked))

    def owns(self, job: Job) -> bool:
        return job.author.id == self.person or key_part(job.route.chat) in self.private_chats

    def without_quotes(self, messages: Iterable[Inbound]) -> tuple[Inbound, ...]:
        return tuple(replace(each, quoted=None) if self.is_quoted_by(each) else each for each in messages)

    def cleaned(self, job: Job) -> Job:
        """Somebody else's job, without what it quotes of the person."""
        return replace(job, messages=self.without_quotes(job.messages)) if isinstance(job, Question) else job
