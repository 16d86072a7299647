from dataclasses import replace

import numpy as np
import pytest

from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Market, Resolution, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import noise_universe
from forven_core.markets.instrument import Instrument
from forven_core.markets.panel import Panel
from forven_core.markets.resampled import (
    block_resampled,
    random_signs,
    scaled_volatility,
    shuffled,
    with_gap,
)
from forven_core.markets.samples import sample_market
from forven_core.markets.validation import check_market

RESAMPLERS = {
    "blocks": lambda market, rng: block_resampled([market], rng, 120)[0],
    "shuffled": lambda market, rng: shuffled([market], rng)[0],
    "signs": random_signs,
    "scaled": lambda market, _: scaled_volatility(market, 2),
    "gap": lambda market, _: with_gap(market, 1, -0.2),
}


@pytest.fixture(scope="module")
def whole():
    """Volume is the bar's number, which shows where a resampled bar came from."""
    market = noise_market("whole", 1, years=2)
    bars = replace(market.bars, volume=np.arange(len(market.bars), dtype=float))
    return replace(market, bars=bars, days_per_year=252, generated=False)


@pytest.fixture(scope="module")
def holed(whole):
    kept = np.random.default_rng(0).random(len(whole.bars)) > 0.1
    kept[:5] = kept[1000:1100] = False
    return replace(whole, bars=whole.bars[kept])


def log_returns(market):
    return np.diff(np.log(market.bars.close), prepend=np.log(market.bars.open[0]))


@pytest.mark.parametrize("resample", RESAMPLERS.values(), ids=RESAMPLERS)
def test_only_the_prices_change_and_bars_stay_well_formed(holed, resample):
    before = holed.fingerprint()
    market, again = (resample(holed, np.random.default_rng(1)) for _ in range(2))
    bars = market.bars
    assert market.fingerprint() == again.fingerprint() != before == holed.fingerprint()
    assert (market.name, market.days_per_year, market.generated) == ("whole", 252, False)
    assert np.array_equal(bars.timestamp, holed.bars.timestamp)
    assert np.all(bars.high >= np.maximum(bars.open, bars.close))
    assert np.all(bars.low <= np.minimum(bars.open, bars.close))
    assert len(resample(replace(holed, bars=holed.bars[:2]), np.random.default_rng(1)).bars) == 2


def test_blocks_are_runs_of_whole_days_of_the_asked_mean_length(whole):
    market = block_resampled([whole], np.random.default_rng(2), 120)[0]
    source = market.bars.volume.astype(int)
    breaks = np.flatnonzero(np.diff(source) != 1) + 1
    assert np.all(breaks % 24 == 0)
    assert len(source) / len(breaks) == pytest.approx(120, rel=0.2)
    np.testing.assert_allclose(log_returns(market), log_returns(whole)[source], atol=1e-12)


