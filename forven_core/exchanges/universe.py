"""Fetching several symbols, or a venue's most traded, as the members of a universe."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from forven_core.display import Reporter
from forven_core.errors import DataError, NotFoundError
from forven_core.exchanges.connection import PREDICTION_EXCHANGES, Connection, run_to_end
from forven_core.exchanges.fetch import Downloaded, Fetched, download, find_listing, read_range, save
from forven_core.exchanges.listing import ExchangeListing, kinds_to_load
from forven_core.markets.jumps import JumpChoice
from forven_core.store import Store
from forven_core.store.rows import check_name
from forven_core.store.sources import fetched_from
from forven_core.store.universes import MAX_MEMBERS

_SURVIVORS = (
    "These are today's most traded, so they leave out all that failed or faded, which flatters any backtest."
)


def fetch_universe(
    store: Store,
    exchange_id: str,
    symbols: Sequence[str],
    name: str,
    timeframe: str = "1h",
    since: int | str | None = None,
    until: int | str | None = None,
    *,
    top: int | None = None,
    perpetuals: bool = False,
    progress: Reporter | None = None,
    base_url: str | None = None,
    jumps: JumpChoice | None = None,
) -> Fetched:
    """As `fetch_market`, for `symbols` and the `top` most traded pairs, or perpetuals.

    With neither, it brings up to date the members that came from this exchange. All are stored at once, at the end.
    """
    start, end = read_range(since, until)
    check_name(name, "universe")
    if len(symbols) + (top or 0) > MAX_MEMBERS:
        raise DataError(f"A universe has at most {MAX_MEMBERS:,} members. Ask for fewer.")
    if name in store.markets.names() and name not in store.markets.universes():
        raise DataError(f"{name} is a single market. Give the universe another --name.")
    held = _members_by_symbol(store, name, exchange_id.lower())
    if not (symbols or top or held):
        raise DataError(f"No member of {name} came from {exchange_id[:40]}. Give symbols, or --top N.")

    async def run() -> tuple[list[Downloaded], list[str]]:
        notes = [_SURVIVORS] if top else []
        async with Connection(exchange_id, base_url) as connection:
            asked = [*symbols, *(await _most_traded(connection, top, perpetuals) if top else ())]
            found: dict[str, Downloaded] = {}
            # By kind, since a connection holds the markets of one at a time.
            kind = partial(kinds_to_load, connection.id)
            for _, alike in groupby(sorted(asked or held, key=lambda each: kind(each) or []), kind):
                listings: list[ExchangeListing] = []
                for symbol in alike:
                    try:
                        listings.append(
                            await find_listing(connection, symbol, timeframe, reload=not listings)
                        )
                    except NotFoundError as error:
                        if asked:
                            raise
                        notes.append(f"{held[symbol]} has ended. {error}")
                now = int(await connection.now(store.clock))
                for listing in listings:
                    member = held.get(listing.symbol, f"{name}/{listing.symbol}")
                    try:
                        if member not in found:
                            found[member] = await download(store, listing, member, start, end, now, progress)
                    except (DataError, NotFoundError) as error:
                        notes.append(f"Left out {member}. {error}")
            if not found:
                raise DataError(f"Nothing was fetched. {notes[-1]}")
            return list(found.values()), notes

    found, notes = run_to_end(run())
    fetched = save(store, found, jumps, name)
    return fetched.model_copy(update={"notes": [*notes, *fetched.notes]})


def _members_by_symbol(store: Store, universe: str, exchange_id: str) -> dict[str, str]:
    members = store.markets.members([universe]) if universe in store.markets.universes() else []
    known = fetched_from(store)
    return {
        known[each].symbol: each for each in members if each in known and known[each].exchange == exchange_id
    }


async def _most_traded(connection: Connection, count: int, perpetuals: bool) -> list[str]:
    """By the last day's value, among those in the venue's commonest quote currency. Stablecoins are left out."""
    exchange, kind = connection.exchange, "swap" if perpetuals else "spot"
    if connection.id in PREDICTION_EXCHANGES or not exchange.has.get("fetchTickers"):
        raise DataError(f"{connection.id} does not say what is most traded. Give the symbols.")
    if kinds := kinds_to_load(connection.id, ":" * perpetuals):
        exchange.options["fetchMarkets"]["types"] = kinds
    markets = await connection.read(lambda: exchange.load_markets(reload=True))
    offered = {
        symbol: each
        for symbol, each in markets.items()
        if each[kind] and each["active"] is not False and not each["inverse"]
    }
    if not offered:
        raise NotFoundError(f"{connection.id} lists no such markets. Try it the other way with --perpetuals.")
    tickers = await connection.read(lambda: exchange.fetch_tickers(params={"type": kind}))
    ((quote, _),) = Counter(each["quote"] for each in offered.values()).most_common(1)
    traded = {}
    for symbol in offered.keys() & tickers.keys():
        market, ticker = offered[symbol], tickers[symbol]
        price = ticker["last"] or 0
        is_stable = ("USD" in market["base"] or market["base"] == "DAI") and abs(price - 1) < 0.02
        if market["quote"] == quote and not is_stable:
            traded[symbol] = ticker["quoteVolume"] or (ticker["baseVolume"] or 0) * price
    if not traded:
        raise NotFoundError(f"{connection.id} reports no trading in {quote}. Give the symbols.")
    return sorted(traded, key=lambda symbol: (-traded[symbol], symbol))[:count]
