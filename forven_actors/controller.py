"""The hive, as scripts, the command and the server use it."""

import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from daemon.floor import controls
from forven_actors.hosting.finding import attached_hive
from forven_actors.laboratory import Laboratory
from forven_actors.operations.remembered import remember
from forven_actors.report.progress import usual_progress
from forven_actors.swarming.replay_result import Replay, ReplayPlan
from forven_core.clock import SystemClock
from forven_core.config import HiveConfig
from forven_core.config_file import validated
from forven_core.display import Listing, Reporter
from forven_core.markets.bars import Market
from forven_core.store import MarketInfo, Store, StrategyRecord
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.findings import KnowledgeGraph
from forven_core.store.roster import Roster
from swarm import memory
from swarm.factory import resolve_markets
from swarm.kill_chain import KillChain, Trip

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from forven_actors.actors.swarm import Swarm
    from swarm.coordinator import SwarmCoordinator
    from swarm.imprint import StoredImprint


class HiveController(Laboratory):
    """Starts Ray when it is first needed, and stops it on `close`, or when the process ends.

    If a hosted hive is already running, it attaches instead: the work is done there, and `close` only lets go.
    """

    def __new__(cls, config: HiveConfig | None = None, progress: Reporter | None = None) -> Self:
        if cls is HiveController and (attached := attached_hive(config, progress or usual_progress())):
            return cast(Self, attached)
        return super().__new__(cls)

    def __init__(self, config: HiveConfig | None = None, progress: Reporter | None = None) -> None:
        super().__init__(config, progress)
        _release_interrupted()
        self.knowledge = KnowledgeGraph(self.store)
        self._starting = threading.Lock()
        self._running: Swarm | None = None

    def close(self) -> None:
        """Agents keep their positions, and the next hive in this workspace carries on with them."""
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_market(self, name: str, source: Any, *, replace: bool = False, **reading: Any) -> MarketInfo:
        """Store or extend a market from a file, a pandas frame or a Market.

        `reading` says how to read it, as for an import: `columns={"close": "PX_LAST"}`, `select="AAPL"`.
        `replace` puts its bars in place of the stored ones.
        """
        market = read_market(name, source, **reading)
        return self.store.markets.add(market, jumps=reading.get("jumps"), replace=replace)

    def markets(self) -> Listing[MarketInfo]:
        return Listing(self.store.markets.list())

    def strategies(
        self, stage: str | None = None, limit: int = 100, offset: int = 0
    ) -> Listing[StrategyRecord]:
        """Newest first."""
        return Listing(self.store.strategies.list(stage, limit, offset))

    def archive(self, strategy_id: str, reason: str = "") -> controls.StrategyChange:
        """Close a strategy's positions, retire its agents and end its grant, for good."""
        return controls.archive(self.store, self.config, strategy_id, reason)

    def revoke(self, strategy_id: str, reason: str = "") -> controls.StrategyChange:
        """End a live grant and close its positions. The strategy goes back to shadow."""
        return controls.revoke(self.store, self.config, strategy_id, reason)

    def set_ceiling(
        self, strategy_id: str, ceiling: float, *, confirmation: str | None = None
    ) -> controls.StrategyChange:
        """Lower a grant's ceiling and cut its positions to fit. Raising it needs `confirmation="GO LIVE"`."""
        return controls.set_ceiling(self.store, self.config, strategy_id, ceiling, confirmation)

    @property
    def swarm(self) -> "Swarm":
        """The running actors, started on first use."""
        with self._starting:
            self._runtime.connect()
            if self._running is None:
                from forven_actors.actors.swarm import Swarm

                remember(self.store, self.config)
                self._running = Swarm(self.store.home, self.config)
                self._runtime.on_close(self._running.stop)
            return self._running

    @property
    def coordinator(self) -> "SwarmCoordinator":
        return cast("SwarmCoordinator", self.swarm.coordinator)

    @property
    def pheromone(self) -> memory.KeptField:
        return cast(memory.KeptField, self.swarm.field)

    def spawn_agent(
        self,
        strategy: str | Path,
        markets: Sequence[str] | None = None,
        capital: float | None = None,
        *,
        confirmation: str | None = None,
    ) -> AgentInfo:
        """From an archetype, an agent to clone, a stored id, or a strategy's file or text.

        It trades the bars that arrive from now on. Capital over a limit is clamped, with a warning.
        One that would trade real money needs `confirmation="GO LIVE"`.
        """
        from forven_actors.operations.spawning import spawn

        self._runtime.own()
        agent = spawn(self.store, self.config, strategy, markets, capital, confirmation)
        if agent.notice:
            warnings.warn(agent.notice, stacklevel=2)
        self.swarm.executor.actor.start_agents.remote()
        return agent

    def agents(self, retired: bool = False) -> Listing[AgentInfo]:
        """The living, eldest first, each with its stage and its positions, stops and targets."""
        return Listing(Roster(self.store).agents(retired))

    def trades(self, agent_id: str) -> Listing[dict[str, Any]]:
        return Listing(Books(self.store).trades(Roster(self.store).get(agent_id).id))

    def advance(self) -> list[str]:
        """Hand every agent the stored bars that it has not seen, and name those that had any."""
        return self.coordinator.advance()

    def retire(self, agent_id: str, reason: str = "The operator retired it.") -> AgentInfo:
        return self.coordinator.retire(agent_id, reason)

    def use_tool(self, agent_id: str, name: str, **arguments: Any) -> Any:
        return self.coordinator.use_tool(agent_id, name, arguments)

    def tools(self, agent_id: str) -> list["BaseTool"]:
        """This agent's tools, for a language model."""
        from swarm.tools import langchain_tools

        return langchain_tools(partial(self.coordinator.use_tool, Roster(self.store).living(agent_id).id))

    def kill_chain(self) -> KillChain:
        """A copy of it as it stands: its `step`, its `trips` and the last `criticality`."""
        return memory.kill_chain(self.store, self.config)

    def reset_trips(self) -> list[Trip]:
        """Clear the kill chain, and give the trips that were in force. For a person to call."""
        return memory.reset_trips(self.store, self.config)

    def imprint(self, fills: Any, market: str, **options: Any) -> "StoredImprint":
        """Learn a rule from a file or frame of your fills. Its id, or the archetype `copy`, spawns it."""
        from swarm.imprint import imprint

        return imprint(self.store, fills, market, costs=self.config.costs, **options)

    def replay(self, markets: Sequence[str] | None = None, *, report: bool = True, **plan: Any) -> Replay:
        """Run a whole swarm over history, apart from this hive's agents. `plan` takes the fields of ReplayPlan."""
        from forven_actors.swarming import replaying

        names = [markets] if isinstance(markets, str) else list(markets or ())
        asked = validated(ReplayPlan, plan | {"markets": names}, "In the replay")

        @contextmanager
        def start(scratch: Store, config: HiveConfig) -> Iterator["SwarmCoordinator"]:
            self._runtime.connect()  # only now, so that bad input is refused without a cluster
            with replaying.on_actors(scratch, config) as coordinator:
                yield coordinator

        self._runtime.own()
        result = replaying.replay(self.store, self.config, asked, start, self._progress)
        if not report:
            return result
        from forven_actors.report.replay_page import with_page

        return with_page(self.store, result)

    def _names(self, markets: Sequence[str] | None) -> list[str]:
        if markets:
            return resolve_markets(self.store, markets)
        return super()._names(sorted({name for agent in self.agents() for name in agent.markets}))


def _release_interrupted() -> None:
    """A prompt or a notebook keeps its last traceback, and so a hive that the user has no name for any more.

    That one would go on holding the workspace against the hive made to replace it.
    """
    last = getattr(sys, "last_traceback", None)
    if any(isinstance(frame.f_locals.get("self"), HiveController) for frame, _ in traceback.walk_tb(last)):
        traceback.clear_frames(last)
        for frame, _ in traceback.walk_tb(last):
            _ = frame.f_locals  # before Python 3.13 this is a copy, which reading it brings up to date


def read_market(name: str, source: Any, **reading: Any) -> Market:
    """A last bar that has not closed yet is left out of a file or a frame."""
    from forven_core.markets.reader import read_source

    if isinstance(source, Market):
        return replace(source, name=name)
    return read_source(source, name, now=SystemClock().now(), **reading).market
