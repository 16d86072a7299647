"""The search's actors: thin shells around plain classes."""

import ctypes
import gc
import math
import os
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeVar

import ray

from evolution.archive import Archive
from evolution.pool import make_evaluator
from evolution.problem import Problem
from evolution.progress import Epoch
from forven_actors.cluster.connection import fetch, new_namespace, node_cores, placement, start_named

if TYPE_CHECKING:
    from evolution.evaluator import Evaluator
    from evolution.island import Island

T = TypeVar("T")

MAX_THREADS = 4  # an island's; past that its breeding, which holds the GIL, sets the pace
NICENESS = 15  # added to an island's, so that it takes only the time that trading and serving leave


# Islands ask for no CPU, so that five fit on two cores.
@ray.remote(num_cpus=0)
class IslandActor:
    """Keeps its evaluator from one search to the next, so that searches of the same bars find warm caches."""

    def __init__(self) -> None:
        os.nice(NICENESS)  # On Linux this holds for the calling thread, and those that it starts.
        gc.set_threshold(50_000)  # only a grammar has cycles, and `prepare` collects those
        from evolution.island import Island  # only islands need DEAP and pymoo

        self._make_island = Island
        self._key: object = None

    def prepare(self, problem: Problem, threads: int) -> bool:
        """Says whether the evaluator still lacks its tables."""
        if (key := (problem.question, problem.data, problem.config, threads)) != self._key:
            if self._key:  # The old caches are freed before the new ones fill.
                self._key = None
                vars(self).pop("_island", None)
                vars(self).pop("_evaluator")
                gc.collect()
            self._evaluator, self._key, self._lacks_tables = make_evaluator(problem, threads), key, True
        return self._lacks_tables

    def build(self, population: Sequence[str], seen: bytes, *parts: Any) -> None:
        for part in parts if self._lacks_tables else ():
            self._evaluator.adopt(part)
        if self._lacks_tables and (trim := getattr(ctypes.pythonapi, "malloc_trim", None)):
            trim(0)  # Making a universe's tables leaves some 200 MB free but held.
        self._lacks_tables = False
        self._island = self._make_island(self._evaluator, population, seen)

    def advance(self, task: Callable[["Island"], Epoch]) -> Epoch:
        return task(self._island)

    def evaluate(self, task: Callable[["Evaluator"], T]) -> T:
        return task(self._evaluator)

    def tabulate(self, part: int, parts: int) -> Any:
        return self._evaluator.tabulate(part, parts)


@ray.remote(num_cpus=0)
class ArchiveActor:
    def __init__(self) -> None:
        self._archive = Archive()

    def run(self, task: Callable[[Archive], T]) -> T:
        return task(self._archive)


def turns(islands: int, cores: int) -> list[int]:
    """For each island, how many must have finished the epoch before it starts.

    Islands that share a core push each other out of its cache, which costs a tenth of their speed. So they take
    turns, but for the last few, which would otherwise leave cores idle.
    """
    before_the_last = islands - cores - islands % cores
    return [max(0, min(number + 1 - cores, before_the_last)) for number in range(islands)]


class ActorPool:
    """An `IslandPool` of Ray actors. They outlive a search, so that the next starts at once."""

    losses: tuple[type[Exception], ...] = (
        ray.exceptions.RayActorError,
        ray.exceptions.OutOfMemoryError,
        ray.exceptions.ObjectLostError,
    )

    def __init__(self, islands: int) -> None:
        self._count = islands
        self._start()

    def prepare(self, problem: Problem) -> None:
        cores = list(node_cores().values())
        threads = max(1, min(math.ceil(sum(cores) / self._count), max(cores), MAX_THREADS))
        self._turns = turns(self._count, max(1, cores[0]) if len(cores) == 1 else self._count)
        shared = ray.put(problem)
        pending = [island.prepare.remote(shared, threads) for island in self.islands]
        self._lacks_tables = any(fetch([*pending, self.archive.run.remote(lambda archive: False)]))

    def build(self, populations: Sequence[Sequence[str]], seen: bytes) -> None:
        # Each island works out a part of the tables, and all read them in the object store.
        numbered = [(number, self._count) for number in range(self._count)]
        parts = self._in_turns(lambda island: island.tabulate, numbered) if self._lacks_tables else []
        pairs = zip(self.islands, populations, strict=True)
        fetch([island.build.remote(genomes, seen, *parts) for island, genomes in pairs])
        self._lacks_tables = False

    def advance(
        self, tasks: Sequence[Callable[["Island"], Epoch]], meanwhile: Callable[[], None]
    ) -> list[Epoch]:
        return fetch(self._in_turns(lambda island: island.advance, [(task,) for task in tasks], meanwhile))

    def evaluate(self, tasks: Sequence[Callable[["Evaluator"], T]]) -> list[T]:
        return fetch([island.evaluate.remote(task) for island, task in zip(cycle(self.islands), tasks)])

    def on_archive(self, task: Callable[[Archive], T]) -> T:
        return fetch([self.archive.run.remote(task)])[0]  # type: ignore[no-any-return]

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

    def _in_turns(
        self,
        method: Callable[[Any], Any],
        arguments: Sequence[Sequence[object]],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> list[Any]:
        """Starts a method of each island, and gives references to the results."""
        pending: list[Any] = []
        for island, each, after in zip(self.islands, arguments, self._turns, strict=True):
            if after:
                ray.wait(pending, num_returns=after, fetch_local=False)
            pending.append(method(island).remote(*each))
            if len(pending) == self._turns.count(0):
                meanwhile()
        return pending

    def _start(self) -> None:
        namespace = new_namespace()
        self.islands = [
            start_named(IslandActor, f"Island-{number + 1}", namespace, **placement(number))
            for number in range(self._count)
        ]
        self.archive = start_named(ArchiveActor, "Archive", namespace, **placement(self._count))
