"""The store's failures that waiting does not mend, and what a driver's error says."""

import ssl

TLS_REFUSED = "TLS"


class StoreRefused(Exception):
    """The store cannot be used as it is. The message says why, and what to do."""


class StoreDamaged(StoreRefused):
    """The database's own files are corrupt."""


class UnreadableRow(Exception):
    """One row does not hold what it should."""


class LeaseLost(Exception):
    """Another replica has taken over the bot."""


def cause_of(error: Exception) -> str:
    """Without the statement, and without the detail in which PostgreSQL quotes a row."""
    cause = getattr(error, "orig", None) or error
    return str(cause).partition("\n")[0] or ("no answer in time" if isinstance(cause, TimeoutError) else repr(cause))


def code_of(error: Exception) -> str:
    """SQLite's name for the error, PostgreSQL's SQLSTATE, or `TLS_REFUSED`."""
    cause = getattr(error, "orig", None) or error
    if isinstance(cause, ssl.SSLCertVerificationError) or "rejected SSL upgrade" in str(cause):
        return TLS_REFUSED
    return getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
