"""What goes into a search from the store, whether that is enough to search, and storing what it found."""

from collections.abc import Sequence
from dataclasses import replace

from evolution.memory import require_room
from evolution.problem import Problem
from evolution.progress import Found
from forven_core.config import HiveConfig, Scope
from forven_core.errors import DataError, ForvenError, NotFoundError, did_you_mean
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.bars import Market
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.memory import memory_limit
from forven_core.store import NewStrategy, Store, StrategyRecord
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import traded
from forven_core.strategies.result import FIGURES
from forven_core.strategies.terms import check_hedge

MIN_OPEN_BARS = 100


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
    problem, seal = cut(store.markets.seal(targets))
    if shortfall(problem):
        return problem, seal
    require_room(problem, memory_limit())
    if scope.hedge:
        for market in problem.markets:
            check_hedge(market, market.others[scope.hedge])
    fixed = store.markets.fix_seal(targets)
    return (problem, seal) if fixed == seal else cut(fixed)


def members_until(store: Store, names: Sequence[str], seal: int) -> list[Market]:
    """A universe gives its members, less those that list only after the seal."""
    members = [store.markets.load(name, seal) for name in store.markets.members(names)]
    return [each for each in members if len(each.bars)] or members


def shortfall(problem: Problem) -> DataError | None:
    bars, name = max((len(market.bars), market.name) for market in problem.markets)
    if bars >= MIN_OPEN_BARS:
        return None
    return DataError(
        f"{name} has {bars} bars before the seal, and a search needs {MIN_OPEN_BARS}. Import more history."
    )


def store_found(
    store: Store, problem: Problem, found: Sequence[Found], history: History | None = None
) -> list[StrategyRecord]:
    """On a universe's members a search's scores only rank, so each rule is backtested again, on any `history`."""
    members = len(problem.markets) > 1 or problem.markets[0].has_own_terms
    account = (history or History(problem.markets, problem.costs)).as_backtest()

    def new(each: Found) -> NewStrategy:
        figures = (
            account.run(parse(each.source)).figures
            if members
            else {name: each.score[name].item() for name in FIGURES}
        )
        return NewStrategy(
            each.source,
            each.version,
            problem.names,
            problem.costs,
            "evolution",
            problem.last_bar,
            metrics=figures | {"complexity": each.bits},
        )

    return store.strategies.add_many([new(each) for each in found])
