"""`forven daemon` and `scheduler`. Only a search, or a model that directs agents, starts Ray."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli import daemon_crucibles
from forven_actors.cli.daemon_crucibles import opened_desk
from forven_actors.cli.options import (
    ConfigFile,
    settings,
)
from forven_actors.cli.output import Json, emit, errors, progress
from forven_actors.cli.workspace import workspace
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    from daemon.research.results import JobRun, Overview
    from forven_actors.researcher import Researcher

_daemon = typer.Typer(help="Run the research loop, or see where it stands.", no_args_is_help=True)
_scheduler = typer.Typer(help="List the research loop's jobs, or run one now.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.add_typer(_daemon, name="daemon")
    app.add_typer(_scheduler, name="scheduler")
    app.add_typer(daemon_crucibles.commands, name="crucibles")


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
            overview = _run_until_stopped(config)
        return emit(overview, as_json, lambda: show_overview(overview))
    with progress() as report:
        report("Cycles", 0, cycles, "")
        if hosted := attached_hive(chosen, report):
            with hosted:
                result = hosted.research_loop("cycles", cycles=cycles)
        else:
            with _researcher(config) as researcher:
                result = researcher.run(cycles, lambda done: report("Cycles", done, cycles, ""))
    emit(result, as_json, lambda: show_run(result))
    if failed := [each.summary for each in result.jobs if each.status == "failed"]:
        raise ForvenError(failed[0])


@_daemon.command()
def status(config: ConfigFile = None, as_json: Json = False) -> None:
    """Show the budget, each market's looks and needs, the skills and the latest decisions."""
    from forven_actors.cli.daemon_views import show_status

    with opened_desk(config) as desk:
        overview = desk.overview()
    emit(overview, as_json, lambda: show_status(overview))


@_scheduler.command("list")
def list_jobs(config: ConfigFile = None, as_json: Json = False) -> None:
    """List the jobs, with their last and next runs."""
    from forven_actors.cli.daemon_views import show_jobs

    with opened_desk(config) as desk:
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

    if hosted := attached_hive(settings(config)):
        with hosted:
            result = hosted.research_loop("scheduled", job=job)
    else:
        with _researcher(config) as researcher:
            result = researcher.run_job(job)
    if result.status == "failed":
        raise ForvenError(result.summary)
    emit(result, as_json, lambda: show_job(result))


def _run_until_stopped(file: Path | None) -> "Overview":
    from forven_actors.cli.daemon_views import log_job

    with _researcher(file, log_job) as researcher:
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
    file: Path | None, heard: Callable[["JobRun"], None] = lambda run: None
) -> Iterator["Researcher"]:
    from forven_actors import HiveController
    from forven_actors.researcher import Researcher

    with workspace(file) as (_, config), HiveController(config) as hive:
        yield Researcher(hive, heard)
