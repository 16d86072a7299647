"""The edges that can be planted in a universe. Each is a signal written twice: as text, and on tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from forven_core.markets.bars import Floats, Ints
from forven_core.markets.generated.edges import draw_bars

RISK_BARS = 60
RISK_SHARE = 0.005  # a weight is this times the signal, over the member's risk and the count of members


class Tables:
    """Days by members, with a few of the language's functions. Unknown values are NaN.

    Windows count a member's own bars, and its values stand through its holidays.
    """

    def __init__(
        self, trading: NDArray[np.bool_], close: Floats, volume: Floats, carry: Floats, groups: Ints
    ) -> None:
        self._trading, self._groups = trading, groups
        self._bar = np.cumsum(trading, axis=0) - 1
        self._row_of_bar = np.argsort(~trading, axis=0, kind="stable")
        self.listed = (self._bar >= 0) & (trading | (self._bar < self._bar[-1]))
        self.close, self.volume, self.carry = (self.lag(each, 0) for each in (close, volume, carry))

    @cached_property
    def risk(self) -> Floats:
        return self.std(self.roc(self.close, 1), RISK_BARS)

    def lag(self, x: Floats, n: int) -> Floats:
        rows = np.take_along_axis(self._row_of_bar, np.maximum(self._bar - n, 0), axis=0)
        return np.where(self.listed & (self._bar >= n), np.take_along_axis(x, rows, axis=0), np.nan)

    def roc(self, x: Floats, n: int) -> Floats:
        return x / self.lag(x, n) - 1

    def sma(self, x: Floats, n: int) -> Floats:
        total = np.cumsum(np.where(self._trading & np.isfinite(x), x, 0), axis=0)
        mean: Floats = (total - np.nan_to_num(self.lag(total, n))) / n
        return np.where(np.isfinite(self.lag(x, n - 1)), mean, np.nan)

    def std(self, x: Floats, n: int) -> Floats:
        return np.sqrt(np.maximum(self.sma(x * x, n) - self.sma(x, n) ** 2, 0))

    def cross_rank(self, x: Floats, by_group: bool = False) -> Floats:
        """For values with no ties."""
        ranks = np.empty_like(x)
        groups = self._groups * by_group
        for group in np.unique(groups):
            own = x[:, groups == group]
            known = np.maximum(np.isfinite(own).sum(axis=1, keepdims=True), 1)
            ranks[:, groups == group] = (own.argsort(axis=1).argsort(axis=1) + 0.5) / known
        return np.where(np.isfinite(x), ranks, np.nan)


@dataclass(frozen=True)
class UniverseEdge:
    """A signal is about 1 in size, and a member's next return leans with it. Its text may use `risk`."""

    hypothesis: str
    parameters: dict[str, float]
    text: str
    signal: Callable[[Tables], Floats]

    @property
    def rule(self) -> str:
        lines = [
            f'"""{self.hypothesis}"""',
            *(f"{name} = {value}" for name, value in self.parameters.items()),
            f"risk = volatility({RISK_BARS})",
            f"signal = {self.text}",
            f"weight = {RISK_SHARE} * signal / risk / members()",
        ]
        return "\n".join([*lines, ""])


def trend(rng: np.random.Generator) -> UniverseEdge:
    lookback = draw_bars(rng, 40, 260)
    return UniverseEdge(
        "Prices adjust slowly, so each member's trend carries on.",
        {"lookback": lookback},
        "clip(roc(close, lookback) / (risk * sqrt(lookback)), -1.5, 1.5)",
        lambda past: np.clip(past.roc(past.close, lookback) / (past.risk * sqrt(lookback)), -1.5, 1.5),
    )


def cross_momentum(rng: np.random.Generator) -> UniverseEdge:
    lookback, skip = draw_bars(rng, 60, 260), draw_bars(rng, 3, 22)
    return UniverseEdge(
        "The members that have done best go on beating those that have done worst.",
        {"lookback": lookback, "skip": skip},
        "3 * (cross_rank(lag(roc(close, lookback), skip)) - 0.5)",
        lambda past: 3 * (past.cross_rank(past.lag(past.roc(past.close, lookback), skip)) - 0.5),
    )


def group_reversal(rng: np.random.Generator) -> UniverseEdge:
    lookback = draw_bars(rng, 4, 25)
    return UniverseEdge(
        "A member that has strayed from its group comes back.",
        {"lookback": lookback},
        "3 * (0.5 - cross_rank(roc(close, lookback) / risk, by_group=True))",
        lambda past: 3 * (0.5 - past.cross_rank(past.roc(past.close, lookback) / past.risk, by_group=True)),
    )


def carry(rng: np.random.Generator) -> UniverseEdge:
    span = draw_bars(rng, 5, 60)
    return UniverseEdge(
        "Carry pays for risk.",
        {"span": span},
        'clip(sma(column("carry"), span) / (5 * risk), -2, 2)',
        lambda past: np.clip(past.sma(past.carry, span) / (5 * past.risk), -2, 2),
    )
