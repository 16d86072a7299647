"""The workspace: SQLite for records and Parquet for bars."""

from forven_core.store.approvals import Approval, ApprovalKind, ApprovalStatus, Grant
from forven_core.store.control import Halt
from forven_core.store.events import Event, NewEvent
from forven_core.store.forward import ForwardRecord
from forven_core.store.looks import Look
from forven_core.store.market_info import MarketInfo
from forven_core.store.series import SeriesInfo
from forven_core.store.stages import Move, Stage
from forven_core.store.strategies import NewStrategy, StrategyRecord
from forven_core.store.workspace import Store

__all__ = [
    "Approval",
    "ApprovalKind",
    "ApprovalStatus",
    "Event",
    "ForwardRecord",
    "Grant",
    "Halt",
    "Look",
    "MarketInfo",
    "Move",
    "NewEvent",
    "NewStrategy",
    "SeriesInfo",
    "Stage",
    "Store",
    "StrategyRecord",
]
