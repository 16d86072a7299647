"""Forward trials: their frozen terms, their days, and the series as they saw them. Triggers keep all append-only."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS, SystemClock
from forven_core.config import GauntletConfig
from forven_core.errors import ForvenError, NotFoundError
from forven_core.markets.bars import Floats, Ints, MemberTerms, Series
from forven_core.markets.pushes import PUSHED
from forven_core.model import Model
from forven_core.store.looks import IN_LEDGER
from forven_core.store.market_info import market_rows
from forven_core.store.stages import Stage
from forven_core.store.strategies import TRIAL, NewStrategy, StrategyRecord, hedges
from forven_core.store.workspace import Store

_SERIES_ROW = np.dtype([("time", "<i8"), ("known_at", "<i8"), ("value", "<f8")])


class TrialTerms(Model):
    """All that is fixed at registration, besides the strategy itself."""

    members: dict[str, MemberTerms]
    config: GauntletConfig
    days_per_year: float
    open_until: int
    last_close: int  # of any market that it reads
    open_skill_sharpe: float
    obstacles: list[str]  # the gates' parts that it already fails on open bars


class StoredTrial(NamedTuple):
    id: str
    registered_at: int
    since: int  # the start of the first day that counts
    terms: TrialTerms


class TrialDays(NamedTuple):
    days: Ints
    skill_returns: Floats
    benchmark: Floats


class TrialLog:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def add(self, parent: StrategyRecord, terms: TrialTerms) -> StoredTrial:
        """A new strategy with the parent's version, markets and costs.

        It starts after the wall clock and after all that the workspace has seen, so setting a clock back gains nothing.
        """
        store = self._store
        if type(store.clock) is not SystemClock:
            raise ForvenError(
                "A forward trial cannot start on a simulated clock. Start it in your workspace."
            )
        with self._database.transaction():
            now = int(store.clock.now())
            latest_event = self._database.value("SELECT max(at) FROM events") or 0
            known = max(now, int(latest_event), terms.last_close, parent.seen_until or 0)
            number = 1 + self._database.value("SELECT count(*) FROM trials")
            new = NewStrategy(
                parent.source,
                parent.version,
                parent.markets,
                parent.costs,
                TRIAL,
                None,
                parent.id,
                trial=number,
            )
            (record,) = store.strategies.add_many([new])
            self._database.insert(
                "trials",
                strategy_id=record.id,
                registered_at=now,
                since=(known // DAY_SECONDS + 1) * DAY_SECONDS,
                terms=terms.model_dump_json(),
            )
            traded = {*parent.markets, *terms.members, *hedges(self._database, record.id)}
            self._database.write_many(
                "INSERT INTO trial_markets VALUES (?, ?)", [(name, record.id) for name in traded]
            )
            store.strategies.move(record.id, Stage.GAUNTLET, f"It is a forward trial of {parent.id}.")
            return self.get(record.id)

    def get(self, id: str) -> StoredTrial:
        id = self._store.strategies.get(id).id
        row = self._database.row("SELECT registered_at, since, terms FROM trials WHERE strategy_id = ?", id)
        if row is None:
            raise NotFoundError(
                f"Strategy {id} is not a forward trial. To start one, run `forven trial {id}`."
            )
        return StoredTrial(id, row[0], row[1], TrialTerms.model_validate_json(row[2]))

    def ids(self) -> list[str]:
        """Oldest first."""
        return [row[0] for row in self._database.rows("SELECT strategy_id FROM trials ORDER BY rowid")]

    def of(self, parent_id: str) -> str | None:
        """Its trial that has not been archived, if it has one."""
        sql = "SELECT id FROM strategies WHERE parent_id = ? AND origin = ? AND stage != ?"
        found: str | None = self._database.value(sql, parent_id, TRIAL, Stage.ARCHIVED)
        return found

    def count(self, markets: Sequence[str]) -> int:
        """All that were ever registered in these markets' ledgers. Neither archiving nor resealing lowers it."""
        sql = f"SELECT strategy_id FROM trial_markets JOIN markets ON name = market WHERE {IN_LEDGER}"
        with self._database.snapshot():
            ledgers = {row["ledger"] for row in market_rows(self._database, markets)}
            return len({id for ledger in ledgers for (id,) in self._database.rows(sql, ledger)})

    def rivals(self, id: str) -> int:
        """As `count`, for all that this trial trades. It is one of them."""
        rows = self._database.rows("SELECT market FROM trial_markets WHERE strategy_id = ?", id)
        return self.count([name for (name,) in rows])

    def days(self, id: str, first: int = -1) -> TrialDays:
        sql = "SELECT day, skill_return, benchmark FROM trial_days WHERE strategy_id = ? ORDER BY day LIMIT ?"
        table = np.array([tuple(row) for row in self._database.rows(sql, id, first)], np.float64).reshape(
            -1, 3
        )
        return TrialDays(table[:, 0].astype(np.int64), table[:, 1], table[:, 2])

    def append(self, id: str, days: Iterable[tuple[int, float, float]]) -> None:
        """Of these days, skill returns and benchmark returns, only those after the last one recorded are taken."""
        with self._database.transaction():
            last = self._database.value("SELECT max(day) FROM trial_days WHERE strategy_id = ?", id) or 0
            rows = [(id, *each) for each in days if each[0] > last]
            self._database.write_many("INSERT INTO trial_days VALUES (?, ?, ?, ?)", rows)

    def series(self, id: str, name: str) -> Series:
        """The trial's own copy, first brought up to date.

        A row that arrives after registration is known no earlier than now, whatever its file says.
        """
        sql = "SELECT rows FROM trial_series WHERE strategy_id = ? AND name = ? ORDER BY rowid"
        stored = self._store.series.load(name)
        if name.startswith(PUSHED):  # They were stamped as they came, and never change.
            return stored
        with self._database.transaction():
            copies = [blob for (blob,) in self._database.rows(sql, id, name)]
            rows = np.frombuffer(b"".join(copies), _SERIES_ROW)
            new = np.empty(len(stored.time), _SERIES_ROW)
            new["time"], new["known_at"], new["value"] = stored.time, stored.known_at, stored.value
            if copies:
                new = new[new["time"] > rows["time"].max(initial=np.iinfo(np.int64).min)]
                new["known_at"] = np.maximum(new["known_at"], int(self._store.clock.now()))
            if len(new) or not copies:
                self._database.insert("trial_series", strategy_id=id, name=name, rows=new.tobytes())
        rows = np.concatenate([rows, new])
        rows = rows[np.argsort(rows["known_at"], kind="stable")]
        return Series(rows["time"].copy(), rows["known_at"].copy(), rows["value"].copy())
