"""The half of a hive that finds and judges strategies."""

import copy
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evolution.problem import Problem
from evolution.progress import Progress, Run
from forven_actors.campaigns.breeding import open_problem, search_result, shortfall, store_members
from forven_actors.campaigns.summing_up import campaign_result, with_report
from forven_actors.cluster.runtime import Runtime
from forven_actors.operations.backtesting import BacktestRun, backtest
from forven_actors.operations.exporting import Export, export
from forven_actors.operations.measurements import Audit, Calibration, CalibrationPlan
from forven_actors.operations.results import Candidate, ResearchResult, SearchResult
from forven_actors.report.progress import usual_progress
from forven_core.config import Costs, HiveConfig, Scope
from forven_core.display import Reporter, silent
from forven_core.errors import ForvenError
from forven_core.store import Store

if TYPE_CHECKING:
    from evolution.search import Search
    from forven_actors.actors.islands import ActorPool

MAX_GENERATIONS = 10_000_000


class Laboratory:
    """One search runs at a time; a second caller waits its turn."""

    def __init__(self, config: HiveConfig | None = None, progress: Reporter | None = None) -> None:
        """`progress` hears a task's name, how much of it is done, the total and a short note."""
        self.config = config or HiveConfig()
        self._runtime = Runtime(self.config.home)
        self.store = self._runtime.store
        self._progress = progress or usual_progress()
        self._searching = threading.Lock()
        self._watch: Callable[[Search], None] = lambda search: None
        self._pool: ActorPool | None = None
        self._original: Laboratory | None = None

    def connect(self) -> None:
        """Take the workspace and start Ray now, where a search would do so when first asked for."""
        self._runtime.connect()

    def backtest(
        self,
        strategy: str | Path,
        market: str | None = None,
        *,
        data: Any = None,
        costs: Costs | None = None,
        unseal: bool = False,
        **reading: Any,
    ) -> BacktestRun:
        """Run a file, a stored id or a rule's text on a stored market, or on `data`: a file or a frame.

        A market stops at its seal unless `unseal` is set, which counts as a look. `reading` says how to read
        `data`, as in `jumps="keep"`.
        """
        costs = costs or self._chosen_costs()
        return backtest(
            strategy, market=market, data=data, costs=costs, unseal=unseal, store=self.store, **reading
        )

    def export(self, strategy_id: str, *, market: str | None = None, unseal: bool = False) -> Export:
        """A stored strategy's rule, trades and equity, to show or to `save`. The seal holds as in `backtest`."""
        return export(self.store, strategy_id, market=market, unseal=unseal)

    def evolve(
        self,
        generations: int = 100,
        *,
        markets: Sequence[str] | None = None,
        seed: int = 0,
        scope: Scope | None = None,
    ) -> SearchResult:
        """Breed on open bars, carrying on from the stored population. If interrupted, ask again to resume."""
        return self._breed("Evolving", markets, scope, _run(generations, seed))

    def dream(
        self,
        generations: int = 10_000,
        *,
        markets: Sequence[str] | None = None,
        seed: int = 0,
        scope: Scope | None = None,
    ) -> SearchResult:
        """As `evolve`, but islands take turns to start afresh, and elites that fail stress are evicted."""
        return self._breed("Dreaming", markets, scope, _run(generations, seed, dreaming=True))

    def research(
        self,
        markets: Sequence[str] | None = None,
        *,
        seed: int = 0,
        generations: int | None = None,
        scope: Scope | None = None,
        look: bool = True,
        report: bool = True,
    ) -> ResearchResult:
        """Search, choose one finalist on the open bars, and take at most one look at the sealed ones.

        With `look` off, the finalist waits for `gauntlet`. With `report` off, no page is written.
        """
        result = self._campaign(self.store, self._names(markets), scope, seed, generations, look=look)
        return with_report(self.store, result) if report else result

    def gauntlet(
        self, strategy: str | Path, markets: Sequence[str] | None = None, *, tune: bool = False
    ) -> Candidate:
        """Judge one strategy: a file, a stored id or its text."""
        from forven_actors.campaigns.judging import run_gauntlet

        costs = self._chosen_costs()
        return run_gauntlet(
            strategy, markets, costs=costs, config=self.config.gauntlet, tune=tune, store=self.store
        )

    def audit(
        self, market: str, *, shuffles: int = 19, seed: int = 0, generations: int | None = None
    ) -> Audit:
        """Rerun the whole search on shuffled open bars, and rank the real result among them. It takes no look."""
        run = self._campaign_run(seed, generations)
        _check_count("shuffles", shuffles, 10_000)
        with self._searching:
            problem, _ = self._searchable([market], None)
            actors = self._actors()
            from forven_actors.campaigns.auditing import audit

            return audit(actors, self.store, problem, run, shuffles, self._progress)

    def calibrate(self, plan: CalibrationPlan | None = None) -> Calibration:
        """Measure how often research certifies noise, and real edges, on generated markets. It resumes."""
        self._runtime.connect()
        from forven_actors.campaigns.calibrating import calibrate

        def campaign(store: Store, market: str, costs: Costs, seed: int) -> ResearchResult:
            config = self.config.model_copy(update={"costs": costs})
            scope = Scope(inputs=[name for name in store.markets.names() if name != market])
            return self._campaign(store, [market], scope, seed, None, config, silent)

        return calibrate(self.store, plan or CalibrationPlan(), self.config, campaign, self._progress)

    def _chosen_costs(self) -> Costs | None:
        """None unless they were set, so that a stored strategy keeps its own."""
        return self.config.costs if "costs" in self.config.model_fields_set else None

    def _under(self, config: HiveConfig) -> Self:
        """The same workspace and islands, for one request with settings of its own."""
        view = copy.copy(self)
        view.config, view._original = config, self
        return view

    def _campaign(
        self,
        store: Store,
        names: Sequence[str],
        scope: Scope | None,
        seed: int,
        generations: int | None,
        config: HiveConfig | None = None,
        report: Reporter | None = None,
        look: bool = True,
    ) -> ResearchResult:
        config, run = config or self.config, self._campaign_run(seed, generations)
        with self._searching:
            self._runtime.own()
            problem, seal = open_problem(store, names, config, scope or Scope())
            if obstacle := shortfall(problem):
                nothing = search_result(problem, seal, Progress(data="", seen_until=0, run=run), [], 0)
                return campaign_result(store, nothing, [], [], str(obstacle))
            actors = self._actors()
            from evolution.search import Search
            from forven_actors.campaigns.research import research

            search = Search(actors, store, problem, "campaign", self._watch)
            inherited = Search(actors, store, problem).stored()
            return research(
                store, search, run, seal, inherited, config.gauntlet, report or self._progress, look
            )

    def _campaign_run(self, seed: int, generations: int | None) -> Run:
        return _run(self.config.evolution.research_generations if generations is None else generations, seed)

    def _breed(self, task: str, markets: Sequence[str] | None, scope: Scope | None, run: Run) -> SearchResult:
        with self._searching:
            problem, seal = self._searchable(self._names(markets), scope)
            actors = self._actors()
            from evolution.search import Search

            search = Search(actors, self.store, problem, watch=self._watch)
            search.run(run, search.stored(), self._progress, task)
            front = store_members(self.store, problem, search.findings().front)
            search.save()
            return search_result(problem, seal, search.progress, front, search.seconds())

    def _names(self, markets: Sequence[str] | None) -> list[str]:
        names = [markets] if isinstance(markets, str) else list(markets or self.store.markets.names())
        if not names:
            raise ForvenError(
                "The workspace has no markets. Add one with `forven data import` or add_market."
            )
        return names

    def _searchable(self, names: Sequence[str], scope: Scope | None) -> tuple[Problem, int]:
        self._runtime.own()
        problem, seal = open_problem(self.store, names, self.config, scope or Scope())
        if obstacle := shortfall(problem):
            raise obstacle
        return problem, seal

    def _actors(self) -> "ActorPool":
        self._runtime.connect()
        owner = self._original or self
        if owner._pool is None:
            from forven_actors.actors.islands import ActorPool

            owner._pool = ActorPool(self.config.evolution.islands)
            self._runtime.on_close(owner._pool.stop)
        owner._pool.resize(self.config.evolution.islands)
        return owner._pool


def _check_count(name: str, value: int, most: int, least: int = 1) -> None:
    if not least <= value <= most or value % 1:
        raise ForvenError(f"{name} is {value}. Give a whole number from {least} to {most:,}.")


def _run(generations: int, seed: int, dreaming: bool = False) -> Run:
    _check_count("generations", generations, MAX_GENERATIONS)
    _check_count("seed", seed, 2**32 - 1, least=0)
    return Run(dreaming=dreaming, seed=seed, generations=generations)
