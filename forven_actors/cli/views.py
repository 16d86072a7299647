"""Backtests, searches, verdicts, audits and calibrations as text for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from forven_actors.cli.output import console
from forven_actors.report import tables, wording
from forven_actors.report.wording import label, number, ratio
from forven_core.text import printable

if TYPE_CHECKING:
    from forven_actors.operations.backtesting import BacktestRun
    from forven_actors.operations.exporting import Export
    from forven_actors.operations.measurements import Audit, Calibration
    from forven_actors.operations.results import Candidate, FunnelStep, ResearchResult, SearchResult
    from forven_actors.operations.strategy_detail import StrategyDetail
    from forven_core.evidence import Check
    from forven_core.strategies.tear_sheet import TearSheet


VERDICT_STYLES = {"certified": "green", "rejected": "red", "inconclusive": "yellow"}
OUTCOME_STYLES = {"passed": "green", "failed": "red", "undecided": "yellow"}
PROSE_WIDTH = 100
_ROOM_FOR_FIGURES = 100  # in a narrower terminal, their columns would leave a reason a few words a line


def new_table(*headers: str, left: int = 1) -> Table:
    """The first `left` columns hold words, and the rest figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < left else "right", overflow="fold")
    return table


def paragraph(text: str, style: str = "", gap: bool = True) -> None:
    """Wrapped at spaces only, so that a path stays whole and can be copied."""
    width = min(console.width, PROSE_WIDTH)
    wrapped = textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False)
    console.print("\n" * gap + wrapped, style=style, soft_wrap=True)


def show_table(shown: tables.TextTable) -> None:
    table = new_table(*shown.headers, left=shown.left)
    for index, row in enumerate(shown.rows):
        table.add_row(*row, style="bold" if index == shown.bold else "")
    if shown.title:
        paragraph(shown.title, "bold")
    else:
        console.print()
    console.print(table)


def show_backtest(run: BacktestRun, report: Path | None = None) -> None:
    from forven_actors.report.tear_sheets import performance

    heading(wording.span(run.result), run.generated)
    paragraph(wording.costs_paid(run.result), "dim", gap=False)
    show_rule(run.source)
    show_tear_sheet(run.tear_sheet, performance(run))
    if run.result.trades:
        show_table(tables.latest_trades(run.result))
    _show_caveats(run)
    show_report(report)


def show_tear_sheet(sheet: TearSheet, figures: tables.TextTable | None = None) -> None:
    from forven_actors.report import tear_sheets

    show_table(figures or tear_sheets.summary(sheet))
    paragraph("Returns by year", "bold")
    console.print("\n".join(f" {line}" for line in tear_sheets.years(sheet)))
    if sheet.drawdowns:
        show_table(tear_sheets.drawdowns(sheet))


def show_export(found: Export, paths: Sequence[Path]) -> None:
    heading(wording.export_headline(found), found.strategy.generated)
    result = found.run.result
    paragraph(f"{wording.span(result)}, {wording.count(len(result.trades), 'trade')}.", gap=False)
    _show_caveats(found.run)
    console.print()
    for path in paths:
        console.print(printable(f"Wrote {path}"), soft_wrap=True)


def _show_caveats(run: BacktestRun) -> None:
    for warning in run.warnings:
        paragraph(warning, "yellow")
    if note := wording.seal(run):
        paragraph(note, "yellow" if run.look else "")


def show_report(path: Path | None) -> None:
    if path:
        console.print(f"\nReport: {printable(str(path))}", soft_wrap=True)


def show_search(result: SearchResult) -> None:
    _show_effort(result)
    if not result.front:
        paragraph(wording.NO_FRONT)
        return
    show_table(tables.best_members(result.front))
    paragraph(f"Best rule: {result.front[0].id}", "bold")
    show_rule(result.front[0].source)
    paragraph(wording.FLATTERED)


def show_research(result: ResearchResult, brief: bool = False) -> None:
    """With `brief`, no check that passed is given in full, and nor are the other candidates."""
    _show_effort(result)
    paragraph("Funnel", "bold")
    _show_funnel(result.funnel)
    if result.candidates:
        first, *others = result.candidates
        paragraph(f"{wording.role(first)}: {first.id}", "bold")
        paragraph(wording.open_figures(first), "dim", gap=False)
        show_rule(first.source)
        _show_deciding_checks(first.checks, brief)
        if others and not brief:
            paragraph("The best of the rest", "bold")
            paragraph(wording.RANKED, "dim", gap=False)
            _show_others(others)
    paragraph(wording.headline(result), f"bold {VERDICT_STYLES[result.verdict]}")
    paragraph(result.reason, gap=False)
    paragraph(wording.looks(result), "dim", gap=False)
    show_report(result.report)
    if not brief:
        show_next(wording.next_steps(result))


