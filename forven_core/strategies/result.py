"""The full account of one backtest."""

from dataclasses import dataclass
from typing import NamedTuple

from forven_core.config import Costs
from forven_core.markets.bars import Floats, Ints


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
class Backtest:
    """Equity starts at 1. Ratios are fractions, and Sharpe ratios are annual."""

    market: str
    costs: Costs
    total_return: float
    buy_and_hold_return: float
    sharpe: float
    skill_sharpe: float
    max_drawdown: float
    time_in_market: float
    fees_paid: float  # in starting equities, as is slippage
    slippage_paid: float
    trades: list[Trade]
    timestamp: Ints  # a bar
    equity: Floats  # a bar, at its close
    days: Ints  # the opening stamp of each UTC day that has bars
    daily_returns: Floats
    skill_returns: Floats
    market_returns: Floats
    funding_paid: float  # in starting equities; below 0 when it was received
    bars_missing_funding: int  # of the market or its hedge, on which none was charged
    # A bar: the signed value held at its close, over equity. Of a hedged trade, the main leg's; of a short in a
    # binary market, minus that of its no shares.
    exposure: Floats
