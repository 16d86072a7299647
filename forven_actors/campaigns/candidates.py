"""Stored strategies with their verdicts, as callers see them."""

from forven_actors.operations.results import Candidate
from forven_core.evidence import Evidence
from forven_core.strategies.mistakes import likely_mistakes
from gauntlet.judge import Case


def candidate(case: Case, evidence: Evidence) -> Candidate:
    stored, rule = case.stored, case.subject.strategy
    result = case.subject.history.as_backtest().run(rule)
    return Candidate(
        id=stored.id,
        source=stored.source,
        markets=stored.markets,
        generated=any(market.generated for market in case.subject.history.markets),
        **result.figures,
        complexity=stored.metrics.get("complexity"),
        **evidence.model_dump(include={"verdict", "reason", "robustness", "look"}),
        checks=evidence.checks,
        warnings=likely_mistakes(rule, result.trades),
    )
