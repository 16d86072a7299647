"""The simple signals that a universe's data allow. Each is a measure over a window, read in one of four ways.

A signal lies between -2 and 2, is usually about 1 in size, and is 0 where it is unknown.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import log2

import numpy as np

from evolution.problem import Problem
from forven_core.clock import DAY_SECONDS
from forven_core.config import Indicator, Regime
from forven_core.errors import ForvenError
from forven_core.markets.instrument import Instrument
from forven_core.markets.timeframe import timeframe_seconds

_DAILY_WINDOWS = (1, 2, 3, 5, 7, 10, 14, 20, 30, 40, 60, 90, 120, 180, 250, 375, 500, 750)
_INTRADAY_WINDOWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 120, 168, 240, 336, 504, 720, 1080, 1440, 2160)
_WEEKLY_WINDOWS = (1, 2, 3, 4, 6, 8, 12, 18, 26, 39, 52, 78, 104, 156)
_UNITS = {60: "minute", 3600: "hour", DAY_SECONDS: "day", 7 * DAY_SECONDS: "week"}
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MAX_COLUMNS = 8
_FEWEST_TO_RANK = 4


class Benchmark(StrEnum):
    """What a member's measure is held against."""

    OWN = "own"  # nothing: the measure is already centred, and about 1 in size
    ACROSS = "relative"  # the other members', by rank
    IN_GROUP = "in_group"  # those of its own group, by rank
    OF_GROUP = "group"  # as the first, but it is the mean of its group's


