"""`forven serve`."""

import os
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Annotated

import typer

from forven_actors.cli.options import ConfigFile, settings
from forven_actors.cli.output import Json, console, emit, errors
from forven_core.errors import ForvenError


def register(app: typer.Typer) -> None:
    app.command()(serve)
    app.command()(sign_in)


def serve(
    port: Annotated[int, typer.Option(min=1, max=65_535, metavar="N", help="Of the API and console.")] = 8003,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs both keys to be set.")
    ] = "127.0.0.1",
    dashboard: Annotated[
        bool, typer.Option("--dashboard", help="Run Ray's dashboard too, on loopback.")
    ] = False,
    dashboard_port: Annotated[
        int, typer.Option(min=1, max=65_535, metavar="N", help="Of that dashboard.")
    ] = 8265,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run the hive, both daemons, the HTTP API and the console, until Ctrl-C."""
    from forven_actors.cluster import connection
    from forven_actors.cluster.ownership import owning
    from forven_core.store import Store

    chosen, host = settings(config), host.removeprefix("[").removesuffix("]")
    access = import_module("serve_app.access")
    access.check_binding(host)
    _require_free(host, port, "--port or --host")
    if dashboard:
        _require_free("127.0.0.1", dashboard_port, "--dashboard-port")
    with Store(chosen.home) as store, owning(store.home):  # so that a held workspace is refused at once
        chosen = chosen.model_copy(update={"home": store.home})
        generated = access.Keys.of(os.environ, store.home).generated

    errors.print("Starting the hive.", style="dim")
    with ExitStack() as running:
        connection.connect()
        running.callback(connection.disconnect)
        from forven_actors.hosting.actor import hosted

        running.enter_context(hosted(chosen))
        running.enter_context(import_module("serve_app.deployment").served(host, port))
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        link = access.sign_in_link(url, generated, store.clock.now())
        keys_file = store.home / access.KEYS_FILE if generated else None
        line = f"The console is at {url}, and the API's reference at {url}/docs. Ctrl-C stops the hive."
        if link:
            line += f"\n{_invitation(link, keys_file)}"
        dashboard_url = f"http://127.0.0.1:{dashboard_port}" if dashboard else None
        if dashboard:
            from forven_actors.cluster.dashboard import dashboard as running_dashboard

            token_file = running.enter_context(running_dashboard(dashboard_port, store.home))
            line += f"\nRay's dashboard is at {dashboard_url}. It asks for the token in {token_file}."
        with suppress(KeyboardInterrupt):
            ready = {"url": url, "host": host, "port": port, "workspace": store.home, "pid": os.getpid()}
            ready |= {"sign_in_url": link, "keys_file": keys_file, "dashboard_url": dashboard_url}
            emit(ready, as_json, lambda: console.print(line, soft_wrap=True))
            sys.stdout.flush()
            threading.Event().wait()
        errors.print("Stopping the hive.", style="dim")


def sign_in(
    url: Annotated[str, typer.Option(metavar="ADDRESS", help="Of the console.")] = "http://127.0.0.1:8003",
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Print a new link that signs a browser in to the console."""
    from forven_core.store import Store

    access = import_module("serve_app.access")
    with Store(settings(config).home) as store:
        link = access.sign_in_link(url.rstrip("/"), access.generated_keys(store.home), store.clock.now())
    if link is None:
        raise ForvenError(
            f"The workspace {store.home} has no generated keys. Run `forven serve` first, or sign in with "
            "the FORVEN_API_KEY and FORVEN_OPERATOR_KEY that it was given."
        )
    keys_file = store.home / access.KEYS_FILE
    result = {"sign_in_url": link, "keys_file": keys_file}
    emit(result, as_json, lambda: console.print(_invitation(link, keys_file), soft_wrap=True))


def _invitation(link: str, keys_file: object) -> str:
    return (
        f"Open this link within an hour to sign in. `forven sign-in` prints another.\n\n    {link}\n\n"
        f"For the API, the keys are in {keys_file}."
    )


def _require_free(host: str, port: int, flags: str) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except (OSError, TypeError) as error:
        code = getattr(error, "errno", None) or 0  # below 0 for a name that does not resolve
        cause = os.strerror(code) if code > 0 else "No such address"
        raise ForvenError(f"Cannot listen on {host[:100]}:{port}: {cause}. Give another {flags}.") from None
