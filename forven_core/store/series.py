"""Stored outside series and calendars. NumPy and Arrow are imported only by the methods that touch values."""

from __future__ import annotations

import builtins
import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from pydantic import Field

from forven_core.errors import DataError, NotFoundError, did_you_mean
from forven_core.model import Model
from forven_core.store.database import Database
from forven_core.store.market_info import Time
from forven_core.store.names import check_name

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
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder

    def add(self, name: str, series: Series, kind: SeriesKind = "values") -> SeriesInfo:
        """Stores a series, or extends the one of its name. Values already stored are never changed."""
        from forven_core.markets.extension import extend_series
        from forven_core.markets.validation import check_series

        check_name(name, "series")
        if kind not in get_args(SeriesKind):
            raise DataError(f"{kind!r} is not a kind of series. Give 'values' or 'events'.")
        check_series(name, series, foreseen=kind == "events")
        with self._database.transaction():
            if name not in self.names():
                self._write(name, series, kind)
            elif (held := self.info(name).kind) != kind:
                raise DataError(f"{name} holds {held}, and these are {kind}. Import them under another name.")
            else:
                stored = self.load(name)
                if (longer := extend_series(name, stored, series)) is not stored:
                    self._write(name, longer, kind)
            info = self.info(name)
        self._delete_unused_files()
        return info

    def remove(self, name: str) -> None:
        """Undoes a mistaken import. A series that a stored strategy may read stays."""
        with self._database.transaction():
            self._row(name)
            if is_read(self._database, name):
                raise DataError(
                    f"{name} cannot be removed: a stored strategy names it. Import under another name."
                )
            self._database.write("DELETE FROM series WHERE name = ?", name)
        self._delete_unused_files()

    def load(self, name: str) -> Series:
        """All of it. Cut it with `Series.before`."""
        from forven_core.markets.bars import Series
        from forven_core.store.column_files import read_columns

        return self._database.with_files(lambda: read_columns(self._folder / self._row(name)["file"], Series))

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

    def _row(self, name: str) -> sqlite3.Row:
        row = self._database.row("SELECT * FROM series WHERE name = ?", name) if name.isprintable() else None
        if row is None:
            raise NotFoundError(
                f"There is no series {name[:100]!r}.{did_you_mean(name[:100], self.names())} Add one with "
                "`forven data import FILE --name NAME --series`, or a calendar with `--events`."
            )
        return row

    def _write(self, name: str, series: Series, kind: SeriesKind) -> None:
        import numpy as np

        from forven_core.store.column_files import write_columns

        self._database.write("DELETE FROM series WHERE name = ?", name)
        self._database.insert(
            "series",
            name=name,
            kind=kind,
            file=write_columns(self._folder, series),
            rows=len(series.time),
            first_time=int(series.time.min()),
            last_time=int(series.time.max()),
            lag_seconds=int(np.median(series.known_at - series.time)),
        )

    def _delete_unused_files(self) -> None:
        from forven_core.store.column_files import delete_others

        with self._database.transaction():
            delete_others(
                self._folder, {row["file"] for row in self._database.rows("SELECT file FROM series")}
            )
