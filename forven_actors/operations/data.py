"""Operations on markets and series."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Operation, Paged, Read
from forven_core.errors import DataError
from forven_core.markets.order_book import LEVELS
from forven_core.model import Model
from forven_core.store import MarketInfo, SeriesInfo
from forven_core.store.sources import sources

if TYPE_CHECKING:
    import forven_actors.operations.importing
    import forven_actors.operations.inspecting
    import forven_core.exchanges.fetch
    import forven_core.exchanges.order_book


class MarketPage(Model):
    markets: list[MarketInfo]
    total: int
    offset: int


class SeriesPage(Model):
    series: list[SeriesInfo]
    total: int
    offset: int


class Removed(Model):
    removed: str


class ListMarkets(Paged):
    """The markets, with their seals and the looks taken."""

    def run(self, hive: LocalHive) -> MarketPage:
        with hive.store.database.snapshot():
            names = hive.store.markets.names()
            found = hive.store.markets.list(names[self.offset :][: self.limit])
            return MarketPage(markets=found, total=len(names), offset=self.offset)


class ListSeries(Paged):
    """The outside series and calendars."""

    def run(self, hive: LocalHive) -> SeriesPage:
        found = hive.store.series.list()
        return SeriesPage(series=found[self.offset :][: self.limit], total=len(found), offset=self.offset)


class CheckMarket(Read):
    """A market's holes, jumps, funding, seal and looks, after verifying its files."""

    lane = Lane.DATA

    name: str

    def run(self, hive: LocalHive) -> "forven_actors.operations.inspecting.CheckedMarket":
        from forven_actors.operations.inspecting import check_market

        return check_market(hive.store, self.name)


class GetOrderBook(Read):
    """The levels of a market's order book, from the exchange that it follows."""

    lane = Lane.WAITING

    name: str
    levels: int = Field(10, ge=1, le=LEVELS, description="On each side.")

    def run(self, hive: LocalHive) -> "forven_core.exchanges.order_book.VenueBook":
        from forven_core.exchanges.order_book import fetch_book

        source = sources(hive.store, hive.config.floor).get(hive.store.markets.info(self.name).name)
        if source is None:
            raise DataError(
                f"{self.name} follows no exchange. Name a market that you fetched, or set floor.feeds."
            )
        return fetch_book(self.name, source, self.levels)


class Reseal(Operation):
    """Moves a seal later. It cannot be moved back."""

    lane = Lane.HEAVY

    name: str
    since: str | None = Field(None, description="A date. By default, just after the last bar looked at.")
    dry_run: bool = False

    def run(self, hive: LocalHive) -> "forven_actors.operations.inspecting.Resealed":
        from forven_actors.operations.inspecting import reseal

        return reseal(hive.store, self.name, self.since, self.dry_run)


class GroupMarkets(Operation):
    """Makes a universe of stored markets, or adds them to one."""

    lane = Lane.HEAVY

    name: str
    markets: list[str]
    dry_run: bool = False

    def run(self, hive: LocalHive) -> "forven_actors.operations.importing.Grouped":
        from forven_actors.operations.importing import Grouped, by_name, seal_warnings

        store = hive.store
        before = by_name(store)
        with store.database.rehearsal() if self.dry_run else nullcontext():
            info = store.markets.group(self.name, self.markets)
            return Grouped(**dict(info), warnings=seal_warnings(before, by_name(store), [self.name]))


class RemoveMarket(Operation):
    """Undoes the import of a market that nothing has used yet."""

    name: str

    def run(self, hive: LocalHive) -> Removed:
        hive.store.markets.remove(self.name)
        return Removed(removed=self.name)


class RemoveSeries(Operation):
    """Undoes the import of a series that nothing has used yet."""

    name: str

    def run(self, hive: LocalHive) -> Removed:
        hive.store.series.remove(self.name)
        return Removed(removed=self.name)


class Fetch(Operation):
    """Downloads closed bars from an exchange. The hive's FORVEN_EXCHANGE_URL holds, if it is set."""

    lane = Lane.JOB

    exchange: str = Field(description="A ccxt id such as binance, or kalshi or polymarket.")
    symbol: str | list[str] = Field([], description="Several make a universe. None brings one up to date.")
    top: int | None = Field(None, ge=1, description="Make a universe of this many of the most traded.")
    perpetuals: bool = Field(False, description="With `top`: perpetuals, instead of spot pairs.")
    timeframe: str = "1h"
    since: str | None = None
    until: str | None = None
    name: str | None = Field(None, description="The market or universe to create or extend.")
    jumps: Literal["keep", "splice"] | None = Field(None, description="For a jump in price that is in doubt.")
    base_url: str | None = Field(None, exclude=True)  # a proxy's address may hold a password

    def run(self, hive: LocalHive) -> "forven_core.exchanges.fetch.Fetched":
        from forven_actors.operations.importing import by_name, seal_warnings

        before, fetched = by_name(hive.store), self._fetch(hive)
        moves = seal_warnings(before, by_name(hive.store), [fetched.market.name])
        return fetched.model_copy(update={"notes": [*moves, *fetched.notes]})

    def _fetch(self, hive: LocalHive) -> "forven_core.exchanges.fetch.Fetched":
        from forven_core.exchanges.fetch import fetch_market
        from forven_core.exchanges.universe import fetch_universe

        symbols = [self.symbol] if isinstance(self.symbol, str) else self.symbol
        rest = self.model_dump(include={"timeframe", "since", "until", "name", "jumps"})
        rest |= {"progress": hive.progress, "base_url": self.base_url}
        if self.perpetuals and not self.top:
            raise DataError("--perpetuals goes with --top N. To name one, write it as BTC/USDT:USDT.")
        if len(symbols) == 1 and not self.top and self.name not in hive.store.markets.universes():
            return fetch_market(hive.store, self.exchange, symbols[0], **rest)
        if self.name is None:
            raise DataError("Give one symbol or, for a universe, --name with several symbols or --top N.")
        return fetch_universe(
            hive.store, self.exchange, symbols, top=self.top, perpetuals=self.perpetuals, **rest
        )
