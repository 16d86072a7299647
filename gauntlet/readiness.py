"""The readiness steps. They read open bars only, so a candidate that fails one has cost no look."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError
from forven_core.evidence import Check
from forven_core.markets.bars import Market, Series
from forven_core.markets.joins import as_of, close_times, higher_bars
from forven_core.markets.schedule import ROUND_THE_CLOCK
from forven_core.markets.timeframe import timeframe_label
from forven_core.strategies.code import compares_members
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.skill import sharpe
from gauntlet.checks import decided, undecided
from gauntlet.statistics import block_length
from gauntlet.subject import Subject
from gauntlet.tuning import REFIT_SPAN, refit

JITTER_SPAN = 0.10
_TIMEFRAMES = (300, 900, 3600, 7200, 14_400, DAY_SECONDS, 7 * DAY_SECONDS)
_FEWEST_BARS = 500
_KEPT_A_DAY_LATE = 0.5
_PATHS = 1000
_MAX_DRAWS = 4_000_000


def timeframe_sweep(subject: Subject) -> Check:
    """The same rule on the next two longer bars. An edge need not carry over, but one timeframe must have it."""
    history, own = subject.history, max(market.bar_seconds for market in subject.history.markets)
    bars = max(len(market.bars) * market.bar_seconds for market in history.markets)
    found = {timeframe_label(own): subject.backtest.skill_sharpe}
    for seconds in [
        each for each in _TIMEFRAMES if each > own and not each % own and bars / each >= _FEWEST_BARS
    ][:2]:
        with suppress(DataError):  # the rule itself reads bars that these do not add up to
            longer = history.altered(partial(_on_longer_bars, seconds=seconds))
            found[timeframe_label(seconds)] = longer.run(subject.strategy).skill_sharpe
    best, least = max(found, key=found.__getitem__), subject.thresholds.min_open_sharpe
    reason = "Skill Sharpe is " + ", ".join(f"{value:.2f} on {name} bars" for name, value in found.items())
    reason += f", and over {least:g} is needed on one timeframe."
    return decided(
        "timeframe_sweep", found[best], least, found[best] > least, reason, skill_sharpe=found, best=best
    )


def _on_longer_bars(market: Market, seconds: int) -> Market:
    others = {
        name: _on_longer_bars(other, seconds) if other.bar_seconds == market.bar_seconds else other
        for name, other in market.others.items()
    }
    longer = replace(market, bars=higher_bars(market, seconds), bar_seconds=seconds, others=others)
    closes = close_times(longer)
    columns = {
        name: Series(longer.bars.timestamp, closes, as_of(column.known_at, column.value, closes, seconds))
        for name, column in market.columns.items()
    }
    return replace(longer, columns=columns)


def optimise(subject: Subject) -> tuple[Strategy, Check]:
    """The best-founded parameters within a quarter of the present ones, which may be those very ones."""
    variants = subject.parameters.variants(48, REFIT_SPAN)
    returns = subject.history.skill_returns(variants)
    chosen = refit(returns)
    before, after = sharpe(returns[[0, chosen]], subject.history.days_per_year).tolist()
    best, least = variants[chosen], subject.thresholds.min_open_sharpe
    changes = {
        name: value for name, value in best.parameters.items() if value != subject.strategy.parameters[name]
    }
    listed = ", ".join(f"{name} = {value:g}" for name, value in changes.items()) or "other numbers"
    reason = (
        f"Of {len(variants)} settings, the middle of the best is {listed}: skill Sharpe {after:.2f}, from {before:.2f}."
        if chosen
        else f"Of {len(variants)} settings, its own is the middle of the best, with skill Sharpe {before:.2f}."
    ) + f" Over {least:g} is needed."
    return best, decided(
        "parameter_optimisation", after, least, after > least, reason, before=before, parameters=changes
    )


def confirmation(subject: Subject) -> Check:
    """The stored text, read afresh and stepped through every bar as an agent would, must give the same trades."""
    history, backtest, least = subject.history, subject.backtest, subject.thresholds.min_open_sharpe
    stepped = History(history.markets, history.costs).run(parse(subject.strategy.text), skip=False)
    same = backtest.trades == stepped.trades and np.allclose(
        backtest.equity, stepped.equity, rtol=1e-9, atol=0
    )
    reason = (
        f"Stepped bar by bar it makes the same {len(stepped.trades):,} trades. "
        f"Its skill Sharpe is {stepped.skill_sharpe:.2f}, and over {least:g} is needed."
        if same
        else "Stepped bar by bar it trades differently, which is a fault in the engine. Please report it."
    )
    return decided("confirmation", stepped.skill_sharpe, least, same and stepped.skill_sharpe > least, reason)


def monte_carlo(subject: Subject) -> Check:
    """Histories of as many trades, drawn with replacement. Where trades overlap or mean nothing, blocks of days."""
    backtest = subject.backtest
    by_days = backtest.holds_weights or len(subject.history.markets) > 1
    gains = backtest.daily_returns if by_days else backtest.trades.net_return
    count, block = len(gains), block_length(gains) if by_days else 1
    paths = max(100, min(_PATHS, _MAX_DRAWS // count))
    starts = np.random.default_rng(0).integers(count, size=(paths, -(-count // block)))
    logs = np.log(np.maximum(1 + np.resize(gains, count + block - 1), 1e-12)).astype(np.float32)
    draws = sliding_window_view(logs, block)[starts].reshape(paths, -1)[:, :count]
    levels = np.cumsum(draws, axis=1)
    falls = 1 - np.exp((levels - np.maximum.accumulate(np.maximum(levels, 0), axis=1)).min(axis=1))
    chance, bad_fall = float(np.mean(levels[:, -1] <= 0)), float(np.quantile(falls, 0.95))
    most = subject.thresholds.max_loss_chance
    reason = (
        f"With its {'days' if by_days else 'trades'} redrawn {paths:,} times, {chance:.1%} of histories lose money, "
        f"and the limit is {most:.0%}. One in twenty falls {bad_fall:.0%} or more."
    )
    return decided("monte_carlo", chance, most, chance < most, reason, drawdown_95=bad_fall)


def parameter_jitter(subject: Subject) -> Check:
    variants = subject.parameters.variants(20, JITTER_SPAN, every_number=True)
    least = subject.thresholds.min_jitter_retention
    returns = subject.history.skill_returns(variants)
    # A copy that trades just as the rule does had only idle numbers moved, and would pad the median.
    moved = (returns != returns[0]).any(axis=1)
    if not moved.any():
        return decided("parameter_jitter", 1, least, True, "No 10% change in its numbers changes its trades.")
    ratios = sharpe(returns, subject.backtest.days_per_year)
    kept = float(np.median(ratios[moved]) / ratios[0]) if ratios[0] > 0 else 0.0
    reason = (
        f"With its numbers moved by up to 10%, it typically keeps {kept:.0%} of its skill Sharpe, "
        f"and {least:.0%} is needed."
    )
    return decided(
        "parameter_jitter", kept, least, kept >= least, reason, worst_skill_sharpe=float(ratios.min())
    )


def cost_stress(subject: Subject) -> Check:
    """Mean return falls almost in a straight line with costs, so two runs place the break-even cost."""
    history, backtest, paid = subject.history, subject.backtest, subject.fills.cost_bps
    if extra := paid:
        dearer = history.run(subject.strategy, cost_factor=2)
    else:  # There is nothing to double.
        extra, costs = 1.0, history.costs.times(2).model_copy(update={"fee_bps": 1.0, "slippage_bps": 0.0})
        charged = [replace(each, terms=each.terms._replace(cost_bps=None)) for each in history.markets]
        dearer = History(charged, costs).run(subject.strategy)
    margins = [
        before.mean() / max(before.mean() - after.mean(), 1e-18)
        for before, after in (
            (backtest.skill_returns, dearer.skill_returns),
            (backtest.daily_returns, dearer.daily_returns),
        )
    ]
    break_even, least = max(0.0, paid + extra * float(min(margins))), subject.thresholds.min_cost_cover * paid
    reason = (
        f"It breaks even at {break_even:.1f} bps a side, and over {least:.1f} bps is needed: "
        f"{subject.thresholds.min_cost_cover:g} times the {paid:.3g} that it pays. "
        f"At {paid + extra:.3g} bps its skill Sharpe is {dearer.skill_sharpe:.2f}."
    )
    return decided(
        "cost_stress", break_even, least, break_even > least, reason, stressed_sharpe=dearer.skill_sharpe
    )


def stale_opens(subject: Subject) -> list[Check]:
    """For outside weights or a rule that compares members, where daily opens only repeat the close before.

    Exchanges close hours apart, so such an open is older than another's close, and that looks like a day's lead.
    """
    history, own = subject.history, subject.backtest.skill_sharpe
    stale = set(filter(_has_stale_opens, history.markets))
    compares = len(history.markets) > 1 and compares_members(subject.strategy.program)
    if not stale or not (compares or subject.strategy.pushed) or own <= 0:
        return []
    late = history.altered(lambda market: replace(market, closes_only=True) if market in stale else market)
    kept = late.run(subject.strategy).skill_sharpe / own
    reason = (
        f"In {len(stale):,} members the opens repeat the close before, when their exchange may have been shut. "
        f"Traded at the next close, it keeps {kept:.0%} of its skill Sharpe, and {_KEPT_A_DAY_LATE:.0%} is needed."
    )
    if kept < _KEPT_A_DAY_LATE:
        return [
            undecided("stale_opens", f"{reason} Import true opens, or closes alone.", kept, _KEPT_A_DAY_LATE)
        ]
    return [decided("stale_opens", kept, _KEPT_A_DAY_LATE, True, reason)]


def _has_stale_opens(market: Market) -> bool:
    bars = market.bars
    shuts = market.bar_seconds >= DAY_SECONDS and market.days_per_year < ROUND_THE_CLOCK
    repeats = np.isclose(bars.open[1:], bars.close[:-1], rtol=1e-9, atol=0).sum()
    return shuts and not market.closes_only and bool(repeats > len(bars) / 2)


def regime_split(subject: Subject) -> Check:
    if not subject.regimes.names:
        return undecided(
            "regime_split",
            f"Telling regimes apart needs 100 open days on which prices move, "
            f"and it has {len(subject.backtest.days):,} in all.",
        )
    split = subject.regimes.split(subject.history, subject.backtest)
    return split.check("regime_split", subject.thresholds.min_regimes, "open")
