"""What goes into a search from the store, and what is stored and returned when it ends."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from evolution.archive import AXES, CELLS, labels
from evolution.problem import Problem
from evolution.progress import Found, Progress
from evolution.storing import shortfall, store_found
from forven_actors.operations.results import ArchiveCell, Member, SearchResult
from forven_core.config import HiveConfig, Scope
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.bars import Market
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.store import Store
from forven_core.strategies.history import History
from forven_core.strategies.loading import earliest_seal, traded
from forven_core.strategies.terms import check_hedge


def open_problem(store: Store, names: Sequence[str], config: HiveConfig, scope: Scope) -> tuple[Problem, int]:
    """The markets and their inputs cut at the earliest seal, a hedge's included, and that seal.

    It is fixed only if there are enough open bars to search, so that a market too short keeps a seal that moves.
    """
    if scope.hedge and scope.quotes:
        raise ForvenError("Both a hedge and quotes were asked for. A strategy has one or the other.")
    if scope.hedge in names:
        raise ForvenError(f"{scope.hedge} cannot hedge itself. Give another market.")
    if scope.thesis.timeframe:
        timeframe_seconds(scope.thesis.timeframe)  # refused now, before the seal is fixed
    wanted = sorted({*scope.inputs, *filter(None, [scope.hedge])})
    kinds = dict.fromkeys(store.series.names("values"), "series") | dict.fromkeys(
        store.series.names("events"), "calendars"
    )
    kinds |= dict.fromkeys(store.markets.names(), "others")
    for name in wanted:
        if name not in kinds:
            raise NotFoundError(
                f"There is no market or series {name!r}.{did_you_mean(name, kinds) or ' See `forven data list`.'}"
            )
    if scope.hedge and kinds[scope.hedge] != "others":
        raise ForvenError(f"{scope.hedge} is a series, which cannot be traded. Give a market as the hedge.")
    others, series, calendars = (
        [name for name in wanted if kinds[name] == kind] for kind in ("others", "series", "calendars")
    )
    others, asked_for = store.markets.members(others), sorted(set(names))

    def cut(seal: int) -> tuple[Problem, int]:
        first, *rest = members_until(store, asked_for, seal)
        first = store.markets.with_inputs(first, others, series + calendars, seal)
        markets = [first, *(replace(each, others=first.others, series=first.series) for each in rest)]
        return Problem(
            markets,
            venue_costs(store, traded(names, scope.hedge), config.costs),
            config.evolution,
            others,
            series,
            calendars,
            scope.hedge,
            scope.quotes,
            scope.thesis,
            asked_for,
        ), seal

    targets = traded(names, scope.hedge)
    if scope.hedge:
        store.markets.open_until(targets)  # refuses if the seal leaves either leg no bars
    problem, seal = cut(earliest_seal(store, targets))
    if shortfall(problem):
        return problem, seal
    if scope.hedge:
        for market in problem.markets:
            check_hedge(market, market.others[scope.hedge])
    fixed = store.markets.fix_seal(targets)
    return (problem, seal) if fixed == seal else cut(fixed)


def members_until(store: Store, names: Sequence[str], seal: int) -> list[Market]:
    """A universe gives its members, less those that list only after the seal."""
    members = [store.markets.load(name, seal) for name in store.markets.members(names)]
    return [each for each in members if len(each.bars)] or members


def store_members(
    store: Store, problem: Problem, found: Sequence[Found], history: History | None = None
) -> list[Member]:
    records = store_found(store, problem, found, history)
    return [Member(id=record.id, source=record.source, **record.metrics) for record in records]


def search_result(
    problem: Problem, seal: int, progress: Progress, front: Sequence[Member], seconds: float
) -> SearchResult:
    assert progress.run is not None
    return SearchResult(
        markets=problem.names,
        generated=any(market.generated for market in problem.markets),
        costs=problem.costs,
        seed=progress.run.seed,
        sealed_from=datetime.fromtimestamp(seal, UTC),
        generations=progress.done,
        total_generations=progress.generation,
        evaluated=progress.evaluated,
        cache_hits=progress.cache_hits,
        search_seconds=seconds,
        search_bars=sum(len(market.bars) for market in problem.markets),
        archive_coverage=len(progress.elites) / CELLS,
        archive_axes={name: list(axis.labels) for name, axis in AXES.items()},
        archive=[
            ArchiveCell(**labels(each.cell), skill_sharpe=each.skill_sharpe) for each in progress.elites
        ],
        evicted=progress.evicted,
        front=sorted(front, key=lambda member: -member.skill_sharpe),
    )
