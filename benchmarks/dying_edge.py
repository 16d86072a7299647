"""Does capital leave a market whose edge dies? Replays it with the whole swarm, and with parts turned off.

Three generated markets each have a planted edge. Halfway through, one of them turns to noise. Agents run in
this process, which gives the same result as actors do.

    python benchmarks/dying_edge.py [--seeds 5] [--years 2] [--sharpe 3]
"""

import argparse
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.config import HiveConfig
from forven_core.markets.bars import COLUMNS, Bars, Market
from forven_core.markets.generated import noise_market, planted_market, planted_rule
from forven_core.store import Store
from swarm.replay.records import Founder, Replay, ReplayPlan
from swarm.replay.run import replay

FAMILIES = {"DYING": "reversal", "LASTING-1": "reversal", "LASTING-2": "momentum"}
WARM_UP_DAYS = 180
VARIANTS = {
    "whole swarm": {},
    "pheromones off": {"pheromones": False},
    "equal weights": {"weights": "equal"},
    "whole swarm, no culling": {"age_cull_days": 36_500},
    "equal weights, no culling": {"weights": "equal", "age_cull_days": 36_500},
}


def dying(alive: Market, seed: int, years: float, death: int) -> Market:
    """The same market, but from `death` on its bars are those of its own noise, with nothing planted."""
    noise, cut = noise_market(alive.name, seed, years=years).bars, alive.bars.count_before(death)
    scale = alive.bars.close[cut - 1] / noise.close[cut - 1]
    scales = {"timestamp": 1, "volume": 1}
    columns = (
        np.concatenate(
            [getattr(alive.bars, name)[:cut], getattr(noise, name)[cut:] * scales.get(name, scale)]
        )
        for name in COLUMNS
    )
    return replace(alive, bars=Bars(*columns))


def measured(result: Replay, death: int) -> list[float]:
    times, total = np.array(result.times), result.total_capital
    held, days = np.array(result.capital["DYING"]) / total, np.array(result.days)
    before = held[(times > death - 90 * DAY_SECONDS) & (times <= death)].mean()
    after = held[times > result.end - 90 * DAY_SECONDS].mean()
    late = result.equity[-1] / np.array(result.equity)[days < death][-1] - 1
    return [before, after, late, result.total_return, result.max_drawdown, result.sharpe, result.deaths]


def trial(seed: int, years: float, sharpe: float) -> dict[str, list[float]]:
    span = years + WARM_UP_DAYS / 365
    seeds = {name: 10 * seed + at for at, name in enumerate(FAMILIES)}
    markets = {
        name: planted_market(name, seeds[name], family=family, sharpe=sharpe, years=span)
        for name, family in FAMILIES.items()
    }
    start = int(markets["DYING"].bars.timestamp[0]) + WARM_UP_DAYS * DAY_SECONDS
    death = start + round(years * 365 / 2) * DAY_SECONDS
    markets["DYING"] = dying(markets["DYING"], seeds["DYING"], span, death)
    plan = ReplayPlan(
        founders=[
            Founder(strategy=planted_rule(FAMILIES[name], seeds[name]), markets=[name]) for name in FAMILIES
        ],
        start=datetime.fromtimestamp(start, UTC),
        unseal=True,
        interval_hours=72,
        replace=False,
    )
    rows = {}
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder)) as store:
        store.markets.add_many(list(markets.values()))
        for name, changes in VARIANTS.items():
            config = HiveConfig(**{"max_capital_per_agent_pct": 0.4, "age_cull_days": 120} | changes)
            result = replay(store, config, plan)
            rows[name] = measured(result, death)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--years", type=float, default=2)
    parser.add_argument("--sharpe", type=float, default=3)
    asked = parser.parse_args()
    trials = [trial(seed, asked.years, asked.sharpe) for seed in range(1, asked.seeds + 1)]
    print(
        "| Variant | Capital in it before | At the end | Seeds where it halved | Return after "
        "| Total return | Drawdown | Sharpe | Deaths |\n" + "|---" * 9 + "|"
    )
    for name in VARIANTS:
        rows = np.array([each[name] for each in trials])
        before, after, late, total, drawdown, ratio, deaths = rows.mean(axis=0)
        halved = f"{(rows[:, 1] < rows[:, 0] / 2).sum()} of {len(rows)}"
        print(
            f"| {name} | {before:.1%} | {after:.1%} | {halved} | {late:+.1%} | {total:+.1%} | {drawdown:.1%} "
            f"| {ratio:.2f} | {deaths:.1f} |"
        )


if __name__ == "__main__":
    main()
