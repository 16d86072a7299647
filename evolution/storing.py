"""Whether there are enough bars to search, and storing what a search found."""

from collections.abc import Sequence

from evolution.problem import Problem
from evolution.progress import Found
from forven_core.errors import DataError
from forven_core.markets.bars import MemberTerms
from forven_core.store import NewStrategy, Store, StrategyRecord
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.result import FIGURES

MIN_OPEN_BARS = 100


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
    members = len(problem.markets) > 1 or problem.markets[0].terms != MemberTerms()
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
