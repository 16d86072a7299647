"""Stored markets. NumPy and Arrow are imported only by the methods that touch bars."""

from __future__ import annotations

import builtins
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.timeframe import bar_close, timeframe_label
from forven_core.store.column_files import ColumnFiles, read_current
from forven_core.store.database import Database
from forven_core.store.likenesses import Newcomers, withdraw
from forven_core.store.looks import Looks
from forven_core.store.market_info import MarketInfo, market_row, market_rows
from forven_core.store.names import check_name
from forven_core.store.seals import Seal, Seals
from forven_core.store.series import StoredSeries, is_read
from forven_core.store.sqlite import sqlite3

if TYPE_CHECKING:
    from forven_core.markets.bars import Market
    from forven_core.markets.jumps import JumpChoice
    from forven_core.store.quality import Quality


class _Ledger(NamedTuple):
    seal: Seal
    looks: int
    members: list[str]


class Markets:
    def __init__(
        self, database: Database, seals: Seals, looks: Looks, series: StoredSeries, folder: Path
    ) -> None:
        self._database = database
        self._seals = seals
        self._looks = looks
        self._series = series
        self._files = ColumnFiles(database, folder, "SELECT file, funding_file FROM markets")

    def add(self, market: Market, *, jumps: JumpChoice | None = None, replace: bool = False) -> MarketInfo:
        """Stores a market, or extends the one of its name, of which only an unfinished last bar can change.

        `jumps` decides any that could be a real move or a change of units. `replace` discards the stored bars.
        """
        return self.add_many([market], jumps=jumps, replace=replace)[0]

    def add_many(
        self,
        markets: Sequence[Market],
        *,
        jumps: JumpChoice | None = None,
        replace: bool = False,
        left_out: Mapping[str, tuple[int, int]] | None = None,
        note: Callable[[str], None] = lambda _: None,
        alongside: Callable[[], None] = lambda: None,
    ) -> builtins.list[MarketInfo]:
        """All of them or none. `left_out` has each one's counts of dropped and of repeated rows, for its record.

        `note` hears of what a person should know, and `alongside` writes in the same transaction.
        """
        from forven_core.markets.validation import check_market
        from forven_core.store.market_drafts import Choices, Draft

        names = [market.name for market in markets]
        for market in markets:
            check_name(market.name)
            check_market(market)
            if names.count(market.name) > 1:
                raise DataError(f"{market.name} is given twice. Add one, and then the other.")
        with self._files.drafting():
            while True:
                drafts = [
                    Draft(self._database, self._files, market, Choices(jumps, replace), note)
                    for market in markets
                ]
                closes = {draft.name: draft.closes for draft in drafts if draft.closes is not None}
                newcomers = Newcomers(self._database, closes)
                with self._files.transaction():
                    if all(draft.is_current() for draft in drafts):
                        for draft in drafts:
                            draft.save(*(left_out or {}).get(draft.name, (0, 0)))
                        newcomers.join()
                        alongside()
                        return self.list(names)

    def remove(self, name: str) -> None:
        """Undoes a mistaken import, and its pull on a shared seal. A market that has been used stays."""
        with self._files.transaction():
            row = market_row(self._database, name)
            has_strategies = self._database.row(
                "SELECT 1 FROM strategies, json_each(strategies.markets) WHERE json_each.value = ?", name
            )
            if row["fixed_seal"] is not None or has_strategies or is_read(self._database, name):
                raise DataError(
                    f"{name} cannot be removed: a fixed seal or a strategy rests on it. "
                    "To start afresh, set FORVEN_HOME to a new folder."
                )
            withdraw(self._database, name)
            self._database.write("DELETE FROM markets WHERE name = ?", name)

    def info(self, name: str) -> MarketInfo:
        return self.list([name])[0]

    def quality(self, name: str) -> Quality:
        from forven_core.store.quality import Quality

        return Quality.stored(market_row(self._database, name)["quality"])

    def names(self) -> builtins.list[str]:
        return [row["name"] for row in self._database.rows("SELECT name FROM markets ORDER BY name")]

    def generated(self) -> set[str]:
        return {row["name"] for row in self._database.rows("SELECT name FROM markets WHERE generated")}

    def list(self, names: Sequence[str] | None = None) -> builtins.list[MarketInfo]:
        """These markets, or by default all in order of name."""
        ledgers: dict[int, _Ledger] = {}
        with self._database.snapshot():
            rows = [market_row(self._database, name) for name in (self.names() if names is None else names)]
            for row in rows:
                if (number := row["ledger"]) not in ledgers:
                    members = self._database.rows("SELECT name FROM markets WHERE ledger = ?", number)
                    looks = self._looks.count([row["name"]])
                    ledgers[number] = _Ledger(
                        self._seals.of(number), looks, sorted(name for (name,) in members)
                    )
        return [_info(row, ledgers[row["ledger"]]) for row in rows]

    def load(self, name: str, until: int | None = None) -> Market:
        """The market as known at `until`, `spliced` at any change of units. By default, sealed bars are included.

        It is cut first, so that a later change of units leaves no trace in earlier prices.
        """
        from forven_core.markets.jumps import spliced

        market = self.as_written(name)
        return spliced(market if until is None else market.before(until))

    def as_written(self, name: str) -> Market:
        """All its bars, each in the units that it was traded in."""
        from forven_core.store.market_drafts import stored_market

        return read_current(lambda: market_row(self._database, name), partial(stored_market, self._files))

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
            return self.list([name, *info.shares_ledger_with])

    def _require_open_bars(self, market: sqlite3.Row, seal: Seal) -> None:
        if bar_close(market["first_time"], market["bar_seconds"]) <= seal.time:
            return
        info = self.info(market["name"])
        advice = f"Run `{info.reseal_command}`" if info.sealed_from == seal.time else "Search them apart"
        raise DataError(
            f"{info.name} has no open bars: it starts at {iso(info.first.timestamp)}, and the seal of "
            f"{seal.set_by} applies to it from {iso(seal.time)}. {advice}, or import earlier bars."
        )


def _info(row: sqlite3.Row, ledger: _Ledger) -> MarketInfo:
    columns = dict(row) | json.loads(row["quality"])
    return MarketInfo(
        **{name: value for name, value in columns.items() if name in MarketInfo.model_fields},
        rows=row["bar_count"],
        timeframe=timeframe_label(row["bar_seconds"]),
        first=json.loads(row["first_bar"]),
        sealed_from=ledger.seal.time,
        seal_fixed=ledger.seal.fixed,
        seal_set_by=ledger.seal.set_by,
        looks=ledger.looks,
        shares_ledger_with=[name for name in ledger.members if name != row["name"]],
    )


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
