"""One strategy over stored markets: its backtest as JSON, or its files as downloads."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from forven_actors.operations.agents import TradeRow
from forven_actors.operations.backtesting import RunBacktest
from forven_actors.operations.exporting import FILES, ExportStrategy
from forven_actors.operations.operation import Lane
from forven_actors.operations.sweeping import Compare, Sweep
from forven_core.config import Costs
from forven_core.model import Model
from forven_core.strategies.tear_sheet import TearSheet
from serve_app.access import require
from serve_app.api.backend import AppBackend
from serve_app.api.binding import bind, fields_model, vetted
from serve_app.api.inputs import MAX_PAGE

router = APIRouter()
_grids = APIRouter(tags=["Backtests"])
bind(_grids, "POST /backtests/sweep", Sweep)
bind(_grids, "POST /backtests/compare", Compare)
router.include_router(_grids)


_Body = fields_model(
    RunBacktest,
    limit=(int, Field(MAX_PAGE, ge=0, le=MAX_PAGE, description="Of trades. The figures cover all of them.")),
    offset=(int, Field(0, ge=0)),
)
_FileName = Annotated[str, Path(pattern=f"^({'|'.join(map(re.escape, FILES))})$")]
_OneMarket = Annotated[str | None, Query(description="One of its markets. By default, all.")]


class BacktestTrade(TradeRow):
    market: str | None = Field(None, exclude_if=lambda name: name is None, description="In a universe.")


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
    cagr: float
    volatility: float
    sortino: float
    calmar: float
    turnover: float
    time_in_market: float
    fees_paid: float
    slippage_paid: float
    funding_paid: float
    holding_costs_paid: float
    bars_missing_funding: int
    tear_sheet: TearSheet
    pessimistic_return: float = Field(description="The total, with the fills that the gauntlet uses.")
    pessimistic_sharpe: float
    warnings: list[str]
    source: str
    members: list[dict[str, Any]] = Field([], exclude_if=lambda rows: not rows, description="Of a universe.")
    trades: list[BacktestTrade] = Field(description="One page of them, oldest first.")
    total_trades: int
    offset: int


@router.post("/backtests", tags=["Backtests"], description=RunBacktest.__doc__)
async def run_backtest(body: _Body, http: Request, backend: AppBackend) -> BacktestResult:  # type: ignore[valid-type]
    given: dict[str, Any] = dict(body)
    limit, offset = given.pop("limit"), given.pop("offset")
    request = RunBacktest(**given)
    require(http.state.level, request.needs())

    def run() -> BacktestResult:
        done = backend.with_store(vetted(request, backend.store))
        return BacktestResult(**done.document(slice(offset, offset + limit)), offset=offset)

    return await backend.run(Lane.HEAVY, run)


@router.get("/strategies/{strategy_id}/export/{file}", tags=["Strategies"], response_class=Response)
async def export_strategy(
    strategy_id: str, file: _FileName, backend: AppBackend, market: _OneMarket = None
) -> Response:
    """Its rule, or all its trades or equity on open bars, as a download."""
    return await backend.run(Lane.HEAVY, _download, backend, strategy_id, file, market, unseal=False)


@router.post("/strategies/{strategy_id}/export/{file}", tags=["Strategies"], response_class=Response)
async def export_unsealed(
    strategy_id: str, file: _FileName, backend: AppBackend, market: _OneMarket = None
) -> Response:
    """The same through the sealed bars, which costs a look. Its other files, of the same bars, cost no more."""
    return await backend.run(Lane.HEAVY, _download, backend, strategy_id, file, market, unseal=True)


def _download(backend: AppBackend, strategy_id: str, file: str, market: str | None, unseal: bool) -> Response:
    record = backend.store.strategies.get(strategy_id)
    if file == "rule.txt":  # which holds no figure, and so needs no bars and no look
        content = record.source.encode()
    else:
        content = backend.with_store(
            ExportStrategy(strategy_id=record.id, market=market, unseal=unseal)
        ).file(file)
    headers = {"Content-Disposition": f'attachment; filename="{record.id}-{file}"'}
    return Response(content, headers=headers, media_type=FILES[file])
