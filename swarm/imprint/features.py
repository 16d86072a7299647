"""What an operator may have been watching, as expressions of the strategy language."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from forven_core.markets.bars import Ints
from forven_core.strategies.backtester import Backtester

# The round numbers that people choose, and the hours in days and a week.
_WINDOWS = (5, 10, 14, 20, 24, 30, 48, 50, 72, 100, 168, 200)
_AVERAGED = (5, 10, 20, 50, 100, 200)
_PAIRS = [*combinations(_AVERAGED, 2), (9, 21), (12, 26), (10, 30), (12, 48), (24, 168)]
_LINES = [(f"{mean}(close, {a})", f"{mean}(close, {b})") for mean in ("sma", "ema") for a, b in _PAIRS]
_LINES += [("close", f"{mean}(close, {n})") for mean in ("sma", "ema") for n in _AVERAGED[2:]]
_LINES += [("macd(close)", "macd_signal(close)")]

_COUNTS = ("hour", "weekday", *(f"sum(close > open, {n})" for n in (3, 5, 10)))
_NUMBERS = (
    *_COUNTS,
    *(f"zscore(close, {n})" for n in _WINDOWS),
    *(f"roc(close, {n})" for n in (1, 2, 3, 4, 6, 12, *_WINDOWS)),
    *(f"rsi(close, {n})" for n in (2, 3, 5, 7, 10, 14, 21, 30)),
    *(f"volume / sma(volume, {n})" for n in (10, 20, 24, 50, 100, 168)),
    "stochastic(14)",
    "adx(14)",
    "atr(14) / close",
    "atr(14) / atr(100)",
)
_BELOW = {f"{a} > {b}": f"{a} < {b}" for a, b in _LINES}
_CONDITIONS = (
    *_BELOW,
    *(f"crosses_{way}({a}, {b})" for a, b in _LINES for way in ("above", "below")),
    *(f"close > lag(highest({price}, {n}), 1)" for n in _WINDOWS for price in ("high", "close")),
    *(f"close < lag(lowest({price}, {n}), 1)" for n in _WINDOWS for price in ("low", "close")),
)
EXPRESSIONS = (*_NUMBERS, *_CONDITIONS)


def negated(condition: str) -> str:
    return _BELOW.get(condition, f"not {condition}")


def is_count(feature: int) -> bool:
    return feature < len(_COUNTS)


def is_condition(feature: int) -> bool:
    return feature >= len(_NUMBERS)


@dataclass(frozen=True, eq=False)
class Features:
    """`values` is shaped (expression, bar), from bar number `start`, and is NaN where unknown."""

    values: NDArray[np.float32]
    start: int

    @classmethod
    def of(cls, backtester: Backtester, start: int, stop: int) -> Self:
        values = np.empty((len(EXPRESSIONS), stop - start), np.float32)
        for row, expression in zip(values, EXPRESSIONS, strict=True):
            row[:] = backtester.values(expression)[start:stop]
        values[np.isinf(values)] = np.nan
        return cls(values, start)

    def at(self, bars: Ints) -> NDArray[np.float32]:
        return self.values.take(bars - self.start, axis=1)
