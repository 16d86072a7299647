"""A replay as one HTML file that needs no network."""

from html import escape
from itertools import cycle
from typing import Any

import numpy as np

from forven_actors.report.drawing import BLUE, INK, RED, Figure, axis, dates, frame, line
from forven_actors.report.figures import capital_figure
from forven_actors.report.page import template, write_page
from forven_core.store import Store
from swarm.replay.records import Replay

_COLOURS = (BLUE, "#d9822b", "#17784a", "#8347ad", "#0e8f9e", RED, "#7a6a1f", "#c2478f")
_FIELD_COLUMNS = 400


def with_page(store: Store, replay: Replay) -> Replay:
    """Writes the page among the workspace's reports."""
    path = write_page(store.home, "replay", template("replay.html"), replay=replay, charts=charts(replay))
    return replay.model_copy(update={"report": path})


def charts(replay: Replay) -> dict[str, Figure]:
    colours = dict(zip(replay.markets, cycle(_COLOURS)))
    days, equity = np.array([replay.start, *replay.days]), np.array([replay.total_capital, *replay.equity])
    return {
        "equity": capital_figure(days, equity),
        "capital": _capital(replay, colours),
        "growth": _growth(replay, colours),
        **{f"field {market}": _field(replay, market) for market in replay.markets if replay.pheromones},
    }


def _capital(replay: Replay, colours: dict[str, str]) -> Figure:
    times = dates(np.array(replay.times))
    traces = [
        {
            "type": "scatter",
            "name": escape(market),
            "x": times,
            "y": [round(each) for each in amounts],
            "stackgroup": "capital",
            "line": {"color": colours[market], "width": 0.5},
        }
        for market, amounts in replay.capital.items()
    ]
    yaxis = axis("Capital", range=[0, replay.total_capital], tickformat=",.0f")
    layout = frame(300, hovermode="x unified", showlegend=True, xaxis=axis(type="date"), yaxis=yaxis)
    return {"data": traces, "layout": layout}


def _growth(replay: Replay, colours: dict[str, str]) -> Figure:
    traces: list[dict[str, Any]] = []
    shown: set[str] = set()
    lives = [life for life in replay.agents if life.days]
    for life in lives:
        market, hover = life.markets[0], f"{escape(life.id)}: %{{y:.3f}}<extra></extra>"
        days, growth = np.array([life.born, *life.days]), np.array([1.0, *life.growth])
        trace = line(escape(market), days, growth, colours[market], hover)
        trace["line"]["width"] = 1.2
        traces.append(trace | {"legendgroup": market, "showlegend": market not in shown})
        shown.add(market)
    dead = [life for life in lives if life.died is not None]
    deaths = {
        "type": "scatter",
        "mode": "markers",
        "name": "Retired",
        "x": dates(np.array([life.days[-1] for life in dead], np.int64)),
        "y": [life.growth[-1] for life in dead],
        "text": [escape(life.id) for life in dead],
        "hovertemplate": "%{text}<extra></extra>",
        "marker": {"symbol": "x-thin", "size": 6, "line": {"width": 1.2, "color": INK}},
    }
    layout = frame(400, xaxis=axis(type="date"), yaxis=axis("Growth of 1"))
    return {"data": [*traces, deaths], "layout": layout}


def _field(replay: Replay, market: str) -> Figure:
    every, channels = len(replay.times) // _FIELD_COLUMNS + 1, replay.field[market]
    trace = {
        "type": "heatmap",
        "x": dates(np.array(replay.times[::every])),
        "y": list(channels),
        "z": [levels[::every] for levels in channels.values()],
        "zmin": 0,
        "zmax": 2,
        "colorscale": [[0, "#f5f7fa"], [0.3, "#9cc0f5"], [1, "#12306e"]],
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        "hovertemplate": "%{y} %{z:.2f}<br>%{x}<extra></extra>",
        "ygap": 2,
    }
    yaxis = axis(autorange="reversed", showgrid=False)
    return {"data": [trace], "layout": frame(230, xaxis=axis(type="date", showgrid=False), yaxis=yaxis)}
