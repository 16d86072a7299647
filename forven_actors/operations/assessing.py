"""Results made elsewhere, judged with no workspace market and no cluster."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Level, Operation
from forven_core.errors import DataError, did_you_mean
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.returns import RecordKind, read_benchmark, read_returns
from forven_core.markets.reader.rows import Tally
from gauntlet.assessment import MAX_TRIALS, Assessment, assess_records


class Assess(Operation):
    """Says whether returns or equity made elsewhere are more than luck. Several columns are variants."""

    access = Level.USER
    lane = Lane.HEAVY

    trials: int | None = Field(None, ge=1, le=MAX_TRIALS, description="All that were tried, these included.")
    kind: RecordKind | None = Field(
        None, description="By default told from the values, where they leave no doubt."
    )
    select: str | None = Field(None, description="One column, in place of all.")
    benchmark: str | None = Field(None, description="The column to measure alpha against.")
    periods_per_year: float | None = Field(None, ge=1, le=366, description="By default told from the dates.")
    data: Any = Field(exclude=True, description="A file, a folder, a Series or a frame.")
    benchmark_data: Any = Field(None, exclude=True, description="The same, of a benchmark that is no column.")
    reading: dict[str, Any] = Field(default_factory=dict, exclude=True)

    def run(self, hive: LocalHive | None = None) -> Assessment:
        tally = Tally()
        records, benchmark = read_returns(
            self.data, tally, self.kind, self.benchmark, select=self.select, **self.reading
        )
        if self.benchmark_data is not None:
            benchmark = read_benchmark(self.benchmark_data, tally, **self.reading | {"columns": None})
        if self.periods_per_year:
            records = replace(records, periods_per_year=self.periods_per_year)
        if tally.dropped_rows:
            tally.note(f"Bad rows left out: {tally.dropped_rows:,}. The first is {tally.faults[0]}.")
        tally.note(f"A year has {records.periods_per_year:.0f} periods.")
        return assess_records(records, self.trials, benchmark).model_copy(update={"notes": tally.notes})


def assess(
    data: Any,
    *,
    trials: int | None = None,
    benchmark: Any = None,
    kind: RecordKind | None = None,
    select: str | None = None,
    periods_per_year: float | None = None,
    **reading: Any,
) -> Assessment:
    """Judge returns or equity: a Series, a frame with a variant in each column, or a file. It certifies nothing.

    `trials` counts all that were tried. `benchmark` is a column's name, or else a Series or a file of its own.
    `kind` is returns, percent, log or equity. `reading` says how to read a file, as for an import.
    """
    known = set(Options.__dataclass_fields__)
    for name in reading.keys() - known:
        raise DataError(
            f"assess has no argument {name!r}.{did_you_mean(name, [*Assess.model_fields, *known])}"
        )
    is_column = isinstance(benchmark, str) and not os.path.isfile(benchmark)  # noqa: PTH113 - any text may be a heading
    return Assess(
        data=data,
        trials=trials,
        kind=kind,
        select=select,
        periods_per_year=periods_per_year,
        reading=reading,
        **{"benchmark" if is_column else "benchmark_data": benchmark},
    ).run()


def write_assessment(found: Assessment, home: Path) -> Assessment:
    """With a page among the workspace's reports."""
    from forven_actors.report.page import template, write_page

    page = write_page(home, "assessment", template("assessment.html"), found=found)
    return found.model_copy(update={"report": page})
