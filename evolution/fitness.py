"""Scores genomes on the markets of one search."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from cpp_ext import _kernel
from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs, EvolutionConfig
from forven_core.markets.bars import Floats, Market
from forven_core.strategies.backtester import Backtester, Scores, Table
from forven_core.strategies.code import Input

_MEAN_YEAR_DAYS = 365.25
_FEWEST_TRADES = 60  # about what leaves the sealed bars their 30
_NATS_PER_BIT = 1.0  # above log 2, which on generated markets chose rules that did worse out of sample
_MEANS = [name for name in _kernel.SCORE.names or () if name != "behaviour"]


@dataclass(frozen=True)
class Yardstick:
    """What a score is worth, given how much history it was measured on."""

    years: float
    min_trades: float

    @classmethod
    def of(cls, markets: Sequence[Market], config: EvolutionConfig) -> "Yardstick":
        spans = [
            market.bars.timestamp[-1] - market.bars.timestamp[0] + market.bar_seconds for market in markets
        ]
        years = float(np.mean(spans)) / DAY_SECONDS / _MEAN_YEAR_DAYS
        bars = np.mean([len(market.bars) for market in markets])
        return cls(years, max(1.0, min(max(_FEWEST_TRADES, config.min_trades_per_year * years), bars / 20)))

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


class Scorer:
    """Over several markets, each figure is the mean of theirs."""

    def __init__(
        self, markets: Sequence[Market], costs: Costs, cache_megabytes: int, inputs: Set[Input]
    ) -> None:
        share = max(1, cache_megabytes // len(markets))
        self._backtesters = [Backtester(market, costs, share, pessimistic=True) for market in markets]
        for backtester in self._backtesters:
            backtester.require(inputs)

    def adopt(self, tables: Sequence[Table]) -> None:
        """A table for each market."""
        for backtester, table in zip(self._backtesters, tables, strict=True):
            backtester.adopt(table)

    def score(self, programs: Sequence[bytes], pessimistic: bool = True) -> Scores:
        """Ranking needs pessimistic fills. The figures shown to people are a backtest's."""
        pooled, *others = (each.with_fills(pessimistic).score(programs) for each in self._backtesters)
        if others:
            for name in _MEANS:
                pooled[name] = np.mean([scores[name] for scores in (pooled, *others)], axis=0)
            pooled["behaviour"] += sum(scores["behaviour"] for scores in others)
        return pooled

    def skill_returns(self, programs: Sequence[bytes]) -> Floats:
        """Shaped (programs, days), with each market's days after the last one's."""
        return np.hstack([backtester.skill_returns(programs) for backtester in self._backtesters])
