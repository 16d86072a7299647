"""The first gate: is the sealed result too good to be the luckiest of the looks taken?"""

from forven_core.evidence import Check
from gauntlet.history import Record
from gauntlet.statistics import Sample, deflated_sharpe

MAX_P_VALUE = 0.05


def run_deflated_sharpe(sealed: Record, looks: int) -> Check:
    sample = Sample.of(sealed.skill)
    p_value = 1 - deflated_sharpe(sample, looks, 1 / sample.periods)
    reason = (
        f"Sealed skill Sharpe is {sealed.skill_sharpe:.2f}. At look {looks}, luck alone does as well "
        f"with probability {p_value:.2g}."
    )
    return Check(
        name="deflated_sharpe",
        value=p_value,
        threshold=MAX_P_VALUE,
        passed=p_value < MAX_P_VALUE,
        reason=reason,
        sealed=True,
        metrics={"skill_sharpe": sealed.skill_sharpe, "looks": looks, "days": sample.periods},
    )
