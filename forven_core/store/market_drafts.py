"""Between a market and its row. A draft does all the slow work of an import before its transaction."""

import json
from collections.abc import Callable
from dataclasses import replace

from forven_core.markets.bars import COLUMNS, Bars, Floats, Market, Resolution, Series
from forven_core.markets.extension import extend
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import spliced
from forven_core.markets.likeness import daily_closes
from forven_core.markets.schedule import infer_days_per_year
from forven_core.store.column_files import ColumnFiles
from forven_core.store.database import Database
from forven_core.store.quality import Quality
from forven_core.store.seals import OPEN_PERCENT
from forven_core.store.sqlite import sqlite3


def stored_market(files: ColumnFiles, row: sqlite3.Row) -> Market:
    """With its prices as they were given."""
    return Market(
        row["name"],
        files.read(row["file"], Bars),
        row["bar_seconds"],
        row["days_per_year"],
        bool(row["generated"]),
        Instrument(row["instrument"]),
        files.read(row["funding_file"], Series) if row["funding_file"] else None,
        None if row["resolved_at"] is None else Resolution(row["resolved_at"], row["outcome"]),
        volume_in_ticks=bool(row["volume_in_ticks"]),
    )


class Draft:
    """A market joined to the stored one of its name, with its files written. `closes` is None if it adds nothing."""

    def __init__(
        self, database: Database, files: ColumnFiles, market: Market, note: Callable[[str], None]
    ) -> None:
        self._database, self.name = database, market.name
        self._basis = row = self._row()
        self.closes: Floats | None = None
        if row is not None:
            stored = stored_market(files, row)
            if (market := extend(stored, market, note)) is stored:
                return
            # Once searched, a market keeps its calendar, so that its figures on open bars can be reproduced.
            if row["fixed_seal"] is None and not market.generated and market.instrument != Instrument.BINARY:
                days = infer_days_per_year(market.bars.timestamp, market.bar_seconds)
                market = replace(market, days_per_year=days)
        self.closes = daily_closes(spliced(market))
        self._columns = _columns(files, market)

    def is_current(self) -> bool:
        """Whether nothing has changed the stored market since."""
        return self._row() == self._basis

    def save(self, dropped_rows: int, repeated_rows: int) -> None:
        if self.closes is None:
            return
        if self._basis is None:
            ledger = 1 + (self._database.value("SELECT max(ledger) FROM markets") or 0)
            self._database.insert("markets", name=self.name, ledger=ledger, dropped_rows=0, repeated_rows=0)
        self._database.write(
            f"UPDATE markets SET {', '.join(f'{column} = ?' for column in self._columns)}, "
            "dropped_rows = dropped_rows + ?, repeated_rows = repeated_rows + ? WHERE name = ?",
            *self._columns.values(),
            dropped_rows,
            repeated_rows,
            self.name,
        )

    def _row(self) -> sqlite3.Row | None:
        return self._database.row("SELECT * FROM markets WHERE name = ?", self.name)


def _columns(files: ColumnFiles, market: Market) -> dict[str, object]:
    times, resolution = market.bars.timestamp, market.resolution
    funding = market.funding if market.funding and len(market.funding.time) else None
    return {
        "file": files.write(market.bars),
        "bar_seconds": int(market.bar_seconds),
        "days_per_year": float(market.days_per_year),
        "generated": market.generated,
        "instrument": str(market.instrument),
        "volume_in_ticks": market.volume_in_ticks,
        "funding_file": funding and files.write(funding),
        "funding_events": len(funding.time) if funding else 0,
        "resolved_at": resolution and int(resolution.time),
        "outcome": resolution and float(resolution.outcome),
        "bar_count": len(times),
        "first_bar": json.dumps({name: getattr(market.bars, name)[0].item() for name in COLUMNS}),
        "first_time": int(times[0]),
        "last_time": int(times[-1]),
        "quality": json.dumps(Quality.of(market).model_dump()),
        "own_seal": int(times[len(times) * OPEN_PERCENT // 100]),
    }
