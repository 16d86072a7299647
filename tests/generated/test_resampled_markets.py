from dataclasses import replace

import numpy as np
import pytest

from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Market
from forven_core.markets.generated import noise_market
from forven_core.markets.resampled import (
    block_resampled,
    random_signs,
    scaled_volatility,
    shuffled,
    with_gap,
)

RESAMPLERS = {
    "blocks": lambda market, rng: block_resampled(market, rng, 120),
    "shuffled": shuffled,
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
    market = block_resampled(whole, np.random.default_rng(2), 120)
    source = market.bars.volume.astype(int)
    breaks = np.flatnonzero(np.diff(source) != 1) + 1
    assert np.all(breaks % 24 == 0)
    assert len(source) / len(breaks) == pytest.approx(120, rel=0.2)
    np.testing.assert_allclose(log_returns(market), log_returns(whole)[source], atol=1e-12)


def test_blocks_keep_the_time_of_day_across_holes(holed):
    bars = block_resampled(holed, np.random.default_rng(2), 120).bars
    assert np.array_equal(bars.volume % 24, bars.timestamp // 3600 % 24)


def test_shuffling_keeps_every_bar_and_the_total_return(holed):
    market = shuffled(holed, np.random.default_rng(3))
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
        lambda market: block_resampled(market, np.random.default_rng(0), 0),
    ],
)
def test_impossible_requests_are_refused(whole, attempt):
    with pytest.raises(DataError):
        attempt(whole)
