"""What is stored and returned when a search ends."""

from collections.abc import Sequence
from datetime import UTC, datetime

from evolution.archive import AXES, CELLS, labels
from evolution.problem import Problem
from evolution.progress import Found, Progress
from evolution.storing import store_found
from forven_actors.operations.results import ArchiveCell, Member, SearchResult
from forven_core.store import Store
from forven_core.strategies.history import History


def store_members(
    store: Store, problem: Problem, found: Sequence[Found], history: History | None = None
) -> list[Member]:
    records = store_found(store, problem, found, history)
    return [Member(id=record.id, source=record.source, **record.metrics) for record in records]


def search_result(
    problem: Problem, seal: int, progress: Progress, front: Sequence[Member], seconds: float
) -> SearchResult:
    assert progress.run is not None
    return SearchResult(
        markets=problem.names,
        generated=any(market.generated for market in problem.markets),
        costs=problem.costs,
        seed=progress.run.seed,
        sealed_from=datetime.fromtimestamp(seal, UTC),
        generations=progress.done,
        total_generations=progress.generation,
        evaluated=progress.evaluated,
        cache_hits=progress.cache_hits,
        search_seconds=seconds,
        search_bars=sum(len(market.bars) for market in problem.markets),
        archive_coverage=len(progress.elites) / CELLS,
        archive_axes={name: list(axis.labels) for name, axis in AXES.items()},
        archive=[
            ArchiveCell(**labels(each.cell), skill_sharpe=each.skill_sharpe) for each in progress.elites
        ],
        evicted=progress.evicted,
        front=sorted(front, key=lambda member: -member.skill_sharpe),
    )
