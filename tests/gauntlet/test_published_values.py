"""The statistics against values from the papers, from scipy and from arch."""

import math

import numpy as np
import pytest
from arch.bootstrap import StationaryBootstrap
from scipy import stats

from forven_actors.operations.measurements import Rate
from forven_core.strategies.skill import sharpe
from gauntlet.bootstrap import resampled_means
from gauntlet.cpcv import masked_mean, overfit_probability, purged_splits
from gauntlet.statistics import (
    Sample,
    deflated_sharpe,
    expected_best,
    haircut,
    probabilistic_sharpe,
)


@pytest.mark.parametrize(
    ("trials", "skewness", "kurtosis", "expected"),
    [(100, -3, 10, 0.9003968), (46, -3, 10, 0.9505017), (88, 0, 3, 0.9504908)],
)
def test_deflated_sharpe_of_bailey_and_lopez_de_prado(trials, skewness, kurtosis, expected):
    sample = Sample(2.5 / math.sqrt(250), 1250, skewness, kurtosis)
    assert deflated_sharpe(sample, trials, 0.5 / 250) == pytest.approx(expected, abs=1e-6)


def test_the_deflation_threshold():
    assert math.sqrt(0.5 / 250) * expected_best(100) == pytest.approx(0.1131720, abs=1e-6)


@pytest.mark.parametrize(("trials", "expected"), [(1, 0), (10, 1.5746), (100, 2.5306), (1_000_000, 4.8679)])
def test_the_expected_best_of_many(trials, expected):
    assert expected_best(trials) == pytest.approx(expected, abs=1e-4)


def test_probabilistic_sharpe():
    sample = Sample(1.585 / math.sqrt(12), 24, -2.448, 10.164)
    assert probabilistic_sharpe(sample) == pytest.approx(0.913234, abs=1e-6)


def test_the_haircut_of_harvey_and_liu():
    cut = haircut(Sample(0.75 / math.sqrt(12), 240), 200)
    assert cut.p_value == pytest.approx(0.000796, abs=1e-6)
    assert cut.adjusted_p_value == pytest.approx(0.1473, abs=1e-4)
    assert cut.sharpe * math.sqrt(12) == pytest.approx(0.3241, abs=1e-4)


def test_sharpe_of_hourly_returns():
    returns = 0.0001 + 0.005 * np.tile([1.0, -1.0], 50_000)
    assert sharpe(returns, 24 * 365) == pytest.approx(1.872, abs=1e-3)


def test_moments_agree_with_scipy():
    returns = np.random.default_rng(0).gamma(2, size=500)
    sample = Sample.of(returns)
    assert (sample.skewness, sample.kurtosis) == pytest.approx(
        (stats.skew(returns), stats.kurtosis(returns, fisher=False))
    )


@pytest.mark.parametrize(("groups", "count", "paths"), [(6, 15, 5), (10, 45, 9)])
def test_counts_of_splits_and_paths(groups, count, paths):
    splits = purged_splits(120, groups, 2)
    assert (len(splits.test), splits.paths) == (count, paths)
    assert (splits.test.sum(axis=0) == paths).all()


def test_purge_and_embargo_leave_a_gap_around_the_test_rows():
    splits = purged_splits(60, 6, 1, purge=2, embargo=3)
    assert np.flatnonzero(splits.test[2]).tolist() == list(range(20, 30))
    assert np.flatnonzero(~splits.train[2]).tolist() == list(range(18, 35))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([(5, 5, 5, -6), (2, 2, 2, 2), (1, 1, 1, 1), (0, 0, 0, 0)], 0.5),
        ([(9, -4, -3, 0), (1, 2, 3, -2), (0, 1, 1, 5)], 1),
    ],
)
def test_probability_of_overfitting_by_hand(columns, expected):
    assert overfit_probability(np.array(columns, float), purged_splits(4, 4, 2), masked_mean) == expected


def test_the_block_bootstrap_spreads_as_arch_does():
    returns = np.convolve(np.random.default_rng(1).normal(size=600), np.ones(5), "valid")
    theirs = StationaryBootstrap(10, returns, seed=2).apply(np.mean, 2000)
    ours = resampled_means(returns, 10, 2000, np.random.default_rng(3))
    assert ours.std() == pytest.approx(theirs.std(), rel=0.07)
    assert ours.mean() == pytest.approx(returns.mean(), abs=0.1 * ours.std())
    assert ours.std() > 1.5 * returns.std() / math.sqrt(len(returns)), "blocks keep the autocorrelation"


@pytest.mark.parametrize(("passed", "of"), [(0, 200), (7, 20), (40, 40)])
def test_pass_rate_intervals_agree_with_scipy(passed, of):
    rate, expected = Rate.count([True] * passed + [False] * (of - passed)), stats.binomtest(passed, of)
    assert (rate.low, rate.high) == pytest.approx(expected.proportion_ci(method="wilson"), abs=1e-6)
