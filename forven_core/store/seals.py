"""Where each market's sealed bars begin.

Markets that are alike carry one `ledger` number and one seal. Until a search, a look or a person fixes it,
that is the earliest of their own seals, which follow their histories. Afterwards newcomers take the fixed
one, and only a market that links two fixed ledgers changes it, to the earlier.
"""

from collections.abc import Sequence
from typing import NamedTuple

from forven_core.store.database import Database

OPEN_PERCENT = 65


class Seal(NamedTuple):
    time: int
    fixed: bool
    set_by: str


class Seals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, ledger: int) -> Seal:
        (row,) = self._database.rows(
            "SELECT coalesce(fixed_seal, own_seal) AS seal, fixed_seal IS NOT NULL AS fixed, name "
            "FROM markets WHERE ledger = ? ORDER BY fixed DESC, seal, abs(own_seal - seal), name LIMIT 1",
            ledger,
        )
        return Seal(row["seal"], bool(row["fixed"]), row["name"])

    def fix(self, ledgers: Sequence[int]) -> int:
        """Fixes the seal of every market in these ledgers where it now is, and returns the earliest."""
        with self._database.transaction():
            for ledger in ledgers:
                sql = "UPDATE markets SET fixed_seal = ? WHERE ledger = ? AND fixed_seal IS NULL"
                self._database.write(sql, self.of(ledger).time, ledger)
            return min(self.of(ledger).time for ledger in ledgers)

    def move(self, ledger: int, time: int) -> None:
        self._database.write("UPDATE markets SET fixed_seal = ? WHERE ledger = ?", time, ledger)

    def share(self, name: str) -> None:
        """Joins a new or extended market to the ledger of every market like it."""
        import numpy as np

        from forven_core.markets.likeness import alike

        with self._database.transaction():
            rows = self._database.rows("SELECT name, daily_closes FROM markets")
            closes = {row["name"]: np.frombuffer(row["daily_closes"]).reshape(2, -1) for row in rows}
            own = closes.pop(name)
            for other, theirs in closes.items():
                if alike(own, theirs):
                    self._database.write("INSERT OR IGNORE INTO likenesses VALUES (?, ?)", name, other)
                    self._merge(name, other)

    def withdraw(self, name: str) -> None:
        """Parts the markets that only this one joined. Its seal must not be fixed."""
        with self._database.transaction():
            self._database.write("DELETE FROM likenesses WHERE ? IN (first, second)", name)
            self._database.write("UPDATE markets SET ledger = rowid")
            for first, second in self._database.rows("SELECT first, second FROM likenesses"):
                self._merge(first, second)

    def _merge(self, first: str, second: str) -> None:
        ledger = "(SELECT ledger FROM markets WHERE name = ?)"
        ours, theirs = self._database.rows(f"SELECT {ledger}, {ledger}", first, second)[0]
        self._database.write("UPDATE markets SET ledger = ? WHERE ledger = ?", ours, theirs)
