"""What an Engine and a Trader report. Money is in the account's currency, and times are seconds since 1970 UTC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from forven_core.markets.bars import Floats, Ints


class Receipt(NamedTuple):
    """The answer to an order or an amendment. A refusal names its check, and has no `order_id`."""

    accepted: bool
    order_id: int | None
    check: str = ""
    reason: str = ""


class Order(NamedTuple):
    id: int
    side: str  # "buy" or "sell"
    quantity: float
    price: float | None  # None for a market order
    time: float
    reduce_only: bool


class Fill(NamedTuple):
    """On a bar, `time` is the bar's opening stamp. The price includes slippage."""

    time: float
    market: str
    side: str  # "buy" or "sell"
    quantity: float
    price: float
    fee: float
    order_id: int | None  # None unless it came from `submit_order`

    @property
    def signed_quantity(self) -> float:
        return self.quantity if self.side == "buy" else -self.quantity


class Position(NamedTuple):
    """One leg. `quantity` is negative for a short and 0 when flat; `stop` and `target` are the strategy's."""

    market: str
    quantity: float
    entry_price: float
    mark: float
    notional: float
    unrealized_pnl: float
    stop: float | None = None
    target: float | None = None


class Quotes(NamedTuple):
    """What a quoting strategy has resting, from `act` until the bar closes."""

    bid: float | None
    ask: float | None
    quantity: float


class ClosedTrade(NamedTuple):
    """The fields of a backtest's Trade, with the real quantity, and then the profit after costs and funding."""

    side: str  # "long" or "short"
    entry_time: int
    entry_price: float
    exit_time: int
    exit_price: float
    exit_reason: str  # a backtest's, or "flatten" or "manual"
    quantity: float
    net_return: float
    pnl: float


class Withheld(NamedTuple):
    """An entry that was not made in full. `quantity` is what the strategy asked for, before `scale`."""

    time: float
    side: str  # "buy" or "sell"
    quantity: float
    price: float
    scale: float  # 0 for a skipped entry
    check: str = ""  # these two, for a refused one
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Activity:
    """What one call on a Trader did. The arrays have a row for each bar that it closed."""

    fills: list[Fill]
    trades: list[ClosedTrade]
    refusals: list[Withheld]
    scaled: list[Withheld]  # shrunk or skipped by `entry_scale`
    times: Ints  # of each close
    equity: Floats
    returns: Floats  # since the close before; these and `pnl` leave out deposits and withdrawals
    pnl: Floats
    exposure: Floats  # the main leg's signed value over equity
    trade_markets: Sequence[str] = ()  # of each trade, for a portfolio, which lists no fills
    gross: Floats | None = None  # a portfolio's longs plus shorts, over equity
