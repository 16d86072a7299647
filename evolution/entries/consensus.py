"""Judges rules by how they are expected to do on new bars.

The single best is the real edge plus whatever luck fitted around it. The near-best share the edge and differ
in their luck, so their average is a cleaner picture of it. What is most like that average is the one to test.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from evolution.population import Population
from forven_core.markets.bars import Floats
from forven_core.strategies.blend import few_terms

VOTERS = 400
MAX_TERMS = 4
_TEMPERATURE = 2.0  # in merit; a rule this far behind has 1/e of the vote
_LUCK_DISCOUNT = 0.85
_SHARPE_PER_BIT = 0.004  # settles near ties in favour of the plainer rule
_KINSHIP = 0.7
_SHARED_MERIT = (
    1.5  # many rules carry one edge, so the odds that it is real are above those of the best of them
)
_SHRINKAGE = 0.1  # of the correlations between terms, towards 0
_TERM_GAIN, _BLEND_GAIN = (
    0.008,
    0.03,
)  # shares of the expected Sharpe: for one more term, and over the best rule


class Consensus:
    """`returns` are daily skill returns shaped (rules, days), and every voter's merit is finite."""

    def __init__(self, returns: Floats, voters: Population) -> None:
        self._units, self._merit = _units(returns), voters.merit + _SHARED_MERIT
        self.merit = float(self._merit.max())
        votes = np.exp((voters.merit - voters.merit.max()) / _TEMPERATURE)
        average = np.einsum("i,ij->j", votes, self._units)
        gross = np.sum(votes * (voters.scores["skill_sharpe"] + voters.scores["cost_sharpe"]))
        # A rule's Sharpe before costs is the average's, times their correlation.
        self._edge = _LUCK_DISCOUNT * gross * average / max(np.sum(average**2), 1e-300)

    def expected(self, returns: Floats, rules: Population) -> Floats:
        """Each one's skill Sharpe after costs."""
        gross = np.einsum("ij,j->i", _units(returns), self._edge)
        return np.asarray(gross - rules.scores["cost_sharpe"] - _SHARPE_PER_BIT * rules.bits)

    def support(self, returns: Floats) -> Floats:
        """For each, the merit of its edge, from the best of the voters that trade much as it does."""
        akin = _correlation(_units(returns), self._units) >= _KINSHIP
        return np.asarray(np.where(akin, self._merit, self._merit.min()).max(axis=1))

    def blend(self, returns: Floats, terms: Population, to_beat: float) -> Floats:
        """Each term's weight in the position. All are 0 unless the blend should clearly beat a Sharpe of `to_beat`."""
        units, expected = _units(returns), self.expected(returns, terms)
        correlation = _correlation(units, units)
        shares = few_terms(expected, correlation, _SHRINKAGE, MAX_TERMS, _TERM_GAIN)
        sharpe = shares @ expected / np.sqrt(shares @ correlation @ shares)
        if not sharpe > (1 + _BLEND_GAIN) * max(to_beat, 0):
            return np.zeros(len(shares))
        weights: Floats = shares / np.maximum(returns.std(axis=1), 1e-300)
        return weights / float(weights.sum())


def _units(returns: Floats) -> Floats:
    centred = returns - returns.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300))


def _correlation(units: Floats, others: Floats) -> Floats:
    with threadpool_limits(1, "blas"):  # or the count of cores could settle a tie
        return units @ others.T
