"""A volatility surface as a page."""

from pathlib import Path

from plotly.colors import sample_colorscale

from forven_actors.report.drawing import AMBER, BLUE, RED, Figure, axis, frame, line
from forven_actors.report.page import template, write_page
from forven_core.clock import DAY_SECONDS
from forven_core.options.chain import END_OF_DAY
from forven_core.options.surface import Smile, Surface
from forven_core.store import Store

_SHOWN_DEVIATIONS = 4  # further out, a tick of price is many points of volatility


def write_surface(store: Store, surface: Surface) -> Path:
    stored = set(store.series.names())
    history = [
        line(
            name,
            each.time - END_OF_DAY * (each.time % DAY_SECONDS == END_OF_DAY),
            each.value,
            colour,
            "%{y:.1f}",
        )
        | ({"mode": "markers"} if len(each.time) == 1 else {})
        for kind, colour in (("IV", BLUE), ("SKEW", RED), ("SLOPE", AMBER))
        if (name := f"{surface.name}-{kind}") in stored
        and len((each := store.series.load(name).before(surface.time)).time)
    ]
    smiles = [each for each in surface.smiles if each.at_the_money]
    charts = {
        "By strike": _smiles(smiles),
        "At the money, by days to expiry": _term_structure(smiles),
        "Level, skew and term slope": {
            "data": history,
            "layout": frame(
                280, xaxis=axis(), yaxis=axis("Points of volatility"), hovermode="x unified", showlegend=True
            ),
        },
    }
    return write_page(store.home, "surface", template("surface.html"), surface=surface, charts=charts)


def _smiles(smiles: list[Smile]) -> Figure:
    colours = sample_colorscale("Viridis", [0.9 * at / len(smiles) for at in range(len(smiles))])
    lines = []
    for smile, colour in zip(smiles, colours, strict=True):
        reach = 1 + _SHOWN_DEVIATIONS * (smile.at_the_money or 0) * (smile.days / 365) ** 0.5
        points = zip((each / smile.forward for each in smile.strikes), smile.volatilities, strict=True)
        shown = [each for each in points if 1 / reach < each[0] < reach]
        lines.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": f"{smile.days:.0f} days",
                "x": [each[0] for each in shown],
                "y": [each[1] for each in shown],
                "line": {"color": colour, "width": 1.4},
            }
        )
    across, up = (
        axis("Strike over forward", tickformat=".0%"),
        axis("Implied volatility", tickformat=".0%", hoverformat=".1%"),
    )
    return {"data": lines, "layout": frame(420, xaxis=across, yaxis=up, showlegend=True)}


def _term_structure(smiles: list[Smile]) -> Figure:
    points = {"x": [each.days for each in smiles], "y": [each.at_the_money for each in smiles]}
    return {
        "data": [{"type": "scatter", "mode": "lines+markers", "line": {"color": BLUE}, **points}],
        "layout": frame(
            260, xaxis=axis("Days to expiry"), yaxis=axis("Implied volatility", tickformat=".1%")
        ),
    }
