"""Weighs many candidate terms by their evidence, and blends a few of them.

The best of many terms is its real edge plus luck, and its neighbours share the edge but not the luck. So each term's
edge is first estimated from all of them together, by the sum of single effects (Wang, Sarkar, Carbonetto and Stephens
2020): there are a few real effects, each carried by one unknown term. Real effects also drift from term to term over
the years, so each term keeps some credit for its own record, and more where the evidence leaves less room for luck.
Then terms are added one at a time, with non-negative weights, while each raises the Sharpe ratio expected after costs.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import log_ndtr, logsumexp
from threadpoolctl import threadpool_limits

from forven_core.markets.bars import Floats

MAX_TERMS = 12
_CANDIDATES = 500  # the likeliest terms; the rest count only towards the merit
_EFFECTS, _ROUNDS = 8, 6
_EDGE_SIZES = np.array(
    [[0.5], [1.0], [2.0]]
)  # Sharpe ratios: the scales of equally likely half-normal priors
_BREADTHS, _AT_MERITS = (
    (0.3, 0.9),
    (10, 30),
)  # the share of a term's expected edge that is from its own record
_LUCK_PER_BIT = 0.14  # taken off that record's t-statistic
_SHRINKAGE = 0.55  # of correlations towards 0, times the breadth
_MAX_LIKENESS = 0.9
_LEAST_GAIN = 0.01  # of the expected Sharpe, for one more term
_QUIET = 0.1  # of a term's volatility over all its days


class Blend(NamedTuple):
    weights: Floats  # each term's share of the risk. They sum to 1, and most are 0
    merit: float  # the log of how much likelier the returns are if some term has an edge than if none has


def fit_blend(
    returns: Floats,
    days_per_year: float,
    bits: Floats | None = None,
    cost_sharpe: Floats | None = None,
    max_terms: int = MAX_TERMS,
) -> Blend:
    """`returns` are daily and after costs, shaped (terms, days). To trade the blend, divide each weight by its
    term's `current_volatility`.

    A term's chance of being a real effect, before its returns are seen, is 2 ** -`bits`; by default all are equal.
    `cost_sharpe` is the Sharpe ratio that its costs took.
    """
    count, days = returns.shape
    root_years = np.sqrt(days / days_per_year)
    prior = np.full(count, -np.log(count)) if bits is None else -np.log(2) * bits
    mean, deviation = returns.mean(axis=1), np.maximum(returns.std(axis=1), 1e-300)
    # From here on, every figure is a t-statistic.
    net = mean / deviation * np.sqrt(days)
    cost = np.zeros(count) if cost_sharpe is None else np.maximum(cost_sharpe, 0) * root_years
    # Luck is no likelier for a term that trades often, so a result earned against high costs is stronger evidence.
    earned = np.where(net > 0, np.sqrt(np.abs(net * (net + cost))), net)
    odds = prior + logsumexp(_single_effect(earned, root_years)[0], axis=0)
    rows = np.argsort(-odds, kind="stable")[:_CANDIDATES]

    merit = float(logsumexp(odds))
    weights, breadth = np.zeros(count), float(np.interp(merit, _AT_MERITS, _BREADTHS))
    with threadpool_limits(1, "blas"):  # or the count of cores could settle a tie
        units = (returns[rows] - mean[rows, None]) / (deviation[rows, None] * np.sqrt(days))
        correlation = units @ units.T
        gross = net[rows] + cost[rows]
        own = np.maximum(gross + _LUCK_PER_BIT * prior[rows] / np.log(2), 0)
        shared = _expected(gross, correlation, prior[rows], root_years)
        expected = breadth * own + (1 - breadth) * shared - cost[rows]
        weights[rows] = few_terms(expected, correlation, _SHRINKAGE * breadth, max_terms)
    return Blend(weights, merit)


def current_volatility(returns: Floats) -> Floats:
    """Each term's, over the later half of its days. It is 0 for one that has gone quiet, as when its data ended."""
    days = returns.shape[1]
    whole, half, fifth = (returns[:, first:].std(axis=1) for first in (0, days // 2, days * 4 // 5))
    return np.where(fifth > _QUIET * whole, half, 0)


def _single_effect(t: Floats, root_years: float) -> tuple[Floats, Floats]:
    """For each size of edge and each term, were it the one effect: the log Bayes factor, and the expected edge."""
    variance = (_EDGE_SIZES * root_years) ** 2
    kept = variance / (1 + variance)
    shrunk = t * np.sqrt(kept)
    positive = log_ndtr(shrunk)
    factor = np.log(2 * np.sqrt(1 - kept) / len(_EDGE_SIZES)) + shrunk**2 / 2 + positive
    return factor, np.sqrt(kept) * (shrunk + np.exp(-(shrunk**2) / 2 - positive) / np.sqrt(2 * np.pi))


def _expected(t: Floats, correlation: Floats, prior: Floats, root_years: float) -> Floats:
    """Each term's edge before costs, given one effect at least. The nth further one has odds of 1 to 3n."""
    explained = np.zeros((_EFFECTS, len(t)))
    for _ in range(_ROUNDS):
        for number in range(_EFFECTS):
            factor, edge = _single_effect(t - explained.sum(axis=0) + explained[number], root_years)
            absent = np.log(3 * number) if number else -np.inf
            chance = np.exp(prior + factor - np.logaddexp(logsumexp(prior + factor), absent))
            explained[number] = correlation @ (chance * edge).sum(axis=0)
    return np.asarray(explained.sum(axis=0))


def few_terms(
    expected: Floats, correlation: Floats, shrinkage: float, most: int, least_gain: float = _LEAST_GAIN
) -> Floats:
    """Forward selection. It holds the most promising term even if that is not expected to pay."""
    shrunk = (1 - shrinkage) * correlation
    np.fill_diagonal(shrunk, 1)
    chosen = [int(np.argmax(expected))]
    weights = expected[chosen] if expected.max() > 0 else np.ones(1)
    while len(chosen) < most and expected.max() > 0:
        links = shrunk[chosen]
        unexplained = 1 - (links * np.linalg.solve(links[:, chosen], links)).sum(axis=0)
        gain = (expected - weights @ links) / np.sqrt(np.maximum(unexplained, 1e-9))
        # Each term must be expected to pay by itself, so that none is held only to hedge another.
        gain[(expected <= 0) | (correlation[chosen].max(axis=0) > _MAX_LIKENESS)] = 0
        if gain.max() <= 0:
            break
        wider = [*chosen, int(np.argmax(gain))]
        root = np.linalg.cholesky(shrunk[np.ix_(wider, wider)])
        fitted = nnls(root.T, np.linalg.solve(root, expected[wider]))[0]
        # At the best weights, this product is the square of the expected t-statistic.
        if fitted @ expected[wider] < (1 + least_gain) ** 2 * (weights @ expected[chosen]):
            break
        chosen, weights = (
            [row for row, weight in zip(wider, fitted, strict=True) if weight],
            fitted[fitted > 0],
        )
    spread = np.zeros(len(expected))
    spread[chosen] = weights / weights.sum()
    return spread
