"""The search's actors: thin shells around plain classes."""

import gc
import math
import os
import secrets
from collections.abc import Iterable, Sequence
from typing import Any

import ray

from evolution.archive import Archive, Elite
from evolution.ground import Ground
from evolution.outcomes import Epoch
from evolution.tables import Share
from forven_actors.cluster import placement

MAX_THREADS = 4  # an island's; past that its breeding, which holds the GIL, sets the pace
NICENESS = 15  # added to an island's, so that it takes only the time that trading and serving leave


# Islands ask for no CPU, so that five fit on two cores.
@ray.remote(num_cpus=0)
class IslandActor:
    """Keeps its terrain from one search to the next, so that searches of the same bars find warm caches."""

    def __init__(self) -> None:
        os.nice(NICENESS)  # On Linux this holds for the calling thread, and those that it starts.
        gc.set_threshold(50_000)  # only a grammar has cycles, and `prepare` collects those
        # Only islands need DEAP and pymoo.
        from evolution.island import Island
        from forven_actors.threaded_terrain import ThreadedTerrain

        self._make_island, self._make_terrain = Island, ThreadedTerrain
        self._key: object = None

    def prepare(self, ground: Ground, threads: int) -> bool:
        """Says whether the terrain still lacks its tables."""
        if (key := (ground.question, ground.data, ground.config, threads)) != self._key:
            if self._key:  # The old caches are freed before the new ones fill.
                self._key = None
                vars(self).pop("_island", None)
                vars(self).pop("_terrain")
                gc.collect()
            self._terrain, self._key, self._lacks_tables = self._make_terrain(ground, threads), key, True
        return self._lacks_tables

    def build(self, population: Sequence[str], seen: bytes, *shares: Share) -> None:
        for share in shares if self._lacks_tables else ():
            self._terrain.adopt(share)
        self._lacks_tables = False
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

    def threads(self) -> int:
        """For each island, so that together they cover the cluster's cores."""
        cores = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        return max(1, min(math.ceil(sum(cores) / self._count), int(max(cores)), MAX_THREADS))

    def resize(self, islands: int) -> None:
        if islands != self._count:
            self._count = islands
            self.restart()

    def restart(self) -> None:
        self.stop()
        self._start()

    def stop(self) -> None:
        for actor in (*self.islands, self.archive):
            ray.kill(actor)

    def _start(self) -> None:
        namespace = f"forven-{secrets.token_hex(4)}"  # those just killed may still hold their names

        def start(actor: Any, name: str, number: int) -> Any:
            return actor.options(
                name=name, namespace=namespace, scheduling_strategy=placement(number)
            ).remote()

        self.islands = [start(IslandActor, f"Island-{number + 1}", number) for number in range(self._count)]
        self.archive = start(ArchiveActor, "Archive", self._count)
