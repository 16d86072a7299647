"""Runs a search, and stores and describes what it found."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from evolution.archive import AXES, CELLS, labels
from evolution.outcomes import Found
from forven_actors.results import ArchiveCell, Member, SearchResult
from forven_core.errors import DataError
from forven_core.markets.bars import Market
from forven_core.store import NewStrategy, Store

if TYPE_CHECKING:
    from forven_actors.search import Search

MIN_OPEN_BARS = 100


def open_markets(store: Store, names: Sequence[str]) -> tuple[list[Market], int]:
    """These markets cut at the earliest of their seals, which this fixes; and that seal."""
    whole = [store.markets.load(name) for name in sorted(set(names))]

    def cut(seal: int) -> list[Market]:
        markets = [market.before(seal) for market in whole]
        for market in markets:
            if len(market.bars) < MIN_OPEN_BARS:
                raise DataError(
                    f"Market '{market.name}' has {len(market.bars)} bars before the seal, and a search needs "
                    f"{MIN_OPEN_BARS}. Import more history."
                )
        return markets

    # Checked first, so that a refused search leaves the seal free to move with new bars.
    cut(min(store.markets.info(market.name).sealed_from for market in whole))
    seal = store.markets.fix_seal(names)
    return cut(seal), seal


def store_members(store: Store, search: "Search", found: Sequence[Found]) -> list[Member]:
    figures = [
        {
            name: float(each.score[name])
            for name in ("sharpe", "skill_sharpe", "total_return", "daily_drawdown")
        }
        | {"trades": int(each.score["trades"]), "complexity": each.bits}
        for each in found
    ]
    names, seen_until = [market.name for market in search.markets], search.progress.seen_until
    records = store.strategies.add_many(
        [
            NewStrategy(
                each.source, each.version, names, search.costs, "evolution", seen_until, metrics=metrics
            )
            for each, metrics in zip(found, figures, strict=True)
        ]
    )
    return [Member(id=record.id, source=record.source, **record.metrics) for record in records]


def search_result(search: "Search", seal: int, front: Sequence[Member]) -> SearchResult:
    progress, markets = search.progress, search.markets
    assert progress.run is not None
    return SearchResult(
        markets=[market.name for market in markets],
        generated=any(market.generated for market in markets),
        costs=search.costs,
        seed=progress.run.seed,
        sealed_from=datetime.fromtimestamp(seal, UTC),
        generations=progress.run.generations,
        total_generations=progress.generation,
        evaluated=progress.evaluated,
        cache_hits=progress.cache_hits,
        search_seconds=search.seconds(),
        search_bars=sum(len(market.bars) for market in markets),
        archive_coverage=len(progress.elites) / CELLS,
        archive_axes={name: list(axis.labels) for name, axis in AXES.items()},
        archive=[
            ArchiveCell(**labels(each.cell), skill_sharpe=each.skill_sharpe) for each in progress.elites
        ],
        evicted=progress.evicted,
        front=sorted(front, key=lambda member: -member.skill_sharpe),
    )
