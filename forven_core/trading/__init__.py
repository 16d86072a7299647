"""Running strategies: the Engine keeps books and checks orders, and a Trader drives one from a strategy."""

from forven_core.trading.engine import Engine, ManualEngine
from forven_core.trading.limits import Limits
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

__all__ = [
    "Activity",
    "ChangedHistoryError",
    "ClosedTrade",
    "Engine",
    "Fill",
    "Limits",
    "ManualEngine",
    "Order",
    "Position",
    "Quotes",
    "Receipt",
    "Trader",
    "Withheld",
]
