"""The quick screen: cheap reasons to drop a candidate, from one backtest on open bars."""

from collections.abc import Mapping

import numpy as np

from forven_core.evidence import Check
from forven_core.markets.bars import Market
from forven_core.strategies.history import legs
from forven_core.strategies.result import Backtest
from forven_core.strategies.skill import sharpe
from gauntlet.checks import decided, undecided
from gauntlet.subject import Subject

TERMINAL = ("enough_trades", "plausible", "not_overfit", "distinct")
MIN_TRADES = 30
MAX_PLAUSIBLE_SHARPE = 15.0
MAX_LIKENESS = 0.95
_LUCKY_DAYS_SHARE = 0.005
_MAX_SPIKE_SHARE = 0.002


def quick_screen(subject: Subject) -> list[Check]:
    """A fault in the data is a hold, and nothing else is decided until it is mended."""
    quality = _data_quality(subject)
    if not quality.passed:
        return [quality]
    trades = _trades(subject.backtest)
    return [
        quality,
        trades,
        *([_plausible(subject.backtest), _overfit(subject.backtest)] if trades.passed else []),
    ]


def distinct(backtest: Backtest, others: Mapping[str, Backtest]) -> Check:
    """Whether daily returns differ enough from each of these strategies', by id. Equal texts behave equally."""
    likeness = {other: _correlation(backtest, others[other]) for other in others}
    nearest = max(likeness, key=likeness.__getitem__, default=None)
    if nearest is None:
        return decided("distinct", 0, MAX_LIKENESS, True, "No strategy came before it.")
    passed = likeness[nearest] < MAX_LIKENESS
    reason = f"Its daily returns correlate {likeness[nearest]:.2f} with those of {nearest}"
    reason += ", the most alike." if passed else f", and {MAX_LIKENESS} or more makes it a duplicate."
    return decided("distinct", likeness[nearest], MAX_LIKENESS, passed, reason, nearest=nearest)


def beyond_luck(merit: float, subject: Subject) -> Check:
    """For a bred rule: whether its evidence pays for the choices that the search made in writing it."""
    least = subject.thresholds.min_merit
    passed = merit >= least
    reason = f"A skill Sharpe of {subject.backtest.skill_sharpe:.2f} on open bars is " + (
        "more than a search usually finds in noise" if passed else "no more than a search finds in noise"
    )
    return decided(
        "beyond_luck",
        merit,
        least,
        passed,
        f"{reason}, for a rule of this size: its merit is {merit:.1f}, and {least:g} is needed.",
    )


def _correlation(one: Backtest, other: Backtest) -> float:
    _, here, there = np.intersect1d(one.days, other.days, assume_unique=True, return_indices=True)
    pair = np.array([one.daily_returns[here], other.daily_returns[there]])
    return float(np.corrcoef(pair)[0, 1]) if len(here) > 2 and pair.std(axis=1).all() else 0.0


def _data_quality(subject: Subject) -> Check:
    traded = legs(subject.history.markets, subject.strategy.hedge)
    for market in traded:
        if len(market.bars) > 1 and not np.ptp(market.bars.close):
            reason = (
                f"{market.name}'s close is {market.bars.close[0]:g} on all {len(market.bars):,} open bars, "
                "so there is nothing to trade. Check that the right column was imported."
            )
            return undecided("data_quality", reason)
    share, name = max((_spike_share(market), market.name) for market in traded)
    if share <= _MAX_SPIKE_SHARE:
        return decided(
            "data_quality", share, _MAX_SPIKE_SHARE, True, "The open bars show no run of bad prices."
        )
    reason = (
        f"On {share:.1%} of {name}'s open bars the close leaps and comes straight back, as bad prices do, "
        f"and the limit is {_MAX_SPIKE_SHARE:.1%}. "
        f"See `forven data check {name}`; it is held until the bars change."
    )
    return undecided("data_quality", reason, share, _MAX_SPIKE_SHARE)


def _spike_share(market: Market) -> float:
    """Of closes that move over 5%, and 25 times a usual move, and at once go nine tenths of the way back."""
    moves = np.diff(np.log(market.bars.close))
    if len(moves) < 2 or not moves.any():
        return 0.0
    out, back = np.abs(moves[:-1]), np.abs(moves[:-1] + moves[1:])
    return float(np.mean((out > max(0.05, 25 * np.median(np.abs(moves[moves != 0])))) & (back < out / 10)))


def _trades(backtest: Backtest) -> Check:
    enough = len(backtest.trades) >= MIN_TRADES
    reason = f"It made {len(backtest.trades):,} trades on open bars" + (
        "." if enough else f", too few to measure an edge: {MIN_TRADES} are needed."
    )
    if not len(backtest.trades):
        reason += " Check that its entry can be true, and that its windows are shorter than the history."
    return decided("enough_trades", len(backtest.trades), MIN_TRADES, enough, reason)


def _plausible(backtest: Backtest) -> Check:
    ratio = backtest.sharpe
    plausible = ratio < MAX_PLAUSIBLE_SHARPE
    reason = f"A Sharpe of {ratio:.2f} " + (
        "is within what markets allow."
        if plausible
        else f"is over the limit of {MAX_PLAUSIBLE_SHARPE:g}, and points to bad prices or missing costs."
    )
    return decided("plausible", ratio, MAX_PLAUSIBLE_SHARPE, plausible, reason)


def _overfit(backtest: Backtest) -> Check:
    """A fitted rule's result tends to rest on one stretch of history, or on a handful of days."""
    first, second = (
        float(sharpe(half, backtest.days_per_year)) for half in np.array_split(backtest.skill_returns, 2)
    )
    lucky = max(1, round(_LUCKY_DAYS_SHARE * len(backtest.skill_returns)))
    trimmed = float(sharpe(np.sort(backtest.skill_returns)[:-lucky], backtest.days_per_year))
    weakest = min(first, second, trimmed)
    reason = (
        f"Skill Sharpe is {first:.2f} and {second:.2f} in the two halves of the open bars, and {trimmed:.2f} "
        f"without its best {lucky} days"
        + ("." if weakest > 0 else ". Each must be above 0 to show lasting skill.")
    )
    figures = {"first_half": first, "second_half": second, "without_best_days": trimmed}
    return decided("not_overfit", weakest, 0, weakest > 0, reason, **figures)