def test_blocks_keep_the_time_of_day_across_holes(holed):
    bars = block_resampled([holed], np.random.default_rng(2), 120)[0].bars
    assert np.array_equal(bars.volume % 24, bars.timestamp // 3600 % 24)


def test_shuffling_keeps_every_bar_and_the_total_return(holed):
    market = shuffled([holed], np.random.default_rng(3))[0]
    source = np.searchsorted(holed.bars.volume, market.bars.volume)
    assert sorted(source) == list(range(len(source)))
    assert np.mean(np.diff(source) == 1) < 0.01
    np.testing.assert_allclose(log_returns(market), log_returns(holed)[source], atol=1e-12)
    assert market.bars.close[-1] == pytest.approx(holed.bars.close[-1])


def test_random_signs_keep_sizes_and_volume_in_place(holed):
    market = random_signs(holed, np.random.default_rng(4))
    np.testing.assert_allclose(abs(log_returns(market)), abs(log_returns(holed)), atol=1e-12)
    np.testing.assert_allclose(market.bars.high / market.bars.low, holed.bars.high / holed.bars.low)
    assert np.array_equal(market.bars.volume, holed.bars.volume)
    assert np.mean(log_returns(market) * log_returns(holed) > 0) == pytest.approx(0.5, abs=0.02)


def test_random_signs_leave_no_drift_in_simple_returns():
    # Moves this large would earn 4.5% a bar under a fair coin.
    close = np.exp(0.3 * np.arange(1, 201))
    open_ = close / np.exp(0.3)
    rising = Market("rising", Bars(3600 * np.arange(200), open_, close, open_, close, np.ones(200)), 3600)
    rng = np.random.default_rng(5)
    returns = np.expm1([log_returns(random_signs(rising, rng)) for _ in range(200)])
    assert abs(returns.mean()) < 0.005


def test_scaling_multiplies_every_log_move(holed):
    bars, first = scaled_volatility(holed, 2).bars, holed.bars.open[0]
    for column in ("open", "high", "low", "close"):
        np.testing.assert_allclose(getattr(bars, column) / first, (getattr(holed.bars, column) / first) ** 2)


def test_a_gap_moves_one_open_and_nothing_before_it(holed):
    bars = with_gap(holed, 500, -0.2).bars
    assert np.array_equal(bars.close[:500], holed.bars.close[:500])
    assert bars.open[500] / bars.close[499] == pytest.approx(0.8)
    np.testing.assert_allclose(bars.low[500:] / bars.open[500], holed.bars.low[500:] / holed.bars.open[500])


@pytest.mark.parametrize(
    "attempt",
    [
        lambda market: with_gap(market, 0, -0.2),
        lambda market: with_gap(market, len(market.bars), -0.2),
        lambda market: with_gap(market, 5, -1),
        lambda market: scaled_volatility(market, 0),
        lambda market: scaled_volatility(market, 1e6),
        lambda market: block_resampled([market], np.random.default_rng(0), 0)[0],
    ],
)
def test_impossible_requests_are_refused(whole, attempt):
    with pytest.raises(DataError):
        attempt(whole)


DRAWN = {name: RESAMPLERS[name] for name in ("blocks", "shuffled")}


@pytest.mark.parametrize("name", ["blocks", "shuffled", "signs", "scaled"])
def test_a_related_market_keeps_moving_with_it_even_if_it_started_later(name):
    spot, perpetual = sample_market("SAMPLE-SPOT"), sample_market("SAMPLE-PERP")
    younger = replace(perpetual, bars=perpetual.bars[18_000:])
    market = RESAMPLERS[name](replace(spot, others={"H": younger}), np.random.default_rng(1))
    before = np.corrcoef(log_returns(spot)[18_000:], log_returns(younger))[0, 1]
    after = np.corrcoef(log_returns(market)[18_000:], log_returns(market.others["H"]))[0, 1]
    assert after == pytest.approx(before, abs=0.04)
    assert not np.allclose(market.others["H"].bars.close, younger.bars.close)


def test_funding_series_events_and_longer_bars_come_with_their_block(whole):
    stamps, numbers = whole.bars.timestamp, whole.bars.volume
    closes = stamps + 3600
    daily = replace(whole, bars=whole.bars[::24], bar_seconds=86_400)
    market = replace(
        whole,
        funding=Series(closes[7::8], closes[7::8], numbers[7::8]),
        series={
            "published late": Series(closes[5::24] - 90_000, closes[5::24], numbers[5::24]),
            "announced early": Series(closes[3::240], closes[3::240] - 10**6, numbers[3::240]),
        },
        others={"daily": daily},
    )
    market = block_resampled([market], np.random.default_rng(1), 120)[0]
    source, (late, early) = market.bars.volume, market.series.values()
    assert np.array_equal(market.funding.value, source[7::8])
    assert np.array_equal(market.others["daily"].bars.volume, source[::24])
    assert np.array_equal(late.value, source[5::24])
    assert np.array_equal([late.known_at, late.time + 90_000], [closes[5::24]] * 2)
    assert np.array_equal([early.time, early.known_at + 10**6], [closes[source % 240 == 3]] * 2)


@pytest.mark.parametrize("resample", DRAWN.values(), ids=DRAWN)
def test_news_is_first_seen_at_the_close_of_the_bar_that_it_came_with(holed, resample):
    stamps = holed.bars.timestamp
    just_after_each_close = np.append(stamps[0], stamps[:-1] + 3600) + 1
    news = Series(just_after_each_close, just_after_each_close, holed.bars.volume)
    market = resample(replace(holed, series={"news": news}), np.random.default_rng(1))
    news = market.series["news"]
    assert np.array_equal(np.searchsorted(stamps + 3600, news.known_at), np.arange(len(stamps)))
    assert np.array_equal(news.value, market.bars.volume)


def binary_of(close):
    open_ = np.append(close[0], close[:-1])
    stamps, ones = 3600 * np.arange(len(close)), np.ones(len(close))
    bars = Bars(stamps, open_, np.maximum(open_, close), np.minimum(open_, close), close, ones)
    return Market("yes", bars, 3600, instrument=Instrument.BINARY, resolution=Resolution(10**8, 1.0))


@pytest.mark.parametrize("resample", RESAMPLERS.values(), ids=RESAMPLERS)
def test_binary_prices_stay_between_0_and_1(resample):
    wild = binary_of(np.random.default_rng(0).integers(1, 100, 2000) / 100)
    for seed in range(5):
        market = resample(replace(wild, others={"twin": wild}), np.random.default_rng(seed))
        check_market(market)
        check_market(market.others["twin"])
        assert not np.array_equal(market.bars.close, wild.bars.close)


def test_with_random_signs_a_binary_price_is_the_chance_of_yes():
    rising, rng = binary_of(np.linspace(0.1, 0.9, 12)), np.random.default_rng(6)
    markets = [random_signs(rising, rng) for _ in range(1500)]
    assert np.mean([each.bars.close[-1] for each in markets]) == pytest.approx(0.1, abs=0.01)
    assert np.mean([each.resolution.outcome for each in markets]) == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize(("move", "price"), [(-0.2, 0.72), (0.2, 0.92)])
def test_a_binary_gap_takes_its_share_from_the_losing_side(move, price):
    assert with_gap(binary_of(np.full(4, 0.9)), 2, move).bars.close == pytest.approx([0.9, 0.9, price, price])


@pytest.mark.parametrize("resample", [shuffled, lambda markets, rng: block_resampled(markets, rng, 60)])
def test_members_move_together_keep_their_listings_and_keep_slow_columns_slow(resample):
    def numbered(market):
        stamps, days = market.bars.timestamp, market.bars.timestamp / 86_400
        return replace(
            market,
            bars=replace(market.bars, volume=days),
            columns={"day": Series(stamps, stamps + 86_400, days)},
        )

    def mean_correlation(markets):
        return np.mean(
            np.corrcoef(Panel(markets).on_bars(map(log_returns, markets)).T) - np.eye(len(markets))
        )

    real = list(map(numbered, noise_universe("U", 1, members=40, years=12)))
    drawn = resample(real, np.random.default_rng(0))
    for before, after in zip(real, drawn, strict=True):
        assert np.array_equal(after.bars.timestamp, before.bars.timestamp)
        days = before if resample is shuffled else after  # blocks take their columns along
        assert np.array_equal(after.columns["day"].value, days.bars.volume)
        assert np.median(np.abs(after.bars.volume - before.bars.volume)) > 30
    assert mean_correlation(drawn) > 0.8 * mean_correlation(real) > 0.05
