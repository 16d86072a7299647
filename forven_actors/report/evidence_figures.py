"""Charts of a verdict, an audit and a calibration, in the form that `figures` describes."""

from collections.abc import Sequence
from html import escape
from typing import Any

from forven_actors.operations.measurements import Audit, Calibration
from forven_actors.report.drawing import BLUE, GREY, GRID, RED, Figure, axis, frame
from forven_actors.report.tables import edge
from forven_actors.report.wording import label
from forven_core.evidence import Check
from gauntlet.checks import PARTS, points


def robustness_figure(checks: Sequence[Check]) -> Figure:
    """The points that each check earned of the robustness score, over those that it could have."""
    earned = points(checks)
    bar = {"type": "bar", "orientation": "h", "y": [label(part.check) for part in PARTS]}
    traces = [
        bar | {"name": "Possible", "x": [part.points for part in PARTS], "marker": {"color": GRID}},
        bar
        | {"name": "Earned", "x": [earned.get(part.check, 0) for part in PARTS], "marker": {"color": BLUE}},
    ]
    layout = frame(
        300,
        barmode="overlay",
        xaxis=axis("Points of robustness", hoverformat=".1f"),
        yaxis=axis(autorange="reversed", showgrid=False),
    )
    return {"data": traces, "layout": layout}


def audit_figure(audit: Audit) -> Figure:
    """Each search's best merit. One that found no rule has no mark."""

    def marks(name: str, merits: Sequence[float | None], colour: str, size: int) -> dict[str, Any]:
        marker = {"color": colour, "size": size, "opacity": 0.8}
        spots = {"x": list(merits), "y": [name] * len(merits)}
        return {"type": "scatter", "mode": "markers", "marker": marker, "hoverinfo": "x"} | spots

    traces = [
        marks("Shuffled bars", audit.shuffled_merits, GREY, 9),
        marks("Real bars", [audit.real_merit], BLUE, 13),
    ]
    return {"data": traces, "layout": frame(170, showlegend=False, xaxis=axis("Best merit"), yaxis=axis())}


def calibration_figure(result: Calibration) -> Figure:
    """The share certified of each kind of market, with its 95% interval."""
    rows, rates = result.rows, [row.certified for row in result.rows]
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": [rate.rate for rate in rates],
        "y": [f"{edge(row.sharpe)}: {escape(row.kind.replace('_', ' '))}" for row in rows],
        "error_x": {
            "array": [rate.high - rate.rate for rate in rates],
            "arrayminus": [rate.rate - rate.low for rate in rates],
            "color": GREY,
        },
        "marker": {"size": 9, "color": [BLUE if row.sharpe else RED for row in rows]},
    }
    xaxis = axis("Certified", tickformat=".0%", range=[-0.02, 1.02])
    return {
        "data": [trace],
        "layout": frame(70 + 26 * len(rows), xaxis=xaxis, yaxis=axis(autorange="reversed")),
    }
