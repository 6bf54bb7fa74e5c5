"""The store's failures that waiting does not mend, and what a driver's error says."""

import re
import ssl

WRONG_SETUP = "WRONG_SETUP"
"""Stands in as the code of a refused connection that has none of its own."""
# TLS errors have no code, and PgBouncer gives one code to lasting and passing faults alike.
_WRONG_SETUP_WORDS = re.compile("rejected SSL upgrade|authentication failed|no such database|unsupported startup")
_OUT_OF_TRANSACTION_IDS = "database is not accepting commands"


class StoreRefused(Exception):
    """The store cannot be used as it is. The message says why, and what to do."""


class StoreDamaged(StoreRefused):
    """The database's own files are corrupt."""


class WrongSecret(StoreRefused):
    """A value was encrypted under another `storage.secret`."""


class UnreadableRow(Exception):
    """One row does not hold what it should."""


class LeaseLost(Exception):
    """Another replica has taken over the bot."""


def cause_of(error: Exception) -> str:
    """Without the statement, and without the detail in which PostgreSQL quotes a row."""
    cause = getattr(error, "orig", None) or error
    return str(cause).partition("\n")[0] or ("no answer in time" if isinstance(cause, TimeoutError) else repr(cause))


def code_of(error: Exception) -> str:
    """SQLite's name for the error, PostgreSQL's SQLSTATE, or `WRONG_SETUP`."""
    cause = getattr(error, "orig", None) or error
    if isinstance(cause, ssl.SSLCertVerificationError) or _WRONG_SETUP_WORDS.search(cause_of(error)):
        return WRONG_SETUP
    if cause_of(error).startswith("Error binding parameter"):
        return "SQLITE_MISMATCH"  # Python's driver refuses a value of the wrong type itself, and gives no code.
    if _OUT_OF_TRANSACTION_IDS in cause_of(error):
        return ""  # Its SQLSTATE is that of a row that is too large, but it ends once the server has been vacuumed.
    return getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
