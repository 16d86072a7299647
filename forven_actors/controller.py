"""The hive, as scripts, the command and the server use it."""

import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from evolution.progress import Run
from forven_actors import cluster
from forven_actors.breeding import open_markets, search_result, store_members
from forven_actors.ownership import owning
from forven_actors.results import ResearchResult, SearchResult
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.markets.bars import Market
from forven_core.store import MarketInfo, Store

if TYPE_CHECKING:
    from forven_actors.actors import Archipelago
    from forven_actors.search import Reporter, Search

MAX_GENERATIONS = 10_000_000


class HiveController:
    """Starts Ray when it is first needed, and stops it on `close`, or when the process ends.

    `progress` is called with a task's name, how much of it is done, the total and a short note.
    """

    def __init__(self, config: HiveConfig | None = None, progress: "Reporter | None" = None) -> None:
        self.config = config or HiveConfig()
        self.store = Store(self.config.home)
        self._progress: Reporter = progress or (lambda *_: None)
        self._searching = threading.Lock()
        self._archipelago: Archipelago | None = None
        self._teardown = ExitStack()
        self._teardown.callback(self.store.close)
        # A hive that is dropped without `close`, as when a notebook cell runs again, lets go too.
        self._finalizer = weakref.finalize(self, self._teardown.close)
        self._finalizer.atexit = False

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_market(self, name: str, source: Any) -> MarketInfo:
        """Store or extend a market from a file, a pandas frame or a Market."""
        from forven_core.markets.reader import read_market

        market = replace(source, name=name) if isinstance(source, Market) else read_market(source, name)
        return self.store.markets.add(market)

    def evolve(
        self, generations: int = 100, *, markets: Sequence[str] | None = None, seed: int = 0
    ) -> SearchResult:
        """Breed on the open bars, carrying on from the stored population. If interrupted, ask again to resume."""
        return self._breed("Evolving", markets, _run(generations, seed))

    def dream(
        self, generations: int = 10_000, *, markets: Sequence[str] | None = None, seed: int = 0
    ) -> SearchResult:
        """As `evolve`, but islands take turns to start afresh, and elites that fail under stress are evicted."""
        return self._breed("Dreaming", markets, _run(generations, seed, dreaming=True))

    def research(
        self,
        markets: Sequence[str] | None = None,
        *,
        seed: int = 0,
        generations: int | None = None,
        report: bool = True,
    ) -> ResearchResult:
        """Search, choose one finalist on the open bars, and take at most one look at the sealed ones."""
        run = _run(self.config.evolution.research_generations if generations is None else generations, seed)
        with self._searching:
            search, seal = self._search(markets, "campaign")
            from forven_actors.research import research, with_report

            result = research(self.store, search, seal, run, self._progress)
            return with_report(self.store, result) if report else result

    def _breed(self, task: str, markets: Sequence[str] | None, run: Run) -> SearchResult:
        with self._searching:
            search, seal = self._search(markets, "population")
            search.run(run, search.stored(), self._progress, task)
            front = store_members(self.store, search, search.found(best=0))
            search.save()
            return search_result(search, seal, front)

    def _search(self, markets: Sequence[str] | None, name: str) -> tuple["Search", int]:
        names = [markets] if isinstance(markets, str) else list(markets or self.store.markets.names())
        if not names:
            raise ForvenError(
                "The workspace has no markets. Add one with `forven data import` or add_market."
            )
        opened, seal = open_markets(self.store, names)
        actors = self._actors()
        from forven_actors.search import Search

        return Search(actors, self.store, opened, self.config.costs, self.config.evolution, name), seal

    def _actors(self) -> "Archipelago":
        if self._archipelago is None:
            with ExitStack() as started:
                started.enter_context(owning(self.store.home))
                cluster.connect()
                started.callback(cluster.disconnect)
                from forven_actors.actors import Archipelago

                self._archipelago = Archipelago(self.config.evolution.islands)
                started.callback(self._archipelago.stop)
                self._teardown.push(started.pop_all())
        return self._archipelago


def _run(generations: int, seed: int, dreaming: bool = False) -> Run:
    if not 1 <= generations <= MAX_GENERATIONS or generations % 1:
        raise ForvenError(f"generations is {generations}. Give a whole number from 1 to {MAX_GENERATIONS:,}.")
    if not 0 <= seed < 2**63 or seed % 1:
        raise ForvenError(f"seed is {seed}. Give a whole number from 0 up.")
    return Run(dreaming=dreaming, seed=seed, generations=generations)
