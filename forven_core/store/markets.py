"""Stored markets. NumPy and Arrow are imported only by the methods that touch bars."""

from __future__ import annotations

import builtins
import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_label
from forven_core.store.database import Database
from forven_core.store.looks import Looks
from forven_core.store.market_info import MarketInfo, market_row, market_rows
from forven_core.store.names import check_name
from forven_core.store.seals import OPEN_PERCENT, Seal, Seals
from forven_core.store.series import StoredSeries, is_read

if TYPE_CHECKING:
    from forven_core.markets.bars import Market
    from forven_core.store.quality import Quality


class Markets:
    def __init__(
        self, database: Database, seals: Seals, looks: Looks, series: StoredSeries, folder: Path
    ) -> None:
        self._database = database
        self._seals = seals
        self._looks = looks
        self._series = series
        self._folder = folder

    def add(self, market: Market) -> MarketInfo:
        """Stores a market, or extends the one of its name. Bars already stored are never changed."""
        return self.add_many([market])[0]

    def add_many(
        self, markets: Sequence[Market], *, dropped_rows: int = 0, repeated_rows: int = 0
    ) -> builtins.list[MarketInfo]:
        """All of them or none. The counts of rows left out of their source go on each one's record."""
        from forven_core.markets.validation import check_market

        for market in markets:
            check_name(market.name)
            check_market(market)
        with self._database.transaction():
            for market in markets:
                if self._add(market):
                    self._database.write(
                        "UPDATE markets SET dropped_rows = dropped_rows + ?, "
                        "repeated_rows = repeated_rows + ? WHERE name = ?",
                        dropped_rows,
                        repeated_rows,
                        market.name,
                    )
            infos = [self.info(market.name) for market in markets]
        self._delete_unused_files()
        return infos

    def remove(self, name: str) -> None:
        """Undoes a mistaken import, and its pull on a shared seal. A market that has been used stays."""
        with self._database.transaction():
            row = market_row(self._database, name)
            has_strategies = self._database.row(
                "SELECT 1 FROM strategies, json_each(strategies.markets) WHERE json_each.value = ?", name
            )
            if row["fixed_seal"] is not None or has_strategies or is_read(self._database, name):
                raise DataError(
                    f"{name} cannot be removed: a fixed seal or a strategy rests on it. "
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
            quality = json.loads(row["quality"])
            return MarketInfo(
                name=name,
                instrument=row["instrument"],
                rows=row["bar_count"],
                timeframe=timeframe_label(row["bar_seconds"]),
                bar_seconds=row["bar_seconds"],
                days_per_year=row["days_per_year"],
                first=json.loads(row["first_bar"]),
                last_time=row["last_time"],
                gaps=quality["gaps"],
                jumps=quality["jumps"],
                spliced_jumps=quality["spliced_jumps"],
                dropped_rows=row["dropped_rows"],
                repeated_rows=row["repeated_rows"],
                funding_coverage=quality["funding_coverage"],
                own_seal=row["own_seal"],
                funding_events=row["funding_events"],
                sealed_from=seal.time,
                seal_fixed=seal.fixed,
                seal_set_by=seal.set_by,
                generated=row["generated"],
                looks=self._looks.count([name]),
                shares_ledger_with=[other["name"] for other in others],
            )

    def quality(self, name: str) -> Quality:
        from forven_core.store.quality import Quality

        return Quality(**json.loads(market_row(self._database, name)["quality"]))

    def names(self) -> builtins.list[str]:
        return [row["name"] for row in self._database.rows("SELECT name FROM markets ORDER BY name")]

    def list(self) -> builtins.list[MarketInfo]:
        with self._database.snapshot():
            return [self.info(name) for name in self.names()]

    def load(self, name: str, until: int | None = None) -> Market:
        """The market as known at `until`, `spliced` at any break. By default, sealed bars are included.

        It is cut first, so that a later change of units leaves no trace in earlier prices.
        """
        from forven_core.markets.jumps import spliced

        market = self._database.with_files(lambda: self._read(market_row(self._database, name)))
        return spliced(market if until is None else market.before(until))

    def with_inputs(
        self, market: Market, others: Iterable[str] = (), series: Iterable[str] = (), until: int | None = None
    ) -> Market:
        """The market with these stored markets and series attached, as known at `until`."""
        whole = replace(
            market,
            others={**market.others, **{name: self.load(name, until) for name in others}},
            series={**market.series, **{name: self._series.load(name) for name in series}},
        )
        return whole if until is None else whole.before(until)

    def open_bars(self, name: str) -> Market:
        """The bars that closed by the seal, which this does not fix."""
        return self.load(name, self.open_until([name]))

    def open_until(self, names: Sequence[str]) -> int:
        """The earliest of these markets' seals. Refused if that leaves one of them no bars."""
        with self._database.snapshot():
            rows = market_rows(self._database, names)
            earliest = min(self._seals.of(row["ledger"]) for row in rows)
            for row in rows:
                self._require_open_bars(row, earliest)
            return earliest.time

    def fix_seal(self, names: Sequence[str]) -> int:
        """Fixes these markets' seals for a search, and returns the earliest, at which to cut them all.

        If that would leave one of them no bars, it is refused and nothing is fixed.
        """
        with self._database.transaction():
            self.open_until(names)
            return self._seals.fix([row["ledger"] for row in market_rows(self._database, names)])

    def reseal(
        self, name: str, since: int | None = None, *, dry_run: bool = False
    ) -> builtins.list[MarketInfo]:
        """Moves the seal of the market's ledger later, fixes it there, and returns the ledger's markets.

        By default it goes to the market's own seal or, if later, past every bar that was looked at, so that
        the count of looks starts afresh. At an earlier `since`, the looks that reached it still count.
        """
        with self._database.rehearsal() if dry_run else self._database.transaction():
            info = self.info(name)
            time = (
                max(info.own_seal, self._looks.seen_until(name) or info.own_seal) if since is None else since
            )
            if time > info.last_time:
                _refuse_nothing_sealed(info, since)
            if time < info.sealed_from and since is not None:
                raise DataError(
                    f"{name} is sealed from {iso(info.sealed_from)}, and bars that have been open cannot be "
                    "sealed again. Give a later date."
                )
            if time > info.sealed_from:
                self._seals.move(market_row(self._database, name)["ledger"], time)
            return [self.info(each) for each in (name, *info.shares_ledger_with)]

    def _require_open_bars(self, market: sqlite3.Row, seal: Seal) -> None:
        if market["first_time"] + market["bar_seconds"] <= seal.time:
            return
        info = self.info(market["name"])
        advice = f"Run `{info.reseal_command}`" if info.sealed_from == seal.time else "Search them apart"
        raise DataError(
            f"{info.name} has no open bars: it starts at {iso(info.first.timestamp)}, and the seal of "
            f"{seal.set_by} applies to it from {iso(seal.time)}. {advice}, or import earlier bars."
        )

    def _read(self, row: sqlite3.Row) -> Market:
        from forven_core.markets.bars import Bars, Market, Resolution, Series
        from forven_core.store.column_files import read_columns

        return Market(
            row["name"],
            read_columns(self._folder / row["file"], Bars),
            row["bar_seconds"],
            row["days_per_year"],
            bool(row["generated"]),
            Instrument(row["instrument"]),
            read_columns(self._folder / row["funding_file"], Series) if row["funding_file"] else None,
            None if row["resolved_at"] is None else Resolution(row["resolved_at"], row["outcome"]),
        )

    def _add(self, new: Market) -> bool:
        """Whether anything changed."""
        from forven_core.markets.extension import extend
        from forven_core.markets.schedule import infer_days_per_year

        row = self._database.row("SELECT * FROM markets WHERE name = ?", new.name)
        if row is None:
            ledger = 1 + (self._database.value("SELECT max(ledger) FROM markets") or 0)
            self._database.insert("markets", name=new.name, ledger=ledger, dropped_rows=0, repeated_rows=0)
            self._write(new)
            return True
        stored = self._read(row)
        market = extend(stored, new)
        if market is stored:
            return False
        # Once searched, a market keeps its calendar, so that its figures on open bars can be reproduced.
        if row["fixed_seal"] is None and not market.generated and market.instrument is not Instrument.BINARY:
            market = replace(
                market, days_per_year=infer_days_per_year(market.bars.timestamp, market.bar_seconds)
            )
        self._write(market)
        return True

    def _write(self, market: Market) -> None:
        from forven_core.markets.bars import COLUMNS
        from forven_core.markets.jumps import spliced
        from forven_core.markets.likeness import daily_closes
        from forven_core.store.column_files import write_columns
        from forven_core.store.quality import Quality

        times, resolution = market.bars.timestamp, market.resolution
        funding = market.funding if market.funding and len(market.funding.time) else None
        columns = {
            "file": write_columns(self._folder, market.bars),
            "bar_seconds": int(market.bar_seconds),
            "days_per_year": float(market.days_per_year),
            "generated": market.generated,
            "instrument": str(market.instrument),
            "funding_file": funding and write_columns(self._folder, funding),
            "funding_events": len(funding.time) if funding else 0,
            "resolved_at": resolution and int(resolution.time),
            "outcome": resolution and float(resolution.outcome),
            "bar_count": len(times),
            "first_bar": json.dumps({name: getattr(market.bars, name)[0].item() for name in COLUMNS}),
            "first_time": int(times[0]),
            "last_time": int(times[-1]),
            "quality": json.dumps(Quality.of(market).model_dump()),
            "own_seal": int(times[len(times) * OPEN_PERCENT // 100]),
            "daily_closes": daily_closes(spliced(market)).tobytes(),
        }
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self._database.write(
            f"UPDATE markets SET {assignments} WHERE name = ?", *columns.values(), market.name
        )
        self._seals.share(market.name)

    def _delete_unused_files(self) -> None:
        from forven_core.store.column_files import delete_others

        # Files are written inside transactions, so holding one means that none is on its way in.
        with self._database.transaction():
            rows = self._database.rows("SELECT file, funding_file FROM markets")
            delete_others(self._folder, {file for row in rows for file in row})


def _refuse_nothing_sealed(info: MarketInfo, since: int | None) -> NoReturn:
    last = iso(info.last_time)
    if since is not None:
        raise DataError(
            f"{info.name} ends at {last}, so {iso(since)} would seal nothing. Give an earlier date."
        )
    partly = (
        f", or run `{info.reseal_command}`, which keeps the looks" if info.own_seal > info.sealed_from else ""
    )
    raise DataError(f"{info.name} has been looked at up to its last bar, {last}. Import newer bars{partly}.")
