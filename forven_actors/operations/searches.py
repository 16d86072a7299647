"""Operations that find and judge strategies. Modules that import Ray are imported once its cluster is starting."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from evolution.problem import Problem
from evolution.progress import Progress, Run
from evolution.storing import open_problem, shortfall
from forven_actors.campaigns.summing_up import campaign_result, search_result, store_members, with_report
from forven_actors.operations.limits import MAX_GENERATIONS, MAX_SEED
from forven_actors.operations.local import LocalHive
from forven_actors.operations.measurements import Audit, Calibration, CalibrationPlan
from forven_actors.operations.operation import Judged, Lane, Names, Priced, StrategyText
from forven_actors.operations.results import Candidate, ResearchResult, SearchResult
from forven_actors.operations.settings import chosen_costs
from forven_core.config import HiveConfig, Scope
from forven_core.display import Reporter
from forven_core.errors import ForvenError
from forven_core.store import Store
from forven_core.store.roster import Roster
from swarm.lifecycle.factory import resolve_markets

Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Generations = Annotated[int, Field(ge=1, le=MAX_GENERATIONS)]


class _Search(Priced):
    lane = Lane.SEARCH

    markets: Names = Field(default_factory=list, description="By default the agents', else all.")
    seed: Seed = 0
    scope: Scope = Field(default_factory=Scope)

    def _names(self, store: Store) -> list[str]:
        if self.markets:
            return resolve_markets(store, self.markets)
        traded = sorted({name for agent in Roster(store).agents() for name in agent.markets})
        if not (names := traded or store.markets.names(members=False)):
            raise ForvenError(
                "The workspace has no markets. Add one with `forven data import` or add_market."
            )
        return names


class Evolve(_Search):
    """Breeds strategies on open bars, carrying on from the stored population. If interrupted, ask again to resume."""

    dreaming: ClassVar[bool] = False

    generations: Generations = 100

    def run(self, hive: LocalHive) -> SearchResult:
        run = Run(dreaming=self.dreaming, seed=self.seed, generations=self.generations)
        with hive.searching:
            problem, seal = _searchable(hive, self._names(hive.store), self.scope)
            islands = hive.islands()
            from evolution.search import Search

            search = Search(islands, hive.store, problem, watch=hive.watch)
            search.run(run, search.stored(), hive.progress, "Dreaming" if self.dreaming else "Evolving")
            front = store_members(hive.store, problem, search.findings().front)
            search.save()
            return search_result(problem, seal, search.progress, front, search.seconds())


class Dream(Evolve):
    """Searches at length: islands take turns to start afresh, and elites that fail stress are evicted."""

    dreaming = True

    generations: Generations = 10_000


class Research(Judged, _Search):
    """Breeds strategies, chooses one finalist on the open bars, and takes at most one look at the sealed ones."""

    generations: Generations | None = None
    look: bool = Field(True, description="False stops before the sealed bars.")
    report: bool = Field(True, exclude=True)

    def run(self, hive: LocalHive) -> ResearchResult:
        store = hive.store
        result = _campaign(
            hive,
            store,
            hive.config,
            self._names(store),
            self.scope,
            self.generations,
            self.seed,
            hive.progress,
            self.look,
        )
        return with_report(store, result) if self.report else result


class RunGauntlet(Judged):
    """Judges one strategy. If it passes on open bars, this takes a look."""

    lane = Lane.JOB

    strategy: StrategyText
    markets: Names = Field(default_factory=list, description="By default, a stored strategy's own.")
    tune: bool = Field(False, description="Apply the best parameters first, as a new version.")

    def run(self, hive: LocalHive) -> Candidate:
        from forven_actors.campaigns.judging import run_gauntlet

        costs, config = chosen_costs(hive.config), hive.config.gauntlet
        return run_gauntlet(
            self.strategy, self.markets, costs=costs, config=config, tune=self.tune, store=hive.store
        )


class RunAudit(Priced):
    """Reruns a whole search on shuffled open bars, and ranks the real result among them. It takes no look."""

    lane = Lane.SEARCH

    market: str
    shuffles: int = Field(19, ge=1, le=10_000)
    generations: Generations | None = None
    seed: Seed = 0

    def named_markets(self) -> Sequence[str]:
        return [self.market]

    def run(self, hive: LocalHive) -> Audit:
        with hive.searching:
            problem, _ = _searchable(hive, [self.market], Scope())
            islands = hive.islands()
            from forven_actors.campaigns.auditing import audit

            return audit(
                islands,
                hive.store,
                problem,
                _run(problem, self.generations, self.seed),
                self.shuffles,
                hive.progress,
            )


class Calibrate(Judged):
    """Measures how often research certifies noise, and real edges, on generated markets. It resumes."""

    lane = Lane.SEARCH

    plan: CalibrationPlan = Field(default_factory=lambda: CalibrationPlan(nulls=20, edges=5))

    def named_markets(self) -> Sequence[str]:
        return [self.plan.real_market] if self.plan.real_market else []

    def run(self, hive: LocalHive) -> Calibration:
        hive.connect()
        from forven_actors.actors.workers import run_unordered
        from forven_actors.campaigns.calibrating import calibrate

        return calibrate(hive.store, self.plan, hive.config, run_unordered, hive.progress)


def _run(problem: Problem, generations: int | None, seed: int) -> Run:
    return Run(dreaming=False, seed=seed, generations=generations or problem.research_generations)


def _searchable(hive: LocalHive, names: Sequence[str], scope: Scope) -> tuple[Problem, int]:
    hive.own()
    problem, seal = open_problem(hive.store, names, hive.config, scope)
    if obstacle := shortfall(problem):
        raise obstacle
    return problem, seal


def _campaign(
    hive: LocalHive,
    store: Store,
    config: HiveConfig,
    names: Sequence[str],
    scope: Scope,
    generations: int | None,
    seed: int,
    report: Reporter,
    look: bool = True,
) -> ResearchResult:
    with hive.searching:
        hive.own()
        problem, seal = open_problem(store, names, config, scope)
        run = _run(problem, generations, seed)
        if obstacle := shortfall(problem):
            nothing = search_result(problem, seal, Progress(data="", seen_until=0, run=run), [], 0)
            return campaign_result(store, nothing, [], [], str(obstacle))
        islands = hive.islands()
        from evolution.search import Search
        from forven_actors.campaigns.research import research

        search = Search(islands, store, problem, "campaign", hive.watch)
        inherited = Search(islands, store, problem).stored()
        return research(store, search, run, seal, inherited, config.gauntlet, report, look)
