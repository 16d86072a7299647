"""The curves and per-period figures that a report draws from a backtest."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.result import Backtest
from forven_core.strategies.tear_sheet import drawdown

BUCKETS = 800  # about one for each pixel of a chart's width


def thin(values: Floats, buckets: int = BUCKETS) -> Ints:
    """Indices to draw: both ends, and the lowest and highest of each bucket, so no spike is lost."""
    size = -(-len(values) // buckets)
    if size <= 2:
        return np.arange(len(values))
    rows = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts = size * np.arange(len(rows))
    ends = np.array([0, len(values) - 1])
    return np.unique(np.concatenate([ends, starts + rows.argmin(axis=1), starts + rows.argmax(axis=1)]))


def buy_and_hold(backtest: Backtest) -> tuple[Ints, Floats]:
    """Times and the market's growth from 1, at each day's last bar."""
    last_bars = np.searchsorted(backtest.timestamp, backtest.days + DAY_SECONDS) - 1
    return backtest.timestamp[last_bars], backtest.buy_and_hold[last_bars]


def contributions(backtest: Backtest, by_group: bool = False, each_end: int = 12) -> dict[str, float]:
    """What each added to the yearly return, best first. Of many, those in the middle are summed."""
    held, added = backtest.holdings, defaultdict[str, float](float)
    for name, amount in zip(
        held.groups if by_group else held.names, held.contributions.tolist(), strict=True
    ):
        added[name or "No group"] += amount / backtest.years
    ranked = sorted(added.items(), key=lambda pair: -pair[1])
    if len(middle := ranked[each_end:-each_end]) > 1:
        ranked[each_end:-each_end] = [
            (f"{len(middle):,} others, in all", sum(amount for _, amount in middle))
        ]
    return dict(ranked)


@dataclass(frozen=True)
class Period:
    name: str
    first: int
    last: int
    total_return: float
    buy_and_hold_return: float
    max_drawdown: float
    trades: int


def periods(
    backtest: Backtest, sealed_from: int | None, judged: tuple[int, int] | None = None
) -> list[Period]:
    """The open bars, then the sealed ones if the backtest reached them. A trade counts where it opened.

    `judged` bounds the bars that a look counted. They get a row of their own unless they are the sealed ones.
    """
    bars = len(backtest.timestamp)
    seal = bars if sealed_from is None else int(np.searchsorted(backtest.timestamp, sealed_from))
    unsealed = "All bars" if sealed_from is None else "Open bars"
    names = {(0, seal): unsealed, (seal, bars): "Sealed bars"}
    if judged:
        begin, end = np.searchsorted(backtest.timestamp, judged).tolist()
        names.setdefault((begin, end), "Judged at its look")
    found, entries, held = [], backtest.trades.entry_time, backtest.buy_and_hold
    for (begin, end), name in names.items():
        if begin >= end:
            continue
        first, last = int(backtest.timestamp[begin]), int(backtest.timestamp[end - 1])
        start = float(backtest.equity[begin - 1]) if begin else 1.0
        found.append(
            Period(
                name=name,
                first=first,
                last=last,
                total_return=float(backtest.equity[end - 1]) / start - 1 if start else 0.0,
                buy_and_hold_return=float(held[end - 1] / (held[begin - 1] if begin else 1) - 1),
                max_drawdown=float(drawdown(backtest.equity[begin:end], start).max()),
                trades=int(np.count_nonzero((first <= entries) & (entries <= last))),
            )
        )
    return found
