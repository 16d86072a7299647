"""Stored markets and universes. NumPy and Arrow are imported only by the methods that touch bars."""

from __future__ import annotations

import builtins
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from forven_core.clock import Clock, iso
from forven_core.errors import DataError
from forven_core.markets.timeframe import bar_close, timeframe_label
from forven_core.store.column_files import ColumnFiles, read_current
from forven_core.store.database import Database
from forven_core.store.likenesses import Newcomers, part_ledgers
from forven_core.store.looks import Looks
from forven_core.store.market_info import MarketInfo, is_universe, market_row, market_rows
from forven_core.store.rows import check_name
from forven_core.store.seals import Hedge, Seal, Seals
from forven_core.store.series import StoredSeries, is_read
from forven_core.store.sqlite import sqlite3
from forven_core.store.universes import enrol, member_rows, sum_up, universes_of

if TYPE_CHECKING:
    from forven_core.markets.bars import Ints, Market, MemberTerms
    from forven_core.markets.jumps import JumpChoice
    from forven_core.store.quality import Quality

FILES_IN_USE = (
    "SELECT file, funding_file FROM markets "
    "UNION ALL SELECT value ->> 0, NULL FROM markets, json_each(column_files)"
)


class _Ledger(NamedTuple):
    seal: Seal
    looks: int
    names: list[str]  # without the members of universes
    own_seal: int | None  # the earliest of its universes'


