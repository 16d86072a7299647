"""Blending terms whose true edges are known."""

import numpy as np
import pytest

from forven_core.strategies.blend import fit_blend

YEAR, DAYS = 250, 2500


def noise(seed, count):
    return np.random.default_rng(seed).standard_normal((count, DAYS))


def with_sharpe(returns, sharpe):
    """Exactly that, over the sample."""
    return (returns - returns.mean()) / returns.std() + sharpe / np.sqrt(YEAR)


def test_one_edge_among_noise_is_hardly_diluted():
    kept = []
    for seed in range(8):
        returns = noise(seed, 300)
        returns[7] = with_sharpe(returns[7], 2)
        weights, merit = fit_blend(returns, YEAR)
        kept.append(weights[7] / np.linalg.norm(weights))  # the share of its Sharpe that the blend has
        assert merit > 10
    assert np.mean(kept) > 0.98


def test_unrelated_edges_are_weighed_by_their_sharpe_ratios_and_a_copy_is_left_out():
    returns = noise(1, 100)
    returns[0], returns[1] = with_sharpe(returns[0], 3), with_sharpe(returns[1], 1.5)
    returns[2] = returns[0]
    weights = fit_blend(returns, YEAR).weights
    assert weights[[0, 2]].min() == 0
    assert weights[[0, 2]].max() / weights[1] == pytest.approx(2, rel=0.2)


def test_no_term_is_held_only_to_hedge_another():
    edge, other = noise(5, 2)
    returns = np.array([with_sharpe(edge, 2), with_sharpe(-edge + 0.2 * other, -1.8)])
    assert fit_blend(returns, YEAR).weights.tolist() == [1, 0]


def test_an_edge_that_does_not_pay_its_costs_is_left_out():
    returns, costs = noise(2, 50), np.zeros(50)
    returns[0], returns[1], costs[0] = with_sharpe(returns[0], -0.5), with_sharpe(returns[1], 1.5), 4
    weights = fit_blend(returns, YEAR, cost_sharpe=costs).weights
    assert (weights[0], weights.argmax()) == (0, 1)


def test_a_longer_description_needs_more_evidence():
    returns = np.array([with_sharpe(each, 1) for each in noise(3, 2)])
    assert fit_blend(returns, YEAR, bits=np.array([2.0, 20.0])).weights.tolist() == [1, 0]


def test_noise_seldom_earns_merit():
    """A Bayes factor has a mean of 1 under the null, so it passes 10 at most one time in ten."""
    merits = np.array([fit_blend(noise(seed, 40), YEAR).merit for seed in range(40)])
    assert np.median(merits) < 0
    assert np.mean(merits > np.log(10)) <= 0.1


def test_terms_that_never_trade_or_only_lose_still_give_a_blend():
    returns = np.array([np.zeros(DAYS), with_sharpe(noise(4, 1)[0], -2)])
    blend = fit_blend(returns, YEAR)
    assert blend.weights.sum() == 1
    assert blend.merit < -1
