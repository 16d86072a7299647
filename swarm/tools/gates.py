"""The five gates, as agents see them. They report what the gauntlet stored, and never spend a look."""

from typing import Any

from swarm.context import rule_id
from swarm.lifecycle.proposals import gate_results
from swarm.tools.caller import Caller


def run_deflated_sharpe(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule kept a significant Sharpe ratio after allowing for every look taken."""
    return _result(caller, "deflated_sharpe")


def run_walk_forward(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule held up when refitted and then traded on later bars."""
    return _result(caller, "walk_forward")


def run_cpcv_pbo(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule was unlikely to be overfitted, by purged cross-validation."""
    return _result(caller, "cpcv_pbo")


def run_bootstrap_robustness(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule survived resampling, mistiming and stress."""
    return _result(caller, "bootstrap_robustness")


def run_structural_validation(caller: Caller) -> dict[str, Any]:
    """Say whether this agent's rule has a hypothesis, profits in several regimes, and has room for its capital."""
    return _result(caller, "structural_validation")


def _result(caller: Caller, gate: str) -> dict[str, Any]:
    strategy_id = rule_id(caller.agent)
    result = gate_results(caller.store, strategy_id)[gate]
    advice = f"A person can run `forven gauntlet {strategy_id}`." if result.status == "missing" else None
    return result.model_dump() | {"next": advice}
