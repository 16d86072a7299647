"""A test of skill that stays valid however often it is read: a mixture sequential test (Robbins 1970).

Its odds are those of an edge, whose annual Sharpe ratio is half-normal with scale 2, against none. With no edge they
ever reach K at most one time in K (Ville's inequality). That is exact for a known volatility and close for an
estimated one: benchmarks/forward_trials.py measures it.
"""

import math
from collections.abc import Iterator

import numpy as np

from forven_core.markets.bars import Floats
from gauntlet.deflated_sharpe import without_drift
from gauntlet.statistics import Sample

PRIOR_SHARPE = 2.0
MIN_YEARS = 1.0
LONGEST_WAIT_YEARS = 50
_MAX_LOG_ODDS = 700.0
_erfc = np.vectorize(math.erfc, otypes=[float])


def mixture_odds(score: Floats, years: Floats) -> Floats:
    """`score` is the sum of the returns, in units of yearly volatility."""
    variance = 1 / (years + PRIOR_SHARPE**-2)
    z = np.maximum(score * np.sqrt(variance), -30)
    growth = np.exp(np.minimum(z**2 / 2, _MAX_LOG_ODDS))
    return np.asarray(np.sqrt(variance) / PRIOR_SHARPE * growth * _erfc(-z / math.sqrt(2)))


def odds(skill: Floats, benchmark: Floats, days_per_year: float) -> float:
    """The lower of the odds with and without the period's drift. Skew and dependence can only lower them."""
    if not len(skill):
        return 1.0
    samples = [Sample.of(each) for each in (skill, without_drift(skill, benchmark))]
    periods = np.array([each.periods / max(each.spread, 1) for each in samples])
    scores = periods * [each.sharpe for each in samples] / math.sqrt(days_per_year)
    return float(mixture_odds(scores, np.maximum(periods, 0) / days_per_year).min())


def passing_days(skill: Floats, benchmark: Floats, days_per_year: float, needed: float) -> Iterator[int]:
    """Each length of the record, from a year up, at which the odds are above those `needed`."""
    days, sums = np.arange(1, len(skill) + 1), np.cumsum(skill)
    variance = np.maximum(np.cumsum(skill**2) / days - (sums / days) ** 2, 1e-26)
    # The plain odds of every length at once. Where they fall short, so do the corrected ones.
    plain = mixture_odds(sums / np.sqrt(variance * days_per_year), days / days_per_year)
    for count in days[(days >= MIN_YEARS * days_per_year) & (plain > needed)].tolist():
        if odds(skill[:count], benchmark[:count], days_per_year) > needed:
            yield count


def years_to_pass(sharpe_so_far: float, years: float, true_sharpe: float, needed: float) -> float | None:
    """How much longer it takes if it earns `true_sharpe` from now on. None if that is over 50 years."""
    more = np.arange(12 * LONGEST_WAIT_YEARS + 1) / 12
    reached = mixture_odds(sharpe_so_far * years + true_sharpe * more, years + more) > needed
    return next(iter(more[reached & (years + more >= MIN_YEARS)].tolist()), None)
