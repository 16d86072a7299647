"""`forven crucibles`. None of its commands starts Ray."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import (
    ConfigFile,
    Hedge,
    Indicators,
    Inputs,
    Quotes,
    RegimeName,
    scope,
)
from forven_actors.cli.output import Json, emit
from forven_actors.cli.pipeline import Limit, Offset
from forven_actors.cli.workspace import workspace
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    from daemon.research.desk import Desk

CrucibleId = Annotated[str, typer.Argument(metavar="ID", help="An id from `forven crucibles`.")]
StatusName = Annotated[str | None, typer.Option(metavar="NAME", help="Only those with this status.")]

commands = typer.Typer()


@commands.callback(invoke_without_command=True)
def crucibles(
    context: typer.Context,
    status: StatusName = None,
    limit: Limit = 100,
    offset: Offset = 0,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """List the theses under research, or add, harvest or re-research one."""
    if context.invoked_subcommand is None:
        list_crucibles(status, limit, offset, config, as_json)
    elif status or config or as_json:
        raise ForvenError(f"An option came before '{context.invoked_subcommand}'. Put it after.")


@commands.command("list")
def list_crucibles(
    status: StatusName = None,
    limit: Limit = 100,
    offset: Offset = 0,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """List them, newest first."""
    from forven_actors.cli.daemon_views import show_crucibles

    with opened_desk(config) as desk:
        page = desk.crucibles(status, limit, offset)
    emit(page, as_json, lambda: show_crucibles(page))


@commands.command()
def show(crucible_id: CrucibleId, config: ConfigFile = None, as_json: Json = False) -> None:
    """Show one, with its candidates and decisions."""
    from forven_actors.cli.daemon_views import show_crucible

    with opened_desk(config) as desk:
        detail = desk.crucible(crucible_id)
    emit(detail, as_json, lambda: show_crucible(detail))


@commands.command()
def add(
    claim: Annotated[str, typer.Argument(metavar="CLAIM", help="The edge, in words.")],
    markets: Annotated[
        list[str] | None,
        typer.Option("--market", metavar="NAME", help="Default: the one that the claim names."),
    ] = None,
    indicators: Indicators = None,
    regime: RegimeName = None,
    timeframe: Annotated[
        str | None, typer.Option(metavar="SPAN", help="The shortest window, such as 4h.")
    ] = None,
    inputs: Inputs = None,
    hedge: Hedge = None,
    quotes: Quotes = False,
    rule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A strategy to test beside the search.")
    ] = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Add a thesis of your own."""
    from forven_actors.cli.daemon_views import show_added
    from forven_core.config_file import validated
    from forven_core.store.crucibles import Idea

    within = scope(inputs, hedge, quotes, indicators, regime).model_dump()
    within["thesis"]["timeframe"] = timeframe
    fields: dict[str, object] = {"claim": claim, "markets": markets or [], "scope": within}
    if rule:
        from forven_actors.operations.backtesting import resolve

        fields["rule"] = resolve(rule)[0].source
    with opened_desk(config) as desk:
        added = desk.add(validated(Idea, fields, "On the command line"))
        mode = desk.context.mode()
    emit(added, as_json, lambda: show_added(added, mode))


@commands.command()
def harvest(config: ConfigFile = None, as_json: Json = False) -> None:
    """Read the notes folder and the listed feeds and pages for new theses."""
    from forven_actors.cli.daemon_views import show_discovery

    with opened_desk(config) as desk:
        found = desk.discover()
    emit(found, as_json, lambda: show_discovery(found))


@commands.command()
def research(crucible_id: CrucibleId, config: ConfigFile = None, as_json: Json = False) -> None:
    """Queue another attempt at one, even if it is parked."""
    from forven_actors.cli.daemon_views import show_queued

    with opened_desk(config) as desk:
        queued = desk.research_again(crucible_id)
    emit(queued, as_json, lambda: show_queued(queued))


@contextmanager
def opened_desk(file: Path | None) -> Iterator["Desk"]:
    from daemon.research.desk import Desk

    with workspace(file) as (store, config):
        yield Desk(store, config)
