"""A whole backtest and its score, as plainly as they can be written, to hold the kernel against."""

import math
import statistics
from itertools import groupby
from types import SimpleNamespace

from plain_ledger import OPEN, Leg
from plain_traders import Hedged, Quoting, Single

ABSENT = {
    **dict.fromkeys(["long_entry", "long_exit", "short_entry", "short_exit", "skew"], 0),
    **dict.fromkeys(["stop_loss", "take_profit", "trailing_stop", "max_bars"], math.inf),
    **dict.fromkeys(["bid", "ask"], math.nan),
    **dict.fromkeys(["size", "hedge_ratio", "lots"], 1),
}


def simulate(market, costs, slots, start, stop, hedge=None, at_closes=False):
    """`slots` maps each slot that the strategy sets, bar the hedge, to its value on every bar."""
    bars, legs = market.bars, [Leg(each) for each in (market, hedge) if each]
    account = (Hedged if hedge else Quoting if slots.keys() & {"bid", "ask"} else Single)(
        costs, legs, at_closes
    )
    marks, first = {}, None
    for bar in range(start, stop):
        time = int(bars.timestamp[bar])
        now = SimpleNamespace(time=time, end=time + market.bar_seconds, last_close=bars.close[bar - 1])
        now.open, now.high, now.low = bars.open[bar], bars.high[bar], bars.low[bar]
        now.outcomes = [outcome(leg.market, market, bar) for leg in legs]
        account.settle((time, OPEN))
        first = first or [
            (leg.market.bars.open[leg.rows[time]] if time in leg.rows else math.nan, leg.paid_by_one)
            for leg in legs
        ]
        for leg in legs:
            closed = leg.market.bars.count_before(time + 1)
            leg.price = leg.market.bars.close[closed - 1] if closed else math.nan
        account.step(bar, now, ABSENT | {name: values[bar - 1] for name, values in slots.items() if bar})
        if account.trade and bar == stop - 1:
            reason = "end" if now.outcomes[0] is None else "resolution"
            account.leave(bar, [leg.price for leg in legs], reason, now.outcomes)
        marks[bar] = SimpleNamespace(
            equity=account.equity(),
            held=[leg.held for leg in legs],
            closes=[leg.price for leg in legs],
            worths=[
                (leg.price if paid is None else paid, leg.paid_by_one)
                for leg, paid in zip(legs, now.outcomes, strict=True)
            ],
        )
    return scored(market, account, marks, first)


def outcome(leg, market, bar):
    """What the leg has been paid by the close of this bar of the main market, if it has resolved."""
    if not leg.resolution:
        return None
    time = leg.resolution.time
    with_main = bar == len(market.bars) - 1 and market.resolution and time <= market.resolution.time
    return (
        leg.resolution.outcome
        if with_main or time <= market.bars.timestamp[bar] + market.bar_seconds
        else None
    )


def holding_return(before, after, no_shares=False):
    """From one (price, funding paid so far) to another. 0 where there is none."""
    cost, worth = (1 - before[0], 1 - after[0]) if no_shares else (before[0], after[0] - after[1] + before[1])
    return worth / cost - 1 if cost > 0 else 0.0


def scored(market, account, marks, first):
    result = SimpleNamespace(days=[], daily_returns=[], skill_returns=[], market_returns=[])
    daily_equity, exposures, before = [1.0], [[] for _ in account.legs], first
    days = sorted({market.bars.timestamp[bar] // 86_400 for bar in marks})
    entries = [market.bars.timestamp[trade.entry_bar] // 86_400 for trade in account.trades]
    first_fill, window = days.index(entries[0]) if entries else 0, round(5 * market.days_per_year)
    for day, whole_day in groupby(range(len(market.bars)), lambda bar: market.bars.timestamp[bar] // 86_400):
        whole_day = list(whole_day)
        if not (traded := [marks[bar] for bar in whole_day if bar in marks]):
            continue
        last, drift, usuals = traded[-1], 0, []
        for at, leg in enumerate(account.legs):
            usual = statistics.fmean(exposures[at][first_fill:][-window:] or [0])
            usuals.append((usual, (last.worths[at][1] - before[at][1]) / (before[at][0] or 1)))
            no_shares = leg.binary and usual < 0
            drift += (-usual if no_shares else usual) * holding_return(before[at], last.worths[at], no_shares)
            mean_held = sum(mark.held[at] for mark in traded) / len(whole_day)
            exposures[at].append(exposure(leg, mean_held, last.closes[at], last.equity))
        if len(usuals) == 2 and usuals[0][0] * usuals[1][0] < 0:  # funding on what is hedged is no drift
            hedged = min(abs(usual) for usual, _ in usuals)
            drift += sum(
                math.copysign(hedged, usual) * (paid if paid == paid else 0) for usual, paid in usuals
            )
        result.days.append(day * 86_400)
        result.daily_returns.append(last.equity / daily_equity[-1] - 1 if daily_equity[-1] else 0.0)
        result.market_returns.append(holding_return(before[0], last.worths[0]))
        result.skill_returns.append(result.daily_returns[-1] - drift)
        daily_equity.append(last.equity)
        before = last.worths

    result.account, result.equity = account, [mark.equity for mark in marks.values()]
    result.exposure = [
        exposure(account.main, mark.held[0], mark.closes[0], mark.equity) for mark in marks.values()
    ]
    result.total_return = result.equity[-1] - 1
    result.buy_and_hold_return = holding_return(first[0], before[0])
    result.sharpe = sharpe(result.daily_returns, market.days_per_year)
    result.skill_sharpe = sharpe(result.skill_returns, market.days_per_year)
    result.max_drawdown, result.daily_drawdown = drawdown(result.equity), drawdown(daily_equity)
    return result


def exposure(leg, held, price, equity):
    return math.copysign(leg.value(held, price), held) / equity if equity else 0.0


def sharpe(returns, days_per_year):
    deviation = statistics.stdev(map(float, returns)) if len(returns) > 1 else 0
    return statistics.fmean(returns) / deviation * math.sqrt(days_per_year) if deviation else 0.0


def drawdown(equity):
    peak, deepest = 1.0, 0.0
    for value in equity:
        peak = max(peak, value)
        deepest = max(deepest, 1 - value / peak)
    return deepest
