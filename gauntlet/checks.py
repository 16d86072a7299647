"""Builds checks, and draws a verdict from them."""

from collections.abc import Sequence
from typing import Any

from forven_core.evidence import Check, Verdict


def undecided(
    name: str, reason: str, value: float | None = None, threshold: float | None = None, **more: Any
) -> Check:
    return Check(
        name=name, value=value, threshold=threshold, passed=False, decided=False, reason=reason, **more
    )


def first_fault(checks: Sequence[Check]) -> Check | None:
    """The first check that failed, else the first that could not decide."""
    faults = [check for check in checks if not check.passed]
    return next((check for check in faults if check.decided), faults[0] if faults else None)


def verdict_of(checks: Sequence[Check]) -> tuple[Verdict, str]:
    """Nothing is certified on open bars alone."""
    if fault := first_fault(checks):
        return Verdict.REJECTED if fault.decided else Verdict.INCONCLUSIVE, fault.reason
    if not any(check.sealed for check in checks):
        return Verdict.INCONCLUSIVE, "It passed on open bars, but the one look went to a stronger candidate."
    return Verdict.CERTIFIED, "It passed every check, on open bars and on sealed bars that it had never seen."
