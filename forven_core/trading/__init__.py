"""Running strategies: the Engine keeps books and checks orders, and a Trader drives one from a strategy."""

from forven_core.trading.engine import Desk, Engine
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
from forven_core.trading.trader import Trader
from forven_core.trading.witness import ChangedHistoryError

__all__ = [
    "Activity",
    "ChangedHistoryError",
    "ClosedTrade",
    "Desk",
    "Engine",
    "Fill",
    "Limits",
    "Order",
    "Position",
    "Quotes",
    "Receipt",
    "Trader",
    "Withheld",
]
