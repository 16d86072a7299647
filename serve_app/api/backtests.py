"""One strategy over one stored market."""

from dataclasses import replace

from fastapi import APIRouter, Request
from pydantic import Field

from forven_core.config import Costs
from forven_core.model import Model
from forven_core.store import Store
from serve_app.access import Level, require
from serve_app.api.backend import Hive, Lane
from serve_app.api.inputs import MAX_PAGE, CostsBody, StrategyText, no_file

router = APIRouter(prefix="/backtests", tags=["Backtests"])


class BacktestBody(CostsBody):
    strategy: StrategyText
    market: str | None = Field(None, description="By default, a stored strategy's own.")
    unseal: bool = Field(False, description="Go past the seal. It costs a look, and takes the operator key.")
    limit: int = Field(MAX_PAGE, ge=0, le=MAX_PAGE, description="Of trades. The figures cover all of them.")
    offset: int = Field(0, ge=0)


class BacktestTrade(Model):
    side: str
    entry_time: str
    entry_price: float
    exit_time: str
    exit_price: float
    exit_reason: str
    quantity: float
    net_return: float


class BacktestResult(Model):
    """Equity starts at 1, and ratios are fractions."""

    market: str
    generated: bool
    start: str = Field(alias="from")
    end: str = Field(alias="to")
    bars: int
    sealed_from: str
    stopped_at_seal: bool
    look: int | None
    costs: Costs
    total_return: float
    buy_and_hold_return: float
    sharpe: float
    skill_sharpe: float
    max_drawdown: float
    time_in_market: float
    fees_paid: float
    slippage_paid: float
    funding_paid: float
    bars_missing_funding: int
    pessimistic_return: float = Field(description="The total, with the fills that the gauntlet uses.")
    pessimistic_sharpe: float
    warnings: list[str]
    source: str
    trades: list[BacktestTrade] = Field(description="One page of them, oldest first.")
    total_trades: int
    offset: int


@router.post("")
async def run_backtest(body: BacktestBody, request: Request, hive: Hive) -> BacktestResult:
    """Stops at the market's seal."""
    if body.unseal:
        require(request.state.level, Level.OPERATOR)
    config = hive.config
    costs = body.costs(config.costs) or (config.costs if "costs" in config.model_fields_set else None)

    def run(store: Store) -> BacktestResult:
        from forven_actors.operations.backtesting import backtest

        strategy = no_file(store, body.strategy)
        done = backtest(strategy, market=body.market, costs=costs, unseal=body.unseal, store=store)
        trades = done.result.trades
        shown = replace(done, result=replace(done.result, trades=trades[body.offset :][: body.limit]))
        return BacktestResult(**shown.document(), total_trades=len(trades), offset=body.offset)

    return await hive.act(Lane.HEAVY, run)
