"""Is the best of many variants of a strategy better than the luckiest of as many worthless ones?

Returns are shaped (variants, periods), with NaN where a variant has none.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from forven_core.markets.bars import Floats
from gauntlet.cpcv import GROUPS, HELD_OUT, Masks, masked_mean, overfit_probability, purged_splits
from gauntlet.statistics import CONFIDENCE, Sample, deflated_sharpe

_DRAWS = 1000
_ROWS_FOR_CORRELATIONS = 500  # A longer history is summed in blocks, down to no fewer.


class BestVariant(NamedTuple):
    best: int  # its row
    sharpes: Floats  # annual, each over the variant's own periods
    sample: Sample  # of the best
    effective_trials: int
    trials: int  # that it is deflated by
    deflated_sharpe: float  # a probability, which passes above CONFIDENCE
    pbo: float | None  # None without two variants that differ


def select_best(returns: Floats, periods_per_year: float, trials: int | None = None) -> BestVariant:
    """The best has the highest Sharpe times the root of its periods, so that a short record wins no more easily.

    It is deflated by the declared `trials`, but never by fewer than the effective ones. Their ratios are given the
    variance that chance gives one ratio: that among correlated variants is smaller, and would discount them twice.
    """
    known = ~np.isnan(returns)
    filled, counts = np.where(known, returns, 0.0), known.sum(axis=1)
    means = filled.sum(axis=1) / np.maximum(counts, 1)
    squares = np.einsum("ij,ij->i", filled, filled) - counts * means**2
    deviations = np.sqrt(np.maximum(squares, 0) / np.maximum(counts - 1, 1))
    varies = deviations > 1e-6 * np.abs(means) + 1e-14
    sharpes = np.divide(means, deviations, out=np.zeros_like(means), where=varies)
    best = int(np.where(varies, sharpes * np.sqrt(counts), -np.inf).argmax())
    moving = filled if varies.all() else filled[varies]
    sample, effective = Sample.of(returns[best, known[best]]), effective_trials(moving)
    counted = max(trials or 1, effective)
    return BestVariant(
        best,
        sharpes * math.sqrt(periods_per_year),
        sample,
        effective,
        counted,
        deflated(sample, counted),
        textbook_pbo(moving),
    )


def deflated(sample: Sample, trials: int) -> float:
    return deflated_sharpe(sample, trials, 1 / max(sample.independent_periods, 1))


def effective_trials(returns: Floats) -> int:
    """How many independent trials would pass a 5% test by luck as often as these, which have no NaN.

    Each variant in turn is given a lucky result, and the others what their correlations then lead to. It counts as
    one over the number that are lucky with it (Owen, Maximov and Chertkov 2019). So copies count once.
    """
    count, periods = returns.shape
    if count < 2:
        return 1
    blocks = np.add.reduceat(
        returns, np.arange(0, periods, max(1, periods // _ROWS_FOR_CORRELATIONS)), axis=1
    )
    blocks -= blocks.mean(axis=1, keepdims=True)
    unit = (blocks / np.maximum(np.linalg.norm(blocks, axis=1, keepdims=True), 1e-300)).astype(np.float32)
    rng, normal = np.random.default_rng(0), NormalDist()
    draws = rng.standard_normal((_DRAWS, unit.shape[1]), np.float32) @ unit.T
    level = float(np.quantile(draws.max(axis=1), CONFIDENCE))
    tails = normal.cdf(-level) * (np.arange(_DRAWS) + 0.5) / _DRAWS
    lucky = -np.array([normal.inv_cdf(each) for each in rng.permutation(tails).tolist()], np.float32)
    turns, shares = np.tile(np.arange(count), max(1, _DRAWS // count)), 0.0
    for chosen in np.array_split(turns, math.ceil(len(turns) / _DRAWS)):
        rows = np.arange(len(chosen))
        given = draws[rows] + (lucky[rows] - draws[rows, chosen])[:, None] * (unit[chosen] @ unit.T)
        shares += float((1 / np.maximum((given > level - 1e-4).sum(axis=1), 1)).sum())
    return int(min(count, math.ceil(count * shares / len(turns) - 1e-6)))


def textbook_pbo(returns: Floats) -> float | None:
    """Over every way to halve ten blocks of the periods. Copies count once. The returns have no NaN."""
    if returns.shape[1] < 2 * GROUPS:
        return None
    edges = np.linspace(0, returns.shape[1], GROUPS + 1).astype(int)
    blocks = np.split(returns, edges[1:-1], axis=1)
    sums = [each.sum(axis=1) for each in blocks] + [np.einsum("ij,ij->i", each, each) for each in blocks]
    distinct = np.unique(np.column_stack(sums), axis=0)
    if len(distinct) < 2:
        return None

    def score(sums: Floats, masks: Masks) -> Floats:
        periods = masked_mean(np.diff(edges)[None].astype(float), masks)
        mean, square = (masked_mean(each, masks) / periods for each in np.hsplit(sums, 2))
        return np.asarray(mean / np.sqrt(np.maximum(square - mean**2, 1e-300)))

    return overfit_probability(distinct, purged_splits(GROUPS, GROUPS, HELD_OUT), score)
