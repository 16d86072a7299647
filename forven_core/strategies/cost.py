"""Refuses a rule that would take too long, by an estimate made before it runs.

Cost is counted in operations, each about as slow as one addition. Most rules take under 100 on each bar.
"""

from collections.abc import Sequence

from cpp_ext import _kernel
from forven_core.errors import StrategyError
from forven_core.strategies.code import store
from forven_core.strategies.language import Strategy

ALWAYS_ALLOWED = 2_000  # operations a bar, however many bars there are
MAX_OPERATIONS = 2e9  # for one run of a rule that takes more
MAX_OPERATIONS_TOGETHER = 1e11  # for all the runs of a gauntlet or a sweep
GAUNTLET_RUNS = 500  # about the most that one makes


def operations_per_bar(strategy: Strategy) -> int:
    higher = [each.inner.instructions + store(_kernel.SLOTS[0]) for each in strategy.inputs if each.inner]
    return sum(map(_kernel.cost, [strategy.program, *higher]))


def check_cost(strategies: Sequence[Strategy], bars: int, repeats: int = 1) -> None:
    """`bars` are summed over members. Each strategy, or one like it, will be run `repeats` times."""
    costs = list(map(operations_per_bar, strategies))
    dearest, runs, per_bar = max(costs, default=0), len(costs) * repeats, sum(costs) * repeats
    if dearest > ALWAYS_ALLOWED and dearest * bars > MAX_OPERATIONS:
        raise StrategyError(
            f"The strategy takes {dearest:,} operations a bar, and on {bars:,} bars the limit is "
            f"{max(ALWAYS_ALLOWED, int(MAX_OPERATIONS / bars)):,}. Use fewer terms, or shorter windows "
            "in rank, cci and mean_deviation, which read their whole window on every bar."
        )
    limit = max(MAX_OPERATIONS_TOGETHER, ALWAYS_ALLOWED * min(runs, GAUNTLET_RUNS) * bars)
    if per_bar * bars > limit:
        raise StrategyError(
            f"About {runs:,} runs of the strategy on {bars:,} bars would take {per_bar * bars / 1e9:,.0f} billion "
            f"operations, and the limit is {limit / 1e9:,.0f} billion. Use a simpler strategy, or fewer runs or bars."
        )
