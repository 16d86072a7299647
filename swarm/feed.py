"""The bars and series that agents are handed. Light to import."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from forven_core.markets.bars import Ints, Market, Series
from forven_core.strategies.language import Strategy

_NEVER = -(2**62)

Ends = tuple[tuple[tuple[int, int], ...], tuple[int, ...]]  # each market's last bar and funding; each series'


class Reach(NamedTuple):
    """All that an agent reads."""

    markets: frozenset[str]
    series: frozenset[str]
    hedge: str | None

    @classmethod
    def of(cls, markets: Iterable[str], strategy: Strategy) -> Self:
        return cls(frozenset((*markets, *strategy.others)), frozenset(strategy.series), strategy.hedge)


@dataclass(frozen=True, eq=False)
class Feed:
    """All that was known at one moment, and nothing later."""

    markets: Mapping[str, Market]
    series: Mapping[str, Series]

    def before(self, time: int) -> "Feed":
        return Feed(
            {name: market.before(time) for name, market in self.markets.items()},
            {name: series.before(time) for name, series in self.series.items()},
        )

    def within(self, reach: Reach) -> "Feed":
        part = Feed(
            {name: self.markets[name] for name in sorted(reach.markets)},
            {name: self.series[name] for name in sorted(reach.series)},
        )
        # A hedge's bar that has not arrived yet must not be taken for a missing one.
        if reach.hedge and self.markets[reach.hedge].resolution is None:
            return part.before(self.closed_at([reach.hedge]))
        return part

    def ends(self) -> Ends:
        return (
            tuple(
                (_last(each.bars.timestamp), _last(each.funding.known_at) if each.funding else _NEVER)
                for each in self.markets.values()
            ),
            tuple(_last(each.known_at) for each in self.series.values()),
        )

    def after(self, ends: Ends) -> "Feed":
        """What has been added since an earlier feed of the same names had these ends."""
        markets = {
            name: replace(
                each,
                bars=each.bars[each.bars.count_before(bar + 1) :],
                funding=each.funding and _after(each.funding, paid),
            )
            for (name, each), (bar, paid) in zip(self.markets.items(), ends[0], strict=True)
        }
        series = zip(self.series.items(), ends[1], strict=True)
        return Feed(markets, {name: _after(each, end) for (name, each), end in series})

    def closed_at(self, names: Iterable[str]) -> int:
        """When the latest bar of these markets closed; 0 if they have none."""
        markets = (self.markets[name] for name in names)
        return max(
            (int(each.bars.timestamp[-1]) + each.bar_seconds for each in markets if len(each.bars)), default=0
        )

    def with_inputs(self, name: str, others: Iterable[str], series: Iterable[str]) -> Market:
        market = self.markets[name]
        beside = {other: self.markets[other] for other in others if other != name}
        outside = {each: self.series[each] for each in series}
        if beside or outside or market.others or market.series:
            return replace(market, others=beside, series=outside)
        return market


def _last(times: Ints) -> int:
    return int(times[-1]) if len(times) else _NEVER


def _after(series: Series, time: int) -> Series:
    first = series.known_at.searchsorted(time, "right")
    return Series(series.time[first:], series.known_at[first:], series.value[first:])
