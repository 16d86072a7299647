"""The one way to run a strategy on its markets. However many they are, the result is that of one account."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from forven_core.clock import DAY_SECONDS, YEAR_SECONDS
from forven_core.config import Costs
from forven_core.errors import DataError
from forven_core.markets.bars import Floats, Ints, Market
from forven_core.markets.funding import lacks_funding
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.cost import check_cost
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import FIGURES, Backtest, max_drawdown, returns_of
from forven_core.strategies.shared_account import SharedAccount
from forven_core.strategies.skill import basket_skill, market_skill, sharpe
from forven_core.strategies.straddle_costs import charged
from forven_core.strategies.universe_tables import UniverseTables
from forven_core.strategies.weights import Days, Statement, WeightSimulator

_CACHE_MEGABYTES = 192


def legs(markets: Sequence[Market], hedge: str | None) -> list[Market]:
    """All that is traded: the markets, and the hedge that each carries."""
    return [*markets, *(market.others[hedge] for market in markets if hedge and hedge in market.others)]


class History:
    """Trading starts flat at the first bar from `since`; indicators warm up on the bars before it.

    Judgements need `pessimistic` fills, and figures that must match a backtest's come from `as_backtest`.
    """

    def __init__(
        self,
        markets: Sequence[Market],
        costs: Costs,
        since: int | None = None,
        pessimistic: bool = True,
        name: str = "",
    ) -> None:
        listed = [market for market in markets if len(market.bars)]
        if not listed:
            raise DataError(
                f"Market '{name or markets[0].name}' has no bars to test on. Import earlier history."
            )
        self.markets, self.costs, self.pessimistic = markets, costs, pessimistic
        self.name = name or ", ".join(market.name for market in markets)
        self.since = min(int(market.bars.timestamp[0]) for market in listed) if since is None else since
        self.until = max(market.close_time() for market in listed)
        self.days_per_year = max(market.days_per_year for market in listed)
        self._bars = sum(len(market.bars) for market in listed)
        self._engines = _Engines(markets, costs, self.since)

    @staticmethod
    def years_from(markets: Sequence[Market], since: int) -> float:
        """From the first bar of any market at or after `since`, to the last close of any."""
        later = [(market, market.bars.count_before(since)) for market in markets]
        spans = [
            (market.bars.timestamp[row], market.close_time())
            for market, row in later
            if row < len(market.bars)
        ]
        return (
            float(max(end for _, end in spans) - min(start for start, _ in spans)) / YEAR_SECONDS
            if spans
            else 0.0
        )

    @property
    def years(self) -> float:
        return self.years_from(self.markets, self.since)

    @property
    def tables(self) -> UniverseTables:
        return self._engines.tables

    @property
    def basket(self) -> tuple[Ints, Floats]:
        """Each day, those before `since` too, and the return of all listed members in equal weights."""
        return self._engines.basket

    @property
    def benchmark(self) -> Floats:
        """By day from `since`, what skill is measured against: the market, or the basket of equal risks."""
        return self._engines.benchmark[1]

    def as_backtest(self) -> "History":
        """The same bars and caches, with the fills that a backtest and an agent use."""
        other = copy(self)
        other.pessimistic = False
        return other

    def starting(self, since: int | None) -> "History":
        """The same bars and caches, traded from another date. None is the first bar."""
        other = History(self.markets, self.costs, since, self.pessimistic, self.name)
        other._engines.shared_by = self._engines
        return other

    def altered(self, change: Callable[[Market], Market]) -> "History":
        return History(
            [change(market) for market in self.markets], self.costs, self.since, self.pessimistic, self.name
        )

    def check_cost(self, strategies: Sequence[Strategy], repeats: int = 1) -> None:
        """Refuses runs that would take too long. A caller that plans many can ask before the first."""
        check_cost(strategies, self._bars, repeats)

    def run(self, strategy: Strategy, cost_factor: float = 1.0, skip: bool = True) -> Backtest:
        """All costs are times `cost_factor`. With `skip` off, it is stepped bar by bar, to the same result."""
        self.check_cost([strategy])
        engines = self._engines
        if self._is_plain(strategy):
            start = self.markets[0].bars.count_before(self.since)
            return engines.backtester.with_fills(self.pessimistic).run(
                strategy, start, costs=self.costs.times(cost_factor), skip=skip
            )
        if strategy.holds_weights:
            return self._result(strategy, *engines.weights.run(strategy, cost_factor, skip), cost_factor)
        return self._result(
            strategy, None, engines.shared.run(strategy, cost_factor, self.pessimistic, skip), cost_factor
        )

    def skill_returns(self, strategies: Sequence[Strategy]) -> Floats:
        """Shaped (strategies, days). Much faster than a run of each, where they are of one kind."""
        self.check_cost(strategies)
        if all(map(self._is_plain, strategies)):
            backtester = self._engines.backtester.with_fills(self.pessimistic)
            backtester.require(each for strategy in strategies for each in strategy.inputs)
            start = self.markets[0].bars.count_before(self.since)
            return backtester.skill_returns([each.program for each in strategies], start)
        if all(map(self._is_plain_weights, strategies)):
            return self._skill(*self._engines.weights.days(strategies))
        return np.array([self.run(each).skill_returns for each in strategies])

    def figures(self, strategies: Sequence[Strategy]) -> tuple[list[dict[str, Any]], Floats]:
        """The `FIGURES` of each, with no count of a weight rule's trades, and their `skill_returns`."""
        self.check_cost(strategies)
        if all(map(self._is_plain, strategies)):
            backtester = self._engines.backtester.with_fills(self.pessimistic)
            backtester.require(each for strategy in strategies for each in strategy.inputs)
            start = self.markets[0].bars.count_before(self.since)
            scores, skill = backtester.score_with_days([each.program for each in strategies], start)
            rows: Any = scores[list(FIGURES)].tolist()
        elif all(map(self._is_plain_weights, strategies)):
            before, days = self._engines.weights.days(strategies)
            skill, equity = self._skill(before, days), np.cumprod(1 + days.returns, axis=1)
            sharpes = (sharpe(each, self.days_per_year) for each in (days.returns, skill))
            rows = zip(*sharpes, equity[:, -1] - 1, map(max_drawdown, equity), repeat(None))
        else:
            runs = [(run.figures, run.skill_returns) for run in map(self.run, strategies)]
            return [figures for figures, _ in runs], np.array([skill for _, skill in runs])
        return [dict(zip(FIGURES, row, strict=True)) for row in rows], skill

    def runs_in_batches(self, strategy: Strategy) -> bool:
        """Whether many rules of its kind are much faster together than one by one."""
        return self._is_plain_weights(strategy) or self._is_plain(strategy)

    def activity(self, strategies: Sequence[Strategy]) -> Floats:
        """How much each trades: its count of trades or, for a weight rule, of days with a position."""
        self.check_cost(strategies)
        if all(map(self._is_plain, strategies)):
            backtester = self._engines.backtester
            backtester.require(each for strategy in strategies for each in strategy.inputs)
            start = self.markets[0].bars.count_before(self.since)
            return backtester.score([each.program for each in strategies], start)["trades"].astype(np.float64)
        if all(each.holds_weights for each in strategies):
            return np.asarray(
                np.count_nonzero(self._engines.weights.days(strategies)[1].returns, axis=1), np.float64
            )
        runs = zip(strategies, map(self.run, strategies), strict=True)
        return np.array(
            [
                np.count_nonzero(run.daily_returns) if each.holds_weights else len(run.trades)
                for each, run in runs
            ],
            np.float64,
        )

    def turnover(self, strategies: Sequence[Strategy]) -> Floats:
        """As `activity`, but for weight rules it is the value that each trades, in equities."""
        if all(each.holds_weights for each in strategies):
            return np.asarray(self._engines.weights.marks(strategies)[1].turnover.sum(axis=1))
        return self.activity(strategies)

    def next_weights(self, strategy: Strategy) -> tuple[Floats, Floats]:
        """As `WeightSimulator.next_weights`."""
        self.check_cost([strategy])
        return self._engines.weights.next_weights(strategy)

    @cached_property
    def _has_straddles(self) -> bool:
        return any(each.instrument.is_straddle for each in self.markets)

    def _is_plain(self, strategy: Strategy) -> bool:
        """Whether the one market's own simulator is the whole account."""
        return len(self.markets) == 1 and not self.markets[0].has_own_terms and not strategy.needs_universe

    def _is_plain_weights(self, strategy: Strategy) -> bool:
        """Whether the weight simulator is the whole account. It charges no straddle's spreads."""
        return strategy.holds_weights and not self._has_straddles

    def _skill(self, before: Days | None, days: Days) -> Floats:
        """`before` are the days before `since`, where they are known."""
        engines, count = self._engines, days.returns.shape[-1]
        returns, exposure = (np.hstack(pair) for pair in zip(before, days, strict=True)) if before else days
        benchmark = np.concatenate(engines.benchmark)[-returns.shape[-1] :]
        if len(self.markets) == 1:
            return market_skill(returns, benchmark, exposure, self.days_per_year)[..., -count:]
        return basket_skill(returns, benchmark, self.days_per_year)[..., -count:]

    def _result(
        self, strategy: Strategy, before: Days | None, statement: Statement, cost_factor: float
    ) -> Backtest:
        panel, start = self.tables.panel, self._engines.start
        if self._has_straddles:
            statement = charged(statement, self.markets, panel, start, self.costs, cost_factor)
        ends, equity = panel.day_ends(start), statement.equity
        returns, market = returns_of(equity[ends]), self._engines.market_returns[1]
        (skill,) = self._skill(before, Days(returns[None], statement.exposure[ends][None]))
        unfunded = (
            lacks_funding(leg, each)[each.bars.count_before(self.since) :].sum()
            for each in self.markets
            for leg in legs([each], strategy.hedge)
            if len(each.bars)
        )
        return Backtest(
            market=self.name,
            costs=self.costs,
            days_per_year=self.days_per_year,
            total_return=float(equity[-1] - 1),
            buy_and_hold_return=float(self._engines.buy_and_hold[-1] - 1),
            sharpe=float(sharpe(returns, self.days_per_year)),
            skill_sharpe=float(sharpe(skill, self.days_per_year)),
            max_drawdown=max_drawdown(equity),
            time_in_market=float(
                np.mean((statement.holdings.gross > 0) | statement.holdings.traded.any(axis=1))
            ),
            fees_paid=statement.fees,
            slippage_paid=statement.slippage,
            trades=statement.trades,
            timestamp=panel.timestamp[start:],
            equity=equity,
            buy_and_hold=self._engines.buy_and_hold,
            days=panel.timestamp[start:][ends] // DAY_SECONDS * DAY_SECONDS,
            daily_returns=returns,
            skill_returns=skill,
            market_returns=market,
            funding_paid=statement.funding,
            bars_missing_funding=int(sum(unfunded)),
            exposure=statement.exposure,
            holdings=statement.holdings,
            holding_costs_paid=statement.holding_costs,
            holds_weights=strategy.holds_weights,
        )


