import numpy as np
import pytest

from forven_core.errors import ConfigError
from forven_core.markets.generated import noise_market


@pytest.fixture(scope="module")
def bars():
    return noise_market("noise", 7, years=40).bars


def standard_errors(sample):
    return abs(sample.mean()) / sample.std() * np.sqrt(len(sample))


def test_a_seed_gives_one_market():
    first, again, other = (noise_market("noise", seed, years=0.2) for seed in (1, 1, 2))
    assert first.generated
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()


@pytest.mark.parametrize("bar_seconds", [300, 3600, 86_400])
def test_bars_are_regular_and_well_formed(bar_seconds):
    bars = noise_market("noise", 3, years=1, bar_seconds=bar_seconds).bars
    assert len(bars) == 365 * 86_400 // bar_seconds
    assert set(np.diff(bars.timestamp)) == {bar_seconds}
    assert np.array_equal(bars.open[1:], bars.close[:-1])
    assert np.all(bars.high >= np.maximum(bars.open, bars.close))
    assert np.all(bars.low <= np.minimum(bars.open, bars.close))
    assert 3e8 < np.sum(bars.volume * bars.close) / 365 < 3e9


def test_returns_have_fat_tails_and_clusters_but_no_memory_of_direction(bars):
    returns = bars.close / bars.open - 1
    assert returns.std() * np.sqrt(8760) == pytest.approx(0.6, abs=0.04)
    assert np.mean(returns**4) / returns.var() ** 2 > 6
    assert np.corrcoef(abs(returns[24:]), abs(returns[:-24]))[0, 1] > 0.05
    assert all(standard_errors(returns[lag:] * returns[:-lag]) < 3.5 for lag in (1, 2, 5, 24))


@pytest.mark.parametrize("drift", [0.0, 0.5, -0.3])
def test_drift_is_the_expected_simple_return_of_a_year(drift):
    bars = noise_market("noise", 5, years=300, bar_seconds=86_400, drift=drift).bars
    excess = bars.close / bars.open - (1 + drift) ** (1 / 365)
    assert standard_errors(excess) < 3


@pytest.mark.parametrize("distance", [0.001, 0.005, 0.02])
def test_stops_and_targets_gain_nothing(bars, distance):
    returns = bars.close / bars.open - 1
    assert standard_errors(np.where(bars.high >= bars.open * (1 + distance), distance, returns)) < 3
    assert standard_errors(np.where(bars.low <= bars.open * (1 - distance), -distance, returns)) < 3


@pytest.mark.parametrize(
    "setting", [{"years": 0}, {"years": 1e6}, {"years": np.nan}, {"bar_seconds": 0}, {"drift": -1}]
)
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        noise_market("noise", 1, **setting)
