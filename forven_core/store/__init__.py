"""The workspace: SQLite for records and Parquet for bars."""

from forven_core.store.looks import Look
from forven_core.store.market_info import MarketInfo
from forven_core.store.series import SeriesInfo
from forven_core.store.stages import Move, Stage
from forven_core.store.strategies import NewStrategy, StrategyRecord
from forven_core.store.workspace import Store

__all__ = ["Look", "MarketInfo", "Move", "NewStrategy", "SeriesInfo", "Stage", "Store", "StrategyRecord"]
