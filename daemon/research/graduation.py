"""The brain's work on strategies that have a verdict: moving them on, staffing them, and watching for decay."""

from daemon.research.context import ResearchContext
from forven_core import promotion
from forven_core.errors import ForvenError
from forven_core.promotion.retirement import needs_review
from forven_core.store import Stage, StrategyRecord
from forven_core.store.research import Action, Kind
from forven_core.store.roster import Roster
from forven_core.store.rows import MAX_PAGE
from forven_core.store.stages import TRADING_STAGES
from forven_core.store.trials import TrialLog
from swarm.lifecycle.factory import AgentFactory

_LAST_STAGES = (Stage.LIVE_GRADUATED, Stage.ARCHIVED)


def queue_reviews(context: ResearchContext) -> None:
    """Of each trading strategy that is past the floor or the ceiling, daily, and at each new depth of drawdown."""
    for strategy in _trading(context):
        forward = context.store.forward.get(strategy.id, strategy.stage)
        if forward and needs_review(forward, context.settings):
            state = f"{strategy.stage} {int(forward.days)} {forward.max_drawdown!r}"
            with context.transaction():
                if [each.progress for each in context.tasks.list(strategy.id, limit=1)] != [state]:
                    context.tasks.mark(context.tasks.queue(Kind.REVIEW, strategy.id)[0], state)


def promote(context: ResearchContext) -> int:
    """How many moves were made or queued. Only a strategy that has had a look, or a trial, can have a certificate."""
    store, auto_paper, count = context.store, context.settings.auto_approve_promotions, 0
    for id in (*store.looks.strategy_ids(), *TrialLog(store).ids()):
        if id not in store.strategies or store.strategies.get(id).stage in _LAST_STAGES:
            continue
        with context.transaction():
            while (outcome := promotion.advance(store, id, context.config, auto_paper=auto_paper)).moved:
                context.decisions.settle(Action.PROMOTE, id, f"it went on to {outcome.stage}")
                context.decisions.record(Action.PROMOTE, id, f"It qualified for {outcome.stage}.")
                count += 1
            if outcome.action == "queued" and outcome.approval:
                reason = (
                    f"It qualifies for {outcome.approval.kind}, and waits on approval {outcome.approval.id}."
                )
                context.decisions.settle(Action.QUEUE, id, "approved")
                context.decisions.record(Action.QUEUE, id, reason)
                count += 1
    return count


def staff(context: ResearchContext) -> list[str]:
    """Gives an agent to each certified strategy that awaits one, for a running hive to take up. Returns refusals."""
    store, refusals = context.store, list[str]()
    if store.control.halted():
        return refusals
    factory, roster = AgentFactory(store, context.config, by_operator=False), Roster(store)
    for id in reversed(roster.unstaffed()):
        try:
            with context.transaction():
                if id in roster.unstaffed() and not store.evidence.certificate_fault(id):
                    context.decisions.record(
                        Action.STAFF, id, "It is approved for paper.", factory.from_stored(id).id
                    )
        except ForvenError as error:
            refusals.append(f"{id} has no agent yet. {error}")
    return refusals


def _trading(context: ResearchContext) -> list[StrategyRecord]:
    return [each for stage in TRADING_STAGES for each in context.store.strategies.list(stage, MAX_PAGE)]
