"""What the research loop needs from the hive above it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from forven_core.config import Indicator, Scope
from forven_core.errors import ForvenError

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from swarm.signals.directives import Directive


class BusyError(ForvenError):
    """The hive cannot work just now, through no fault of the task, which stays open."""


class Lab(Protocol):
    """It stores evidence and returns only ids, so no figure of a look passes through it."""

    def search(self, markets: Sequence[str], scope: Scope, seed: int) -> str | None:
        """The finalist of a search on open bars, if there is one. The same request gives the same answer."""

    def screen(self, strategy_id: str) -> str:
        """Runs every check on open bars. Returns the version that was checked: tuning may have made a new one."""

    def judge(self, strategy_id: str) -> None:
        """Takes the look, unless a check on open bars now fails."""

    def leading_indicators(self, market: str) -> list[Indicator]:
        """Those of the best rule in the market's archive; none if it has no archive."""


class SwarmPort(Protocol):
    def overview(self) -> dict[str, Any] | None:
        """Agents, regimes, leading markets and directives, as JSON values; None with no agents."""

    def direct(self, directive: "Directive") -> None:
        """It starts at the swarm's own present time, and lasts as long as it says."""

    def agent_tools(self, agent_id: str) -> Sequence["BaseTool"]:
        """Those that a model may use."""
