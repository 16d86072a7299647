"""Replays one swarm with capital shared by fitness, and left at equal risk. It reads only open bars.

python benchmarks/fitness_weights.py --market NAME... --span 1993 1997 --span 1997 2001

Each market has one breakout agent, sized to the same volatility, so that equal capital is equal risk. Nobody is culled.
"""

import argparse
from datetime import UTC, datetime
from unittest.mock import patch

from forven_core.config import HiveConfig
from forven_core.store import Store
from swarm.lifecycle import allocation
from swarm.replay.records import Founder, ReplayPlan
from swarm.replay.run import replay

RULE = """
long_entry = close > lag(highest(close, 50), 1)
short_entry = close < lag(lowest(close, 50), 1)
long_exit = close < lag(lowest(close, 25), 1)
short_exit = close > lag(highest(close, 25), 1)
size = min(2, 0.006 / volatility(60))
"""
VARIANTS = {
    "Equal risk": ("fixed", allocation.PRIOR_DAYS),
    "Fitness": ("fitness", allocation.PRIOR_DAYS),
    "Fitness, not shrunk": ("fitness", 1e-9),
}


def compare(store: Store, markets: list[str], first: int, last: int) -> None:
    plan = ReplayPlan(
        founders=[Founder(strategy=RULE, markets=[name]) for name in markets],
        start=datetime(first, 1, 1, tzinfo=UTC),
        end=datetime(last, 1, 1, tzinfo=UTC),
        interval_hours=14 * 24,
        replace=False,
    )
    for name, (weights, prior_days) in VARIANTS.items():
        config = HiveConfig(weights=weights, pheromones=False, age_cull_days=36_500)
        with patch.object(allocation, "PRIOR_DAYS", prior_days):
            run = replay(store, config, plan)
        print(
            f"| {first} to {last - 1} | {name} | {run.total_return:+.1%} | {run.sharpe:.2f} | {run.max_drawdown:.1%} "
            f"| {run.capital_at_work:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--market", action="append", required=True)
    parser.add_argument("--span", action="append", nargs=2, type=int, required=True, metavar="YEAR")
    arguments = parser.parse_args()
    with Store() as workspace:
        for span in arguments.span:
            compare(workspace, arguments.market, *span)
