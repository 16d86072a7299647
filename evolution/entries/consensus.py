"""Ranks a search's best rules by how they are expected to do on new bars.

The single best is the real edge plus whatever luck fitted around it. The near-best share the edge and differ
in their luck, so their blend is a cleaner picture of it, and the rule most like the blend is the one to test.
"""

from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import Floats
from forven_core.strategies.backtester import Scores

VOTERS = 200
_TEMPERATURE = 2.0  # in merit; a rule this far behind has 1/e of the vote
_LUCK_DISCOUNT = 0.85
_SHARPE_PER_BIT = 0.004  # settles near ties in favour of the plainer rule
_KINSHIP = 0.7


class Outlook(NamedTuple):
    expected_sharpe: Floats
    support: Floats  # the highest merit among the rules that trade much as this one does


def outlook(returns: Floats, scores: Scores, bits: Floats, merit: Floats) -> Outlook:
    """`returns` are daily skill returns shaped (rules, days), and every merit is finite."""
    centred = returns - returns.mean(axis=1, keepdims=True)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    correlation = units @ units.T
    votes = np.exp((merit - merit.max()) / _TEMPERATURE)
    # A rule's Sharpe before costs is the blend's, times their correlation.
    gross = (
        votes @ (scores["skill_sharpe"] + scores["cost_sharpe"]) / max(votes @ correlation @ votes, 1e-300)
    )
    expected = _LUCK_DISCOUNT * gross * (correlation @ votes) - scores["cost_sharpe"] - _SHARPE_PER_BIT * bits
    return Outlook(expected, np.maximum(merit, np.where(correlation >= _KINSHIP, merit, -np.inf).max(axis=1)))
