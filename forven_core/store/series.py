"""Stored outside series and calendars. NumPy and Arrow are imported only by the methods that touch values."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from pydantic import Field

from forven_core.errors import DataError, NotFoundError, did_you_mean
from forven_core.model import Model
from forven_core.store.column_files import ColumnFiles, mended_note, read_current
from forven_core.store.database import Database
from forven_core.store.market_info import Time
from forven_core.store.pushes import Pushes
from forven_core.store.rows import check_name
from forven_core.store.sqlite import sqlite3

if TYPE_CHECKING:
    from forven_core.markets.bars import Series

SeriesKind = Literal["values", "events"]


class SeriesInfo(Model):
    name: str
    kind: SeriesKind
    rows: int
    first_time: Time
    last_time: Time
    lag_seconds: int = Field(description="The median of known_at less time. Negative for a calendar.")


def is_read(database: Database, name: str) -> bool:
    """Whether a stored strategy quotes this name, and so may read the series or market that has it."""
    sql = "SELECT 1 FROM versions WHERE instr(source, ?) OR instr(source, ?)"
    return database.row(sql, f'"{name}"', f"'{name}'") is not None


class StoredSeries:
    def __init__(self, database: Database, folder: Path, pushes: Pushes) -> None:
        self._database, self._pushes = database, pushes
        self._files = ColumnFiles(database, folder, "SELECT file FROM series")

    def add(
        self,
        name: str,
        series: Series,
        kind: SeriesKind = "values",
        note: Callable[[str], None] = lambda _: None,
    ) -> SeriesInfo:
        """Stores a series, or extends the one of its name. Only its newest value can change, and `note` is told."""
        from forven_core.markets.validation import check_series

        check_name(name, "series")
        if kind not in get_args(SeriesKind):
            raise DataError(f"{kind!r} is not a kind of series. Give 'values' or 'events'.")
        check_series(name, series, foreseen=kind == "events")
        with self._files.drafting():
            while True:
                row = self._find(name)
                whole = series if row is None else self._extended(row, series, kind, note)
                columns = whole and self._columns(name, whole)
                with self._files.transaction():
                    if self._find(name) == row:
                        if columns:
                            self._database.write("DELETE FROM series WHERE name = ?", name)
                            self._database.insert("series", name=name, kind=kind, **columns)
                        return self.info(name)

    def remove(self, name: str) -> None:
        """Undoes a mistaken import. A series that a stored strategy may read stays."""
        with self._files.transaction():
            self._row(name)
            if is_read(self._database, name):
                raise DataError(
                    f"{name} cannot be removed: a stored strategy names it. Import under another name."
                )
            self._database.write("DELETE FROM series WHERE name = ?", name)

    def load(self, name: str) -> Series:
        """All of it. Cut it with `Series.before`."""
        from forven_core.markets.bars import Series
        from forven_core.markets.pushes import PUSHED

        if name.startswith(PUSHED):
            return self._pushes.series(name.removeprefix(PUSHED))
        return read_current(
            lambda: self._row(name), lambda row: self._files.read(row["file"], Series, name, row["rows"])
        )

    def info(self, name: str) -> SeriesInfo:
        row = self._row(name)
        return SeriesInfo(**{field: row[field] for field in SeriesInfo.model_fields})

    def names(self, kind: SeriesKind | None = None) -> builtins.list[str]:
        rows = self._database.rows(
            "SELECT name FROM series WHERE kind = coalesce(?, kind) ORDER BY name", kind
        )
        return [row["name"] for row in rows]

    def list(self) -> builtins.list[SeriesInfo]:
        with self._database.snapshot():
            return [self.info(name) for name in self.names()]

    def _find(self, name: str) -> sqlite3.Row | None:
        return self._database.row("SELECT * FROM series WHERE name = ?", name) if name.isprintable() else None

    def _row(self, name: str) -> sqlite3.Row:
        if (row := self._find(name)) is None:
            raise NotFoundError(
                f"There is no series {name[:100]!r}.{did_you_mean(name[:100], self.names())} Add one with "
                "`forven data import FILE --name NAME --series`, or a calendar with `--events`."
            )
        return row

    def _extended(
        self, row: sqlite3.Row, new: Series, kind: SeriesKind, note: Callable[[str], None]
    ) -> Series | None:
        """None if `new` adds nothing."""
        from forven_core.markets.bars import Series
        from forven_core.markets.calendars import extend_calendar
        from forven_core.markets.extension import extend_series, without_forming_value

        name, held = row["name"], row["kind"]
        if held != kind:
            raise DataError(f"{name} holds {held}, and these are {kind}. Import them under another name.")
        if (stored := self._files.on_disk(row["file"], Series, row["rows"])) is None:
            if (
                self._find(name) == row
            ):  # else another import has replaced the file, and this one starts again
                note(mended_note(row, int(new.time.min()), int(new.time.max())))
            return new
        if kind == "events":
            whole = extend_calendar(name, stored, new)
        else:
            whole = extend_series(name, *without_forming_value(stored, new, note))
        return None if whole is stored else whole

    def _columns(self, name: str, series: Series) -> dict[str, object]:
        import numpy as np

        return {
            "file": self._files.write(series, name),
            "rows": len(series.time),
            "first_time": int(series.time.min()),
            "last_time": int(series.time.max()),
            "lag_seconds": int(np.median(series.known_at - series.time)),
        }
