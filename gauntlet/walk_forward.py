"""Gate 2: does the rule keep working when its parameters are refitted as time goes by?"""

from statistics import fmean

import numpy as np

from forven_core.clock import iso
from forven_core.evidence import Check
from forven_core.markets.bars import Floats
from forven_core.strategies.skill import sharpe
from gauntlet.checks import decided, gate
from gauntlet.subject import Holdout
from gauntlet.tuning import refits

WINDOWS = 5
TRAINING_WINDOWS = 3


def run_walk_forward(holdout: Holdout) -> Check:
    """The sealed bars are cut into test windows, each traded with numbers refitted on all earlier bars.

    Real edges fade over decades, so a window is compared with the three windows' length just before it.
    """
    limits, whole = holdout.thresholds, holdout.history.starting(None)
    days = whole.basket[0]
    tests = np.array_split(np.flatnonzero(days >= holdout.history.since), WINDOWS)
    fits = refits(holdout.subject.parameters, whole, [int(test[0]) for test in tests])

    def annual(returns: Floats) -> float:
        return float(sharpe(returns, whole.days_per_year))

    pairs = list(zip(tests, fits, strict=True))
    before = [annual(fit.returns[: test[0]][-TRAINING_WINDOWS * len(test) :]) for test, fit in pairs]
    windows = [
        {
            "from": iso(int(days[test[0]])),
            "training_sharpe": training,
            "test_sharpe": annual(fit.returns[test]),
            "parameters": dict(fit.strategy.parameters),
        }
        for (test, fit), training in zip(pairs, before, strict=True)
    ]
    forward, trained = annual(np.concatenate([fit.returns[test] for test, fit in pairs])), fmean(before)
    ratio = forward / trained if trained > 0 else 0.0
    how = (
        f"Refitted for each of {WINDOWS} sealed windows"
        if holdout.subject.parameters.all
        else "With no number to refit"
    )
    return gate(
        "walk_forward",
        [
            decided(
                "out_of_sample",
                forward,
                limits.min_forward_sharpe,
                forward > limits.min_forward_sharpe,
                f"{how}, its skill Sharpe out of sample is {forward:.2f}, "
                f"and over {limits.min_forward_sharpe:g} is needed.",
                windows=windows,
            ),
            decided(
                "ratio",
                ratio,
                limits.min_forward_ratio,
                ratio > limits.min_forward_ratio,
                f"Sharpe {forward:.2f} out of sample is {ratio:.0%} of the {trained:.2f} in training, "
                f"and over {limits.min_forward_ratio:.0%} is needed.",
                in_sample=trained,
            ),
        ],
    )
