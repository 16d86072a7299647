"""The rules of docs/universes.md in pandas and plain loops, with units and cash as a broker would keep them."""

import math

import numpy as np
import pandas as pd

from forven_core.markets.bars import Bars, Market, MemberTerms, Series
from forven_core.markets.instrument import Instrument

DAY = 86_400


def random_universe(seed, members=6, days=260):
    """With holidays, late listings, delistings and returns to the list, and every kind of cost."""
    rng, markets = np.random.default_rng(seed), []
    closes_only = seed % 3 == 0
    for number in range(members):
        has = rng.random(days) > 0.08 * bool(number)
        if number % 3 == 1:
            has[: rng.integers(days // 3)] = False
        if number % 2 == 1:
            stop = rng.integers(days // 2, days)
            has[stop : stop + rng.choice([4, 5, 6, 30, days])] = False
        stamps = DAY * (18_000 + np.flatnonzero(has))
        path = 50 * np.exp(rng.normal(0, rng.uniform(0.005, 0.02), 2 * len(stamps)).cumsum())
        opens, close = path[::2], path[1::2]
        bars = Bars(
            stamps,
            opens,
            np.maximum(opens, close) * 1.01,
            np.minimum(opens, close) * 0.99,
            close,
            rng.uniform(1, 9, len(stamps)),
        )
        carry = np.where(rng.random(len(stamps)) < 0.01, np.nan, rng.normal(size=len(stamps)))
        settled = np.sort(np.concatenate([stamps + DAY // 3, stamps + DAY]))
        funded = seed % 2 and number != 2
        terms = MemberTerms(
            "AB"[number % 2], (None, 12.0)[number % 2], 4.0 * (number % 3), 100.0 * (number % 2)
        )
        markets.append(
            Market(
                f"M{number}", bars, DAY,
                instrument=Instrument.PERPETUAL if funded else Instrument.SPOT,
                funding=Series(settled, settled, rng.normal(1e-4, 1e-3, len(settled))) if funded else None,
                closes_only=closes_only, terms=terms, columns={"carry": Series(stamps, stamps + DAY, carry)},
            )
        )  # fmt: skip
    return markets


class Frames:
    def __init__(self, markets):
        self.markets = markets
        self.has = (
            pd.concat([pd.Series(1.0, each.bars.timestamp) for each in markets], axis=1).sort_index().notna()
        )
        self.listed = self.has.rolling(5, min_periods=1).max() > 0

    def own(self, compute):
        """`compute` is given each member's own bars. Its last value stands on a holiday, even if that is unknown."""
        columns = []
        for each in self.markets:
            bars = pd.DataFrame(
                vars(each.bars) | {name: column.value for name, column in each.columns.items()}
            )
            columns.append(compute(bars.set_index("timestamp")).reindex(self.has.index, method="ffill"))
        return pd.concat(columns, axis=1, keys=range(len(columns)))

    def over_own_bars(self, frame, compute):
        own = [
            compute(frame[member][self.has[member]]).reindex(frame.index, method="ffill") for member in frame
        ]
        return pd.concat(own, axis=1, keys=range(len(own)))


def ema(values, n):
    known = values.dropna()
    seeded = pd.concat([known.iloc[:n].expanding(n).mean().iloc[n - 1 :], known.iloc[n:]])
    return seeded.ewm(span=n, adjust=False).mean().reindex(values.index)


def simulate(
    frames, weights, costs, start=0, rebalance_bars=1, buffer=0, target_volatility=0, max_leverage=100
):
    """The equity at each close from `start`, and the fees, slippage, funding and holding costs paid."""
    markets, stamps = frames.markets, frames.has.index.to_numpy()
    has, listed = frames.has.to_numpy(), frames.listed.to_numpy()
    weights = np.where(listed, np.nan_to_num(weights.to_numpy(float)), 0)
    closes = frames.own(lambda bars: bars.close).to_numpy()
    opens = frames.own(lambda bars: bars.close if markets[0].closes_only else bars.open).to_numpy()
    years = np.diff(stamps, prepend=stamps[0] - DAY) / (365 * DAY)
    scaled = weights * scales(weights, closes, years, target_volatility, max_leverage)[:, None]
    cash, units, due, equity = 1.0, [0.0] * len(markets), {}, []
    paid = dict.fromkeys(["fees", "slippage", "funding", "holding"], 0.0)

    def rates(market):
        own = market.terms.cost_bps
        return (costs.fee_bps / 1e4, costs.slippage_bps / 1e4) if own is None else (own / 1e4, 0)

    def trade(member, wanted, price):
        (fee, slippage), bought = rates(markets[member]), wanted - units[member]
        filled = price * (1 + math.copysign(slippage, bought))
        paid["fees"] += abs(bought) * filled * fee
        paid["slippage"] += abs(bought) * price * slippage
        units[member] = wanted
        return -bought * filled - abs(bought) * filled * fee

    def charge(kind, amount):
        paid[kind] += amount
        return -amount

    def funding(row):
        total = 0
        for member, market in enumerate(markets):
            if market.funding and has[row, member] and units[member]:
                during = (stamps[row] < market.funding.time) & (market.funding.time <= stamps[row] + DAY)
                total += units[member] * closes[row, member] * market.funding.value[during].sum()
        return charge("funding", total)

    def worth(prices):
        return cash + sum(held * price for held, price in zip(units, prices, strict=True) if held)

    for row in range(len(stamps)):
        if row >= start:
            for member, market in enumerate(markets):
                value = units[member] * closes[row - 1, member] if units[member] else 0
                yearly = abs(value) * market.terms.rolls_per_year * 2 * sum(rates(market))
                cash += charge(
                    "holding", (yearly + max(-value, 0) * market.terms.borrow_bps / 1e4) * years[row]
                )
            cash += funding(row) if markets[0].closes_only else 0
            at_open = worth(np.where(has[row], opens[row], closes[row]))
            for member in [each for each in due if has[row, each]]:
                wanted = due[member] * at_open / opens[row, member]
                if abs(wanted - units[member]) > buffer * abs(wanted):
                    cash += trade(member, wanted, opens[row, member])
            cash += 0 if markets[0].closes_only else funding(row)
            for member in range(len(markets)):
                if units[member] and (not listed[row, member] or row == len(stamps) - 1):
                    cash += trade(member, 0.0, closes[row, member])
            equity.append(worth(closes[row]))
        due = {
            member: weight for member, weight in due.items() if listed[row, member] and not has[row, member]
        }
        if row % rebalance_bars == 0:
            due = dict(enumerate(scaled[row]))
    return np.array(equity), paid


def scales(weights, closes, years, target_volatility, max_leverage):
    gross = np.abs(weights).sum(axis=1)
    found = np.ones(len(gross))
    gains = np.append(0, np.nansum(weights[:-1] * (closes[1:] / closes[:-1] - 1), axis=1))
    for row in range(len(gross) if target_volatility else 0):
        held = np.flatnonzero(gross[:row] > 0) + 1
        fade = 0.5 ** ((years[held].sum() - years[held].cumsum()) / 0.25)
        if len(held) < 10 or (time := fade @ years[held]) < 1 / 12:
            found[row] = 0
            continue
        usual_gross = math.sqrt(fade @ (gross[held - 1] ** 2 * years[held]) / time)
        found[row] = (
            target_volatility
            / math.sqrt(fade @ gains[held] ** 2 / time)
            / max(1, gross[row] / usual_gross / 2)
        )
    return np.minimum(found, max_leverage / np.maximum(gross, 1e-300))