class Markets:
    def __init__(
        self,
        database: Database,
        seals: Seals,
        looks: Looks,
        series: StoredSeries,
        files: ColumnFiles,
        clock: Clock,
    ) -> None:
        self._database = database
        self._seals = seals
        self._looks = looks
        self._series = series
        self._files = files
        self._clock = clock

    def add(self, market: Market, *, jumps: JumpChoice | None = None, replace: bool = False) -> MarketInfo:
        """Stores a market, or extends the one of its name, of which only an unfinished last bar can change.

        `jumps` decides any that could be a real move or a change of units. `replace` discards the stored bars.
        """
        return self.add_many([market], jumps=jumps, replace=replace)[0]

    def add_universe(self, name: str, markets: Sequence[Market]) -> MarketInfo:
        """Stores each market as `name/its name`, unless it is so named, in the universe `name`, which may exist."""
        members = [replace(each, name=f"{name}/{each.name.removeprefix(f'{name}/')}") for each in markets]
        self.add_many(members, universe=name)
        return self.info(name)

    def add_many(
        self,
        markets: Sequence[Market],
        *,
        universe: str | None = None,
        jumps: JumpChoice | None = None,
        replace: bool = False,
        left_out: Mapping[str, tuple[int, int]] | None = None,
        note: Callable[[str], None] = lambda _: None,
        alongside: Callable[[], None] = lambda: None,
    ) -> builtins.list[MarketInfo]:
        """All of them or none. `left_out` has each one's counts of dropped and of repeated rows, for its record.

        They join `universe`, if that is given, less any with a jump in doubt. `note` hears of what a person
        should know, and `alongside` writes in the same transaction.
        """
        from forven_core.markets.validation import check_market
        from forven_core.store.market_drafts import Choices, Draft

        counts = Counter(market.name for market in markets)
        if universe is not None:
            check_name(universe, "universe")
            if not markets or universe in counts:
                raise DataError(f"{universe} needs members, each with a name of its own. Give at least one.")
        for market in markets:
            check_name(market.name)
            check_market(market)
            if counts[market.name] > 1:
                raise DataError(f"{market.name} is given twice. Add one, and then the other.")
        with self._files.drafting():
            while True:
                drafts = [
                    Draft(self._database, self._files, market, Choices(jumps, replace, universe), note)
                    for market in markets
                ]
                names = [draft.name for draft in drafts if draft.exists]
                if universe and not names:
                    raise DataError(
                        f"Each member of {universe} has a jump in doubt. Pass --jumps keep or splice."
                    )
                closes = {draft.name: draft.closes for draft in drafts if draft.closes is not None}
                newcomers = Newcomers(self._database, self._seals, closes, universe)
                stamps = {draft.name: draft.stamps for draft in drafts if draft.stamps is not None}
                own_seals = self._own_seals(names, stamps, universe)
                with self._files.transaction():
                    if all(draft.is_current() for draft in drafts):
                        for draft in drafts:
                            draft.save(*(left_out or {}).get(draft.name, (0, 0)))
                        if universe:
                            enrol(self._database, universe, names, self._clock.now())
                        for each in universes_of(self._database, names):
                            sum_up(self._database, each, own_seals.get(each))
                        newcomers.join()
                        alongside()
                        return self.list(names)

    def group(
        self, name: str, markets: Sequence[str], terms: Mapping[str, MemberTerms] | None = None
    ) -> MarketInfo:
        """Makes a universe of stored markets, or adds them to it. They keep their names, and take any `terms`."""
        check_name(name, "universe")
        members = self.members([row["name"] for row in market_rows(self._database, markets)])
        own_seals = self._own_seals(members, {}, name)
        with self._database.transaction():
            enrol(self._database, name, members, self._clock.now())
            self._database.write_many(
                "UPDATE markets SET terms = ? WHERE name = ?",
                [(json.dumps(own._asdict()), member) for member, own in (terms or {}).items()],
            )
            sum_up(self._database, name, own_seals[name])
            Newcomers(self._database, self._seals, {}, name).join()
            return self.info(name)

    def _own_seals(
        self, names: Sequence[str], stamps: Mapping[str, Ints], joined: str | None
    ) -> dict[str, int]:
        """Of the universe that these markets join, and of the others that hold one and still follow their dates."""
        stored = set(self.names())
        seals = {
            each: self._seals.of_dates([each], stamps)
            for each in universes_of(self._database, stamps)
            if each != joined and market_row(self._database, each)["fixed_seal"] is None
        }
        if joined:
            seals[joined] = self._seals.of_dates(
                [each for each in (joined, *names) if each in stored], stamps
            )
        return seals

    def remove(self, name: str) -> None:
        """Undoes a mistaken import, and its pull on a shared seal. A market that has been used stays.

        A universe goes with the members that are named after it and are in no other.
        """
        database = self._database
        with self._files.transaction():
            market_row(database, name)
            sql = "SELECT market FROM members GROUP BY market HAVING count(*) = 1 AND universe = ?"
            gone = [name, *(each for (each,) in database.rows(sql, name) if each.startswith(f"{name}/"))]
            holders = universes_of(database, [name])
            traded = {each for (each,) in database.rows("SELECT value FROM strategies, json_each(markets)")}
            for each in (*gone, *holders):
                is_fixed = market_row(database, each)["fixed_seal"] is not None
                if is_fixed or each in traded or is_read(database, each):
                    raise DataError(
                        f"{name} cannot be removed: a fixed seal or a strategy rests on "
                        f"{'it' if each == name else each}. To start afresh, set FORVEN_HOME to a new folder."
                    )
            database.write_many("DELETE FROM markets WHERE name = ?", [(each,) for each in gone])
            for each in holders:
                if self.members([each]):
                    sum_up(database, each, self._seals.of_dates([each], {}))
                else:
                    database.write("DELETE FROM markets WHERE name = ?", each)
            part_ledgers(database)

    def info(self, name: str) -> MarketInfo:
        return self.list([name])[0]

    def quality(self, name: str) -> Quality:
        from forven_core.store.quality import Quality

        each = {row["name"]: Quality.stored(row["quality"]) for row in member_rows(self._database, [name])}
        return each.get(name) or Quality.together(each)

    def names(self, *, members: bool = True) -> builtins.list[str]:
        """Of markets and universes. Without `members`, a universe's name stands for its members."""
        sql = "SELECT name FROM markets WHERE ? OR name NOT IN (SELECT market FROM members) ORDER BY name"
        return [row["name"] for row in self._database.rows(sql, members)]

    def universes(self) -> builtins.list[str]:
        return [
            name for (name,) in self._database.rows("SELECT name FROM markets WHERE file IS NULL ORDER BY 1")
        ]

    def members(self, names: Sequence[str]) -> builtins.list[str]:
        """These markets, each once, with a universe's members in its place in order of name."""
        return [row["name"] for row in member_rows(self._database, names)]

    def columns(self, name: str) -> tuple[str, ...]:
        """The further columns that the market has, or any member of the universe."""
        rows = member_rows(self._database, [name])
        return tuple(sorted({column for row in rows for column in json.loads(row["column_files"])}))

    def terms(self, names: Sequence[str]) -> dict[str, MemberTerms]:
        """What a members file said of each of these markets."""
        from forven_core.markets.bars import MemberTerms

        rows = member_rows(self._database, names)
        return {row["name"]: MemberTerms(**json.loads(row["terms"])) for row in rows}

    def added_at(self, universe: str) -> dict[str, int]:
        """By the clock, when each member was added that was not in its first import. Empty for a market."""
        sql = "SELECT market, added_at FROM members WHERE universe = ? AND added_at NOT NULL"
        return self._database.mapping(sql, universe)

    def generated(self) -> set[str]:
        """A universe is, if any member is."""
        return {row["name"] for row in self._database.rows("SELECT name FROM markets WHERE generated")}

    def list(self, names: Sequence[str] | None = None) -> builtins.list[MarketInfo]:
        """These markets and universes, or by default all in order of name."""
        ledgers: dict[int, _Ledger] = {}
        member_of = defaultdict(list)
        with self._database.snapshot():
            names = self.names() if names is None else names
            rows = [market_row(self._database, name) for name in names]
            sql = "SELECT market, universe FROM members WHERE market IN (SELECT value FROM json_each(?))"
            for member, universe in self._database.rows(f"{sql} ORDER BY universe", json.dumps(list(names))):
                member_of[member].append(universe)
            for row in rows:
                if row["ledger"] not in ledgers:
                    ledgers[row["ledger"]] = self._ledger(row)
        return [_info(row, ledgers[row["ledger"]], member_of[row["name"]]) for row in rows]

    def _ledger(self, market: sqlite3.Row) -> _Ledger:
        rows = self._database.rows(
            "SELECT name, file, own_seal FROM markets "
            "WHERE ledger = ? AND name NOT IN (SELECT market FROM members) ORDER BY name",
            market["ledger"],
        )
        return _Ledger(
            self._seals.of(market["ledger"]),
            self._looks.count([market["name"]]),
            [row["name"] for row in rows],
            min((row["own_seal"] for row in rows if is_universe(row)), default=None),
        )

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

        return read_current(partial(self._single_row, name), partial(stored_market, self._files))

    def _single_row(self, name: str) -> sqlite3.Row:
        if is_universe(row := market_row(self._database, name)):
            raise DataError(
                f"{name} is a universe, and this needs a single market. "
                f"Name one of its members, such as {self.members([name])[0]}."
            )
        return row

    def with_inputs(
        self, market: Market, others: Iterable[str] = (), series: Iterable[str] = (), until: int | None = None
    ) -> Market:
        """The market with these stored markets and series attached, as known at `until`.

        A universe among `others` stands for its members.
        """
        whole = replace(
            market,
            others={**market.others, **{name: self.load(name, until) for name in self.members(list(others))}},
            series={**market.series, **{name: self._series.load(name) for name in series}},
        )
        return whole if until is None else whole.before(until)

    def open_bars(self, name: str) -> Market:
        """The bars that closed by the seal, which this does not fix."""
        return self.load(name, self.open_until([name]))

    def seal(self, names: Sequence[str]) -> int:
        """The one date from which these markets and universes are sealed, when they are traded together."""
        with self._database.snapshot():
            return self._seals.together(names).time

    def last_seal(self, names: Sequence[str]) -> int:
        """From when all of them are sealed: their `seal`, or a later one that does not give way to it."""
        with self._database.snapshot():
            return self._seals.last(names)

    def open_until(self, names: Sequence[str]) -> int:
        """Their `seal`. Refused if it leaves a `Hedge` no bar, or all of the others none.

        It is fixed only if it opens bars that one of them had sealed, which can then never be sealed again.
        """
        with self._database.snapshot():
            seal, opens = self._seals.together(names), self._seals.would_open(names)
            hedges = {name for name in names if isinstance(name, Hedge)}
            rows = market_rows(self._database, names)
            shut = {
                row["name"] for row in rows if bar_close(row["first_time"], row["bar_seconds"]) > seal.time
            }
            if shut and (shut & hedges or len(shut) >= len(rows) - len(hedges)):
                _refuse_nothing_open(self.info(min(shut & hedges or shut)), seal)
        return self._seals.fix(names) if opens else seal.time

    def fix_seal(self, names: Sequence[str]) -> int:
        """Fixes their `seal` for a search, and returns it. If `open_until` refuses, nothing is fixed."""
        with self._database.transaction():
            self.open_until(names)
            return self._seals.fix(names)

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


