"""`forven daemon` and `scheduler`. Only a search, or a model that directs agents, starts Ray."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli import daemon_crucibles
from forven_actors.cli.options import ConfigFile
from forven_actors.cli.output import Json, emit, errors
from forven_actors.cli.workspace import hive_for, run
from forven_actors.operations.limits import MAX_CYCLES
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    from daemon.research.results import Overview

_daemon = typer.Typer(help="Run the research loop, or see where it stands.", no_args_is_help=True)
_scheduler = typer.Typer(help="List the research loop's jobs, or run one now.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.add_typer(_daemon, name="daemon")
    app.add_typer(_scheduler, name="scheduler")
    app.add_typer(daemon_crucibles.commands, name="crucibles")


@_daemon.command("run")
def run_daemon(
    cycles: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_CYCLES, metavar="N", help="Run every job N times, without waiting, and stop."
        ),
    ] = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run the research jobs on their schedule until Ctrl-C, or for some cycles."""
    from forven_actors.cli.daemon_views import show_overview, show_run
    from forven_actors.operations.research_loop import RunCycles

    if cycles is None:
        overview = _run_until_stopped(config)
        return emit(overview, as_json, lambda: show_overview(overview))
    result = run(RunCycles(cycles=cycles), config)
    emit(result, as_json, lambda: show_run(result))
    if failed := [each.summary for each in result.jobs if each.status == "failed"]:
        raise ForvenError(failed[0])


@_daemon.command()
def status(config: ConfigFile = None, as_json: Json = False) -> None:
    """Show the budget, each market's looks and needs, the skills and the latest decisions."""
    from forven_actors.cli.daemon_views import show_status
    from forven_actors.operations.research_loop import GetDaemon

    overview = run(GetDaemon(), config)
    emit(overview, as_json, lambda: show_status(overview))


@_scheduler.command("list")
def list_jobs(config: ConfigFile = None, as_json: Json = False) -> None:
    """List the jobs, with their last and next runs."""
    from forven_actors.cli.daemon_views import show_jobs
    from forven_actors.operations.research_loop import ListScheduledJobs

    jobs = run(ListScheduledJobs(), config)
    emit(jobs, as_json, lambda: show_jobs(jobs))


@_scheduler.command("run")
def run_job(
    job: Annotated[str, typer.Argument(metavar="JOB", help="An id from `forven scheduler list`.")],
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run one job now."""
    from forven_actors.cli.daemon_views import show_job
    from forven_actors.operations.research_loop import RunScheduled

    request = RunScheduled(job_id=job)
    with hive_for(RunScheduled, config, quiet=True) as hive:
        result = hive.run(request)
    if result.status == "failed":
        raise ForvenError(result.summary)
    emit(result, as_json, lambda: show_job(result))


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
