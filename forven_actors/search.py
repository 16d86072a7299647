"""Drives islands and the archive through a search, an epoch at a time.

Epochs end at fixed generations and draw from seeds of their own, so one seed gives one result on any number
of cores, however often the search was interrupted.
"""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import ray

from evolution import stress
from evolution.archive import Archive
from evolution.migration import arrivals
from evolution.outcomes import Epoch, Found
from evolution.progress import Progress, Run
from evolution.seen import CAPACITY, Seen
from forven_actors.actors import Archipelago
from forven_actors.cluster import fetch
from forven_core.config import Costs, EvolutionConfig
from forven_core.errors import ForvenError
from forven_core.markets.bars import Ints, Market
from forven_core.store import Store
from forven_core.strategies.backtester import ENGINE_VERSION

T = TypeVar("T")
Reporter = Callable[[str, int, int, str], None]  # task, done, total, note

CHECKPOINT_SECONDS = 5
STRESS_EVERY = 500  # generations of a dream
FRONT_SIZE = 30
_RESTARTS = 3  # in a row, without an epoch between them


def _island(*arguments: Any) -> Any:
    from evolution.island import Island  # only islands need DEAP and pymoo

    return Island(*arguments)


class Search:
    """`markets` must already be cut at their seal. Searches with one `name` share a stored population."""

    def __init__(
        self,
        actors: Archipelago,
        store: Store,
        markets: Sequence[Market],
        costs: Costs,
        config: EvolutionConfig,
        name: str = "population",
    ) -> None:
        self._actors, self._store, self.costs, self._config = actors, store, costs, config
        self.markets = markets
        self._key = json.dumps([name, [market.name for market in markets], costs.fee_bps, costs.slippage_bps])
        self._data = " ".join([ENGINE_VERSION, *(market.fingerprint() for market in markets)])
        self._seen_until = max(int(market.bars.timestamp[-1]) for market in markets)
        self._seen = Seen()
        # Swapped as one, so that Ctrl-C never leaves them out of step: the progress, and the places
        # that its last epoch added to `Seen`.
        self._state: tuple[Progress, Ints] = (self._blank(), np.empty(0, np.int64))

    @property
    def progress(self) -> Progress:
        return self._state[0]

    def stored(self) -> Progress:
        """The last checkpoint, unless its genomes have seen bars that are now sealed."""
        saved = self._store.checkpoints.load(self._key)
        if not saved or saved["progress"]["seen_until"] > self._seen_until:
            return self._blank()
        progress = Progress(**saved["progress"])
        self._seen = Seen(saved["seen"] if progress.data == self._data else b"")
        return progress

    def run(self, run: Run, start: Progress, report: Reporter, task: str) -> None:
        """Checkpoints along the way. Once it has stored what was found, the caller saves or forgets the end."""
        spread = start.populations or [[]]
        populations = [spread[i % len(spread)] for i in range(self._config.islands)]
        self._update(start.starting(run), populations=populations)
        report(task, self.progress.done, run.generations, "starting islands")
        self._retrying(self._build)
        began = saved = time.perf_counter()
        self._began = began - self.progress.seconds
        try:
            while self.progress.done < run.generations:
                self._retrying(self._epoch)
                report(task, self.progress.done, run.generations, self._note())
                if time.perf_counter() - saved > CHECKPOINT_SECONDS and self.progress.done < run.generations:
                    self.save()
                    saved = time.perf_counter()
        except BaseException:
            self.save()
            raise

    def found(self, best: int) -> list[Found]:
        """The Pareto front and the `best` by merit, over every island and the archive."""
        progress = self.progress
        # After a dream, only the elites have been stressed.
        islands = [] if progress.run and progress.run.dreaming else progress.populations
        genomes = [elite.genome for elite in progress.elites] + [
            each for island in islands for each in island
        ]
        arguments = (list(dict.fromkeys(genomes)), progress.banned, FRONT_SIZE, best)
        return self._retrying(lambda: fetch(self._actors.islands[0].call.remote("describe", *arguments)))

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

    def _blank(self) -> Progress:
        return Progress(data=self._data, seen_until=self._seen_until)

    def _update(self, progress: Progress, news: Ints | None = None, **changes: Any) -> None:
        self._state = (progress.model_copy(update=changes), self._state[1] if news is None else news)

    def _retrying(self, step: Callable[[], T]) -> T:
        """A step changes nothing until it succeeds, so after an actor dies it can simply be done again."""
        for attempt in range(_RESTARTS + 1):
            try:
                if attempt:
                    self._actors.restart()
                    self._build()
                return step()
            except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
                continue
        raise ForvenError(
            f"An island died {_RESTARTS + 1} times running. If memory is short, lower evolution.cache_megabytes."
        )

    def _build(self) -> None:
        progress, news = self._state
        self._seen.update(news)
        shared = ray.put(self.markets), self.costs, self._config
        seen = self._seen.pack() if progress.marked else b""
        islands = self._actors.islands
        fetch(
            [
                each.build.remote(_island, *shared, genomes, seen)
                for each, genomes in zip(islands, progress.populations, strict=True)
            ]
        )
        # Elites are scored again, since the bars or the engine may have changed.
        elites = islands[0].call.remote("elites", [elite.genome for elite in progress.elites])
        fetch(self._actors.archive.build.remote(Archive, elites, progress.banned))
        self._update(progress, elites=sorted(fetch(elites)), data=self._data, seen_until=self._seen_until)

    def _epoch(self) -> None:
        progress, news = self._state
        run, config, archive = progress.run, self._config, self._actors.archive
        assert run is not None
        full = progress.marked > CAPACITY
        if full:
            self._seen = Seen()
        generations = min(config.migrate_every, run.generations - progress.done)
        seed = f"{run.seed} {progress.generation}"
        pending = [
            island.call.remote(
                "advance", generations, f"{seed} {number}", immigrants, None if full else news, restart
            )
            for number, (island, (immigrants, restart)) in enumerate(
                zip(self._actors.islands, arrivals(progress, config, seed), strict=True)
            )
        ]
        if not full:
            self._seen.update(news)
        epochs: list[Epoch] = fetch(pending)
        offered = archive.call.remote("offer", [elite for epoch in epochs for elite in epoch.elites])
        # Two islands may have bred one genome in the same epoch. It counts once.
        places, first = np.unique(np.concatenate([epoch.places for epoch in epochs]), return_index=True)
        skill = np.concatenate([epoch.skill_sharpe for epoch in epochs])
        changes: dict[str, Any] = {
            "generation": progress.generation + generations,
            "done": progress.done + generations,
            "populations": [epoch.population for epoch in epochs],
            "elites": fetch(offered),
            "evaluated": progress.evaluated + len(places),
            "cache_hits": progress.cache_hits
            + sum(epoch.repeats for epoch in epochs)
            + len(skill)
            - len(places),
            "trials": progress.trials.plus(len(places), skill[first].sum(), np.square(skill[first]).sum()),
            "marked": len(places) + (0 if full else progress.marked),
        }
        due = (
            changes["done"] == run.generations
            or changes["done"] // STRESS_EVERY > progress.done // STRESS_EVERY
        )
        if run.dreaming and due and changes["elites"]:
            fragile = self._fragile(changes["elites"], [run.seed, progress.generation])
            changes["elites"], changes["banned"] = fetch(archive.call.remote("evict", fragile))
            changes["evicted"] = progress.evicted + len(fragile)
        self._update(progress, places, **changes, seconds=self.seconds())

    def _fragile(self, elites: Sequence[Any], seed: Sequence[int]) -> list[int]:
        islands, genomes = self._actors.islands, [elite.genome for elite in elites]
        scenarios = range(len(stress.SCENARIOS))
        stressed = fetch(
            [islands[i % len(islands)].call.remote("stressed", genomes, i, seed) for i in scenarios]
        )
        failed = stress.fragile(np.array([elite.skill_sharpe for elite in elites]), np.array(stressed))
        return [elite.cell for elite, fell in zip(elites, failed, strict=True) if fell]

    def _note(self) -> str:
        progress = self.progress
        best = max((elite.skill_sharpe for elite in progress.elites), default=0.0)
        return f"{progress.evaluated:,} genomes, best skill Sharpe {best:.2f} on open bars"
