"""The one function that moves a strategy on."""

from dataclasses import asdict
from typing import Any, Literal

from pydantic import Field

from forven_core.config import AutonomyMode, HiveConfig
from forven_core.model import Model
from forven_core.promotion.kill_switch_odds import kill_switch_odds
from forven_core.promotion.requirements import APPROVAL_TO_LEAVE, next_stage, unmet
from forven_core.store import Approval, ApprovalKind, ApprovalStatus, Stage, Store, StrategyRecord
from forven_core.store.approvals import REFUSED

OBSERVING = "The mode is observe, so nothing is promoted until you ask."
_REASONS = {
    Stage.GAUNTLET: "It has a certified verdict.",
    Stage.PAPER: "The gauntlet certified it.",
    Stage.SHADOW: "Its paper record meets every requirement.",
    Stage.LIVE_GRADUATED: "Its paper and shadow records meet every requirement.",
}


class Outcome(Model):
    strategy_id: str
    action: Literal["moved", "queued", "waiting"] = Field(description="What this call did.")
    stage: Stage = Field(description="Where it is now.")
    approval: Approval | None = Field(None, description="The request that it waits on, new or not.")
    waiting_for: list[str] = Field(default_factory=list)

    @property
    def moved(self) -> bool:
        return self.action == "moved"


def advance(
    store: Store, strategy_id: str, config: HiveConfig, *, auto_paper: bool = False, asked: bool = False
) -> Outcome:
    """Moves it one stage, or queues the move for a person, or says what it waits for. It never goes live here.

    `asked` is for a person's own request, which counts in observe mode and after a denial.
    """
    with store.database.transaction():
        strategy = store.strategies.get(strategy_id)
        waiting = Outcome(strategy_id=strategy.id, action="waiting", stage=strategy.stage)
        lacking, target = unmet(store, strategy.id, config), next_stage(strategy.stage)
        if lacking or target is None:
            return waiting.model_copy(update={"waiting_for": lacking})

        kind = APPROVAL_TO_LEAVE.get(strategy.stage)
        request = standing_request(store, strategy)
        denied = request is not None and request.status in REFUSED
        allowed = asked or (
            store.control.mode(config.initial_mode) is not AutonomyMode.Observe and not denied
        )
        if allowed and (kind is None or (kind is ApprovalKind.PAPER and auto_paper)):
            store.strategies.move(strategy.id, target, _REASONS[target])
            return Outcome(strategy_id=strategy.id, action="moved", stage=target)
        if allowed and kind and (request is None or denied):
            reason, details, limit = (
                _REASONS[target],
                _details(store, strategy),
                config.floor.max_drawdown_pct,
            )
            if kind is ApprovalKind.LIVE and (odds := kill_switch_odds(store, strategy, limit)) is not None:
                details["kill_switch"] = {"max_drawdown": limit, "chance_in_a_year": odds}
                reason += (
                    f" With a whole account to itself, its ordinary drawdowns have a {odds:.0%} chance "
                    f"of reaching the kill switch at {limit:.0%} within a year."
                )
            request = store.approvals.request(kind, strategy.id, reason, details, again=True)
            waiting = waiting.model_copy(update={"action": "queued"})
        wait = OBSERVING if request is None else awaited(request)
        return waiting.model_copy(update={"approval": request, "waiting_for": [wait]})


def standing_request(store: Store, strategy: StrategyRecord) -> Approval | None:
    """The pending, denied or revoked request for its next move."""
    kind = APPROVAL_TO_LEAVE.get(strategy.stage)
    last = store.approvals.latest(kind, strategy.id) if kind else None
    return last if last and last.status in (ApprovalStatus.PENDING, *REFUSED) else None


def awaited(request: Approval) -> str:
    if request.status in REFUSED:
        return f"Approval {request.id} was {request.status}, and only a person can ask again."
    return f"Approval {request.id} is waiting for a person."


def _details(store: Store, strategy: StrategyRecord) -> dict[str, Any]:
    evidence = store.evidence.latest(strategy.id)
    records = {stage.value: store.forward.get(strategy.id, stage) for stage in (Stage.PAPER, Stage.SHADOW)}
    return {
        "version": strategy.version,
        "markets": strategy.markets,
        "timeframe": strategy.timeframe,
        "engine": evidence and evidence.engine,
        "forward": {stage: asdict(record) for stage, record in records.items() if record},
    }
