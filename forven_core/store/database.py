"""The connection, and its transactions.

Queries use sqlite3 directly. sqlite-utils imports pandas, which alone takes longer than a listing may,
so it is loaded only to create or upgrade the schema.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from forven_core.errors import DataError, WorkspaceError
from forven_core.store.migrations import MIGRATIONS, migrate

T = TypeVar("T")
_WAIT_SECONDS = 60


class Database:
    """Threads take turns on one connection. The first write makes the file; until then, reads are empty."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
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

    def with_files(self, read: Callable[[], T]) -> T:
        """Runs a read of rows and the files that they name."""
        try:
            return read()
        except DataError:
            # An import may have replaced a file since its row was read. None can during a transaction.
            with self.transaction():
                return read()

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self.snapshot():
            return self._connection.execute(sql, parameters).fetchall() if self._connection else []

    def row(self, sql: str, *parameters: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *parameters)), None)

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.row(sql, *parameters)
        return None if row is None else row[0]

    def write(self, sql: str, *parameters: object) -> None:
        with self.transaction():
            self.rows(sql, *parameters)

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
            if self._connection and self._connection.in_transaction:
                yield
                return
            try:
                if self._connection is None and (write or self._path.exists()):
                    self._connection = self._connect()
                if self._connection is None:
                    yield
                    return
                with self._connection as connection:
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
                raise
            except (sqlite3.DatabaseError, OSError) as error:
                raise WorkspaceError(
                    f"The store {self._path} cannot be used: {error}. "
                    "Check the disk and its permissions, or set FORVEN_HOME to another folder."
                ) from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                raise WorkspaceError(
                    f"The store {self._path} has format {version}, and this release reads up to "
                    f"{len(MIGRATIONS)}. Upgrade forven-actors, or set FORVEN_HOME to another folder."
                )
            if version < len(MIGRATIONS):
                migrate(connection, self._path.with_suffix(".lock"))
            connection.execute("PRAGMA foreign_keys = ON")
            # A look must survive a power cut, and REPLACE must not slip past the ledger's triggers.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA recursive_triggers = ON")
        except BaseException:
            connection.close()
            raise
        connection.row_factory = sqlite3.Row
        return connection
