"""All that the workspace holds on one strategy. It reads no bars."""

from typing import Any

from pydantic import Field

from forven_core.config import Costs
from forven_core.evidence import Check, Verdict
from forven_core.model import Model
from forven_core.store import Move, Stage, Store
from forven_core.store.market_info import Time


class Dossier(Model):
    id: str
    source: str
    markets: list[str]
    generated: bool
    timeframe: str
    costs: Costs
    stage: Stage
    origin: str
    parent_id: str | None
    seen_until: Time | None
    metrics: dict[str, Any] = Field(description="Its figures on open bars, if a search or tuning made it.")
    verdict: Verdict
    reason: str
    robustness: float = 0
    look: int | None = None
    checks: list[Check] = Field(default_factory=list)
    moves: list[Move]


def dossier(store: Store, strategy_id: str) -> Dossier:
    """With its newest verdict, which is the one that promotion goes by."""
    record, evidence = store.strategies.get(strategy_id), store.evidence.latest(strategy_id)
    unjudged = {
        "verdict": Verdict.INCONCLUSIVE,
        "reason": f"It has not been judged. Run `forven gauntlet {record.id}`.",
    }
    found = dict(record) | (dict(evidence) if evidence else unjudged)
    return Dossier(
        **{name: found[name] for name in found.keys() & Dossier.model_fields.keys()},
        generated=any(store.markets.info(name).generated for name in record.markets),
        moves=store.strategies.history(record.id),
    )
