"""Whether a hosted hive should do a caller's work. Ray is imported only if one might."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from forven_actors.cluster import connection
from forven_actors.cluster.ownership import published
from forven_core.errors import ForvenError
from forven_core.store import Store

if TYPE_CHECKING:
    from forven_actors.hosting.attached import AttachedHive
    from forven_actors.hosting.remote import RemoteHost
    from forven_core.config import HiveConfig
    from forven_core.display import Reporter


def attached_hive(config: "HiveConfig | None", progress: "Reporter | None" = None) -> "AttachedHive | None":
    if not (host := attach(config.home if config else None)):
        return None
    from forven_actors.hosting.attached import AttachedHive

    return AttachedHive(host, config, progress)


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
