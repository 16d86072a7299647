"""The full account of one backtest, on one market or on a universe."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from cpp_ext import _kernel
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.tear_sheet import TearSheet, cagr, calmar, sortino, volatility

# Those that are stored with a bred or tuned strategy.
FIGURES = ("sharpe", "skill_sharpe", "total_return", "daily_drawdown", "trades")


class Trade(NamedTuple):
    """A round trip. Prices include slippage, times are bars' opening stamps, and starting equity is 1."""

    side: str
    entry_time: int
    entry_price: float
    exit_time: int
    exit_price: float
    exit_reason: str
    quantity: float
    net_return: float  # of the account's equity at entry


@dataclass(frozen=True, eq=False)
class Trades(Sequence[Trade]):
    """Kept as columns, since a universe can have a million. They are in order of exit.

    Under a weight rule, a trade is a member held on one side, and its quantity is that first bought or sold.
    """

    side: Ints  # 1 or -1
    entry_time: Ints
    entry_price: Floats
    exit_time: Ints
    exit_price: Floats
    exit_reason: Ints  # a place in the kernel's EXIT_REASONS
    quantity: Floats
    net_return: Floats
    member: Ints  # a place among the backtest's markets
    stop: Floats  # the price as it stood at the exit, or infinite
    target: Floats
    hedge_quantity: Floats  # signed

    def __len__(self) -> int:
        return len(self.side)

    @overload
    def __getitem__(self, rows: int) -> Trade: ...
    @overload
    def __getitem__(self, rows: slice | Ints | NDArray[np.bool_]) -> "Trades": ...
    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return next(iter(self[np.array([rows])]))
        return Trades(**{name: column[rows] for name, column in vars(self).items()})

    def __iter__(self) -> Iterator[Trade]:
        make = partial(tuple.__new__, Trade)  # `Trade._make` would be a Python call for each
        return map(make, zip(*(column.tolist() for column in self.columns().values()), strict=True))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Trades):
            return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in Trade._fields)
        return isinstance(other, Sequence) and list(self) == list(other)

    def columns(self) -> dict[str, NDArray[Any]]:
        """The fields of `Trade`, with sides and reasons in words."""
        return {name: getattr(self, name) for name in Trade._fields} | {
            "side": np.array(["short", "long"], object)[(self.side > 0).astype(int)],
            "exit_reason": np.array(_kernel.EXIT_REASONS, object)[self.exit_reason],
        }


@dataclass(frozen=True, eq=False)
class Holdings:
    """What an account held in each of its markets. Tables are shaped (bars, members), in fractions of equity."""

    names: Sequence[str]
    groups: Sequence[str]
    weights: NDArray[np.float32]  # signed, at each close
    traded: NDArray[np.float32]  # the value bought or sold on each bar
    contributions: Floats  # for each member, the sum of what it added to each bar's return

    @cached_property
    def gross(self) -> Floats:
        return np.asarray(np.abs(self.weights).sum(axis=1, dtype=np.float64))


@dataclass(frozen=True, eq=False)
class Backtest:
    """Equity starts at 1. Ratios are fractions, and Sharpe ratios are annual.

    On a universe, "the market" is its members in equal weights, without costs.
    """

    market: str
    costs: Costs
    days_per_year: float
    total_return: float
    buy_and_hold_return: float
    sharpe: float
    skill_sharpe: float
    max_drawdown: float
    time_in_market: float
    fees_paid: float  # in starting equities, as is slippage
    slippage_paid: float
    trades: Trades
    timestamp: Ints  # a bar
    equity: Floats  # a bar, at its close
    buy_and_hold: Floats  # the same, of holding the market
    days: Ints  # the opening stamp of each UTC day that has bars
    daily_returns: Floats
    skill_returns: Floats
    market_returns: Floats
    funding_paid: float  # in starting equities; below 0 when it was received
    bars_missing_funding: int  # of the market or its hedge, on which none was charged; summed over members
    # A bar: the signed value held at its close, over equity. Of a hedged trade, the main leg's; of a short in a
    # binary market, minus that of its no shares; on a universe, the net of all members.
    exposure: Floats
    holdings: Holdings
    holding_costs_paid: float = 0.0  # rolls and borrowing, in starting equities
    holds_weights: bool = False  # Then its trades say little, and evidence is counted in days.

    @property
    def figures(self) -> dict[str, float]:
        """The `FIGURES`."""
        deepest = max_drawdown(np.cumprod(1 + self.daily_returns, dtype=np.float64))
        values = (self.sharpe, self.skill_sharpe, self.total_return, deepest, len(self.trades))
        return dict(zip(FIGURES, values, strict=True))

    @property
    def years(self) -> float:
        return len(self.days) / self.days_per_year

    @property
    def cagr(self) -> float:
        return cagr(self.total_return, self.years)

    @property
    def volatility(self) -> float:
        return volatility(self.daily_returns, self.days_per_year)

    @property
    def sortino(self) -> float:
        return sortino(self.daily_returns, self.days_per_year)

    @property
    def calmar(self) -> float:
        return calmar(self.cagr, self.max_drawdown)

    @property
    def turnover(self) -> float:
        """The value bought and sold in a year, over equity."""
        return float(self.holdings.traded.sum(dtype=np.float64)) / self.years

    @property
    def cost_drag(self) -> dict[str, float]:
        """What each cost takes from a year's return: its mean rate, times the shares of equity that it was paid on."""
        opening = np.append(1.0, self.equity[:-1])
        traded, held = self.holdings.traded.sum(axis=1, dtype=np.float64), self.holdings.gross

        def yearly(paid: float, shares: Floats) -> float:
            amount = float(shares @ opening)
            return paid * (float(shares.sum()) / amount if amount else 1.0) / self.years

        drag = {"fees": yearly(self.fees_paid, traded), "slippage": yearly(self.slippage_paid, traded)}
        holding = {"funding": self.funding_paid, "rolls_and_borrowing": self.holding_costs_paid}
        return drag | {name: yearly(paid, held) for name, paid in holding.items() if paid}

    @cached_property
    def tear_sheet(self) -> TearSheet:
        return TearSheet.of(
            self.days,
            self.daily_returns,
            self.days_per_year,
            marks=(self.timestamp, self.equity),
            trade_returns=self.trades.net_return,
            time_in_market=self.time_in_market,
            exposure=self.holdings.gross.mean(),
            turnover=self.turnover,
            cost_drag=self.cost_drag,
        )


def max_drawdown(equity: Floats) -> float:
    """The deepest fall from a peak, counting the starting equity of 1 as one."""
    return float(1 - np.min(equity / np.maximum.accumulate(np.maximum(equity, 1.0)), initial=1.0))


def returns_of(equity: Floats) -> Floats:
    """Along the last axis, from a starting equity of 1. They are 0 once it is ruined."""
    before = np.concatenate([np.ones_like(equity[..., :1]), equity[..., :-1]], axis=-1)
    returns: Floats = np.divide(equity - before, before, out=np.zeros_like(before), where=before > 0)
    return returns
