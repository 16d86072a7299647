"""A hive in this process: what an operation is given to work with."""

import copy
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast

from forven_actors.cluster.forks import own_teardown
from forven_actors.operations.settings import Given, overlaid, remember, with_saved
from forven_core.config import HiveConfig
from forven_core.display import Reporter, silent
from forven_core.errors import ForvenError
from forven_core.store import Store

if TYPE_CHECKING:
    from evolution.search import Search
    from forven_actors.actors.islands import ActorPool
    from forven_actors.actors.swarm import Swarm
    from swarm.coordinator import SwarmCoordinator

T = TypeVar("T")
R = TypeVar("R", covariant=True)

CLOSED = "This hive is closed. Make a new HiveController."


class OperationOf(Protocol[R]):
    """An `Operation`, with the type of its result."""

    def run(self, hive: "LocalHive") -> R: ...
    def settings(self) -> dict[str, Any]: ...


class LocalHive:
    """It takes the workspace's lock, and starts Ray and each actor, only when an operation first needs them.

    Without `on_actors`, agents are stepped in this process. `watch` sees every search after each epoch.
    """

    def __init__(
        self,
        config: HiveConfig,
        progress: Reporter = silent,
        *,
        on_actors: bool = True,
        watch: Callable[["Search"], None] = lambda search: None,
    ) -> None:
        self.config, self.progress, self.on_actors, self.watch = config, progress, on_actors, watch
        self._given: HiveConfig | None = None  # a view's settings, without the saved ones, which can change
        self.store = Store(config.home)
        self.searching = threading.Lock()  # one search runs at a time, and a second caller waits its turn
        self._held = _Held(self.store)

    def run(self, request: OperationOf[T]) -> T:
        return request.run(self.under(request.settings()))

    def call(self, function: Callable[["LocalHive"], T], *, on_agents: bool = False) -> T:
        return function(self)

    @property
    def local(self) -> Self:
        return self

    def close(self) -> None:
        self._held.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def under(self, settings: Given) -> Self:
        """The same workspace and actors, for one request with settings of its own, over the saved ones."""
        view = copy.copy(self)
        given = self._given or self.config
        view._given = overlaid(given, settings) if settings else given
        view.config = with_saved(self.store, view._given)
        return view

    def own(self) -> None:
        self._held.own(self.store.home)

    def connect(self) -> None:
        """Import modules that import Ray only after this, so that Ray loads while its cluster starts."""
        self._held.connect(self.store.home)

    def shared(self, make: Callable[[Self], T]) -> T:
        """What `make` returned when it was first given here, so that all requests use the same one."""
        with self._held.lock:
            if make not in self._held.shared:
                self._held.shared[make] = make(self)
            return cast(T, self._held.shared[make])

    def islands(self) -> "ActorPool":
        self.connect()
        islands = self.shared(LocalHive._start_islands)
        islands.resize(self.config.evolution.islands)
        return islands

    @property
    def swarm(self) -> "Swarm":
        self.connect()
        return self.shared(LocalHive._start_swarm)

    @property
    def coordinator(self) -> "SwarmCoordinator":
        if self.on_actors:
            return cast("SwarmCoordinator", self.swarm.coordinator)
        from swarm.coordinator import SwarmCoordinator

        return SwarmCoordinator(self.store, self.config)

    def _start_islands(self) -> "ActorPool":
        from forven_actors.actors.islands import ActorPool

        islands = ActorPool(self.config.evolution.islands)
        self._held.teardown.callback(islands.stop)
        return islands

    def _start_swarm(self) -> "Swarm":
        from forven_actors.actors.swarm import Swarm

        remember(self.store, self.config)
        swarm = Swarm(self.store.home, self.config)
        self._held.teardown.callback(swarm.stop)
        return swarm


class _Held:
    """What a hive and its views hold between them. Nothing in `teardown` may refer to the hive."""

    def __init__(self, store: Store) -> None:
        self.lock = threading.RLock()
        self.shared: dict[object, object] = {}
        self.teardown: ExitStack = own_teardown()
        self.teardown.callback(store.close)
        # A hive that is dropped without `close`, as when a notebook cell runs again, lets go too.
        self.release = weakref.finalize(self, self.teardown.close)
        self.release.atexit = False
        self._owner: int | None = None  # a process
        self._connected = False

    def own(self, home: Path) -> None:
        from forven_actors.cluster.ownership import owning

        with self.lock:
            if not self.release.alive:
                raise ForvenError(CLOSED)
            if self._owner != os.getpid():  # so a forked child is told that its parent holds the workspace
                self.teardown.enter_context(owning(home))
                self._owner, self._connected = os.getpid(), False

    def connect(self, home: Path) -> None:
        from forven_actors.cluster import connection

        with self.lock:
            self.own(home)
            if not self._connected:
                connection.connect()
                self.teardown.callback(connection.disconnect)
                self._connected = True
