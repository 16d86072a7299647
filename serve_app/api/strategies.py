"""Stored strategies: their evidence, what they wait for, their next move, and a person's controls on them."""

import re
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from daemon.floor import controls
from forven_actors.operations.exporting import FILES, export
from forven_actors.operations.listings import StrategyPage, promote, standing, strategy_page
from forven_actors.operations.strategy_detail import Dossier, dossier
from forven_core import promotion
from forven_core.evidence import Evidence
from forven_core.model import Model
from forven_core.store import Stage, Store
from serve_app.api.backend import Hive, Lane
from serve_app.api.inputs import Body, Limit, Offset, page

router = APIRouter(prefix="/strategies", tags=["Strategies"])

_FileName = Annotated[str, Path(pattern=f"^({'|'.join(map(re.escape, FILES))})$")]
_OneMarket = Annotated[str | None, Query(description="One of its markets. By default, all.")]


class Ending(Body):
    reason: str = Field("", max_length=1000)


class NewCeiling(Body):
    ceiling: float = Field(strict=True, description="The most capital that it may trade.")
    confirmation: str | None = Field(None, description="To raise it: the words GO LIVE, typed by a person.")


class EvidencePage(Model):
    evidence: list[Evidence]
    total: int
    offset: int


@router.get("")
def list_strategies(
    hive: Hive, stage: Stage | None = None, limit: Limit = 100, offset: Offset = 0
) -> StrategyPage:
    """Newest first."""
    return strategy_page(hive.store, stage, limit, offset)


@router.get("/{strategy_id}")
def get_strategy(strategy_id: str, hive: Hive) -> Dossier:
    """Its rule, its moves, and every check of its verdict."""
    return dossier(hive.store, strategy_id)


@router.get("/{strategy_id}/evidence")
def list_evidence(strategy_id: str, hive: Hive, limit: Limit = 100, offset: Offset = 0) -> EvidencePage:
    """Every verdict that it has had, oldest first."""
    history = hive.store.evidence.history(hive.store.strategies.get(strategy_id).id)
    return EvidencePage(**page("evidence", history, limit, offset))


@router.get("/{strategy_id}/why")
def why(strategy_id: str, hive: Hive) -> promotion.Standing:
    """What it is waiting for."""
    return standing(hive.store, strategy_id, hive.config)


@router.post("/{strategy_id}/promote")
async def promote_strategy(strategy_id: str, hive: Hive) -> promotion.Outcome:
    """Moves it, or queues the move for approval. If it lacks a requirement, the answer is a 409."""
    return await hive.act(Lane.QUICK, promote, strategy_id, hive.config)


@router.post("/{strategy_id}/ceiling")
async def set_ceiling(strategy_id: str, body: NewCeiling, hive: Hive) -> controls.StrategyChange:
    """Lowers a live grant's ceiling and cuts its positions to fit, or raises it."""
    return hive.redact(
        await hive.act(Lane.HALT, controls.set_ceiling, hive.config, strategy_id, **dict(body))
    )


@router.post("/{strategy_id}/revoke")
async def revoke_grant(strategy_id: str, hive: Hive, body: Ending | None = None) -> controls.StrategyChange:
    """Ends its live grant and closes its positions. It goes back to shadow."""
    reason = (body or Ending()).reason
    return hive.redact(await hive.act(Lane.HALT, controls.revoke, hive.config, strategy_id, reason))


@router.post("/{strategy_id}/archive")
async def archive_strategy(
    strategy_id: str, hive: Hive, body: Ending | None = None
) -> controls.StrategyChange:
    """Closes its positions, retires its agents and ends its grant, for good."""
    reason = (body or Ending()).reason
    return hive.redact(await hive.act(Lane.HALT, controls.archive, hive.config, strategy_id, reason))


@router.get("/{strategy_id}/export/{file}", response_class=Response)
async def export_strategy(
    strategy_id: str, file: _FileName, hive: Hive, market: _OneMarket = None
) -> Response:
    """Its rule, or all its trades or equity on open bars, as a download."""
    return await hive.act(Lane.HEAVY, _download, strategy_id, file, market, unseal=False)


@router.post("/{strategy_id}/export/{file}", response_class=Response)
async def export_unsealed(
    strategy_id: str, file: _FileName, hive: Hive, market: _OneMarket = None
) -> Response:
    """The same through the sealed bars, which costs a look. Its other files, of the same bars, cost no more."""
    return await hive.act(Lane.HEAVY, _download, strategy_id, file, market, unseal=True)


def _download(store: Store, strategy_id: str, file: str, market: str | None, unseal: bool) -> Response:
    record = store.strategies.get(strategy_id)
    if file == "rule.txt":  # which holds no figure, and so needs no bars and no look
        content = record.source.encode()
    else:
        content = export(store, record.id, market=market, unseal=unseal).file(file)
    headers = {"Content-Disposition": f'attachment; filename="{record.id}-{file}"'}
    return Response(content, headers=headers, media_type=FILES[file])
