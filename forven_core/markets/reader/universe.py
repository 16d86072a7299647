"""What is settled for all of a source's markets together: their timeframe, their calendar, and what is left out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from forven_core.errors import DataError
from forven_core.markets.bars import Ints, Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.reader.pieces import Piece
from forven_core.markets.reader.rows import Tally
from forven_core.markets.schedule import all_dates, infer_bar_seconds, infer_days_per_year
from forven_core.markets.timeframe import timeframe_label
from forven_core.text import listed

_FEW_ROWS = 10
_MOST_BAD_ROWS = 0.1  # of all. More is a misread file.
_FEW_DOUBTS, _MOST_DOUBTS = 3, 0.05  # members, and their share. More is a file of unadjusted prices.
_BARS_TO_TELL = 20
_NAMED = 20


def _stamps(pieces: Sequence[Piece]) -> Ints:
    return all_dates(
        time if (np.diff(time) > 0).all() else np.unique(time) for time in (each.part.time for each in pieces)
    )


def shared_bar_seconds(markets: Iterable[Sequence[Piece]]) -> int | None:
    """The length that most of the bars have, so that a thinly traded member is not taken for a slower one."""
    votes: Counter[int] = Counter()
    for stamps in map(_stamps, markets):
        if len(stamps) > 1:
            votes[infer_bar_seconds(stamps)] += len(stamps)
    return votes.most_common(1)[0][0] if votes else None


def refuse_longer_bars(market: Market) -> None:
    """A day's bar that was taken for its first hour's would show that hour the rest of the day."""
    times = market.bars.timestamp
    if (
        len(times) >= _BARS_TO_TELL
        and not market.closes_only
        and np.diff(times).min() > 1.5 * market.bar_seconds
    ):
        own, shared = map(timeframe_label, (infer_bar_seconds(times), market.bar_seconds))
        raise DataError(f"It has {own} bars, and the others {shared}. Import it under a name of its own.")


def on_one_calendar(markets: Sequence[Market]) -> list[Market]:
    if markets[0].instrument is Instrument.BINARY:
        return list(markets)
    days = infer_days_per_year(all_dates(each.bars.timestamp for each in markets), markets[0].bar_seconds)
    return [replace(each, days_per_year=days) for each in markets]


def refuse_many_bad_rows(markets: Sequence[Market], tally: Tally) -> None:
    rows = tally.dropped_rows + sum(len(each.bars) for each in markets)
    if tally.dropped_rows > max(_FEW_ROWS, _MOST_BAD_ROWS * rows):
        raise DataError(
            f"{tally.faults[0]}. Of {rows:,} rows, {tally.dropped_rows:,} are bad. "
            "Check which column is which, or pass --drop-bad-rows."
        )


def refuse_many_doubts(markets: Sequence[Market], doubts: Mapping[str, DataError]) -> None:
    """Shares split after they have risen, so a universe that went on without them would be a biased one."""
    if len(doubts) > max(_FEW_DOUBTS, _MOST_DOUBTS * len(markets)):
        raise DataError(
            f"{len(doubts):,} of the {len(markets):,} members have a jump in doubt, so the prices may not be "
            f"adjusted for splits. {next(iter(doubts.values()))}"
        )


def note_left_out(refused: Mapping[str, DataError], tallies: Mapping[str, Tally], tally: Tally) -> None:
    for name, error in list(refused.items())[:_NAMED]:
        tally.note(f"Left out {name}. {error}")
    if more := list(refused)[_NAMED:]:
        tally.note(f"Also left out {listed(more, len(more))}. Import one with --select to see why.")
    counts = Counter({name: own.dropped_rows for name, own in tallies.items() if own.dropped_rows})
    if counts:
        members = listed([f"{name} ({count:,})" for name, count in counts.most_common()], _NAMED)
        tally.note(f"The bad rows were of {members}.")
