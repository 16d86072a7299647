"""Sums up a search or a research campaign, and writes a campaign's report."""

from collections.abc import Sequence
from datetime import UTC, datetime

from evolution.archive import AXES, CELLS, labels
from evolution.problem import Problem
from evolution.progress import Found, Progress
from evolution.storing import store_found
from forven_actors.operations.results import (
    ArchiveCell,
    Candidate,
    FunnelStep,
    Member,
    ResearchResult,
    SearchResult,
)
from forven_core.errors import DataError
from forven_core.evidence import Verdict
from forven_core.store import Store
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import traded, whole_markets
from forven_core.strategies.result import Backtest
from gauntlet.judge import too_short
from gauntlet.presets import Thresholds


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


def campaign_result(
    store: Store,
    searched: SearchResult,
    funnel: Sequence[FunnelStep],
    candidates: Sequence[Candidate],
    obstacle: str = "",
) -> ResearchResult:
    """`obstacle` is why no search could be made, if none was."""
    if candidates:
        verdict, reason = candidates[0].verdict, candidates[0].reason
    else:
        markets = [store.markets.load(name) for name in store.markets.members(searched.markets)]
        short = too_short(markets, int(searched.sealed_from.timestamp()))
        lacking = " ".join(
            filter(None, [_sealed_off(store, searched.markets) or obstacle, short.reason if short else ""])
        )
        verdict = Verdict.INCONCLUSIVE if lacking else Verdict.REJECTED
        reason = lacking or "The search found no rule that trades often enough to be tested."
    return ResearchResult(
        **dict(searched),
        verdict=verdict,
        reason=reason,
        looks=store.looks.count(searched.markets),
        workspace_looks=store.looks.total(),
        expected_false_certificates=Thresholds.max_p_value * store.looks.chances(),
        funnel=list(funnel),
        candidates=list(candidates),
        report=None,
    )


def _sealed_off(store: Store, markets: Sequence[str]) -> str:
    """If another market's seal leaves one of these no open bars, whose it is and what to do."""
    try:
        store.markets.open_until(markets)
    except DataError as error:
        return str(error)
    return ""


def with_report(store: Store, result: ResearchResult) -> ResearchResult:
    """Only a candidate that has taken a look is drawn past the seal, and only as far as that look saw."""
    from forven_actors.report.page import template, write_page

    backtests = _drawn(store, result)
    path = write_page(store.home, "research", template("report.html"), result=result, backtests=backtests)
    return result.model_copy(update={"report": path})


def _drawn(store: Store, result: ResearchResult) -> dict[str, Backtest]:
    backtests = {}
    for each in result.candidates:
        strategy = parse(each.source)
        seal = store.markets.open_until(traded(result.markets, strategy.hedge))
        until = store.looks.reach(each.id) if each.look else seal
        markets = whole_markets(store, result.markets, strategy, until)
        history = History(markets, result.costs, name=", ".join(result.markets))
        backtests[each.id] = history.as_backtest().run(strategy)
    return backtests
