"""The hive that a command works with, the running of an operation on it, and asking for the words GO LIVE."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar, cast

import typer

from forven_actors.cli.options import ConfigFile, OptionGroup, settings
from forven_actors.cli.output import Json, emit, progress
from forven_core.display import Reporter, silent

if TYPE_CHECKING:
    from forven_actors.operations.local import LocalHive, OperationOf
    from forven_actors.operations.operation import Hive, Operation


T = TypeVar("T")
GoLive = Annotated[
    str | None,
    typer.Option("--confirm", metavar="WORDS", help="For real money: 'GO LIVE'. Asked for if left out."),
]


class Call(OptionGroup):
    """The options of every command that runs an operation."""

    config: ConfigFile = None
    as_json: Json = False

    def show(self, request: "OperationOf[T]", view: Callable[[T], None]) -> T:
        result = run(request, self.config)
        emit(result, self.as_json, lambda: view(result))
        return result


def run(request: "OperationOf[T]", file: Path | None) -> T:
    with hive_for(cast("type[Operation]", type(request)), file) as hive:
        return hive.run(request)


@contextmanager
def hive_for(operation: type["Operation"], file: Path | None, *, quiet: bool = False) -> Iterator["Hive"]:
    """A job, or work on agents, goes to the hosted hive if there is one. A job shows its progress on stderr."""
    from forven_actors.operations.local import LocalHive
    from forven_actors.operations.operation import Priced

    with ExitStack() as stack:
        report = stack.enter_context(progress()) if operation.is_job() and not quiet else silent

        def local() -> LocalHive:
            if issubclass(operation, Priced):
                return LocalHive(settings(file), report)
            return local_hive(file, report, on_actors=operation.acts_on != "agents")

        if operation.is_job() or operation.acts_on:
            from forven_actors.hosting.finding import open_hive

            yield stack.enter_context(closing(open_hive(settings(file), report, local)))
        else:
            yield stack.enter_context(local())


def local_hive(file: Path | None, report: Reporter = silent, *, on_actors: bool = True) -> "LocalHive":
    """With no file, the settings are those that the hive last ran under."""
    from forven_actors.operations.local import LocalHive
    from forven_actors.operations.settings import recalled

    hive = LocalHive(settings(file), report, on_actors=on_actors)
    if file is None:
        hive.config = recalled(hive.store)
    return hive


def ask_go_live() -> str | None:
    # Not typer's prompt, which writes to stdout, where only the JSON may go.
    print("Type GO LIVE to confirm: ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline(100).rstrip("\r\n") or None


def confirmed(operation: Callable[[str | None], T], confirmation: str | None) -> T:
    """If the operation wants the words and none were given, shows what is at stake, asks, and runs it again."""
    from forven_core.promotion import UnconfirmedError

    try:
        return operation(confirmation)
    except UnconfirmedError as stakes:
        if confirmation is not None:
            raise
        print(stakes, file=sys.stderr)
    return operation(ask_go_live())
