"""`forven crucibles`. None of its commands starts Ray."""

from pathlib import Path
from typing import Annotated

import typer

from forven_actors.cli.options import ConfigFile, Hedge, Indicators, Inputs, Quotes, RegimeName, scope
from forven_actors.cli.output import Json, emit
from forven_actors.cli.pipeline import Limit, Offset
from forven_actors.cli.workspace import local_hive, run
from forven_core.errors import ForvenError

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
    from forven_actors.operations.research_loop import ListCrucibles

    page = run(ListCrucibles(status=status, limit=limit, offset=offset), config)
    emit(page, as_json, lambda: show_crucibles(page))


@commands.command()
def show(crucible_id: CrucibleId, config: ConfigFile = None, as_json: Json = False) -> None:
    """Show one, with its candidates and decisions."""
    from forven_actors.cli.daemon_views import show_crucible
    from forven_actors.operations.research_loop import GetCrucible

    detail = run(GetCrucible(crucible_id=crucible_id), config)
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
    from forven_actors.operations.research_loop import AddCrucible

    within = scope(inputs, hedge, quotes, indicators, regime).model_dump()
    within["thesis"]["timeframe"] = timeframe
    source = None
    if rule:
        from forven_core.strategies.resolving import resolve

        source = resolve(rule)[0].source
    with local_hive(config) as hive:
        added = hive.run(AddCrucible(claim=claim, markets=markets or [], scope=within, rule=source))
        mode = hive.store.control.mode(hive.config.initial_mode)
    emit(added, as_json, lambda: show_added(added, mode))


@commands.command()
def harvest(config: ConfigFile = None, as_json: Json = False) -> None:
    """Read the notes folder and the listed feeds and pages for new theses."""
    from forven_actors.cli.daemon_views import show_discovery
    from forven_actors.operations.research_loop import Discover

    found = run(Discover(), config)
    emit(found, as_json, lambda: show_discovery(found))


@commands.command()
def research(crucible_id: CrucibleId, config: ConfigFile = None, as_json: Json = False) -> None:
    """Queue another attempt at one, even if it is parked."""
    from forven_actors.cli.daemon_views import show_queued
    from forven_actors.operations.research_loop import ResearchAgain

    queued = run(ResearchAgain(hypothesis_id=crucible_id), config)
    emit(queued, as_json, lambda: show_queued(queued))
