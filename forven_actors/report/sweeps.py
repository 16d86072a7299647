"""A sweep and a comparison as words, tables and charts, which the terminal, reports and notebooks all lay out."""

from collections.abc import Sequence
from html import escape
from itertools import combinations
from typing import Any

import numpy as np

from forven_actors.operations.sweep_results import CompareResult, RunSummary, SweepResult, setting_text
from forven_actors.report import wording
from forven_actors.report.drawing import BLUE, INK, RED, Figure, axis, frame, line
from forven_actors.report.tables import TextTable
from forven_actors.report.wording import count, date, percent, ratio
from forven_core.strategies.language import number_text
from gauntlet.statistics import CONFIDENCE

SETTINGS_SHOWN = 10
_PARAMETERS_MAPPED = 4  # which make six pairs
_CELLS_LABELLED = 400
_COLOURS = (BLUE, "#d9730d", "#17784a", RED, "#7b4fc2", "#0e8a9c", "#b5498a", "#6b7280", "#8a7a00", INK)


def title(result: SweepResult | CompareResult) -> str:
    if isinstance(result, CompareResult):
        markets = ", ".join(dict.fromkeys(each.market for each in result.strategies))
        return f"{len(result.strategies)} strategies on {markets}"
    return f"{count(len(result.settings), 'setting')} on {result.best.market}, {_dates(result.best)}"


def findings(result: SweepResult | CompareResult) -> list[str]:
    """A paragraph each."""
    if isinstance(result, SweepResult):
        return [*_overfitting(result), *result.best.warnings, _sweep_seal(result)]
    runs = result.strategies
    looks = sorted({each.look for each in runs if each.look})
    return [
        *(f"{each.name}: {warning}" for each in runs for warning in each.warnings),
        f"Each of these read the sealed bars, and is recorded as a look at them, up to look {looks[-1]}."
        if looks
        else "Sealed bars are left out. --unseal (in Python, unseal=True) goes on, at one look for each strategy.",
    ]


def _overfitting(result: SweepResult) -> list[str]:
    best = result.settings[0]
    if not any(each.sharpe for each in result.settings):
        return ["No setting made a trade, so there is nothing to rank."]
    lead = f"The best is {setting_text(best.parameters)}, with a skill Sharpe of {ratio(best.pessimistic_skill_sharpe)}"
    if best.pessimistic_skill_sharpe != best.skill_sharpe and _fills_matter(result):
        lead += " when stops, targets and quotes get the gauntlet's pessimistic fills"
    if (near := result.neighbours_skill_sharpe) is not None:
        lead += f". The settings one step from it average {ratio(near)}"
    passed = result.deflated_sharpe > CONFIDENCE
    luck = (
        f"It is {'more than' if passed else 'no more than'} luck would give. The settings amount to "
        f"{count(result.effective_trials, 'independent trial')}, and its deflated Sharpe is "
        f"{result.deflated_sharpe:.3f}, where over {CONFIDENCE:g} is needed."
    )
    if result.pbo is not None:
        luck += (
            f" The probability of overfitting is {result.pbo:.2f}: that is how often the best setting in half of "
            "the days is no better than the median in the other half."
        )
    caveat = "This counts no rule or grid that you tried before. Only `forven gauntlet` can certify it."
    return [f"{lead}.", luck, *[caveat] * passed]


def _fills_matter(result: SweepResult) -> bool:
    return any(abs(each.pessimistic_skill_sharpe - each.skill_sharpe) > 1e-6 for each in result.settings)


def _sweep_seal(result: SweepResult) -> str:
    if result.sealed:
        return f"The best setting alone read the sealed bars, and is recorded as look {result.sealed.look} at them."
    return (
        f"Bars from {date(result.best.sealed_from)} are sealed, and left out. --unseal (in Python, unseal=True) "
        "runs the best setting alone on them, and counts as a look."
    )


def text_tables(result: SweepResult | CompareResult) -> list[TextTable]:
    if isinstance(result, CompareResult):
        names = [each.name for each in result.strategies]
        rows = [
            (f"{number}. {name}", *(wording.MISSING if each is None else ratio(each) for each in row))
            for number, (name, row) in enumerate(zip(names, result.correlations, strict=True), 1)
        ]
        headers = ("", *map(str, range(1, len(names) + 1)))
        return [_runs("", result.strategies), TextTable("Correlations of daily returns", headers, rows)]
    shown = result.settings[:SETTINGS_SHOWN]
    columns = {name: [number_text(each.parameters[name]) for each in shown] for name in result.grid}
    figures = {
        "Pessimistic skill": [ratio(each.pessimistic_skill_sharpe) for each in shown] * _fills_matter(result),
        "Skill Sharpe": [ratio(each.skill_sharpe) for each in shown],
        "Sharpe": [ratio(each.sharpe) for each in shown],
        "Return": [percent(each.total_return) for each in shown],
        "Daily drawdown": [percent(each.daily_drawdown, signed=False) for each in shown],
        "Trades": [f"{each.trades:,}" for each in shown if each.trades is not None],
    }
    cells = [*columns.items(), *((name, column) for name, column in figures.items() if column)]
    lines = list(zip(*(column for _, column in cells), strict=True))
    heading = f"The best {len(shown)}, after {wording.costs(result.best.costs)}"
    best = TextTable(heading, [name for name, _ in cells], lines, left=0, bold=0)
    return [best, _runs("The best setting", [result.best, result.sealed])] if result.sealed else [best]


