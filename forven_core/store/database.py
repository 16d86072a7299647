"""The connection, its transactions, and what a failure of the disk or of SQLite means to a person.

Queries use sqlite3 directly. sqlite-utils imports pandas, which alone takes longer than a listing may,
so it is loaded only to create or upgrade the schema.
"""

import errno
import fcntl
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from forven_core.errors import WorkspaceError
from forven_core.store.migrations import MIGRATIONS, migrate
from forven_core.store.sqlite import sqlite3

_WAIT_SECONDS = 60
_INDEX_BYTES = 32_768  # by which the index of SQLite's log grows


class Database:
    """Threads take turns on one connection. The first write makes the tables; until then, reads are empty."""

    def __init__(self, path: Path, durable: bool = True) -> None:
        self._path = path
        self._durable = durable
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._begun_by: int | None = None  # a thread
        self._afterwards: list[Callable[[], None]] = []
        with self.snapshot():
            pass  # Refuses a damaged or newer store now, before any work is done for it.

    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing, and the only writer from its first read. An inner one is part of the outer."""
        return self._begin(write=True)

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """A transaction that is always undone."""
        with self.transaction():
            self.write("SAVEPOINT rehearsal")
            try:
                yield
            finally:
                self.write("ROLLBACK TO rehearsal")

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads that all see one state, and block no other process."""
        return self._begin(write=False)

    def in_transaction(self) -> bool:
        """Whether this thread is inside a transaction or a snapshot."""
        return self._begun_by == threading.get_ident()

    def afterwards(self, action: Callable[[], None]) -> None:
        """Call it in a transaction. `action` runs once the outermost has been committed or undone."""
        self._afterwards.append(action)

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self.snapshot():
            return self._connection.execute(sql, parameters).fetchall() if self._connection else []

    def row(self, sql: str, *parameters: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *parameters)), None)

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.row(sql, *parameters)
        return None if row is None else row[0]

    def mapping(self, sql: str, *parameters: object) -> dict[Any, Any]:
        """The second column by the first."""
        return {row[0]: row[1] for row in self.rows(sql, *parameters)}

    def write(self, sql: str, *parameters: object) -> None:
        with self.transaction():
            self.rows(sql, *parameters)

    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            assert self._connection
            self._connection.executemany(sql, rows)

    def insert(self, table: str, **columns: object) -> None:
        marks = ", ".join("?" * len(columns))
        self.write(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *columns.values())

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _begin(self, write: bool) -> Iterator[None]:
        with self._lock:
            if self._begun_by and self._connection:
                # A full disk undoes the whole transaction. What follows must not commit as if it were all.
                if not self._connection.in_transaction:
                    raise sqlite3.OperationalError("a write failed, and its transaction was undone")
                yield
                return
            alone = False
            try:
                if self._connection is None:
                    alone = self._open(write)
                if self._connection is None:
                    yield
                    return
                with self._connection as connection:
                    self._begun_by = threading.get_ident()
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield
                    connection.execute("COMMIT")  # which fails, unlike `commit`, if it was undone
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
                raise
            except sqlite3.DatabaseError as error:
                raise unusable(self._path.parent, error) from error
            finally:
                self._begun_by = None
                if alone:
                    self.close()
                while self._afterwards:
                    self._afterwards.pop()()

    def _open(self, write: bool) -> bool:
        """Whether the connection shuts out other processes, and so must last for one transaction only."""
        try:
            if write or self._path.exists():
                self._connection = self._connect(write, "NORMAL")
        except OSError as error:
            raise unusable(self._path.parent, error) from error
        except sqlite3.OperationalError as error:
            if sqlite_code(error) != sqlite3.SQLITE_IOERR:
                raise
            # This keeps the log's index in memory, so that a full disk can still be read.
            with locked(self._path.parent):  # Two that asked at once would each wait for the other.
                self._connection = self._connect(write, "EXCLUSIVE")
            return True
        return False

    def _connect(self, write: bool, locking: str) -> sqlite3.Connection | None:
        connection = sqlite3.connect(self._path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            connection.execute(f"PRAGMA locking_mode = {locking}")
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                raise WorkspaceError(
                    f"The store {self._path} has format {version}, and this release reads up to "
                    f"{len(MIGRATIONS)}. Upgrade forven-actors, or set FORVEN_HOME to another folder."
                )
            if not version and not write:
                connection.close()
                return None
            if version < len(MIGRATIONS):
                migrate(connection, self._path.with_suffix(".lock"))
            connection.execute("PRAGMA foreign_keys = ON")
            # A look must survive a power cut, and REPLACE must not slip past the ledger's triggers.
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
            connection.execute("PRAGMA recursive_triggers = ON")
        except BaseException:
            connection.close()
            raise
        connection.row_factory = sqlite3.Row
        return connection


@contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[int]:
    """A lock that takes no room on the disk, and ends with its process. Gives the open folder.

    Raises BlockingIOError if it is taken and not waited for.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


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
