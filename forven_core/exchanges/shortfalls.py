"""Sentences on where a fetched history falls short of what was asked for."""

from collections.abc import Iterator

import numpy as np

from forven_core.clock import iso
from forven_core.exchanges.listing import ExchangeListing
from forven_core.exchanges.paging import Span
from forven_core.markets.bars import Ints
from forven_core.markets.funding import funding_holes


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
