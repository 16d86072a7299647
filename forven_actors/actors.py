"""Thin actors around plain classes, and the handle through which the rest of the code calls them."""

from collections.abc import Callable
from typing import Any

import ray


class _Host:
    """Holds one object, which can be replaced without paying for a new process."""

    _held: Any = None

    def build(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._held = None  # so that the old object's memory is free before the new one needs it
        self._held = make(*arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._held, method)(*arguments)


# Islands ask for no CPU, so that five fit on two cores.
@ray.remote(num_cpus=0, scheduling_strategy="SPREAD")
class IslandActor(_Host):
    def __init__(self) -> None:
        import evolution.island  # noqa: F401  (loaded while the caller is still reading bars)


@ray.remote(num_cpus=0)
class ArchiveActor(_Host):
    pass


class Archipelago:
    """The processes that searches run on. They outlive a search, so that the next starts at once."""

    def __init__(self, islands: int) -> None:
        self._count = islands
        self._start()

    def restart(self) -> None:
        self.stop()
        self._start()

    def stop(self) -> None:
        for actor in (*self.islands, self.archive):
            ray.kill(actor)

    def _start(self) -> None:
        self.islands: list[Any] = [IslandActor.remote() for _ in range(self._count)]  # type: ignore[attr-defined]
        self.archive: Any = ArchiveActor.remote()  # type: ignore[attr-defined]
