import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from forven_core.markets.bars import Bars, Market
from pheromone.channels import PheromoneChannel, Reading
from pheromone.deposits import conditions, deposit_amounts
from pheromone.field import PheromoneField
from pheromone.steering import attraction, entry_scale


def generated(memory=0.0, storm=1.0, rows=600):
    moves = lfilter([1], [1, -memory], np.random.default_rng(1).normal(0, 0.004, rows))
    moves[-24:] *= storm
    close = 100 * np.exp(np.cumsum(moves))
    return conditions(
        Market("M", Bars(np.arange(rows) * 3600, close, close, close, close, np.ones(rows)), 3600)
    )


def test_each_channel_is_fed_by_its_own_cause():
    assert set(deposit_amounts(generated(0.4, storm=3), 24, 0.5, [0.02])) == {
        "bullish", "crowding", "volatility", "liquidity", "regime_trend", "opportunity",
    }  # fmt: skip
    assert set(deposit_amounts(generated(-0.4, storm=0.5), 24, -0.5, [-0.02])) == {
        "bearish", "crowding", "liquidity", "regime_mr", "toxicity",
    }  # fmt: skip
    assert deposit_amounts(generated(rows=1), 1, 0.0) == {}


@pytest.mark.parametrize("interval", [1, 24, 168])
def test_a_lone_agent_settles_at_its_weight_and_is_not_deterred(interval):
    field, history = PheromoneField(), generated()
    for hour in range(0, 700, interval):
        field.advance(hour * 3600)
        field.deposit(
            "M", "crowding", deposit_amounts(history, interval, 3.0)[PheromoneChannel.Crowding], 1.9, 0.9
        )
    assert field.sense("M").crowding == pytest.approx(1.9 * 0.9)
    assert entry_scale(field.sense("M")) == entry_scale(field.sense("M"), own_weight=1.9 * 0.9) == 1
    assert entry_scale(field.sense("M"), own_weight=0.5) < 0.85


@pytest.mark.parametrize("channel", PheromoneChannel)
def test_each_channel_moves_entries_and_attraction_the_right_way(channel):
    base = Reading(bearish=1, volatility=1, toxicity=1, crowding=2.5, regime_mr=1)
    more = base._replace(**{channel: getattr(base, channel) + 0.5})
    welcome = channel in ("bullish", "liquidity", "opportunity", "regime_trend")
    for measure in (entry_scale, attraction):
        before, after = (measure(reading, side="long", style="trend") for reading in (base, more))
        assert after > before if welcome else after < before


def test_an_empty_field_changes_nothing_and_a_poisoned_one_skips():
    assert entry_scale(Reading(), "short", "reversal") == attraction(Reading()) == 1
    assert entry_scale(Reading(toxicity=1)) == pytest.approx(0.55)
    assert entry_scale(Reading(toxicity=20)) == 0


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.tuples(*[st.floats(0, 1e12)] * 9),
    st.sampled_from(["long", "short", "both"]),
    st.sampled_from(["trend", "reversal", "mixed"]),
)
def test_no_reading_enlarges_a_trade(levels, side, style):
    assert 0 <= entry_scale(Reading(*levels), side, style) <= 1
    assert attraction(Reading(*levels), style, side) > 0
