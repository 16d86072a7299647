"""Each agent's stored state, trades and daily marks."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from forven_core.markets.bars import Floats
from forven_core.store import Store
from forven_core.store.events import NewEvent
from forven_core.store.rows import check_page

_RECORD = """
    INSERT INTO agent_books VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET (revision, summary, outcomes, state)
    = (excluded.revision, excluded.summary, excluded.outcomes, excluded.state)
    WHERE revision = excluded.revision - 1 RETURNING 1
"""
_CLOSE = """
    UPDATE agent_books SET revision = revision + 1,
    summary = json_set(summary, '$.positions', json('[]'), '$.orders', json('[]'), '$.committed', 0)
    WHERE agent_id = ? AND json_array_length(summary, '$.positions') + json_array_length(summary, '$.orders')
    RETURNING 1
"""
_ENTER = """
    INSERT OR REPLACE INTO agent_days (agent_id, day, net_return, skill_return, growth, profit, capital)
    VALUES (?, ?, ?, ?, ?, ?, ?)
"""
_DAILY_PROFIT = """
    SELECT day, sum(gain) FROM (
        SELECT day, profit - lag(profit, 1, 0) OVER (PARTITION BY agent_id ORDER BY day) AS gain FROM agent_days
        WHERE agent_id IN (SELECT id FROM agents WHERE active = ?)
    ) GROUP BY day
"""
_BAR_GAINS = "swarm.bar_gains:"
_NO_DAYS = np.empty((0, 3))
_LIVING = "FROM agents CROSS JOIN agent_books ON agent_id = id WHERE active = 1"


class Mark(NamedTuple):
    """An agent at the end of a UTC day."""

    day: int
    growth: float
    profit: float
    capital: float


class DayResult(NamedTuple):
    """An agent's UTC day. `growth`, of 1, and `profit` are since its birth."""

    day: int
    net_return: float
    skill_return: float
    growth: float
    profit: float


class Trace(NamedTuple):
    """What an agent did over the new bars of one market, from which its pheromone deposits are made."""

    market: str
    until: int
    bars: int
    exposure: float
    trade_returns: list[float]


class Step(NamedTuple):
    """What came of a job. It counts only once it is stored."""

    agent_id: str
    revision: int  # of the state that it started from
    state: bytes
    summary: str  # a Summary, as JSON
    outcomes: str  # the faded TradeStats of its chapter's trades, as JSON
    reputation: float
    entries: list[DayResult]
    closed: list[dict[str, Any]]
    notes: list[tuple[str, str, int]]  # an event's kind, message and time
    traces: list[Trace]
    gains: list[tuple[int, float]]  # of each bar that made or lost money: when it closed, and how much
    answer: Any = None


