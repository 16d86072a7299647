from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forven_core.config import Costs
from forven_core.markets.bars import Bars, Series
from forven_core.markets.instrument import Instrument
from forven_core.markets.reader import read_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets


def jumped(market, ratio, missing, at=1000):
    times, *prices, volume = vars(market.bars).values()
    scale = np.where(np.arange(len(times)) < at, 1, ratio)
    bars = Bars(times, *(price * scale for price in prices), volume)
    return replace(market, bars=bars[np.delete(np.arange(len(times)), range(at, at + missing))])


@pytest.mark.parametrize(("ratio", "side", "jumps"), [(1000, "long", None), (0.001, "short", "splice")])
def test_a_change_of_units_across_a_hole_is_reported_and_earns_nothing(store, walk, ratio, side, jumps):
    market = jumped(walk("A"), ratio, 96)
    info = store.markets.add(market, jumps=jumps)
    (jump,) = store.markets.quality("A").largest_jumps
    assert (info.spliced_jumps, jump.missing_bars, jump.time) == (1, 96, market.bars.timestamp[1000])
    assert jump.ratio == pytest.approx(market.bars.open[1000] / market.bars.close[999])

    for loaded in (store.markets.load("A"), read_market(pd.DataFrame(vars(market.bars)), "A", jumps=jumps)):
        around = replace(loaded, bars=loaded.bars[990:1001])
        held = Backtester(around, Costs(fee_bps=0, slippage_bps=0)).run(parse(f"{side}_entry = close > 0"))
        before_the_hole = market.bars.close[999] / market.bars.open[991] - 1
        assert held.total_return == pytest.approx(before_the_hole * (1 if side == "long" else -1))
        assert loaded.bars.close[-1] == market.bars.close[-1]
    assert store.markets.add(market) == store.markets.add(store.markets.load("A")) == info


def test_a_change_of_units_among_sealed_bars_leaves_no_trace_in_open_ones(store, walk):
    plain = walk("A")
    store.markets.add(jumped(plain, 1000, 0, at=len(plain.bars) - 10), jumps="splice")
    rule = parse("long_entry = close > other('A')")
    for opened in (store.markets.open_bars("A"), *open_markets(store, ["A"], rule)):
        assert (opened.bars.close == plain.bars.close[: len(opened.bars)]).all()
    assert store.markets.load("A").bars.close[0] > 900 * plain.bars.close[0]


@pytest.mark.parametrize(("ratio", "missing"), [(0.5, 96), (0.1, 0)])
def test_a_crash_that_could_be_real_is_reported_and_kept(store, walk, ratio, missing):
    market = jumped(walk("A"), ratio, missing)
    info = store.markets.add(market)
    assert (info.jumps, info.spliced_jumps) == (1, 0)
    assert store.markets.load("A").fingerprint() == market.fingerprint()


@pytest.mark.parametrize(
    ("hours", "coverage"),
    [
        (range(0, 4800, 8), 1),
        ([*range(0, 2400, 8), *range(2400, 4800)], 1),
        (range(0, 2400, 8), 0.5),
        ([*range(0, 1201), *range(2401, 4800)], 0.75),
        ([], 0),
    ],
)
def test_funding_coverage_allows_for_changing_intervals(store, walk, day, hours, coverage):
    times = day(0) + 3600 * np.array(hours, int)
    funding = Series(times, times, np.full(len(times), 1e-4))
    info = store.markets.add(replace(walk("P"), instrument=Instrument.PERPETUAL, funding=funding))
    assert info.funding_coverage == pytest.approx(coverage)
