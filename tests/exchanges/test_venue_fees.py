import pytest
from test_fetching_bars import SPOT, hours
from test_fetching_predictions import TICKER, kalshi

from forven_actors.campaigns.judging import run_gauntlet
from forven_actors.operations.backtesting import backtest
from forven_core.config import Costs, HiveConfig
from forven_core.store.sources import sources

RULE = "long_entry = close > 0; max_bars = 2"


@pytest.mark.parametrize(("symbol", "fee_bps"), [(SPOT[1], 10), ("BTC/USDT:USDT", 5)])
def test_a_fetched_market_pays_its_venues_fee_unless_one_is_given(serve, fetch, store, symbol, fee_bps):
    serve(hours(500))
    name = fetch("binance", symbol, "1h", "2020-01-01")[1].name

    def paid(costs):
        return backtest(RULE, market=name, costs=costs, store=store).result.costs

    assert paid(None) == paid(HiveConfig().costs) == Costs(fee_bps=fee_bps)
    assert paid(Costs(slippage_bps=1)) == Costs(fee_bps=fee_bps, slippage_bps=1)
    assert paid(Costs(fee_bps=4.5)) == Costs()
    assert store.strategies.get(run_gauntlet(RULE, [name], store=store).id).costs == Costs(fee_bps=fee_bps)


def test_kalshi_charges_by_the_price_and_is_not_fed(serve, fetch, store):
    serve(kalshi(500))
    name = fetch("kalshi", TICKER)[1].name
    stored = store.strategies.get(run_gauntlet(RULE, [name], store=store).id)
    assert stored.costs == Costs(fee_bps=0, binary_fee_bps=700)
    assert backtest(stored.id, store=store).result.costs == stored.costs
    assert sources(store, HiveConfig().floor) == {}
