"""What the checks found out about a strategy."""

from collections.abc import Sequence
from enum import StrEnum

from pydantic import Field, JsonValue

from forven_core.model import Model


class Verdict(StrEnum):
    CERTIFIED = "certified"
    REJECTED = "rejected"
    INCONCLUSIVE = "inconclusive"


class Check(Model):
    """One test of one strategy. A check that lacked the data to decide is neither passed nor `decided`."""

    name: str
    value: float | None
    threshold: float | None
    passed: bool
    reason: str
    decided: bool = True
    sealed: bool = Field(False, description="Read sealed bars, so its figures are for people only.")
    metrics: dict[str, JsonValue] = Field(default_factory=dict)


def first_fault(checks: Sequence[Check]) -> Check | None:
    """The first check that failed, else the first that could not decide."""
    faults = [check for check in checks if not check.passed]
    return next((check for check in faults if check.decided), faults[0] if faults else None)


class Evidence(Model):
    """A verdict with its checks, stamped with the data and the engine that produced them."""

    strategy_id: str
    verdict: Verdict
    reason: str
    checks: list[Check]
    robustness: float = Field(0, description="From 0 to 100, for ranking.")
    data: str = Field(description="Fingerprint of the bars that the checks read.")
    engine: str
    look: int | None = Field(None, description="Which look at the sealed bars this took, if any.")
    members: list[str] = Field(default_factory=list, description="The markets that its look was taken on.")