def _runs(heading: str, runs: list[RunSummary]) -> TextTable:
    """Markets, dates and costs get a column only where they differ, and are otherwise in the heading."""
    terms = {
        "Market": [each.market for each in runs],
        "Dates": [_dates(each) for each in runs],
        "Costs": [wording.costs(each.costs) for each in runs],
    }
    differing = {name: column for name, column in terms.items() if len(set(column)) > 1}
    heading = heading or ", ".join(column[0] for name, column in terms.items() if name not in differing)
    rows = [
        (
            each.name,
            *(column[row] for column in differing.values()),
            percent(each.cagr),
            percent(each.volatility, signed=False),
            ratio(each.sharpe),
            ratio(each.skill_sharpe),
            percent(each.max_drawdown, signed=False),
            f"{each.trades:,}",
        )
        for row, each in enumerate(runs)
    ]
    headers = ("", *differing, "CAGR", "Volatility", "Sharpe", "Skill Sharpe", "Drawdown", "Trades")
    return TextTable(heading, headers, rows, left=1 + len(differing))


def _dates(run: RunSummary) -> str:
    return f"{date(run.first_time)} to {date(run.last_time)}"


def charts(result: SweepResult | CompareResult) -> dict[str, Figure]:
    """A sweep has a heat map for each pair of the parameters with the most values."""
    if isinstance(result, CompareResult):
        return {"equity": _equities(result), "correlations": _correlation_map(result)}
    names = sorted(result.grid, key=lambda name: -len(result.grid[name]))[:_PARAMETERS_MAPPED]
    varied = [name for name in names if len(result.grid[name]) > 1]
    pairs = list(combinations(varied, 2)) or [(names[0], "")]
    return {" by ".join(filter(None, pair)): _heat_map(result, *pair) for pair in pairs}


def _heat_map(result: SweepResult, across: str, up: str) -> Figure:
    """Other parameters are at the best setting's values. All of a sweep's maps share one scale."""
    best = result.settings[0].parameters
    held = {name: value for name, value in best.items() if name not in (across, up)}
    merits = {
        (each.parameters[across], each.parameters.get(up)): round(each.pessimistic_skill_sharpe, 2)
        for each in result.settings
        if held.items() <= each.parameters.items()
    }
    xs = result.grid[across]
    ys: Sequence[float | None] = result.grid[up] if up else [None]
    reach = max(0.5, abs(result.settings[0].pessimistic_skill_sharpe))
    figure = _map(
        (across + (f", with {setting_text(held)}" if held else ""), [number_text(x) for x in xs]),
        (up, [" " if y is None else number_text(y) for y in ys]),
        [[merits[x, y] for x in xs] for y in ys],
        "Skill Sharpe",
        reach,
    )
    x, y = xs.index(best[across]), ys.index(best[up]) if up else 0
    box = {"type": "rect", "x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
    figure["layout"]["shapes"] = [box | {"line": {"color": INK, "width": 2.5}}]
    return figure


def _correlation_map(result: CompareResult) -> Figure:
    names = "", [each.name for each in result.strategies]
    figure = _map(names, names, result.correlations, "Correlation", 1)
    figure["layout"]["yaxis"]["autorange"] = "reversed"
    return figure


def _map(x: tuple[str, list[str]], y: tuple[str, list[str]], z: Any, meaning: str, reach: float) -> Figure:
    """Each axis is a title and its labels."""
    labelled = len(x[1]) * len(y[1]) <= _CELLS_LABELLED and len(x[1]) <= 25
    trace = {
        "type": "heatmap",
        "x": [*map(escape, x[1])],
        "y": [*map(escape, y[1])],
        "z": z,
        "zmin": -reach,
        "zmax": reach,
        "colorscale": [[0, RED], [0.5, "#eef0f3"], [1, BLUE]],
        "colorbar": {"title": {"text": meaning, "side": "right"}, "thickness": 10, "outlinewidth": 0},
        "texttemplate": "%{z:.2f}" if labelled else "",
        "hovertemplate": f"%{{x}}, %{{y}}<br>{meaning} %{{z:.2f}}<extra></extra>",
        "hoverongaps": False,
        "xgap": int(labelled),
        "ygap": int(labelled),
    }
    xaxis, yaxis = (axis(escape(name), type="category", showgrid=False) for name, _ in (x, y))
    return {"data": [trace], "layout": frame(min(560, 130 + 30 * len(y[1])), xaxis=xaxis, yaxis=yaxis)}


def _equities(result: CompareResult) -> Figure:
    traces = [
        line(
            escape(name),
            days,
            np.cumprod(1 + returns, dtype=np.float64),
            _COLOURS[number % len(_COLOURS)],
            "%{y:,.3~f}x",
        )
        for number, (name, (days, returns)) in enumerate(result.daily.items())
    ]
    yaxis = axis("Growth of 1 (log scale)", type="log", minorloglabels="complete")
    return {"data": traces, "layout": frame(420, hovermode="x unified", xaxis=axis(type="date"), yaxis=yaxis)}
