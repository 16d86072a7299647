"""Gate 5: is there an idea behind the rule, does it make money in more than one regime, and is there room?"""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.evidence import Check
from forven_core.markets.bars import Market
from forven_core.strategies.result import Backtest
from gauntlet.checks import decided, gate
from gauntlet.subject import Holdout, Subject

MIN_HYPOTHESIS_WORDS = 4
BAR_PARTICIPATION, DAY_PARTICIPATION = 0.10, 0.01


def run_structural_validation(holdout: Holdout) -> Check:
    subject, record = holdout.subject, holdout.record
    profit = record.total_return
    split = subject.regimes.split(holdout.history.markets[0], record)
    return gate(
        "structural_validation",
        [
            split.check("regimes", holdout.thresholds.min_regimes, "sealed"),
            decided(
                "profit",
                profit,
                0,
                profit > 0,
                f"It returns {profit:+.1%} on sealed bars, and needs over 0%.",
            ),
            hypothesis(subject),
            capacity(subject),
        ],
    )


def hypothesis(subject: Subject) -> Check:
    text = subject.strategy.hypothesis
    # Scripts written without spaces take about two characters to a word.
    words = max(len(set(text.casefold().split())), len({each for each in text if ord(each) >= 0x2E80}) // 2)
    stated = words >= MIN_HYPOTHESIS_WORDS
    reason = (
        "It states a hypothesis."
        if stated
        else f"Its hypothesis is too short: {MIN_HYPOTHESIS_WORDS} different words are needed, and it has {words}. "
        "Say why the effect should exist, or who pays for it."
        if words
        else f'It states no hypothesis. Begin it with a """sentence""" of {MIN_HYPOTHESIS_WORDS} words or more '
        "that says why it should work."
    )
    return decided("hypothesis", words, MIN_HYPOTHESIS_WORDS, stated, reason)


def capacity(subject: Subject) -> Check:
    """The capital at which a typical entry would be a tenth of its bar's traded value, or 1% of a day's."""
    asked, markets = subject.config.capital, subject.history.markets
    found = [_capacity(*pair) for pair in zip(markets, subject.record.backtests, strict=True)]
    known = [each for each in found if each is not None]
    if not known:
        reason = "The market has no volume in known units, so capacity is unknown. Check its depth before you trade it."
        return Check(
            name="capacity",
            value=None,
            threshold=asked,
            passed=True,
            reason=reason,
            metrics={"measured": False},
        )
    room = min(known) * len(markets)
    reason = f"Volume leaves room for {room:,.0f} of capital, in the quote currency, and {asked:,.0f} is asked for."
    return decided("capacity", room, asked, room > asked, reason, measured=True)


def _capacity(market: Market, backtest: Backtest) -> float | None:
    """From the later half of its entries, since markets deepen and dry up."""
    bars, trades = market.bars, backtest.trades[len(backtest.trades) // 2 :]
    if market.volume_unit_unknown or not bars.volume.any() or not trades:
        return None
    rows = np.searchsorted(bars.timestamp, [trade.entry_time for trade in trades])
    _, day = np.unique(bars.timestamp // DAY_SECONDS, return_inverse=True)
    units = np.minimum(
        BAR_PARTICIPATION * bars.volume[rows], DAY_PARTICIPATION * np.bincount(day, bars.volume)[day[rows]]
    )
    equity = backtest.equity[np.maximum(rows - 1, 0)]
    return float(np.median(units * equity / [trade.quantity for trade in trades]))
