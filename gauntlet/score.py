"""The robustness score, from 0 to 100. It ranks strategies, and decides nothing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forven_core.evidence import Check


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
    return round(sum(points(checks).values(), 0.0), 1)
