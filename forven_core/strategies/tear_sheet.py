"""The usual figures of a track record, whether a backtest's, an agent's or one from elsewhere."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field

from forven_core.display import Displayed
from forven_core.markets.bars import Floats, Ints
from forven_core.model import Model
from forven_core.strategies.skill import sharpe

if TYPE_CHECKING:
    from pandas import Series

DRAWDOWNS_LISTED = 5
_ROLLING_POINTS = 250


class Drawdown(Model):
    """A fall from a peak. Dates are UTC."""

    depth: float
    start: str = Field(description="The first date below the peak.")
    trough: str
    recovered: str | None = Field(description="None if it is still below the peak.")
    days: int = Field(description="Calendar days from its start until it recovered, or the record ended.")


class TearSheet(Displayed, Model):
    """Ratios are fractions, and yearly where they can be. A figure that the record cannot give is None."""

    start: str
    end: str
    periods: int = Field(description="Days, or bars where those are longer.")
    periods_per_year: float
    total_return: float
    cagr: float
    volatility: float
    sharpe: float
    sortino: float
    max_drawdown: float
    calmar: float
    winning_periods: float | None = Field(description="Of those that gained or lost.")
    trades: int | None = None
    win_rate: float | None = Field(None, description="Of closed trades.")
    time_in_market: float | None = None
    exposure: float | None = Field(None, description="The mean of all that is held, over equity.")
    turnover: float | None = Field(None, description="The value bought and sold in a year, over equity.")
    cost_drag: dict[str, float] = Field(
        default_factory=dict, description="What each cost takes from the return of a year."
    )
    drawdowns: list[Drawdown] = Field(description="The deepest first.")
    monthly_returns: dict[str, float] = Field(description="By month, as 2024-01.")
    yearly_returns: dict[str, float]
    rolling_sharpe: dict[str, float] = Field(description="Over the year to each of up to 250 dates.")
    times: list[int] = Field(default_factory=list, exclude=True)
    period_returns: list[float] = Field(default_factory=list, exclude=True)

    @classmethod
    def of(
        cls,
        times: Ints,
        returns: Floats,
        periods_per_year: float,
        *,
        marks: tuple[Ints, Floats] | None = None,
        trade_returns: Floats | None = None,
        **trading: Any,
    ) -> Self:
        """From at least one period. Drawdowns go by `marks`, the times and equity of shorter bars, if given."""
        marked, equity = marks or (times, np.cumprod(1 + returns, dtype=np.float64))
        total, worst = float(equity[-1] - 1), worst_drawdowns(marked, equity)
        growth, deepest = cagr(total, len(times) / periods_per_year), worst[0].depth if worst else 0.0
        if trade_returns is not None:
            trading |= {"trades": len(trade_returns), "win_rate": _share_won(trade_returns)}
        start, end = _dates(times[[0, -1]])
        return cls(
            start=start,
            end=end,
            periods=len(times),
            periods_per_year=periods_per_year,
            total_return=total,
            cagr=growth,
            volatility=volatility(returns, periods_per_year),
            sharpe=float(sharpe(returns, periods_per_year)),
            sortino=sortino(returns, periods_per_year),
            max_drawdown=deepest,
            calmar=calmar(growth, deepest),
            winning_periods=_share_won(returns[returns != 0]),
            drawdowns=worst,
            monthly_returns=_by_calendar(times, returns, "M"),
            yearly_returns=_by_calendar(times, returns, "Y"),
            rolling_sharpe=_rolling_sharpe(times, returns, periods_per_year),
            times=times.tolist(),
            period_returns=returns.tolist(),
            **trading,
        )

    @property
    def returns(self) -> "Series[float]":
        """By UTC date, as empyrical and quantstats take them. Give those `periods_per_year` too."""
        from pandas import Series, to_datetime

        dates = to_datetime(self.times, unit="s").as_unit("ns").rename("date")
        return Series(self.period_returns, dates, name="returns")


def cagr(total_return: float, years: float) -> float:
    """The yearly rate that compounds to the total return."""
    with np.errstate(over="ignore"):
        return float(np.float64(max(1 + total_return, 0)) ** (1 / years) - 1)


def volatility(returns: Floats, periods_per_year: float) -> float:
    return float(np.std(returns, ddof=1) * math.sqrt(periods_per_year)) if len(returns) > 1 else 0.0


def sortino(returns: Floats, periods_per_year: float) -> float:
    """As the Sharpe ratio, with the root mean square of the losses in place of the deviation. 0 with no loss."""
    downside = np.sqrt(np.mean(np.minimum(returns, 0) ** 2))
    return float(returns.mean() / downside * math.sqrt(periods_per_year)) if downside else 0.0


def calmar(yearly_return: float, max_drawdown: float) -> float:
    """0 with no drawdown."""
    return yearly_return / max_drawdown if max_drawdown else 0.0


def drawdown(equity: Floats, start: float = 1.0) -> Floats:
    """The fall from the highest equity so far, `start` included, as a fraction from 0 to 1."""
    peak = np.maximum(np.maximum.accumulate(equity), start)
    return 1 - np.divide(equity, peak, out=np.ones_like(equity), where=peak > 0)


def worst_drawdowns(times: Ints, equity: Floats) -> list[Drawdown]:
    falls, found = drawdown(equity), []
    starts, ends = np.flatnonzero(np.diff(falls > 0, prepend=False, append=False)).reshape(-1, 2).T
    for at in np.argsort(-np.maximum.reduceat(falls, starts), kind="stable")[:DRAWDOWNS_LISTED]:
        trough = starts[at] + falls[starts[at] : ends[at]].argmax()
        first, lowest, last = _dates(times[[starts[at], trough, min(ends[at], len(times) - 1)]])
        days = int((np.datetime64(last) - np.datetime64(first)).astype(int))
        recovered = last if ends[at] < len(times) else None
        found.append(
            Drawdown(depth=falls[trough], start=first, trough=lowest, recovered=recovered, days=days)
        )
    return found


def _by_calendar(times: Ints, returns: Floats, unit: str) -> dict[str, float]:
    spans, firsts = np.unique(times.astype("datetime64[s]").astype(f"datetime64[{unit}]"), return_index=True)
    return dict(zip(spans.astype(str).tolist(), np.multiply.reduceat(1 + returns, firsts) - 1, strict=True))


def _rolling_sharpe(times: Ints, returns: Floats, periods_per_year: float) -> dict[str, float]:
    window = round(periods_per_year)
    if not 2 < window <= len(returns):
        return {}
    windows = np.lib.stride_tricks.sliding_window_view(returns, window)
    chosen = np.arange(len(windows) - 1, -1, -math.ceil(len(windows) / _ROLLING_POINTS))[::-1]
    ratios = sharpe(windows[chosen], periods_per_year)
    return dict(zip(_dates(times[chosen + window - 1]), ratios.tolist(), strict=True))


def _share_won(returns: Floats) -> float | None:
    return float(np.mean(returns > 0)) if len(returns) else None


def _dates(times: Ints) -> list[str]:
    return list(np.datetime_as_string(times.astype("datetime64[s]"), unit="D").tolist())