def show_next(steps: Mapping[str, str], title: str = "Next:") -> None:
    """Commands, each with what it is for as a shell's comment, so that a whole line can be pasted."""
    if steps:
        paragraph(title)
    for command, purpose in steps.items():
        line = Text.assemble(f"  {printable(command):{max(map(len, steps))}}", (f"  # {purpose}", "dim"))
        console.print(line, soft_wrap=True)


def heading(text: str, generated: bool) -> None:
    paragraph(text, "bold", gap=False)
    if generated:
        paragraph(wording.GENERATED, "yellow", gap=False)


def _show_effort(result: SearchResult) -> None:
    heading(wording.effort(result), result.generated)
    paragraph(wording.settings(result), "dim", gap=False)


def show_rule(source: str) -> None:
    """Lines are never broken, so that the rule can be pasted into a file."""
    console.print()
    for line in source.strip().splitlines():
        console.print(f"    {printable(line)}", style="cyan", soft_wrap=True)


def _show_funnel(funnel: Sequence[FunnelStep]) -> None:
    table = new_table("Step", "Left", "Fell")
    table.add_column("Why")
    for step in funnel:
        fell = sorted(((many, why) for why, many in step.fell.items() if many), reverse=True) or [(0, "")]
        for index, (many, why) in enumerate(fell):
            lead = ("", "") if index else (label(step.name), f"{step.remaining:,}")
            table.add_row(*lead, f"{many:,}" if many else "", label(wording.fell(why)))
    console.print(table)


def _show_deciding_checks(checks: Sequence[Check], brief: bool) -> None:
    """Those that passed on open bars are only named."""
    paragraph(f"Checks: {sum(each.passed for each in checks)} of {len(checks)} passed", "bold")
    for sealed in (False, True) if brief else (False,):
        if names := [label(each.name) for each in checks if each.passed and each.sealed == sealed]:
            paragraph(f"Passed on {'sealed' if sealed else 'open'} bars: {', '.join(names)}.", gap=False)
    if in_full := [each for each in checks if not each.passed or (each.sealed and not brief)]:
        console.print()
        show_checks(in_full)


def show_checks(checks: Sequence[Check]) -> None:
    roomy = console.width >= _ROOM_FOR_FIGURES
    table = new_table("Check", "Outcome", *(("Value", "Threshold") if roomy else ()), left=2)
    table.add_column("Why")
    for check in checks:
        outcome, value, threshold = wording.outcome(check), number(check.value), number(check.threshold)
        figures = (f" ({value}, against {threshold})", "dim")
        cells = (value, threshold, check.reason) if roomy else (Text.assemble(check.reason, figures),)
        table.add_row(label(check.name), Text(outcome, OUTCOME_STYLES[outcome]), *cells)
    console.print(table)


def _show_others(others: Sequence[Candidate]) -> None:
    """Neighbours that fell for one reason share a row."""
    table = new_table("Id", "Verdict", "Open skill Sharpe", left=2)
    table.add_column("Why")
    for (verdict, reason), group in groupby(others, lambda each: (each.verdict, each.reason)):
        ids, sharpes = zip(*((each.id, ratio(each.skill_sharpe)) for each in group), strict=True)
        table.add_row("\n".join(ids), Text(verdict, VERDICT_STYLES[verdict]), "\n".join(sharpes), reason)
    console.print(table)


def show_candidate(candidate: Candidate) -> None:
    heading(f"{candidate.id} on {', '.join(candidate.markets)}", candidate.generated)
    paragraph(wording.open_figures(candidate), "dim", gap=False)
    show_rule(candidate.source)
    _show_verdict(candidate)
    for mistake in candidate.warnings:
        paragraph(mistake, "yellow")
    if candidate.verdict == "certified":
        show_next({f"forven why {candidate.id}": "its way to paper trading"})


def show_strategy(found: StrategyDetail) -> None:
    heading(f"{found.id} on {', '.join(found.markets)} ({found.timeframe})", found.generated)
    parent = f" of {found.parent_id}" if found.parent_id else ""
    paragraph(
        f"Stage: {found.stage}. From {found.origin}{parent}. Pays {wording.costs(found.costs)}.",
        "dim",
        gap=False,
    )
    show_rule(found.source)
    _show_verdict(found)


def _show_verdict(judged: Candidate | StrategyDetail) -> None:
    if judged.checks:
        paragraph("Checks", "bold")
        show_checks(judged.checks)
    paragraph(wording.label(judged.verdict), f"bold {VERDICT_STYLES[judged.verdict]}")
    paragraph(judged.reason, gap=False)
    if judged.checks:
        paragraph(wording.standing(judged), "dim", gap=False)


def show_audit(audit: Audit) -> None:
    heading(wording.audit_headline(audit), audit.generated)
    show_table(tables.places(audit))
    paragraph(wording.audit_outcome(audit), "bold")
    paragraph(wording.AUDIT_MEANING, gap=False)


def show_calibration(result: Calibration) -> None:
    for table in tables.rates(result):
        show_table(table)
    paragraph(wording.calibration_method(result), "dim")
