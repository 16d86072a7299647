"""Times a bar's close to its order under `forven serve`, while agents tune, against the local exchange.

python benchmarks/order_latency.py [--venue binance] [--markets 50] [--closes 50] [--traders 2] [--tuners 2]

Each market has a live agent, and all their bars close at once. At each close `--traders` of the agents enter or
exit. The clock starts before the exchange sends the first market's candle, and stops when it receives an order.
Meanwhile `--tuners` paper agents tune without pause, and the host ticks as usual.

Bars last a second on the local Binance, where only every `--every`th close has a signal. That gives 100 orders in
100 seconds, once the markets have started. Every agent steps at every close, so the host has less rest between
closes than real bars would leave it. Orders of one close go out in turn, and each is timed from the same start.

On Hyperliquid bars last a minute, and 50 markets take about 8 minutes to start. Its weights are counted too.
"""

import argparse
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).resolve().parents[1] / "tests" / name) for name in ("floor", "exchanges")]
from floor_rig import BUY, SELL, until
from real_time_rig import SHORTEST_BARS, RealTimeRig

from daemon.floor.status import status
from forven_actors import HiveController
from forven_core.clock import DAY_SECONDS, SimulatedClock
from forven_core.config import HiveConfig
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from forven_core.store.roster import Roster
from forven_core.strategies.language import parse
from swarm.lifecycle.factory import AgentFactory

TUNED = "long_entry = zscore(close, {}) < -1\nlong_exit = rsi(close, 14) > 60\nstop_loss = 3 * atr(20)"
STARTING_SECONDS = 900  # Hyperliquid's markets start about eight a minute


def measure(home, venue, markets, closes, traders, tuners, every, history, agents_per_actor):
    every = every if SHORTEST_BARS[venue][1] == 1 else 1
    signals, trading = {}, threading.Event()  # by bar, the markets whose agents must send an order

    def volume(number, coin):
        """The markets take turns, from the last to be sent: each enters at one signal and leaves at the next."""
        if coin == rig.coins[0] and trading.is_set() and number % every == 0:
            first = len(signals) // 2 * traders
            signals[number] = [rig.coins[-1 - (first + each) % markets] for each in range(traders)]
        return 1 if coin not in signals.get(number, ()) else SELL if rig.books.coins(coin) else BUY

    settings = {"max_agents": markets + tuners, "agents_per_actor": agents_per_actor, "pheromones": True}
    with RealTimeRig(home, volume, venue, markets, history, initial_mode="semi", **settings) as rig:
        tuning = spawn_tuners(rig.config, tuners)
        with serving(rig), HiveController(rig.config) as hive, Store(home) as store:
            until(lambda: len(rig.exchange.subscriptions) >= 2 * markets, STARTING_SECONDS)
            until(lambda: all(each.summary.until for each in Roster(store).agents()), STARTING_SECONDS)
            time.sleep(10)
            tunings, began = 0, time.time()
            trading.set()
            for agent in itertools.cycle(tuning or [None]):
                if len(signals) > closes:
                    break
                tunings += bool(hive.use_tool(agent, "tune_parameters") if agent else time.sleep(0.1))
            health = status(store, rig.config).health
    timed = list(signals)[:closes]
    delays = [[delay_ms(rig, number, every, coin) for coin in signals[number]] for number in timed]
    sent = [each for each in itertools.chain(*delays) if each is not None]
    figures = np.percentile(sent, [0, 50, 90, 99, 100], method="higher").round(1).tolist() if sent else []
    result = {
        "orders": len(sent),
        "missed": closes * traders - len(sent),
        "tunings": tunings,
        "health": health,
    }
    result |= zip(("min_ms", "p50_ms", "p90_ms", "p99_ms", "max_ms"), figures, strict=False)
    if venue == "hyperliquid":  # the feed's and the gateway's together
        result["most_weight_a_minute"] = rig.exchange.heaviest_minute(began)
        result["most_weight_a_minute_with_start"] = rig.exchange.heaviest_minute()
    return result | {"websockets": rig.exchange.sockets}


def spawn_tuners(config, count):
    """Paper agents that were born three years before their market's last bar."""
    market = noise_market("TUNED", 1, years=4)
    with Store(config.home, SimulatedClock(int(market.bars.timestamp[0]) + 365 * DAY_SECONDS)) as store:
        store.markets.add(market)
        rules = [parse(TUNED.format(20 + number)) for number in range(count)]
        return [AgentFactory(store, config).from_rule(rule, ["TUNED"], 1000).id for rule in rules]


@contextmanager
def serving(rig):
    settings = rig.config.home / "benchmark.yaml"
    settings.write_text(rig.config.model_dump_json(exclude_unset=True))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [
        Path(sys.executable).with_name("forven"),
        "serve",
        "--port",
        port,
        "--config",
        settings,
        "--json",
    ]
    with subprocess.Popen(command, env=os.environ | rig.environment, stdout=subprocess.PIPE) as server:
        try:
            if not server.stdout.readline():
                sys.exit("forven serve did not start.")
            yield
        finally:
            server.send_signal(signal.SIGINT)


def delay_ms(rig, number, every, coin):
    """Until the market's first order other than a stop. None if none came before the next signal."""
    closed, following = rig.closes[number], rig.closes[number + every]
    times = (at for at, order in rig.exchange.arrivals if order.coin == coin and not order.trigger)
    return next((1000 * (at - closed) for at in times if closed < at < following), None)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--venue", choices=SHORTEST_BARS, default="binance")
    counts = {"markets": 50, "closes": 50, "traders": 2, "tuners": 2, "every": 2, "history": 50_400}
    for name, default in (counts | {"agents-per-actor": HiveConfig().agents_per_actor}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(options | measure(Path(folder), **options), indent=2))


if __name__ == "__main__":
    main()
