"""How each strategy has traded since it was frozen, stage by stage."""

import json
from dataclasses import asdict, dataclass

from forven_core.errors import ForvenError
from forven_core.store.database import Database
from forven_core.store.stages import TRADING_STAGES, parse_stage
from forven_core.store.strategies import Strategies


@dataclass(frozen=True)
class ForwardRecord:
    """One stage alone. `trades` are closed ones, ratios are fractions, and `sharpe` is annual.

    `profit_factor` is infinite when there are gains and no losses. A figure that is not known is NaN.
    """

    days: float
    trades: int
    total_return: float
    max_drawdown: float
    sharpe: float
    profit_factor: float


class ForwardRecords:
    def __init__(self, database: Database, strategies: Strategies) -> None:
        self._database = database
        self._strategies = strategies

    def put(self, strategy_id: str, stage: str, record: ForwardRecord) -> None:
        """Replaces the stage's record."""
        if parse_stage(stage) not in TRADING_STAGES:
            raise ForvenError(f"Nothing trades in {stage}. Give one of {', '.join(TRADING_STAGES)}.")
        figures = {name: float(value) for name, value in asdict(record).items()}
        if not all(0 <= figures[name] < 1e12 for name in ("days", "trades")):
            raise ForvenError(
                f"A forward record cannot have {record.days} days and {record.trades} trades. Count from 0."
            )
        with self._database.transaction():
            self._database.write(
                "INSERT OR REPLACE INTO forward_records VALUES (?, ?, ?)",
                self._strategies.get(strategy_id).id,
                stage,
                json.dumps(figures | {"trades": int(record.trades)}),
            )

    def get(self, strategy_id: str, stage: str) -> ForwardRecord | None:
        sql = "SELECT document FROM forward_records WHERE strategy_id = ? AND stage = ?"
        stored = self._database.value(sql, strategy_id, parse_stage(stage))
        return None if stored is None else ForwardRecord(**json.loads(stored))
