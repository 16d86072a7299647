import math

import numpy as np
import pytest
from scipy.linalg import cholesky, toeplitz

from forven_core.errors import ForvenError
from swarm.tools.analytics import (
    bootstrap_sharpe,
    check_parity,
    compute_hurst_exponent,
    kelly_sizing,
    simulate_portfolio,
)


def test_kelly_by_hand():
    assert kelly_sizing(probability=0.6, odds=1) == pytest.approx((0.2, 0.1))
    assert kelly_sizing(probability=0.7, price=0.4, fraction=1) == pytest.approx((0.5, 0.5))
    assert kelly_sizing(probability=0.4, odds=1) == pytest.approx((-0.2, 0))
    assert kelly_sizing(returns=[-0.1, 0.1, 0.3]) == pytest.approx((2.5, 1))


def test_parity_by_hand():
    assert check_parity((99, 100), (101, 102), fee_bps=10) == (
        False,
        pytest.approx(0.799),
        "buy first, sell second",
    )
    assert check_parity(100, 100.05).holds
    assert check_parity(0.55, 0.40, 0, complementary=True) == (False, pytest.approx(0.05), "buy both")
    assert check_parity((0.54, 0.56), (0.44, 0.46), 0, complementary=True).holds


@pytest.mark.parametrize("hurst", [0.2, 0.5, 0.8])
def test_hurst_of_fractional_brownian_motion_with_drift(hurst):
    k = np.arange(1000.0)
    covariance = ((k + 1) ** (2 * hurst) - 2 * k ** (2 * hurst) + abs(k - 1) ** (2 * hurst)) / 2
    moves = np.random.default_rng(0).normal(size=(20, 1000)) @ cholesky(toeplitz(covariance))
    found = [compute_hurst_exponent(np.exp(np.cumsum(0.01 * row + 0.005))) for row in moves]
    assert np.mean(found) == pytest.approx(hurst, abs=0.02)
    assert np.std(found) < 0.05


def test_the_bootstrap_interval_matches_the_normal_theory():
    returns = np.random.default_rng(0).normal(0.001, 0.01, 1460)
    found = bootstrap_sharpe(returns)
    assert found.sharpe == pytest.approx(returns.mean() / returns.std(ddof=1) * math.sqrt(365))
    # Four years give an annual ratio a standard error of a half.
    assert (found.low, found.high) == pytest.approx((found.sharpe - 0.98, found.sharpe + 0.98), abs=0.2)
    assert found.positive_share > 0.98


def test_portfolios_by_hand():
    returns = {"a": [1.0, -0.5], "b": [0.0, 0.0]}
    assert simulate_portfolio(returns).equity == pytest.approx([1.5, 1.125])
    assert simulate_portfolio(returns).max_drawdown == pytest.approx(0.25)
    assert simulate_portfolio({"a": [-0.6, -0.9]}, {"a": 2}).equity == [0, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda: kelly_sizing(probability=1.2, odds=1),
        lambda: kelly_sizing(probability=0.5),
        lambda: kelly_sizing(returns=[0.1, 0.1, 0.1]),
        lambda: check_parity((101, 100), 100),
        lambda: compute_hurst_exponent([1.0] * 100),
        lambda: compute_hurst_exponent([1.0, 2.0]),
        lambda: bootstrap_sharpe([math.nan] * 20),
        lambda: simulate_portfolio({}),
        lambda: simulate_portfolio({"a": [0.1], "b": [0.1, 0.2]}),
        lambda: simulate_portfolio({"a": [0.1]}, {"b": 1}),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(ForvenError):
        call()
