"""Whether its drawdown is bearable, on the open bars and in worse weather."""

from forven_core.evidence import Check
from gauntlet.checks import decided
from gauntlet.storms import CRASH
from gauntlet.subject import Subject


def stress(subject: Subject) -> list[Check]:
    limits, normal, storms = subject.thresholds, subject.record.drawdown, subject.storms
    most = limits.max_stress_ratio * normal

    def against_normal(name: str, drawdown: float, scenario: str) -> Check:
        reason = f"{scenario} its drawdown is {drawdown:.1%}, against {normal:.1%} normally."
        return decided(name, drawdown, most, drawdown < most, reason)

    return [
        decided(
            "drawdown",
            normal,
            limits.max_drawdown,
            normal < limits.max_drawdown,
            f"Its deepest drawdown on open bars is {normal:.1%}.",
        ),
        against_normal("doubled_volatility", storms.stormy, "At twice the volatility"),
        against_normal("crash", storms.crashed, f"With a {CRASH:.0%} gap against an open position"),
    ]
