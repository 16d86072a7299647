"""The ledger of looks at sealed bars. Triggers keep it append-only.

A look is written against its markets, so merged ledgers add up with no row rewritten. It also records the
last bar that it could see, and counts for as long as that bar is sealed: a seal moved past it starts afresh.
"""

import builtins
import json
from collections.abc import Sequence

from pydantic import Field

from forven_core.clock import Clock
from forven_core.markets.timeframe import bar_close_sql
from forven_core.model import Model
from forven_core.store.database import Database
from forven_core.store.market_info import Time, market_row, market_rows
from forven_core.store.seals import Hedge, Seals
from forven_core.store.sqlite import sqlite3
from forven_core.store.strategies import hedges

_ENTRIES = "look_markets AS entry JOIN markets ON markets.name = entry.market"
# Those that count in a ledger: at its markets, at any other that is like one, and at the universes of that.
IN_LEDGER = """
    (ledger = ?1 OR name IN (
        WITH alike(name) AS (
            SELECT second FROM likenesses JOIN markets ON name = first WHERE NOT shared AND ledger = ?1
            UNION SELECT first FROM likenesses JOIN markets ON name = second WHERE NOT shared AND ledger = ?1)
        SELECT name FROM alike UNION SELECT universe FROM members WHERE market IN alike))
"""
_COUNTED = f"{_ENTRIES} WHERE {IN_LEDGER}"
_LAST_CLOSE = bar_close_sql("entry.last_time")


class Look(Model):
    id: int
    strategy_id: str
    data: str = Field(description="Fingerprint of the bars.")
    markets: list[str]
    purpose: str
    number: int = Field(description="The looks at these sealed bars when it was taken, itself included.")
    sealed_from: Time
    taken_at: Time


class Looks:
    def __init__(self, database: Database, seals: Seals, clock: Clock) -> None:
        self._database = database
        self._seals = seals
        self._clock = clock

    def take(self, markets: Sequence[str], strategy_id: str, data: str, purpose: str) -> Look:
        """Fixes the seals and commits the look: call it before computing. A repeat returns the same look.

        It is written against the strategy's hedge as well.
        """
        with self._database.transaction():
            rows = market_rows(self._database, markets)
            key = {
                "strategy_id": strategy_id,
                "data": data,
                "markets": json.dumps([row["name"] for row in rows]),
            }
            find = "SELECT * FROM looks WHERE strategy_id = ? AND data = ? AND markets = ?"
            if earlier := self._database.row(find, *key.values()):
                return _look(earlier)
            traded = [*(row["name"] for row in rows), *map(Hedge, hedges(self._database, strategy_id))]
            rows = market_rows(self._database, traded)
            sealed_from = self._seals.fix(traded)
            self._database.insert(
                "looks",
                **key,
                purpose=purpose,
                number=self.count(traded) + 1,
                sealed_from=sealed_from,
                taken_at=self._clock.now(),
            )
            look = _look(self._database.rows(find, *key.values())[0])
            for row in rows:
                self._database.insert(
                    "look_markets", market=row["name"], look_id=look.id, last_time=row["last_time"]
                )
            return look

    def count(self, markets: Sequence[str]) -> int:
        """The looks at the bars now sealed in these markets' ledgers, each once."""
        sql = f"SELECT look_id FROM {_COUNTED} AND entry.last_time >= ?2"
        with self._database.snapshot():
            seals = self._seals.by_ledger(markets)
            return len(
                {id for each, seal in seals.items() for (id,) in self._database.rows(sql, each, seal.time)}
            )

    def seen_until(self, market: str) -> int | None:
        """When the last bar closed that any look in this market's ledger could see."""
        sql = f"SELECT max({_LAST_CLOSE}) FROM {_COUNTED}"
        with self._database.snapshot():
            closed: int | None = self._database.value(sql, market_row(self._database, market)["ledger"])
            return closed

    def reach(self, strategy_id: str) -> int | None:
        """When the last bar closed that any look at this strategy could see."""
        sql = (
            f"SELECT max({_LAST_CLOSE}) FROM {_ENTRIES} "
            "JOIN looks ON looks.id = look_id WHERE strategy_id = ?"
        )
        closed: int | None = self._database.value(sql, strategy_id)
        return closed

    def last_sight(self, strategy_id: str) -> tuple[int, int] | None:
        """When the last bar closed that its latest look could see in every market, and that look's seal."""
        row = self._database.row(
            f"SELECT min({_LAST_CLOSE}), sealed_from FROM {_ENTRIES} "
            "JOIN looks ON looks.id = look_id WHERE strategy_id = ? GROUP BY id ORDER BY id DESC LIMIT 1",
            strategy_id,
        )
        return None if row is None else (row[0], row[1])

    def bounds(self, strategy_id: str, number: int) -> tuple[int, int] | None:
        """The seal of its latest look with this number, and when the last bar closed that the look could see."""
        row = self._database.row(
            f"SELECT sealed_from, max({_LAST_CLOSE}) FROM {_ENTRIES} JOIN looks ON looks.id = look_id "
            "WHERE strategy_id = ? AND number = ? GROUP BY id ORDER BY id DESC LIMIT 1",
            strategy_id,
            number,
        )
        return None if row is None else (row[0], row[1])

    def strategy_ids(self) -> builtins.list[str]:
        return [row[0] for row in self._database.rows("SELECT DISTINCT strategy_id FROM looks")]

    def unanswered(self, strategy_id: str) -> Look | None:
        """Its latest look, if that was the gauntlet's and a crash left it with no verdict."""
        row = self._database.row("SELECT * FROM looks WHERE strategy_id = ? ORDER BY id DESC", strategy_id)
        if row is None or row["purpose"] != "gauntlet":
            return None
        sql = "SELECT document FROM evidence WHERE strategy_id = ? AND stored_at >= ?"
        since = self._database.rows(sql, strategy_id, row["taken_at"])
        return None if any(json.loads(each["document"])["look"] for each in since) else _look(row)

    def total(self) -> int:
        """Every look in the workspace."""
        return self._database.value("SELECT count(*) FROM looks") or 0

    def ledgers_used(self) -> int:
        """How many ledgers have been looked at: each is a separate chance of a false certificate."""
        return self._database.value(f"SELECT count(DISTINCT ledger) FROM {_ENTRIES}") or 0

    def chances(self) -> int:
        """As `ledgers_used`, but a count that resealing started afresh is one more chance."""
        return max(
            self.ledgers_used(), self._database.value("SELECT count(*) FROM looks WHERE number = 1") or 0
        )

    def list(self, market: str) -> builtins.list[Look]:
        """Every look in this market's ledger, oldest first."""
        sql = f"SELECT * FROM looks WHERE id IN (SELECT look_id FROM {_COUNTED}) ORDER BY id"
        with self._database.snapshot():
            return [
                _look(row) for row in self._database.rows(sql, market_row(self._database, market)["ledger"])
            ]


def _look(row: sqlite3.Row) -> Look:
    return Look(**{**dict(row), "markets": json.loads(row["markets"]), "taken_at": int(row["taken_at"])})
