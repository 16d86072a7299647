from dataclasses import replace

import pytest

from forven_core.config import Costs
from forven_core.errors import DataError, NotFoundError


def test_a_market_comes_back_as_it_went_in(store, walk, day):
    market = replace(walk("BTC/USDT"), days_per_year=252.0, generated=True)
    info = store.markets.add(market)
    loaded = store.markets.load("BTC/USDT")
    assert (loaded.fingerprint(), loaded.generated) == (market.fingerprint(), True)
    assert (info.rows, info.timeframe, info.gaps, info.last_time) == (4800, "1h", 0, day(200) - 3600)
    assert (info.first.timestamp, info.first.close) == (day(0), market.bars.close[0])
    assert store.markets.list() == [info]


def test_loads_share_bars_that_nobody_can_alter(store, walk):
    store.markets.add(walk("A"))
    bars = store.markets.load("A").bars
    assert store.markets.load("A").bars is bars
    with pytest.raises(ValueError, match="read-only"):
        bars.close[0] = 1


def test_adding_again_extends_both_ways_and_fills_holes(store, walk):
    store.markets.add(walk("A", 50, 100))
    assert store.markets.add(walk("A", 150, 200)).gaps == 1
    info = store.markets.add(walk("A", 0, 170))
    assert store.markets.load("A").fingerprint() == walk("A").fingerprint()
    assert store.markets.add(walk("A")) == info
    assert (info.gaps, len(list((store.home / "bars").iterdir()))) == (0, 1)


def test_bars_that_do_not_belong_are_refused_and_nothing_changes(store, walk):
    before = store.markets.add(walk("A"))
    longer = walk("A", 0, 300)
    shifted = replace(longer, bars=replace(longer.bars, timestamp=longer.bars.timestamp + 1800))
    for market, cause in [
        (walk("A", 199, 300, seed=1), "never rewritten"),
        (walk("A", 200, 300, hours=4), "holds 1h bars, and these are 4h"),
        (replace(longer, generated=True), "holds real bars"),
        (shifted, "already holds these bars"),
        (replace(shifted, bars=shifted.bars[:2]), "overlaps"),
        (replace(longer, bars=longer.bars[::-1]), "oldest first"),
        (replace(longer, bars=replace(longer.bars, low=longer.bars.high * 2)), "bar 0: high .* is below low"),
    ]:
        with pytest.raises(DataError, match=cause):
            store.markets.add(market)
        assert store.markets.info("A") == before


@pytest.mark.parametrize("name", ["", " A", "A ", "../A", "/tmp/A", "A\nB", "A\x1b[2J", "=1+1", "A" * 101])
def test_a_bad_name_is_refused(store, walk, name):
    with pytest.raises(DataError, match="cannot name a market"):
        store.markets.add(walk(name))
    assert store.markets.names() == []


def test_an_unknown_name_gets_a_suggestion(store, walk):
    store.markets.add(walk("BTC"))
    with pytest.raises(NotFoundError, match="Did you mean 'BTC'"):
        store.markets.load("btc")


def test_only_an_unused_market_can_be_removed(store, walk):
    for seed, name in enumerate("ABC"):
        store.markets.add(walk(name, seed=seed))
    store.markets.fix_seal(["A"])
    store.strategies.add("text", "v", ["B"], Costs(), origin="user", seen_until=None)
    for name in "AB":
        with pytest.raises(DataError, match="cannot be removed"):
            store.markets.remove(name)
    store.markets.remove("C")
    assert (store.markets.names(), len(list((store.home / "bars").iterdir()))) == (["A", "B"], 2)
