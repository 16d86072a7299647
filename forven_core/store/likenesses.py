"""Which markets are alike, and so carry one `ledger` number."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from forven_core.store.database import Database

if TYPE_CHECKING:
    from forven_core.markets.bars import Floats

_Pairs = list[tuple[str, str]]


class Newcomers:
    """New or extended markets, by their `daily_closes`. Making this does the comparing, outside any lock."""

    def __init__(self, database: Database, closes: Mapping[str, Floats]) -> None:
        from forven_core.markets.likeness import Pattern

        self._database = database
        self._closes = closes
        self._patterns: dict[str, Pattern] = {}
        self._among_them: _Pairs = []
        for name, own in closes.items():
            self._among_them += self._like(name, own)
            self._patterns[name] = Pattern(own)
        self._by_file: dict[str, _Pairs] = {}
        self._with_stored()

    def join(self) -> None:
        """Puts each in the ledger of every market like it. Call it in the transaction that stores them."""
        for name, own in self._closes.items():
            self._database.write("REPLACE INTO daily_closes VALUES (?, ?)", name, own.tobytes())
        pairs = [*self._among_them, *self._with_stored()]
        self._database.write_many("INSERT OR IGNORE INTO likenesses VALUES (?, ?)", pairs)
        _merge(self._database, pairs)

    def _with_stored(self) -> _Pairs:
        """A second call compares only what was imported since the first."""
        import numpy as np

        if not self._closes:
            return []
        pairs = []
        for name, file in self._database.rows("SELECT name, file FROM markets"):
            if name not in self._closes and file not in self._by_file:
                # Nothing, if it has just been removed.
                stored = self._database.value("SELECT closes FROM daily_closes WHERE market = ?", name)
                self._by_file[file] = self._like(name, np.frombuffer(stored or b"").reshape(2, -1))
            pairs += self._by_file.get(file, [])
        return pairs

    def _like(self, other: str, closes: Floats) -> _Pairs:
        return [(name, other) for name, pattern in self._patterns.items() if pattern.fits(closes)]


def withdraw(database: Database, name: str) -> None:
    """Parts the markets that only this one joined. Its seal must not be fixed."""
    with database.transaction():
        database.write("DELETE FROM likenesses WHERE ? IN (first, second)", name)
        database.write("UPDATE markets SET ledger = rowid")
        _merge(database, [(first, second) for first, second in database.rows("SELECT * FROM likenesses")])


def _merge(database: Database, pairs: _Pairs) -> None:
    ledgers = {row["name"]: row["ledger"] for row in database.rows("SELECT name, ledger FROM markets")}
    for first, second in pairs:
        if (kept := ledgers[first]) != (dropped := ledgers[second]):
            database.write("UPDATE markets SET ledger = ? WHERE ledger = ?", kept, dropped)
            ledgers = {name: kept if ledger == dropped else ledger for name, ledger in ledgers.items()}
