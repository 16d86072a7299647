"""Times the swarm on Ray: starting 20 agents, a tick over 50, the memory of 200, and a year through 20.

Then, in this process, whether a tick costs more after a long life or over a long history.

python benchmarks/swarm_speed.py [--small] [--ticks-only]
"""

import argparse
import statistics
import tempfile
import time
from datetime import UTC, datetime
from itertools import cycle, islice, product
from pathlib import Path

from family_memory import family_megabytes

from forven_actors import HiveConfig, HiveController
from forven_core.clock import DAY_SECONDS, SimulatedClock
from forven_core.markets.bars import Market
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from swarm.coordinator import SwarmCoordinator
from swarm.lifecycle.factory import AgentFactory

ARCHETYPES = ("momentum", "mean_reversion", "volatility", "market_maker")
HOUR = 3600


def config(home: Path, agents: int) -> HiveConfig:
    """Nobody is culled and nothing trips on drawdown, so that every agent works throughout."""
    return HiveConfig(
        home=home,
        max_agents=agents,
        age_cull_days=36_500,
        max_portfolio_drawdown=1,
    )


def cast(markets: list[Market], agents: int) -> list[tuple[str, str]]:
    return list(islice(cycle(product(ARCHETYPES, [each.name for each in markets])), agents))


def ticks(home: Path, markets: list[Market], starting: int, agents: int) -> None:
    now = int(markets[0].bars.timestamp[0]) + 365 * DAY_SECONDS

    def arrive(seconds: int) -> None:
        nonlocal now
        now += seconds
        hive.store.markets.add_many([each.before(now) for each in markets])

    with HiveController(config(home, agents)) as hive:
        arrive(0)
        hive.coordinator.tick()
        began, roles = time.perf_counter(), cast(markets, agents)
        for kind, name in roles[:starting]:
            hive.spawn_agent(kind, [name])
        hive.local.swarm.executor.agent_pids()  # waits for their processes
        print(f"{starting} agents started in {time.perf_counter() - began:.1f} s")
        for kind, name in roles[starting:]:
            hive.spawn_agent(kind, [name])
        arrive(180 * DAY_SECONDS)
        hive.coordinator.tick()
        for label, seconds in (("no new bar", 0), ("a new bar for each", HOUR)):
            taken = []
            for _ in range(15):
                arrive(seconds)
                began = time.perf_counter()
                result = hive.coordinator.tick()
                taken.append(time.perf_counter() - began)
            print(
                f"tick over {result['fitness_updated']} agents, {label}: median {1e3 * statistics.median(taken):.0f} ms"
            )
        print(f"{agents} agents, with Ray and this script: {family_megabytes():,.0f} MB")


def replayed(home: Path, markets: list[Market], agents: int, days: int, actors: bool) -> None:
    start = int(markets[0].bars.timestamp[0]) + 90 * DAY_SECONDS
    with HiveController(config(home, agents)) as hive:
        hive.store.markets.add_many(markets)
        began = time.perf_counter()
        result = hive.replay(
            founders=[{"strategy": kind, "markets": [name]} for kind, name in cast(markets, agents)],
            start=datetime.fromtimestamp(start, UTC),
            end=datetime.fromtimestamp(start + days * DAY_SECONDS, UTC),
            actors=actors,
            report=False,
        )
        trades = sum(life.trades for life in result.agents)
        print(
            f"{days} days of hourly bars through {len(result.agents)} agents ({trades:,} trades), "
            f"{'on actors, started from nothing' if actors else 'in one process'}: {time.perf_counter() - began:.1f} s"
        )


def ageing(home: Path, agents: int, years: int) -> None:
    market = noise_market("OLD", 0, years=years + 1)
    clock = SimulatedClock(int(market.bars.timestamp[0]) + 30 * DAY_SECONDS)
    with Store(home, clock) as store:
        store.markets.add(market)
        settings = config(home, agents)
        for kind, name in cast([market], agents):
            AgentFactory(store, settings).from_archetype(kind, [name])
        coordinator = SwarmCoordinator(store, settings)
        for age, days in ((1, 365), (years, 365 * (years - 1))):
            coordinator.tick(int(clock.now()) + days * DAY_SECONDS)
            began = time.process_time()
            for _ in range(24):
                coordinator.tick(int(clock.now()) + HOUR)
            taken, size = (
                time.process_time() - began,
                store.database.value("SELECT max(length(state)) FROM agent_books"),
            )
            print(
                f"{agents} agents in their year {age + 1}: {1e3 * taken / 24:.0f} ms of CPU a tick, state {size:,} B"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="A few agents and days, to try the script.")
    parser.add_argument("--ticks-only", action="store_true", help="Stop after the ticks and the memory.")
    options = parser.parse_args()
    few, many, days = (2, 3, 20) if options.small else (20, 50, 365)
    markets = [noise_market(f"M{seed}", seed, years=2) for seed in range(5)]
    with tempfile.TemporaryDirectory() as folder:
        for count in (many, 4 * many):
            ticks(Path(folder, f"ticks-{count}"), markets, few, count)
        if options.ticks_only:
            return
        for actors in (False, True):
            replayed(Path(folder, f"replay-{actors}"), markets, few, days, actors)
        ageing(Path(folder, "ageing"), few, 8)


if __name__ == "__main__":
    main()
