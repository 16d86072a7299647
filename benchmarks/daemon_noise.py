"""Runs the research loop in auto on a market with no edge, and reports its looks and its memory.

python benchmarks/daemon_noise.py [--cycles 200] [--years 8] [--small] [--preset relaxed]

It fails if more than five looks are taken, or if memory grows by over a tenth in the second half of the run.
With `--cycles 40 --small --preset relaxed` it is far quicker, and still takes looks.
"""

import argparse
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from forven_actors import HiveConfig, HiveController
from forven_actors.researcher import Researcher
from forven_core.markets.generated import noise_market

MAX_GROWTH = 1.1
SMALL = {"islands": 1, "population": 100, "research_generations": 10, "cache_megabytes": 32}


def megabytes() -> tuple[float, float]:
    """Resident in this process, and in all of Ray's."""
    own, ray = psutil.Process(), 0
    for process in own.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            ray += process.memory_info().rss
    return own.memory_info().rss / 1e6, ray / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--years", type=float, default=8, help="Of hourly bars.")
    parser.add_argument("--small", action="store_true", help="Searches of 1,000 genomes, on one island.")
    parser.add_argument("--preset", default="default", help="relaxed lets more noise through to the looks.")
    options = parser.parse_args()
    if options.cycles < 8:
        parser.error("Give at least 8 cycles.")

    samples: list[tuple[float, float]] = []
    with tempfile.TemporaryDirectory() as home:
        config = HiveConfig(
            home=Path(home),
            initial_mode="auto",
            evolution=SMALL if options.small else {},
            gauntlet={"preset": options.preset},
            research={"daily_budget": 10 * options.cycles},
        )
        with HiveController(config) as hive:
            hive.add_market("NOISE", noise_market("NOISE", options.seed, years=options.years))
            run = Researcher(hive).run(options.cycles, lambda _: samples.append(megabytes()))

    step = len(samples) // 4
    quarters = [samples[start : start + step] for start in range(0, 4 * step, step)]
    memory = {
        name: [round(median(sample[column] for sample in quarter)) for quarter in quarters]
        for column, name in enumerate(("loop", "ray"))
    }
    figures = run.model_dump(include={"cycles", "crucibles", "searches", "looks_taken", "errors", "markets"})
    print(json.dumps(figures | {"megabytes_by_quarter": memory}, indent=2))
    grew = any(last > MAX_GROWTH * second for _, second, _, last in memory.values())
    sys.exit(grew or run.looks_taken > 5 or bool(run.errors))


if __name__ == "__main__":
    main()
