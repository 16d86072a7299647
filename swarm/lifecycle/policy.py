"""What drives an agent through its phases. It acts only through tools, so a language model can take its place."""

from typing import Any, Protocol

from forven_core.clock import DAY_SECONDS
from forven_core.errors import ForvenError
from forven_core.store.agents import AgentInfo, Phase
from swarm.lifecycle.proposals import GATES

STRUGGLING_FITNESS = 0.9
TUNING_REST_DAYS = 90


class Use(Protocol):
    def __call__(self, tool: str, /, **arguments: Any) -> Any: ...


class RulePolicy:
    """Takes a new agent all the way to trading in one turn.

    An agent that the hive spawned on trial gives up if its rule was culled in its market before, or loses on
    open bars. One that a person spawned, or that is certified, notes the same findings and goes on.
    """

    def drive(self, agent: AgentInfo, use: Use) -> None:
        """Called at each tick for an agent that has a rule; once a market day while it is monitoring."""
        phase = agent.phase
        if phase is Phase.MONITORING and (reason := self._unease(agent, use)):
            phase = use("transition_phase", new_phase=Phase.EVOLVING, reason=reason)["phase"]
        while phase not in (Phase.MONITORING, Phase.RETIRING):
            following, reason = getattr(self, f"_{phase}")(agent, use)
            phase = use("transition_phase", new_phase=following, reason=reason)["phase"]

    def _idle(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        return Phase.RESEARCHING, f"It has {agent.capital:,.2f} and the data that its rule reads."

    def _researching(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        for market in agent.markets:
            for finding in use("query_knowledge", market=market, kind="post_mortem", same_rule=True):
                if finding["data"]["culled"]:
                    warning = f"Its rule has been culled here before: {finding['text'][:1000]}"
                    return Phase.RETIRING if _on_trial(agent) else Phase.ANALYZING, warning
        return Phase.ANALYZING, "No post-mortem warns against its rule here."

    def _analyzing(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        try:
            hurst, kelly = use("compute_hurst_exponent")["hurst"], use("kelly_sizing")["size"]
        except ForvenError as error:
            return Phase.BACKTESTING, f"The open bars allow no analysis. {error}"
        return Phase.BACKTESTING, f"The Hurst exponent is {hurst:.2f}, and half Kelly is {kelly:.0%}."

    def _backtesting(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        try:
            skill = use("backtest")["skill_sharpe"]
            finding = f"Its skill Sharpe on open bars is {skill:.2f}."
        except ForvenError as error:
            skill, finding = 0.0, str(error)
        return Phase.RETIRING if skill <= 0 and _on_trial(agent) else Phase.ROBUSTNESS, finding

    def _robustness(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        passed = sum(use(f"run_{gate}")["passed"] for gate in GATES)
        return Phase.PROPOSING, f"It has passed {passed} of the {len(GATES)} gates."

    def _proposing(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        answer = use("submit_proposal")
        if answer["admitted"] and not answer["accepted"]:
            return Phase.EXECUTING, "It may trade on paper only, labelled uncertified."
        return Phase.EXECUTING if answer["admitted"] else Phase.RETIRING, answer["reason"]

    def _executing(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        return Phase.MONITORING, "Its rule now places the orders, bar by bar."

    def _evolving(self, agent: AgentInfo, use: Use) -> tuple[Phase, str]:
        try:
            tuned = use("tune_parameters")
        except ForvenError as error:
            return Phase.MONITORING, str(error)
        if tuned["strategy_id"] is None:
            return Phase.MONITORING, "No nearby parameters would have done better."
        finding = (
            f"Refitted as {tuned['strategy_id']}, its skill Sharpe since birth would have been "
            f"{tuned['skill_sharpe']:.2f}, not {tuned['skill_sharpe_before']:.2f}."
        )
        use("share_insight", text=finding)
        return Phase.MONITORING, finding

    def _unease(self, agent: AgentInfo, use: Use) -> str | None:
        rested = (agent.summary.until or agent.born) - (agent.tuned or agent.born)
        if agent.fitness >= 1 or rested < TUNING_REST_DAYS * DAY_SECONDS:
            return None
        hive = use("get_hive_directives")
        if hive["mode"] == "observe":
            return None
        if agent.fitness < STRUGGLING_FITNESS:
            return f"Its fitness has fallen to {agent.fitness:.2f}."
        return next((each["reason"] for each in hive["directives"] if each["effect"] == "research"), None)


def _on_trial(agent: AgentInfo) -> bool:
    return not (agent.by_operator or agent.certified)
