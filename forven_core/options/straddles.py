"""A rolling at-the-money straddle as a market with daily closes, from a chain's quotes or by model.

Its price is that of a fund which, at each roll, buys straddles on underlying worth as much as the fund. The price
follows middle quotes and holds no cost, or a seller would earn it. Costs are columns, which each side pays.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import DataError
from forven_core.markets.bars import Bars, Floats, Market, MemberTerms, Series
from forven_core.markets.instrument import Instrument
from forven_core.markets.joins import as_of, higher_bars
from forven_core.markets.jumps import SUSPICIOUS_RATIO
from forven_core.markets.schedule import infer_days_per_year
from forven_core.options.chain import Chain
from forven_core.options.pricing import CALL, PUT, call_delta, implied_volatility, option_price

_FARTHEST_STRIKE = 0.1  # from the forward, as a share of it
_MOST_DAYS_UNQUOTED = 5
_LEAST_PERCENT = 3  # an index that starts above this is in percent


class StraddleTerms(NamedTuple):
    tenor: int  # days to expiry, when one is bought
    hedge_bps: float | None = None  # a side, on the underlying; None leaves the delta unhedged
    strike_step: float | None = None


class Rolled(NamedTuple):
    """One close. `bid` and `ask` are of the straddle held after it, and all from `strike` on are 0 while none is."""

    time: float
    underlying: float
    move: float  # of the underlying, since the close before
    old_bid: float  # of the straddle held into this close
    old_ask: float
    sides: float  # how many straddles were closed or opened
    strike: float = 0
    days_left: float = 0
    forward: float = 0
    bid: float = 0
    ask: float = 0


def chain_closes(
    chain: Chain, terms: StraddleTerms, now: int, splits: Collection[int] = (), keep_jumps: bool = False
) -> Iterator[Rolled]:
    """At the last snapshot of each day that has ended, from that snapshot and the earlier ones alone.

    A day on which the straddle held has no quote gives no close. `splits` are the first days in new units.
    """
    daily = {int(chain.time[rows.start]) // DAY_SECONDS: rows for rows in chain.snapshots()}
    forwards = chain.forwards()
    last: Rolled | None = None
    expiry = unquoted = 0
    for day, rows in daily.items():
        if day >= now // DAY_SECONDS:
            return
        quotes, forward = chain[rows], forwards[rows]
        time, underlying = int(quotes.time[0]), float(quotes.underlying[0])
        bids, asks = quotes.call_bid + quotes.put_bid, quotes.call_ask + quotes.put_ask
        move, old, held, has_old = 0.0, (0.0, 0.0), None, bool(last and last.strike)
        if last and any(last.time < each <= time for each in splits):
            old = last.bid, last.ask  # A split is announced, so the straddle was closed on the day before.
        elif last:
            move = underlying / last.underlying - 1
            if max(1 + move, 1 / (1 + move)) >= SUSPICIOUS_RATIO and not keep_jumps:
                raise DataError(
                    f"The underlying goes from {last.underlying:g} to {underlying:g} on {iso(time)[:10]}. For a "
                    f"split, pass --split {iso(time)[:10]}. If it is a real move, pass --keep-jumps."
                )
            found = np.flatnonzero((quotes.expiry == expiry) & (quotes.strike == last.strike) & (asks > 0))
            expires = expiry // DAY_SECONDS <= day
            if len(found):
                old, held = (bids[found[0]], asks[found[0]]), None if expires else int(found[0])
            elif has_old and expires:
                old = (abs(underlying - last.strike),) * 2
            elif has_old:
                if (unquoted := unquoted + 1) >= _MOST_DAYS_UNQUOTED:
                    raise DataError(
                        f"The {last.strike:g} straddle that expires on {iso(expiry)[:10]} has no quote for {unquoted} "
                        f"days after {iso(last.time)[:10]}. Import every strike or, if a split changed them, pass "
                        "--split DATE."
                    )
                continue
        row, unquoted = held, 0
        if held is None or expiry - time <= terms.tenor * DAY_SECONDS / 2:
            chosen = _at_the_money(quotes, forward, terms)
            row = held if chosen is None else chosen
        sides = 0 if row == held and held is not None else has_old + (row is not None)
        if row is not None:
            expiry = int(quotes.expiry[row])
            middle = underlying if np.isnan(forward[row]) else forward[row]
            new = quotes.strike[row], (expiry - time) / DAY_SECONDS, middle, bids[row], asks[row]
            yield (last := Rolled(time, underlying, move, *old, sides, *new))
        elif last:
            yield (last := Rolled(time, underlying, move, *old, sides))


def _at_the_money(quotes: Chain, forward: Floats, terms: StraddleTerms) -> int | None:
    """The row of the expiry nearest the tenor, and then of the strike nearest its forward."""
    days, distance = quotes.days_left, abs(quotes.strike / forward - 1)
    fits = (
        quotes.two_sided
        & (terms.tenor / 2 < days)
        & (days <= 2 * terms.tenor)
        & (distance < _FARTHEST_STRIKE)
    )
    if step := terms.strike_step:
        fits &= np.isclose(quotes.strike, np.rint(quotes.strike / step) * step)
    rows = np.flatnonzero(fits)
    return int(rows[np.lexsort((distance[rows], abs(days[rows] - terms.tenor)))[0]]) if len(rows) else None


def modelled_closes(market: Market, index: Series, terms: StraddleTerms, spread: float) -> Iterator[Rolled]:
    """Priced at the index's value of the same day, whatever the strike and the days left, with no interest.

    `spread` is from the bid to the ask, as a share of the price.
    """
    if market.bar_seconds > DAY_SECONDS:
        raise DataError(f"{market.name} has bars of over a day. Give a market with daily or shorter bars.")
    bars, order = higher_bars(market, DAY_SECONDS), index.time.argsort()
    bars = bars[: bars.count_before(market.close_time() - DAY_SECONDS + 1)]
    levels = as_of(index.time[order], index.value[order], bars.timestamp + DAY_SECONDS - 1, DAY_SECONDS)
    bars, levels = bars[levels > 0], levels[levels > 0]
    levels /= 100 if (levels[:1] > _LEAST_PERCENT).all() else 1

    def quote(underlying: float, strike: float, days: float, level: float) -> tuple[float, float]:
        price = 2 * float(option_price(CALL, underlying, strike, max(days, 1e-9) / 365, level))
        price -= underlying - strike
        return price * (1 - spread / 2), price * (1 + spread / 2)

    last = None
    for time, close, level in zip(bars.timestamp.tolist(), bars.close.tolist(), levels.tolist(), strict=True):
        move, strike, days, old, sides = 0.0, 0.0, 0.0, (0.0, 0.0), 0
        if last:
            move, strike = close / last.underlying - 1, last.strike
            old = quote(close, strike, days := last.days_left - (time - last.time) / DAY_SECONDS, level)
        new = old
        if days <= terms.tenor / 2:
            step = terms.strike_step
            strike, days, sides = (
                max(round(close / step), 1) * step if step else close,
                terms.tenor,
                1 + bool(last),
            )
            new = quote(close, strike, days, level)
        yield (last := Rolled(time, close, move, *old, sides, strike, days, close, *new))


def straddle_market(
    name: str, source: str, closes: Iterator[Rolled], terms: StraddleTerms, *, modelled: bool
) -> Market:
    """It starts at the underlying's price, so that until its first roll one unit is one straddle."""
    if len(rows := list(closes)) < 2:
        lack = (
            "has under two days in common with that index"
            if modelled
            else f"has under two days with a call and a put that are bid near the money, and expire in "
            f"{terms.tenor / 2:g} to {2 * terms.tenor} days"
        )
        raise DataError(
            f"{source} {lack}. Import more, or choose another {'index' if modelled else '--tenor'}."
        )
    time, underlying, move, old_bid, old_ask, sides, strike, days, forward, bid, ask = np.array(rows, float).T
    middle, held, years = (bid + ask) / 2, strike > 0, days / 365
    side = np.where(strike >= forward, CALL, PUT)
    implied, delta = np.full(len(time), np.nan), np.zeros(len(time))
    out_of_the_money = (middle - abs(forward - strike)) / 2
    implied[held] = implied_volatility(
        *(each[held] for each in (out_of_the_money, side, forward, strike, years))
    )
    if terms.hedge_bps is not None:
        # One that has no time value left moves with the underlying.
        known = np.nan_to_num(implied[held], nan=1e-4)
        delta[held] = 2 * call_delta(forward[held], strike[held], years[held], known) - 1
    old_delta = _before(delta)
    gains = (old_bid + old_ask) / 2 - _before(middle) - old_delta * _before(underlying) * move

    price, units = np.empty((2, len(time)))  # units are straddles
    level, count = float(underlying[0]), 0.0
    for row, (gain, traded, each) in enumerate(
        zip(gains.tolist(), sides.tolist(), underlying.tolist(), strict=True)
    ):
        level += count * gain
        count = level / each if traded else count
        price[row], units[row] = level, count
    old_share, share, hedge = _before(units) / price, units / price, (terms.hedge_bps or 0) / 1e4
    closing, opening = old_share * (old_ask - old_bid) / 2, share * (ask - bid) / 2
    old_hedge, new_hedge = (
        old_share * old_delta * _before(underlying) * (1 + move),
        share * delta * underlying,
    )
    columns = {
        "entry_cost": opening + hedge * abs(new_hedge),
        "exit_cost": closing + hedge * abs(old_hedge),
        "roll_cost": (sides > 0) * (closing + opening) + hedge * abs(new_hedge - old_hedge),
        "roll_sides": sides,
        "implied": implied,
        "underlying": underlying,
        "move": np.append(np.nan, move[1:]),
        "tenor": np.full(len(time), float(terms.tenor)),
    }
    for label, values in {"strike": strike, "days_left": days, "bid": bid, "ask": ask}.items():
        columns[label] = np.where(held, values, np.nan)
    stamps = time.astype(np.int64) // DAY_SECONDS * DAY_SECONDS
    return Market(
        name,
        Bars(stamps, price, price, price, price, np.zeros(len(price))),
        DAY_SECONDS,
        infer_days_per_year(stamps, DAY_SECONDS),
        generated=modelled,
        instrument=Instrument.MODELLED_STRADDLE if modelled else Instrument.STRADDLE,
        closes_only=True,
        terms=MemberTerms(group=source),
        columns={label: Series(stamps, stamps + DAY_SECONDS, values) for label, values in columns.items()},
    )


def _before(values: Floats) -> Floats:
    return np.append(0.0, values[:-1])
