"""`forven mcp`."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from forven_actors.cli.options import ConfigFile, settings
from forven_actors.cli.output import emit


def mcp(
    trained_until: Annotated[
        str | None,
        typer.Option(
            metavar="DATE",
            help="The last day that the assistant may know of. Default: research.model_trained_until, or today.",
        ),
    ] = None,
    config: ConfigFile = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the settings to paste into an assistant, and exit.")
    ] = False,
) -> None:
    """Let your own assistant backtest and search, over MCP on stdio."""
    from forven_actors.operations.settings import overlaid
    from forven_core.store import Store

    given = {"research": {"model_trained_until": trained_until}} if trained_until else {}
    chosen = overlaid(settings(config), given)
    with Store(chosen.home) as store:
        home = store.home.absolute()
    if not as_json:
        import_module("serve_app.mcp.server").serve(chosen)
        return
    arguments = ["-P", "-m", "forven_actors", "mcp"]  # -P, since an assistant starts it in any folder
    arguments += ["--trained-until", trained_until] if trained_until else []
    arguments += ["--config", str(config.absolute())] if config else []
    server = {"command": sys.executable, "args": arguments, "env": {"FORVEN_HOME": home}}
    emit({"mcpServers": {"forven": server}}, as_json, print)
