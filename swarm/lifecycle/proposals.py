"""The hive's answer to an agent that asks to trade. Nothing in it comes from the agent."""

from forven_core.model import Model
from forven_core.store import Store

GATES = ("deflated_sharpe", "walk_forward", "cpcv_pbo", "bootstrap_robustness", "structural_validation")


class GateResult(Model):
    """A stored result without its figures, which are of sealed bars and so for people only."""

    gate: str
    passed: bool
    status: str


class Review(Model):
    accepted: bool
    reason: str
    gates: list[GateResult]


def gate_results(store: Store, strategy_id: str) -> dict[str, GateResult]:
    evidence = store.evidence.latest(strategy_id)
    checks = {check.name: check for check in evidence.checks if check.sealed} if evidence else {}
    results = {}
    for gate in GATES:
        check = checks.get(gate)
        status = "missing" if check is None or not check.decided else "passed" if check.passed else "failed"
        results[gate] = GateResult(gate=gate, passed=status == "passed", status=status)
    return results


def review(store: Store, strategy_id: str) -> Review:
    """Accepts only a strategy whose stored verdict is certified today, with all five gates passed."""
    gates = list(gate_results(store, strategy_id).values())
    faults = [f"{each.gate} {each.status}" for each in gates if not each.passed]
    fault = store.evidence.certificate_fault(strategy_id)
    if fault or faults:
        listed = f"Gates: {', '.join(faults)}." if faults else None
        return Review(accepted=False, reason=" ".join(filter(None, [fault, listed])), gates=gates)
    return Review(accepted=True, reason="All five gates have passed.", gates=gates)
