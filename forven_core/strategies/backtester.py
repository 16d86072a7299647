"""Runs strategies over one market, sharing indicator values between them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cpp_ext import _kernel
from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs
from forven_core.errors import DataError, StrategyError
from forven_core.markets.bars import Floats, Market
from forven_core.markets.funding import lacks_funding
from forven_core.markets.instrument import Instrument
from forven_core.strategies.code import Code, Input
from forven_core.strategies.inputs import MarketKernel
from forven_core.strategies.language import Strategy, compile_expression
from forven_core.strategies.result import Backtest, Holdings, Trades, max_drawdown, returns_of
from forven_core.strategies.terms import funding_totals

# Stamped on evidence. Raise it whenever the same strategy and bars could give another result.
ENGINE_VERSION = "3"

Scores = NDArray[np.void]  # a row a strategy, with the fields of `Score` in cpp_ext/src/marks.hpp
Table = tuple[NDArray[np.uint64], NDArray[np.uint64]]  # keys, and a row of bits for each


class Backtester:
    """A run trades bars [start, stop), starting flat; indicators always start from the market's first bar.

    With `pessimistic` fills, no stop, target or quote earns more than it would at its bar's close.
    """

    def __init__(
        self,
        market: Market,
        costs: Costs | None = None,
        cache_megabytes: int = 256,
        pessimistic: bool = False,
    ) -> None:
        bars = market.bars
        if not len(bars):
            raise DataError(f"Market '{market.name}' has no bars to test on. Import earlier history.")
        self.market = market
        self.costs = costs or Costs()
        self.pessimistic = pessimistic
        self._evaluator = MarketKernel(market, cache_megabytes << 20)
        self._simulator = self._evaluator.simulator
        self._lacks_funding: dict[str | None, NDArray[np.bool_]] = {}

    def with_fills(self, pessimistic: bool) -> "Backtester":
        """Another that shares this one's caches."""
        other = copy(self)
        other.pessimistic = pessimistic
        return other

    def require(self, inputs: Iterable[Input]) -> None:
        """Provides outside inputs, such as `Code.inputs`, to programs given to `score` or `skill_returns`."""
        self._evaluator.require(inputs)

    def score(self, programs: Sequence[bytes], start: int = 0, stop: int | None = None) -> Scores:
        """The fast path: one call into the kernel, with no trade list and no bar-by-bar equity."""
        return self._simulator.score(programs, *self._terms(start, stop, None), False, self.pessimistic)[0]

    def skill_returns(self, programs: Sequence[bytes], start: int = 0, stop: int | None = None) -> Floats:
        """Daily skill returns, shaped (programs, days)."""
        return self.score_with_days(programs, start, stop)[1]

    def score_with_days(
        self, programs: Sequence[bytes], start: int = 0, stop: int | None = None
    ) -> tuple[Scores, Floats]:
        """`score` and `skill_returns` in one pass."""
        scores, days = self._simulator.score(
            programs, *self._terms(start, stop, None), True, self.pessimistic
        )
        return scores, days.reshape(len(programs), -1 if programs else 0)

    def tabulate(self, programs: Sequence[bytes], max_bytes: int) -> Table:
        """Works out the programs' comparisons, as many as fit, for other backtesters of this market."""
        return self._simulator.tabulate(programs, max_bytes)

    def adopt(self, table: Table) -> None:
        """The table is read where it lies, which may be memory that processes share."""
        self._simulator.adopt(*table)

    def run(
        self,
        strategy: Strategy,
        start: int = 0,
        stop: int | None = None,
        *,
        costs: Costs | None = None,
        skip: bool = True,
    ) -> Backtest:
        """With `skip` off, the kernel steps through every bar as a running agent does, to the same result."""
        if strategy.needs_universe:
            raise StrategyError(
                "The strategy weighs or compares members, so it runs through a History of its markets."
            )
        self.require(strategy.inputs)
        statement = self.statement(strategy.program, start, stop, costs, skip)
        score, equity, bars = statement["score"][0], statement["equity"], self.market.bars[start:stop]
        exposure = self._exposure(statement["held"], bars.close, equity)
        held = self._buy_and_hold(start, start + len(bars))
        return Backtest(
            market=self.market.name,
            costs=costs or self.costs,
            days_per_year=self.market.days_per_year,
            total_return=float(score["total_return"]),
            buy_and_hold_return=float(held[-1] - 1),
            sharpe=float(score["sharpe"]),
            skill_sharpe=float(score["skill_sharpe"]),
            max_drawdown=max_drawdown(equity),
            time_in_market=float(score["time_in_market"]),
            fees_paid=statement["fees"],
            slippage_paid=statement["slippage"],
            trades=self._trades(statement["trades"]),
            timestamp=bars.timestamp,
            equity=equity,
            buy_and_hold=held,
            days=statement["days"] * DAY_SECONDS,
            daily_returns=statement["returns"],
            skill_returns=statement["skill"],
            market_returns=statement["market"],
            funding_paid=statement["funding"],
            bars_missing_funding=int(np.count_nonzero(self._unfunded(strategy.hedge)[start:stop])),
            exposure=exposure,
            holdings=self._holdings(statement["trades"], start, equity, exposure),
        )

    def statement(
        self, program: bytes, start: int, stop: int | None, costs: Costs | None, skip: bool
    ) -> "_kernel.Statement":
        """A run as the kernel gives it."""
        return self._simulator.run(program, *self._terms(start, stop, costs), skip, self.pessimistic)

    def providing(self, columns: Mapping[float, Floats]) -> AbstractContextManager[None]:
        return self._evaluator.providing(columns)

    def values(self, expression: str | Code, *, as_bits: bool | None = None) -> Floats:
        """An expression on every bar: NaN until it has warmed up, and 1 or 0 for a condition.

        Conditions are worked out as bits, as the simulator does, unless `as_bits` is False.
        """
        code = compile_expression(expression) if isinstance(expression, str) else expression
        return self._evaluator.values(code, code.is_condition if as_bits is None else as_bits)

    @cached_property
    def _funding(self) -> Floats:
        return funding_totals(self.market)

    def _buy_and_hold(self, start: int, stop: int) -> Floats:
        bars, resolution = self.market.bars, self.market.resolution
        worth = bars.close[start:stop].copy()
        if resolution and stop == len(bars):
            worth[-1] = resolution.outcome
        if len(self._funding):
            worth -= self._funding[start:stop, 2] - self._funding[start, 0]
        worth /= bars.open[start]
        return worth

    def _unfunded(self, hedge: str | None) -> NDArray[np.bool_]:
        if hedge not in self._lacks_funding:
            legs = [self.market, self.market.others[hedge]] if hedge else [self.market]
            self._lacks_funding[hedge] = np.any([lacks_funding(leg, self.market) for leg in legs], axis=0)
        return self._lacks_funding[hedge]

    def _exposure(self, held: Floats, close: Floats, equity: Floats) -> Floats:
        if self.market.instrument is Instrument.BINARY:
            close = np.where(held < 0, 1 - close, close)
        shares: Floats = np.divide(held * close, equity, out=np.zeros_like(held), where=equity > 0)
        return shares

    def _terms(
        self, start: int, stop: int | None, costs: Costs | None
    ) -> tuple[int, int, tuple[float, float, float]]:
        return start, len(self.market.bars) if stop is None else stop, (costs or self.costs).rates

    def _trades(self, rows: NDArray[np.void]) -> Trades:
        stamps = self.market.bars.timestamp
        return Trades(
            side=rows["side"].astype(np.int64),
            entry_time=stamps[rows["entry_bar"]],
            entry_price=rows["entry_price"],
            exit_time=stamps[rows["exit_bar"]],
            exit_price=rows["exit_price"],
            exit_reason=rows["reason"].astype(np.int64),
            quantity=rows["quantity"],
            net_return=rows["net_return"],
            member=np.zeros(len(rows), np.int64),
            stop=rows["stop"],
            target=rows["target"],
            hedge_quantity=rows["hedge_quantity"],
        )

    def _holdings(self, trades: NDArray[np.void], start: int, equity: Floats, exposure: Floats) -> Holdings:
        opening = np.append(1.0, equity[:-1])
        traded = value_traded(trades, start + len(equity), self.market)[start:] / np.where(
            opening > 0, opening, 1
        )
        weights, turned = (each.astype(np.float32)[:, None] for each in (exposure, traded))
        return Holdings(
            [self.market.name],
            [self.market.terms.group],
            weights,
            turned,
            returns_of(equity).sum(keepdims=True),
        )


def value_traded(trades: NDArray[np.void], bars: int, market: Market) -> Floats:
    """On each bar, of the kernel's trades in the main leg. A quoting trade's fills count at its first and last."""
    no_shares = (trades["side"] < 0) & (market.instrument is Instrument.BINARY)
    traded = np.zeros(bars)
    for end in ("entry", "exit"):
        price = trades[f"{end}_price"]
        traded += np.bincount(
            trades[f"{end}_bar"], trades["quantity"] * np.where(no_shares, 1 - price, price), bars
        )
    return traded
