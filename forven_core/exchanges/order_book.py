"""A stored market's order book, as its venue shows it now."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from pydantic import Field

from forven_core.config.floor import Source
from forven_core.exchanges.connection import Connection, ExchangeError
from forven_core.exchanges.listing import ExchangeListing, find_pair
from forven_core.markets.order_book import LEVELS, OrderBook
from forven_core.model import Model


class VenueBook(Model):
    market: str
    exchange: str
    symbol: str
    bid: float
    ask: float
    bids: list[tuple[float, float]] = Field(description="Each level's price and quantity, best first.")
    asks: list[tuple[float, float]]


async def read_book(listing: ExchangeListing) -> OrderBook:
    exchange = listing.connection.exchange
    book = await listing.connection.read(lambda: exchange.fetch_order_book(listing.symbol, LEVELS))
    return OrderBook.from_ccxt(book, exchange.market(listing.symbol)["contractSize"])


def fetch_book(market: str, source: Source, levels: int) -> VenueBook:
    async def fetch() -> OrderBook:
        async with Connection(source.exchange, source.base_url) as connection:
            return await read_book(await find_pair(connection, source.symbol, "1h"))

    with ThreadPoolExecutor(1) as pool:  # the caller may be inside an event loop, as in a notebook
        bids, asks = (list(side[:levels]) for side in pool.submit(asyncio.run, fetch()).result())
    if not (bids and asks):
        raise ExchangeError(
            f"{source.exchange} shows no bids or no asks for {source.symbol}. Try again later."
        )
    names = {"market": market, "exchange": source.exchange, "symbol": source.symbol}
    return VenueBook(**names, bid=bids[0][0], ask=asks[0][0], bids=bids, asks=asks)
