"""`forven assess`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from forven_actors.cli.options import ReadingOptions, settings
from forven_actors.cli.output import emit
from forven_actors.cli.workspace import Call

if TYPE_CHECKING:
    from gauntlet.assessment import Assessment


def assess(
    call: Call,
    reading: ReadingOptions,
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Dates, and a column of returns or equity for each variant."),
    ],
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="All that you tried, these included.")
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(metavar="COLUMN|FILE", help="Returns or prices to measure alpha against.")
    ] = None,
    kind: Annotated[
        Literal["returns", "percent", "log", "equity"] | None,
        typer.Option(help="By default told from the values, where they leave no doubt."),
    ] = None,
    select: Annotated[str | None, typer.Option(metavar="COLUMN", help="One column, in place of all.")] = None,
    periods_per_year: Annotated[
        float | None, typer.Option(metavar="N", help="By default told from the dates.")
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="Also write an HTML page with its charts.")
    ] = False,
) -> None:
    """Say whether returns made elsewhere are more than luck."""
    from forven_actors.operations import assessing
    from forven_core.store import Store

    found = assessing.assess(
        file,
        trials=trials,
        benchmark=benchmark,
        kind=kind,
        select=select,
        periods_per_year=periods_per_year,
        **vars(reading),
    )
    if report:
        with Store(settings(call.config).home) as store:
            found = assessing.write_assessment(found, store.home)
    emit(found, call.as_json, lambda: _show(found))


def _show(found: "Assessment") -> None:
    from forven_actors.cli.views import OUTCOME_STYLES, paragraph, show_report, show_table, show_tear_sheet
    from forven_actors.report import assessments

    paragraph(assessments.subject(found), "bold", gap=False)
    paragraph(" ".join(found.notes), "dim", gap=False)
    show_tear_sheet(found.tear_sheet)
    show_table(assessments.evidence(found))
    paragraph(assessments.headline(found), f"bold {OUTCOME_STYLES[found.verdict]}")
    paragraph(found.reason, gap=False)
    for warning in found.warnings:
        paragraph(warning, "yellow")
    paragraph(assessments.NO_CERTIFICATE, "dim")
    show_report(found.report)
