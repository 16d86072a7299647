"""Stages, approvals and events as text for a terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from forven_actors.cli.output import columns, errors, footer, say
from forven_actors.operations.pipeline import ApprovalPage, EventPage, ModeResult, StrategyPage
from forven_actors.report.wording import ratio
from forven_core.clock import iso
from forven_core.promotion import Decision, Outcome, Standing
from forven_core.promotion.standing import approve_command
from forven_core.store import Approval, ApprovalStatus, Stage, StrategyRecord
from forven_core.store.evidence import Ruling
from forven_core.text import printable

if TYPE_CHECKING:
    from daemon.floor.controls import StrategyChange

_MODES = {
    "observe": "Nothing is promoted or queued unless you ask.",
    "semi": "Strategies that qualify move on, or are queued for you. Going live needs your approval.",
}
_MODES["auto"] = _MODES["semi"]


def show_mode(result: ModeResult) -> None:
    say(f"The mode is {result.mode}. {_MODES[result.mode]}")


def show_strategies(page: StrategyPage, rulings: Mapping[str, Ruling]) -> None:
    columns(
        ["Id", "Stage", "Verdict", "Skill", "Markets", "Bars", "Origin", "Created"],
        (
            [
                each.id,
                each.stage + " (uncertified)" * each.uncertified,
                rulings[each.id].verdict if each.id in rulings else "",
                ratio(skill) if isinstance(skill := each.metrics.get("skill_sharpe"), float) else "",
                ",".join(each.markets),
                each.timeframe,
                each.origin,
                iso(each.created_at)[:10],
            ]
            for each in page.strategies
        ),
    )
    footer(len(page.strategies), page.offset, page.total, "No strategies. `forven research` breeds some.")
    if page.strategies:
        say("Skill is the skill Sharpe on open bars, which flatter a rule that was bred on them.")


def show_approvals(page: ApprovalPage) -> None:
    columns(
        ["Id", "Kind", "Subject", "Status", "Requested", "Reason"],
        (
            [
                str(each.id),
                each.kind,
                each.subject_id,
                each.status,
                iso(each.requested_at),
                each.note or each.reason,
            ]
            for each in page.approvals
        ),
    )
    footer(len(page.approvals), page.offset, page.total, "No approvals.")
    if pending := [each for each in page.approvals if each.status is ApprovalStatus.PENDING]:
        say(f"Next: `{approve_command(pending[0])}`, or `forven deny {pending[0].id}`.")


def show_events(page: EventPage) -> None:
    columns(
        ["Id", "Time", "Kind", "Subject", "Message"],
        ([str(each.id), iso(each.at), each.kind, each.subject, each.message] for each in page.events),
    )
    if not page.events:
        say("No events.")


def show_standing(standing: Standing) -> None:
    say(f"Strategy {standing.id}. {standing.summary}")
    if standing.waiting_for:
        say(f"Before {standing.next_stage}:" if standing.next_stage else "It is waiting:")
    for line in standing.waiting_for:
        say(f"  - {line}")
    say(f"Next: {standing.next_command}")


def show_outcome(outcome: Outcome) -> None:
    if outcome.approval:
        say(f"Approval {outcome.approval.id} is pending. Next: {approve_command(outcome.approval)}")
    else:
        say(f"Strategy {outcome.strategy_id} moved to {outcome.stage}.")


def show_decision(decision: Decision) -> None:
    approval = decision.approval
    where = f" Strategy {approval.subject_id} is in {decision.stage}." if decision.stage else ""
    say(f"Approval {approval.id} is {approval.status}.{where} {approval.note}".rstrip())
    if decision.stage is Stage.PAPER and approval.status is ApprovalStatus.APPROVED:
        say(f"The hive's next tick gives it one agent. To start that now: forven spawn {approval.subject_id}")


def show_change(change: "StrategyChange") -> None:
    grant = (
        f"may trade at most {change.ceiling:,.2f} on {change.venue}"
        if change.ceiling
        else "has no live grant"
    )
    say(f"Strategy {change.strategy_id} is in {change.stage}, and {grant}.")
    if change.retired:
        say(f"Retired: {', '.join(change.retired)}.")
    for line in change.remaining or ["Nothing is left to close or cut."]:
        say(line)


def show_stakes(request: Approval, strategy: StrategyRecord, ceiling: float, venue: str) -> None:
    """On stderr, ahead of the prompt."""
    lines = [
        f"Approval {request.id}: strategy {strategy.id} on {', '.join(strategy.markets)}, {strategy.timeframe} bars.",
        *(f"    {line}" for line in strategy.source.splitlines()),
        request.reason,
        f"It will trade real money on {venue}, up to {ceiling:,.2f}.",
    ]
    errors.print("\n".join(map(printable, lines)), soft_wrap=True)