class _Engines:
    """What runs on one set of bars share. Each is made when it is first needed."""

    def __init__(self, markets: Sequence[Market], costs: Costs, since: int) -> None:
        self._markets, self._costs, self._since = markets, costs, since
        self.shared_by: _Engines | None = None  # of the same bars, from another start

    @cached_property
    def backtester(self) -> Backtester:
        return (
            self.shared_by.backtester
            if self.shared_by
            else Backtester(self._markets[0], self._costs, _CACHE_MEGABYTES)
        )

    @cached_property
    def tables(self) -> UniverseTables:
        return self.shared_by.tables if self.shared_by else UniverseTables(self._markets)

    @cached_property
    def start(self) -> int:
        start = self.tables.panel.count_before(self._since)
        if start == len(self.tables.panel):
            raise DataError("There are no bars to test on after that date. Give an earlier one.")
        return start

    @cached_property
    def weights(self) -> WeightSimulator:
        return WeightSimulator(self.tables, self._costs, self.start)

    @cached_property
    def shared(self) -> SharedAccount:
        return SharedAccount(self.tables, self._costs, self.start, _CACHE_MEGABYTES)

    @cached_property
    def buy_and_hold(self) -> Floats:
        """At each close from the start."""
        return self._growth(self.start, None)

    @cached_property
    def market_returns(self) -> tuple[Floats, Floats]:
        """By day: before the start, and from it."""
        return self._by_day(0, self.start), returns_of(
            self.buy_and_hold[self.tables.panel.day_ends(self.start)]
        )

    @cached_property
    def benchmark(self) -> tuple[Floats, Floats]:
        """Likewise. Members that no weight rule can trade, such as binary markets, are held in equal weights."""
        if len(self._markets) > 1:
            with suppress(DataError):
                return self.weights.basket
        return self.market_returns

    @cached_property
    def basket(self) -> tuple[Ints, Floats]:
        panel = self.tables.panel
        return panel.timestamp[panel.day_ends()] // DAY_SECONDS * DAY_SECONDS, self._by_day(0, None)

    def _growth(self, start: int, stop: int | None) -> Floats:
        return np.cumprod(1 + self.tables.basket_returns(start, stop), dtype=np.float64)

    def _by_day(self, start: int, stop: int | None) -> Floats:
        return returns_of(self._growth(start, stop)[self.tables.panel.day_ends(start, stop)])
