"""Bars and series on disk. A file is never changed, and counts only once a committed row names it.

Files are written before the transaction that names them, so that a long import holds up no other writer.
Meanwhile a shared lock on the folder keeps them from being swept away as a crash's leavings.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakValueDictionary

from forven_core.errors import WorkspaceError
from forven_core.store.database import Database
from forven_core.store.failures import explained
from forven_core.store.folder_lock import locked
from forven_core.store.sqlite import sqlite3

if TYPE_CHECKING:
    from forven_core.markets.bars import Bars, Series

Columns = TypeVar("Columns", "Bars", "Series")
T = TypeVar("T")
_TIMES = ("timestamp", "time", "known_at")


class ColumnFiles:
    """`in_use` is a query for the names of the files to keep."""

    def __init__(self, database: Database, folder: Path, in_use: str) -> None:
        self._database = database
        self._folder = folder
        self._in_use = in_use
        self._in_memory: WeakValueDictionary[str, Bars | Series] = WeakValueDictionary()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Surrounds the writing of files and the transaction that names them. No file vanishes meanwhile."""
        with explained(self._folder.parent):
            self._folder.mkdir(exist_ok=True)
            with self._database.transaction():
                pass  # Makes the tables while there is room. Without them nothing could be swept.
            self.sweep()
            try:
                with locked(self._folder, shared=True):
                    yield
            finally:
                self.sweep()

    def write(self, columns: Bars | Series) -> str:
        """Returns the new file's name, once it is safely on disk."""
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
        path = self._folder / f"{uuid.uuid4().hex}.parquet"
        try:
            with path.open("wb") as file, locked(self._folder, shared=True) as folder:
                pq.write_table(table, file, use_dictionary=False, write_page_checksum=True)
                file.flush()
                os.fsync(file.fileno())
                os.fsync(folder)
        except OSError:
            path.unlink(missing_ok=True)  # On a full disk, a sweep may itself need the room.
            raise
        return path.name

    def read(self, name: str, kind: type[Columns]) -> Columns:
        """Read-only, because whoever still holds this file's columns shares them."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        from forven_core.markets.arrow import to_floats, to_ints

        if (held := self._in_memory.get(name)) is not None:
            return cast(Columns, held)
        path = self._folder / name
        columns: dict[str, Any] = {}
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                for field in fields(kind):
                    column = file.read([field.name]).column(0).combine_chunks()
                    columns[field.name] = to_ints(column) if field.name in _TIMES else to_floats(column)
                    columns[field.name].flags.writeable = False
        except (OSError, pa.ArrowException) as error:
            raise WorkspaceError(f"{path} is missing or damaged. Restore the file from a backup.") from error
        self._in_memory[name] = read = kind(**columns)
        return read

    def sweep(self) -> None:
        """Deletes the files that were replaced or never named. While others write, the last of them does."""
        if self._database.in_transaction():
            return  # which may yet be undone, and name the old files again
        with suppress(OSError, WorkspaceError):
            if self._unused():
                # A transaction that is open may be about to name files, so it is waited for.
                with self._database.transaction(), locked(self._folder, wait=False):
                    unused = self._unused()
                for path in unused:
                    path.unlink(missing_ok=True)

    def _unused(self) -> list[Path]:
        used = {name for row in self._database.rows(self._in_use) for name in row}
        return [path for path in self._folder.glob(f"{'[0-9a-f]' * 32}.parquet") if path.name not in used]


def read_current(find: Callable[[], sqlite3.Row], read: Callable[[sqlite3.Row], T]) -> T:
    """Reads the files that a row names, and starts again if an import has just replaced them."""
    row = find()
    while True:
        try:
            return read(row)
        except WorkspaceError:
            row, tried = find(), row
            if row == tried:
                raise
