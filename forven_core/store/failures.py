"""What a failure of the disk or of SQLite means to a person."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forven_core.errors import WorkspaceError

# SQLite gives these, and not SQLITE_FULL, when it has no room for the index of its log.
NO_ROOM_FOR_INDEX = (sqlite3.SQLITE_IOERR_SHMOPEN, sqlite3.SQLITE_IOERR_SHMSIZE)


def sqlite_code(error: Exception) -> int | None:
    return getattr(error, "sqlite_errorcode", None)


def unusable(home: Path, error: OSError | sqlite3.Error) -> WorkspaceError:
    code = sqlite_code(error)
    no_space = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if no_space or code in (sqlite3.SQLITE_FULL, *NO_ROOM_FOR_INDEX):
        return WorkspaceError(f"The disk that holds {home} is full. Free some space, and try again.")
    if code == sqlite3.SQLITE_BUSY:
        return WorkspaceError(f"Another process keeps the workspace {home} locked. Try again, or end it.")
    damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    step = "Restore it from a backup" if damaged else "Check the disk and its permissions"
    return WorkspaceError(
        f"The workspace {home} cannot be used: {getattr(error, 'strerror', None) or error}. "
        f"{step}, or set FORVEN_HOME to another folder."
    )


@contextmanager
def explained(home: Path) -> Iterator[None]:
    """For code that writes files in the workspace."""
    try:
        yield
    except OSError as error:
        raise unusable(home, error) from error
