"""What each kind of result shows at a prompt and in a notebook."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import shorten
from typing import TYPE_CHECKING

from forven_actors.operations.backtesting import BacktestRun
from forven_actors.operations.exporting import Export
from forven_actors.operations.measurements import Audit, Calibration
from forven_actors.operations.results import Candidate, ResearchResult, SearchResult
from forven_actors.operations.sweep_results import CompareResult, SweepResult
from forven_actors.report import (
    assessments,
    evidence_figures,
    figures,
    replay_page,
    sweeps,
    tear_sheets,
    wording,
)
from forven_actors.report.drawing import Figure
from forven_actors.report.listing import listing_table, table_lines
from forven_actors.report.page import cell
from forven_actors.report.progress import kernel_shell
from forven_actors.report.tables import edge
from forven_actors.report.wording import count, percent, ratio
from forven_core.display import Listing
from forven_core.errors import NotFoundError
from forven_core.strategies.tear_sheet import TearSheet
from forven_core.text import printable
from gauntlet.assessment import Assessment
from swarm.replay.records import Replay

if TYPE_CHECKING:
    from plotly.graph_objects import Figure as PlotlyFigure

_CHARTS_SHOWN = 2


@dataclass(frozen=True)
class View:
    """`macro` is one of results.html, and is called with `arguments`. Charts are by name, the main one first."""

    macro: str
    arguments: tuple[object, ...]
    lines: list[str]
    charts: Callable[[], dict[str, Figure]]
    generated: bool = False

    def text(self) -> str:
        return "\n".join(map(printable, [*self.lines, *[wording.GENERATED] * self.generated]))

    def html(self) -> str:
        return cell(self.macro, *self.arguments)

    def plot(self, chart: str | None) -> "PlotlyFigure":
        from plotly.graph_objects import Figure as PlotlyFigure

        if not (charts := self.charts()):
            raise NotFoundError(f"This {type(self.arguments[0]).__name__} holds nothing to draw.")
        if (name := chart or next(iter(charts))) not in charts:
            raise NotFoundError(f"There is no chart {name!r}. Choose from {', '.join(map(repr, charts))}.")
        # Without plotly's theme, and on white, it looks as it does in a report.
        look = {"template": "none", "paper_bgcolor": "white"}
        return PlotlyFigure(charts[name]["data"], charts[name]["layout"] | look)

    def show(self) -> None:
        from IPython.display import display

        display({"text/plain": self.text(), "text/html": self.html()}, raw=True)
        for chart in list(self.charts())[:_CHARTS_SHOWN] if kernel_shell() else ():
            fallback = {"text/plain": f"The chart {chart!r} needs plotly's viewer. See docs/python.md."}
            display(fallback | self.plot(chart)._repr_mimebundle_(), raw=True)


def view_of(result: object) -> View:
    match result:
        case Listing():
            table = listing_table(result)
            return View("listing", (table,), table_lines(table), dict)
        case BacktestRun():
            lines = [*_run_lines(result), *filter(None, [wording.seal(result)])]
            return View("backtest", (result,), lines, lambda: _run_charts(result), result.generated)
        case Assessment():
            lines = [f"{assessments.subject(result)}.", f"{assessments.headline(result)}. {result.reason}"]
            lines += [*result.warnings, assessments.NO_CERTIFICATE]
            spread = {"variants": assessments.variants_figure(result)} if result.variants > 1 else {}
            return View("assessment", (result,), lines, lambda: _sheet_charts(result.tear_sheet) | spread)
        case TearSheet():
            lines = table_lines(tear_sheets.summary(result))
            return View("tear_sheet", (result,), lines, lambda: _sheet_charts(result))
        case SweepResult() | CompareResult():
            shown = [line for table in sweeps.text_tables(result) for line in table_lines(table)]
            lines = [f"{sweeps.title(result)}.", *shown, *sweeps.findings(result)]
            lines += [f"Report: {result.report}"] if result.report else []
            return View("sweep", (result, sweeps), lines, lambda: sweeps.charts(result), result.generated)
        case Export():
            return _export(result)
        case ResearchResult():
            lines = [f"{wording.headline(result)}.", result.reason]
            lines += [f"{wording.role(each)}: {each.id}" for each in result.candidates[:1]]
            lines += [f"Report: {result.report}"] if result.report else []
            return View("research", (result,), lines, lambda: _search_charts(result), result.generated)
        case SearchResult():
            lines = [f"{wording.effort(result)}, with {count(len(result.front), 'rule')} on the front."]
            lines += [f"Best rule: {each.id}. {wording.open_figures(each)}" for each in result.front[:1]]
            return View("search", (result,), lines, lambda: _search_charts(result), result.generated)
        case Candidate():
            lines = [f"{result.id}: {result.verdict}. {result.reason}", wording.open_figures(result)]
            return View("judged", (result,), lines, lambda: _judged_charts(result), result.generated)
        case Audit():
            lines = [f"{wording.audit_headline(result)}.", wording.audit_outcome(result)]
            charts = {"merits": evidence_figures.audit_figure(result)}
            return View("audit", (result,), lines, lambda: charts, result.generated)
        case Calibration():
            totals = [(edge(row.sharpe), row.certified) for row in result.rows if row.kind == "all"]
            lines = [f"{name}: {rate.passed} of {rate.of} certified." for name, rate in totals]
            charts = {"rates": evidence_figures.calibration_figure(result)} if totals else {}
            return View("calibration", (result,), lines or ["No market was researched."], lambda: charts)
        case Replay():
            return _replay(result)
    raise TypeError(f"{type(result).__name__} has no view.")


def _run_lines(run: BacktestRun) -> list[str]:
    result = run.result
    return [
        f"{wording.span(result)}: {count(len(result.trades), 'trade')}.",
        f"Return {percent(result.total_return)} (buy and hold {percent(result.buy_and_hold_return)}), "
        f"Sharpe {ratio(result.sharpe)}, skill Sharpe {ratio(result.skill_sharpe)}, "
        f"max drawdown {percent(result.max_drawdown, signed=False)}.",
        *run.warnings,
    ]


def _run_charts(run: BacktestRun) -> dict[str, Figure]:
    result = run.result
    charts = {"equity": figures.equity_figure(result, run.sealed_from), "costs": figures.costs_figure(result)}
    if len(result.holdings.names) > 1:
        charts |= {
            "exposure": figures.exposure_figure(result),
            "members": figures.contribution_figure(result),
        }
    return charts | _rolling(result.tear_sheet)


def _sheet_charts(sheet: TearSheet) -> dict[str, Figure]:
    return {"equity": figures.growth_figure(sheet)} | _rolling(sheet)


def _rolling(sheet: TearSheet) -> dict[str, Figure]:
    return {"rolling_sharpe": tear_sheets.rolling_figure(sheet)} if sheet.rolling_sharpe else {}


def _export(found: Export) -> View:
    lines = [wording.export_headline(found), *_run_lines(found.run), wording.seal(found.run)]
    return View("export", (found,), lines, lambda: _run_charts(found.run), found.strategy.generated)


def _search_charts(result: SearchResult) -> dict[str, Figure]:
    first = result.candidates[0] if isinstance(result, ResearchResult) and result.candidates else None
    charts = {"front": figures.front_figure(result.front, first)} if result.front else {}
    return charts | ({"archive": figures.archive_figure(result)} if result.archive else {})


def _judged_charts(judged: Candidate) -> dict[str, Figure]:
    return {"robustness": evidence_figures.robustness_figure(judged.checks)}


def _replay(replay: Replay) -> View:
    markets = shorten(", ".join(replay.markets), 200)
    lines = [
        f"Replay of {markets}, {wording.date(replay.start)} to {wording.date(replay.end)}: "
        f"{count(len(replay.agents), 'agent')} on paper, {replay.deaths:,} retired.",
        f"Return {percent(replay.total_return)} (buy and hold {percent(replay.buy_and_hold_return)}), "
        f"Sharpe {ratio(replay.sharpe)}, max drawdown {percent(replay.max_drawdown, signed=False)}.",
    ]
    lines += [f"It read sealed bars, and is look {replay.look} at them."] if replay.look else []
    if any(life.hindsight for life in replay.agents):
        lines.append("Some of its rules were fitted on bars that they traded.")
    lines += [f"Report: {replay.report}"] if replay.report else []
    arguments = (replay, listing_table(replay.agents) if replay.agents else None)
    return View("replay", arguments, lines, lambda: replay_page.charts(replay), replay.generated)
