"""Stored markets. NumPy and Arrow are imported only by the methods that touch bars."""

from __future__ import annotations

import builtins
import json
import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.timeframe import timeframe_label
from forven_core.store.database import Database
from forven_core.store.looks import Looks
from forven_core.store.market_info import MarketInfo, market_row, market_rows
from forven_core.store.seals import OPEN_PERCENT, Seal, Seals

if TYPE_CHECKING:
    from forven_core.markets.bars import Market

MAX_NAME_LENGTH = 100


def check_name(name: str) -> None:
    """A name is only ever a key: files are named by the store."""
    starts_well = name[:1].isalnum() or name[:1] == "^"
    if not (starts_well and name.isprintable() and name == name.strip() and len(name) <= MAX_NAME_LENGTH):
        raise DataError(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a market. Use up to {MAX_NAME_LENGTH} printable "
            "characters that start with a letter or a digit, such as BTC or BTC/USDT."
        )


class Markets:
    def __init__(self, database: Database, seals: Seals, looks: Looks, folder: Path) -> None:
        self._database = database
        self._seals = seals
        self._looks = looks
        self._folder = folder

    def add(self, market: Market) -> MarketInfo:
        """Stores a market, or extends the one of its name. Bars already stored are never changed."""
        from forven_core.markets.validation import check_bars

        check_name(market.name)
        check_bars(market)
        with self._database.transaction():
            row = self._database.row("SELECT * FROM markets WHERE name = ?", market.name)
            if row is None:
                ledger = 1 + (self._database.value("SELECT max(ledger) FROM markets") or 0)
                self._database.insert("markets", name=market.name, ledger=ledger, seal_fixed=False)
                self._write(market)
            else:
                self._extend(row, market)
            info = self.info(market.name)
        self._delete_unused_files()
        return info

    def remove(self, name: str) -> None:
        """Undoes a mistaken import, and its pull on a shared seal. A market that has been used stays."""
        with self._database.transaction():
            row = market_row(self._database, name)
            has_strategies = self._database.row(
                "SELECT 1 FROM strategies, json_each(strategies.markets) WHERE json_each.value = ?", name
            )
            if row["seal_fixed"] or has_strategies:
                raise DataError(
                    f"{name} cannot be removed: a search, a look or a strategy rests on it. "
                    "To start afresh, set FORVEN_HOME to a new folder."
                )
            self._seals.withdraw(name)
            self._database.write("DELETE FROM markets WHERE name = ?", name)
        self._delete_unused_files()

    def info(self, name: str) -> MarketInfo:
        with self._database.snapshot():
            row = market_row(self._database, name)
            seal = self._seals.of(row["ledger"])
            others = self._database.rows(
                "SELECT name FROM markets WHERE ledger = ? AND name != ? ORDER BY name", row["ledger"], name
            )
            return MarketInfo(
                name=name,
                rows=row["bar_count"],
                timeframe=timeframe_label(row["bar_seconds"]),
                bar_seconds=row["bar_seconds"],
                days_per_year=row["days_per_year"],
                first=json.loads(row["first_bar"]),
                last_time=row["last_time"],
                gaps=row["gaps"],
                sealed_from=seal.time,
                seal_fixed=seal.fixed,
                seal_set_by=seal.set_by,
                generated=row["generated"],
                looks=self._looks.count([name]),
                shares_ledger_with=[other["name"] for other in others],
            )

    def names(self) -> builtins.list[str]:
        return [row["name"] for row in self._database.rows("SELECT name FROM markets ORDER BY name")]

    def list(self) -> builtins.list[MarketInfo]:
        with self._database.snapshot():
            return [self.info(name) for name in self.names()]

    def load(self, name: str) -> Market:
        """Every bar, sealed ones included. Take a look before judging a strategy on them."""
        row = market_row(self._database, name)
        try:
            return self._read(row)
        except DataError:
            # An import may have replaced the file since the row was read. None can during a transaction.
            with self._database.transaction():
                return self._read(market_row(self._database, name))

    def open_bars(self, name: str) -> Market:
        """The bars that closed by the seal, which this does not fix."""
        with self._database.snapshot():
            row = market_row(self._database, name)
            seal = self._seals.of(row["ledger"])
        _require_open_bars(row, seal)
        return self.load(name).before(seal.time)

    def fix_seal(self, names: Sequence[str]) -> int:
        """Fixes these markets' seals for a search, and returns the earliest, at which to cut them all.

        If that would leave one of them no bars, it is refused and nothing is fixed.
        """
        with self._database.transaction():
            rows = market_rows(self._database, names)
            earliest = min(self._seals.of(row["ledger"]) for row in rows)
            for row in rows:
                _require_open_bars(row, earliest)
            return self._seals.fix([row["ledger"] for row in rows])

    def _read(self, row: sqlite3.Row) -> Market:
        from forven_core.markets.bars import Market
        from forven_core.store.bar_files import read_bars

        bars = read_bars(self._folder / row["file"])
        return Market(row["name"], bars, row["bar_seconds"], row["days_per_year"], bool(row["generated"]))

    def _extend(self, row: sqlite3.Row, new: Market) -> None:
        from forven_core.markets.extension import extend
        from forven_core.markets.schedule import infer_days_per_year

        stored = self._read(row)
        market = extend(stored, new)
        if market is stored:
            return
        # Once searched, a market keeps its calendar, so that its figures on open bars can be reproduced.
        if not row["seal_fixed"] and not market.generated:
            market = replace(
                market, days_per_year=infer_days_per_year(market.bars.timestamp, market.bar_seconds)
            )
        self._write(market)

    def _write(self, market: Market) -> None:
        from forven_core.markets.bars import COLUMNS
        from forven_core.markets.likeness import daily_closes
        from forven_core.markets.schedule import count_gaps
        from forven_core.store.bar_files import write_bars

        times = market.bars.timestamp
        columns = {
            "file": write_bars(self._folder, market.bars),
            "bar_seconds": int(market.bar_seconds),
            "days_per_year": float(market.days_per_year),
            "generated": market.generated,
            "bar_count": len(times),
            "first_bar": json.dumps({name: getattr(market.bars, name)[0].item() for name in COLUMNS}),
            "first_time": int(times[0]),
            "last_time": int(times[-1]),
            "gaps": count_gaps(times, market.bar_seconds, market.days_per_year),
            "daily_closes": daily_closes(market).tobytes(),
        }
        self._database.write(
            f"UPDATE markets SET {', '.join(f'{column} = ?' for column in columns)}, "
            "seal = CASE WHEN seal_fixed THEN seal ELSE ? END WHERE name = ?",
            *columns.values(),
            int(times[len(times) * OPEN_PERCENT // 100]),
            market.name,
        )
        self._seals.share(market.name)

    def _delete_unused_files(self) -> None:
        from forven_core.store.bar_files import delete_others

        # Files are written inside transactions, so holding one means that none is on its way in.
        with self._database.transaction():
            delete_others(
                self._folder, {row["file"] for row in self._database.rows("SELECT file FROM markets")}
            )


def _require_open_bars(market: sqlite3.Row, seal: Seal) -> None:
    if market["first_time"] + market["bar_seconds"] > seal.time:
        undo = "" if seal.fixed else f", or undo that import with `forven data remove {seal.set_by}`"
        raise DataError(
            f"{market['name']} has no open bars: it starts at {iso(market['first_time'])}, and the seal of "
            f"{seal.set_by} applies to it from {iso(seal.time)}. Import earlier bars{undo}."
        )
