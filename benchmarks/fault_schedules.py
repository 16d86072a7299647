"""Runs the gateway through seeded fault schedules against the local exchange, and times its order path.

python benchmarks/fault_schedules.py [--schedules 1000] [--first 0] [--portfolios 30] [--crash-steps] [--latency 300]
"""

import argparse
import itertools
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "floor"))
from fault_schedule import crash_at, run_portfolio_schedule, run_schedule
from gateway_rig import Rig
from local_exchange import ACCOUNTS

from forven_core.store import Store


def fresh_homes(folder):
    """Copies of one empty workspace, since making the schema would cost more than a schedule."""
    with Store(folder / "empty") as store:
        store.control.resume()
    while True:
        shutil.rmtree(folder / "home", ignore_errors=True)
        yield shutil.copytree(folder / "empty", folder / "home")


def schedules(seeds, homes, run=run_schedule):
    counts, failures = Counter(), {}
    for seed in seeds:
        try:
            counts.update(run(seed, next(homes)))
        except AssertionError as error:
            failures[seed] = str(error)
            print(f"seed {seed}: {error}", file=sys.stderr)
    return {"schedules": len(seeds), "failures": failures, "counts": dict(sorted(counts.items()))}


def crash_steps(account, homes):
    return next(step for step in itertools.count() if not crash_at(step, account, next(homes)))


def latency(account, rounds, home):
    """Milliseconds from `set_targets` to the order's arrival, as 20 agents with stops add and reduce in turn."""
    with Rig(account, home) as rig:
        times, arrivals = [], []
        for turn in range(rounds + 1):
            targets = [rig.target(f"agent-{number}", 1 + turn % 2, 90) for number in range(20)]
            arrivals.clear()
            submit = type(rig.books).submit
            rig.books.submit = lambda order, submit=submit: (
                order.trigger or arrivals.append(time.perf_counter()),
                submit(rig.books, order),
            )[1]
            start = time.perf_counter()
            rig.trade(*targets)
            times.append(1000 * (arrivals[0] - start))
            rig.exchange.wait(3600)
        rig.check_books()
    cuts = statistics.quantiles(times[1:], n=100, method="inclusive")  # the first loads the markets
    return {"median_ms": round(cuts[49], 1), "p99_ms": round(cuts[98], 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--crash-steps", action="store_true", help="also crash at every step, on each account"
    )
    parser.add_argument("--portfolios", type=int, default=0, help="also run so many schedules of 50 symbols")
    parser.add_argument("--latency", type=int, default=0, metavar="ROUNDS", help="also time the order path")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        homes = fresh_homes(Path(folder))
        result = schedules(range(options.first, options.first + options.schedules), homes)
        if options.portfolios:
            seeds = range(options.first, options.first + options.portfolios)
            result["portfolios"] = schedules(seeds, homes, run_portfolio_schedule)
        if options.crash_steps:
            result["crash_steps"] = {account: crash_steps(account, homes) for account in ACCOUNTS}
        if options.latency:
            result["latency"] = {
                account: latency(account, options.latency, next(homes)) for account in ACCOUNTS
            }
    print(json.dumps(result | {"cpu_seconds": round(time.process_time(), 1)}, indent=2))
    return bool(result["failures"] or result.get("portfolios", {}).get("failures"))


if __name__ == "__main__":
    sys.exit(main())
