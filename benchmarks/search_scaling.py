"""How `evolve` scales with cores and with bars, and what each kind of search costs.

    python benchmarks/search_scaling.py [FILE ...]

Each file of bars is searched whole, and the longest also by its first tenth. Without one it generates 77,000 hourly
bars. Generated markets add ten markets at once, a hedge, quotes and outside inputs. Every search starts cold.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from forven_actors import HiveConfig, HiveController
from forven_core.config import Scope
from forven_core.markets.bars import Market
from forven_core.markets.generated import noise_market

GENERATIONS = 100
TEN = [f"G{number}" for number in range(10)]


@contextmanager
def new_hive() -> Iterator[HiveController]:
    with tempfile.TemporaryDirectory() as home, HiveController(HiveConfig(home=Path(home))) as hive:
        yield hive


def timed(hive: HiveController, label: str, markets: Sequence[str], scope: Scope | None = None) -> float:
    result = hive.evolve(GENERATIONS, markets=markets, scope=scope)
    each = result.search_seconds * len(os.sched_getaffinity(0)) / result.evaluated * 1e6
    print(f"{label:36}{result.search_bars:12,}{result.search_seconds:10.2f}{each:16,.0f}", flush=True)
    return result.search_seconds


def seconds_on(cores: int, market: Market) -> float:
    """Confines this process, and so the cluster that it starts."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with new_hive() as hive:
        hive.add_market("M", market)
        return hive.evolve(3 * GENERATIONS).search_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    sources = parser.parse_args().files or [noise_market("M", 0, years=8.8)]
    print(f"{f'{GENERATIONS} generations':36}{'open bars':>12}{'seconds':>10}{'core-µs each':>16}")
    markets, seconds = [], []
    for source in sources:  # apart, since related markets would share a seal
        with new_hive() as hive:
            hive.add_market("M", source)
            markets.append(hive.store.markets.load("M"))
            seconds.append(timed(hive, source.name, ["M"]))
    longest = max(range(len(markets)), key=lambda at: len(markets[at].bars))
    with new_hive() as hive:
        bars = markets[longest].bars
        hive.add_market("M", replace(markets[longest], bars=bars[: len(bars) // 10]))
        tenth = timed(hive, f"a tenth of {sources[longest].name}", ["M"])
        for seed, name in enumerate(TEN):
            hive.add_market(name, noise_market(name, seed, years=8.8))
        timed(hive, "one generated market", TEN[:1])
        timed(hive, "ten of them at once", TEN)
        timed(hive, "one, reading two others", TEN[:1], Scope(inputs=TEN[1:3]))
        timed(hive, "one, hedged", TEN[:1], Scope(hedge=TEN[1]))
        timed(hive, "one, quoting", TEN[:1], Scope(quotes=True))
    print(f"Ten times the bars: {seconds[longest] / tenth:.1f} times the time")

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        pairs = [[pool.submit(seconds_on, cores, markets[0]).result() for cores in (1, 2)] for _ in range(3)]
    one, two = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{3 * GENERATIONS} generations: {one:.2f} s on one core, {two:.2f} s on two: {one / two:.2f} times"
    )


if __name__ == "__main__":
    main()
