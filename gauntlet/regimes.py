"""Regimes of the market or basket, fitted on open bars. A day's label comes only from the days before it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from forven_core.clock import DAY_SECONDS
from forven_core.evidence import Check
from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.history import History
from forven_core.strategies.result import Backtest
from gauntlet.checks import decided

REGIMES = 4
_WINDOW_DAYS = 20
_FEWEST_DAYS = 20  # a profit in a regime rarer than this does not count


class Split(NamedTuple):
    """For each regime by name: its days, and the strategy's compound return over them."""

    days: dict[str, int]
    returns: dict[str, float]

    def check(self, name: str, least: int, bars: str) -> Check:
        good = sum(value > 0 and self.days[regime] >= _FEWEST_DAYS for regime, value in self.returns.items())
        listed = ", ".join(
            f"{value:+.0%} when {regime}" for regime, value in self.returns.items() if self.days[regime]
        )
        reason = f"On {bars} bars it profits in {good} of {len(self.returns)} regimes ({least} are needed): {listed}."
        return decided(name, good, least, good >= least, reason, days=self.days, returns=self.returns)


class Regimes:
    """k-means on each day's trailing volatility and trend. `names` is empty when there are too few days."""

    def __init__(self, history: History) -> None:
        features = _features(history)[1]
        self.names: list[str] = []
        if len(np.unique(features, axis=0)) < REGIMES * _FEWEST_DAYS:
            return
        self._mean, self._scale = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-12)
        self._centres = _centres(((features - self._mean) / self._scale).tobytes())
        for volatility, trend in self._centres:
            level = "volatile" if volatility > 0.35 else "calm" if volatility < -0.35 else "ordinary"
            name = f"{level} and {'rising' if trend > 0.35 else 'falling' if trend < -0.35 else 'level'}"
            self.names.append(f"{name} ({len(self.names) + 1})" if name in self.names else name)

    def labels(self, history: History, days: Ints) -> Ints:
        """A regime number for each of these days' opening stamps; -1 while the window fills."""
        known_from, features = _features(history)
        if not self.names or not len(features):
            return np.full(len(days), -1)
        offsets = ((features - self._mean) / self._scale)[:, None] - self._centres
        numbers = np.append(np.square(offsets).sum(axis=2).argmin(axis=1), -1)
        return np.asarray(numbers[np.searchsorted(known_from, days, side="right") - 1], np.int64)

    def split(self, history: History, backtest: Backtest) -> Split:
        labels = self.labels(history, backtest.days)
        chosen = {name: backtest.daily_returns[labels == number] for number, name in enumerate(self.names)}
        return Split(
            {name: len(returns) for name, returns in chosen.items()},
            {name: float(np.prod(1 + returns) - 1) for name, returns in chosen.items()},
        )


@lru_cache(maxsize=8)
def _centres(features: bytes) -> Floats:
    """Every strategy on a market asks for the same fit. It is too small to gain from threads."""
    from sklearn.cluster import KMeans  # slow to import, and most commands never need it

    with threadpool_limits(1, "openmp"):
        model = KMeans(REGIMES, n_init=3, random_state=0).fit(np.frombuffer(features).reshape(-1, 2))
    return np.asarray(model.cluster_centers_)


def _features(history: History) -> tuple[Ints, Floats]:
    """When each row becomes known, and rows of log volatility and of trend in deviations."""
    days, returns = history.basket
    moves = np.log(np.maximum(1 + returns[1:], 1e-6))
    if len(moves) < _WINDOW_DAYS:
        return np.empty(0, np.int64), np.empty((0, 2))
    windows = sliding_window_view(moves, _WINDOW_DAYS)
    deviation = np.maximum(windows.std(axis=1), 1e-6)
    trend = np.clip(windows.mean(axis=1) / deviation, -1, 1)
    return days[_WINDOW_DAYS:] + DAY_SECONDS, np.column_stack([np.log(deviation), trend])
