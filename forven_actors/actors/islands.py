"""The search's actors: thin shells around plain classes."""

import gc
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeVar

import ray

from evolution.archive import Archive
from evolution.memory import fitted
from evolution.pool import make_evaluator
from evolution.problem import Problem
from evolution.progress import Epoch
from forven_actors.cluster.connection import (
    await_or_cancel,
    cancellable,
    fetch,
    new_namespace,
    node_cores,
    placement,
    start_named,
)
from forven_core.memory import memory_limit, release_freed_memory

if TYPE_CHECKING:
    from evolution.evaluator import Evaluator
    from evolution.island import Island

T = TypeVar("T")

NICENESS = 15  # added to an island's, so that it takes only the time that trading and serving leave


# Islands ask for no CPU, so that five fit on two cores.
@ray.remote(num_cpus=0)
class IslandActor:
    """Keeps its evaluator from one search to the next, so that searches of the same bars find warm caches.

    On a large market, one actor may breed several islands with that one evaluator, while other actors rest.
    """

    def __init__(self) -> None:
        os.nice(NICENESS)  # On Linux this holds for the calling thread, and those that it starts.
        gc.set_threshold(50_000)  # only a grammar has cycles, and `prepare` collects those
        from evolution.island import Island  # only islands need DEAP and pymoo

        self._make_island = Island
        self._key: object = None
        self._islands: dict[int, Island] = {}

    def prepare(self, problem: Problem, threads: int) -> bool:
        """Says whether the evaluator still lacks its tables."""
        self._islands = {}
        if (key := (problem.question, problem.data, problem.config, threads)) != self._key:
            self.rest()  # The old caches are freed before the new ones fill.
            self._evaluator, self._key, self._lacks_tables = make_evaluator(problem, threads), key, True
        return self._lacks_tables

    def rest(self) -> None:
        if self._key:
            self._key, self._islands = None, {}
            del self._evaluator
            gc.collect()

    def build(self, number: int, population: Sequence[str], seen: bytes, *parts: Any) -> None:
        for part in parts if self._lacks_tables else ():
            self._evaluator.adopt(part)
        if self._lacks_tables:
            release_freed_memory()
        self._lacks_tables = False
        self._islands[number] = self._make_island(self._evaluator, population, seen)

    def advance(self, number: int, task: Callable[["Island"], Epoch]) -> Epoch:
        with cancellable():
            return task(self._islands[number])

    def evaluate(self, task: Callable[["Evaluator"], T]) -> T:
        with cancellable():
            result = task(self._evaluator)
        release_freed_memory()
        return result

    def tabulate(self, part: int, parts: int) -> Any:
        with cancellable():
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
        layout = fitted(problem, cores, memory_limit())
        self._turns = turns(self._count, max(1, cores[0]) if len(cores) == 1 else self._count)
        self._working = self.islands[: layout.processes]
        shared = ray.put(replace(problem, table_bytes=layout.table_bytes))
        pending = [island.prepare.remote(shared, layout.threads) for island in self._working]
        pending += [island.rest.remote() for island in self.islands[layout.processes :]]
        self._lacks_tables = any(fetch([*pending, self.archive.run.remote(lambda archive: False)]))

    def build(self, populations: Sequence[Sequence[str]], seen: bytes) -> None:
        # Each island works out a part of the tables, and all read them in the object store.
        counts = [self._count] * self._count
        parts = self._in_turns(lambda island: island.tabulate, counts) if self._lacks_tables else []
        pairs = enumerate(zip(cycle(self._working), populations))
        fetch([island.build.remote(number, genomes, seen, *parts) for number, (island, genomes) in pairs])
        self._lacks_tables = False

    def advance(
        self, tasks: Sequence[Callable[["Island"], Epoch]], meanwhile: Callable[[], None]
    ) -> list[Epoch]:
        return fetch(self._in_turns(lambda island: island.advance, tasks, meanwhile))

    def evaluate(self, tasks: Sequence[Callable[["Evaluator"], T]]) -> list[T]:
        pending = [island.evaluate.remote(task) for island, task in zip(cycle(self._working), tasks)]
        await_or_cancel(pending)
        return fetch(pending)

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
        arguments: Sequence[object],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> list[Any]:
        """Calls a method for each island, with its number and its argument. Gives references to the results."""
        pending: list[Any] = []
        for island, each, after in zip(cycle(self._working), arguments, self._turns):
            if after:
                await_or_cancel(pending, after)
            pending.append(method(island).remote(len(pending), each))
            if len(pending) == self._turns.count(0):
                meanwhile()
        await_or_cancel(pending)
        return pending

    def _start(self) -> None:
        namespace = new_namespace()
        self.islands = [
            start_named(IslandActor, f"Island-{number + 1}", namespace, **placement(number))
            for number in range(self._count)
        ]
        self.archive = start_named(ArchiveActor, "Archive", namespace, **placement(self._count))
