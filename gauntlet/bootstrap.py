"""Gate 4: does the result survive resampling, beat its own positions mistimed, and bear a storm?"""

from typing import TYPE_CHECKING

import numpy as np

from forven_core.evidence import Check
from forven_core.markets.bars import Floats
from gauntlet.checks import decided, gate
from gauntlet.statistics import block_length

if TYPE_CHECKING:  # It brings in SciPy, which `assess` has no use for.
    from gauntlet.subject import Holdout

RESAMPLES = 2000


def run_bootstrap_robustness(holdout: "Holdout") -> Check:
    limits, returns = holdout.thresholds, holdout.backtest.skill_returns
    block = block_length(returns)
    positive = float(np.mean(resampled_means(returns, block, RESAMPLES, np.random.default_rng(0)) > 0))
    beaten = holdout.shifts.share_beaten()
    return gate(
        "bootstrap_robustness",
        [
            decided(
                "bootstrap",
                positive,
                limits.min_positive_share,
                positive > limits.min_positive_share,
                f"Skill Sharpe is positive in {positive:.1%} of block resamples of the sealed days, "
                f"and over {limits.min_positive_share:.0%} is needed.",
                mean_block_days=block,
            ),
            decided(
                "timing",
                beaten,
                limits.min_shifts_beaten,
                beaten >= limits.min_shifts_beaten,
                f"Its timing beats {beaten:.1%} of shifts of the same positions, "
                f"and {limits.min_shifts_beaten:.0%} is needed.",
            ),
            *holdout.subject.stress,
        ],
    )


def resampled_sharpes(returns: Floats, seed: int = 0) -> Floats:
    """Per period. One seed draws the same blocks twice, which gives two moments of the same resamples."""
    means, squares = (
        resampled_means(returns**power, block_length(returns), RESAMPLES, np.random.default_rng(seed))
        for power in (1, 2)
    )
    deviations = np.sqrt(np.maximum(squares - means**2, 0) * len(returns) / (len(returns) - 1))
    return np.asarray(np.divide(means, deviations, out=np.zeros_like(means), where=deviations > 1e-8))


def resampled_means(returns: Floats, mean_block: float, count: int, rng: np.random.Generator) -> Floats:
    """The stationary bootstrap (Politis and Romano 1994), adding up whole blocks from running sums."""
    rows = len(returns)
    running = np.concatenate([[0], np.cumsum(np.tile(returns, 2))])
    totals, left = np.zeros(count), np.full(count, rows)
    while left.any():
        starts, lengths = (
            rng.integers(rows, size=count),
            np.minimum(rng.geometric(1 / mean_block, count), left),
        )
        totals += running[starts + lengths] - running[starts]
        left -= lengths
    return totals / rows
