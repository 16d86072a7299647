"""Verdicts, audits and calibrations as text for a terminal."""

from typing import TYPE_CHECKING

from forven_actors.cli.views import (
    VERDICT_STYLES,
    heading,
    paragraph,
    show_checks,
    show_next,
    show_rule,
    show_table,
)
from forven_actors.report import tables, wording

if TYPE_CHECKING:
    from forven_actors.operations.measurements import Audit, Calibration
    from forven_actors.operations.results import Candidate
    from forven_actors.operations.strategy_detail import StrategyDetail


def show_candidate(candidate: "Candidate") -> None:
    from forven_core.strategies.language import parse
    from forven_core.strategies.mistakes import likely_mistakes

    heading(f"{candidate.id} on {', '.join(candidate.markets)}", candidate.generated)
    paragraph(wording.open_figures(candidate), "dim", gap=False)
    show_rule(candidate.source)
    _show_verdict(candidate)
    for mistake in likely_mistakes(parse(candidate.source)):
        paragraph(mistake, "yellow")
    if candidate.verdict == "certified":
        show_next({f"forven why {candidate.id}": "its way to paper trading"})


def show_strategy(found: "StrategyDetail") -> None:
    heading(f"{found.id} on {', '.join(found.markets)} ({found.timeframe})", found.generated)
    parent = f" of {found.parent_id}" if found.parent_id else ""
    paragraph(
        f"Stage: {found.stage}. From {found.origin}{parent}. Pays {wording.costs(found.costs)}.",
        "dim",
        gap=False,
    )
    show_rule(found.source)
    _show_verdict(found)


def _show_verdict(judged: "Candidate | StrategyDetail") -> None:
    if judged.checks:
        paragraph("Checks", "bold")
        show_checks(judged.checks)
    paragraph(wording.label(judged.verdict), f"bold {VERDICT_STYLES[judged.verdict]}")
    paragraph(judged.reason, gap=False)
    if judged.checks:
        paragraph(wording.standing(judged), "dim", gap=False)


def show_audit(audit: "Audit") -> None:
    heading(wording.audit_headline(audit), audit.generated)
    show_table(tables.places(audit))
    paragraph(wording.audit_outcome(audit), "bold")
    paragraph(wording.AUDIT_MEANING, gap=False)


def show_calibration(result: "Calibration") -> None:
    for table in tables.rates(result):
        show_table(table)
    paragraph(wording.calibration_method(result), "dim")
