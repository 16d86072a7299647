"""The commands on strategies' stages, approvals and grants, with `mode` and `events`. None starts Ray."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import StrategyId
from forven_actors.cli.output import emit
from forven_actors.cli.workspace import Call, GoLive, ask_go_live, confirmed, local_hive, run
from forven_core.errors import ForvenError, NotFoundError

if TYPE_CHECKING:
    from daemon.floor.controls import StrategyChange

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="An id from `forven approvals`.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Kept with the decision.")]
Limit = Annotated[int, typer.Option(metavar="N", help="Rows to list, up to 10,000.")]
Offset = Annotated[int, typer.Option(metavar="N", help="Rows to skip.")]


def register(app: typer.Typer) -> None:
    for command in (
        mode,
        strategies,
        why,
        promote,
        approvals,
        approve,
        deny,
        ceiling,
        revoke,
        archive,
        events,
    ):
        app.command()(command)


def mode(
    call: Call,
    name: Annotated[
        str | None, typer.Argument(metavar="[MODE]", help="observe (or manual), semi or auto.")
    ] = None,
) -> None:
    """Show or set how much the hive does unasked."""
    from forven_actors.cli.pipeline_views import show_mode
    from forven_actors.operations.pipeline import GetMode, SetMode

    call.show(GetMode() if name is None else SetMode(mode=name), show_mode)


def strategies(
    call: Call,
    stage: Annotated[str | None, typer.Option(metavar="NAME", help="Only those in this stage.")] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> None:
    """List stored strategies and their stages, newest first."""
    from forven_actors.cli.pipeline_views import show_strategies
    from forven_actors.operations.pipeline import ListStrategies

    with local_hive(call.config) as hive:
        page = hive.run(ListStrategies(stage=stage, limit=limit, offset=offset))
        rulings = hive.store.rulings.of(each.id for each in page.strategies)
    emit(page, call.as_json, lambda: show_strategies(page, rulings))


def why(call: Call, strategy_id: StrategyId) -> None:
    """Say what a strategy is waiting for, and what to run next."""
    from forven_actors.cli.pipeline_views import show_standing
    from forven_actors.operations.pipeline import Why

    call.show(Why(strategy_id=strategy_id), show_standing)


def promote(call: Call, strategy_id: StrategyId) -> None:
    """Ask for a strategy's next move, in any mode. It skips no requirement."""
    from forven_actors.cli.pipeline_views import show_outcome
    from forven_actors.operations.pipeline import PromoteStrategy

    call.show(PromoteStrategy(strategy_id=strategy_id), show_outcome)


def approvals(
    call: Call,
    status: Annotated[
        str, typer.Option(metavar="NAME", help="pending, approved, denied, withdrawn, revoked or all.")
    ] = "pending",
    limit: Limit = 100,
    offset: Offset = 0,
) -> None:
    """List the requests that wait for a person."""
    from forven_actors.cli.pipeline_views import show_approvals
    from forven_actors.operations.pipeline import ListApprovals

    call.show(ListApprovals(status=status, limit=limit, offset=offset), show_approvals)


def approve(
    call: Call,
    approval_id: ApprovalId,
    ceiling: Annotated[
        float | None, typer.Option(metavar="AMOUNT", help="For live: the most capital that it may trade.")
    ] = None,
    venue: Annotated[str | None, typer.Option(metavar="NAME", help="For live: where it may trade.")] = None,
    confirm: GoLive = None,
) -> None:
    """Approve a request. Going live takes a ceiling, a venue and the words GO LIVE."""
    from forven_actors.cli.pipeline_views import show_decision, show_stakes
    from forven_actors.operations.pipeline import Approve
    from forven_core.promotion.decisions import obstacles
    from forven_core.store.approvals import GO_LIVE, missing_terms

    with local_hive(call.config) as hive:
        store = hive.store
        if approval_id in store.strategies:
            raise NotFoundError(
                f"{approval_id} is a strategy, and not an approval. `forven why {approval_id}` gives its next command."
            )
        request = store.approvals.pending(approval_id)
        # A person is asked only when the words are all that is missing.
        if (
            request.kind == "live"
            and confirm is None
            and ceiling
            and venue
            and not missing_terms(GO_LIVE, ceiling, venue)
            and not obstacles(store, request, hive.config, venue)
        ):
            show_stakes(request, store.strategies.get(request.subject_id), ceiling, venue)
            confirm = ask_go_live()
        decision = hive.run(
            Approve(approval_id=approval_id, confirmation=confirm, ceiling=ceiling, venue=venue)
        )
    emit(decision, call.as_json, lambda: show_decision(decision))


def deny(call: Call, approval_id: ApprovalId, reason: Reason = "") -> None:
    """Deny a request. It is not queued again unless you ask."""
    from forven_actors.cli.pipeline_views import show_decision
    from forven_actors.operations.pipeline import Deny

    call.show(Deny(approval_id=approval_id, reason=reason), show_decision)


def ceiling(
    call: Call,
    strategy_id: StrategyId,
    amount: Annotated[float, typer.Argument(metavar="AMOUNT", help="The most capital that it may trade.")],
    confirm: GoLive = None,
) -> None:
    """Lower a live strategy's ceiling and cut its positions to fit. Raising it takes the words GO LIVE."""
    from forven_actors.operations.trading import SetCeiling

    request = partial(SetCeiling, strategy_id=strategy_id, ceiling=amount)
    _report(confirmed(lambda words: run(request(confirmation=words), call.config), confirm), call.as_json)


def revoke(call: Call, strategy_id: StrategyId, reason: Reason = "") -> None:
    """End a strategy's live grant and close its positions. It goes back to shadow."""
    from forven_actors.operations.trading import RevokeGrant

    _report(run(RevokeGrant(strategy_id=strategy_id, reason=reason), call.config), call.as_json)


def archive(call: Call, strategy_id: StrategyId, reason: Reason = "") -> None:
    """End a strategy for good: close its positions, retire its agents and end its grant."""
    from forven_actors.operations.trading import ArchiveStrategy

    _report(run(ArchiveStrategy(strategy_id=strategy_id, reason=reason), call.config), call.as_json)


def _report(change: "StrategyChange", as_json: bool) -> None:
    from forven_actors.cli.pipeline_views import show_change

    emit(change, as_json, lambda: show_change(change))
    if change.remaining:
        raise ForvenError(
            "The change is stored, but not all is closed or cut. Run this command again, or `forven halt`."
        )


def events(
    call: Call,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="Only events of this kind.")] = None,
    subject: Annotated[str | None, typer.Option(metavar="ID", help="Only events about this.")] = None,
    after: Annotated[
        int | None, typer.Option(metavar="ID", help="Those that follow this event, oldest first.")
    ] = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> None:
    """List the activity log, newest first."""
    from forven_actors.cli.pipeline_views import show_events
    from forven_actors.operations.pipeline import ListEvents

    call.show(ListEvents(after=after, kind=kind, subject=subject, limit=limit, offset=offset), show_events)
