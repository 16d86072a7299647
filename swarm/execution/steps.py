"""What passes between the executor and an agent: bars and commands, and what comes of them. Light to import."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.order_book import OrderBook
from forven_core.store.books import Step
from forven_core.strategies.language import Strategy
from forven_core.trading.appending import rows_of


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
        if len(tables := self._tables()) != len(ends):  # A universe has gained a member.
            return None
        for table, end in zip(tables, ends, strict=True):
            if (now := _end(table, end.rows)).rows == end.rows and now != end:
                return None
        later = (slice(end.rows, None) for end in ends)
        markets = {}
        for name, each in self.markets.items():
            bars, paid = next(later), next(later)
            markets[name] = replace(
                each,
                bars=each.bars[bars],
                funding=each.funding and rows_of(each.funding, paid),
                columns={name: rows_of(column, next(later)) for name, column in each.columns.items()},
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
        of_markets = (
            table
            for each in self.markets.values()
            for table in (each.bars, each.funding, *each.columns.values())
        )
        return [*of_markets, *self.series.values()]


def _end(table: Bars | Series | None, most_rows: int | None = None) -> End:
    columns = [] if table is None else [column[:most_rows] for column in vars(table).values()]
    return End(len(columns[0]) if columns else 0, b"".join(column[-1:].tobytes() for column in columns))


class Command(NamedTuple):
    """Obeyed after the new bars: `act`, `touch`, `trim` or an Engine's order method, with arguments by market."""

    name: str
    arguments: Mapping[str, Mapping[str, Any]]
    books: Mapping[str, OrderBook] = {}  # that fills at quotes must walk


class Trim(NamedTuple):
    """A venue holds only `kept` of what an agent wanted. It is void once the agent holds something else."""

    agent_id: str
    market: str
    wanted: float
    kept: float
    price: float
    reason: str


class Assignment(NamedTuple):
    agent_id: str
    chapter: str  # its record starts afresh when this changes
    capital: float
    entry_scales: Mapping[str, float]  # for each of its markets, with a universe's members in its place
    half_life_days: float  # of its trades' weight in its fitness
    paused: bool = False
    flatten: bool = False
    command: Command | None = None
    at_quotes: bool = False  # it enters only at a quote, never on a bar that has gone by
    max_value: float | None = None  # of all its entries together
    markets: Sequence[str] = ()  # as they were named
    excluded: frozenset[str] = frozenset()  # the members that it holds at 0
    now: float = 0.0
    wait_seconds: float = 0.0  # for a member's bar, once another's has closed


class StartState(NamedTuple):
    """What a process needs to take an agent up. One that has never stepped has no state."""

    source: str
    costs: Costs
    born: int
    state: bytes | None


class StepRequest(NamedTuple):
    """With an origin, `feed` is all of the history. Without, it is what is new since the step that made `revision`."""

    assignment: Assignment
    revision: int
    origin: StartState | None
    feed: Feed


StepReply = Step | ForvenError | None  # None asks for the job again, with an origin
