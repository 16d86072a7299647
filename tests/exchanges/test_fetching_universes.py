from dataclasses import replace

import pytest
from venues import HOUR, Binance, at, candles, rates

from forven_core.errors import NotFoundError
from forven_core.exchanges.fees import venue_costs
from forven_core.exchanges.universe import fetch_universe

START = at("2020-01-01")
# Each one's last price, the value traded in a day, and the hour at which it lists.
COINS = {"BTC": (100, 9e9, 0), "USDC": (1, 8e9, 0), "ETH": (50, 5e9, 80), "DOGE": (0.2, 1e6, 10)}


class ManyCoins(Binance):
    def routes(self):
        tickers = {("GET", f"{api}/ticker/24hr"): self._tickers for api in ("/api/v3", "/fapi/v1")}
        return super().routes() | tickers

    def _symbols(self, symbol, quote, margin=None):
        reply = super()._symbols(symbol, quote, margin)
        (market,) = reply["symbols"]
        coins = [market | {"symbol": symbol.replace("BTC", coin), "baseAsset": coin} for coin in COINS]
        return reply | {"symbols": coins}

    def _tickers(self, _):
        return [
            {
                "symbol": f"{coin}USDT",
                "lastPrice": str(last),
                "quoteVolume": str(value),
                "closeTime": self.now * 1000,
            }
            for coin, (last, value, _) in COINS.items()
        ]

    def _klines(self, params):
        level, _, listed = COINS[params["symbol"].removesuffix("USDT")]
        return Binance._klines(replace(self, bars=candles(START + listed * HOUR, 300, level=level)), params)


@pytest.fixture
def server(serve):
    return serve(ManyCoins(START + 100 * HOUR + 60, {}, rates(START, START + 300 * HOUR, 8 * HOUR)))


def test_several_symbols_make_a_universe_which_a_fetch_of_its_name_extends(server, store):
    fetched = fetch_universe(store, "binance", ["BTC/USDT:USDT", "ETH/USDT", "doge/usdt:usdt"], "U")
    assert store.markets.members(["U"]) == ["U/BTC/USDT:USDT", "U/DOGE/USDT:USDT", "U/ETH/USDT"]
    assert (fetched.added_rows, fetched.market.sealed_from) == (210, START + 65 * HOUR)
    assert (store.markets.added_at("U"), venue_costs(store, ["U"]).fee_bps) == ({}, 10)
    assert len(store.markets.load("U/BTC/USDT:USDT").funding.time) == 13
    server.venue.now += 10 * HOUR
    assert fetch_universe(store, "binance", [], "U").added_rows == 30


@pytest.mark.parametrize("suffix", ["", ":USDT"])
def test_the_most_traded_leave_out_stablecoins(server, store, suffix):
    fetched = fetch_universe(store, "binance", [], "U", top=2, perpetuals=bool(suffix))
    assert store.markets.members(["U"]) == [f"U/BTC/USDT{suffix}", f"U/ETH/USDT{suffix}"]
    assert "flatters" in fetched.notes[0]


def test_a_misspelt_symbol_stops_it_and_one_with_no_bars_is_left_out(server, store):
    with pytest.raises(NotFoundError, match="Did you mean"):
        fetch_universe(store, "binance", ["BTC/USDT", "ETH/USTD"], "U")
    assert (store.markets.names(), server.asked("klines")) == ([], [])
    fetched = fetch_universe(store, "binance", ["BTC/USDT", "ETH/USDT"], "U", until=START + 50 * HOUR)
    assert store.markets.names() == ["U", "U/BTC/USDT"]
    assert fetched.notes[0].startswith("Left out U/ETH/USDT.")
