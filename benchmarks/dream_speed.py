"""A long dream: its wall time, its distinct genomes, and the memory of all its processes by quarter.

    python benchmarks/dream_speed.py [FILE] [--generations N]

Without a file of bars it generates 77,000 hourly ones. Time includes Ray's start, and memory counts shared pages once.
"""

import argparse
import tempfile
import time
from pathlib import Path

from family_memory import family_megabytes

from forven_actors import HiveConfig, HiveController
from forven_core.markets.generated import noise_market

SAMPLES = 12  # few, since the islands wait while memory is read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--generations", type=int, default=10_000)
    arguments = parser.parse_args()
    megabytes: dict[int, float] = {}

    def watch(task: str, done: int, total: int, note: str) -> None:
        if done and (sample := (done - 1) * SAMPLES // total) not in megabytes:
            megabytes[sample] = family_megabytes()

    with tempfile.TemporaryDirectory() as home, HiveController(HiveConfig(home=Path(home)), watch) as hive:
        hive.add_market("M", arguments.file or noise_market("M", 0, years=8.8))
        started = time.perf_counter()
        result = hive.dream(arguments.generations)
        seconds = time.perf_counter() - started
    peaks = {sample * 4 // SAMPLES: 0.0 for sample in megabytes}
    for sample, each in megabytes.items():
        peaks[sample * 4 // SAMPLES] = max(peaks[sample * 4 // SAMPLES], each)
    print(f"{result.generations:,} generations on {result.search_bars:,} bars in {seconds:.0f} s")
    print(f"{result.evaluated:,} distinct genomes; {result.evicted:,} elites evicted")
    print("Peak MB by quarter:", ", ".join(f"{each:,.0f}" for each in peaks.values()))


if __name__ == "__main__":
    main()
