"""The search's actors: thin shells around plain classes."""

from collections.abc import Iterable, Sequence
from typing import Any

import ray

from evolution.archive import Archive, Elite
from evolution.ground import Ground
from evolution.outcomes import Epoch


# Islands ask for no CPU, so that five fit on two cores.
@ray.remote(num_cpus=0, scheduling_strategy="SPREAD")
class IslandActor:
    """Keeps its terrain from one search to the next, so that searches of the same bars find warm caches."""

    def __init__(self) -> None:
        from evolution import island, terrain  # only islands need DEAP and pymoo

        self._make_island, self._make_terrain = island.Island, terrain.Terrain
        self._key: object = None

    def build(self, ground: Ground, population: Sequence[str], seen: bytes) -> None:
        if (key := (ground.question, ground.data, ground.config)) != self._key:
            # The old caches are freed before the new ones fill.
            self._key = None
            vars(self).pop("_island", None)
            vars(self).pop("_terrain", None)
            self._terrain, self._key = self._make_terrain(ground), key
        self._island = self._make_island(self._terrain, population, seen)

    def advance(self, *arguments: Any) -> Epoch:
        return self._island.advance(*arguments)

    def survey(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the terrain."""
        return getattr(self._terrain, method)(*arguments)


@ray.remote(num_cpus=0)
class ArchiveActor:
    def build(self, elites: Iterable[Elite], banned: Iterable[int]) -> None:
        self._archive = Archive(elites, banned)

    def offer(self, elites: Iterable[Elite]) -> list[Elite]:
        return self._archive.offer(elites)

    def evict(self, fragile: Iterable[int]) -> tuple[list[Elite], list[int]]:
        return self._archive.evict(fragile)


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
