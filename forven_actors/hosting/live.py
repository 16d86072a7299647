"""A picture of a search under way."""

from typing import TYPE_CHECKING

from evolution.archive import AXES, CELLS, labels
from evolution.progress import Found
from forven_actors.hosting.records import IslandState, Live, LiveRule
from forven_actors.operations.results import ArchiveCell

if TYPE_CHECKING:
    from evolution.search import Search


def picture(search: "Search") -> Live:
    """It only scores genomes again, so watching a search does not change what it finds."""
    progress = search.progress
    islands = enumerate(zip(progress.populations, search.leaders(), strict=True), start=1)
    return Live(
        markets=search.problem.names,
        generation=progress.done,
        evaluated=progress.evaluated,
        genomes_per_second=progress.evaluated / progress.seconds,
        islands=[
            IslandState(name=f"Island-{number}", population=len(genomes), best=best and _rule(best))
            for number, (genomes, best) in islands
        ],
        front=sorted(map(_rule, search.findings().front), key=lambda each: -each.skill_sharpe),
        archive=[
            ArchiveCell(**labels(each.cell), skill_sharpe=each.skill_sharpe) for each in progress.elites
        ],
        archive_axes={name: list(axis.labels) for name, axis in AXES.items()},
        archive_coverage=len(progress.elites) / CELLS,
    )


def _rule(found: Found) -> LiveRule:
    figures = {
        name: found.score[name].item() for name in LiveRule.model_fields.keys() - {"source", "complexity"}
    }
    return LiveRule(source=found.source, complexity=found.bits, **figures)