def _info(row: sqlite3.Row, ledger: _Ledger, member_of: list[str]) -> MarketInfo:
    columns = dict(row) | json.loads(row["quality"])
    if ledger.own_seal is not None and not is_universe(row):
        columns["own_seal"] = ledger.own_seal
    return MarketInfo(
        **{name: value for name, value in columns.items() if name in MarketInfo.model_fields},
        rows=row["bar_count"],
        timeframe=timeframe_label(row["bar_seconds"]),
        first=json.loads(row["first_bar"]),
        sealed_from=ledger.seal.time,
        seal_fixed=ledger.seal.fixed,
        seal_set_by=ledger.seal.set_by,
        looks=ledger.looks,
        shares_ledger_with=[name for name in ledger.names if name != row["name"]],
        member_of=member_of,
    )


def _refuse_nothing_open(info: MarketInfo, seal: Seal) -> NoReturn:
    advice = f"Run `{info.reseal_command}`" if info.sealed_from == seal.time else "Search them apart"
    if info.own_seal <= info.first.timestamp:
        advice = "Test it as part of its universe"
    raise DataError(
        f"{info.name} has no open bars: it starts at {iso(info.first.timestamp)}, and the seal of "
        f"{seal.set_by} applies to it from {iso(seal.time)}. {advice}, or import earlier bars."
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
