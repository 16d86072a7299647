"""Settles the jumps in a source's prices, naming the row of any that it cannot."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from forven_core.errors import DataError
from forven_core.markets.bars import Market
from forven_core.markets.jumps import KEEP_ADVICE, JumpInDoubtError, describe_jump, settled, stray_runs
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import KeptRows, Tally

_STRAY_ADVICE = f"If the rows are wrong until then, fix them or pass --drop-bad-rows. {KEEP_ADVICE}"
_FAULTS_LISTED = 10


def with_jumps_settled(
    market: Market,
    parts: Sequence[KeptRows],
    options: Options,
    tally: Tally,
    doubts: dict[str, DataError] | None,
    *,
    leave_doubts: bool,
) -> Market:
    """With `leave_doubts`, a jump in doubt is left to the store, which may have settled it before.

    With `doubts`, it is put there, and the market ends before it.
    """
    place, times = partial(_place, parts), market.bars.timestamp
    if options.jumps is None and (runs := stray_runs(market)):
        faults = [
            f"{place(times[run.start])}: {describe_jump(market, run.start)}, and is back at "
            f"{market.bars.open[run.stop]:.12g} in {place(times[run.stop])}"
            for run in runs[:_FAULTS_LISTED]
        ]
        strays = [row for run in runs for row in run]
        tally.drop(len(strays), faults, options, _STRAY_ADVICE)
        market = replace(market, bars=market.bars[np.delete(np.arange(len(times)), strays)])
    try:
        return settled(market, options.jumps, place)
    except JumpInDoubtError as error:
        if leave_doubts:
            return market
        if doubts is None or market.count_closed(error.time) < 2:
            raise
        doubts[market.name] = error
        return settled(market.before(error.time), None, place)


def _place(parts: Sequence[KeptRows], opened: int) -> str:
    """The earliest row of the bar that opened then."""
    part = min(parts, key=lambda part: part.time.min(where=part.time >= opened, initial=2**62))
    at = np.where(part.time >= opened, part.time, 2**62).argmin()
    return f"{part.table.label} row {part.number(int(at))}"
