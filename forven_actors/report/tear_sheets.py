"""A tear sheet as tables and a chart."""

import calendar
from typing import TYPE_CHECKING

import numpy as np

from forven_actors.report.drawing import BLUE, GREY, Figure, axis, frame, line
from forven_actors.report.series import buy_and_hold
from forven_actors.report.tables import TextTable
from forven_actors.report.wording import benchmark, label, percent, ratio
from forven_core.strategies.result import max_drawdown
from forven_core.strategies.tear_sheet import TearSheet

if TYPE_CHECKING:
    from forven_actors.operations.backtesting import BacktestRun

MONTHS = tuple(calendar.month_abbr)[1:]


def figures(sheet: TearSheet) -> dict[str, str]:
    """By their labels, less those that the record cannot give."""

    def share(fraction: float | None) -> str | None:
        return None if fraction is None else percent(fraction, signed=False)

    rows = {
        "Total return": percent(sheet.total_return),
        "Yearly return (CAGR)": percent(sheet.cagr),
        "Volatility (annual)": share(sheet.volatility),
        "Sharpe (annual)": ratio(sheet.sharpe),
        "Max drawdown": share(sheet.max_drawdown),
        "Sortino": ratio(sheet.sortino),
        "Calmar": ratio(sheet.calmar),
        "Turnover (times equity, a year)": None if sheet.turnover is None else f"{sheet.turnover:,.1f}",
        "Time in market": share(sheet.time_in_market),
        "Mean exposure (of equity)": share(sheet.exposure),
        f"{label(period(sheet))}s that made money": share(sheet.winning_periods),
        "Trades": None if sheet.trades is None else f"{sheet.trades:,}",
        "Trades that made money": share(sheet.win_rate),
        **{f"{label(name)}, a year": f"{0 - drag:+,.2%}" for name, drag in sheet.cost_drag.items()},
    }
    return {name: figure for name, figure in rows.items() if figure is not None}


def period(sheet: TearSheet) -> str:
    named = {52: "week", 12: "month", 4: "quarter", 1: "year"}
    return "day" if sheet.periods_per_year > 200 else named.get(round(sheet.periods_per_year), "period")


def performance(run: "BacktestRun") -> TextTable:
    result = run.result
    held = {
        "Total return": percent(result.buy_and_hold_return),
        "Sharpe (annual)": ratio(run.buy_and_hold_sharpe),
        "Max drawdown": f"daily {percent(max_drawdown(buy_and_hold(result)[1]), signed=False)}",
    }
    cells = [(name, figure, held.get(name, "")) for name, figure in figures(result.tear_sheet).items()]
    cells.insert(4, ("Skill Sharpe (market drift removed)", ratio(result.skill_sharpe), ""))
    return TextTable("", ("", "Strategy", benchmark(result)), cells)


def summary(sheet: TearSheet) -> TextTable:
    return TextTable("", (f"{sheet.start} to {sheet.end}", ""), list(figures(sheet).items()))


def drawdowns(sheet: TearSheet) -> TextTable:
    rows = [
        (each.start, each.trough, each.recovered or "not yet", f"{each.days:,}", percent(-each.depth))
        for each in sheet.drawdowns
    ]
    return TextTable("Worst drawdowns", ("From", "Lowest", "Recovered", "Days", "Depth"), rows, 3)


def years(sheet: TearSheet) -> list[str]:
    """Five to a line."""
    cells = [f"{year} {percent(gain):>8}" for year, gain in sheet.yearly_returns.items()]
    return ["   ".join(cells[at : at + 5]) for at in range(0, len(cells), 5)]


def shade(sheet: TearSheet, gain: float) -> str:
    """A month's colour. It is full at a move of two deviations."""
    strength = min(1.0, abs(gain) / (2 * sheet.volatility / 12**0.5 or 1.0))
    return f"rgba({'36,88,197' if gain > 0 else '192,57,47'},{0.4 * strength:.2f})"


def rolling_figure(sheet: TearSheet) -> Figure:
    times = np.array(list(sheet.rolling_sharpe), "datetime64[s]").astype(np.int64)
    ratios = np.array(list(sheet.rolling_sharpe.values()))
    layout = frame(
        200,
        hovermode="x unified",
        xaxis=axis(type="date"),
        yaxis=axis("Sharpe", zeroline=True, zerolinecolor=GREY, rangemode="tozero"),
    )
    return {"data": [line("Sharpe", times, ratios, BLUE, "%{y:.2f}", digits=3)], "layout": layout}
