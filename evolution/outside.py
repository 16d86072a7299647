"""Clauses that read more than a market's own bars: longer bars, funding, other markets, series and calendars."""

from collections.abc import Iterator

from evolution.genes import CONDITION, Clause, Comparison, literal, plain
from evolution.ground import Ground
from evolution.ladders import COARSE_WINDOWS, ladder
from evolution.measures import Measure
from forven_core.clock import DAY_SECONDS

_EVENT_HOURS = (2, 4, 8, 12, 24, 48, 72, 120, 240)


def outside_measures(ground: Ground, longest: int) -> Iterator[Measure]:
    markets = ground.markets
    bar_seconds = max(market.bar_seconds for market in markets)
    windows = [each for each in (*COARSE_WINDOWS, 720) if each <= longest]
    # Slow series change less than once a bar, so their windows must span several values.
    slow = [each for each in windows if each * bar_seconds >= 4 * DAY_SECONDS and each > 3]

    def standardised(family: str, expression: str, words: str, windows: list[int], weight: int) -> Measure:
        text = f"zscore({expression}, {{lookback}})"
        words = f"{words}, against its {{lookback}}-bar mean,"
        return Measure(family, text, words, windows, lambda level, _: 1.25 * level, weight=weight, bits=7)

    label, seconds, unit = (
        ("1d", DAY_SECONDS, "day") if bar_seconds < DAY_SECONDS else ("1w", 7 * DAY_SECONDS, "week")
    )
    if all(seconds > market.bar_seconds and not seconds % market.bar_seconds for market in markets):
        yield Measure(
            "higher",
            f"higher('{label}', zscore(close, {{lookback}}))",
            f"the last {unit}'s close, against its {{lookback}}-{unit} mean,",
            [each for each in (10, 25, 60) if each * seconds <= longest * bar_seconds],
            lambda level, _: 1.25 * level,
            weight=0.3,
            bits=9,
        )
    if all(market.funding is not None and len(market.funding.time) for market in markets):
        yield standardised("funding", "funding", "funding", slow, 2)
    for number, name in enumerate(ground.others):
        price, said = f"other({literal(name)})", plain(name)
        yield standardised(
            f"spread{number}", f"log(close / {price})", f"the price relative to {said}", windows[2:], 4
        )
        yield Measure(
            f"leader{number}",
            f"roc({price}, {{lookback}}) / (std(roc({price}, 1), {min(168, longest)}) * sqrt({{lookback}}))",
            f"{said}'s {{lookback}}-bar return, against its volatility,",
            windows[:-2],
            lambda level, _: level,
            weight=3,
            bits=7,
        )
    for number, name in enumerate(ground.series):
        yield standardised(f"series{number}", f"series({literal(name)})", plain(name), slow, 4)


def event_clauses(ground: Ground) -> Iterator[list[Clause]]:
    for number, name in enumerate(ground.calendars):
        for function, words in (("hours_until", "is due within"), ("hours_since", "came in the last")):
            yield _near_event(f"{function}{number}", f"{function}({literal(name)})", f"{plain(name)} {words}")


def _near_event(family: str, expression: str, words: str) -> list[Clause]:
    tests, words = [Comparison(expression, "<", "{hours}")], f"{words} {{hours}} hours"
    return ladder(
        lambda hours: Clause(
            family, CONDITION, 4, {"hours": hours}, long=tests, short=tests, words=(words, words)
        ),
        _EVENT_HOURS,
    )
