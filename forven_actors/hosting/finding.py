"""Whether a hosted hive should do a caller's work. Ray is imported only if one might."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from forven_actors.cluster import connection
from forven_actors.cluster.ownership import published
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Hive
from forven_core.config import HiveConfig
from forven_core.display import Reporter
from forven_core.errors import ForvenError
from forven_core.store import Store

if TYPE_CHECKING:
    from forven_actors.hosting.remote import RemoteHost


def open_hive(config: HiveConfig, progress: Reporter, local: Callable[[], LocalHive] | None = None) -> Hive:
    """The hosted hive if one should do this caller's work, and else one in this process, made by `local` if given."""
    if not (host := attach(config.home)):
        return local() if local else LocalHive(config, progress)
    from forven_actors.hosting.remote import RemoteHive

    return RemoteHive(host, config, progress)


def attach(home: Path | None = None) -> "RemoteHost | None":
    """The hive that holds this workspace, or else the one on the cluster at RAY_ADDRESS. Close it after use.

    A cluster's hive never stands in for a workspace that is given here, or for one with markets of its own.
    """
    on_cluster = home is None and bool(connection.named_address() or connection.is_connected())
    try:
        store = Store(home)
    except ForvenError:
        if not on_cluster:
            raise
        address = None  # a driver needs no workspace of its own
    else:
        with store:
            address = published(store.home)
            on_cluster = on_cluster and not store.markets.names()
    if not address and not on_cluster:
        return None
    with ExitStack() as undo:
        connection.connect(address)
        undo.callback(connection.disconnect)
        from forven_actors.hosting.remote import RemoteHost

        host = RemoteHost.find(connection.disconnect)
        if address and not (host and host.config.home and host.config.home.resolve() == store.home.resolve()):
            raise ForvenError(
                f"The hive that holds {store.home} is at {address.host_and_port}, but this process is on "
                "another Ray cluster. Close its other hives first."
            )
        if host:
            undo.pop_all()
        return host
