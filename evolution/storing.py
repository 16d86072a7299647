"""Whether there are enough bars to search, and storing what a search found."""

from collections.abc import Sequence

from evolution.problem import Problem
from evolution.progress import Found
from forven_core.errors import DataError
from forven_core.store import NewStrategy, Store, StrategyRecord

MIN_OPEN_BARS = 100


def shortfall(problem: Problem) -> DataError | None:
    bars, name = min((len(market.bars), market.name) for market in problem.markets)
    if bars >= MIN_OPEN_BARS:
        return None
    return DataError(
        f"{name} has {bars} bars before the seal, and a search needs {MIN_OPEN_BARS}. Import more history."
    )


def store_found(store: Store, problem: Problem, found: Sequence[Found]) -> list[StrategyRecord]:
    def new(each: Found) -> NewStrategy:
        figures = {
            name: float(each.score[name])
            for name in ("sharpe", "skill_sharpe", "total_return", "daily_drawdown")
        }
        metrics = figures | {"trades": int(each.score["trades"]), "complexity": each.bits}
        return NewStrategy(
            each.source,
            each.version,
            problem.names,
            problem.costs,
            "evolution",
            problem.last_bar,
            metrics=metrics,
        )

    return store.strategies.add_many([new(each) for each in found])
