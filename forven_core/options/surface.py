"""Implied volatility by strike and expiry, and its level, skew and term slope."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from pydantic import Field

from forven_core.clock import DAY_SECONDS, iso
from forven_core.errors import NotFoundError
from forven_core.markets.bars import Floats, Series
from forven_core.model import Model
from forven_core.options.chain import Chain, runs
from forven_core.options.pricing import CALL, PUT, call_delta, implied_volatility
from forven_core.store.market_info import Time

NEAR_DAYS, FAR_DAYS = 30, 90
_WING_DELTA = 0.25


class _Smile(NamedTuple):
    time: int
    expiry: int
    days: float
    forward: float
    at_the_money: float
    skew: float
    strikes: Floats
    volatilities: Floats


class Smile(Model):
    """One expiry. Volatilities are yearly fractions, and null where the quotes do not tell."""

    expiry: Time
    days: float
    forward: float
    at_the_money: float | None
    skew: float | None = Field(description="The 25-delta put's volatility, less the 25-delta call's.")
    strikes: list[float]
    volatilities: list[float]


class Surface(Model):
    name: str
    time: Time
    underlying: float
    level: float | None = Field(description="At the money, for 30 days.")
    skew: float | None = Field(description="For 30 days.")
    term_slope: float | None = Field(description="The level for 90 days, less that for 30.")
    smiles: list[Smile]


def snapshot_of(name: str, chain: Chain, until: int) -> Chain:
    if not len(snapshot := chain.latest(until)):
        raise NotFoundError(f"The chain {name} starts at {iso(chain.time[0])}. Give a later date.")
    return snapshot


def surface(name: str, chain: Chain, until: int) -> Surface:
    """Of the last snapshot taken by `until`."""
    snapshot = snapshot_of(name, chain, until)
    smiles = list(_smiles(snapshot))
    level, skew, slope = map(_known, _summary(smiles))
    return Surface(
        name=name,
        time=int(snapshot.time[0]),
        underlying=snapshot.underlying[0],
        level=level,
        skew=skew,
        term_slope=slope,
        smiles=[
            Smile(
                expiry=each.expiry,
                days=each.days,
                forward=each.forward,
                at_the_money=_known(each.at_the_money),
                skew=_known(each.skew),
                strikes=each.strikes.tolist(),
                volatilities=each.volatilities.tolist(),
            )
            for each in smiles
        ],
    )


def surface_series(chain: Chain) -> list[Series]:
    """The level, the skew and the term slope, in percent as volatility indices are. Each is known with its quotes."""
    rows = [
        (time, *_summary(list(smiles))) for time, smiles in groupby(_smiles(chain), lambda each: each.time)
    ]
    time, *columns = np.array(rows).reshape(-1, 4).T
    time = time.astype(np.int64)
    known = ((time[~np.isnan(each)], each[~np.isnan(each)]) for each in columns)
    return [Series(times, times, 100 * values) for times, values in known]


def _smiles(chain: Chain) -> Iterator[_Smile]:
    """From the middle prices of the options that are out of the money, have a bid, and have a day to run."""
    forward = chain.forwards()
    above = chain.strike >= forward
    bid, ask = np.where(above, [chain.call_bid, chain.call_ask], [chain.put_bid, chain.put_ask])
    usable, years = (bid > 0) & (forward > 0) & (chain.days_left >= 1), chain.days_left / 365
    volatility = np.full(len(chain), np.nan)
    terms = ((bid + ask) / 2, np.where(above, CALL, PUT), forward, chain.strike, years)
    volatility[usable] = implied_volatility(*(each[usable] for each in terms))
    known = ~np.isnan(volatility)
    chain, forward, years, volatility = chain[known], forward[known], years[known], volatility[known]
    delta = call_delta(forward, chain.strike, years, volatility)
    for rows in runs(chain.time, chain.expiry):
        time, expiry, own = int(chain.time[rows.start]), int(chain.expiry[rows.start]), volatility[rows]
        strikes, order, middle = chain.strike[rows], delta[rows].argsort(), float(forward[rows.start])
        call, put = np.interp([_WING_DELTA, 1 - _WING_DELTA], delta[rows][order], own[order], np.nan, np.nan)
        level = float(np.interp(middle, strikes, own, np.nan, np.nan))
        yield _Smile(time, expiry, (expiry - time) / DAY_SECONDS, middle, level, put - call, strikes, own)


def _summary(smiles: Sequence[_Smile]) -> tuple[float, float, float]:
    days, levels, skews = (
        np.array([(each.days, each.at_the_money, each.skew) for each in smiles]).reshape(-1, 3).T
    )
    near, far = (_for_tenor(tenor, days, levels**2) ** 0.5 for tenor in (NEAR_DAYS, FAR_DAYS))
    spans_both = np.any(days < (between := (NEAR_DAYS + FAR_DAYS) / 2)) and np.any(days > between)
    return near, _for_tenor(NEAR_DAYS, days, skews), far - near if spans_both else np.nan


def _for_tenor(tenor: float, days: Floats, values: Floats) -> float:
    """Between two expiries, weighted by time as variance is. Beyond them, the nearest's, if it is within twofold."""
    days, values = days[~np.isnan(values)], values[~np.isnan(values)]
    if not len(days) or not tenor / 2 <= (within := float(np.clip(tenor, days[0], days[-1]))) <= 2 * tenor:
        return np.nan
    return float(np.interp(within, days, values * days)) / within


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
