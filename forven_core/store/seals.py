"""Where each market's sealed bars begin.

Markets that are alike carry one `ledger` number, and the earliest of their own seals holds for them all.
A market's own seal follows its history until a search or a look fixes it. Ledgers merge and never split,
so a fixed seal can only move earlier.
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
            "SELECT seal, seal_fixed, name FROM markets WHERE ledger = ? "
            "ORDER BY seal, seal_fixed DESC, name LIMIT 1",
            ledger,
        )
        return Seal(row["seal"], bool(row["seal_fixed"]), row["name"])

    def fix(self, ledgers: Sequence[int]) -> int:
        """Fixes the seal of every market in these ledgers, and returns the earliest."""
        with self._database.transaction():
            for ledger in ledgers:
                self._database.write(
                    "UPDATE markets SET seal_fixed = 1 WHERE ledger = ? AND NOT seal_fixed", ledger
                )
            return min(self.of(ledger).time for ledger in ledgers)

    def share(self, name: str) -> None:
        """Merges this market's ledger with that of every market like it."""
        import numpy as np

        from forven_core.markets.likeness import alike

        with self._database.transaction():
            rows = self._database.rows("SELECT name, ledger, daily_closes FROM markets")
            closes = {row["name"]: np.frombuffer(row["daily_closes"]).reshape(2, -1) for row in rows}
            own = next(row["ledger"] for row in rows if row["name"] == name)
            for row in rows:
                if row["ledger"] != own and alike(closes[name], closes[row["name"]]):
                    self._database.write("UPDATE markets SET ledger = ? WHERE ledger = ?", own, row["ledger"])
