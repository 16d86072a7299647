"""The swarm, as the research loop and its model may use it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from forven_actors.operations.local import LocalHive
from forven_core.errors import ForvenError
from forven_core.store.agents import Phase, parse_phase
from forven_core.store.roster import Roster
from swarm import memory
from swarm.signals.directives import Directive, DirectiveBoard

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


# Named one by one, so that a new tool is not handed to a model unawares. None trades or reads a price past the seal.
MODEL_TOOLS = (
    "transition_phase", "submit_proposal", "report_status", "get_hive_directives", "share_insight", "query_knowledge",
    "discover_markets", "market_detail", "compute_hurst_exponent", "build_signals", "kelly_sizing",
    "backtest", "bootstrap_sharpe_tool", "simulate_portfolio",
    "run_deflated_sharpe", "run_walk_forward", "run_cpcv_pbo", "run_bootstrap_robustness", "run_structural_validation",
)  # fmt: skip
_SHOWN = {"id", "family", "markets", "stage", "phase", "certified", "fitness", "needs"}


class SwarmLink:
    def __init__(self, hive: LocalHive) -> None:
        self._hive, self._store = hive, hive.store

    def overview(self) -> dict[str, Any] | None:
        if not (agents := Roster(self._store).agents()):
            return None
        board = DirectiveBoard()
        if state := self._store.control.get(memory.DIRECTIVES):
            board.restore(state)
        markets = sorted({name for agent in agents for name in agent.markets})
        return {
            "agents": [agent.model_dump(mode="json", include=_SHOWN) for agent in agents],
            "regimes": {name: board.regimes.regime(name) for name in markets},
            "leads": [{"leader": lead.leader, "follower": lead.follower} for lead in board.leads],
            "directives": [
                {name: each[name] for name in ("effect", "market", "side", "scale")}
                for each in board.state()["directives"]
            ],
            "halted": self._store.control.halted() is not None,
        }

    def direct(self, directive: Directive) -> None:
        self._hive.coordinator.direct(directive)

    def agent_tools(self, agent_id: str) -> Sequence["BaseTool"]:
        from swarm.tools import langchain_tools

        tools = langchain_tools(partial(self._use, Roster(self._store).living(agent_id).id))
        return [tool for tool in tools if tool.name in MODEL_TOOLS]

    def _use(self, agent_id: str, name: str, arguments: Mapping[str, Any]) -> Any:
        if name == "transition_phase" and parse_phase(str(arguments.get("new_phase"))) is Phase.RETIRING:
            raise ForvenError(
                "Retiring closes positions, so a model may not ask for it. Use report_status to say why."
            )
        result = self._hive.coordinator.use_tool(agent_id, name, arguments)
        tells_gates = name.startswith("run_") or name == "submit_proposal"
        if tells_gates and not Roster(self._store).get(agent_id).certified:
            # Which gates failed on sealed bars is for people; a model learns only the verdict.
            return {"passed": False, "reason": "Its rule holds no certificate."}
        return result
