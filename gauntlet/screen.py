"""The quick screen: cheap reasons to drop a candidate, from one backtest on open bars."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from forven_core.evidence import Check
from forven_core.markets.bars import Market
from forven_core.strategies.history import legs
from forven_core.strategies.result import Backtest
from forven_core.strategies.skill import sharpe
from gauntlet.checks import decided, matter, undecided
from gauntlet.statistics import dependence
from gauntlet.subject import Subject

TERMINAL = ("enough_trades", "plausible", "not_overfit", "distinct")
MIN_TRADES = 30
MIN_DAYS = 60
MAX_PLAUSIBLE_SHARPE = 15.0
MAX_LIKENESS = 0.95
_EXTREME_DAYS_SHARE = 0.005
_MAX_SPIKE_SHARE = 0.002


class Observations(NamedTuple):
    """How much a backtest gives to measure an edge from, and how much is needed."""

    found: int
    needed: int
    in_words: str

    @classmethod
    def of(cls, backtest: Backtest) -> "Observations":
        if backtest.holds_weights:
            held = np.count_nonzero(backtest.daily_returns)
            days = int(held / dependence(backtest.skill_returns))
            return cls(days, MIN_DAYS, f"held positions on {held:,} days, worth {days:,} independent ones,")
        if len(backtest.holdings.names) == 1:
            return cls(len(backtest.trades), MIN_TRADES, f"made {len(backtest.trades):,} trades")
        entries = len(np.unique(backtest.trades.entry_time))  # Members that enter together are one bet.
        return cls(entries, MIN_TRADES, f"opened trades at {entries:,} different times")


def quick_screen(subject: Subject) -> list[Check]:
    """A fault in the data is a hold, and nothing else is decided until it is mended."""
    quality = _data_quality(subject)
    if not quality.passed:
        return [quality]
    trades = _enough(subject)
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
    markets, hedge = subject.history.markets, subject.strategy.hedge
    spikes = [max((_spike_share(leg), leg.name) for leg in legs([each], hedge)) for each in markets]
    flat = [next(filter(_is_flat, legs([each], hedge)), None) for each in markets]
    flawed = [member for member, (share, _) in enumerate(spikes) if flat[member] or share > _MAX_SPIKE_SHARE]
    if not flawed or not matter(flawed, len(markets), subject.backtest.holdings.contributions):
        reason = (
            f"{len(flawed):,} of {len(markets):,} members have bad prices, such as {markets[flawed[0]].name}, "
            "but little of the result comes from them."
            if flawed
            else "The open bars show no run of bad prices."
        )
        worst = max(share for share, _ in spikes if share <= _MAX_SPIKE_SHARE)
        return decided("data_quality", worst, _MAX_SPIKE_SHARE, True, reason)
    if market := next(filter(None, flat), None):
        reason = (
            f"{market.name}'s close is {market.bars.close[0]:g} on all {len(market.bars):,} open bars, "
            "so there is nothing to trade. Check that the right column was imported."
        )
        return undecided("data_quality", reason)
    share, name = max(spikes)
    reason = (
        f"On {share:.1%} of {name}'s open bars the close leaps and comes straight back, as bad prices do, "
        f"and the limit is {_MAX_SPIKE_SHARE:.1%}. "
        f"See `forven data check {name}`; it is held until the bars change."
    )
    return undecided("data_quality", reason, share, _MAX_SPIKE_SHARE)


def _is_flat(market: Market) -> bool:
    return len(market.bars) > 1 and not np.ptp(market.bars.close)


def _spike_share(market: Market) -> float:
    """Of closes that move over 5%, and 25 times a usual move, and at once go nine tenths of the way back."""
    moves = np.diff(np.log(market.bars.close))
    if len(moves) < 2 or not moves.any():
        return 0.0
    out, back = np.abs(moves[:-1]), np.abs(moves[:-1] + moves[1:])
    return float(np.mean((out > max(0.05, 25 * np.median(np.abs(moves[moves != 0])))) & (back < out / 10)))


def _enough(subject: Subject) -> Check:
    found, needed, in_words = Observations.of(subject.backtest)
    reason = f"It {in_words} on open bars" + (
        "." if found >= needed else f", too few to measure an edge: {needed} are needed."
    )
    if not found:
        signal = "weight can be other than 0" if subject.strategy.holds_weights else "entry can be true"
        reason += f" Check that its {signal}, and that its windows are shorter than the history."
    return decided("enough_trades", found, needed, found >= needed, reason)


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
    """A fitted rule's result tends to rest on one stretch of history, or on a handful of days.

    Both tails are trimmed, since a real but modest edge is worth less than the best days of any history.
    """
    skill = backtest.skill_returns
    extreme = max(1, round(_EXTREME_DAYS_SHARE * len(skill)))
    first, second, trimmed = (
        float(sharpe(days, backtest.days_per_year))
        for days in (*np.array_split(skill, 2), np.sort(skill)[extreme:-extreme])
    )
    weakest = min(first, second, trimmed)
    reason = (
        f"Skill Sharpe is {first:.2f} and {second:.2f} in the two halves of the open bars, and {trimmed:.2f} "
        f"without its {extreme} best and {extreme} worst days"
        + ("." if weakest > 0 else ". Each must be above 0 to show lasting skill.")
    )
    figures = {"first_half": first, "second_half": second, "without_extreme_days": trimmed}
    return decided("not_overfit", weakest, 0, weakest > 0, reason, **figures)
