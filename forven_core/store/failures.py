"""What a failure of the disk or of SQLite means to a person."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forven_core.errors import WorkspaceError
from forven_core.store.sqlite import sqlite3

_INDEX_BYTES = 32_768  # by which the index of SQLite's log grows


def sqlite_code(error: Exception) -> int | None:
    return getattr(error, "sqlite_errorcode", None)


def unusable(home: Path, error: OSError | sqlite3.Error) -> WorkspaceError:
    code = sqlite_code(error)
    if _is_full(home, error):
        return WorkspaceError(f"The disk that holds {home} is full. Free some space, and try again.")
    if code == sqlite3.SQLITE_BUSY:
        return WorkspaceError(f"Another process keeps the workspace {home} locked. Try again, or end it.")
    damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    step = "Restore it from a backup" if damaged else "Check the disk and its permissions"
    return WorkspaceError(
        f"The workspace {home} cannot be used: {getattr(error, 'strerror', None) or error}. "
        f"{step}, or set FORVEN_HOME to another folder."
    )


def _is_full(home: Path, error: OSError | sqlite3.Error) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    if sqlite_code(error) == sqlite3.SQLITE_IOERR:  # which is all that it says with no room for that index
        return home.is_dir() and shutil.disk_usage(home).free < _INDEX_BYTES
    return sqlite_code(error) == sqlite3.SQLITE_FULL


@contextmanager
def explained(home: Path) -> Iterator[None]:
    """For code that writes files in the workspace."""
    try:
        yield
    except OSError as error:
        raise unusable(home, error) from error
