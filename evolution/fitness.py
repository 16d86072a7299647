"""How much evidence of an edge a backtest gives, after the luck of the search that found it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.config import EvolutionConfig
from forven_core.markets.bars import Floats, Market
from forven_core.strategies.backtester import Scores

_MEAN_YEAR_DAYS = 365.25
_FEWEST_TRADES = 60  # about what leaves the sealed bars their 30
_NATS_PER_BIT = 1.0  # above log 2, which on generated markets chose rules that did worse out of sample


@dataclass(frozen=True)
class Fitness:
    """What a score is worth, given how much history it was measured on."""

    years: float
    min_trades: float

    @classmethod
    def of(cls, markets: Sequence[Market], config: EvolutionConfig) -> "Fitness":
        """The yearly floor on trades is for bars of up to an hour. It falls with the root of a longer bar."""
        first = min(market.bars.timestamp[0] for market in markets)
        last = max(market.bars.timestamp[-1] + market.bar_seconds for market in markets)
        years = float(last - first) / DAY_SECONDS / _MEAN_YEAR_DAYS
        longest = max(markets, key=lambda market: len(market.bars))
        yearly = config.min_trades_per_year * min(1.0, 3600 / longest.bar_seconds) ** 0.5
        return cls(years, max(1.0, min(max(_FEWEST_TRADES, yearly * years), len(longest.bars) / 20)))

    def merit(self, scores: Scores, bits: Floats) -> Floats:
        """Roughly the log odds of an edge that survives its costs; -inf under the floor on trades.

        Half the squared t-statistic is the evidence, and the description's length the prior against it.
        One factor of t is taken before costs: luck is no likelier for a rule that trades often, so a result
        earned against high costs is stronger evidence.
        """
        net = scores["skill_sharpe"]
        gross = np.maximum(net + scores["cost_sharpe"], np.abs(net))
        merit: Floats = self.years * net * gross / 2 - _NATS_PER_BIT * bits
        return np.where(self.feasible(scores), merit, -np.inf)

    def feasible(self, scores: Scores) -> np.typing.NDArray[np.bool_]:
        return (scores["trades"] >= self.min_trades) & (scores["total_return"] > -1)
