"""Running strategies: the Engine keeps books and checks orders, and a Trader drives one from a strategy."""

from forven_core.trading.engine import Engine, ManualEngine
from forven_core.trading.entry_trader import EntryTrader
from forven_core.trading.limits import Limits
from forven_core.trading.portfolio import Allowance, PortfolioTrader
from forven_core.trading.records import (
    Activity,
    ClosedTrade,
    Fill,
    Order,
    Position,
    Quotes,
    Receipt,
    Withheld,
)
from forven_core.trading.revisions import ChangedHistoryError
from forven_core.trading.trader import Trader
from forven_core.trading.weight_trader import WeightTrader

__all__ = [
    "Activity",
    "Allowance",
    "ChangedHistoryError",
    "ClosedTrade",
    "Engine",
    "EntryTrader",
    "Fill",
    "Limits",
    "ManualEngine",
    "Order",
    "PortfolioTrader",
    "Position",
    "Quotes",
    "Receipt",
    "Trader",
    "WeightTrader",
    "Withheld",
]
