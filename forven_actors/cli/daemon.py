"""`forven daemon` and `scheduler`. Only a search, or a model that directs agents, starts Ray."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forven_actors.cli import daemon_crucibles
from forven_actors.cli.options import Commands
from forven_actors.cli.output import emit, errors
from forven_actors.cli.workspace import Call, hive_for
from forven_actors.operations.limits import MAX_CYCLES
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    from daemon.research.results import Overview

_daemon = Commands(help="Run the research loop, or see where it stands.", no_args_is_help=True)
_scheduler = Commands(help="List the research loop's jobs, or run one now.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.add_typer(_daemon, name="daemon")
    app.add_typer(_scheduler, name="scheduler")
    app.add_typer(daemon_crucibles.commands, name="crucibles")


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
