"""Where each market's sealed bars begin.

Markets that are alike, or are members of one universe, carry one `ledger` number and one seal. Until a search, a
look or a person fixes it, that is the earliest own seal of its universes or, if it has none, of its markets. Those
follow their histories. Afterwards newcomers take the fixed one, and only a market that links two fixed ledgers
changes it, to the earlier.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from forven_core.store.column_files import ColumnFiles
from forven_core.store.database import Database
from forven_core.store.market_info import market_rows
from forven_core.store.universes import member_rows

if TYPE_CHECKING:
    from forven_core.markets.bars import Ints

OPEN_PERCENT = 65


def own_seal(dates: Ints) -> int:
    return int(dates[len(dates) * OPEN_PERCENT // 100])


class Hedge(str):
    """A hedge's name, among those of the markets traded. Its seal holds for them, but it joins no universe."""


class Seal(NamedTuple):
    time: int
    fixed: bool
    set_by: str
    of_universe: bool = False

    @property
    def is_free(self) -> bool:
        """Whether it would give way to that of an unnamed universe."""
        return not (self.fixed or self.of_universe)


class Seals:
    def __init__(self, database: Database, files: ColumnFiles) -> None:
        self._database = database
        self._files = files

    def of(self, ledger: int) -> Seal:
        (row,) = self._database.rows(
            "SELECT coalesce(fixed_seal, own_seal) AS seal, fixed_seal IS NOT NULL AS fixed, name, "
            "file IS NULL AS universe FROM markets WHERE ledger = ? "
            "ORDER BY fixed DESC, fixed OR universe DESC, seal, abs(own_seal - seal), universe DESC, name LIMIT 1",
            ledger,
        )
        return Seal(row["seal"], bool(row["fixed"]), row["name"], bool(row["universe"]))

    def by_ledger(self, names: Sequence[str]) -> dict[int, Seal]:
        return {each: self.of(each) for each in {row["ledger"] for row in market_rows(self._database, names)}}

    def together(self, names: Sequence[str]) -> Seal:
        """The earlier of the seal of the unnamed universe that these make, and that of any `Hedge`."""
        hedges = [name for name in names if isinstance(name, Hedge)]
        return min([self._of_members(_members(names)), *(self.by_ledger(hedges).values() if hedges else ())])

    def last(self, names: Sequence[str]) -> int:
        """The latest of their seals, as `fix` would leave them."""
        members = self.by_ledger(_members(names))
        kept = (
            seal for each, seal in self.by_ledger(names).items() if not (seal.is_free and each in members)
        )
        return max([self._of_members(_members(names)), *kept]).time

    def would_open(self, names: Sequence[str]) -> bool:
        """Whether one of them has bars sealed that are open in them `together`."""
        return min(self.by_ledger(names).values()).time < self.together(names).time

    def _of_members(self, names: Sequence[str]) -> Seal:
        """At the last 35% of their dates. One that is not free holds if it is earlier, or if none is free."""
        seals = self.by_ledger(names).values()
        if len({seal.time for seal in seals}) == 1 or not any(seal.is_free for seal in seals):
            return min(seals)
        theirs = Seal(self.of_dates(names, {}), False, "these markets together")
        return min([theirs, *(seal for seal in seals if not seal.is_free)])

    def of_dates(self, stored: Sequence[str], new: Mapping[str, Ints]) -> int:
        """Where the last 35% of these markets' dates begin. `new` has the stamps of those about to be stored."""
        from forven_core.markets.bars import Bars
        from forven_core.markets.schedule import all_dates

        held = [
            self._files.read(row["file"], Bars, row["name"], row["bar_count"]).timestamp
            for row in member_rows(self._database, stored)
            if row["name"] not in new
        ]
        return own_seal(all_dates([*held, *new.values()]))

    def fix(self, names: Sequence[str]) -> int:
        """Fixes their seals, the free ones at that of their unnamed universe, and returns that of them `together`."""
        with self._database.transaction():
            time, members = self._of_members(_members(names)).time, self.by_ledger(_members(names))
            self._database.write_many(
                "UPDATE markets SET fixed_seal = ? WHERE ledger = ? AND fixed_seal IS NULL",
                [
                    (time if seal.is_free and ledger in members else seal.time, ledger)
                    for ledger, seal in self.by_ledger(names).items()
                ],
            )
            return self.together(names).time

    def move(self, ledger: int, time: int) -> None:
        self._database.write("UPDATE markets SET fixed_seal = ? WHERE ledger = ?", time, ledger)


def _members(names: Sequence[str]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    return [name for name in names if not isinstance(name, Hedge)] or names
