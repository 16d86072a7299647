"""`forven daemon`, `scheduler` and `crucibles`. Only a search, or a model that directs agents, starts Ray."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli.options import Commands, ConfigFile, ScopeOptions
from forven_actors.cli.output import Json, emit, errors
from forven_actors.cli.pipeline import Limit, Offset
from forven_actors.cli.workspace import Call, hive_for, local_hive
from forven_actors.operations.limits import MAX_CYCLES
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    from daemon.research.results import Overview


_daemon = Commands(help="Run the research loop, or see where it stands.", no_args_is_help=True)
_scheduler = Commands(help="List the research loop's jobs, or run one now.", no_args_is_help=True)
CrucibleId = Annotated[str, typer.Argument(metavar="ID", help="An id from `forven crucibles`.")]
StatusName = Annotated[str | None, typer.Option(metavar="NAME", help="Only those with this status.")]

_crucibles = Commands()


def register(app: typer.Typer) -> None:
    app.add_typer(_daemon, name="daemon")
    app.add_typer(_scheduler, name="scheduler")
    app.add_typer(_crucibles, name="crucibles")


@_daemon.command("run")
def run_daemon(
    call: Call,
    cycles: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_CYCLES, metavar="N", help="Run every job N times, without waiting, and stop."
        ),
    ] = None,
) -> None:
    """Run the research jobs on their schedule until Ctrl-C, or for some cycles."""
    from forven_actors.cli.daemon_views import show_overview, show_run
    from forven_actors.operations.research_loop import RunCycles

    if cycles is None:
        overview = _run_until_stopped(call.config)
        return emit(overview, call.as_json, lambda: show_overview(overview))
    result = call.show(RunCycles(cycles=cycles), show_run)
    if failed := [each.summary for each in result.jobs if each.status == "failed"]:
        raise ForvenError(failed[0])


@_daemon.command()
def status(call: Call) -> None:
    """Show the budget, each market's looks and needs, the skills and the latest decisions."""
    from forven_actors.cli.daemon_views import show_status
    from forven_actors.operations.research_loop import GetDaemon

    call.show(GetDaemon(), show_status)


@_scheduler.command("list")
def list_jobs(call: Call) -> None:
    """List the jobs, with their last and next runs."""
    from forven_actors.cli.daemon_views import show_jobs
    from forven_actors.operations.research_loop import ListScheduledJobs

    call.show(ListScheduledJobs(), show_jobs)


@_scheduler.command("run")
def run_job(
    call: Call, job: Annotated[str, typer.Argument(metavar="JOB", help="An id from `forven scheduler list`.")]
) -> None:
    """Run one job now."""
    from forven_actors.cli.daemon_views import show_job
    from forven_actors.operations.research_loop import RunScheduled

    request = RunScheduled(job_id=job)
    with hive_for(RunScheduled, call.config, quiet=True) as hive:
        result = hive.run(request)
    if result.status == "failed":
        raise ForvenError(result.summary)
    emit(result, call.as_json, lambda: show_job(result))


def _run_until_stopped(file: Path | None) -> "Overview":
    from forven_actors.cli.daemon_views import log_job
    from forven_actors.operations.local import LocalHive
    from forven_actors.operations.research_loop import GetDaemon, RunScheduled

    with hive_for(RunScheduled, file, quiet=True) as hive:
        if not isinstance(hive, LocalHive):
            errors.print("The hosted hive is already running these jobs on their schedule.")
            return hive.run(GetDaemon())
        from forven_actors.researcher import Researcher

        researcher = Researcher(hive, log_job)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        researcher.start()
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)
                # Ray, started by a job, puts in a handler that prints a stack. Only this thread can undo that.
                signal.signal(signal.SIGTERM, on_sigterm)
        researcher.stop()
        return hive.run(GetDaemon())


@_crucibles.callback(invoke_without_command=True)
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


@_crucibles.command("list")
def list_crucibles(call: Call, status: StatusName = None, limit: Limit = 100, offset: Offset = 0) -> None:
    """List them, newest first."""
    from forven_actors.cli.daemon_views import show_crucibles
    from forven_actors.operations.research_loop import ListCrucibles

    call.show(ListCrucibles(status=status, limit=limit, offset=offset), show_crucibles)


@_crucibles.command()
def show(call: Call, crucible_id: CrucibleId) -> None:
    """Show one, with its candidates and decisions."""
    from forven_actors.cli.daemon_views import show_crucible
    from forven_actors.operations.research_loop import GetCrucible

    call.show(GetCrucible(crucible_id=crucible_id), show_crucible)


@_crucibles.command()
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


@_crucibles.command()
def harvest(call: Call) -> None:
    """Read the notes folder and the listed feeds and pages for new theses."""
    from forven_actors.cli.daemon_views import show_discovery
    from forven_actors.operations.research_loop import Discover

    call.show(Discover(), show_discovery)


@_crucibles.command()
def research(call: Call, crucible_id: CrucibleId) -> None:
    """Queue another attempt at one, even if it is parked."""
    from forven_actors.cli.daemon_views import show_queued
    from forven_actors.operations.research_loop import ResearchAgain

    call.show(ResearchAgain(hypothesis_id=crucible_id), show_queued)
