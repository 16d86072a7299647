"""The colours, lines, axes and frame that all charts share."""

from typing import Any

import numpy as np

from forven_actors.report.series import thin
from forven_core.markets.bars import Floats, Ints

Figure = dict[str, Any]

INK, GREY, GRID, BLUE, RED, AMBER = "#1c2430", "#8b95a3", "#e9ecf1", "#2458c5", "#c0392f", "#a86a00"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"


def line(name: str, times: Ints, values: Floats, colour: str, hover: str, digits: int = 5) -> dict[str, Any]:
    kept = thin(values)
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": dates(times[kept]),
        "y": [float(f"{value:.{digits}g}") for value in values[kept].tolist()],
        "line": {"color": colour, "width": 1.6 if colour == BLUE else 1},
        "hovertemplate": hover,
    }


def dates(times: Ints) -> list[str]:
    return list(np.datetime_as_string(times.astype("datetime64[s]"), unit="m").tolist())


def axis(title: str = "", **options: Any) -> dict[str, Any]:
    heading = {"text": title, "font": {"size": 12, "color": "#5b6675"}, "standoff": 10}
    look = {"gridcolor": GRID, "zeroline": False, "automargin": True, "ticklabelstandoff": 5}
    return {"title": heading} | look | options


def frame(height: int, **options: Any) -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"l": 60, "r": 16, "t": 10, "b": 24},
        "font": {"family": FONT, "size": 12, "color": INK},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    } | options
