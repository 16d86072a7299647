"""The closed bars and the funding that a market lacks, gathered from one listing."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path

import numpy as np

from forven_core.clock import iso
from forven_core.exchanges.listing import FUNDING_COLUMNS, SHORTEST_FUNDING_SECONDS, ExchangeListing
from forven_core.exchanges.paging import Span, missing_pages
from forven_core.exchanges.spool import Spool
from forven_core.markets.bars import COLUMNS, Bars, Floats, Ints, Series
from forven_core.markets.instrument import Instrument
from forven_core.markets.validation import possible_rows

GRACE_SECONDS = 5

Progress = Callable[[str, int, int, str], None]
"""Called with (task, done, total, note)."""


def closed_before(exchange_time: float, bar_seconds: int) -> int:
    """Bars that open before this have closed, with a moment to spare for counting their last trades."""
    return int(exchange_time) - bar_seconds - GRACE_SECONDS + 1


def as_bars(rows: Floats) -> Bars:
    return Bars(rows[:, 0].astype(np.int64), *(column.copy() for column in rows.T[1:]))


class Download:
    """Pages are kept in files beside `stem` until `discard`, so that another run carries on from them."""

    def __init__(self, listing: ExchangeListing, stem: Path, progress: Progress) -> None:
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
