"""The trading floor on Ray: the process daemon's actor, a gateway actor for each account, and their watchdog."""

from forven_actors.floor.floor import Floor

__all__ = ["Floor"]
