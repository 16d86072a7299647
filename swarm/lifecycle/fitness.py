"""How well each agent is doing going forward."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import Floats
from forven_core.ranges import within
from swarm.execution.running_stats import ReturnStats, TradeStats
from swarm.signals.correlation import Numbers, by_day, correlations

NEUTRAL = 1.0
_CORRELATION_DAYS = 90
_FULL_DRAWDOWN = 0.3
_PRIOR_DAYS, _PRIOR_TRADES = 30, 4  # at which a record counts for half, whichever it is shorter of


class Figures(NamedTuple):
    total_return: float
    max_drawdown: float
    sharpe: float


class Track(NamedTuple):
    """An agent's forward record, oldest first. Times are in seconds; returns are net of changes of capital."""

    days: Numbers  # a stamp within each UTC day, flat days included
    returns: Numbers
    trades: TradeStats = TradeStats()  # faded by the scorer's half-life
    cell: int | None = None  # its behaviour cell in the archive
    days_per_year: float = 365.0
    skill_returns: Numbers | None = None  # one a day; when given, the Sharpe term is theirs


def forward_figures(daily_returns: Numbers, days_per_year: float) -> Figures:
    """Plain figures over a whole record, as promotion reads them."""
    days = reduce(ReturnStats.then, np.asarray(daily_returns, float).tolist(), ReturnStats())
    return Figures(days.growth - 1, days.max_drawdown, days.sharpe(days_per_year))


def remembered_days(half_life_days: float) -> int:
    """How far back fitness looks."""
    return max(math.ceil(6 * half_life_days), _CORRELATION_DAYS)


class FitnessScorer:
    """Evidence halves in weight every `half_life_days`. An exact copy of a better agent loses `diversity_tax`."""

    def __init__(
        self, half_life_days: float = 60.0, diversity_tax_threshold: float = 0.7, diversity_tax: float = 0.3
    ) -> None:
        self._half_life = within("half_life_days", half_life_days, 1, 3650)
        self._threshold = within("diversity_tax_threshold", diversity_tax_threshold, 0, 1)
        self._tax = within("diversity_tax", diversity_tax, 0, 1)
        self._weights = 0.5 ** (np.arange(remembered_days(self._half_life))[::-1] / self._half_life)

    def score(self, tracks: Mapping[str, Track], now: float) -> dict[str, float]:
        """Scores the living agents together, eldest first, since diversity depends on the company.

        Each is from 0 to 2, where 1 says nothing either way. Days past `now` are ignored.
        """
        if not tracks:
            return {}
        names, records, window = list(tracks), list(tracks.values()), len(self._weights)
        returns = by_day([(track.days, track.returns) for track in records], now, window)
        skill = by_day(
            [(t.days, t.returns if t.skill_returns is None else t.skill_returns) for t in records],
            now,
            window,
        )
        ratio = self._daily_sharpe(skill) * np.sqrt([track.days_per_year for track in records])
        recent = (track.trades.faded(now, self._half_life) for track in records)
        factor, trades = np.array([(each.profit_factor, each.trades) for each in recent]).T
        drawdown = (_drawdowns(np.where(np.isfinite(returns), returns, 0.0)) * self._weights).max(axis=1)
        sharing = Counter(track.cell for track in records)
        diversity = np.array([0.0 if track.cell is None else 1 / sharing[track.cell] for track in records])
        days = np.isfinite(returns).sum(axis=1)
        confidence = np.minimum(days / (days + _PRIOR_DAYS), trades / (trades + _PRIOR_TRADES))
        merit = 0.65 * np.tanh(ratio / 3) + 0.2 * (factor**2 - 1) / (factor**2 + 1) + 0.1 * diversity
        # A fall is a fact however short the record, so drawdown is not shrunk.
        untaxed = NEUTRAL + confidence * merit - 0.15 * np.minimum(drawdown / _FULL_DRAWDOWN, 1)

        rank = np.argsort(np.argsort(-untaxed.round(2), kind="stable"))  # near ties go to the elder
        likeness = np.nan_to_num(correlations(returns[:, -_CORRELATION_DAYS:])) * (rank < rank[:, None])
        tax = (
            self._tax * np.maximum(likeness.max(axis=1) - self._threshold, 0) / max(1 - self._threshold, 1e-9)
        )
        return dict(zip(names, (untaxed * (1 - tax)).tolist(), strict=True))

    def _daily_sharpe(self, table: Floats) -> Floats:
        known = np.isfinite(table)
        weights, values = known * self._weights, np.where(known, table, 0.0)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        mean = (weights * values).sum(axis=1)
        deviation = np.sqrt((weights * (values - mean[:, None]) ** 2).sum(axis=1))
        return np.asarray(np.divide(mean, deviation, out=np.zeros_like(mean), where=deviation > 1e-12))


def _drawdowns(returns: Floats) -> Floats:
    """The fall from the peak so far, along the last axis."""
    equity = np.cumprod(1 + returns, axis=-1)
    return np.asarray(1 - equity / np.maximum.accumulate(np.maximum(equity, 1.0), axis=-1))
