"""A strategy's positions moved in time: as often long, short and flat as the real one, with no timing.

All members move by the same shift, so a copy is as hedged and as spread out as the real one. Every copy would pay the
real one's costs, so all of them are compared before costs.
"""

import math

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats
from forven_core.markets.instrument import Instrument
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import returns_of

# Of the history. A smaller shift would keep some of the real timing. A larger one comes round as a small shift back,
# which shows a slow rule the very moves that it reacts to.
_NEAREST, _FURTHEST = 0.05, 0.5


class Shifts:
    def __init__(self, history: History, strategy: Strategy) -> None:
        backtest, panel = history.run(strategy, cost_factor=0), history.tables.panel
        self._returns = returns_of(backtest.equity)
        self._day = np.searchsorted(backtest.days, backtest.timestamp // DAY_SECONDS * DAY_SECONDS)
        rows = slice(-len(self._returns), None)
        weights = backtest.holdings.weights.astype(np.float64)
        if any(binary := [market.instrument is Instrument.BINARY for market in history.markets]):
            # The moves are the yes share's, so a short is valued in those.
            close = panel.standing(market.bars.close for market in history.markets)[rows]
            short = (weights < 0) & binary
            weights[short] *= close[short] / (1 - close[short])
        # Shaped (members, bars). The weights come twice over, so that every shift of them is a slice.
        self._moves = np.ascontiguousarray(history.tables.returns[rows].T, np.float32)
        self._weights = np.ascontiguousarray(np.tile(weights.T.astype(np.float32), 2))

    def share_beaten(self, count: int = 500) -> float:
        """The share of circular shifts whose bar returns have a lower t-statistic than the real ones."""
        real = _t_statistic(self._returns)
        return float(np.mean([_t_statistic(self._shifted(share)) < real for share in _shares(count)]))

    def daily(self, copies: int) -> Floats:
        """Daily returns shaped (1 + copies, days): the real strategy's, then the shifted copies'."""
        rows = [self._returns, *map(self._shifted, _shares(copies))]
        return np.array([np.bincount(self._day, row) for row in rows], np.float64)

    def _shifted(self, share: float) -> Floats:
        bars = len(self._returns)
        first = bars - int(share * bars)
        returns: Floats = np.einsum("ij,ij->j", self._weights[:, first : first + bars], self._moves)
        return returns


def _shares(count: int) -> Floats:
    """One in each equal part of the range. Even steps could keep in time with a daily or weekly pattern."""
    within = np.random.default_rng(0).random(count)
    return _NEAREST + (_FURTHEST - _NEAREST) * (np.arange(count) + within) / count


def _t_statistic(returns: Floats) -> float:
    return float(returns.sum()) / math.sqrt(max(float(np.einsum("i,i", returns, returns)), 1e-300))
