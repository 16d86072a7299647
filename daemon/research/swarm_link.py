"""The swarm, as the research loop and its model may use it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from forven_core.errors import ForvenError
from forven_core.store import Store
from forven_core.store.agents import Phase, parse_phase
from forven_core.store.roster import Roster
from swarm.signals.directives import Directive
from swarm.signals.steering import stored_board

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from swarm.coordinator import SwarmCoordinator


# Named one by one, so that a new tool is not handed to a model unawares. None trades or reads a price past the seal.
MODEL_TOOLS = (
    "transition_phase", "submit_proposal", "report_status", "get_hive_directives", "share_insight", "query_knowledge",
    "discover_markets", "market_detail", "compute_hurst_exponent", "build_signals", "kelly_sizing",
    "backtest", "bootstrap_sharpe_tool", "simulate_portfolio",
    "run_deflated_sharpe", "run_walk_forward", "run_cpcv_pbo", "run_bootstrap_robustness", "run_structural_validation",
)  # fmt: skip
_SHOWN = {"id", "family", "markets", "stage", "phase", "certified", "fitness", "needs"}


class SwarmLink:
    """`coordinator` is called only to act on agents, since it may start their actors."""

    def __init__(self, store: Store, coordinator: Callable[[], "SwarmCoordinator"]) -> None:
        self._store, self._coordinator = store, coordinator

    def overview(self) -> dict[str, Any] | None:
        """Agents, regimes, leading markets and directives, as JSON values; None with no agents."""
        if not (agents := Roster(self._store).agents()):
            return None
        board = stored_board(self._store)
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
        self._coordinator().direct(directive)

    def agent_tools(self, agent_id: str) -> Sequence["BaseTool"]:
        from swarm.tools import langchain_tools

        tools = langchain_tools(partial(self._use, Roster(self._store).living(agent_id).id))
        return [tool for tool in tools if tool.name in MODEL_TOOLS]

    def _use(self, agent_id: str, name: str, arguments: Mapping[str, Any]) -> Any:
        if name == "transition_phase" and parse_phase(str(arguments.get("new_phase"))) is Phase.RETIRING:
            raise ForvenError(
                "Retiring closes positions, so a model may not ask for it. Use report_status to say why."
            )
        result = self._coordinator().use_tool(agent_id, name, arguments)
        tells_gates = name.startswith("run_") or name == "submit_proposal"
        if tells_gates and not Roster(self._store).get(agent_id).certified:
            # Which gates failed on sealed bars is for people; a model learns only the verdict.
            return {"passed": False, "reason": "Its rule holds no certificate."}
        return result
