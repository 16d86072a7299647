import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forven_core.errors import ForvenError
from forven_core.promotion.retirement import age_cull_reason
from swarm.execution.running_stats import ReputationSystem, TradeStats
from swarm.lifecycle.allocation import Allocator, Claim
from swarm.lifecycle.fitness import FitnessScorer, Track, forward_figures
from swarm.signals.correlation import correlations

DAY = 86_400


def outcomes(returns, times, half_life_days=math.inf):
    total = TradeStats()
    for net_return, time in zip(returns, times, strict=True):
        total = total.then(net_return, time, half_life_days)
    return total


def track(returns, first_day=0, cell=None):
    days = (first_day + np.arange(len(returns))) * DAY
    return Track(days, returns, outcomes(returns, days, 60), cell)


def noise(seed, days):
    return np.random.default_rng(seed).normal(0, 0.01, days)


def alone(record, day):
    return FitnessScorer().score({"a": record}, day * DAY)["a"]


def test_forward_figures_by_hand():
    assert forward_figures([0.1, -0.2, 0.4], days_per_year=9) == pytest.approx((0.232, 0.2, 1.0))
    assert forward_figures([], 365) == (0, 0, 0)
    assert forward_figures([-0.1], 365) == pytest.approx((-0.1, 0.1, 0))


def test_trades_fade_by_hand():
    assert [outcomes(each, [0] * len(each)).profit_factor for each in ([], [0.1], [0.3, -0.1, -0.05])] == (
        pytest.approx([0, 100, 2])
    )
    late_report_last = outcomes([0.4, -0.1, -0.2], [0, 20 * DAY, 10 * DAY], 10)
    assert late_report_last.faded(30 * DAY, 10) == pytest.approx((30 * DAY, 0.875, 0.05, 0.1))


def test_correlations_over_shared_days_agree_with_pandas():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(5, 60)) + rng.normal(size=60)
    table[rng.random(table.shape) < 0.2] = np.nan
    table[4, 10:] = np.nan
    expected = pd.DataFrame(table.T).corr(min_periods=20).to_numpy(copy=True)
    np.fill_diagonal(expected, np.nan)
    np.testing.assert_allclose(correlations(table), expected)


def test_a_short_record_says_little_and_the_future_nothing():
    returns = np.tile([0.012, -0.008], 100)
    assert alone(Track([], []), 0) == 1
    assert 1 < alone(track(returns[:4]), 3) < 1.1 < 1.5 < alone(track(returns), 199) < 2
    assert alone(track(-returns), 199) < 0.5
    assert alone(track(returns)._replace(trades=track(returns[:4]).trades), 3) == alone(track(returns[:4]), 3)
    assert alone(track(returns)._replace(skill_returns=returns - 0.002), 199) < 1.2


def test_an_edge_that_dies_loses_its_fitness_within_months():
    records = [noise(seed, 545) + 0.002 * (np.arange(545) < 365) for seed in range(40)]
    alive, later, gone = (
        np.mean([alone(track(each[: day + 1]), day) for each in records]) for day in (364, 454, 544)
    )
    assert alive > 1.4
    assert later - 1 < (alive - 1) / 2
    assert gone < 1.1


def taxed(tracks):
    scores, untaxed = (FitnessScorer(diversity_tax=tax).score(tracks, 399 * DAY) for tax in (0.3, 0))
    return [name for name in tracks if scores[name] < untaxed[name]]


def test_only_the_lesser_or_younger_of_two_alike_is_taxed():
    returns = noise(0, 400) + 0.001
    tracks = {
        "elder": track(returns),
        "younger": track(returns[20:], first_day=20),
        "mirror": track(-returns),
        "other": track(noise(1, 400)),
    }
    scores = FitnessScorer().score(tracks, 399 * DAY)
    assert taxed(tracks) == ["younger"]
    assert scores["younger"] == pytest.approx(0.7 * scores["elder"], rel=0.01)
    tracks["younger"] = track(returns[20:] + 0.002, first_day=20)
    assert taxed(tracks) == ["elder"]


def test_a_cell_to_oneself_is_worth_more():
    tracks = {name: track(noise(0, 100), cell=cell) for name, cell in zip("abc", (1, 2, 2), strict=True)}
    scores = FitnessScorer(diversity_tax=0).score(tracks, 99 * DAY)
    assert scores["a"] > scores["b"] == scores["c"]


@pytest.mark.parametrize(
    ("age", "trades", "promoted", "culled"),
    [
        (30, 50, False, False),
        (31, 10, False, True),
        (90, 9, False, False),
        (91, 9, False, True),
        (400, 0, True, False),
    ],
)
def test_age_culling(age, trades, promoted, culled):
    assert bool(age_cull_reason(age, trades, promoted, min_trades=10)) == culled


