"""Levels by market and channel, which evaporate and spread in market time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.errors import ForvenError
from forven_core.ranges import within
from pheromone.channels import HALF_LIFE_HOURS, PheromoneChannel, Reading

LARGEST = 1e9
_COLUMN = {channel: Reading._fields.index(channel) for channel in PheromoneChannel}


class PheromoneField:
    """Solves d(levels)/dt = -(evaporation + diffusion) levels exactly, so how time is sliced does not matter.

    Two markets whose correlation is at least `min_correlation` exchange, each day, `diffusion_per_day` times
    that correlation of the difference in their levels.
    """

    def __init__(
        self,
        half_life_hours: Mapping[str, float] | None = None,
        diffusion_per_day: float = 0.1,
        min_correlation: float = 0.3,
    ) -> None:
        self.half_life_hours = dict(HALF_LIFE_HOURS)
        for name, hours in (half_life_hours or {}).items():
            self.half_life_hours[PheromoneChannel.named(name)] = _within(f"half-life of {name}", hours, 1e-6)
        self._half_lives = np.array([self.half_life_hours[channel] for channel in _COLUMN]) * 3600
        self._diffusion = _within("diffusion_per_day", diffusion_per_day) / DAY_SECONDS
        self._min_correlation = _within("min_correlation", min_correlation, most=1)
        self.now: float | None = None
        self._rows: dict[str, int] = {}
        self._levels = np.zeros((0, len(_COLUMN)))
        self.link({})

    def sense(self, market: str) -> Reading:
        row = self._rows.get(market)
        return Reading() if row is None else Reading(*self._levels[row].tolist())

    def snapshot(self) -> dict[str, Reading]:
        return {market: self.sense(market) for market in self._rows}

    def deposit(
        self, market: str, channel: str, amount: float, agent_fitness: float = 1.0, reputation: float = 1.0
    ) -> float:
        """Adds amount x fitness x reputation at the field's present time, and gives the new level."""
        column = _COLUMN[PheromoneChannel.named(channel)]
        added = _within("amount", amount) * _within("agent_fitness", agent_fitness)
        added *= _within("reputation", reputation)
        row = self._row(market)
        self._levels[row, column] += added
        return float(self._levels[row, column])

    def advance(self, now: float) -> None:
        """Moves to `now`, in seconds. The first call only sets the clock, and an earlier time does nothing."""
        now = _within("time", now, -1e12, 1e12)
        if self.now is not None:
            if now <= self.now:
                return
            elapsed, rows = now - self.now, self._linked_rows
            spread = (self._modes * np.exp(-self._mode_rates * elapsed)) @ self._modes.T
            self._levels[rows] = np.maximum(spread @ self._levels[rows], 0)  # rounding can dip below zero
            self._levels *= 0.5 ** (elapsed / self._half_lives)
        self.now = now

    def link(self, correlations: Mapping[tuple[str, str], float]) -> None:
        """Replaces the links between markets. Name each pair once, in either order."""
        links = {
            (min(pair), max(pair)): float(value)
            for pair, value in correlations.items()
            if _within(f"correlation of {pair}", value, -1, 1) >= self._min_correlation and pair[0] != pair[1]
        }
        names = sorted({name for pair in links for name in pair})
        weights = np.zeros((len(names), len(names)))
        for (first, second), value in links.items():
            weights[names.index(first), names.index(second)] = value
        weights = weights + weights.T
        self._linked_rows = [self._row(name) for name in names]
        # A symmetric Laplacian's columns add up to zero, which is what conserves the total.
        rates, self._modes = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
        self._mode_rates = np.maximum(rates, 0) * self._diffusion
        self._links = links

    def state(self) -> dict[str, Any]:
        return {
            "now": self.now,
            "levels": {market: reading._asdict() for market, reading in self.snapshot().items()},
            "links": [[*pair, value] for pair, value in self._links.items()],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes up a saved `state()`. Settings stay those given to the constructor."""
        self.now = state["now"]
        self._rows = {market: row for row, market in enumerate(state["levels"])}
        readings = [Reading(**levels) for levels in state["levels"].values()]
        self._levels = np.array(readings, float).reshape(-1, len(_COLUMN))
        self.link({(first, second): value for first, second, value in state["links"]})

    def _row(self, market: str) -> int:
        if not isinstance(market, str) or not market:
            raise ForvenError(f"Pheromone market is {market!r}. Give a market's name.")
        if market not in self._rows:
            self._rows[market] = len(self._rows)
            self._levels = np.vstack([self._levels, np.zeros(len(_COLUMN))])
        return self._rows[market]


def _within(name: str, value: object, least: float = 0.0, most: float = LARGEST) -> float:
    return within(f"Pheromone {name}", value, least, most)
