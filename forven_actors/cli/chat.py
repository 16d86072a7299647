"""`forven chat`."""

from typing import Annotated

import typer

from forven_actors.cli.options import ConfigFile, StrategyId
from forven_actors.cli.output import Json
from forven_actors.cli.workspace import local_hive
from forven_core.errors import ForvenError


def register(app: typer.Typer) -> None:
    app.command()(chat)


def chat(
    strategy_id: StrategyId,
    message: Annotated[
        str | None, typer.Option("--message", "-m", metavar="TEXT", help="Send one message, and exit.")
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show what the thread has changed.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the thread's last edit.")] = False,
    archive: Annotated[bool, typer.Option("--archive", help="Make the thread read-only.")] = False,
    cap: Annotated[
        float | None, typer.Option(metavar="USD", help="Set what any one thread may cost.")
    ] = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Examine and edit one strategy with a language model."""
    from daemon.deepdive.chat import Deepdive
    from forven_actors.cli.chat_terminal import Terminal

    if (message is not None) + diff + undo + archive > 1:
        raise ForvenError("--message, --diff, --undo and --archive are separate steps. Give one of them.")
    with local_hive(config) as hive:
        store, chosen = hive.store, hive.config
        deepdive = Deepdive(store, chosen)
        terminal = Terminal(deepdive, store.strategies.get(strategy_id).id, as_json)
        if cap is not None:
            deepdive.set_cost_cap(cap)
        try:
            if message is not None:
                terminal.send(message)
            elif diff:
                terminal.diff()
            elif undo:
                terminal.undo()
            elif archive:
                terminal.archive()
            elif as_json or cap is not None:
                terminal.status()
            else:
                terminal.converse()
        except KeyboardInterrupt:
            raise ForvenError("Interrupted. The thread keeps every finished step, and can go on.") from None
