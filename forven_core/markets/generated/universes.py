"""Universes whose truth is known: related members on weekdays, with or without an edge planted in them."""

from dataclasses import dataclass
from math import log1p, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import DAY_SECONDS
from forven_core.errors import ConfigError
from forven_core.markets.bars import Floats, Ints, Market, MemberTerms, Series
from forven_core.markets.generated import universe_edges as edges
from forven_core.markets.generated.held_out import held_out_e, held_out_f
from forven_core.markets.generated.noise import DAYS_PER_YEAR, FIRST_PRICE, Noise, autoregression
from forven_core.markets.generated.single import check_drift, check_sharpe, draw_edge
from forven_core.markets.generated.universe_edges import RISK_SHARE, Tables, UniverseEdge

_EDGES = {
    "trend": edges.trend,
    "cross_momentum": edges.cross_momentum,
    "group_reversal": edges.group_reversal,
    "carry": edges.carry,
    "held_out_e": held_out_e,
    "held_out_f": held_out_f,
}
UNIVERSE_FAMILIES = tuple(_EDGES)

_WEEKDAYS_PER_YEAR = 261
_LAST_DAY = np.datetime64("2025-12-31")
_GROUP_SIZE = 8
_VOLATILITIES = (0.08, 0.45)  # a year
_TYPICAL_VOLATILITY = 0.2
_TYPICAL_COST_BPS = 2.5  # a side; like drift and carry, it grows with a member's volatility
_HOLIDAYS, _LATE, _DELISTED = 0.03, 0.3, 0.15  # shares of a group's days, and of the members
_PASSES = 5


def noise_universe(
    name: str, seed: int, *, members: int = 40, years: float = 20.0, drift: float = 0.0
) -> list[Market]:
    """Members with nothing to time or choose. `drift` is a typical one's expected return in a year."""
    check_drift(drift)
    noise = _Members.draw(seed, members, years)
    daily = log1p(drift) / _WEEKDAYS_PER_YEAR * noise.scale
    return noise.markets(name, np.broadcast_to(daily, noise.trading.shape))


def planted_universe(
    name: str, seed: int, *, family: str, sharpe: float, members: int = 40, years: float = 20.0
) -> list[Market]:
    """The seed's members, each drifting with the signal of `planted_universe_rule(family, seed)`.

    The rule's expected annual Sharpe after costs, over the whole history, is `sharpe`. Luck is left in.
    """
    edge = draw_edge(_EDGES, family, seed)
    check_sharpe(sharpe)
    noise = _Members.draw(seed, members, years)
    drift = np.zeros(noise.trading.shape)
    # The drift moves the prices that the signal reads, but so little that a few passes settle it.
    for _ in range(_PASSES):
        drift = _drift_for(edge, noise, drift, sharpe)
    return noise.markets(name, drift)


def planted_universe_rule(family: str, seed: int) -> str:
    return draw_edge(_EDGES, family, seed).rule


@dataclass(frozen=True, eq=False)
class _Members:
    """Tables are days by members. A member's price stands still on the days that it does not trade."""

    timestamp: Ints
    noises: list[Noise]
    trading: NDArray[np.bool_]
    carry: Floats
    groups: Ints
    scale: Floats  # each one's volatility, over the typical

    @classmethod
    def draw(cls, seed: int, members: int, years: float) -> Self:
        if not (2 <= members <= 5000 and 2 <= years <= 55):
            raise ConfigError(
                f"Cannot generate {members} members over {years:g} years. "
                "Ask for 2 to 5,000 members and 2 to 55 years."
            )
        rng, days = np.random.default_rng(seed), round(years * _WEEKDAYS_PER_YEAR)
        dates = np.busday_offset(_LAST_DAY, np.arange(1 - days, 1))
        groups = np.arange(members) % max(members // _GROUP_SIZE, 1)
        lowest, highest = np.log(_VOLATILITIES)
        volatility = np.exp(rng.uniform(lowest, highest, members))

        def source() -> Noise:
            return Noise.draw(int(rng.integers(2**62)), days / DAYS_PER_YEAR, DAY_SECONDS)

        common, factors, noises = source(), [source() for _ in range(groups.max() + 1)], []
        for group, yearly in zip(groups, volatility, strict=True):
            shared, grouped = rng.uniform(0.05, 0.3), rng.uniform(0.1, 0.35)  # of its variance
            shares = [(source(), 1 - shared - grouped), (common, shared), (factors[group], grouped)]
            noises.append(Noise.mix(shares, yearly / sqrt(_WEEKDAYS_PER_YEAR)))

        day = np.arange(days)[:, None]
        first = np.where(rng.random(members) < _LATE, rng.uniform(0, 0.75 * days, members), 0)
        last = np.where(rng.random(members) < _DELISTED, rng.uniform(first + 0.15 * days, days), days)
        first[:2], last[:2] = 0, days
        holidays = (rng.random((days, len(factors))) < _HOLIDAYS)[:, groups]
        holidays[[0, -1]] = False
        carry = np.column_stack([0.3 * each * autoregression(rng, days, 90) for each in volatility])
        trading = (day >= first) & (day <= last) & ~holidays
        stamps = dates.astype("datetime64[s]").astype(np.int64)
        return cls(stamps, noises, trading, carry, groups, volatility / _TYPICAL_VOLATILITY)

    @property
    def cost_bps(self) -> Floats:
        return np.round(_TYPICAL_COST_BPS * self.scale, 1)

    def markets(self, name: str, drift: Floats) -> list[Market]:
        markets, digits = [], len(str(len(self.noises)))
        for member, (noise, own) in enumerate(zip(self.noises, self.trading.T, strict=True)):
            stamps = self.timestamp[own]
            markets.append(
                Market(
                    f"{name}/M{member + 1:0{digits}}",
                    noise.on(own, stamps).bars(drift[own, member]),
                    DAY_SECONDS,
                    _WEEKDAYS_PER_YEAR,
                    generated=True,
                    terms=MemberTerms(f"group {self.groups[member] + 1}", float(self.cost_bps[member])),
                    columns={"carry": Series(stamps, stamps + DAY_SECONDS, self.carry[own, member])},
                )
            )
        return markets


def _drift_for(edge: UniverseEdge, noise: _Members, drift: Floats, sharpe: float) -> Floats:
    """The drift that would give the rule `sharpe`, if its weights stayed as they are under this one."""
    moves = (np.column_stack([each.steps.sum(axis=0) for each in noise.noises]) + drift) * noise.trading
    close = FIRST_PRICE * np.exp(np.cumsum(moves, axis=0))
    volume = np.column_stack([each.dollar_volume for each in noise.noises]) / close
    past = Tables(noise.trading, close, volume, noise.carry, noise.groups)
    signal = np.nan_to_num(edge.signal(past))
    weight = np.nan_to_num(RISK_SHARE * signal / past.risk) / past.listed.sum(axis=1, keepdims=True)
    signal, weight = (np.vstack([np.zeros_like(each[:1]), each[:-1]]) for each in (signal, weight))
    lean = signal * noise.trading * np.column_stack([each.volatility for each in noise.noises])
    if not (earned := np.sum(weight * lean)):
        raise ConfigError("The planted rule never holds a position. Ask for more years or members.")
    paid = np.abs(np.diff(weight, axis=0, prepend=0)) @ noise.cost_bps / 1e4
    daily = np.sum(weight * np.expm1(moves), axis=1) - paid
    profit = sharpe / sqrt(_WEEKDAYS_PER_YEAR) * daily.std() * len(daily)
    needed: Floats = lean * (profit + paid.sum()) / earned
    return needed
