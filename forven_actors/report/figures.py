"""Charts, as the plain JSON that plotly.js draws and `plotly.graph_objects.Figure` accepts.

Plotly reads a few HTML tags in any label, so text from outside this module is escaped.
"""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from html import escape
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from forven_actors.operations.results import Member, SearchResult
from forven_actors.report.drawing import AMBER, BLUE, GREY, INK, RED, axis, dates, frame, line
from forven_actors.report.drawing import Figure as Figure
from forven_actors.report.series import buy_and_hold, contributions
from forven_actors.report.wording import benchmark, label
from forven_core.markets.bars import Floats, Ints
from forven_core.strategies.result import Backtest
from forven_core.strategies.tear_sheet import TearSheet, drawdown

if TYPE_CHECKING:
    from forven_actors.hosting.records import Live, LiveRule

_MULTIPLE = "%{y:,.3~f}x"


def equity_figure(backtest: Backtest, sealed_from: int | None) -> Figure:
    """Equity against buy-and-hold on a log axis, over the drawdown, with any sealed bars shaded."""
    times, growth = buy_and_hold(backtest)
    traces = [
        line(benchmark(backtest), times, growth, GREY, _MULTIPLE),
        line("Strategy", backtest.timestamp, backtest.equity, BLUE, _MULTIPLE),
        _drawdown_line(backtest.timestamp, drawdown(backtest.equity)),
    ]
    layout = _growth_layout(np.concatenate([growth, backtest.equity]))
    if sealed_from is not None and backtest.timestamp[-1] >= sealed_from:
        begin, end = dates(np.array([sealed_from, backtest.timestamp[-1]]))
        layout |= _sealed(begin, end, "Sealed")
    return {"data": traces, "layout": layout}


def growth_figure(sheet: TearSheet) -> Figure:
    """A track record on a log axis, over its drawdown."""
    times, equity = np.array(sheet.times), np.cumprod(1 + np.array(sheet.period_returns), dtype=np.float64)
    traces = [line("Growth", times, equity, BLUE, _MULTIPLE), _drawdown_line(times, drawdown(equity))]
    return {"data": traces, "layout": _growth_layout(equity) | {"showlegend": False}}


def capital_figure(days: Ints, equity: Floats) -> Figure:
    """Equity in money, over its drawdown."""
    traces = [
        line("Equity", days, equity, BLUE, "%{y:,.0f}", digits=9),
        _drawdown_line(days, drawdown(equity, equity[0])),
    ]
    layout = frame(
        320,
        showlegend=False,
        hovermode="x unified",
        xaxis=axis(type="date", anchor="y2"),
        yaxis=axis("Equity", domain=[0.29, 1], tickformat=",.0f"),
        yaxis2=axis("Drawdown", domain=[0, 0.22], tickformat=".1~%", nticks=3),
    )
    return {"data": traces, "layout": layout}


def price_figure(times: Ints, closes: Floats, last_time: int) -> Figure:
    """The closes given, and a blank, shaded span for the sealed bars that follow them until `last_time`."""
    first, seal, last = dates(np.array([times[0], times[-1], last_time]))
    layout = frame(
        240,
        hovermode="x unified",
        xaxis=axis(type="date", range=[first, last]),
        yaxis=axis("Close"),
        **_sealed(seal, last, "Sealed: not drawn"),
    )
    layout["margin"]["t"] = 22
    return {"data": [line("Close", times, closes, INK, "%{y:,}", digits=7)], "layout": layout}


def costs_figure(backtest: Backtest) -> Figure:
    """From the mean return of a year before costs, through what each takes, to what is left."""
    paid = {label(name): drag for name, drag in backtest.cost_drag.items()}
    net = float(backtest.daily_returns.sum()) / backtest.years
    amounts = [net + sum(paid.values()), *(0 - each for each in paid.values()), net]
    trace = {
        "type": "waterfall",
        "orientation": "h",
        "y": ["Before costs", *paid, "After costs"],
        "x": amounts,
        "measure": ["relative"] * (1 + len(paid)) + ["total"],
        "text": [f"{amount:+,.2%}" for amount in amounts],
        "textposition": "auto",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "increasing": {"marker": {"color": "#c5cbd4"}},
        "decreasing": {"marker": {"color": RED}},
        "totals": {"marker": {"color": BLUE}},
        "connector": {"line": {"color": GREY, "width": 1}},
    }
    layout = frame(
        190,
        xaxis=axis("Mean return of a year, not compounded", tickformat=",.1~%"),
        yaxis=axis(autorange="reversed", showgrid=False),
    )
    return {"data": [trace], "layout": layout}


def exposure_figure(backtest: Backtest) -> Figure:
    """All that is held, and the longs less the shorts, as multiples of equity."""
    traces = [
        line("Gross", backtest.timestamp, backtest.holdings.gross, GREY, "%{y:.2f}x", digits=3),
        line("Net", backtest.timestamp, backtest.exposure, BLUE, "%{y:.2f}x", digits=3),
    ]
    layout = frame(
        240, hovermode="x unified", xaxis=axis(type="date"), yaxis=axis("Times equity", zeroline=True)
    )
    return {"data": traces, "layout": layout}


def contribution_figure(backtest: Backtest, by_group: bool = False) -> Figure:
    """What each member, or each group, added to the yearly return."""
    added = contributions(backtest, by_group)
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": [escape(name) for name in added],
        "x": [round(amount, 7) for amount in added.values()],
        "marker": {"color": [BLUE if amount > 0 else RED for amount in added.values()]},
        "hovertemplate": "%{y}: %{x:.2%} a year<extra></extra>",
    }
    layout = frame(
        70 + 18 * len(added),
        xaxis=axis("Added to the yearly return, after costs", tickformat=".2~%"),
        yaxis=axis(type="category", autorange="reversed", showgrid=False, dtick=1),
    )
    return {"data": [trace], "layout": layout}


