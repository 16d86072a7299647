"""Which markets are alike, and which carry one `ledger` number.

Markets that are alike share a ledger, and so do a universe's members. But a chance likeness must not tie a whole
universe to another's seal, as a fund and a future on one index would. Such a pair is kept with `shared` unset:
the looks at either count for the other, and that is all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from forven_core.store.database import Database
from forven_core.store.seals import Seals

if TYPE_CHECKING:
    from forven_core.markets.bars import Floats
    from forven_core.markets.likeness import Likeness

_READ_AT_ONCE = 500


class Newcomers:
    """New or extended markets, by their `daily_closes`. Making this does the comparing, outside any lock.

    The members of one `universe` share a ledger in any case, and so are not compared.
    """

    def __init__(
        self, database: Database, seals: Seals, closes: Mapping[str, Floats], universe: str | None = None
    ) -> None:
        from forven_core.markets.likeness import likenesses

        self._database, self._seals, self._closes = database, seals, closes
        self._fellow = universe or (next(iter(closes)) if len(closes) == 1 else None)
        self._found = [] if universe else likenesses(closes, closes)
        self._compared: dict[str, str] = {}  # each stored market's file
        self._compare_with_stored()

    def join(self) -> None:
        """Settles their ledgers. Call it in the transaction that stores them, and their universe."""
        database = self._database
        self._compare_with_stored()
        database.write_many(
            "REPLACE INTO daily_closes VALUES (?, ?)",
            ((name, own.tobytes()) for name, own in self._closes.items()),
        )
        ledgers = _merge(database, database.rows("SELECT universe, market FROM members"))
        known = {frozenset(row) for row in database.rows("SELECT first, second FROM likenesses")}
        between: defaultdict[tuple[int, int], list[Likeness]] = defaultdict(list)
        for each in self._found:
            if each.second in ledgers and frozenset(each[:2]) not in known:
                between[ledgers[each.first], ledgers[each.second]].append(each)
        if not between:
            return
        sql = "SELECT ledger, max(member_count) FROM markets WHERE file IS NULL GROUP BY ledger"
        sizes = database.mapping(sql)
        copied = len({each.first for each in self._found if each.is_copy})
        rows = []
        for pair, found in between.items():
            ours, theirs = (_Side(ledger, sizes.get(ledger, 0)) for ledger in pair)
            shared = self._is_shared(ours, theirs, found, copied)
            rows += [(each.first, each.second, shared) for each in found]
        database.write_many("INSERT OR IGNORE INTO likenesses VALUES (?, ?, ?)", rows)
        _merge(database, [(first, second) for first, second, shared in rows if shared])

    def _is_shared(self, ours: _Side, theirs: _Side, found: list[Likeness], copied: int) -> bool:
        """`copied` of the newcomers are copies of a stored market."""
        if ours == theirs or not (ours.members or theirs.members):
            return True
        has_copy = any(each.is_copy for each in found)
        if ours.members and theirs.members:
            alike = min(len({each.first for each in found}), len({each.second for each in found}))
            return has_copy or 2 * alike >= min(ours.members, theirs.members)
        universe, single = (ours, theirs) if ours.members else (theirs, ours)
        seal = self._seals.of(single.ledger)
        # One share that was searched up to last year must not open the sealed years of all the others.
        would_open = seal.fixed and seal.time > self._seals.of(universe.ledger).time
        return has_copy and (not would_open or 2 * copied >= universe.members)

    def _compare_with_stored(self) -> None:
        """A second call compares only what was imported since the first."""
        import numpy as np

        from forven_core.markets.likeness import likenesses

        if not self._closes:
            return
        stored = self._database.mapping(
            "SELECT name, file FROM markets WHERE file NOT NULL AND name NOT IN (SELECT market FROM members "
            "WHERE universe = ?1 OR universe IN (SELECT universe FROM members WHERE market = ?1))",
            self._fellow,
        )
        names = [
            name
            for name, file in stored.items()
            if name not in self._closes and self._compared.get(name) != file
        ]
        self._compared |= stored
        sql = "SELECT closes FROM daily_closes WHERE market = ?"
        for start in range(0, len(names), _READ_AT_ONCE):
            blobs = {name: self._database.value(sql, name) for name in names[start : start + _READ_AT_ONCE]}
            # A market that has just been removed has none.
            closes = {name: np.frombuffer(blob).reshape(2, -1) for name, blob in blobs.items() if blob}
            self._found += likenesses(self._closes, closes)


class _Side(NamedTuple):
    ledger: int
    members: int  # of its largest universe, if it has one


def part_ledgers(database: Database) -> None:
    """Parts the markets that only a removed one joined."""
    with database.transaction():
        stored = "(SELECT name FROM markets)"
        database.write(f"DELETE FROM likenesses WHERE first NOT IN {stored} OR second NOT IN {stored}")
        database.write("UPDATE markets SET ledger = rowid")
        sql = (
            "SELECT first, second FROM likenesses WHERE shared UNION ALL SELECT universe, market FROM members"
        )
        _merge(database, database.rows(sql))


def _merge(database: Database, pairs: Iterable[Iterable[str]]) -> dict[str, int]:
    """Gives each pair of markets one ledger, and returns every market's."""
    ledgers = database.mapping("SELECT name, ledger FROM markets")
    merged: dict[int, int] = {}

    def last(ledger: int) -> int:
        while ledger in merged:
            ledger = merged[ledger]
        return ledger

    for pair in pairs:
        kept, dropped = sorted(last(ledgers[name]) for name in pair)
        if kept != dropped:
            merged[dropped] = kept
    database.write_many(
        "UPDATE markets SET ledger = ? WHERE ledger = ?", [(last(each), each) for each in merged]
    )
    return {name: last(ledger) for name, ledger in ledgers.items()}
