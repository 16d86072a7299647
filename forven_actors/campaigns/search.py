"""Drives islands and the archive through a search, an epoch at a time.

Epochs end at fixed generations and draw from seeds of their own, so one seed gives one result on any number
of cores, however often the search was interrupted.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import ray

from evolution import stress
from evolution.archive import Elite
from evolution.ground import Ground
from evolution.migration import arrivals
from evolution.outcomes import Findings, Found
from evolution.progress import Progress, Run
from evolution.seen import CAPACITY, Seen
from forven_actors.actors.islands import Archipelago
from forven_actors.cluster.connection import fetch
from forven_core.display import Reporter
from forven_core.errors import ForvenError
from forven_core.markets.bars import Floats, Ints
from forven_core.store import Store

T = TypeVar("T")

CHECKPOINT_SECONDS = 5
STRESS_EVERY = 500  # generations of a dream
_RESTARTS = 3  # in a row, without an epoch between them
_LOSSES = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError, ray.exceptions.ObjectLostError)


class Search:
    """Searches of one question under one `name` share a stored population."""

    def __init__(
        self,
        actors: Archipelago,
        store: Store,
        ground: Ground,
        name: str = "population",
        watch: Callable[["Search"], None] = lambda search: None,
    ) -> None:
        """`watch` is called after each epoch, while the islands are at rest."""
        self.ground, self._actors, self._store, self._watch = ground, actors, store, watch
        self._key = f"{name} {ground.question}"
        self._seen = Seen()
        self._began = self._saved = time.perf_counter()
        self._lacks_tables = True
        # Swapped as one, so that Ctrl-C never leaves them out of step: the progress, and the places
        # that its last epoch added to `Seen`.
        self._state: tuple[Progress, Ints] = (self.blank(), np.empty(0, np.int64))

    @property
    def progress(self) -> Progress:
        return self._state[0]

    def blank(self) -> Progress:
        return Progress(data=self.ground.data, seen_until=self.ground.last_bar)

    def stored(self) -> Progress:
        """The last checkpoint, unless its genomes have seen bars that are now sealed."""
        saved = self._store.checkpoints.load(self._key)
        if not saved or saved["progress"]["seen_until"] > self.ground.last_bar:
            return self.blank()
        progress = Progress(**saved["progress"])
        self._seen = Seen(saved["seen"] if progress.data == self.ground.data else b"")
        return progress

    def run(self, run: Run, start: Progress, report: Reporter, task: str) -> None:
        """Checkpoints along the way. Once it has stored what was found, the caller saves or forgets the end."""
        if not start.marked:
            self._seen = Seen()
        spread = start.populations or [[]]
        populations = [spread[i % len(spread)] for i in range(self.ground.config.islands)]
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
        found: Findings = self._survey("findings", list(dict.fromkeys(genomes)), progress.banned, shortlist)
        return found

    def leaders(self) -> list[Found | None]:
        """Each island's best genome by merit; None while none of its genomes trades enough."""

        def ask() -> list[Findings]:
            pairs = zip(self._actors.islands, self.progress.populations, strict=True)
            return fetch([island.survey.remote("findings", genomes[:1], [], 0) for island, genomes in pairs])

        return [next(iter(found.front), None) for found in self._retrying(ask)]

    def trial_returns(self) -> Floats:
        """Daily skill returns of a sample of the genomes backtested, and of the archive's elites."""
        genomes = self.progress.sample + [elite.genome for elite in self.progress.elites]
        returns: Floats = self._survey("skill_returns", list(dict.fromkeys(genomes)))
        return returns

    def save(self) -> None:
        progress, news = self._state
        self._seen.update(news)
        self._store.checkpoints.save(
            self._key, {"progress": progress.model_dump(), "seen": self._seen.pack()}
        )

    def forget(self) -> None:
        self._store.checkpoints.save(self._key, {})

    def seconds(self) -> float:
        """Wall time since the islands were ready, with that of any interrupted start."""
        return time.perf_counter() - self._began

    def _update(self, progress: Progress, news: Ints | None = None, **changes: Any) -> None:
        self._state = (progress.model_copy(update=changes), self._state[1] if news is None else news)

    def _survey(self, *arguments: Any) -> Any:
        return self._retrying(lambda: fetch(self._actors.islands[0].survey.remote(*arguments)))

    def _retrying(self, step: Callable[[], T]) -> T:
        """A step changes nothing until it succeeds, so after an actor dies it can simply be done again."""
        for attempt in range(_RESTARTS + 1):
            try:
                if attempt:
                    self._actors.restart()
                    self._prepare()
                    self._build()
                return step()
            except _LOSSES:
                continue
        raise ForvenError(
            f"An island died {_RESTARTS + 1} times running. If memory is short, lower evolution.cache_megabytes."
        )

    def _prepare(self) -> None:
        self._lacks_tables = self._actors.prepare(self.ground)

    def _build(self) -> None:
        progress, news = self._state
        self._seen.update(news)
        islands, seen = self._actors.islands, self._seen.pack() if progress.marked else b""
        # Each island works out a share of the grammar's comparisons, and all read them in the object store.
        tabulating = enumerate(islands) if self._lacks_tables else ()
        shares = [island.survey.remote("tabulate", number, len(islands)) for number, island in tabulating]
        pairs = zip(islands, progress.populations, strict=True)
        fetch([island.build.remote(genomes, seen, *shares) for island, genomes in pairs])
        self._lacks_tables = False
        # Elites are scored again, since the bars or the engine may have changed.
        rescored = fetch(islands[0].survey.remote("elites", [elite.genome for elite in progress.elites]))
        fetch(self._actors.archive.build.remote(rescored, progress.banned))
        self._update(
            progress, elites=sorted(rescored), data=self.ground.data, seen_until=self.ground.last_bar
        )

    def _epoch(self) -> None:
        progress, news = self._state
        run, config, archive = progress.run, self.ground.config, self._actors.archive
        assert run is not None
        full = progress.marked > CAPACITY
        generations = min(config.migrate_every, run.generations - progress.done)
        seed = f"{run.seed} {progress.generation}"
        arguments = [
            (generations, f"{seed} {number}", immigrants, None if full else news, restart)
            for number, (immigrants, restart) in enumerate(arrivals(progress, config, seed))
        ]

        def catch_up() -> None:
            if time.perf_counter() - self._saved > CHECKPOINT_SECONDS:
                self.save()
                self._saved = time.perf_counter()
            if full:
                self._seen = Seen()
            else:
                self._seen.update(news)

        epochs = self._actors.advance(arguments, meanwhile=catch_up)
        offered = archive.offer.remote([elite for epoch in epochs for elite in epoch.elites])
        after, places = progress.after(generations, epochs, forgetting=full)
        changes: dict[str, Any] = {"elites": fetch(offered)}
        due = after.done == run.generations or after.done // STRESS_EVERY > progress.done // STRESS_EVERY
        if run.dreaming and due and changes["elites"]:
            fragile = self._fragile(changes["elites"], [run.seed, progress.generation])
            changes["elites"], changes["banned"] = fetch(archive.evict.remote(fragile))
            changes["evicted"] = progress.evicted + len(fragile)
        self._update(after, places, **changes, seconds=self.seconds())

    def _fragile(self, elites: Sequence[Elite], seed: Sequence[int]) -> list[int]:
        islands, genomes = self._actors.islands, [elite.genome for elite in elites]
        scenarios = range(len(stress.SCENARIOS))
        stressed = fetch(
            [islands[i % len(islands)].survey.remote("stressed", genomes, i, seed) for i in scenarios]
        )
        failed = stress.fragile(np.array([elite.skill_sharpe for elite in elites]), np.array(stressed))
        return [elite.cell for elite, fell in zip(elites, failed, strict=True) if fell]

    def _note(self) -> str:
        progress = self.progress
        best = max((elite.skill_sharpe for elite in progress.elites), default=0.0)
        return f"{progress.evaluated:,} genomes, best skill Sharpe {best:.2f} on open bars"
