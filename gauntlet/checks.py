"""Builds checks, and draws a verdict and a robustness score from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from forven_core.evidence import Check, Verdict, first_fault
from forven_core.markets.bars import Floats

FEW_MEMBERS = 0.05
_LITTLE_PROFIT = 0.1


def decided(name: str, value: float, threshold: float, passed: object, reason: str, **metrics: Any) -> Check:
    return Check(
        name=name, value=value, threshold=threshold, passed=bool(passed), reason=reason, metrics=metrics
    )


def undecided(name: str, reason: str, value: float | None = None, threshold: float | None = None) -> Check:
    return Check(name=name, value=value, threshold=threshold, passed=False, decided=False, reason=reason)


def matter(flawed: Sequence[int], among: int, contributions: Floats) -> bool:
    """Whether these members' flawed data should hold a verdict: they are more than a few, or the profit is theirs."""
    theirs, total = np.maximum(contributions[list(flawed)], 0).sum(), contributions.sum()
    return len(flawed) > FEW_MEMBERS * among or bool(theirs > _LITTLE_PROFIT * total > 0)


def gate(name: str, parts: Sequence[Check]) -> Check:
    """A gate on sealed bars that needs all its parts. It shows the first that fell, or else the first."""
    fault = first_fault(parts)
    shown = fault or parts[0]
    metrics = {
        part.name: part.model_dump(include={"value", "threshold", "passed"}) | part.metrics for part in parts
    }
    return shown.model_copy(
        update={
            "name": name,
            "sealed": True,
            "reason": " ".join(part.reason for part in parts if not (fault and part.passed)),
            "metrics": metrics if len(parts) > 1 else shown.metrics,
        }
    )


def verdict_of(checks: Sequence[Check], unseen: bool) -> tuple[Verdict, str]:
    """Nothing is certified on open bars alone, and too short a history rejects only a rule that never trades.

    `unseen` is whether the sealed bars can have had no part in writing the rule or its inputs.
    """
    fault = first_fault(checks)
    failure = f"The {fault.name} check failed. {fault.reason}" if fault and fault.decided else ""
    short = next((check for check in checks if check.name == "sealed_history"), None)
    if short and not (fault and fault.name == "enough_trades" and not fault.value):
        return Verdict.INCONCLUSIVE, short.reason + (f" So far: t{failure[1:]}" if failure else "")
    if fault:
        return (Verdict.REJECTED, failure) if failure else (Verdict.INCONCLUSIVE, fault.reason)
    if not any(check.sealed for check in checks):
        return (
            Verdict.INCONCLUSIVE,
            "Nothing counts against it so far, but it has had no look at the sealed bars.",
        )
    unmeasured = [check.reason for check in checks if check.value is None and not check.sealed]
    passed = "It passed every check, on open bars and on sealed bars" + (
        " that it had never seen."
        if unseen
        else ". That is evidence only if the rule, and any series that it reads, were made without knowing those years."
    )
    return Verdict.CERTIFIED, " ".join([passed, *unmeasured])


class Part(NamedTuple):
    check: str
    path: tuple[str, ...]  # into its metrics; empty for its value
    nothing: float  # the figure that earns no points
    full: float
    points: float


# Sealed bars carry most of the weight. A check that was not run earns nothing.
PARTS = (
    Part("deflated_sharpe", ("skill_sharpe",), 0, 4, 30),
    Part("walk_forward", ("ratio", "value"), 0, 1, 15),
    Part("cpcv_pbo", (), 0.5, 0, 10),
    Part("bootstrap_robustness", ("timing", "value"), 0.5, 1, 5),
    Part("structural_validation", ("regimes", "value"), 0, 4, 10),
    Part("not_overfit", (), 0, 3, 8),
    Part("parameter_jitter", (), 0.4, 1, 8),
    Part("cost_stress", ("stressed_sharpe",), 0, 3, 8),
    Part("drawdown", (), 0.5, 0.05, 6),
)


def points(checks: Sequence[Check]) -> dict[str, float]:
    """What each part earns, by the name of its check."""
    by_name, earned = {check.name: check for check in checks if check.decided}, {}
    for part in PARTS:
        if check := by_name.get(part.check):
            figure: Any = check.metrics if part.path else check.value
            for key in part.path:
                figure = figure[key]
            earned[part.check] = part.points * min(
                1, max(0, (figure - part.nothing) / (part.full - part.nothing))
            )
    return earned


def robustness(checks: Sequence[Check]) -> float:
    """From 0 to 100. It ranks strategies, and decides nothing."""
    return round(sum(points(checks).values(), 0.0), 1)
