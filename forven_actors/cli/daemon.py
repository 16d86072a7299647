"""`forven daemon`, `scheduler` and `crucibles`. Only a search, or a model that directs agents, starts Ray."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
    settings,
)
from forven_actors.cli.output import Json, emit, errors, progress
from forven_actors.cli.pipeline import Limit, Offset
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    from daemon.research.desk import Desk
    from daemon.research.results import JobRun, Overview
    from forven_actors.researcher import Researcher
    from forven_core.config import HiveConfig

CrucibleId = Annotated[str, typer.Argument(metavar="ID", help="An id from `forven crucibles`.")]
StatusName = Annotated[str | None, typer.Option(metavar="NAME", help="Only those with this status.")]

_daemon = typer.Typer(help="Run the research loop, or see where it stands.", no_args_is_help=True)
_scheduler = typer.Typer(help="List the research loop's jobs, or run one now.", no_args_is_help=True)
_crucibles = typer.Typer()


def register(app: typer.Typer) -> None:
    app.add_typer(_daemon, name="daemon")
    app.add_typer(_scheduler, name="scheduler")
    app.add_typer(_crucibles, name="crucibles")


@_daemon.command()
def run(
    cycles: Annotated[
        int | None,
        typer.Option(
            min=1, max=100_000, metavar="N", help="Run every job N times, without waiting, and stop."
        ),
    ] = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run the research jobs on their schedule until Ctrl-C, or for some cycles."""
    from forven_actors.cli.daemon_views import show_overview, show_run
    from forven_actors.hosting.finding import attached_hive

    chosen = settings(config)
    if cycles is None:
        if hosted := attached_hive(chosen):
            with hosted:
                overview = hosted.researcher.desk.overview()
            errors.print("The hosted hive is already running these jobs on their schedule.")
        else:
            overview = _run_until_stopped(chosen)
        return emit(overview, as_json, lambda: show_overview(overview))
    with progress() as report:
        report("Cycles", 0, cycles, "")
        if hosted := attached_hive(chosen, report):
            with hosted:
                result = hosted.research_loop("cycles", cycles=cycles)
        else:
            with _researcher(chosen) as researcher:
                result = researcher.run(cycles, lambda done: report("Cycles", done, cycles, ""))
    emit(result, as_json, lambda: show_run(result))
    if failed := [each.summary for each in result.jobs if each.status == "failed"]:
        raise ForvenError(failed[0])


@_daemon.command()
def status(config: ConfigFile = None, as_json: Json = False) -> None:
    """Show the budget, each market's looks and needs, the skills and the latest decisions."""
    from forven_actors.cli.daemon_views import show_status

    with _desk(config) as desk:
        overview = desk.overview()
    emit(overview, as_json, lambda: show_status(overview))


@_scheduler.command("list")
def list_jobs(config: ConfigFile = None, as_json: Json = False) -> None:
    """List the jobs, with their last and next runs."""
    from forven_actors.cli.daemon_views import show_jobs

    with _desk(config) as desk:
        jobs = desk.jobs()
    emit(jobs, as_json, lambda: show_jobs(jobs))


@_scheduler.command("run")
def run_job(
    job: Annotated[str, typer.Argument(metavar="JOB", help="An id from `forven scheduler list`.")],
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run one job now."""
    from daemon.research.jobs import check_job

    check_job(job)
    from forven_actors.cli.daemon_views import show_job
    from forven_actors.hosting.finding import attached_hive

    if hosted := attached_hive(chosen := settings(config)):
        with hosted:
            result = hosted.research_loop("scheduled", job=job)
    else:
        with _researcher(chosen) as researcher:
            result = researcher.run_job(job)
    if result.status == "failed":
        raise ForvenError(result.summary)
    emit(result, as_json, lambda: show_job(result))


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
        list_crucibles(status, limit, offset, config, as_json)
    elif status or config or as_json:
        raise ForvenError(f"An option came before '{context.invoked_subcommand}'. Put it after.")


@_crucibles.command("list")
def list_crucibles(
    status: StatusName = None,
    limit: Limit = 100,
    offset: Offset = 0,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """List them, newest first."""
    from forven_actors.cli.daemon_views import show_crucibles

    with _desk(config) as desk:
        page = desk.crucibles(status, limit, offset)
    emit(page, as_json, lambda: show_crucibles(page))


@_crucibles.command()
def show(crucible_id: CrucibleId, config: ConfigFile = None, as_json: Json = False) -> None:
    """Show one, with its candidates and decisions."""
    from forven_actors.cli.daemon_views import show_crucible

    with _desk(config) as desk:
        detail = desk.crucible(crucible_id)
    emit(detail, as_json, lambda: show_crucible(detail))


@_crucibles.command()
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
    from daemon.research.crucibles import Idea
    from forven_actors.cli.daemon_views import show_added
    from forven_core.config_file import validated

    within = scope(inputs, hedge, quotes, indicators, regime).model_dump()
    within["thesis"]["timeframe"] = timeframe
    fields: dict[str, object] = {"claim": claim, "markets": markets or [], "scope": within}
    if rule:
        from forven_actors.backtesting import resolve

        fields["rule"] = resolve(rule)[0].source
    with _desk(config) as desk:
        added = desk.add(validated(Idea, fields, "On the command line"))
        mode = desk.notebook.mode()
    emit(added, as_json, lambda: show_added(added, mode))


@_crucibles.command()
def harvest(config: ConfigFile = None, as_json: Json = False) -> None:
    """Read the notes folder and the listed feeds and pages for new theses."""
    from forven_actors.cli.daemon_views import show_discovery

    with _desk(config) as desk:
        found = desk.discover()
    emit(found, as_json, lambda: show_discovery(found))


@_crucibles.command()
def research(crucible_id: CrucibleId, config: ConfigFile = None, as_json: Json = False) -> None:
    """Queue another attempt at one, even if it is parked."""
    from forven_actors.cli.daemon_views import show_queued

    with _desk(config) as desk:
        queued = desk.research_again(crucible_id)
    emit(queued, as_json, lambda: show_queued(queued))


def _run_until_stopped(config: "HiveConfig") -> "Overview":
    from forven_actors.cli.daemon_views import log_job

    with _researcher(config, log_job) as researcher:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        researcher.start()
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)
                # Ray, started by a job, puts in a handler that prints a stack. Only this thread can undo that.
                signal.signal(signal.SIGTERM, on_sigterm)
        researcher.stop()
        return researcher.desk.overview()


@contextmanager
def _researcher(
    config: "HiveConfig", heard: Callable[["JobRun"], None] = lambda run: None
) -> Iterator["Researcher"]:
    from forven_actors import HiveController
    from forven_actors.researcher import Researcher

    with HiveController(config) as hive:
        yield Researcher(hive, heard)


@contextmanager
def _desk(file: Path | None) -> Iterator["Desk"]:
    from daemon.research.desk import Desk
    from forven_core.store import Store

    config = settings(file)
    with Store(config.home) as store:
        yield Desk(store, config)
