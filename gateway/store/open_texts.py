"""The newest text of each open message. Any replica replaces it, and the bot's owner shows it."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, exists, select

from channels.files import hash_of
from gateway.store.scope import BotScope
from gateway.store.tables import inbox, is_pending, open_texts

State = Literal["open", "final", "abandoned"]
"""`final` is the client's word. `abandoned` means that the gateway closed it."""

_THIS = open_texts.c.job == bindparam("entry")
_IS_OPEN = (open_texts.c.state == "open") & exists().where(inbox.c.id == open_texts.c.job, is_pending)
_CHANGE = open_texts.update().where(_THIS, _IS_OPEN).values(revision=open_texts.c.revision + 1)
_READ = select(*open_texts.c["content", "revision", "state"]).where(_THIS, open_texts.c.revision > bindparam("after"))


class OpenText(NamedTuple):
    text: str
    revision: int
    """Counts up from 1 with each change."""
    state: State


class OpenTexts:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    def add(self, db: Connection, job_id: int, text: str) -> None:
        db.execute(open_texts.insert(), {"job": job_id, "revision": 1, "state": "open"} | _content(text))

    async def replace(self, job_id: int, text: str | None, *, final: bool) -> bool:
        """With no `text` it keeps the one that it has. False if the message is closed, unless by this very change."""
        change = {"state": "final" if final else "open"} | ({} if text is None else _content(text))

        def work(db: Connection) -> bool:
            if db.execute(_CHANGE, {"entry": job_id} | change).rowcount:
                return True
            same = (open_texts.c[name] == value for name, value in change.items() if name != "content")
            return final and db.scalar(select(open_texts.c.job).where(_THIS, *same), {"entry": job_id}) is not None

        return await self._scope.run(work)

    async def read(self, job_id: int, *, after: int = 0) -> OpenText | None:
        """None if it has not changed since the revision `after`."""
        row = await self._scope.run(lambda db: db.execute(_READ, {"entry": job_id, "after": after}).first())
        return OpenText(row.content.decode(), row.revision, row.state) if row else None

    async def abandon(self, job_id: int, *, revision: int | None = None) -> None:
        """With a `revision`, only if nothing has come since that one."""
        change = _CHANGE if revision is None else _CHANGE.where(open_texts.c.revision == revision)
        await self._scope.run(lambda db: db.execute(change, {"entry": job_id, "state": "abandoned"}))

    async def forget_text(self, job_id: int) -> None:
        """For when the job holds the last text. The hash stays, to recognise a repeat of the last change."""
        emptied = open_texts.update().where(_THIS).values(content=b"")
        await self._scope.run(lambda db: db.execute(emptied, {"entry": job_id}))


def _content(text: str) -> dict[str, object]:
    # It is stored as bytes, because PostgreSQL takes no NUL in a text.
    content = text.encode(errors="replace")
    return {"content": content, "hash": hash_of(content)}