class Books:
    def __init__(self, store: Store) -> None:
        self._database, self._events, self._control = store.database, store.events, store.control
        # For each agent, a revision and its latest days then: rows of a stamp, a return and a skill return.
        self._days: dict[str, tuple[int, Floats]] = {}
        self._past: tuple[int, dict[int, float]] = (0, {})  # how many have retired, and their gains by day

    def state(self, agent_id: str) -> tuple[int, bytes | None]:
        """Its revision and its state."""
        row = self._database.row("SELECT revision, state FROM agent_books WHERE agent_id = ?", agent_id)
        return (row[0], row[1]) if row else (0, None)

    def revisions(self) -> dict[str, int]:
        return {row[0]: row[1] for row in self._database.rows(f"SELECT id, revision {_LIVING}")}

    def record(self, step: Step, capital: float) -> bool:
        """Stores all of a step, or none if another has been stored since the state that it started from."""
        name, write = step.agent_id, self._database.rows
        revision, days = self._days.pop(name, (None, _NO_DAYS))
        with self._database.transaction():
            if not write(_RECORD, name, step.revision + 1, step.summary, step.outcomes, step.state):
                return False
            for trade in step.closed:
                write("INSERT INTO agent_trades VALUES (NULL, ?, ?)", name, json.dumps(trade))
            for entry in step.entries:
                write(_ENTER, name, *entry, capital)
            if step.gains:
                self._control.set(f"{_BAR_GAINS}{name}:{step.revision}", [name, step.gains])
            self._events.add_many(NewEvent(kind, text, name, at=time) for kind, text, time in step.notes)
        if revision == step.revision and step.entries:
            kept = days[: days[:, 0].searchsorted(step.entries[0].day)]
            self._days[name] = revision + 1, np.concatenate([kept, [each[:3] for each in step.entries]])
        return True

    def take_bar_gains(self) -> dict[str, list[tuple[int, float]]]:
        """By agent, the closing time and the gain of each bar that it has traded since the last call."""
        taken: dict[str, list[tuple[int, float]]] = {}
        for name, gains in self._control.take(_BAR_GAINS):
            taken.setdefault(name, []).extend(gains)
        return taken

    def close_at_last_prices(self, agent_id: str) -> bool:
        """For an agent that is retiring and cannot step. Its profit counts them already. Whether it held anything."""
        return bool(self._database.rows(_CLOSE, agent_id))

    def recent(self, agent_ids: Iterable[str], latest: int) -> dict[str, tuple[Floats, list[float]]]:
        """For each of these living agents that has any: its `latest` days, and its last step's `outcomes`."""
        known, self._days, found = self._days, {}, {}
        with self._database.snapshot():
            rows = {row[0]: row for row in self._database.rows(f"SELECT id, revision, outcomes {_LIVING}")}
            for name in filter(rows.__contains__, agent_ids):
                revision, days = known.get(name, (None, _NO_DAYS))
                days = days[-latest:] if revision == rows[name][1] else self._read_days(name, latest)
                self._days[name] = rows[name][1], days
                if len(days):
                    found[name] = days, json.loads(rows[name][2])
        return found

    def trade_count(self) -> int:
        return self._database.value("SELECT count(*) FROM agent_trades") or 0

    def trades(self, agent_id: str, latest: int | None = None) -> list[dict[str, Any]]:
        """Closed trades, oldest first, with a backtest's fields and the market."""
        sql = "SELECT document FROM agent_trades WHERE agent_id = ? ORDER BY id DESC LIMIT ?"
        return [json.loads(row[0]) for row in reversed(self._database.rows(sql, agent_id, latest or -1))]

    def trade_page(
        self, agent_id: str, limit: int, offset: int, newest_first: bool = False
    ) -> tuple[list[dict[str, Any]], int]:
        """A part of `trades`, and how many there are in all."""
        check_page("trades", limit, offset)
        own, order = "FROM agent_trades WHERE agent_id = ?", "DESC" if newest_first else "ASC"
        with self._database.snapshot():
            rows = self._database.rows(
                f"SELECT document {own} ORDER BY id {order} LIMIT ? OFFSET ?", agent_id, limit, offset
            )
            return [json.loads(row[0]) for row in rows], self._database.value(
                f"SELECT count(*) {own}", agent_id
            ) or 0

    def daily_profit(self) -> list[tuple[int, float]]:
        """Each day's stamp and the gain in it of all agents, living or not."""
        with self._database.snapshot():
            retired = self._database.value("SELECT count(*) FROM agents WHERE active = 0") or 0
            if retired != self._past[0]:
                self._past = retired, {row[0]: row[1] for row in self._database.rows(_DAILY_PROFIT, False)}
            gains = dict(self._past[1])
            for day, gain in self._database.rows(_DAILY_PROFIT, True):
                gains[day] = gains.get(day, 0.0) + gain
        return sorted(gains.items())

    def marks(self, agent_id: str) -> list[Mark]:
        sql = "SELECT day, growth, profit, capital FROM agent_days WHERE agent_id = ? ORDER BY day"
        return [Mark(*row) for row in self._database.rows(sql, agent_id)]

    def skill_returns(self, agent_id: str) -> Floats:
        """Of each day of its life."""
        return self._read_days(agent_id, -1)[:, 2]

    def _read_days(self, agent_id: str, latest: int) -> Floats:
        sql = "SELECT day, net_return, skill_return FROM agent_days WHERE agent_id = ? ORDER BY day DESC LIMIT ?"
        rows = [tuple(row) for row in reversed(self._database.rows(sql, agent_id, latest))]
        return np.array(rows, float).reshape(-1, 3)
