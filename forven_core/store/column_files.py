"""Bars and series on disk. A file is never changed, and counts only once a committed row names it.

Files are written as drafts before the transaction that names them, so that a long import holds up no other writer.
A finished file is deleted only by the change that stopped naming it. That no row names a file proves nothing, since
the database may have been emptied, or restored from an older backup.
"""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakValueDictionary

from forven_core.clock import iso
from forven_core.errors import DamagedFileError, WorkspaceError
from forven_core.store.database import Database, explained, locked
from forven_core.store.sqlite import sqlite3

if TYPE_CHECKING:
    from forven_core.markets.bars import Bars, Series

Columns = TypeVar("Columns", "Bars", "Series")
T = TypeVar("T")
_TIMES = ("timestamp", "time", "known_at")
_DRAFT = ".draft"


class ColumnFiles:
    """`in_use` is a query for the names of the files that rows name."""

    def __init__(self, database: Database, folder: Path, in_use: str) -> None:
        self._database = database
        self._folder = folder
        self._in_use = in_use
        self._in_memory: WeakValueDictionary[str, Bars | Series] = WeakValueDictionary()
        self._unreadable: set[str] = set()  # never deleted, since the fault may pass or part may be saved

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """Surrounds `write` and `transaction`. Its lock tells the drafts from those that a crash left."""
        with explained(self._folder.parent):
            self._folder.mkdir(exist_ok=True)
            self._delete_drafts()
            try:
                with locked(self._folder, shared=True):
                    yield
            finally:
                self._delete_drafts()

    def write(self, columns: Bars | Series, label: str) -> str:
        """Returns the name for a row to hold, once the draft is safely on disk. The name starts with `label`."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        from forven_core.markets.arrow import from_numpy

        arrays = [
            from_numpy(values.astype("int64", copy=False), pa.int64())
            if name in _TIMES
            else from_numpy(values.astype(float, copy=False), pa.float64())
            for name, values in vars(columns).items()
        ]
        table = pa.Table.from_arrays(arrays, names=list(vars(columns)))
        name = f"{re.sub('[^A-Za-z0-9]', '_', label)}-{uuid.uuid4().hex}.parquet"
        with (self._folder / (name + _DRAFT)).open("wb") as file:
            pq.write_table(table, file, use_dictionary=False, write_page_checksum=True)
            file.flush()
            os.fsync(file.fileno())
        return name

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One that changes which files are named. Once it is kept or undone, those that lost are deleted."""
        with explained(self._folder.parent), self._database.transaction():
            before = self._named()
            yield
            after = self._named()
            self._database.afterwards(lambda: self._delete_unnamed(before ^ after))
            if added := after - before:
                with locked(self._folder, shared=True) as folder:
                    for name in added:
                        (self._folder / (name + _DRAFT)).rename(self._folder / name)
                    os.fsync(folder)

    def read(self, name: str, kind: type[Columns], label: str, rows: int) -> Columns:
        """Read-only, because whoever still holds this file's columns shares them."""
        if (held := self._in_memory.get(name)) is not None:
            return cast(Columns, held)
        if (read := self.on_disk(name, kind, rows)) is None:
            raise DamagedFileError(
                f"{label} cannot be read: {self._folder / name} is missing or damaged. "
                "Import or fetch it again under the same name, which keeps all that rests on it."
            )
        self._in_memory[name] = read
        return read

    def on_disk(self, name: str, kind: type[Columns], rows: int) -> Columns | None:
        """None if the file is missing or damaged, whatever is held in memory."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        from forven_core.markets.arrow import to_floats, to_ints

        columns: dict[str, Any] = {}
        with (
            suppress(OSError, LookupError, ValueError, pa.ArrowException),
            pq.ParquetFile(self._folder / name, page_checksum_verification=True) as file,
        ):
            table = file.read(use_threads=False)
            for field in fields(kind):
                chunks, is_time = table.column(field.name), field.name in _TIMES
                column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
                # The checksums cover the values, but not the footer that says how to read them.
                if len(column) != rows or column.type != (pa.int64() if is_time else pa.float64()):
                    break
                columns[field.name] = to_ints(column) if is_time else to_floats(column)
                columns[field.name].flags.writeable = False
            else:
                return kind(**columns)
        self._unreadable.add(name)
        return None

    def _named(self) -> set[str]:
        return {name for row in self._database.rows(self._in_use) for name in row if name}

    def _delete_unnamed(self, names: set[str]) -> None:
        with suppress(OSError, WorkspaceError):
            for name in names - self._named() - self._unreadable:
                (self._folder / name).unlink(missing_ok=True)

    def _delete_drafts(self) -> None:
        """While others write, the last of them does."""
        with suppress(OSError), locked(self._folder, wait=False):
            for path in self._folder.glob(f"*.parquet{_DRAFT}"):
                path.unlink()


def mended_note(row: sqlite3.Row, first_time: int, last_time: int) -> str:
    """For an import, spanning these times, that takes the place of the row's damaged file."""
    said = f"The file of {row['name']} was missing or damaged, and is now replaced."
    if first_time <= row["first_time"] and last_time >= row["last_time"]:
        return said
    return f"{said} It ran from {iso(row['first_time'])} to {iso(row['last_time'])}: import the rest too."


def read_current(find: Callable[[], sqlite3.Row], read: Callable[[sqlite3.Row], T]) -> T:
    """Reads the files that a row names, and starts again if an import has just replaced them."""
    row = find()
    while True:
        try:
            return read(row)
        except DamagedFileError:
            row, tried = find(), row
            if row == tried:
                raise
