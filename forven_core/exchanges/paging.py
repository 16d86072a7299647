"""Walking through a history a page at a time, asking only for what is missing."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import Floats, Ints
from forven_core.markets.validation import Mask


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
