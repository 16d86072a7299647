"""Times a bar's close to its order, through the whole floor on Ray, against the local exchange.

python benchmarks/order_latency.py [--agents 20] [--orders 200] [--history 50400] [--every 2]

Bars last a second, and on each `--every`th all the live agents enter or exit. The clock starts when the exchange
sends the closing candle, and stops when it receives the order.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).resolve().parents[1] / "tests" / name) for name in ("floor", "exchanges")]
from floor_rig import BUY, SELL, until
from real_time_rig import RealTimeRig

from forven_actors import HiveController
from forven_actors.floor import Floor

WARM_UP_ORDERS = 4


def measure(home, agents, orders, history, every):
    def signal(stamp):
        return 1 if stamp % every else (BUY, SELL)[stamp // every % 2]

    with RealTimeRig(home, agents, signal, history, pheromones=True) as rig:
        os.environ.update(rig.environment)
        with HiveController(rig.config) as hive:
            floor = Floor(hive)
            floor.start()
            try:
                until(lambda: len(sent(rig)) >= WARM_UP_ORDERS, 600)
                first = (int(time.time()) // every + 1) * every
                time.sleep((orders + 1) * every + 1)
            finally:
                floor.stop()
    arrivals, delays = np.array(sent(rig)), []
    for stamp in range(first, first + orders * every, every):
        closed = rig.closed_at[stamp]
        after = arrivals[(arrivals > closed) & (arrivals < closed + every)]
        delays += [1000 * (each - closed) for each in after[:1]]
    figures = np.percentile(delays, [0, 50, 90, 99, 100]).round(1).tolist() if delays else [None] * 5
    counts = {
        "agents": agents,
        "history_bars": history,
        "orders": len(delays),
        "missed": orders - len(delays),
    }
    return counts | dict(zip(("min_ms", "p50_ms", "p90_ms", "p99_ms", "max_ms"), figures, strict=True))


def sent(rig):
    """When each order other than a stop arrived."""
    return [
        at
        for at, order in zip(rig.exchange.ordered_at, rig.books.received, strict=False)
        if not order.trigger
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in {"agents": 20, "orders": 200, "history": 50_400, "every": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Path(folder), **vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
