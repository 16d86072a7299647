"""The simple conditions that rules are built from.

Thresholds are in a measure's own typical spread, so none depends on the level of prices or of volatility.
Windows and thresholds come from ladders, so that genomes share cached indicators and comparisons.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TypeVar

from evolution.genes import CONDITION, Clause, Comparison, Gene, compiled
from forven_core.strategies.code import Input

WINDOWS = (1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 30, 38, 48, 60, 76, 96, 120, 168, 240, 336, 480, 720)
COARSE_WINDOWS = (1, 3, 6, 12, 24, 48, 96, 168, 336)
LEVELS = (-1, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 3)
FILTER_LEVELS = (-0.7, -0.3, 0, 0.3, 0.6, 0.9, 1.2, 1.4, 1.6, 1.8, 2.1)

G = TypeVar("G", bound=Gene)


def ladder(make: Callable[..., G], *axes: Sequence[float], wraps: bool = False) -> list[G]:
    """A gene for each point of a grid, each knowing the points next to it. `wraps` makes the first axis a ring."""
    grid = {
        point: make(*(axis[i] for axis, i in zip(axes, point, strict=True)))
        for point in product(*(range(len(axis)) for axis in axes))
    }
    steps = [step for step in product((-1, 0, 1), repeat=len(axes)) if any(step)]
    for (first, *rest), gene in grid.items():
        near = (
            (
                (first + step[0]) % len(axes[0]) if wraps else first + step[0],
                *map(int.__add__, rest, step[1:]),
            )
            for step in steps
        )
        gene.neighbours = [grid[point] for point in near if point in grid]
    return list(grid.values())


@dataclass(frozen=True)
class Measure:
    """A number per bar that is compared with a threshold.

    A measure with a `centre` points a direction, and mirrors about it for the short side. One without is a
    filter, the same for both sides.
    """

    name: str
    expression: str
    words: str
    windows: Sequence[int]
    threshold: Callable[[float, int], float]  # from a level in deviations, and the window
    centre: int | None = 0
    weight: float = 1  # how often it is drawn
    bits: int = 8

    def inputs(self) -> set[Input]:
        return {
            each
            for window in self.windows
            for each in compiled(self.expression.format(lookback=window)).inputs
        }

    def clauses(self, operator: str) -> list[Clause]:
        levels = FILTER_LEVELS if self.centre is None else LEVELS
        releases = {window: self._release(operator, window) for window in self.windows}

        def make(window: int, level: float) -> Clause:
            common = level < (0.8 if self.centre is None else 1.2)
            level = -level if self.centre is None and operator == "<" else level
            values = {"lookback": window, "threshold": float(f"{self.threshold(level, window):.3g}")}
            return replace(self._clause(operator, values, releases[window]), common=common)

        return ladder(make, self.windows, levels)

    def _release(self, operator: str, window: int) -> Clause | None:
        return None if self.centre is None else self._clause(_OPPOSITE[operator], {"lookback": window}, None)

    def _clause(self, operator: str, values: Mapping[str, float], release: Clause | None) -> Clause:
        operators = (operator, operator if self.centre is None else _OPPOSITE[operator])
        long, short = ([Comparison(self.expression, each, self._bound(each, values))] for each in operators)
        high, low = f"{self.words} is high", f"{self.words} is low"
        words = (high if operators[0] == ">" else low, high if operators[1] == ">" else low)
        family = self.name + operator
        return Clause(
            family, CONDITION, self.bits, values, long=long, short=short, release=release, words=words
        )

    def _bound(self, operator: str, values: Mapping[str, float]) -> str:
        if "threshold" not in values:
            return str(self.centre)
        if self.centre:
            return f"{self.centre} {'+' if operator == '>' else '-'} {{threshold}}"
        return "-{threshold}" if self.centre == 0 and operator == "<" else "{threshold}"


_OPPOSITE = {"<": ">", ">": "<"}


def measures(longest: int, has_volume: bool) -> list[Measure]:
    """The measures that suit a history in which no window may pass `longest` bars."""
    week, month = min(168, longest), min(720, longest)
    windows = [each for each in WINDOWS if each <= longest]
    coarse = [each for each in COARSE_WINDOWS if each <= month // 2]
    found = [
        Measure(
            "move",
            f"move({{lookback}}, {week})",
            "the {lookback}-bar return, against recent volatility,",
            windows,
            lambda level, _: level,
            weight=4,
            bits=7,
        ),
        Measure(
            "zscore",
            "zscore(close, {lookback})",
            "the price, against its {lookback}-bar mean,",
            windows[4:],
            lambda level, _: 1.25 * level,
            weight=2,
            bits=7,
        ),
        Measure(
            "rsi",
            "rsi(close, {lookback})",
            "the {lookback}-bar RSI",
            windows[1:-4],
            lambda level, window: 50 * math.tanh(0.95 * level / math.sqrt(window)),
            centre=50,
        ),
        Measure(
            "stochastic",
            "stochastic({lookback})",
            "the close, within its {lookback}-bar range,",
            coarse,
            lambda level, _: 50 * math.tanh(0.75 * level),
            centre=50,
        ),
        Measure(
            "trend",
            f"macd(close, {{lookback}}, 4 * {{lookback}}) / (atr({week}) * sqrt({{lookback}}))",
            "the {lookback}-bar average, against a slower one,",
            coarse[1:-1],
            lambda level, _: 0.35 * level,
        ),
        Measure(
            "streak",
            "sum(sign(change(close, 1)), {lookback}) / sqrt({lookback})",
            "the count of rising closes in {lookback} bars",
            [each for each in (3, 4, 5, 6, 8, 12, 24) if each <= longest],
            lambda level, _: level - 0.05,
            weight=0.7,
        ),
        Measure(
            "wicks",
            f"sum(min(open, close) + max(open, close) - low - high, {{lookback}}) / (atr({week}) * sqrt({{lookback}}))",
            "the lower wick of {lookback} bars, against the upper,",
            coarse[:5],
            lambda level, _: 0.4 * level,
            weight=0.7,
        ),
        Measure(
            "volatility",
            f"volatility({{lookback}}) / volatility({month})",
            "{lookback}-bar volatility",
            coarse[4:],
            lambda level, _: 0.93 * math.exp(0.3 * level),
            centre=None,
            bits=5,
        ),
        Measure(
            "range",
            f"atr({{lookback}}) / atr({min(240, longest)})",
            "the {lookback}-bar average range",
            [each for each in (1, 4, 8, 14, 24, 48) if each <= longest // 2],
            lambda level, window: math.exp(level * (0.12 + 0.4 / math.sqrt(window))),
            centre=None,
            weight=2,
            bits=4,
        ),
        Measure(
            "efficiency",
            "efficiency(close, {lookback}) * sqrt({lookback})",
            "the straightness of the last {lookback} bars",
            coarse[3:],
            lambda level, _: 0.9 * math.exp(0.6 * level),
            centre=None,
        ),
    ]
    if has_volume:
        found += [
            Measure(
                "volume",
                f"sma(volume, {{lookback}}) / sma(volume, {min(100, longest)})",
                "{lookback}-bar volume",
                coarse[:4],
                lambda level, window: 0.9 * math.exp(level * (0.3 + 0.4 / math.sqrt(window))),
                centre=None,
                weight=2,
                bits=5,
            ),
            Measure(
                "surge",
                f"sum(sign(change(close, 1)) * volume, {{lookback}}) / (sma(volume, {week}) * sqrt({{lookback}}))",
                "the volume of {lookback} bars, signed by their direction,",
                coarse[:6],
                lambda level, _: 1.3 * level,
            ),
            Measure(
                "flow",
                "correlation(roc(close, 1), volume, {lookback}) * sqrt({lookback})",
                "the share of {lookback}-bar volume on rising bars",
                coarse[3:],
                lambda level, _: 1.4 * level,
                bits=9,
            ),
        ]
    return [each for each in found if each.windows]


def breakouts(longest: int) -> Iterator[list[Clause]]:
    """The close passes a window's highs or its closes, or only the high passes and the close falls back."""
    top, bottom = "lag(highest(high, {lookback}), 1)", "lag(lowest(low, {lookback}), 1)"
    new = ("the price makes a new {lookback}-bar high", "the price makes a new {lookback}-bar low")
    kinds = {
        "breakout": ([Comparison("close", ">", top)], [Comparison("close", "<", bottom)], new),
        "record": (
            [Comparison("close", ">", "lag(highest(close, {lookback}), 1)")],
            [Comparison("close", "<", "lag(lowest(close, {lookback}), 1)")],
            new,
        ),
        "rejection": (
            [Comparison("high", ">", top), Comparison("close", "<", top)],
            [Comparison("low", "<", bottom), Comparison("close", ">", bottom)],
            (f"{new[0]} and closes back under it", f"{new[1]} and closes back over it"),
        ),
    }

    windows = [each for each in WINDOWS[3:] if each <= longest]
    for name, (up, down, words) in kinds.items():
        yield ladder(partial(_of_window, f"{name}>", 6, up, down, words), windows)
        yield ladder(partial(_of_window, f"{name}<", 6, down, up, words[::-1]), windows)


