"""Results as HTML: a page in one file that needs no network, or a notebook's output."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.resources import files
from itertools import count
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from pydantic_core import to_json

from forven_actors.report import assessments, figures, tables, tear_sheets, wording
from forven_actors.report.series import periods
from forven_core.evidence import Check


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
    templates.globals.update(
        say=wording,
        figures=figures,
        tables=tables,
        sheets=tear_sheets,
        assessments=assessments,
        gauge=gauge,
        periods=periods,
        log10=math.log10,
    )
    templates.filters.update(json=_json, attribute_json=_attribute_json)
    return templates


def plotly_script() -> Path:
    return Path(str(files("plotly").joinpath("package_data/plotly.min.js")))


def template(name: str) -> Template:
    return _shared().get_template(name)


def cell(macro: str, *arguments: object) -> str:
    """One of the macros in results.html, as a notebook's output."""
    return template("cell.html").render(content=getattr(template("results.html").module, macro)(*arguments))


def write_page(home: Path, kind: str, page: Template, **context: object) -> Path:
    """Among the workspace's reports, under the next free number. It is never left half written."""
    html = page.render(context, plotly=plotly_script().read_text(encoding="utf-8")).encode()
    (home / "reports").mkdir(exist_ok=True)
    for number in count(1):
        path = home / "reports" / f"{kind}-{number:04}.html"
        with suppress(FileExistsError):
            path.touch(exist_ok=False)  # claims the number, which another command may want too
            break
    partial = path.with_suffix(".partial")
    try:
        partial.write_bytes(html)
        return partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        path.unlink()
        raise


@cache
def _shared() -> Environment:
    """A template is compiled only once, which takes longer than filling it in."""
    return environment()


def _json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def _attribute_json(value: object) -> Markup:
    """For an attribute in single quotes. Escaping the double ones too would make a chart a third larger."""
    return Markup(escape(_json(value), quote=False).replace("'", "&#39;"))
