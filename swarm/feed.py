"""The bars and series that agents are handed. Light to import."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from forven_core.markets.bars import Market, Series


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
