"""The bars and series that agents are handed. Light to import."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from forven_core.markets.bars import Bars, Market, Series
from forven_core.strategies.language import Strategy
from forven_core.trading.news import rows_of


class End(NamedTuple):
    """How far a table went. A row revised at its end, or added before it, changes `last_row`."""

    rows: int
    last_row: bytes


Ends = tuple[End, ...]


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
        return tuple(map(_end, self._tables()))

    def after(self, ends: Ends) -> "Feed | None":
        """What has been added since an earlier feed of the same names had these ends. None if its rows changed."""
        for table, end in zip(self._tables(), ends, strict=True):
            if (now := _end(table, end.rows)).rows == end.rows and now != end:
                return None
        later = (slice(end.rows, None) for end in ends)
        markets = {}
        for name, each in self.markets.items():
            bars, paid = next(later), next(later)
            markets[name] = replace(
                each, bars=each.bars[bars], funding=each.funding and rows_of(each.funding, paid)
            )
        return Feed(markets, {name: rows_of(each, next(later)) for name, each in self.series.items()})

    def closed_at(self, names: Iterable[str]) -> int:
        """When the latest bar of these markets closed; 0 if they have none."""
        markets = (self.markets[name] for name in names)
        return max((each.close_time() for each in markets if len(each.bars)), default=0)

    def with_inputs(self, name: str, others: Iterable[str], series: Iterable[str]) -> Market:
        market = self.markets[name]
        beside = {other: self.markets[other] for other in others if other != name}
        outside = {each: self.series[each] for each in series}
        if beside or outside or market.others or market.series:
            return replace(market, others=beside, series=outside)
        return market

    def _tables(self) -> list[Bars | Series | None]:
        of_markets = (table for each in self.markets.values() for table in (each.bars, each.funding))
        return [*of_markets, *self.series.values()]


def _end(table: Bars | Series | None, most_rows: int | None = None) -> End:
    columns = [] if table is None else [column[:most_rows] for column in vars(table).values()]
    return End(len(columns[0]) if columns else 0, b"".join(column[-1:].tobytes() for column in columns))
