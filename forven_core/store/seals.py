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