def test_reputation_is_a_beta_posterior_that_forgets():
    system = ReputationSystem(prior=1, half_life_days=10)
    for net_return in (0.01, 0.01, 0.01, -0.01):
        system.record("even", net_return, 0)
    for net_return in (0.09, -0.01, -0.01, -0.01):
        system.record("rare winner", net_return, 0)
    restored = ReputationSystem(prior=1, half_life_days=10)
    restored.restore(json.loads(json.dumps(system.state())))
    assert restored.posterior("even", 0) == pytest.approx((4, 2))
    assert restored.posterior("even", 10 * DAY) == pytest.approx((2.5, 1.5))
    assert restored.score("rare winner", 0) == pytest.approx(4 / 6)
    assert restored.score("stranger", 0) == 0.5
    with pytest.raises(ForvenError, match="net_return"):
        system.record("even", math.nan, 0)


def test_capital_by_hand():
    claims = {
        "new": Claim(),
        "staked": Claim(stake=9000),
        "good": Claim(1.3),
        "trusted": Claim(1.3, 0.6),
        "star": Claim(1.9, 0.9),
        "approved": Claim(1.9, 0.9, ceiling=1000),
        "loser": Claim(0.4, capital=15_000),
        "near": Claim(1.3, capital=8000),
    }
    amounts = Allocator().allocate(claims, 100_000)
    assert list(amounts.values()) == pytest.approx([2000, 9000, 8500, 10_200, 15_000, 1000, 500, 8000])


@pytest.mark.parametrize(("agents", "each"), [(2, 150), (20, 50)])
def test_equal_weights_ignore_merit(agents, each):
    claims = {str(number): Claim(number / 10) for number in range(agents)}
    assert list(Allocator(equal_weights=True).allocate(claims, 1000).values()) == pytest.approx(
        [each] * agents
    )


def test_rises_share_what_open_trades_leave():
    claims = {
        "cut": Claim(capital=600, committed=600),
        "a": Claim(capital=100),
        "b": Claim(capital=0),
        "c": Claim(capital=250),
    }
    amounts = Allocator(1, equal_weights=True).allocate(claims, 1000)
    assert list(amounts.values()) == pytest.approx([250, 118.75, 31.25, 250])


money = st.floats(0, 1e6, allow_subnormal=False)
claims = st.builds(
    Claim,
    st.floats(0, 2),
    st.floats(0, 1),
    money,
    st.none() | money,
    st.none() | money,
    large_stake=st.just(0.0) | money,
    days=st.floats(0, 1e4),
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(claims, max_size=30), st.floats(1, 1e6), st.floats(0.01, 1), st.booleans())
def test_limits_hold_and_a_second_pass_moves_nothing(drawn, total, share, equal):
    allocator, named = (
        Allocator(share, equal_weights=equal),
        {str(at): claim for at, claim in enumerate(drawn)},
    )
    amounts = allocator.allocate(named, total)
    assert sum(amounts.values()) <= total
    for name, amount in amounts.items():
        assert 0 <= amount <= max(total * share, named[name].large_stake)
        assert named[name].ceiling is None or amount <= named[name].ceiling
    settled = {name: claim._replace(capital=amounts[name]) for name, claim in named.items()}
    assert allocator.allocate(settled, total) == amounts


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(0, 2), min_size=2, max_size=50))
def test_the_fitter_never_gets_less(fitnesses):
    named = {str(at): Claim(fitness) for at, fitness in enumerate(sorted(fitnesses))}
    assert (np.diff(list(Allocator().allocate(named, 1e5).values())) >= -1e-9).all()


def test_an_open_trade_does_not_top_a_newcomer_up_past_a_total_that_was_lowered():
    claims = {"old": Claim(capital=150), "new": Claim(capital=100, stake=400, committed=100)}
    assert Allocator(1).hold(claims, 200) == pytest.approx({"old": 120, "new": 80})


@pytest.mark.parametrize(("fitness", "reputation", "in_the_end"), [(2, 0.9, 150), (0.2, 0.1, 5)])
def test_a_short_record_cannot_swing_capital(fitness, reputation, in_the_end):
    def capital(days):
        return Allocator().allocate({"a": Claim(fitness, reputation, stake=50, days=days)}, 1000)["a"]

    assert capital(0) == pytest.approx(50)
    assert abs(capital(30) - 50) <= abs(in_the_end - 50) / 13 + 1e-9
    assert capital(365) == pytest.approx((50 + in_the_end) / 2)