def front_figure(front: Sequence[Member | LiveRule], marked: Member | None = None) -> Figure:
    """The three objectives of the search: skill Sharpe, drawdown and, as colour, complexity."""
    shades = {
        "size": 9,
        "color": [member.complexity for member in front],
        "colorscale": [[0, "#9cc0f5"], [1, "#12306e"]],
        "colorbar": {"title": {"text": "Complexity", "side": "right"}, "thickness": 10, "outlinewidth": 0},
        "line": {"color": "white", "width": 1},
    }
    traces = [_members("Front", front, shades)]
    if marked:
        ring = {"size": 17, "symbol": "circle-open", "color": AMBER, "line": {"width": 2.5}}
        traces.append(_members(escape(marked.id), [marked], ring))
    layout = frame(
        380,
        xaxis=axis("Drawdown, marked daily", tickformat=".0%", rangemode="tozero"),
        yaxis=axis("Skill Sharpe (annual)"),
    )
    return {"data": traces, "layout": layout}


def archive_figure(result: SearchResult | Live) -> Figure:
    """The best skill Sharpe of each cell, with two behaviours nested on each axis. Empty cells are blank."""
    axes = result.archive_axes
    rows = list(product(axes["direction"], axes["style"]))
    columns = list(product(axes["exposure"], axes["holding"]))
    best = {
        ((cell.direction, cell.style), (cell.exposure, cell.holding)): round(cell.skill_sharpe, 2)
        for cell in result.archive
        if math.isfinite(cell.skill_sharpe)
    }
    reach = max([1.0, *best.values()])
    trace = {
        "type": "heatmap",
        # A blank line keeps the outer labels clear of the wrapped inner ones.
        "x": [
            [f"&nbsp;<br>{escape(outer)}" for outer, _ in columns],
            [_wrapped(inner) for _, inner in columns],
        ],
        "y": [[escape(each) for each in level] for level in zip(*rows, strict=True)],
        "z": [[best.get((row, column)) for column in columns] for row in rows],
        "zmin": -reach,
        "zmax": reach,
        "colorscale": [[0, RED], [0.5, "#eef0f3"], [1, BLUE]],
        "colorbar": {"title": {"text": "Skill Sharpe", "side": "right"}, "thickness": 10, "outlinewidth": 0},
        "texttemplate": "%{z:.1f}",
        "textfont": {"size": 11},
        "hovertemplate": "%{y}<br>%{x}<br>Skill Sharpe %{z:.2f}<extra></extra>",
        "hoverongaps": False,
        "xgap": 2,
        "ygap": 2,
    }
    plain = {"showgrid": False, "dividercolor": GREY, "tickfont": {"size": 11}}
    layout = frame(
        170 + 34 * len(rows),
        xaxis=axis("Holding time, within exposure", tickangle=0, **plain),
        yaxis=axis("Style, within direction", autorange="reversed", **plain),
    )
    return {"data": [trace], "layout": layout}


def _growth_layout(values: Floats) -> dict[str, Any]:
    return frame(
        440,
        hovermode="x unified",
        hoversubplots="axis",
        xaxis=axis(type="date", anchor="y2", hoverformat="%Y-%m-%d %H:%M"),
        yaxis=axis("Growth of 1 (log scale)", type="log", domain=[0.29, 1]) | _log_ticks(values),
        yaxis2=axis("Drawdown", domain=[0, 0.22], tickformat=".0%", nticks=4),
    )


def _drawdown_line(times: Ints, falls: Floats) -> dict[str, Any]:
    filled = {"yaxis": "y2", "fill": "tozeroy", "fillcolor": "rgba(192,57,47,0.15)", "showlegend": False}
    return line("Drawdown", times, -falls, RED, "%{y:.1%}") | filled


def _sealed(begin: str, end: str, text: str) -> dict[str, Any]:
    shade = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below", "line": {"width": 0}}
    note = {"text": text, "showarrow": False, "font": {"color": AMBER}}
    return {
        "shapes": [shade | {"x0": begin, "x1": end, "fillcolor": "rgba(240,180,41,0.15)"}],
        "annotations": [note | {"x": end, "xanchor": "right", "y": 1, "yref": "paper", "yanchor": "bottom"}],
    }


def _wrapped(label: str) -> str:
    """Narrow enough to stand upright under one cell."""
    return "<br>".join(escape(part) for part in textwrap.wrap(label, 6, break_long_words=False))


def _members(name: str, members: Sequence[Member | LiveRule], marker: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": [member.daily_drawdown for member in members],
        "y": [member.skill_sharpe for member in members],
        "text": [
            (f"{escape(each.id)}<br>" if isinstance(each, Member) else "")
            + f"{each.trades:,} trades, complexity {each.complexity}"
            for each in members
        ],
        "hovertemplate": "%{text}<br>Skill Sharpe %{y:.2f}, drawdown %{x:.1%}<extra></extra>",
        "marker": marker,
    }


def _log_ticks(values: Floats) -> dict[str, Any]:
    """Plotly's own would label 0.2, 2 and 20 alike as '2'."""
    positive = values[values > 0]
    decades = float(np.log10(positive.max() / positive.min())) if len(positive) else 0.0
    ticks: dict[str, Any] = {
        "minorloglabels": "complete",
        "exponentformat": "none" if decades < 6 else "power",
    }
    return ticks | ({"dtick": "D2"} if 1 <= decades < 4 else {})
