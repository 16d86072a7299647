"""Times the Engine's checks and orders, and bars through Traders, in CPU seconds."""

import argparse
import json
from dataclasses import replace
from time import process_time

import numpy as np

from forven_core.markets.bars import Bars, Market, Series
from forven_core.strategies.language import parse
from forven_core.trading import Engine, Limits, Trader

YEAR = 8760
RULE = "long_entry = zscore(close, {}) < -1.5\nlong_exit = close > ema(close, 24)\nstop_loss = 3 * atr(14)\n"
OUTSIDE_RULES = {
    "plain": RULE.format(20),
    "hedged": RULE.format(20) + "hedge = 'H'",
    "series": RULE.format(20) + "size = min(1, series('S') / close)",
    "higher": RULE.format(20) + "size = 1 if higher('1h', close > ema(other('H'), 20)) else 0.5",
}


def walk(count: int, bar_seconds: int) -> Market:
    close = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.004, count)))
    opens = np.append(100, close[:-1])
    high, low = np.maximum(opens, close) * 1.001, np.minimum(opens, close) / 1.001
    return Market(
        "walk", Bars(bar_seconds * np.arange(count), opens, high, low, close, np.ones(count)), bar_seconds
    )


def ready_engine() -> Engine:
    engine = Engine(1e6, limits=Limits(orders_per_minute=1e9))
    engine.on_bar(0, 100, 100, 100, 100)
    return engine


def checks_per_second(count: int) -> float:
    """Orders that pass all eight checks, beside a full memory of possible duplicates."""
    engine, rng = ready_engine(), np.random.default_rng(0)
    for n in range(16):
        engine.submit_order("buy", 1 + n, 90)
    quantities, prices = rng.normal(0, 50, count), rng.uniform(95, 105, count)
    start = process_time()
    refused = engine._books.check(quantities, prices)  # the C++ loop, without naming each answer
    seconds = process_time() - start
    assert not refused.any()
    return count / seconds


def orders_per_second(count: int) -> float:
    """Each is accepted and then cancelled, and the time covers both calls."""
    engine = ready_engine()
    start = process_time()
    for n in range(count):
        order_id = engine.submit_order("buy", 1.0, 99.0, time=n * 0.01).order_id
        assert order_id is not None
        engine.cancel_order(order_id)
    return count / (process_time() - start)


def year_seconds(agents: int, years_before: int) -> float:
    """A day a call, each call given the whole history so far."""
    count = YEAR * (years_before + 1)
    market, first = walk(count, 3600), 3600 * (count - YEAR)
    start = process_time()
    traders = [Trader(parse(RULE.format(10 + n)), market.before(first), None, 5000) for n in range(agents)]
    for day in range(1, 366):
        known = market.before(first + day * 86_400)
        for trader in traders:
            trader.advance(known)
    return process_time() - start


def bar_microseconds(rule: str, bars_before: int, calls: int = 1000) -> float:
    """One five-minute bar a call, with funding on both markets and a series that has a value for every bar."""
    market = walk(bars_before + calls, 300)
    stamps = market.bars.timestamp
    market = replace(market, funding=Series(stamps[::96], stamps[::96], np.full(len(stamps[::96]), 1e-4)))
    series = {"S": Series(stamps, stamps, market.bars.open)}
    market = replace(market, others={"H": replace(market, name="H")}, series=series)
    first, *later = (market.before(int(stamp)) for stamp in stamps[bars_before:])
    trader, start = Trader(parse(rule), first, None, 5000), process_time()
    for known in later:
        trader.advance(known)
    return 1e6 * (process_time() - start) / len(later)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--agents", type=int, default=20)
    options = parser.parse_args()
    figures = {
        "checks_per_second": checks_per_second(5 * options.orders),
        "orders_per_second": orders_per_second(options.orders),
        "year_seconds_after_1_year": year_seconds(options.agents, 1),
        "year_seconds_after_10_years": year_seconds(options.agents, 10),
    } | {
        f"{name}_bar_microseconds_after_{bars}_bars": bar_microseconds(rule, bars)
        for name, rule in OUTSIDE_RULES.items()
        for bars in (6_000, 600_000)
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
