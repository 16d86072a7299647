"""Verdicts, audits and calibrations as text for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from forven_actors import wording
from forven_actors.cli.output import console
from forven_actors.cli.views import (
    VERDICT_STYLES,
    heading,
    new_table,
    open_figures,
    paragraph,
    show_checks,
    show_rule,
)
from forven_actors.wording import count, label, number, percent

if TYPE_CHECKING:
    from forven_actors.dossier import Dossier
    from forven_actors.measurements import Audit, Calibration, Rate
    from forven_actors.results import Candidate

_GATE_HEADINGS = ("DSR", "WF", "PBO", "Boot", "Struct")


def show_candidate(candidate: "Candidate", markets: Sequence[str], generated: bool) -> None:
    heading(f"{candidate.id} on {', '.join(markets)}", generated)
    paragraph(open_figures(candidate), "dim", gap=False)
    show_rule(candidate.source)
    _show_verdict(candidate)


def show_dossier(found: "Dossier") -> None:
    heading(f"{found.id} on {', '.join(found.markets)} ({found.timeframe})", found.generated)
    parent = f" of {found.parent_id}" if found.parent_id else ""
    paragraph(
        f"Stage: {found.stage}. From {found.origin}{parent}. Pays {wording.costs(found.costs)}.",
        "dim",
        gap=False,
    )
    show_rule(found.source)
    _show_verdict(found)


def _show_verdict(judged: "Candidate | Dossier") -> None:
    if judged.checks:
        paragraph("Checks", "bold")
        show_checks(judged.checks)
    paragraph(label(judged.verdict), f"bold {VERDICT_STYLES[judged.verdict]}")
    paragraph(judged.reason, gap=False)
    if judged.checks:
        look = (
            f"It took look {judged.look} at the sealed bars."
            if judged.look
            else "It took no look at the sealed bars."
        )
        paragraph(f"Robustness {judged.robustness:.0f} of 100. {look}", "dim", gap=False)


def show_audit(audit: "Audit") -> None:
    heading(
        f"{audit.market}: one search of its open bars, and {len(audit.shuffled_merits)} of shuffles of them",
        audit.generated,
    )
    rows = [(merit, "shuffled") for merit in audit.shuffled_merits] + [(audit.real_merit, "real")]
    table = new_table("Bars", "Place", "Best merit")
    ranked = sorted(rows, key=lambda row: float("inf") if row[0] is None else -row[0])
    for place, (merit, bars) in enumerate(ranked, 1):
        if place <= 5 or place == len(ranked) or bars == "real":
            table.add_row(bars, str(place), number(merit), style="bold" if bars == "real" else "")
    console.print()
    console.print(table)
    paragraph(f"The real search comes in place {audit.rank} of {len(rows)}: p = {audit.p_value:.3g}.", "bold")
    paragraph(
        "A small p says that the open bars hold a pattern which chance would not. Only the sealed bars can say "
        "whether it lasts.",
        gap=False,
    )


def show_calibration(result: "Calibration") -> None:
    for sharpe in dict.fromkeys(row.sharpe for row in result.rows):
        paragraph(f"Planted edge of Sharpe {sharpe:g}" if sharpe else "No edge", "bold")
        table = new_table("Market", "Certified", "Looked", *_GATE_HEADINGS)
        for row in (each for each in result.rows if each.sharpe == sharpe):
            rates = [row.looked, *row.gates.values()]
            certified = f"{row.certified.passed} of {row.certified.of}\n{_interval(row.certified)}"
            shares = (f"{rate.rate:.0%}\n{_interval(rate)}" for rate in rates)
            table.add_row(label(row.kind), certified, *shares, style="bold" if row.kind == "all" else "")
        console.print(table)
    paragraph(
        f"{count(result.plan.campaigns, 'campaign')} on each generated market, at {result.seconds_per_market:.1f} s a "
        "market. Under each rate is its 95% interval. The five gates (deflated Sharpe, walk-forward, overfitting, "
        "bootstrap and structural) were run on every market's best candidate, even where research took no look.",
        "dim",
    )


def _interval(rate: "Rate") -> str:
    return (
        f"{100 * rate.low:.0f}-{percent(rate.high, signed=False)}"
        if rate.high < 0.1
        else f"{100 * rate.low:.0f}-{rate.high:.0%}"
    )
