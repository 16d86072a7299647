"""Stored strategies with their verdicts, as callers see them."""

from forven_actors.operations.results import Candidate
from forven_core.evidence import Evidence
from gauntlet.judge import Case


def candidate(case: Case, evidence: Evidence) -> Candidate:
    stored = case.stored
    return Candidate(
        id=stored.id,
        source=stored.source,
        markets=stored.markets,
        generated=any(market.generated for market in case.subject.history.markets),
        **case.subject.history.as_backtest().run(case.subject.strategy).figures,
        complexity=stored.metrics.get("complexity"),
        **evidence.model_dump(include={"verdict", "reason", "robustness", "look"}),
        checks=evidence.checks,
    )
