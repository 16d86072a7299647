"""The report as one HTML file that needs no network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json

from forven_actors import wording
from forven_actors.report import figures
from forven_actors.report.series import periods
from forven_actors.results import ResearchResult
from forven_core.evidence import Check
from forven_core.strategies.result import Backtest


@dataclass(frozen=True)
class Gauge:
    """A check as a bar from zero to its value, with a mark at its threshold. In percent of the width."""

    left: float
    width: float
    threshold: float


def gauge(check: Check) -> Gauge | None:
    value, threshold = check.value, check.threshold
    if value is None or threshold is None or not math.isfinite(value + threshold):
        return None
    low, high = min(0, value, threshold), max(0, value, threshold)
    scale = 100 / (high - low) if high > low else 0
    return Gauge((min(0, value) - low) * scale, abs(value) * scale, (threshold - low) * scale)


def environment(*packages: str) -> Environment:
    """Escapes all that it prints. It finds the templates of these packages, and then the report's own."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, "forven_actors.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(say=wording, figures=figures, gauge=gauge, periods=periods, log10=math.log10)
    templates.filters["json"] = lambda value: to_json(value, inf_nan_mode="null").decode()
    return templates


def plotly_script() -> Path:
    return Path(str(files("plotly").joinpath("package_data/plotly.min.js")))


def write_report(path: Path, result: ResearchResult, backtests: Mapping[str, Sequence[Backtest]]) -> None:
    """`backtests` gives each candidate's id one backtest a market. The file appears whole or not at all."""
    page = (
        environment()
        .get_template("report.html")
        .render(
            result=result,
            backtests=backtests,
            sealed_from=int(result.sealed_from.timestamp()),
            plotly=plotly_script().read_text(encoding="utf-8"),
        )
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        partial.write_text(page, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
