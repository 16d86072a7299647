"""Drives islands and the archive through a search, an epoch at a time.

Epochs end at fixed generations and draw from seeds of their own, so one seed gives one result on any number
of cores, however often the search was interrupted.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from evolution import stress
from evolution.archive import Elite
from evolution.pool import IslandPool
from evolution.problem import Problem
from evolution.progress import Arrival, Epoch, Findings, Found, Progress, Run, arrivals
from evolution.seen import CAPACITY, Seen
from forven_core.display import Reporter
from forven_core.errors import ForvenError
from forven_core.markets.bars import Floats, Ints
from forven_core.store import Store

if TYPE_CHECKING:
    from evolution.evaluator import Evaluator
    from evolution.island import Island

T = TypeVar("T")

CHECKPOINT_SECONDS = 5
STRESS_EVERY = 500  # generations of a dream
_RESTARTS = 3  # in a row, without an epoch between them


class Search:
    """Searches of one question under one `name` share a stored population."""

    def __init__(
        self,
        pool: IslandPool,
        store: Store,
        problem: Problem,
        name: str = "population",
        watch: Callable[["Search"], None] = lambda search: None,
    ) -> None:
        """`watch` is called after each epoch, while the islands are at rest."""
        self.problem, self._pool, self._store, self._watch = problem, pool, store, watch
        self._key = f"{name} {problem.question}"
        self._seen = Seen()
        self._began = self._saved = time.perf_counter()
        # Swapped as one, so that Ctrl-C never leaves them out of step: the progress, and the slots
        # that its last epoch added to `Seen`.
        self._state: tuple[Progress, Ints] = (self.blank(), np.empty(0, np.int64))

    @property
    def progress(self) -> Progress:
        return self._state[0]

    def blank(self) -> Progress:
        return Progress(data=self.problem.data, seen_until=self.problem.last_bar)

    def stored(self) -> Progress:
        """The last checkpoint, unless its genomes have seen bars that are now sealed."""
        saved = self._store.checkpoints.load(self._key)
        if not saved or saved["progress"]["seen_until"] > self.problem.last_bar:
            return self.blank()
        progress = Progress(**saved["progress"])
        self._seen = Seen(saved["seen"])
        # On other bars, every genome is worth testing again.
        return progress if progress.data == self.problem.data else progress.model_copy(update={"marked": 0})

    def run(self, run: Run, start: Progress, report: Reporter, task: str) -> None:
        """Checkpoints along the way. Once it has stored what was found, the caller saves or forgets the end."""
        if not start.marked:
            self._seen = Seen()
        spread = start.populations or [[]]
        populations = [spread[i % len(spread)] for i in range(self.problem.config.islands)]
        self._update(start.starting(run), populations=populations)
        report(task, self.progress.done, run.generations, "starting islands")
        self._retrying(self._prepare)
        self._saved = time.perf_counter()
        self._began = self._saved - self.progress.seconds
        self._retrying(self._build)
        try:
            while self.progress.done < run.generations:
                self._retrying(self._epoch)
                self._watch(self)
                report(task, self.progress.done, run.generations, self._note())
        except BaseException:
            self.save()
            raise

    def findings(self, shortlist: int = 0) -> Findings:
        progress = self.progress
        # After a dream, only the elites have been stressed.
        islands = [] if progress.run and progress.run.dreaming else progress.populations
        genomes = [elite.genome for elite in progress.elites] + [
            each for island in islands for each in island
        ]
        texts, banned = list(dict.fromkeys(genomes)), progress.banned
        found: list[Findings] = self._evaluate([lambda each: each.findings(texts, banned, shortlist)])
        return found[0]

    def leaders(self) -> list[Found | None]:
        """Each island's best genome by merit; None while none of its genomes trades enough."""

        def best(texts: list[str], evaluator: "Evaluator") -> Found | None:
            return next(iter(evaluator.findings(texts, [], 0).front), None)

        return self._evaluate([partial(best, genomes[:1]) for genomes in self.progress.populations])

    def trial_returns(self) -> Floats:
        """Daily skill returns of a sample of the genomes backtested, and of the archive's elites."""
        texts = list(dict.fromkeys(self.progress.sample + [elite.genome for elite in self.progress.elites]))
        returns: list[Floats] = self._evaluate([lambda each: each.skill_returns(each.decoded(texts))])
        return returns[0]

    def save(self) -> None:
        progress, slots = self._state
        self._seen.update(slots)
        self._store.checkpoints.save(
            self._key, {"progress": progress.model_dump(), "seen": self._seen.pack()}
        )

    def forget(self) -> None:
        self._store.checkpoints.save(self._key, {})

    def seconds(self) -> float:
        """Wall time since the islands were ready, with that of any interrupted start."""
        return time.perf_counter() - self._began

    def _update(self, progress: Progress, slots: Ints | None = None, **changes: Any) -> None:
        self._state = (progress.model_copy(update=changes), self._state[1] if slots is None else slots)

    def _evaluate(self, tasks: Sequence[Callable[["Evaluator"], T]]) -> list[T]:
        return self._retrying(lambda: self._pool.evaluate(tasks))

    def _retrying(self, step: Callable[[], T]) -> T:
        """A step changes nothing until it succeeds, so after an actor dies it can simply be done again."""
        for attempt in range(_RESTARTS + 1):
            try:
                if attempt:
                    self._pool.restart()
                    self._prepare()
                    self._build()
                return step()
            except self._pool.losses:
                continue
        raise ForvenError(
            f"An island died {_RESTARTS + 1} times running. If memory is short, lower evolution.cache_megabytes."
        )

    def _prepare(self) -> None:
        self._pool.prepare(self.problem)

    def _build(self) -> None:
        progress, slots = self._state
        self._seen.update(slots)
        self._pool.build(progress.populations, self._seen.pack() if progress.marked else b"")
        # Elites are scored again, since the bars or the engine may have changed.
        texts, banned = [elite.genome for elite in progress.elites], progress.banned
        (rescored,) = self._pool.evaluate([lambda evaluator: evaluator.scored(texts).elites()])
        self._pool.on_archive(lambda archive: archive.reset(rescored, banned))
        self._update(
            progress, elites=sorted(rescored), data=self.problem.data, seen_until=self.problem.last_bar
        )

    def _epoch(self) -> None:
        progress, slots = self._state
        run, config = progress.run, self.problem.config
        assert run is not None
        full, unscanned = progress.marked > CAPACITY, not progress.marked
        generations = min(config.migrate_every, run.generations - progress.done)
        seed = f"{run.seed} {progress.generation}"

        def advance(number: int, arrival: Arrival, island: "Island") -> Epoch:
            claimed = None if full else slots
            scan = slice(number, None, config.islands) if unscanned else slice(0)
            return island.advance(
                generations, f"{seed} {number}", arrival.immigrants, claimed, arrival.restart, scan
            )

        def catch_up() -> None:
            if time.perf_counter() - self._saved > CHECKPOINT_SECONDS:
                self.save()
                self._saved = time.perf_counter()
            if full:
                self._seen = Seen()
            else:
                self._seen.update(slots)

        tasks = [partial(advance, *each) for each in enumerate(arrivals(progress, config, seed))]
        epochs = self._pool.advance(tasks, meanwhile=catch_up)
        offered = [elite for epoch in epochs for elite in epoch.elites]
        after, added = progress.after(generations, epochs, forgetting=full)
        changes: dict[str, Any] = {"elites": self._pool.on_archive(lambda archive: archive.offer(offered))}
        due = after.done == run.generations or after.done // STRESS_EVERY > progress.done // STRESS_EVERY
        if run.dreaming and due and changes["elites"]:
            fragile = self._fragile(changes["elites"], [run.seed, progress.generation])
            changes["elites"], changes["banned"] = self._pool.on_archive(
                lambda archive: archive.evict(fragile)
            )
            changes["evicted"] = progress.evicted + len(fragile)
        self._update(after, added, **changes, seconds=self.seconds())

    def _fragile(self, elites: Sequence[Elite], seed: Sequence[int]) -> list[int]:
        texts = [elite.genome for elite in elites]

        def stressed_in(scenario: int, evaluator: "Evaluator") -> Floats:
            return evaluator.stressed(texts, scenario, seed)

        stressed = self._pool.evaluate([partial(stressed_in, each) for each in range(len(stress.SCENARIOS))])
        failed = stress.fragile(np.array([elite.skill_sharpe for elite in elites]), np.array(stressed))
        return [elite.cell for elite, fell in zip(elites, failed, strict=True) if fell]

    def _note(self) -> str:
        progress = self.progress
        best = max((elite.skill_sharpe for elite in progress.elites), default=0.0)
        return f"{progress.evaluated:,} genomes, best skill Sharpe {best:.2f} on open bars"
