"""All that the workspace holds on one strategy. It reads no bars."""

from typing import Any

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Paged, Read
from forven_core.config import Costs
from forven_core.evidence import Check, Evidence, Verdict
from forven_core.model import Model
from forven_core.store import Move, Stage, Store
from forven_core.store.market_info import Time
from forven_core.store.strategies import TRIAL


class StrategyDetail(Model):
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


class EvidencePage(Model):
    evidence: list[Evidence]
    total: int
    offset: int


class GetStrategy(Read):
    """Its rule, its moves, and every check of its verdict."""

    strategy_id: str

    def run(self, hive: LocalHive) -> StrategyDetail:
        return strategy_detail(hive.store, self.strategy_id)


class ListEvidence(Paged):
    """Every verdict that a strategy has had, oldest first."""

    strategy_id: str

    def run(self, hive: LocalHive) -> EvidencePage:
        history = hive.store.evidence.history(hive.store.strategies.get(self.strategy_id).id)
        return EvidencePage(
            evidence=history[self.offset :][: self.limit], total=len(history), offset=self.offset
        )


def strategy_detail(store: Store, strategy_id: str) -> StrategyDetail:
    """With its newest verdict, which is the one that promotion goes by."""
    record, evidence = store.strategies.get(strategy_id), store.evidence.latest(strategy_id)
    command = "trials" if record.origin == TRIAL else "gauntlet"
    unjudged = {
        "verdict": Verdict.INCONCLUSIVE,
        "reason": f"It has not been judged. Run `forven {command} {record.id}`.",
    }
    found = dict(record) | (dict(evidence) if evidence else unjudged)
    return StrategyDetail(
        **{name: found[name] for name in found.keys() & StrategyDetail.model_fields.keys()},
        generated=any(store.markets.info(name).generated for name in record.markets),
        moves=store.strategies.history(record.id),
    )
