"""The research loop as text for a terminal."""

from collections.abc import Sequence

from daemon.research.desk import FROZEN
from daemon.research.results import (
    Added,
    CrucibleDetail,
    CruciblePage,
    DaemonRun,
    Discovery,
    JobList,
    JobRun,
    Overview,
    Queued,
)
from forven_actors.cli.output import columns, errors, footer, say
from forven_core.clock import iso
from forven_core.config import AutonomyMode
from forven_core.store.crucibles import Crucible, CrucibleStatus
from forven_core.store.research import ResearchDecision
from forven_core.text import plain


def show_run(run: DaemonRun) -> None:
    say(
        f"Cycles: {run.cycles}. Crucibles created: {run.crucibles_created}. "
        f"Searches: {run.searches}. Looks taken: {run.looks_taken}."
    )
    for error in run.errors:
        say(f"Error: {error}")
    show_overview(run)


def show_overview(overview: Overview) -> None:
    held = ", ".join(f"{count} {status}" for status, count in overview.crucibles.items()) or "none"
    say(f"Mode: {overview.mode}. Budget left today: {overview.budget_left}. Crucibles: {held}.")
    columns(
        ["Market", "Looks", "Left", "Certified"],
        (
            [each.market, str(each.looks), str(each.looks_left), " ".join(each.certified)]
            for each in overview.markets
        ),
    )
    for needs in filter(None, (each.needs for each in overview.markets)):
        say(needs)
    if not overview.markets:
        say("The workspace has no markets. Add one with `forven data import`.")
    if overview.mode is AutonomyMode.Observe:
        say(FROZEN)
    elif not overview.budget_left:
        say("The day's budget is spent. It renews at midnight UTC, or raise research.daily_budget.")
    if overview.pending_approvals:
        say(f"Waiting for you: {overview.pending_approvals}. See `forven approvals`.")


def show_status(overview: Overview) -> None:
    show_overview(overview)
    print()
    columns(
        ["Skill", "Confidence", "Outcomes"],
        ([each.skill, f"{each.confidence:.2f}", str(each.outcomes)] for each in overview.skills),
    )
    _decisions(overview.decisions)


def show_jobs(listing: JobList) -> None:
    columns(
        ["Job", "Every", "Runs", "Next run", "Last result"],
        (
            [
                each.id,
                f"{each.every_seconds // 60} min",
                str(each.runs),
                iso(each.next_run),
                "Under way, or cut short." if each.interrupted else each.summary,
            ]
            for each in listing.jobs
        ),
    )
    if listing.mode is AutonomyMode.Observe:
        say(FROZEN)


def show_job(run: JobRun) -> None:
    say(f"{run.job}: {run.summary}")


def log_job(run: JobRun) -> None:
    errors.print(plain(f"{run.job}: {run.summary}"), soft_wrap=True)


def show_crucibles(page: CruciblePage) -> None:
    _table(page.crucibles)
    nothing = "No crucibles. Add one with `forven crucibles add`, or run the daemon in auto."
    footer(len(page.crucibles), page.offset, page.total, nothing)


def show_crucible(detail: CrucibleDetail) -> None:
    crucible = detail.crucible
    say(f"Crucible {crucible.id} is {crucible.status}. {crucible.note}".rstrip())
    say(f"Claim: {crucible.claim}")
    if detail.understood != crucible.note:
        say(f"Understood: {detail.understood}")
    say(
        f"From: {crucible.origin} ({crucible.source}). Attempts: {crucible.attempts}, {crucible.fruitless} fruitless."
    )
    for line in (crucible.rule or "").splitlines():
        say(f"    {line}")
    if detail.candidates:
        print()
    columns(
        ["Strategy", "State", "Note"],
        ([each.strategy_id, each.state, each.note] for each in detail.candidates),
    )
    _decisions(detail.decisions)


def show_added(added: Added, mode: AutonomyMode) -> None:
    crucible = added.crucible
    say(
        f"Added crucible {crucible.id}."
        if added.created
        else f"It repeats crucible {crucible.id}, which is {crucible.status}."
    )
    say(f"Understood: {added.understood}")
    if added.created:
        say(
            FROZEN
            if mode is AutonomyMode.Observe
            else "A running daemon will take it up: `forven daemon run`."
        )


def show_discovery(found: Discovery) -> None:
    for line in (found.reason or "", *found.problems):
        say(line)
    _table(found.crucibles)
    if any(each.status is CrucibleStatus.PROPOSED for each in found.crucibles):
        say("Read each with `forven crucibles show ID`, and answer it in `forven approvals`.")


def show_queued(queued: Queued) -> None:
    say(f"Task {queued.task_id}. {queued.reason or 'A running daemon will take it up: `forven daemon run`.'}")


def _table(crucibles: Sequence[Crucible]) -> None:
    columns(
        ["Id", "Status", "Origin", "Markets", "Attempts", "Claim"],
        (
            [each.id, each.status, each.origin, ",".join(each.markets), str(each.attempts), each.claim[:100]]
            for each in crucibles
        ),
    )


def _decisions(decisions: Sequence[ResearchDecision]) -> None:
    if decisions:
        print()
    columns(
        ["Time", "Decision", "Subject", "Outcome", "Reason"],
        (
            [iso(each.at), each.action, each.subject, each.outcome or "open", each.reason]
            for each in decisions
        ),
    )
