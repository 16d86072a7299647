"""The closed bars and the funding that a market lacks, gathered a page at a time, and what is still missing."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from forven_core.clock import iso
from forven_core.display import Reporter
from forven_core.exchanges.listing import FUNDING_COLUMNS, SHORTEST_FUNDING_SECONDS, ExchangeListing
from forven_core.markets.bars import COLUMNS, Bars, Floats, Ints, Series
from forven_core.markets.funding import funding_holes
from forven_core.markets.instrument import Instrument
from forven_core.markets.validation import Mask, possible_rows
from forven_core.store.database import explained

GRACE_SECONDS = 5


class Span(NamedTuple):
    """The times from `start` up to, and not including, `end`."""

    start: int
    end: int

    def holds(self, rows: Floats) -> Mask:
        return (rows[:, 0] >= self.start) & (rows[:, 0] < self.end)


async def missing_pages(
    page: Callable[[int], Awaitable[Floats]], held: Ints, span: Span, step: int, page_size: int, spacing: int
) -> AsyncIterator[tuple[Floats, int]]:
    """Each page's rows that lie in `span` and are not `held`, with the time reached.

    `page(since)` gives rows led by their time, at least `step` apart. A short page is not the end, and an
    empty one only says that its own window is empty. `held` is sorted, and nothing is missing between
    two of its times that are `spacing` apart.
    """
    start, end = span
    run_ends = np.append(held[:-1][np.diff(held) > 1.25 * spacing], held[-1:])

    def first_missing(time: int) -> int:
        before = int(np.searchsorted(held, time, side="right")) - 1
        if before < 0:
            return time
        return max(time, int(run_ends[np.searchsorted(run_ends, held[before])]) + step)

    cursor = first_missing(start)
    while cursor < end:
        rows = await page(cursor)
        rows = rows[rows[:, 0] + step > cursor]
        times = rows[:, 0].astype(np.int64)
        # Windows overlap by a step, since exchanges differ on whether the edges count.
        reached = int(times.max()) + step if len(rows) else cursor + max(1, page_size - 1) * step
        nearby = held[np.searchsorted(held, cursor - step) : np.searchsorted(held, reached)]
        cursor = first_missing(reached)
        yield rows[span.holds(rows) & ~np.isin(times, nearby)], min(cursor, end)


class Spool:
    """A file of rows of `width` floats that only grows, so a page costs the same however many came before.

    Adding each page to the market would rewrite its file every time, and would place the seal, which may be
    shared and final, by a fraction of the history.
    """

    def __init__(self, path: Path, width: int) -> None:
        self._path = path
        self._width = width

    def append(self, rows: Floats) -> None:
        if not len(rows):
            return
        with explained(self._path.parent), self._path.open("ab") as file:
            size = file.tell()
            file.truncate(size - size % (self._width * rows.itemsize))  # a row that a crash cut short
            file.write(rows.tobytes())

    def rows(self, span: Span) -> Floats:
        """Those whose time lies in `span`, oldest first and each time once."""
        rows = self._all()
        rows = rows[span.holds(rows)]
        return rows[np.unique(rows[:, 0], return_index=True)[1]]

    def discard(self, span: Span) -> None:
        """Deletes the file, unless it holds rows outside `span` that a wider fetch can still use."""
        if span.holds(self._all()).all():
            self._path.unlink(missing_ok=True)

    def _all(self) -> Floats:
        values = np.fromfile(self._path, np.float64) if self._path.exists() else np.empty(0)
        return values[: len(values) - len(values) % self._width].reshape(-1, self._width)


def closed_before(exchange_time: float, bar_seconds: int) -> int:
    """Bars that open before this have closed, with a moment to spare for counting their last trades."""
    return int(exchange_time) - bar_seconds - GRACE_SECONDS + 1


def as_bars(rows: Floats) -> Bars:
    return Bars(rows[:, 0].astype(np.int64), *(column.copy() for column in rows.T[1:]))


class Download:
    """Pages are kept in files beside `stem` until `discard`, so that another run carries on from them."""

    def __init__(self, listing: ExchangeListing, stem: Path, progress: Reporter) -> None:
        self._listing = listing
        self._progress = progress
        self._bars = Spool(stem.with_suffix(".bars"), len(COLUMNS))
        self._funding = Spool(stem.with_suffix(".funding"), len(FUNDING_COLUMNS))
        self._gathered: list[tuple[Spool, Span]] = []

    async def bars(self, span: Span, stored: Ints) -> tuple[Bars, int]:
        """The bars that open in `span` and are not `stored`, and how many impossible ones were left out."""
        listing, step = self._listing, self._listing.bar_seconds
        held = _held(self._bars, span, stored)
        pages = missing_pages(listing.bars, held, span, step, listing.page_size, step)
        bars = as_bars(await self._gather("bars", pages, self._bars, span, step, stored))
        possible = possible_rows(bars)
        if listing.instrument is Instrument.BINARY:
            possible &= bars.high < 1
        return bars[possible], int((~possible).sum())

    async def funding(self, span: Span, stored: Ints) -> Series:
        """The settlements in `span` that are not `stored`."""
        listing, step = self._listing, SHORTEST_FUNDING_SECONDS
        held = _held(self._funding, span, stored)
        spacing = max(step, int(np.diff(held).min())) if len(held) > 1 else step
        pages = missing_pages(listing.funding, held, span, step, listing.funding_page_size, spacing)
        rows = await self._gather("funding hours", pages, self._funding, span, step, stored)
        times = rows[:, 0].astype(np.int64)
        return Series(times, times, rows[:, 1].copy())

    def discard(self) -> None:
        for spool, span in self._gathered:
            spool.discard(span)

    async def _gather(
        self,
        task: str,
        pages: AsyncIterator[tuple[Floats, int]],
        spool: Spool,
        span: Span,
        step: int,
        stored: Ints,
    ) -> Floats:
        total = len(range(*span, step))
        async for rows, reached in pages:
            spool.append(rows)
            self._progress(task, len(range(span.start, reached, step)), total, f"to {iso(reached)[:10]}")
        self._gathered.append((spool, span))
        rows = spool.rows(span)
        return rows[~np.isin(rows[:, 0], stored, assume_unique=True)]


def _held(spool: Spool, span: Span, stored: Ints) -> Ints:
    return np.sort(np.concatenate([stored, spool.rows(span)[:, 0].astype(np.int64)]), kind="stable")


def missing_funding(times: Ints, covered: Span) -> Iterator[str]:
    starts, ends = (edges.clip(covered.start, covered.end) for edges in funding_holes(times))
    if len(holes := np.flatnonzero(starts < ends)):
        more = f", and in {len(holes) - 1:,} more stretches" if len(holes) > 1 else ""
        first = f"between {iso(int(starts[holes[0]]))} and {iso(int(ends[holes[0]]))}"
        yield f"Funding is missing {first}{more}, so costs there are unknown."


def missing_bars(listing: ExchangeListing, since: int | None, span: Span, times: Ints) -> Iterator[str]:
    """`times` are the opening stamps held in `span`."""
    exchange, step = listing.connection.id, listing.bar_seconds
    if since is not None and times[0] >= since + step:
        yield (
            f"{exchange} sent nothing before {iso(times[0])}: the market is no older, or the exchange "
            "keeps no more bars of this length."
        )
    if times[-1] + step < span.end:
        yield f"{exchange} sent nothing after {iso(times[-1] + step)}."
    if (steps := np.diff(times)).max(initial=0) > 1.25 * step:
        at = int(steps.argmax())
        yield f"The longest gap runs from {iso(times[at] + step)} to {iso(times[at + 1])}. None is filled in."
