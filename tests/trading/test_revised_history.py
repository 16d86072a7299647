"""A Trader whose past rows are revised, or come late, trades as its backtest does or refuses."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import xxhash
from test_trader_parity import only_since

from forven_core.errors import DataError
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market
from forven_core.markets.instrument import Instrument
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from forven_core.trading import Trader

HOUR, SEEN = 3600, 3000
OWN, OTHER = noise_market("A", 1, years=0.4), noise_market("B", 2, years=0.4)
STAMPS = OWN.bars.timestamp
NOW, TIMES = int(STAMPS[SEEN]), STAMPS[::4]
SERIES = Series(TIMES, TIMES, np.sin(np.arange(len(TIMES))))
TRUE = replace(
    OWN,
    instrument=Instrument.PERPETUAL,
    funding=replace(SERIES, value=SERIES.value / 1e4),
    others={"B": OTHER},
    series={"S": SERIES},
).before(NOW + 20 * HOUR)
KNOWN = TRUE.before(NOW)


def halved(row):
    volume = KNOWN.bars.volume.copy()
    volume[row] /= 2
    return replace(KNOWN, bars=replace(KNOWN.bars, volume=volume))


def holed(row):
    return replace(KNOWN, bars=KNOWN.bars[np.delete(np.arange(SEEN), row)])


def with_series(series):
    return replace(KNOWN, series={"S": series})


CASES = {
    "completed bar": ("volume", halved(-1)),
    "old bar revised": ("volume", halved(200)),
    "filled hole": ("volume", holed(-9)),
    "old hole filled": ("volume", holed(200)),
    "revised value": ("series('S')", with_series(replace(SERIES, value=SERIES.value.round(1)).before(NOW))),
    "late value": ("series('S')", with_series(SERIES.before(NOW - HOUR))),
    "late market": ("other('B')", replace(KNOWN, others={"B": OTHER.before(NOW - HOUR)})),
    "late funding": ("1e4 * funding", replace(KNOWN, funding=TRUE.funding.before(NOW - HOUR))),
}


def started(reads, market):
    rule = parse(f"long_entry = True\nmax_bars = 1\nsize = 0.01 + abs(sma({reads}, 2900)) % 0.37")
    trader = Trader(rule, market.before(NOW - 5 * HOUR), None, 1000)
    trader.advance(market)
    return trader


def assert_as_backtested(trader, activity):
    tested = Backtester(TRUE).run(trader.strategy, SEEN).trades[:-1]
    made = [trade.net_return for trade in activity.trades if trade.entry_time >= NOW]
    assert len(made) == 19
    assert made == pytest.approx([trade.net_return for trade in tested], rel=1e-9)


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_given_the_whole_history_it_trades_its_backtest_from_then_on(case, restarted):
    trader = started(*CASES[case])
    if restarted:
        trader = Trader.restore(trader.state(), trader.strategy, TRUE)
    engine = trader.engine
    assert_as_backtested(trader, trader.advance(TRUE))
    assert engine.equity == trader.equity


@pytest.mark.parametrize("case", [name for name in CASES if not name.startswith("old")])
def test_given_a_part_it_refuses_and_stays_as_it_was(case):
    trader = started(*CASES[case])
    before = trader.state()
    with pytest.raises(DataError, match="whole history"):
        trader.advance(only_since(TRUE, NOW - 500 * HOUR))
    assert trader.state() == before
    assert_as_backtested(trader, trader.advance(TRUE))


def test_a_bar_completed_in_place_is_noticed():
    market = deepcopy(TRUE)
    market.bars.volume[SEEN - 1] /= 2
    trader = started("volume", market.before(NOW))
    market.bars.volume[SEEN - 1] *= 2
    assert_as_backtested(trader, trader.advance(market))


def test_rows_given_again_unchanged_are_no_change_and_the_same_arrays_are_read_once(monkeypatch):
    trader, read = started("volume + other('B') + series('S') + funding", KNOWN), []
    digest, copy = xxhash.xxh3_64_digest, deepcopy(TRUE)
    monkeypatch.setattr(Trader, "_warm", None)
    monkeypatch.setattr(xxhash, "xxh3_64_digest", lambda cells: read.append(1) or digest(cells))
    for hours in (1, 100, 2500):
        trader.advance(only_since(KNOWN, NOW - hours * HOUR))
        trader.advance(KNOWN.before(NOW - hours * HOUR))
    assert not read
    trader.advance(copy.before(NOW))
    once = len(read)
    assert_as_backtested(trader, trader.advance(copy))
    assert len(read) == once > 0
