"""Gate 2: does the rule keep working when its parameters are refitted as time goes by?"""

import numpy as np

from forven_core.clock import iso
from forven_core.evidence import Check
from forven_core.strategies.history import History
from forven_core.strategies.skill import sharpe
from gauntlet.checks import decided, gate
from gauntlet.subject import Holdout
from gauntlet.tuning import REFIT_SPAN, refit

WINDOWS = 5


def run_walk_forward(holdout: Holdout) -> Check:
    """The sealed bars are cut into test windows, each traded with parameters refitted on all earlier bars.

    Each setting is run once over the whole history, and a window takes its days from the setting chosen for
    it. No day's return depends on a later day, so this equals refitting as the windows arrive.
    """
    subject, limits = holdout.subject, holdout.thresholds
    whole = History(holdout.history.markets, holdout.history.costs)
    backtest, variants = (
        whole.run(subject.strategy),
        subject.parameters.variants(32, REFIT_SPAN, every_number=True),
    )
    returns = whole.skill_returns(variants)

    tested, windows = [], []
    for days in np.array_split(np.flatnonzero(backtest.days >= holdout.history.since), WINDOWS):
        chosen = refit(returns[:, : days[0]])
        tested.append(returns[chosen, days])
        windows.append(
            {
                "from": iso(int(backtest.days[days[0]])),
                "training_sharpe": float(sharpe(returns[chosen, : days[0]], whole.days_per_year)),
                "test_sharpe": float(sharpe(tested[-1], whole.days_per_year)),
                "parameters": dict(variants[chosen].parameters),
            }
        )
    forward = float(sharpe(np.concatenate(tested), whole.days_per_year))
    trained = float(np.mean([window["training_sharpe"] for window in windows]))  # type: ignore[arg-type]
    ratio = forward / trained if trained > 0 else 0.0
    how = f"Refitted for each of {WINDOWS} sealed windows" if len(variants) > 1 else "With no number to refit"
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
