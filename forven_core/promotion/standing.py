"""Where a strategy stands, for a person: what it waits for, and the command to run next."""

from forven_core.config import AutonomyMode, HiveConfig
from forven_core.model import Model
from forven_core.promotion.decisions import halt_in_the_way
from forven_core.promotion.moving import OBSERVING, awaited, standing_request
from forven_core.promotion.requirements import never_live, next_stage, unmet, unquoted
from forven_core.store import Approval, ApprovalKind, ApprovalStatus, Stage, Store, StrategyRecord
from forven_core.store.certificates import is_current


class Standing(Model):
    """It may quote a verdict's sealed figures, so it is not for models."""

    id: str
    stage: Stage
    next_stage: Stage | None
    uncertified: bool
    summary: str
    waiting_for: list[str]
    approval: Approval | None
    next_command: str


def why(store: Store, strategy_id: str, config: HiveConfig) -> Standing:
    with store.database.snapshot():
        strategy = store.strategies.get(strategy_id)
        request = standing_request(store, strategy)
        waiting_for, command = _wait(store, strategy, request, config)
        return Standing(
            id=strategy.id,
            stage=strategy.stage,
            next_stage=next_stage(strategy.stage),
            uncertified=strategy.uncertified,
            summary=_summary(store, strategy),
            waiting_for=waiting_for,
            approval=request,
            next_command=command,
        )


def approve_command(request: Approval) -> str:
    terms = " --ceiling AMOUNT --venue NAME" if request.kind is ApprovalKind.LIVE else ""
    return f"forven approve {request.id}{terms}"


def _summary(store: Store, strategy: StrategyRecord) -> str:
    if strategy.stage is Stage.ARCHIVED:
        reason = store.strategies.history(strategy.id)[-1].reason.rstrip(".")
        return f"It was archived: {reason}. An edit makes a new version, which starts afresh."
    if grant := store.approvals.live_grant(strategy.id):
        return f"It is approved to trade live on {grant.venue}, with at most {grant.ceiling:,.2f}."
    if strategy.uncertified:
        return (
            "It is on paper, uncertified. An edit makes a new version, which the gauntlet can certify first."
        )
    evidence = store.evidence.latest(strategy.id)
    verdict = f" Its verdict is {evidence.verdict}. {evidence.reason}" if evidence else ""
    return f"It is in the {strategy.stage} stage.{verdict}".rstrip()


def _wait(
    store: Store, strategy: StrategyRecord, request: Approval | None, config: HiveConfig
) -> tuple[list[str], str]:
    show = f"forven show {strategy.id}"
    if reduce_only := store.evidence.reduce_only(strategy.id):
        return [reduce_only], f"forven gauntlet {strategy.id}"
    if next_stage(strategy.stage) is None:
        return [], "forven status" if strategy.stage is Stage.LIVE_GRADUATED else show
    lacking = unmet(store, strategy.id, config)
    halted = halt_in_the_way(store) if strategy.stage is Stage.SHADOW else None
    waits = [*lacking, *filter(None, [halted, awaited(request) if request else None])]
    if strategy.uncertified or (strategy.stage is Stage.SHADOW and never_live(store, strategy)):
        return waits, show
    if store.evidence.certificate_fault(strategy.id):
        evidence = store.evidence.latest(strategy.id)
        return (
            waits,
            show
            if evidence and evidence.verdict == "rejected" and is_current(evidence.engine)
            else f"forven gauntlet {strategy.id}",
        )
    if lacking:
        obstacles = [*never_live(store, strategy), *unquoted(store, strategy, config)]
        return list(dict.fromkeys([*waits, *obstacles])), "forven agents"
    if halted and (halt := store.control.halted()):
        return waits, halt.resume_command
    if request and request.status is ApprovalStatus.PENDING:
        return waits, approve_command(request)
    if request is None:
        observing = store.control.mode(config.initial_mode) is AutonomyMode.Observe
        waits.append(OBSERVING if observing else "It qualifies, and a running hive will take it up.")
    return waits, f"forven promote {strategy.id}"
