"""Each agent's stored state, trades and daily marks."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from forven_core.store import Store
from forven_core.store.events import NewEvent
from swarm.fitness import Track
from swarm.records import AgentInfo
from swarm.steps import Step

_RECORD = """
    INSERT INTO agent_books VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET (revision, summary, days, trades, state)
    = (excluded.revision, excluded.summary, excluded.days, excluded.trades, excluded.state)
    WHERE revision = excluded.revision - 1 RETURNING 1
"""


class Mark(NamedTuple):
    """An agent at the end of a UTC day."""

    day: int
    growth: float
    profit: float
    capital: float


class Books:
    def __init__(self, store: Store) -> None:
        self._database, self._events = store.database, store.events

    def state(self, agent_id: str) -> tuple[int, bytes | None]:
        return self.states([agent_id])[agent_id]

    def states(self, agent_ids: Sequence[str]) -> dict[str, tuple[int, bytes | None]]:
        """Each one's revision and state."""
        sql = "SELECT agent_id, revision, state FROM agent_books WHERE agent_id IN (SELECT value FROM json_each(?))"
        stored = {row[0]: (row[1], row[2]) for row in self._database.rows(sql, json.dumps(agent_ids))}
        return {name: stored.get(name, (0, None)) for name in agent_ids}

    def record(self, step: Step, capital: float) -> bool:
        """Stores all of a step, or none if another has been stored since the state that it started from."""
        name, write = step.agent_id, self._database.rows
        with self._database.transaction():
            summary = json.dumps(step.summary.model_dump())
            if not write(_RECORD, name, step.revision + 1, summary, step.days, step.trades, step.state):
                return False
            for trade in step.closed:
                write("INSERT INTO agent_trades VALUES (NULL, ?, ?)", name, json.dumps(trade))
            for mark in step.marks:
                write("INSERT OR REPLACE INTO agent_days VALUES (?, ?, ?, ?, ?)", name, *mark, capital)
            self._events.add_many(NewEvent(kind, text, name, at=time) for kind, text, time in step.notes)
            return True

    def tracks(self, agents: Sequence[AgentInfo], days_per_year: dict[str, float]) -> dict[str, Track]:
        """The forward records of those of these living agents that have one. `days_per_year` is by market."""
        sql = "SELECT agent_id, days, trades FROM agent_books JOIN agents ON id = agent_id WHERE active"
        rows = {row[0]: row for row in self._database.rows(sql)}
        tracks = {}
        for agent in agents:
            if (row := rows.get(agent.id)) and row["days"]:
                stamps, returns, skill = np.frombuffer(row["days"]).reshape(-1, 3).T
                exits, outcomes = np.frombuffer(row["trades"]).reshape(-1, 2).T
                year = max(days_per_year[market] for market in agent.markets)
                tracks[agent.id] = Track(stamps, returns, exits, outcomes, agent.cell, year, skill)
        return tracks

    def trades(self, agent_id: str, latest: int | None = None) -> list[dict[str, Any]]:
        """Closed trades, oldest first, with a backtest's fields and the market."""
        sql = "SELECT document FROM agent_trades WHERE agent_id = ? ORDER BY id DESC LIMIT ?"
        return [json.loads(row[0]) for row in reversed(self._database.rows(sql, agent_id, latest or -1))]

    def marks(self, agent_id: str) -> list[Mark]:
        sql = "SELECT day, growth, profit, capital FROM agent_days WHERE agent_id = ? ORDER BY day"
        return [Mark(*row) for row in self._database.rows(sql, agent_id)]
