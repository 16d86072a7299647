"""Gate 5: is there an idea behind the rule, does it make money in more than one regime, and is there room?"""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.evidence import Check
from forven_core.markets.bars import Floats, Market
from forven_core.markets.instrument import Instrument
from gauntlet.checks import decided, gate, undecided
from gauntlet.fills import MemberFills
from gauntlet.subject import Holdout, Subject

MIN_HYPOTHESIS_WORDS = 4
BAR_PARTICIPATION, DAY_PARTICIPATION = 0.10, 0.01
_THINNEST_SHARE = 0.1  # of the value traded. Members this minor may be too thin, or could be left out.


def run_structural_validation(holdout: Holdout) -> Check:
    subject, backtest = holdout.subject, holdout.backtest
    profit = backtest.total_return
    split = subject.regimes.split(holdout.history, backtest)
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
    """The capital at which a member's typical order would be a tenth of its bar's volume, or 1% of a day's.

    It is taken from the later half of the trading, since markets deepen and dry up.
    """
    asked, backtest = subject.config.capital, subject.backtest
    turnover = np.cumsum(backtest.holdings.traded.sum(axis=1, dtype=np.float64))
    since = int(backtest.timestamp[np.searchsorted(turnover, turnover[-1] / 2)])
    found = [
        _room(market, subject.fills.of(member), since)
        for member, market in enumerate(subject.history.markets)
        if _has_volume(market)
    ]
    *rooms, values = np.reshape([each for each in found if each], (-1, 3)).T
    if not len(values):
        reason = (
            "There is no volume in known units, so capacity is unknown. Check the depth before you trade."
        )
        return Check(
            name="capacity",
            value=None,
            threshold=asked,
            passed=True,
            reason=reason,
            metrics={"measured": False},
        )
    room, most = (_weighted_quantile(each, values, _THINNEST_SHARE) for each in rooms)
    if room <= asked < most:
        reason = (
            f"The volume could count units or money, so there is room for either {room:,.0f} or {most:,.0f} of "
            f"capital, and {asked:,.0f} is asked for. Import the file again with --replace, and --columns "
            "volume=NAME for units or --columns quote_volume=NAME for money."
        )
        return undecided("capacity", reason, room, asked)
    reason = f"Volume leaves room for {room:,.0f} of capital, in the quote currency, and {asked:,.0f} is asked for."
    if unknown := sum(len(each.bars) > 0 for each in subject.history.markets) - len(found):
        reason += f" That leaves out the members with no volume in known units, which number {unknown:,}."
    return decided("capacity", room, asked, room > asked, reason, measured=True)


def _has_volume(market: Market) -> bool:
    """A future's is in contracts, which only its multiplier turns into units."""
    in_contracts = market.instrument is Instrument.FUTURE and not market.terms.multiplier
    in_ticks = market.volume_unit_unknown and not market.volume_may_be_money
    return not (in_ticks or in_contracts) and bool(market.bars.volume.any())


def _room(market: Market, fills: MemberFills, since: int) -> tuple[float, float, float] | None:
    """The least and the most that the member's own capacity from `since` could be, and the value traded in it."""
    bars = market.bars
    later = bars.timestamp[fills.bar] >= since
    if not later.any():
        return None
    rows, units = fills.bar[later], np.abs(fills.units[later])
    volume = bars.volume * (market.terms.multiplier or 1)
    if market.instrument is Instrument.FUTURE and (real := market.columns.get("price")):
        worth = real.value[real.time.searchsorted(bars.timestamp).clip(max=len(real.time) - 1)]
        volume *= np.where(worth > 0, worth / bars.close, 1)  # Its units are those of the adjusted price.
    _, day = np.unique(bars.timestamp // DAY_SECONDS, return_inverse=True)
    most = np.minimum(
        BAR_PARTICIPATION * volume[rows], DAY_PARTICIPATION * np.bincount(day, volume)[day[rows]]
    )
    values = units * bars.close[rows]
    sizes = (units, values if market.volume_may_be_money else units)
    rooms = [_weighted_quantile(most / each, values, 0.5) for each in sizes]
    return min(rooms), max(rooms), float(values.sum())


def _weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
