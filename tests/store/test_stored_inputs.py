from dataclasses import replace

import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.errors import DataError, NotFoundError
from forven_core.markets.bars import Bars, Resolution, Series
from forven_core.markets.instrument import Instrument


@pytest.fixture
def daily(day):
    def make(start, stop, lag=0, scale=1e-6):
        times = day(np.arange(start, stop))
        return Series(times, times + lag, np.arange(start, stop) * scale)

    return make


@pytest.fixture
def binary(walk, day):
    def make(stop=200, outcome=1.0):
        market = walk("Yes", 0, stop)
        times, *prices, volume = vars(market.bars).values()
        bars = Bars(times, *(price / 1000 for price in prices), volume)
        return replace(
            market, bars=bars, instrument=Instrument.BINARY, resolution=Resolution(day(stop), outcome)
        )

    return make


def test_a_perpetual_keeps_and_extends_its_funding(store, walk, daily):
    def perpetual(stop, funding):
        return replace(walk("P", 0, stop), instrument=Instrument.PERPETUAL, funding=funding)

    store.markets.add(walk("P", 0, 100))
    store.markets.add(perpetual(100, daily(50, 100)))
    store.markets.add(perpetual(100, daily(0, 60)))
    info = store.markets.add(walk("P"))
    assert (info.instrument, info.funding_events) == ("perpetual", 100)
    assert store.markets.load("P").fingerprint() == perpetual(200, daily(0, 100)).fingerprint()
    for funding, cause in [
        (daily(0, 9, scale=2e-6), "never rewritten"),
        (daily(200, 209, scale=1), "fraction"),
    ]:
        with pytest.raises(DataError, match=cause):
            store.markets.add(perpetual(300, funding))
    assert store.markets.info("P") == info


def test_a_perpetual_cannot_be_appended_to_a_spot_market(store, walk):
    store.markets.add(walk("A", 0, 100))
    with pytest.raises(DataError, match="holds spot bars, and these are perpetual"):
        store.markets.add(replace(walk("A", 100, 200), instrument=Instrument.PERPETUAL))


def test_an_outcome_shows_in_neither_the_listing_nor_the_open_bars(store, binary):
    seen = []
    for outcome in (0.0, 1.0):
        info = store.markets.add(binary(outcome=outcome))
        assert store.markets.load("Yes").resolution.outcome == outcome
        seen.append((info, store.markets.open_bars("Yes").fingerprint()))
        store.markets.remove("Yes")
    assert seen[0] == seen[1]


def test_a_binary_market_keeps_to_its_rules(store, binary, walk, day):
    store.markets.add(replace(binary(100), resolution=None))
    store.markets.add(binary())
    assert store.markets.load("Yes").resolution == (day(200), 1)
    for market, cause in [
        (binary(outcome=0.0), "resolved differently"),
        (binary(outcome=0.5), "at 0 or 1"),
        (replace(binary(300), resolution=None), "from its resolution on"),
        (replace(walk("Dear"), instrument=Instrument.BINARY), "between 0 and 1"),
    ]:
        with pytest.raises(DataError, match=cause):
            store.markets.add(market)


def test_a_series_extends_and_is_never_rewritten(store, daily, day):
    store.series.add("VIX", daily(10, 20, 60), "values")
    info = store.series.add("VIX", daily(0, 15, 60), "values")
    assert store.series.add("VIX", daily(0, 20, 60), "values") == info
    assert (info.rows, info.first_time, info.lag_seconds) == (20, day(0), 60)
    assert store.series.load("VIX").value.tolist() == daily(0, 20).value.tolist()
    for series, kind, cause in [
        (daily(0, 30, 60, scale=1), "values", "never rewritten"),
        (daily(0, 30), "values", "one --lag"),
        (daily(20, 30, -60), "values", "known before its own time"),
        (daily(20, 30, -60), "events", "holds values"),
    ]:
        with pytest.raises(DataError, match=cause):
            store.series.add("VIX", series, kind)
    assert (store.series.list(), len(list((store.home / "series").iterdir()))) == ([info], 1)


def test_a_series_that_a_strategy_names_cannot_be_removed(store, walk, daily):
    store.markets.add(walk("A"))
    for name in ("Read", "Unread"):
        store.series.add(name, daily(0, 9), "values")
    store.strategies.add(
        'long_entry = series("Read") > 0', "v", ["A"], Costs(), origin="user", seen_until=None
    )
    store.series.remove("Unread")
    with pytest.raises(DataError, match="cannot be removed"):
        store.series.remove("Read")
    assert store.series.names() == ["Read"]


def test_inputs_are_attached_whole(store, walk, daily):
    store.markets.add(walk("B", seed=1))
    store.series.add("VIX", daily(0, 300), "values")
    market = store.markets.with_inputs(walk("A", 0, 10), ["B"], ["VIX"])
    assert (len(market.others["B"].bars), len(market.series["VIX"].time)) == (4800, 300)
    for others, series in [(["C"], []), ([], ["VIX2"])]:
        with pytest.raises(NotFoundError, match="forven data import FILE"):
            store.markets.with_inputs(market, others, series)
