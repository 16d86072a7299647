"""The bars that a strategy is judged on: one market, or several traded with equal weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forven_core.clock import YEAR_SECONDS
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import Backtest, max_drawdown
from gauntlet.statistics import sharpe

_CACHE_MEGABYTES = 192


def legs(markets: Sequence[Market], hedge: str | None) -> list[Market]:
    """All that is traded: the markets, and the hedge that each carries."""
    return [*markets, *(market.others[hedge] for market in markets if hedge and hedge in market.others)]


@dataclass(frozen=True, eq=False)
class Record:
    """How one strategy did. Daily series are the markets' mean, with a closed market counted as flat."""

    backtests: Sequence[Backtest]
    days_per_year: float

    @cached_property
    def days(self) -> Ints:
        return np.unique(np.concatenate([each.days for each in self.backtests]))

    def pooled(self, series: Sequence[Floats]) -> Floats:
        """The mean of a daily series for each market; days are along the last axis."""
        total = np.zeros((*series[0].shape[:-1], len(self.days)))
        for backtest, values in zip(self.backtests, series, strict=True):
            total[..., np.searchsorted(self.days, backtest.days)] += values
        return total / len(series)

    @cached_property
    def returns(self) -> Floats:
        return self.pooled([each.daily_returns for each in self.backtests])

    @cached_property
    def skill(self) -> Floats:
        return self.pooled([each.skill_returns for each in self.backtests])

    @property
    def skill_sharpe(self) -> float:
        return self.annual(self.skill)

    @property
    def total_return(self) -> float:
        return float(np.prod(1 + self.returns) - 1)

    @property
    def drawdown(self) -> float:
        """Marked at every bar for one market, and daily for several."""
        if len(self.backtests) == 1:
            return self.backtests[0].max_drawdown
        return max_drawdown(np.cumprod(1 + self.returns, dtype=np.float64))

    @property
    def trades(self) -> int:
        return sum(len(each.trades) for each in self.backtests)

    def annual(self, returns: Floats) -> float:
        return float(sharpe(returns, self.days_per_year))


class History:
    """Trading starts flat at the first bar from `since`; indicators warm up on the bars before it.

    Fills are pessimistic, as every judgement needs. Figures that must match a backtest's come from `as_backtest`.
    """

    def __init__(
        self, markets: Sequence[Market], costs: Costs, since: int | None = None, pessimistic: bool = True
    ) -> None:
        self.markets, self.costs, self._pessimistic = markets, costs, pessimistic
        self.since = min(int(market.bars.timestamp[0]) for market in markets) if since is None else since
        self.until = max(market.close_time() for market in markets)
        self.days_per_year = max(market.days_per_year for market in markets)

    @cached_property
    def backtesters(self) -> list[Backtester]:
        share = max(1, _CACHE_MEGABYTES // len(self.markets))
        return [Backtester(market, self.costs, share, self._pessimistic) for market in self.markets]

    def as_backtest(self) -> "History":
        """The same bars and caches, with the fills that a backtest and an agent use."""
        other = History(self.markets, self.costs, self.since, pessimistic=False)
        other.backtesters = [each.with_fills(pessimistic=False) for each in self.backtesters]
        return other

    @staticmethod
    def years_from(markets: Sequence[Market], since: int) -> float:
        """The span of bars from `since`, in the market that has the least."""
        spans = []
        for market in markets:
            stamps = market.bars.timestamp[market.bars.count_before(since) :]
            spans.append(market.close_time() - stamps[0] if len(stamps) else 0)
        return float(min(spans) / YEAR_SECONDS)

    @property
    def years(self) -> float:
        return self.years_from(self.markets, self.since)

    def run(self, strategy: Strategy, costs: Costs | None = None, skip: bool = True) -> Record:
        runs = [
            each.run(strategy, self.start(each.market), costs=costs, skip=skip) for each in self.backtesters
        ]
        return Record(runs, self.days_per_year)

    def skill_returns(self, strategies: Sequence[Strategy], like: Record) -> Floats:
        """Shaped (strategies, days), on the days of `like`, which is any run over this history."""
        programs = self._programs(strategies)
        return like.pooled(
            [each.skill_returns(programs, self.start(each.market)) for each in self.backtesters]
        )

    def trades(self, strategies: Sequence[Strategy]) -> Ints:
        programs = self._programs(strategies)
        counts = [each.score(programs, self.start(each.market))["trades"] for each in self.backtesters]
        return np.asarray(np.sum(counts, axis=0))

    def start(self, market: Market) -> int:
        return market.bars.count_before(self.since)

    def altered(self, change: Callable[[Market], Market]) -> "History":
        return History([change(market) for market in self.markets], self.costs, self.since, self._pessimistic)

    def _programs(self, strategies: Sequence[Strategy]) -> list[bytes]:
        for backtester in self.backtesters:
            backtester.require(each for strategy in strategies for each in strategy.inputs)
        return [strategy.program for strategy in strategies]
