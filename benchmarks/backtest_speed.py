"""Backtests per core-second: whole `evolve` and a compiled batch, beside raptorbt and vectorbt.

    python benchmarks/backtest_speed.py [FILE] [--generations N]

Needs the `benchmark` extra, and an idle machine. Without a file of bars it generates 77,000 hourly ones, of which
about 50,000 are open. The peers get their best case: ready-made signals of two averages crossing, which trade
seldom, and the batch size that suits them, on one core. `evolve` pays for its indicators, breeding and Ray, and is
charged for every core of the machine for all of its wall time.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ |= {"RAPTORBT_NO_VERSION_CHECK": "1", "RAYON_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}

import numpy as np
import raptorbt
import vectorbt

from forven_actors import HiveConfig, HiveController
from forven_core.markets.bars import Market
from forven_core.markets.generated import noise_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

AVERAGES = "sma(close, {fast}), sma(close, {slow})"
ENTRY, EXIT = f"crosses_above({AVERAGES})", f"crosses_below({AVERAGES})"
RULE = f"long_entry = {ENTRY}\nlong_exit = {EXIT}\nstop_loss = 0.05 * close\ntake_profit = 0.08 * close"
SETTINGS = [{"fast": fast, "slow": slow} for fast in range(10, 50, 5) for slow in range(60, 220, 20)]
BATCH_SIZES = (1, 2, 4, 8, 16, 64)


def seconds_each(work: Callable[[], object]) -> float:
    """Of one pass over SETTINGS, divided by their number: the best of several, after one to warm up."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times[1:]) / len(SETTINGS)


def peers(market: Market) -> dict[str, float]:
    bars, ours = market.bars, Backtester(market)
    signals = [[ours.values(text.format(**each)) == 1 for text in (ENTRY, EXIT)] for each in SETTINGS]
    columns = (bars.timestamp * 10**9, bars.open, bars.high, bars.low, bars.close, bars.volume)
    columns = tuple(np.array(column) for column in columns)
    config = raptorbt.BacktestConfig(fees=0.00045, slippage=0.0002)
    config.set_fixed_stop(0.05)
    config.set_fixed_target(0.08)
    items = [raptorbt.BatchSingleItem(str(i), *pair) for i, pair in enumerate(signals)]
    prices = {"open": bars.open, "high": bars.high, "low": bars.low}
    terms = {"fees": 0.00045, "slippage": 0.0002, "sl_stop": 0.05, "tp_stop": 0.08, "freq": "1h"}

    def in_batches(size: int) -> None:
        for first in range(0, len(items), size):
            raptorbt.batch_single_backtest(*columns, items[first : first + size], config=config)

    batched = {size: seconds_each(partial(in_batches, size)) for size in BATCH_SIZES}
    best = min(batched, key=batched.__getitem__)
    return {
        "raptorbt, one call each": seconds_each(
            lambda: [raptorbt.run_single_backtest(*columns, *pair, config=config).metrics for pair in signals]
        ),
        f"raptorbt, best batch size ({best})": batched[best],
        "vectorbt": seconds_each(
            lambda: [
                vectorbt.Portfolio.from_signals(bars.close, *pair, **prices, **terms).sharpe_ratio()
                for pair in signals
            ]
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--generations", type=int, nargs="+", default=[100, 1000])
    arguments = parser.parse_args()
    cores, ours = len(os.sched_getaffinity(0)), {}

    for generations in arguments.generations:
        runs = []
        for seed in range(3):  # a new hive each time, so that every run starts with cold caches
            with tempfile.TemporaryDirectory() as home, HiveController(HiveConfig(home=Path(home))) as hive:
                hive.add_market("M", arguments.file or noise_market("M", 0, years=8.8))
                result = hive.evolve(generations, seed=seed)
                runs.append(result.search_seconds * cores / result.evaluated)
                market = hive.store.markets.open_bars("M")
        ours[f"evolve, {generations} generations"] = statistics.median(runs)

    backtester, programs = Backtester(market), [parse(RULE.format(**each)).program for each in SETTINGS]
    ours["batch, the peers' rules"] = seconds_each(lambda: backtester.score(programs))
    others = peers(market)
    trades = backtester.score(programs)["trades"].mean()
    print(f"{len(market.bars):,} bars, {cores} cores; the peers' rules average {trades:.0f} trades")
    print(f"{'':32}{'core-µs each':>14}{'a core-second':>15}{'x fastest peer':>16}")
    for name, seconds in (others | ours).items():
        print(f"{name:32}{seconds * 1e6:14,.0f}{1 / seconds:15,.0f}{min(others.values()) / seconds:16.1f}")


if __name__ == "__main__":
    main()
