"""What is amiss in a market's history. Nothing here changes it."""

import json
from collections.abc import Mapping
from math import log

import numpy as np
from pydantic import Field

from forven_core.markets.bars import Market, bar_closes
from forven_core.markets.funding import funding_holes
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import find_jumps
from forven_core.markets.schedule import find_gaps
from forven_core.model import Model
from forven_core.store.market_info import Time

_LISTED = 10


class _OfMember(Model):
    market: str | None = Field(None, exclude_if=lambda name: name is None, description="In a universe.")


class Hole(_OfMember):
    start: Time
    end: Time
    missing_bars: int


class PriceJump(_OfMember):
    time: Time
    ratio: float = Field(description="The new price over the close before it.")
    missing_bars: int = Field(description="How many bars would fit just before it.")
    spliced: bool = Field(description="It is taken for a change of units, and no strategy earns it.")


class Restatement(_OfMember):
    time: Time
    factor: float = Field(description="Backtests see the prices before that time multiplied by this.")


class Quality(Model):
    gaps: int
    missing_bars: int
    longest_gaps: list[Hole]
    jumps: int
    spliced_jumps: int
    largest_jumps: list[PriceJump]
    funding_coverage: float | None = Field(description="Of a perpetual's time span.")
    restatements: list[Restatement] = Field(
        description="Its splices, and the adjustments that downloads brought."
    )

    @classmethod
    def stored(cls, document: str) -> "Quality":
        """Format 1 recorded its splices only among the jumps."""
        fields = json.loads(document)
        splices = sorted((each["time"], each["ratio"]) for each in fields["largest_jumps"] if each["spliced"])
        fields.setdefault("restatements", [Restatement(time=time, factor=factor) for time, factor in splices])
        return cls(**fields)

    @classmethod
    def together(cls, members: Mapping[str, "Quality"]) -> "Quality":
        """A universe's."""
        gaps, jumps, restatements = (
            [
                each.model_copy(update={"market": name})
                for name, own in members.items()
                for each in getattr(own, field)
            ]
            for field in ("longest_gaps", "largest_jumps", "restatements")
        )
        funded = [own.funding_coverage for own in members.values() if own.funding_coverage is not None]
        return cls(
            **{
                count: sum(getattr(own, count) for own in members.values())
                for count in ("gaps", "missing_bars", "jumps", "spliced_jumps")
            },
            longest_gaps=sorted(gaps, key=lambda each: -each.missing_bars)[:_LISTED],
            largest_jumps=sorted(jumps, key=lambda each: (not each.spliced, -abs(log(each.ratio))))[:_LISTED],
            funding_coverage=sum(funded) / len(funded) if funded else None,
            restatements=restatements,
        )

    @classmethod
    def of(cls, market: Market) -> "Quality":
        """`market` has its prices as they were given."""
        times, seconds = market.bars.timestamp, market.bar_seconds
        after = find_gaps(times, seconds, market.days_per_year)
        starts, ends = bar_closes(times[after - 1], seconds), times[after]
        missing = np.rint((ends - starts) / seconds).clip(min=1).astype(np.int64)
        jumps = find_jumps(market)
        largest = np.lexsort((-np.abs(np.log(jumps.ratio)), ~jumps.spliced))[:_LISTED]
        return cls(
            gaps=len(after),
            missing_bars=int(missing.sum()),
            longest_gaps=[
                Hole(start=starts[at].item(), end=ends[at].item(), missing_bars=missing[at].item())
                for at in np.argsort(-missing, kind="stable")[:_LISTED]
            ],
            jumps=len(jumps.time),
            spliced_jumps=int(jumps.spliced.sum()),
            largest_jumps=[
                PriceJump(
                    time=jumps.time[at].item(),
                    ratio=jumps.ratio[at].item(),
                    missing_bars=jumps.missing_bars[at].item(),
                    spliced=jumps.spliced[at].item(),
                )
                for at in largest
            ],
            funding_coverage=_funding_coverage(market),
            restatements=[Restatement(**each._asdict()) for each in market.unit_changes],
        )


def _funding_coverage(market: Market) -> float | None:
    if market.instrument is not Instrument.PERPETUAL:
        return None
    times = market.bars.timestamp
    first, last = times[0], market.close_time()
    starts, ends = funding_holes(market.funding.time if market.funding else times[:0])
    return float(1 - (ends.clip(first, last) - starts.clip(first, last)).sum() / (last - first))
