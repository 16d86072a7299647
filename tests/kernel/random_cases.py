"""Seeded markets, expressions and strategies that reach the kernel's corners."""

import random
import re
from types import SimpleNamespace

import numpy as np

from forven_core.config import Costs
from forven_core.markets.bars import Bars, Market
from forven_core.strategies.functions import FUNCTIONS, INPUTS
from forven_core.strategies.language import parse

WINDOWS = (1, 2, 3, 5, 14, 31, 63, 64, 65, 130)
CONDITION_FUNCTIONS = ("crosses_above", "crosses_below", "within", "throughout")


def random_market(seed, count=700):
    """Holes, gaps and flat bars. Half are priced in whole ticks, so that prices often equal a stop."""
    rng = np.random.default_rng(seed)
    bar_seconds = int(rng.choice([3600, 14_400, 86_400]))
    spacing = np.where(rng.random(count) < 0.03, rng.integers(2, 60, count), 1)
    stamps = int(rng.choice([-864_000, 1_600_041_600])) + bar_seconds * np.cumsum(spacing)
    moves = rng.standard_t(4, (count, 4)) * rng.choice([0.001, 0.004, 0.012])
    moves[:, 0] *= 5 * (rng.random(count) < 0.1)
    moves[rng.random(count) < 0.05] = 0
    path = 200 * np.exp(np.cumsum(moves).reshape(count, 4))
    if seed % 2:
        path = np.ceil(path)
    volume = np.floor(rng.exponential(8, count))
    bars = Bars(stamps, path[:, 0].copy(), path.max(axis=1), path.min(axis=1), path[:, 3].copy(), volume)
    return Market("random", bars, bar_seconds, days_per_year=float(rng.choice([252, 365])))


def random_call(rng, name, depth):
    arguments = []
    for parameter in re.findall(r"[(,] ?([a-z]+)", FUNCTIONS[name].signature):
        if parameter == "condition":
            arguments.append(random_condition(rng, depth))
        elif parameter in ("x", "y", "lower", "upper"):
            arguments.append(random_number(rng, depth))
        else:
            arguments.append(str(rng.choice(WINDOWS)))
    return f"{name}({', '.join(arguments)})"


def random_number(rng, depth):
    """Never a constant, which the parser might fold into a division by zero."""
    if depth <= 0:
        return rng.choice([*INPUTS, "close", "(close - open)"])
    match rng.randrange(6):
        case 0:
            other = rng.choice([random_number(rng, depth - 1), "2", "0.5", "-3"])
            return f"({random_number(rng, depth - 1)} {rng.choice([*'+-*/%', '**'])} {other})"
        case 1:
            yes, no = random_number(rng, depth - 1), random_number(rng, 0)
            return f"({yes} if {random_condition(rng, depth - 1)} else {no})"
    return random_call(rng, rng.choice(list(FUNCTIONS)), depth - 1)


def random_condition(rng, depth):
    match rng.randrange(7) if depth > 0 else None:
        case 0 | 1:
            left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
            return f"({left} {rng.choice(['and', 'or'])} {right})"
        case 2:
            return f"(not {random_condition(rng, depth - 1)})"
        case 3:
            return f"lag({random_condition(rng, depth - 1)}, {rng.choice(WINDOWS)})"
        case 4:
            return random_call(rng, rng.choice(CONDITION_FUNCTIONS), depth - 1)
    number = random_number(rng, depth)
    other = rng.choice([f"lag({number}, {rng.choice(WINDOWS)})", f"sma({number}, 9)"])
    return f"({number} {rng.choice(['<', '>', '<', '>', '<=', '>=', '==', '!='])} {other})"


def random_slots(rng):
    def signal():
        rare = f"volume > {rng.choice([2, 10, 20, 35])}", f"zscore(close, 20) {rng.choice(['> 2', '< -2'])}"
        return rng.choice([*rare, random_condition(rng, 1), random_condition(rng, 2)])

    distances = ("1", "3", "12", "60", "0.01", "2 * atr(14)", "0.03 * close", "close - lag(low, 3)")
    optional = {
        "long_entry": signal(),
        "short_entry": signal(),
        "long_exit": signal(),
        "short_exit": signal(),
        "stop_loss": rng.choice(distances),
        "take_profit": rng.choice(distances),
        "trailing_stop": rng.choice(distances),
        "max_bars": rng.choice(["1", "2", "7", "64", "200", "volume / 3"]),
        "size": rng.choice(["0.37", "2.93", "17.3", "83.1", "0.011 / volatility(20)", "7.31 * (volume - 3)"]),
    }
    slots = {name: value for name, value in optional.items() if rng.random() < 0.45}
    return slots | {rng.choice(["long_entry", "short_entry"]): signal()}


def random_strategy(rng):
    return strategy_of(random_slots(rng))


def strategy_of(slots):
    return parse("".join(f"{name} = {value}\n" for name, value in slots.items()))


def random_case(seed):
    rng = random.Random(seed)
    market, slots = random_market(seed), random_slots(rng)
    count = len(market.bars)
    start, stop = sorted(rng.sample(range(count + 1), 2)) if rng.random() < 0.4 else (0, count)
    costs = rng.choice([Costs(), Costs(fee_bps=0, slippage_bps=0), Costs(fee_bps=30, slippage_bps=11)])
    return SimpleNamespace(
        market=market, slots=slots, strategy=strategy_of(slots), start=start, stop=stop, costs=costs
    )
