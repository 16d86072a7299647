"""Conditions with no threshold: new highs and lows, the bare direction, and the calendar."""

from collections.abc import Iterator, Sequence
from functools import partial

from evolution.entries.genes import CONDITION, WINDOWS, Clause, Comparison, Spans, ladder

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def breakouts(spans: Spans) -> Iterator[list[Clause]]:
    """The close passes a window's highs or its closes, or only the high passes and the close falls back."""
    top, bottom = "lag(highest(high, {lookback}), 1)", "lag(lowest(low, {lookback}), 1)"
    new = ("the price is the highest in {lookback}", "the price is the lowest in {lookback}")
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
            (f"{new[0]} but closes back under the old high", f"{new[1]} but closes back over the old low"),
        ),
    }

    windows = spans.rungs(WINDOWS[3:])
    for name, (up, down, words) in kinds.items():
        yield ladder(partial(_of_window, f"{name}>", 6, up, down, words), windows)
        yield ladder(partial(_of_window, f"{name}<", 6, down, up, words[::-1]), windows)


def steers(spans: Spans) -> Iterator[list[Clause]]:
    """The bare direction of the last few bars. It gives a side to a filter, such as a surge of volume."""
    words = (
        "the price is above that of {lookback} ago",
        "the price is below that of {lookback} ago",
    )
    up, down = ([Comparison("close", each, "lag(close, {lookback})")] for each in "><")
    windows = spans.rungs((1, 2, 3, 4, 5, 7, 10, 14, 24, 72))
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
        if name == "hour":
            words = f"the bar opened between {first:02}:00 and {last:02}:59 UTC"
        else:
            words = f"it is {_DAYS[first]}" + (f" to {_DAYS[last]}" if length > 1 else "")
        joint = "and" if first <= last else "or"
        return Clause(
            f"{name}:{first}-{last}", CONDITION, 6, long=tests, short=tests, joint=joint, words=(words, words)
        )

    return ladder(make, range(period), lengths, wraps=True)
