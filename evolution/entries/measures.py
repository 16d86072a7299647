"""Conditions that compare a number with a threshold.

Thresholds are in a measure's own typical spread, so none depends on the level of prices or of volatility.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from evolution.entries.genes import (
    COARSE_WINDOWS,
    CONDITION,
    FILTER_LEVELS,
    LEVELS,
    WINDOWS,
    Clause,
    Comparison,
    Spans,
    compiled,
    ladder,
    literal,
    plain,
)
from evolution.problem import Problem
from forven_core.clock import DAY_SECONDS
from forven_core.strategies.code import Input


@dataclass(frozen=True)
class Measure:
    """A number per bar that is compared with a threshold.

    A measure with a `centre` points a direction, and mirrors about it for the short side. One without is a
    filter, the same for both sides.
    """

    name: str
    expression: str
    words: str  # with {how} for "far above" and the like
    windows: Sequence[int]
    threshold: Callable[[float, int], float]  # from a level in deviations, and the window
    centre: int | None = 0
    weight: float = 1  # how often it is drawn
    bits: int = 8
    unit: str = "bar"
    mirror: tuple[str, str] | None = None  # the expression and words for below the centre, where they differ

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
            signed = -level if self.centre is None and operator == "<" else level
            values = {"lookback": window, "threshold": float(f"{self.threshold(signed, window):.3g}")}
            clause = self._clause(operator, values, releases[window])
            clause.common = common
            clause.words = self._words(clause.long[0], level), self._words(clause.short[0], level)
            return clause

        return ladder(make, self.windows, levels)

    def _release(self, operator: str, window: int) -> Clause | None:
        return (
            None
            if self.centre is None or self.mirror
            else self._clause(_OPPOSITE[operator], {"lookback": window}, None)
        )

    def _clause(self, operator: str, values: Mapping[str, float], release: Clause | None) -> Clause:
        operators = (operator, operator if self.centre is None else _OPPOSITE[operator])
        long, short = (
            [Comparison(self._facing(each)[0], each, self._bound(each, values))] for each in operators
        )
        family = self.name + operator
        return Clause(
            family, CONDITION, self.bits, values, long=long, short=short, release=release, unit=self.unit
        )

    def _words(self, comparison: Comparison, level: float) -> str:
        side, other = ("above", "below") if comparison.operator == ">" else ("below", "above")
        return self._facing(comparison.operator)[1].replace(
            "{how}", f"not far {other}" if level < 0 else side if level < 1 else f"far {side}"
        )

    def _facing(self, operator: str) -> tuple[str, str]:
        return self.mirror if self.mirror and operator == "<" else (self.expression, self.words)

    def _bound(self, operator: str, values: Mapping[str, float]) -> str:
        if "threshold" not in values:
            return str(self.centre)
        if self.centre:
            return f"{self.centre} {'+' if operator == '>' else '-'} {{threshold}}"
        return "-{threshold}" if self.centre == 0 and operator == "<" else "{threshold}"


_OPPOSITE = {"<": ">", ">": "<"}


def measures(spans: Spans, has_volume: bool) -> list[Measure]:
    week, month, windows = spans.basis(168), spans.basis(720), spans.rungs(WINDOWS)
    coarse = [each for each in spans.rungs(COARSE_WINDOWS) if each <= month // 2]
    usual = f"average(volatility({week}))"  # so that a threshold is a nearly fixed percentage
    found = [
        Measure(
            "move",
            f"move({{lookback}}, {week})",
            "the price is {how} that of {lookback} ago",
            windows,
            lambda level, _: level,
            weight=4,
            bits=7,
        ),
        Measure(
            "zscore",
            "zscore(close, {lookback})",
            "the price is {how} its average over {lookback}",
            windows[4:],
            lambda level, _: 1.25 * level,
            weight=2,
            bits=7,
        ),
        Measure(
            "swing",
            f"(close / lowest(close, {{lookback}}) - 1) / ({usual} * sqrt({{lookback}}))",
            "the price is {how} its low of {lookback}",
            windows[2:-2],
            lambda level, _: 0.6 + 0.7 * level if level > 0 else 0.6 * math.exp(level),
            weight=1.5,
            mirror=(
                f"(close / highest(close, {{lookback}}) - 1) / ({usual} * sqrt({{lookback}}))",
                "the price is {how} its high of {lookback}",
            ),
        ),
        Measure(
            "rsi",
            "rsi(close, {lookback})",
            "the RSI of {lookback} is {how} 50",
            windows[1:-4],
            lambda level, window: 50 * math.tanh(0.95 * level / math.sqrt(window)),
            centre=50,
        ),
        Measure(
            "stochastic",
            "stochastic({lookback})",
            "the close is {how} the middle of its range over {lookback}",
            coarse,
            lambda level, _: 50 * math.tanh(0.75 * level),
            centre=50,
        ),
        Measure(
            "trend",
            f"macd(close, {{lookback}}, 4 * {{lookback}}) / (atr({week}) * sqrt({{lookback}}))",
            "the average price over {lookback} is {how} a slower average",
            coarse[1:-1],
            lambda level, _: 0.35 * level,
        ),
        Measure(
            "streak",
            "sum(sign(change(close, 1)), {lookback}) / sqrt({lookback})",
            "the share of rising closes over {lookback} is {how} half",
            [each for each in (3, 4, 5, 6, 8, 12, 24) if each <= spans.longest],
            lambda level, _: level - 0.05,
            weight=0.7,
        ),
        Measure(
            "wicks",
            f"sum(min(open, close) + max(open, close) - low - high, {{lookback}}) / (atr({week}) * sqrt({{lookback}}))",
            "the length of the lower wicks over {lookback} is {how} that of the upper",
            coarse[:5],
            lambda level, _: 0.4 * level,
            weight=0.7,
        ),
        Measure(
            "volatility",
            f"volatility({{lookback}}) / volatility({month})",
            "volatility over {lookback} is {how} normal",
            coarse[4:],
            lambda level, _: 0.93 * math.exp(0.3 * level),
            centre=None,
            bits=5,
        ),
        Measure(
            "range",
            f"atr({{lookback}}) / atr({spans.basis(240)})",
            "the bars' range over {lookback} is {how} normal",
            [each for each in (1, 4, 8, 14, 24, 48) if each <= spans.basis(240) // 2],
            lambda level, window: math.exp(level * (0.12 + 0.4 / math.sqrt(window))),
            centre=None,
            weight=2,
            bits=4,
        ),
        Measure(
            "efficiency",
            "efficiency(close, {lookback}) * sqrt({lookback})",
            "the straightness of the path over {lookback} is {how} normal",
            coarse[3:],
            lambda level, _: 0.9 * math.exp(0.6 * level),
            centre=None,
        ),
        Measure(
            "gaps",
            f"sum(open - lag(close, 1), {{lookback}}) / (atr({week}) * sqrt({{lookback}}))",
            "the sum of the opening gaps over {lookback} is {how} zero",
            coarse[:3],
            lambda level, _: 0.35 * level,
            weight=0.3,
        ),
        Measure(
            "skew",
            f"(highest(roc(close, 1), {{lookback}}) + lowest(roc(close, 1), {{lookback}})) / volatility({week})",
            "the size of the largest rise over {lookback} is {how} that of the largest fall",
            coarse[3:7],
            lambda level, _: 1.1 * level,
            weight=0.3,
            bits=9,
        ),
        Measure(
            "width",
            "(highest(high, {lookback}) - lowest(low, {lookback}))"
            f" / (atr({spans.basis(240)}) * sqrt({{lookback}}))",
            "the distance from high to low over {lookback} is {how} normal",
            coarse[2:6],
            lambda level, _: math.exp(0.38 * level),
            centre=None,
            weight=0.5,
            bits=6,
        ),
        Measure(
            "persistence",
            "correlation(roc(close, 1), lag(roc(close, 1), 1), {lookback}) * sqrt({lookback})",
            "the autocorrelation of returns over {lookback} is {how} zero",
            coarse[4:7],
            lambda level, _: level - 0.1,
            centre=None,
            weight=0.3,
            bits=7,
        ),
    ]
    if has_volume:
        found += [
            Measure(
                "volume",
                f"sma(volume, {{lookback}}) / sma(volume, {spans.basis(100)})",
                "volume over {lookback} is {how} normal",
                coarse[:4],
                lambda level, window: 0.9 * math.exp(level * (0.3 + 0.4 / math.sqrt(window))),
                centre=None,
                weight=2,
                bits=5,
            ),
            Measure(
                "surge",
                f"sum(sign(change(close, 1)) * volume, {{lookback}}) / (sma(volume, {week}) * sqrt({{lookback}}))",
                "the volume of rising bars over {lookback} is {how} that of falling ones",
                coarse[:6],
                lambda level, _: 1.3 * level,
            ),
            Measure(
                "flow",
                "correlation(roc(close, 1), volume, {lookback}) * sqrt({lookback})",
                "the correlation of volume with returns over {lookback} is {how} zero",
                coarse[3:],
                lambda level, _: 1.4 * level,
                bits=9,
            ),
        ]
    return [each for each in found if each.windows]


_EVENT_HOURS = (2, 4, 8, 12, 24, 48, 72, 120, 240)


def outside_measures(problem: Problem, spans: Spans) -> Iterator[Measure]:
    markets = problem.markets
    bar_seconds = max(market.bar_seconds for market in markets)
    windows = spans.rungs((*COARSE_WINDOWS, 720))
    # Slow series change less than once a bar, so their windows must span several values.
    slow = [each for each in windows if each * bar_seconds >= 4 * DAY_SECONDS and each > 3]

    def standardised(family: str, expression: str, words: str, windows: list[int], weight: int) -> Measure:
        text = f"zscore({expression}, {{lookback}})"
        words = f"{words} is {{how}} its average over {{lookback}}"
        return Measure(family, text, words, windows, lambda level, _: 1.25 * level, weight=weight, bits=7)

    label, seconds, unit = (
        ("1d", DAY_SECONDS, "day") if bar_seconds < DAY_SECONDS else ("1w", 7 * DAY_SECONDS, "week")
    )
    if all(seconds > market.bar_seconds and not seconds % market.bar_seconds for market in markets):
        yield Measure(
            "higher",
            f"higher('{label}', zscore(close, {{lookback}}))",
            f"the last {unit}'s close is {{how}} its average over {{lookback}}",
            [each for each in (10, 25, 60) if each * seconds <= spans.longest * bar_seconds],
            lambda level, _: 1.25 * level,
            weight=0.3,
            bits=9,
            unit=unit,
        )
    if all(market.funding is not None and len(market.funding.time) for market in markets):
        yield standardised("funding", "funding", "funding", slow, 2)
    for number, name in enumerate(problem.others):
        price, said = f"other({literal(name)})", plain(name)
        yield standardised(
            f"spread{number}", f"log(close / {price})", f"the price relative to {said}", windows[2:], 4
        )
        yield Measure(
            f"leader{number}",
            f"roc({price}, {{lookback}}) / (std(roc({price}, 1), {spans.basis(168)}) * sqrt({{lookback}}))",
            f"{said} is {{how}} its price of {{lookback}} ago",
            windows[:-2],
            lambda level, _: level,
            weight=3,
            bits=7,
        )
    for number, name in enumerate(problem.series):
        yield standardised(f"series{number}", f"series({literal(name)})", plain(name), slow, 4)


def event_clauses(problem: Problem) -> Iterator[list[Clause]]:
    for number, name in enumerate(problem.calendars):
        for function, words in (("hours_until", "is due within"), ("hours_since", "came in the last")):
            yield _near_event(f"{function}{number}", f"{function}({literal(name)})", f"{plain(name)} {words}")


def _near_event(family: str, expression: str, words: str) -> list[Clause]:
    tests, words = [Comparison(expression, "<", "{hours}")], f"{words} {{hours}}"
    return ladder(
        lambda hours: Clause(
            family, CONDITION, 4, {"hours": hours}, long=tests, short=tests, words=(words, words), unit="hour"
        ),
        _EVENT_HOURS,
    )
