"""Gate 3: combinatorial purged cross-validation, and the probability of backtest overfitting.

López de Prado 2018, chapters 7 and 12; Bailey, Borwein, López de Prado and Zhu 2017.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forven_core.clock import DAY_SECONDS
from forven_core.evidence import Check
from forven_core.markets.bars import Floats
from forven_core.strategies.result import Backtest
from gauntlet.checks import decided, gate
from gauntlet.statistics import block_length

if TYPE_CHECKING:  # It brings in SciPy, which `assess` has no use for.
    from gauntlet.subject import Holdout

GROUPS, HELD_OUT, COPIES = 10, 5, 9
EMBARGO_SHARE = 0.005

Masks = NDArray[np.bool_]  # (splits, rows)


class Splits(NamedTuple):
    train: Masks
    test: Masks
    paths: int  # how often each group is tested


def purged_splits(rows: int, groups: int, held_out: int, purge: int = 0, embargo: int = 0) -> Splits:
    """Every choice of test groups. Training loses `purge` rows on each side of one, and `embargo` more after it."""
    edges = np.linspace(0, rows, groups + 1).astype(int)
    choices = list(combinations(range(groups), held_out))
    test, train = np.zeros((len(choices), rows), bool), np.ones((len(choices), rows), bool)
    for split, chosen in enumerate(choices):
        for group in chosen:
            test[split, edges[group] : edges[group + 1]] = True
            train[split, max(0, edges[group] - purge) : edges[group + 1] + purge + embargo] = False
    return Splits(train, test, math.comb(groups - 1, held_out - 1))


def masked_mean(returns: Floats, masks: Masks) -> Floats:
    """Shaped (splits, strategies), from returns shaped (strategies, rows)."""
    means: Floats = masks.astype(float) @ returns.T / np.maximum(masks.sum(axis=1, keepdims=True), 1)
    return means


def masked_sharpe(returns: Floats, masks: Masks) -> Floats:
    mean = masked_mean(returns, masks)
    return mean / np.sqrt(np.maximum(masked_mean(returns**2, masks) - mean**2, 1e-300))


def overfit_probability(
    returns: Floats, splits: Splits, score: Callable[[Floats, Masks], Floats] = masked_sharpe
) -> float:
    """The share of splits in which the best strategy in training is no better than the median in testing."""
    trained, tested = score(returns, splits.train), score(returns, splits.test)
    winners = np.take_along_axis(tested, trained.argmax(axis=1)[:, None], axis=1)
    ranks = 1 + (tested < winners).sum(axis=1)
    return float(np.mean(ranks / (len(returns) + 1) <= 0.5))


def run_cpcv_pbo(holdout: "Holdout") -> Check:
    """The strategy competes with time-shifted copies of itself, where the textbook has it face its own variants.

    Variants of a real edge are all about as good, so the textbook form rejects it as often as noise. One lucky
    copy could win everywhere and give a low figure, so it is never put below the share of splits in which the
    strategy itself tests no better than the median.
    """
    returns = holdout.shifts.daily(COPIES)
    splits, purge = _splits_for(holdout.backtest, returns.shape[1])
    own = masked_sharpe(returns, splits.test)
    behind = np.mean((own < own[:, :1]).sum(axis=1) < len(returns) / 2)
    pbo, most = max(overfit_probability(returns, splits), float(behind)), holdout.thresholds.max_pbo
    reason = (
        f"Against {COPIES} time-shifted copies of itself, over {len(splits.test)} purged splits of the sealed "
        f"days, the probability of overfitting is {pbo:.2f}, and under {most:.2f} is needed."
    )
    figures = {"splits": len(splits.test), "paths": splits.paths, "purge_days": purge}
    return gate("cpcv_pbo", [decided("pbo", pbo, most, pbo < most, reason, **figures)])


def with_search_pbo(check: Check, open_backtest: Backtest, trial_returns: Floats) -> Check:
    """Adds the textbook figure, across a search's trials on open bars. It informs, and decides nothing."""
    pbo = overfit_probability(trial_returns, _splits_for(open_backtest, trial_returns.shape[1])[0])
    note = f"For comparison, across {len(trial_returns)} of the search's trials on open bars it is {pbo:.2f}."
    return check.model_copy(
        update={"reason": f"{check.reason} {note}", "metrics": check.metrics | {"search_pbo": pbo}}
    )


def _splits_for(backtest: Backtest, days: int) -> tuple[Splits, int]:
    """Purged by the days that are not independent: those that nine trades in ten are held for or, under a weight
    rule, those over which returns resemble each other."""
    held = backtest.trades.exit_time - backtest.trades.entry_time
    linked = (
        block_length(backtest.skill_returns)
        if backtest.holds_weights or not len(held)
        else math.ceil(np.quantile(held, 0.9) / DAY_SECONDS)
    )
    purge = min(linked, days // GROUPS // 4)
    return purged_splits(days, GROUPS, HELD_OUT, purge, math.ceil(EMBARGO_SHARE * days)), purge
