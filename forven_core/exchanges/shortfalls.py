"""Sentences on where a fetched history falls short of what was asked for."""

from collections.abc import Iterator

import numpy as np

from forven_core.clock import iso
from forven_core.exchanges.listing import Listing
from forven_core.exchanges.paging import Span
from forven_core.markets.bars import Ints

_LONGEST_FUNDING_SECONDS = 8 * 3600


def missing_funding(times: Ints, covered: Span) -> Iterator[str]:
    """Intervals change, so a hole is one longer than those on both sides of it, or than any in use."""
    edges = np.union1d(times[(times > covered.start) & (times < covered.end)], covered)
    steps = np.diff(edges)
    # The first and last steps are only parts of an interval.
    whole = np.concatenate([[0, 0], steps[1:-1], [0, 0]])[: len(steps) + 2]
    neighbours = np.maximum(whole[:-2], whole[2:])
    usual = np.where(
        neighbours > 0, np.minimum(neighbours, _LONGEST_FUNDING_SECONDS), _LONGEST_FUNDING_SECONDS
    )
    if len(holes := np.flatnonzero(steps > 1.5 * usual)):
        more = f", and in {len(holes) - 1:,} more stretches" if len(holes) > 1 else ""
        first = f"between {iso(edges[holes[0]])} and {iso(edges[holes[0] + 1])}"
        yield f"Funding is missing {first}{more}, so costs there are unknown."


def missing_bars(listing: Listing, since: int | None, span: Span, times: Ints) -> Iterator[str]:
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