def steers(longest: int) -> Iterator[list[Clause]]:
    """The bare direction of the last few bars. It gives a side to a filter, such as a surge of volume."""
    words = (
        "the price is above that of {lookback} bars ago",
        "the price is below that of {lookback} bars ago",
    )
    up, down = ([Comparison("close", each, "lag(close, {lookback})")] for each in "><")
    windows = [each for each in (1, 2, 3, 4, 5, 7, 10, 14, 24, 72) if each <= longest]
    yield ladder(partial(_of_window, "steer>", 3, up, down, words), windows)
    yield ladder(partial(_of_window, "steer<", 3, down, up, words[::-1]), windows)


def _of_window(
    family: str,
    bits: int,
    long: list[Comparison],
    short: list[Comparison],
    words: tuple[str, str],
    window: int,
) -> Clause:
    return Clause(
        family, CONDITION, bits, {"lookback": window}, common=bits < 6, long=long, short=short, words=words
    )


def calendar(name: str, period: int, lengths: Sequence[int]) -> list[Clause]:
    """Runs of consecutive hours or weekdays. Their numbers are labels, so they are not offered for tuning."""

    def make(first: int, length: int) -> Clause:
        last = (first + length - 1) % period
        after, before = Comparison(name, ">", str(first - 1)), Comparison(name, "<", str(last + 1))
        tests = [before] if first == 0 else [after] if last == period - 1 else [after, before]
        words = f"the {name} is {first}" + (f" to {last}" if length > 1 else "") + " UTC"
        joint = "and" if first <= last else "or"
        return Clause(
            f"{name}:{first}-{last}", CONDITION, 6, long=tests, short=tests, joint=joint, words=(words, words)
        )

    return ladder(make, range(period), lengths, wraps=True)
