"""Stored strategies: their evidence, what they wait for, and their next move."""

from fastapi import APIRouter

from forven_actors.dossier import Dossier, dossier
from forven_actors.listings import StrategyPage, promote, standing, strategy_page
from forven_core import promotion
from forven_core.evidence import Evidence
from forven_core.model import Model
from forven_core.store import Stage
from serve_app.api.backend import Hive, Lane
from serve_app.api.inputs import Limit, Offset, page

router = APIRouter(prefix="/strategies", tags=["Strategies"])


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
