"""Stored strategies with their verdicts, as callers see them."""

from typing import Any

from forven_actors.operations.results import Candidate
from forven_core.evidence import Evidence
from forven_core.store import Store
from forven_core.strategies.language import Strategy
from gauntlet.history import History
from gauntlet.judge import Case


def tuned_case(store: Store, case: Case, best: Strategy) -> Case:
    """The case of `best`: a new version whose parameters were fitted on the open bars, unless nothing changed."""
    old = case.stored
    if best.version == old.version:
        return case
    seen_until = max(int(market.bars.timestamp[-1]) for market in case.subject.history.markets)
    kept = {key: old.metrics[key] for key in old.metrics.keys() & {"complexity"}}
    new = store.strategies.add(
        best.source,
        best.version,
        old.markets,
        old.costs,
        origin="tuning",
        seen_until=seen_until,
        parent_id=old.id,
        metrics=_figures(case.subject.history, best) | kept,
    )
    return case.beside(new.id)


def candidate(case: Case, evidence: Evidence) -> Candidate:
    stored = case.stored
    return Candidate(
        id=stored.id,
        source=stored.source,
        markets=stored.markets,
        generated=any(market.generated for market in case.subject.history.markets),
        **_figures(case.subject.history, case.subject.strategy),
        complexity=stored.metrics.get("complexity"),
        **evidence.model_dump(include={"verdict", "reason", "robustness", "look"}),
        checks=evidence.checks,
    )


def _figures(history: History, strategy: Strategy) -> dict[str, Any]:
    """As a search stores them: the mean over the markets."""
    for backtester in history.backtesters:
        backtester.require(strategy.inputs)
    scores = [each.score([strategy.program])[0] for each in history.as_backtest().backtesters]
    means = {
        name: float(sum(score[name] for score in scores) / len(scores))
        for name in ("sharpe", "skill_sharpe", "total_return", "daily_drawdown", "trades")
    }
    return means | {"trades": int(means["trades"])}
