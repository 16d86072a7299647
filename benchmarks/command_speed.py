"""Times whole `forven` commands, with the peak memory of all their processes, and the gauntlet on one core.

    python benchmarks/command_speed.py [FILE]

Without a file of bars it generates 77,000 hourly ones.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from forven_actors import HiveConfig, HiveController
from forven_core.markets.generated import FAMILIES, noise_market, planted_market, planted_rule

RULE = "long_entry = close > sma(close, 200)\nlong_exit = close < sma(close, 200)"
QUICK = (["--help"], ["data", "list"], ["strategies"], ["approvals"], ["agents"], ["status"], ["crucibles"])


def run(arguments: list[str], home: str, watch: bool = False) -> tuple[float, float]:
    """Seconds and, if watched, peak megabytes, with shared pages counted once."""
    command = [Path(sys.executable).with_name("forven"), *arguments]
    environment = os.environ | {"FORVEN_HOME": home, "TMPDIR": home}
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while watch and process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children(True)]))
        time.sleep(0.5)
    if process.wait():
        raise SystemExit(f"forven {' '.join(arguments)} failed")
    return time.perf_counter() - started, peak / 1e6


def gauntlet_seconds(family: str) -> float | None:
    """Of a planted rule that reaches the five gates, on eight years of hourly bars."""
    with tempfile.TemporaryDirectory() as home, HiveController(HiveConfig(home=Path(home))) as hive:
        hive.add_market("M", planted_market("M", 1, family=family, sharpe=3))
        started = time.perf_counter()
        judged = hive.gauntlet(planted_rule(family, 1), ["M"], tune=True)
        return time.perf_counter() - started if judged.look else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    file = parser.parse_args().file
    with tempfile.TemporaryDirectory() as home:
        with HiveController(HiveConfig(home=Path(home))) as hive:
            hive.add_market("M", file or noise_market("M", 0, years=8.8))
        for arguments in (["research", "--market", "M"], ["demo"]):
            print("{:12}{:6.1f} s{:8,.0f} MB".format(arguments[0], *run(arguments, home, watch=True)))
        for arguments in (*QUICK, ["backtest", RULE, "--market", "M"]):
            print(f"{arguments[0]:12}{statistics.median(run(arguments, home)[0] for _ in range(5)):6.2f} s")

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    first, *rest = filter(None, map(gauntlet_seconds, FAMILIES))
    print(f"gauntlet: {statistics.median(rest):.2f} s, at most {max(rest):.2f} s of {len(rest)}")
    print(f"the first, which loads its libraries: {first:.2f} s")


if __name__ == "__main__":
    main()
