"""A chain whose true volatility is known, priced by another library than ours."""

from functools import cache

import numpy as np
import pandas as pd
from vollib.black import black

HALF_SPREAD = 0.02  # of each price


def true_volatility(strike, forward, days):
    return 0.2 + 0.0005 * days - 0.3 * np.log(strike / forward)


@cache
def _rows(count):
    days = pd.bdate_range("2021-01-04", periods=count)
    prices = (100 * np.exp(np.cumsum(np.random.default_rng(3).normal(0, 0.012, count)))).round(2)
    rows = []
    for day, price in zip(days, prices.tolist(), strict=True):
        for expiry in pd.date_range(day, day + pd.Timedelta(days=125), freq="WOM-3FRI"):
            left = (expiry - day).days
            for strike in np.arange(75.0, 130, 2.5).tolist():
                for right in ("call", "put"):
                    sigma = true_volatility(strike, price, left)
                    middle = black(right[0], price, strike, max(left, 1e-6) / 365, 0, sigma)
                    bid, ask = round(middle * (1 - HALF_SPREAD), 4), round(middle * (1 + HALF_SPREAD), 4)
                    rows.append((day, expiry, strike, right, price, bid, max(ask, 0.0001)))
    return rows


def quotes(count=50):
    names = ["quote_date", "expiration", "strike", "type", "underlying_price", "bid", "ask"]
    return pd.DataFrame(_rows(50), columns=names).pipe(
        lambda each: each[each.quote_date.rank(method="dense") <= count]
    )
