"""`forven crucibles`. None of its commands starts Ray."""

from pathlib import Path
from typing import Annotated

import typer

from forven_actors.cli.options import Commands, ConfigFile, ScopeOptions
from forven_actors.cli.output import Json, emit
from forven_actors.cli.pipeline import Limit, Offset
from forven_actors.cli.workspace import Call, local_hive
from forven_core.errors import ForvenError

CrucibleId = Annotated[str, typer.Argument(metavar="ID", help="An id from `forven crucibles`.")]
StatusName = Annotated[str | None, typer.Option(metavar="NAME", help="Only those with this status.")]

commands = Commands()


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
        list_crucibles(Call({"config": config, "as_json": as_json}), status, limit, offset)
    elif status or config or as_json:
        raise ForvenError(f"An option came before '{context.invoked_subcommand}'. Put it after.")


@commands.command("list")
def list_crucibles(call: Call, status: StatusName = None, limit: Limit = 100, offset: Offset = 0) -> None:
    """List them, newest first."""
    from forven_actors.cli.daemon_views import show_crucibles
    from forven_actors.operations.research_loop import ListCrucibles

    call.show(ListCrucibles(status=status, limit=limit, offset=offset), show_crucibles)


@commands.command()
def show(call: Call, crucible_id: CrucibleId) -> None:
    """Show one, with its candidates and decisions."""
    from forven_actors.cli.daemon_views import show_crucible
    from forven_actors.operations.research_loop import GetCrucible

    call.show(GetCrucible(crucible_id=crucible_id), show_crucible)


@commands.command()
def add(
    call: Call,
    within: ScopeOptions,
    claim: Annotated[str, typer.Argument(metavar="CLAIM", help="The edge, in words.")],
    markets: Annotated[
        list[str] | None,
        typer.Option("--market", metavar="NAME", help="Default: the one that the claim names."),
    ] = None,
    timeframe: Annotated[
        str | None, typer.Option(metavar="SPAN", help="The shortest window, such as 4h.")
    ] = None,
    rule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A strategy to test beside the search.")
    ] = None,
) -> None:
    """Add a thesis of your own."""
    from forven_actors.cli.daemon_views import show_added
    from forven_actors.operations.research_loop import AddCrucible

    source = None
    if rule:
        from forven_core.strategies.resolving import resolve

        source = resolve(rule)[0].source
    with local_hive(call.config) as hive:
        added = hive.run(
            AddCrucible(claim=claim, markets=markets or [], scope=within.scope(timeframe), rule=source)
        )
        mode = hive.store.control.mode(hive.config.initial_mode)
    emit(added, call.as_json, lambda: show_added(added, mode))


@commands.command()
def harvest(call: Call) -> None:
    """Read the notes folder and the listed feeds and pages for new theses."""
    from forven_actors.cli.daemon_views import show_discovery
    from forven_actors.operations.research_loop import Discover

    call.show(Discover(), show_discovery)


@commands.command()
def research(call: Call, crucible_id: CrucibleId) -> None:
    """Queue another attempt at one, even if it is parked."""
    from forven_actors.cli.daemon_views import show_queued
    from forven_actors.operations.research_loop import ResearchAgain

    call.show(ResearchAgain(hypothesis_id=crucible_id), show_queued)
