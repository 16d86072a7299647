"""A hive that outlives its callers. Names load on first use, so that looking for one costs little."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forven_actors.hosting.finding import attach as attach
    from forven_actors.hosting.host import Host as Host
    from forven_actors.hosting.records import Health as Health
    from forven_actors.hosting.records import Job as Job
    from forven_actors.hosting.records import JobState as JobState
    from forven_actors.hosting.records import Live as Live
    from forven_actors.hosting.remote import RemoteHost as RemoteHost

_MODULES = {
    "Health": "records",
    "Host": "host",
    "Job": "records",
    "JobState": "records",
    "Live": "records",
    "RemoteHost": "remote",
    "attach": "finding",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
