"""An exchange's option chain as it stands now."""

import re

import numpy as np

from forven_core.clock import Clock
from forven_core.errors import DataError, NotFoundError
from forven_core.exchanges.connection import Connection, run_to_end
from forven_core.options.chain import Chain

# Where each gives the underlying's spot price. The one that ccxt passes on is that of the expiry's future.
_SPOT_FIELDS = {"deribit": "estimated_delivery_price", "bybit": "indexPrice"}


def fetch_chain(exchange_id: str, coin: str, clock: Clock, base_url: str | None = None) -> Chain:
    """Prices that the exchange quotes in the coin itself are turned into dollars."""
    if exchange_id.lower() not in _SPOT_FIELDS:
        raise NotFoundError(
            f"Chains are not fetched from {exchange_id[:40]!r}. Give {' or '.join(_SPOT_FIELDS)}, or import a file."
        )
    if not re.fullmatch(r"[A-Za-z0-9]{1,20}", coin):
        raise DataError(f"{coin[:40]!r} is not a coin. Give one such as BTC.")
    return run_to_end(_fetch(exchange_id, coin.upper(), clock, base_url))


async def _fetch(exchange_id: str, coin: str, clock: Clock, base_url: str | None) -> Chain:
    async with Connection(exchange_id, base_url) as connection:
        exchange = connection.exchange
        exchange.options["fetchMarkets"] = {"types": ["option"], "options": [coin], "loadAllOptions": True}
        markets = await connection.read(exchange.load_markets)
        listed = {name: each for name, each in markets.items() if each["option"] and each["base"] == coin}
        quotes = await connection.read(lambda: exchange.fetch_option_chain(coin)) if listed else {}
        now = int(await connection.now(clock)) + 1  # after the quotes, so that none is dated early
    rows = []
    for symbol in listed.keys() & quotes.keys():
        market, quote = listed[symbol], quotes[symbol]
        spot = float(quote["info"].get(_SPOT_FIELDS[connection.id]) or 0)
        bid, ask = (
            (quote[side] or 0) * (spot if market["inverse"] else 1) for side in ("bidPrice", "askPrice")
        )
        if spot > 0 and ask > 0 and 0 <= bid <= ask and market["expiry"] > 1000 * now:
            rows.append(
                (
                    market["settle"],
                    market["expiry"] // 1000,
                    market["strike"],
                    spot,
                    market["optionType"] == "call",
                    bid,
                    ask,
                )
            )
    if not rows:
        raise NotFoundError(f"{connection.id} quotes no options on {coin}. Give a coin such as BTC.")
    settles = [each[0] for each in rows]
    usual = max(sorted(set(settles)), key=settles.count)
    expiry, strike, spots, is_call, bids, asks = np.array([each[1:] for each in rows if each[0] == usual]).T
    return Chain.of_options(
        np.full(len(bids), now), expiry.astype(np.int64), strike, spots, is_call > 0, bids, asks
    )
