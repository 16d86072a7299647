"""The sums that agents do before proposing. Ratios are fractions, and Sharpe ratios are annual."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from forven_core.errors import ForvenError
from forven_core.markets.bars import Floats
from forven_core.ranges import within
from swarm.lifecycle.fitness import forward_figures
from swarm.signals.correlation import Numbers


class Kelly(NamedTuple):
    full: float  # the share of capital that maximises growth; negative when the edge is on the other side
    size: float  # the share to stake: a fraction of that, from 0 to the cap


class PriceParity(NamedTuple):
    holds: bool
    edge: float  # the best trade's profit on one unit, in price, after fees
    trade: str


class SharpeInterval(NamedTuple):
    sharpe: float
    low: float
    high: float
    positive_share: float


class PortfolioResult(NamedTuple):
    total_return: float
    max_drawdown: float
    sharpe: float
    equity: list[float]  # at each day's end, from a start of 1


def kelly_sizing(
    *,
    probability: float | None = None,
    price: float | None = None,
    odds: float | None = None,
    returns: Numbers | None = None,
    fraction: float = 0.5,
    cap: float = 1.0,
) -> Kelly:
    """Kelly (1956) for a bet, or mean over variance for a series of `returns`.

    A bet has a `probability` of winning, and either net `odds` or the `price` of a share that pays 1.
    """
    if returns is not None and probability is None and price is None and odds is None:
        sample = _series("returns", returns, 2)
        if not np.ptp(sample):
            raise ForvenError(
                f"Every return is {sample[0]:g}, so risk cannot be measured. Give returns that vary."
            )
        full = float(sample.mean() / sample.var(ddof=1))
    elif returns is None and probability is not None and (price is None) != (odds is None):
        chance = within("probability", probability, 0, 1)
        payout = (
            within("odds", odds, 1e-9) if price is None else 1 / within("price", price, 1e-6, 1 - 1e-6) - 1
        )
        full = chance - (1 - chance) / payout
    else:
        raise ForvenError(
            "Kelly sizing needs one kind of input. Give returns, or probability with price or odds."
        )
    return Kelly(full, min(max(full, 0.0) * within("fraction", fraction, 0, 1), within("cap", cap, 0)))


def check_parity(
    first: float | tuple[float, float],
    second: float | tuple[float, float],
    fee_bps: float = 4.5,
    complementary: bool = False,
) -> PriceParity:
    """Whether two prices, or (bid, ask) quotes, leave a riskless profit after a fee on each leg.

    They are of one asset on two venues or, if `complementary`, of the yes and no shares that together pay 1.
    """
    fee = within("fee_bps", fee_bps, 0, 10_000) / 10_000
    most = 1.0 if complementary else math.inf
    (sell_first, buy_first), (sell_second, buy_second) = (
        _after_fee(name, quote, fee, most) for name, quote in (("first", first), ("second", second))
    )
    if complementary:
        edges = {"buy both": 1 - buy_first - buy_second, "sell both": sell_first + sell_second - 1}
    else:
        edges = {
            "buy first, sell second": sell_second - buy_first,
            "buy second, sell first": sell_first - buy_second,
        }
    trade = max(edges, key=edges.__getitem__)
    return PriceParity(edges[trade] <= 1e-12, edges[trade], trade)


def compute_hurst_exponent(prices: Numbers) -> float:
    """0.5 for a random walk, more for prices that persist and less for those that revert.

    Half the slope of log variance on log lag, over lags of 1 to 32 bars. Second differences of the log price
    are used, so that a steady drift is not taken for persistence.
    """
    levels = _series("prices", prices, 64)
    if levels.min() <= 0:
        raise ForvenError(f"The prices include {levels.min():g}. Give prices above zero, not returns.")
    path = np.log(levels)
    lags = np.array([lag for lag in (1, 2, 4, 8, 16, 32) if lag <= len(path) // 16])
    variances = np.array([np.mean((path[2 * k :] - 2 * path[k:-k] + path[: -2 * k]) ** 2) for k in lags])
    if variances.min() < 1e-24:
        raise ForvenError(
            "The prices have no random part, so they have no Hurst exponent. Give ones that vary."
        )
    # Longer lags have fewer independent differences, and so noisier variances.
    return float(np.polyfit(np.log(lags), np.log(variances), 1, w=lags**-0.5)[0] / 2)


def bootstrap_sharpe(
    daily_returns: Numbers, days_per_year: float = 365.0, confidence: float = 0.95, seed: int = 0
) -> SharpeInterval:
    """A percentile interval, by the gauntlet's stationary bootstrap."""
    from gauntlet.bootstrap import resampled_sharpes  # brings in the backtester

    returns = _series("daily returns", daily_returns, 10)
    tail, ratios = (1 - within("confidence", confidence, 0, 1)) / 2, resampled_sharpes(returns, seed)
    low, high = np.quantile(ratios, [tail, 1 - tail]) * math.sqrt(within("days_per_year", days_per_year, 1))
    observed = forward_figures(returns, days_per_year).sharpe
    return SharpeInterval(observed, float(low), float(high), float(np.mean(ratios > 0)))


def simulate_portfolio(
    daily_returns: Mapping[str, Numbers],
    weights: Mapping[str, float] | None = None,
    days_per_year: float = 365.0,
) -> PortfolioResult:
    """Combines returns over the same days, at equal weights unless given. Unweighted capital is cash.

    Weights are restored each day at no cost.
    """
    rows = [_series(f"returns of {name}", returns, 1) for name, returns in daily_returns.items()]
    if len(lengths := {len(row) for row in rows}) != 1:
        raise ForvenError(f"The series' lengths are {sorted(lengths)}. Give one or more, over the same days.")
    weights = dict.fromkeys(daily_returns, 1 / len(rows)) if weights is None else weights
    if set(weights) != set(daily_returns):
        raise ForvenError(
            f"The weights are for {sorted(weights)}. Give one for each of {sorted(daily_returns)}."
        )
    shares, table = (
        np.array([within(f"The weight of {n}", weights[n]) for n in daily_returns]),
        np.array(rows),
    )
    equity = np.cumprod(1 + shares @ table)
    equity = np.where(np.minimum.accumulate(equity) > 0, equity, 0.0)  # once at zero, it stays there
    before = np.append(1.0, equity[:-1])
    returns = np.divide(equity, before, out=np.ones_like(equity), where=before > 0) - 1
    figures = forward_figures(returns, within("days_per_year", days_per_year, 1))
    return PortfolioResult(figures.total_return, figures.max_drawdown, figures.sharpe, equity.tolist())


def _after_fee(name: str, quote: float | tuple[float, float], fee: float, most: float) -> tuple[float, float]:
    """What selling one unit brings, and what buying one costs."""
    sides = quote if isinstance(quote, tuple | list) and len(quote) == 2 else (quote, quote)
    bid = within(f"The {name} price", sides[0], 0, most)
    return bid * (1 - fee), within(f"The {name} ask", sides[1], bid, most) * (1 + fee)


def _series(name: str, values: Numbers, fewest: int) -> Floats:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise ForvenError(f"The {name} are not all finite numbers. Give a flat list with no gaps.")
    if len(array) < fewest:
        raise ForvenError(f"There are {len(array)} {name}. Give at least {fewest}.")
    return array
