"""Option chains through ccxt, from servers that follow Deribit's and Bybit's API documents."""

import pytest

from forven_actors import HiveController
from forven_actors.operations.options import FetchChain, QuoteStraddle
from forven_core.errors import NotFoundError

NOW, EXPIRY, SPOT = 1_711_101_594, 1_714_118_400, 65_000
PRICES = {
    (60_000, "C"): (0.12, 0.13),
    (60_000, "P"): (0.04, 0.045),
    (70_000, "C"): (0.05, 0.055),
    (70_000, "P"): (None, 0.13),
    (80_000, "C"): (0.01, None),
}


class Deribit:
    now = NOW

    def answer(self, request):
        names = {f"BTC-26APR24-{strike}-{right}": (strike, right) for strike, right in PRICES}
        terms = {
            "kind": "option",
            "base_currency": "BTC",
            "counter_currency": "USD",
            "settlement_currency": "BTC",
        }
        results = {
            "get_time": 1000 * NOW,
            "get_currencies": [{"currency": "BTC"}],
            "get_instruments": [
                terms
                | {
                    "instrument_name": name,
                    "strike": strike,
                    "option_type": "call" if right == "C" else "put",
                    "expiration_timestamp": 1000 * EXPIRY,
                }
                for name, (strike, right) in names.items()
            ],
            "get_book_summary_by_currency": [
                {
                    "instrument_name": name,
                    "base_currency": "BTC",
                    "bid_price": PRICES[key][0],
                    "ask_price": PRICES[key][1],
                    "underlying_price": 66_000,
                    "estimated_delivery_price": SPOT,
                }
                for name, key in names.items()
            ],
        }
        return {"jsonrpc": "2.0", "result": results[request.topic]}


class Bybit:
    now = NOW

    def answer(self, request):
        names = {f"BTC-26APR24-{strike}-{right}-USDT": (strike, right) for strike, right in PRICES}
        terms = {"baseCoin": "BTC", "quoteCoin": "USDT", "settleCoin": "USDT", "status": "Trading"}
        dollars = {key: [str((each or 0) * SPOT) for each in quote] for key, quote in PRICES.items()}
        lists = {
            "instruments-info": [
                terms
                | {
                    "symbol": name,
                    "optionsType": "Call" if right == "C" else "Put",
                    "deliveryTime": str(1000 * EXPIRY),
                }
                for name, (_, right) in names.items()
                if request.params.get("baseCoin") == "BTC"
            ],
            "tickers": [
                {
                    "symbol": name,
                    "bid1Price": dollars[key][0],
                    "ask1Price": dollars[key][1],
                    "underlyingPrice": "66000",
                    "indexPrice": str(SPOT),
                }
                for name, key in names.items()
            ],
        }
        return {
            "retCode": 0,
            "result": {"list": lists.get(request.topic), "nextPageCursor": ""},
            "time": 1000 * NOW,
        }


@pytest.mark.parametrize("venue", [Deribit, Bybit])
def test_a_snapshot_is_stored_in_dollars_at_the_exchanges_time(serve, venue):
    serve(venue())
    with HiveController() as hive:
        info = hive.run(FetchChain(exchange=venue.__name__.lower(), coin="btc"))
        found = [
            hive.run(QuoteStraddle(name=info.name, strike=each, expiry="2024-04-26"))
            for each in (60_000, 70_000)
        ]
        with pytest.raises(NotFoundError, match="no options on XYZ"):
            hive.run(FetchChain(exchange=venue.__name__, coin="XYZ"))
    assert (info.quotes, info.last_time, found[0].expiry, found[0].underlying) == (4, NOW + 1, EXPIRY, SPOT)
    assert [(each.bid, each.ask) for each in found] == [(10_400, 11_375), (3_250, 12_025)]
