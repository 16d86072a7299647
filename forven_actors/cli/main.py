"""The `forven` command: its subcommands, and how a failure becomes one line and an exit code."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Annotated, NoReturn

import typer

from forven_actors.cli import (
    assess,
    backtest,
    chains,
    chat,
    daemon,
    data,
    demo,
    export,
    fetch,
    floor,
    imprint,
    judge,
    mcp,
    pipeline,
    positions,
    search,
    serve,
    swarm,
    sweep,
    trials,
    weights,
)
from forven_actors.cli.contents import Contents
from forven_actors.cli.options import Commands
from forven_core.errors import ForvenError
from forven_core.text import printable

app = Commands(
    cls=Contents,
    help="Breed trading strategies on Ray at C++ speed, and tell real edges from luck.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    search.research,
    backtest.backtest,
    sweep.sweep,
    sweep.compare,
    assess.assess,
    judge.gauntlet,
    trials.trial,
    trials.trials,
    judge.show,
    export.export,
    positions.positions,
    search.evolve,
    search.dream,
    judge.audit,
    judge.calibrate,
    mcp.mcp,
]
for command in _COMMANDS:
    app.command()(command)
data.app.command()(fetch.fetch)
app.add_typer(data.app, name="data")
app.add_typer(chains.app, name="options")
app.add_typer(weights.app, name="weights")
for area in (swarm, imprint, pipeline, floor, daemon, chat, serve):
    area.register(app)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"forven {metadata.version('forven-actors')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
    if context.invoked_subcommand in ("assess", "backtest", "export", "sweep", "compare", "gauntlet"):
        gc.set_threshold(100_000)  # they are brief, and make many trades but hardly any garbage


def main() -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    atexit.register(gc.freeze)  # or Python would search every library's objects for garbage as it exits
    try:
        code = app(prog_name="forven", standalone_mode=False)
    except ForvenError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(_usage(error), error.exit_code)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except typer.Abort:
        _fail("Stopped, with no answer given.", 1)
    if code == 128 + signal.SIGINT:  # typer's result for a KeyboardInterrupt
        _fail("Interrupted. A search or a fetch resumes when the same command is run again.", code)
    sys.exit(code)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Treat a request to terminate like Ctrl-C, so that a search saves its progress."""
    raise KeyboardInterrupt


def _usage(error: typer.TyperException) -> str:
    context: typer.Context | None = getattr(error, "ctx", None)
    command = context.command_path if context else "forven"
    message = error.format_message()
    if message.startswith("Usage:"):  # a group of commands, called with none
        message = "Missing command."
    return f"{message if message.endswith(('.', '?')) else message + '.'} See '{command} --help'."


def _fail(message: str, code: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(code)
