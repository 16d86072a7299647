"""What a hive holds while it lives: the store, the workspace's lock and a connection to Ray."""

import os
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

from forven_actors.cluster import connection
from forven_actors.cluster.forks import own_teardown
from forven_actors.cluster.ownership import owning
from forven_core.errors import ForvenError
from forven_core.store import Store


class Runtime:
    """The lock and Ray are taken only when first asked for."""

    def __init__(self, home: Path | None) -> None:
        self.store = Store(home)
        self._lock = threading.RLock()
        self._owner: int | None = None  # a process
        self._connected = False
        self._teardown = own_teardown()
        self._teardown.callback(self.store.close)
        # A hive that is dropped without `close`, as when a notebook cell runs again, lets go too.
        self._finalizer = weakref.finalize(self, self._teardown.close)
        self._finalizer.atexit = False

    def own(self) -> None:
        with self._lock:
            if not self._finalizer.alive:
                raise ForvenError("This hive is closed. Make a new HiveController.")
            if self._owner != os.getpid():  # so a forked child is told that its parent holds the workspace
                self._teardown.enter_context(owning(self.store.home))
                self._owner, self._connected = os.getpid(), False

    def connect(self) -> None:
        """Import modules that import Ray only after this, so that Ray loads while its cluster starts."""
        with self._lock:
            self.own()
            if not self._connected:
                connection.connect()
                self._teardown.callback(connection.disconnect)
                self._connected = True

    def on_close(self, undo: Callable[[], None]) -> None:
        """Later ones run first. `undo` must not refer to the hive, or a dropped hive would never close."""
        self._teardown.callback(undo)

    def close(self) -> None:
        self._finalizer()
