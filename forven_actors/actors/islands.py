"""The search's actors: thin shells around plain classes."""

import gc
import math
import os
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ray

from evolution.archive import Archive, Elite
from evolution.ground import Ground
from evolution.outcomes import Epoch
from evolution.tables import Share
from forven_actors.cluster.connection import fetch, node_cores, placement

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
        from forven_actors.campaigns.threaded_terrain import ThreadedTerrain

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


def turns(islands: int, cores: int) -> list[int]:
    """For each island, how many must have finished the epoch before it starts.

    Islands that share a core push each other out of its cache, which costs a tenth of their speed. So they take
    turns, but for the last few, which would otherwise leave cores idle.
    """
    before_the_last = islands - cores - islands % cores
    return [max(0, min(number + 1 - cores, before_the_last)) for number in range(islands)]


class Archipelago:
    """The processes that searches run on. They outlive a search, so that the next starts at once."""

    def __init__(self, islands: int) -> None:
        self._count = islands
        self._start()

    def prepare(self, ground: Ground) -> bool:
        """Empties the archive, and says whether any island still lacks its tables."""
        cores = list(node_cores().values())
        threads = max(1, min(math.ceil(sum(cores) / self._count), max(cores), MAX_THREADS))
        self._turns = turns(self._count, max(1, cores[0]) if len(cores) == 1 else self._count)
        shared = ray.put(ground)
        pending = [island.prepare.remote(shared, threads) for island in self.islands]
        return any(fetch([*pending, self.archive.build.remote([], [])]))

    def advance(self, arguments: Sequence[Sequence[Any]], meanwhile: Callable[[], None]) -> list[Epoch]:
        """An epoch of each prepared island. `meanwhile` is called once, as soon as the cores are busy."""
        pending: list[Any] = []
        for island, each, after in zip(self.islands, arguments, self._turns, strict=True):
            if after:
                ray.wait(pending, num_returns=after, fetch_local=False)
            pending.append(island.advance.remote(*each))
            if len(pending) == self._turns.count(0):
                meanwhile()
        return fetch(pending)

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
            return actor.options(name=name, namespace=namespace, **placement(number)).remote()

        self.islands = [start(IslandActor, f"Island-{number + 1}", number) for number in range(self._count)]
        self.archive = start(ArchiveActor, "Archive", self._count)
