"""Fits a search into the machine's memory. What it chooses changes a search's speed, and never its result.

The sizes are fitted to the peaks that benchmarks/search_memory.py measures.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from evolution.problem import Problem
from forven_core.errors import ForvenError
from forven_core.markets.panel import Panel

MAX_THREADS = 4  # an island's; past that its breeding, which holds the GIL, sets the pace
SIGNAL_TABLE_BYTES = 640 << 20  # fixed, since it decides how many simple signals a universe gets
_RAY_BYTES, _ISLAND_BYTES = 600 << 20, 120 << 20
_JUDGING_CACHE_BYTES = 600 << 20
_SMALL_BYTES = 64 << 20  # an evaluator that needs less is not worth sharing
_COMFORTABLE, _FULL = 0.6, 0.9  # shares of memory
_COMPARISONS = 8_000  # about the most that a grammar makes


class Resources(NamedTuple):
    """Islands in one process share its copy of the bars. Each thread scoring entry rules has a copy of its own."""

    processes: int
    threads: int
    table_bytes: int  # for the comparisons that all islands read


def peak_bytes(problem: Problem, resources: Resources, nodes: int = 1) -> int:
    """Of research, over all the processes on the machine that also judges what is found."""
    processes, prices = ceil(resources.processes / nodes), _prices(problem)
    if problem.breeds_weights:
        shared = min(SIGNAL_TABLE_BYTES, 1000 * prices) + 400 * prices
    else:
        judging = min(_JUDGING_CACHE_BYTES, 900 * prices) + 1000 * prices
        shared = min(resources.table_bytes, _COMPARISONS * prices // 8) + judging
        processes *= resources.threads
    idle = _RAY_BYTES + _ISLAND_BYTES * ceil(problem.config.islands / nodes)
    return idle + shared + processes * _evaluator_bytes(problem)


def fitted(problem: Problem, cores: Sequence[int], memory: int) -> Resources:
    """The quickest choice that leaves room to spare, or else the smallest. `cores` are those of each node."""
    islands = problem.config.islands
    threads = max(1, min(ceil(sum(cores) / islands), max(cores), MAX_THREADS))
    tables = memory // 16
    busy = islands if _evaluator_bytes(problem) < _SMALL_BYTES else max(1, min(islands, sum(cores)))
    choices = [
        *(Resources(busy, each, tables) for each in range(threads, 0, -1)),
        *(Resources(each, 1, tables) for each in range(busy, 0, -1)),
    ]
    roomy = (each for each in choices if peak_bytes(problem, each, len(cores)) <= _COMFORTABLE * memory)
    return next(roomy, choices[-1])


def require_room(problem: Problem, memory: int) -> None:
    needed = peak_bytes(problem, fitted(problem, [1], memory))
    if needed > _FULL * memory:
        bars = sum(len(market.bars) for market in problem.markets)
        raise ForvenError(
            f"A search of {bars:,} open bars needs about {needed / _FULL / 1e9:.1f} GB of memory, and this machine "
            f"allows {memory / 1e9:.1f} GB. Import longer bars with --timeframe, or search fewer markets."
        )


def _evaluator_bytes(problem: Problem) -> int:
    return 200 * _prices(problem)


def _prices(problem: Problem) -> int:
    """A weight rule's tables have a row for every bar of the calendar. Each outside input is one more column."""
    markets, inputs = problem.markets, len([*problem.others, *problem.series, *problem.calendars])
    bars = (
        len(Panel(markets)) * len(markets)
        if problem.breeds_weights
        else sum(len(each.bars) for each in markets)
    )
    return round(bars * (1 + inputs / 10))
