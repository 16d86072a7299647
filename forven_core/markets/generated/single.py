"""Markets whose truth is known: pure noise, and the same noise with an edge planted in it."""

from collections.abc import Callable, Mapping
from math import exp, log1p, sqrt
from typing import TypeVar

import numpy as np

from forven_core.clock import DAY_SECONDS, YEAR_SECONDS
from forven_core.config import Costs
from forven_core.errors import ConfigError, did_you_mean
from forven_core.markets.bars import Floats, Market
from forven_core.markets.generated import edges
from forven_core.markets.generated.edges import Edge
from forven_core.markets.generated.held_out import held_out_a, held_out_b, held_out_c, held_out_d
from forven_core.markets.generated.noise import DAYS_PER_YEAR, FIRST_PRICE, Noise

E = TypeVar("E")

# A family's place here seeds its numbers, so new ones go last.
_EDGES = {
    "reversal": edges.reversal,
    "momentum": edges.momentum,
    "breakout": edges.breakout,
    "time_of_day": edges.time_of_day,
    "volatility_conditioned": edges.volatility_conditioned,
    "volume_surge": edges.volume_surge,
    "held_out_a": held_out_a,
    "held_out_b": held_out_b,
    "dip_buying": edges.dip_buying,
    "slide": edges.slide,
    "held_out_c": held_out_c,
    "held_out_d": held_out_d,
}
FAMILIES = tuple(_EDGES)
MAX_SHARPE = 6.0

_DEFAULT_COSTS = Costs()
_MAX_PASSES = 6
_TOLERANCE = 0.03  # of the strength; the trades of one history are too few to fix it much closer


def noise_market(
    name: str, seed: int, *, years: float = 8.0, bar_seconds: int = 3600, drift: float = 0.0
) -> Market:
    """A market with nothing to time. `drift` is the expected return of holding it for a year."""
    check_drift(drift)
    bars = Noise.draw(seed, years, bar_seconds).bars(log1p(drift) * bar_seconds / YEAR_SECONDS)
    return Market(name, bars, bar_seconds, generated=True)


def planted_market(
    name: str,
    seed: int,
    *,
    family: str,
    sharpe: float,
    years: float = 8.0,
    bar_seconds: int = 3600,
    costs: Costs = _DEFAULT_COSTS,
) -> Market:
    """The seed's noise, drifting in favour of `planted_rule(family, seed)` whenever that holds a position.

    The drift is one multiple of volatility throughout, set so that the rule's expected annual Sharpe after
    `costs` is `sharpe`. Luck is left in: a backtest scatters round it by about 1 / sqrt(years).
    """
    edge = draw_edge(_EDGES, family, seed)
    check_sharpe(sharpe)
    noise = Noise.draw(seed, years, bar_seconds)
    cost = (costs.fee_bps + costs.slippage_bps) / 10_000

    # The drift moves the signals, and so the strength that is needed. The first is a rough guess.
    strength = (sharpe + 0.8) * sqrt(bar_seconds / YEAR_SECONDS / 0.3)
    idle = _idle_side(noise, _trade(edge, noise, strength, 0.0)[0]) if edge.one_sided else 0.0
    for _ in range(_MAX_PASSES):
        position, fills = _trade(edge, noise, strength, idle)
        if not position.any():
            raise ConfigError(
                f"The {family} rule never trades in {years:g} years of {bar_seconds}-second bars. "
                "Ask for more years or shorter bars."
            )
        drift = strength * noise.volatility * np.where(position, position, idle)
        needed = _needed_strength(noise, position, drift, fills * cost, sharpe)
        if abs(needed - strength) <= _TOLERANCE * strength:
            break
        strength, idle = needed, idle and _idle_side(noise, position)
    return Market(name, noise.bars(drift), bar_seconds, generated=True)


def planted_rule(family: str, seed: int) -> str:
    """The strategy that the edge of `planted_market` was made for."""
    return draw_edge(_EDGES, family, seed).rule


def check_drift(drift: float) -> None:
    if not -1 < drift <= 10:
        raise ConfigError(f"drift is {drift}. Give an annual return above -1 and at most 10.")


def check_sharpe(sharpe: float) -> None:
    if not 0 <= sharpe <= MAX_SHARPE:
        raise ConfigError(f"sharpe is {sharpe}. A planted edge has a Sharpe from 0 to {MAX_SHARPE:g}.")


def draw_edge(families: Mapping[str, Callable[[np.random.Generator], E]], family: str, seed: int) -> E:
    names = list(families)
    if family not in names:
        hint = did_you_mean(family, names) or f" Choose from {', '.join(names)}."
        raise ConfigError(f"There is no edge family '{family}'.{hint}")
    return families[family](np.random.default_rng([seed, 1 + names.index(family)]))


def _idle_side(noise: Noise, position: Floats) -> float:
    """Left alone, a one-sided edge would compound to absurd prices, so the other bars give it back.

    Its skill Sharpe, which credits it for sitting out those bars, is about an eighth above its plain one.
    """
    return -float(noise.volatility @ position / (noise.volatility @ (position == 0)))


def _trade(edge: Edge, noise: Noise, strength: float, idle: float) -> tuple[Floats, Floats]:
    """The rule's side during each bar, and its fills at each open, as it trades the prices that it moves."""
    signal, hold = edge.new_signal(noise), edge.hold
    position, fills = np.zeros(len(noise.timestamp)), np.zeros(len(noise.timestamp))
    moves, pushes = noise.steps.sum(axis=0).tolist(), (strength * noise.volatility).tolist()
    close, side, wanted, leaves = FIRST_PRICE, 0, 0, -1
    for bar, (move, push) in enumerate(zip(moves, pushes, strict=True)):
        if side and (bar == leaves or wanted == -side):
            fills[bar] += 1
            side = 0
        if wanted and not side:
            fills[bar] += 1
            side, leaves = wanted, bar + hold
        if side:
            position[bar] = side
        close *= exp(move + (side or idle) * push)
        wanted = signal(bar, close)
    return position, fills


def _needed_strength(noise: Noise, position: Floats, drift: Floats, paid: Floats, sharpe: float) -> float:
    """The strength at which these trades would be expected to earn their costs and `sharpe` on top."""
    day = (noise.timestamp - noise.timestamp[0]) // DAY_SECONDS
    daily = np.bincount(day, position * np.expm1(noise.steps.sum(axis=0) + drift) - paid)
    profit = sharpe / sqrt(DAYS_PER_YEAR) * daily.std() * len(daily)
    return float((profit + paid.sum()) / np.sum(np.abs(position) * noise.volatility))