@dataclass(frozen=True)
class Timescale:
    """Windows, in bars, that suit the timeframe and the length of the history."""

    bar_seconds: int
    days_per_year: float
    day: float  # of trading, which may be less than 24 hours
    windows: Sequence[int]
    risk: int  # over which a member's volatility is measured
    year: int  # or the longest window, if that is less

    @classmethod
    def of(cls, problem: Problem) -> "Timescale":
        longest = max(problem.markets, key=lambda market: len(market.bars))
        seconds, count = longest.bar_seconds, len(longest.bars)
        ladder, risk, year = (
            (_INTRADAY_WINDOWS, 240, 2160)
            if seconds < DAY_SECONDS
            else (_DAILY_WINDOWS, 60, 250)
            if seconds < 5 * DAY_SECONDS
            else (_WEEKLY_WINDOWS, 26, 52)
        )
        windows = [each for each in ladder if each <= max(10, count // 6)]
        each_day = np.unique(longest.bars.timestamp // DAY_SECONDS, return_counts=True)[1]
        day = float(np.median(each_day)) if seconds < DAY_SECONDS else DAY_SECONDS / seconds
        risk, year = min(risk, windows[-1]), min(year, windows[-1])
        return cls(seconds, longest.days_per_year, day, windows, risk, year)

    @property
    def unit(self) -> str:
        return _UNITS.get(self.bar_seconds, "bar")

    @property
    def delays(self) -> list[int]:
        return [each for each in self.windows if each <= self.risk]

    @property
    def risk_expression(self) -> str:
        """The floor keeps a price that has stood still from drawing a huge position."""
        return f"max(volatility({self.risk}), 0.3 * average(volatility({self.risk})))"

    def sparse(self, least: int = 1, most: int | None = None) -> list[int]:
        """Windows about four times apart."""
        return [each for each in self.windows if least <= each <= (most or self.year)][::-1][::4][::-1]


@dataclass(frozen=True)
class MemberMeasure:
    """`expression` and `words` have a hole `{n}` for the window, and the expression may read `risk`."""

    key: str
    names: tuple[str, str]  # of a term that buys where it is high, and of one that sells there
    indicators: Sequence[Indicator]  # by which a thesis asks for it
    expression: str
    words: str
    windows: Sequence[int] = (0,)
    views: Sequence[Benchmark] = (Benchmark.OWN, Benchmark.ACROSS)
    weight: float = 1  # of each view, in the prior
    reads_others: bool = False


@dataclass(frozen=True)
class Signal:
    family: str  # its measure and view
    window: int
    names: tuple[str, str]
    expression: str
    words: str
    bits: float  # minus the log of its share of the prior


def simple_signals(problem: Problem, scale: Timescale, most: int) -> list[Signal]:
    """Where there is room for only `most`, the likeliest are kept, and windows are thinned before measures go."""
    markets, thesis = problem.markets, problem.thesis
    groups = Counter(market.terms.group for market in markets)
    views = {Benchmark.OWN, Benchmark.ACROSS}
    if len(groups) > 1 and len(markets) >= _FEWEST_TO_RANK * len(groups):
        views |= {Benchmark.IN_GROUP, Benchmark.OF_GROUP}
    shortest = timeframe_seconds(thesis.timeframe) / scale.bar_seconds if thesis.timeframe else 0
    # Futures close hours apart, and one's next session may open before another's has closed.
    overlapping = scale.bar_seconds >= DAY_SECONDS and any(
        market.instrument is Instrument.FUTURE and not market.closes_only for market in markets
    )

    ranked = []
    for measure in (
        *_price_measures(problem, scale),
        *_data_measures(problem, scale),
        *_times(problem, scale),
    ):
        if thesis.indicators and not set(thesis.indicators) & set(measure.indicators):
            continue
        windows = [each for each in measure.windows if not each or each >= shortest]
        for view in (each for each in measure.views if each in views):
            for place, window in enumerate(_coarse_to_fine(windows), start=1):
                signal = _signal(measure, view, window, scale, overlapping)
                ranked.append((place / measure.weight, measure.weight, signal))
    if not ranked:
        raise ForvenError(
            f"Nothing that the thesis allows can be measured on {', '.join(problem.names)}. "
            "Name other indicators, a shorter timeframe, or the inputs that they need."
        )
    kept = [each[1:] for each in sorted(ranked, key=lambda each: each[0])[:most]]
    sizes = Counter(signal.family for _, signal in kept)
    total = sum(weight / sizes[signal.family] for weight, signal in kept)
    signals = [replace(signal, bits=log2(total * sizes[signal.family] / weight)) for weight, signal in kept]
    return sorted(signals, key=lambda signal: (signal.family, signal.window))


def regime_condition(regime: Regime, scale: Timescale) -> str:
    recent, usual = scale.risk // 3, scale.year
    straightness = f"efficiency(close, {recent}) * sqrt({recent})"
    return {
        Regime.TRENDING: f"{straightness} > 1",
        Regime.RANGING: f"{straightness} < 1",
        Regime.VOLATILE: f"volatility({recent}) > volatility({usual})",
        Regime.CALM: f"volatility({recent}) < volatility({usual})",
        Regime.RISING: f"close > sma(close, {usual})",
        Regime.FALLING: f"close < sma(close, {usual})",
    }[regime]


def _coarse_to_fine(windows: Sequence[int]) -> list[int]:
    """In an order of which any beginning is spread evenly over the ladder."""
    left, order = list(range(len(windows))), [-2, len(windows) + 1]
    while left:
        order.append(max(left, key=lambda place: min(abs(place - taken) for taken in order)))
        left.remove(order[-1])
    return [windows[place] for place in order[2:]]


def _signal(
    measure: MemberMeasure, view: Benchmark, window: int, scale: Timescale, overlapping: bool
) -> Signal:
    value = measure.expression.format(n=window)
    words = measure.words.format(n=f"{window}-{scale.unit}")
    expression, words = {
        Benchmark.OWN: (f"clip({value}, -2, 2)", words),
        Benchmark.ACROSS: (f"4 * (cross_rank({value}) - 0.5)", f"the rank among all members of {words}"),
        Benchmark.IN_GROUP: (
            f"4 * (cross_rank({value}, by_group=True) - 0.5)",
            f"the rank within its group of {words}",
        ),
        Benchmark.OF_GROUP: (
            f"clip(1.5 * cross_mean({value}, by_group=True), -2, 2)",
            words.replace("its", "its group's mean", 1),
        ),
    }[view]
    if overlapping and (view is not Benchmark.OWN or measure.reads_others):
        expression, words = f"lag({expression}, 1)", f"{words} (as it was 1 {scale.unit} before)"
    high, low = (name if view is Benchmark.OWN else f"{view}_{name}" for name in measure.names)
    return Signal(f"{measure.key}/{view}", window, (high, low), f"or_else({expression}, 0)", words, 0)


def _price_measures(problem: Problem, scale: Timescale) -> Iterator[MemberMeasure]:
    markets, windows, year, sparse = problem.markets, scale.windows, scale.year, scale.sparse
    own, across = [Benchmark.OWN], [Benchmark.ACROSS]
    move, step = "roc(close, {n}) / (risk * sqrt({n}))", "roc(close, 1)"
    moves: list[Indicator] = ["move", "rsi", "trend", "higher"]
    returns = MemberMeasure(
        "move", ("trend", "reversal"), moves, move, "its {n} risk-adjusted return", windows
    )
    yield replace(returns, weight=6)
    yield replace(returns, views=[Benchmark.IN_GROUP], weight=3)
    yield replace(returns, views=[Benchmark.OF_GROUP], windows=windows[::2], weight=2)
    yield MemberMeasure(
        "basket",
        ("basket_trend", "basket_reversal"),
        ["leader"],
        f"2 * cross_mean({move})",
        "all members' mean {n} return",
        windows[::2],
        own,
        1.5,
        reads_others=True,
    )
    yield MemberMeasure(
        "stretch",
        ("above_average", "below_average"),
        ["zscore"],
        "0.8 * zscore(close, {n})",
        "its price against its {n} average",
        sparse(5),
    )
    yield MemberMeasure(
        "place",
        ("breakout", "pullback"),
        ["stochastic", "breakout", "record", "rejection", "swing"],
        "(stochastic({n}) - 50) / 25",
        "its place in its {n} range",
        windows[3::2],
    )
    yield MemberMeasure(
        "streak",
        ("steady_rise", "steady_fall"),
        ["streak"],
        "sum(sign(change(close, 1)), {n}) / sqrt({n})",
        "its {n} count of rising closes",
        sparse(3),
        weight=0.5,
    )
    yield MemberMeasure(
        "skew",
        ("positive_skew", "negative_skew"),
        ["skew"],
        f"sma(zscore({step}, {scale.risk}) ** 3, {{n}}) * sqrt({{n}}) / 8",
        "the {n} skew of its returns",
        [each for each in windows if 14 <= each <= year][::-2],
    )
    yield MemberMeasure(
        "turbulence",
        ("turbulence", "calm"),
        ["volatility", "range", "width"],
        f"zscore(log(sma(abs({step}), {{n}}) / risk + 0.1), {year})",
        "its {n} volatility against its usual one",
        sparse(1, scale.risk // 3),
    )
    yield MemberMeasure(
        "volatility",
        ("high_volatility", "low_volatility"),
        ["volatility"],
        "volatility({n})",
        "its {n} volatility",
        sparse(10),
        across,
    )
    yield MemberMeasure(
        "regime",
        ("rising_volatility", "falling_volatility"),
        ["volatility"],
        f"4 * log(volatility({{n}}) / volatility({year}))",
        "its {n} volatility against that of a longer past",
        sparse(5, min(scale.risk, year // 2)),
    )
    yield MemberMeasure(
        "efficiency",
        ("straight_path", "choppy_path"),
        ["efficiency", "persistence"],
        "1.3 * (efficiency(close, {n}) * sqrt({n}) - 1)",
        "the straightness of its {n} path",
        sparse(10),
        own,
        0.5,
    )
    yield MemberMeasure(
        "beta",
        ("high_beta", "low_beta"),
        ["leader"],
        f"beta({step}, cross_mean({step}), {{n}})",
        "its {n} beta to all members",
        sparse(40),
        across,
    )
    yield from _seasons(scale, max(len(market.bars) for market in markets))
    if 2 * sum(bool((market.bars.high > market.bars.low).any()) for market in markets) > len(markets):
        yield MemberMeasure(
            "wicks",
            ("strong_closes", "weak_closes"),
            ["wicks"],
            "sum(2 * close - high - low, {n}) / (close * risk * sqrt({n}))",
            "the {n} sum of how near its highs it closed",
            sparse(1, scale.risk),
            weight=0.5,
        )
    gapped = (not each.closes_only and (each.bars.open[1:] != each.bars.close[:-1]).any() for each in markets)
    if 2 * sum(map(bool, gapped)) > len(markets):
        yield MemberMeasure(
            "gaps",
            ("gap_trend", "gap_reversal"),
            ["gaps"],
            "2 * sum(open / lag(close, 1) - 1, {n}) / (risk * sqrt({n}))",
            "its {n} return from closes to the next opens",
            sparse(),
            weight=0.5,
        )


def _seasons(scale: Timescale, bars: int) -> Iterator[MemberMeasure]:
    """What followed this point of the day, the week or the year, on the last few times round."""
    day = scale.day
    year = day * (scale.days_per_year if day >= 1 else 365.25)
    week = day * (5 if scale.days_per_year < 300 else 7)
    for name, length, span, times in (
        ("day", round(day), 1, 10),
        ("week", round(week), 1, 8),
        ("year", round(year), round(year / 12), 3),
    ):
        times = min(times, bars // 4 // max(length, 1))
        if length >= 4 and times and span:
            past = " + ".join(
                f"or_else(lag(roc(close, {span}), {length * turn - span}), 0)" for turn in range(1, times + 1)
            )
            yield MemberMeasure(
                f"season_{name}",
                (f"time_of_{name}", f"against_time_of_{name}"),
                ["hour", "weekday"],
                f"({past}) / (risk * sqrt({span * times}))",
                f"its return at this time of the last {times} {name}s",
                weight=0.5,
            )


def _data_measures(problem: Problem, scale: Timescale) -> Iterator[MemberMeasure]:
    markets, year, sparse = problem.markets, scale.year, scale.sparse
    if 2 * sum(bool(market.bars.volume.any()) for market in markets) > len(markets):
        yield MemberMeasure(
            "volume",
            ("high_volume", "low_volume"),
            ["volume"],
            f"zscore(log(sma(volume * close, {{n}})), {year})",
            "its {n} traded value against its usual one",
            sparse(1, scale.risk),
        )
        yield MemberMeasure(
            "surge",
            ("volume_trend", "volume_reversal"),
            ["surge", "flow"],
            f"sum(sign(change(close, 1)) * volume, {{n}}) / (sma(volume, {scale.risk}) * sqrt({{n}}))",
            "its {n} net volume on rising bars",
            sparse(),
        )
        yield MemberMeasure(
            "size",
            ("heavily_traded", "thinly_traded"),
            ["volume"],
            "sma(volume * close, {n})",
            "its {n} traded value",
            [scale.risk],
            [Benchmark.ACROSS],
            0.5,
        )
    columns = Counter(
        name for market in markets for name, column in market.columns.items() if len(column.time)
    )
    for name in sorted(columns, key=lambda name: (-columns[name], name))[:_MAX_COLUMNS]:
        yield from _of_values(f"column({name!r})", name, f"its {name}", "series", scale, own=True)
    if any(market.funding is not None and len(market.funding.time) for market in markets):
        yield from _of_values("funding", "funding", "its funding rate", "funding", scale, own=True)
    for name in problem.series:
        yield from _of_values(f"series({name!r})", name, name, "series", scale, own=False)
    for name in problem.others:
        price, said, stem = _template(f"other({name!r})"), _template(name), _identifier(name)
        yield MemberMeasure(
            _key(price),
            (f"follows_{stem}", f"against_{stem}"),
            ["leader"],
            f"roc({price}, {{n}}) / (std(roc({price}, 1), {scale.risk}) * sqrt({{n}}))",
            f"{said}'s {{n}} return",
            scale.windows[::3],
            [Benchmark.OWN],
            3,
            reads_others=True,
        )
        yield MemberMeasure(
            f"spread_{_key(price)}",
            (f"ahead_of_{stem}", f"behind_{stem}"),
            ["spread"],
            f"0.8 * zscore(log(close / {price}), {{n}})",
            f"its ratio to {said} against that ratio's {{n}} average",
            sparse(5),
            [Benchmark.OWN],
            3,
            reads_others=True,
        )


def _of_values(
    value: str, name: str, words: str, indicator: Indicator, scale: Timescale, own: bool
) -> Iterator[MemberMeasure]:
    """Numbers in unknown units. Unless they are each member's `own`, there is nothing to rank."""
    key, stem, value, words = _key(value), _identifier(name), _template(value), _template(words)
    views = [Benchmark.OWN, Benchmark.ACROSS] if own else [Benchmark.OWN]
    level = MemberMeasure(key, (f"high_{stem}", f"low_{stem}"), [indicator], value, words, weight=3)
    if own:
        size = f"sqrt(average({value} * {value}))"
        yield replace(
            level,
            expression=f"{value} / {size}",
            words=f"{words} over that number's usual size",
            views=[Benchmark.OWN],
        )
        yield replace(level, views=[Benchmark.ACROSS], weight=2)
        yield replace(
            level,
            key=f"{key}_for_risk",
            expression=f"{value} / risk",
            words=f"{words} over its volatility",
            views=[Benchmark.ACROSS, Benchmark.IN_GROUP],
            weight=2,
        )
    yield MemberMeasure(
        f"{key}_change",
        (f"rising_{stem}", f"falling_{stem}"),
        [indicator],
        f"0.8 * zscore({value}, {{n}})",
        f"{words} against its {{n}} average",
        scale.sparse(5),
        views,
        1.5 if own else 4,
    )


def _times(problem: Problem, scale: Timescale) -> Iterator[MemberMeasure]:
    """Conditions that are the same for every member. They are 2 while they hold, and a little under 0 otherwise."""

    def during(key: str, indicator: Indicator, condition: str, words: str, weight: float) -> MemberMeasure:
        expression = f"2.5 * ({condition}) - 0.5"
        words = f"a flag for {words}"
        return MemberMeasure(
            key, (key, f"not_{key}"), [indicator], expression, words, views=[Benchmark.OWN], weight=weight
        )

    stamps = max((market.bars.timestamp for market in problem.markets), key=len)
    if scale.bar_seconds <= DAY_SECONDS:
        for number in np.unique((stamps // DAY_SECONDS + 3) % 7).tolist():
            name = _WEEKDAYS[number]
            yield during(name.lower(), "weekday", f"weekday == {number}", f"{name}'s bars", 0.2)
    if scale.bar_seconds < DAY_SECONDS:
        for first in np.unique(stamps % DAY_SECONDS // 14_400 * 4).tolist():
            words = f"{first}:00 to {first + 4}:00 UTC"
            yield during(f"hours_from_{first}", "hour", f"{first} <= hour < {first + 4}", words, 0.3)
    for number, name in enumerate(problem.calendars):
        for function, side in (("hours_until", "before"), ("hours_since", "after")):
            for hours in (24, 120):
                condition, words = f"{function}({name!r}) <= {hours}", f"the {hours} hours {side} {name}"
                key = f"{side}_event_{number + 1}_{hours}h"
                yield during(key, "event", _template(condition), _template(words), 2)


def _template(text: str) -> str:
    """A user's text, safe from `format`."""
    return text.replace("{", "{{").replace("}", "}}")


def _identifier(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:30] or "input"


def _key(expression: str) -> str:
    """Genomes are stored as their genes' names with spaces between."""
    return expression.encode().hex()
