"""Where a search's islands and archive run."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from evolution.archive import Archive
from evolution.problem import Problem
from evolution.progress import Epoch

if TYPE_CHECKING:  # a process that only drives a search needs neither DEAP nor pymoo
    from evolution.evaluator import Evaluator
    from evolution.island import Island

T = TypeVar("T")


def make_evaluator(problem: Problem, threads: int = 1) -> "Evaluator":
    from evolution.entries.evaluator import EntryEvaluator
    from evolution.weights.evaluator import WeightEvaluator

    return (WeightEvaluator if problem.breeds_weights else EntryEvaluator)(problem, threads)


class IslandPool(Protocol):
    """Tasks may be sent to other processes, so they must hold only plain data."""

    losses: tuple[type[Exception], ...]  # raised when an island or the archive has died

    def prepare(self, problem: Problem) -> None:
        """Gives each island an evaluator."""

    def build(self, populations: Sequence[Sequence[str]], seen: bytes) -> None:
        """Works out the evaluators' tables, and gives each island its population."""

    def advance(
        self, tasks: Sequence[Callable[["Island"], Epoch]], meanwhile: Callable[[], None]
    ) -> list[Epoch]:
        """A task for each island. `meanwhile` is called once, as soon as the cores are busy."""

    def evaluate(self, tasks: Sequence[Callable[["Evaluator"], T]]) -> list[T]:
        """Spreads any number of tasks over the islands' evaluators."""

    def on_archive(self, task: Callable[[Archive], T]) -> T: ...

    def restart(self) -> None:
        """Replaces every island, and the archive."""


class LocalPool:
    """Islands that take turns in this process. They find just what islands on a cluster would."""

    losses: tuple[type[Exception], ...] = ()

    def prepare(self, problem: Problem) -> None:
        self._evaluator, self._archive = make_evaluator(problem), Archive()
        self._evaluator.adopt(self._evaluator.tabulate(0, 1))

    def build(self, populations: Sequence[Sequence[str]], seen: bytes) -> None:
        from evolution.island import Island

        self._islands = [Island(self._evaluator, population, seen) for population in populations]

    def advance(
        self, tasks: Sequence[Callable[["Island"], Epoch]], meanwhile: Callable[[], None]
    ) -> list[Epoch]:
        meanwhile()
        return [task(island) for task, island in zip(tasks, self._islands, strict=True)]

    def evaluate(self, tasks: Sequence[Callable[["Evaluator"], T]]) -> list[T]:
        return [task(self._evaluator) for task in tasks]

    def on_archive(self, task: Callable[[Archive], T]) -> T:
        return task(self._archive)

    def restart(self) -> None:
        """Nothing here can die."""
