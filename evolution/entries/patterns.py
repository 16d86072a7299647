"""Conditions with no threshold: new highs and lows, the bare direction, and the calendar."""

from collections.abc import Iterator, Sequence
from functools import partial

from evolution.entries.genes import CONDITION, WINDOWS, Clause, Comparison, ladder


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
