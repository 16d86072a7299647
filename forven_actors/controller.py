"""The hive, as scripts and notebooks use it. Each method runs an operation, here or in the hosted hive."""

import dataclasses
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from daemon.floor.controls import StrategyChange
from forven_actors.hosting.finding import open_hive
from forven_actors.operations import agents, options, pipeline, searches, trading, trials, weights
from forven_actors.operations.backtesting import BacktestRun, Date, RunBacktest
from forven_actors.operations.exporting import Export, ExportStrategy
from forven_actors.operations.local import LocalHive, OperationOf
from forven_actors.operations.measurements import Audit, Calibration, CalibrationPlan
from forven_actors.operations.operation import Hive, Operation
from forven_actors.operations.positions import GetPositions, NextPositions
from forven_actors.operations.replays import RunReplay
from forven_actors.operations.results import Candidate, ResearchResult, SearchResult
from forven_actors.operations.sweep_results import CompareResult, SweepResult
from forven_actors.operations.sweeping import Compare, Sweep
from forven_actors.report.progress import usual_progress
from forven_core.arguments import Markets, checked, checked_as
from forven_core.clock import SystemClock
from forven_core.config import Costs, HiveConfig, Scope
from forven_core.display import Listing, Reporter
from forven_core.errors import ForvenError
from forven_core.markets.bars import Market
from forven_core.store import MarketInfo, Store, StrategyRecord
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.findings import Finding, KnowledgeGraph
from forven_core.store.roster import Roster
from swarm import memory
from swarm.replay.records import Replay
from swarm.risk.kill_chain import KillChain, Trip

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from forven_actors.hosting.remote import RemoteHost
    from forven_core.options.surface import Surface
    from forven_core.strategies.tear_sheet import TearSheet
    from gauntlet.trials import TrialReport
    from swarm.coordinator import SwarmCoordinator
    from swarm.imprint import StoredImprint

T = TypeVar("T")


@checked
class HiveController:
    """Starts Ray when it is first needed, and stops it on `close`, or when the process ends.

    If a hosted hive is already running, it attaches instead: the work is done there, and `close` only lets go.
    """

    def __init__(self, config: HiveConfig | None = None, progress: Reporter | None = None) -> None:
        """`progress` hears a task's name, how much of it is done, the total and a short note."""
        self._hive = open_hive(config or HiveConfig(), progress or usual_progress())
        _release_interrupted()

    def close(self) -> None:
        """Agents keep their positions, and the next hive in this workspace carries on with them."""
        self._hive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, request: "OperationOf[T]") -> T:
        """Any operation of `forven_actors.operations`."""
        if not issubclass(type(request), Operation):
            raise ForvenError(f"In run(): request is of type {type(request).__name__}. Give an operation.")
        return self._hive.run(request)

    def call(self, function: Callable[[LocalHive], T], *, on_agents: bool = False) -> T:
        return self._hive.call(function, on_agents=on_agents)

    @property
    def config(self) -> HiveConfig:
        return self._hive.config

    @property
    def store(self) -> Store:
        return self._hive.store

    @property
    def local(self) -> LocalHive:
        return self._hive.local

    @property
    def host(self) -> "RemoteHost":
        """The hosted hive that this is attached to, for its health and its jobs."""
        from forven_actors.hosting.remote import RemoteHive

        if not isinstance(self._hive, RemoteHive):
            raise AttributeError("This hive is not attached to a hosted one, so it has no host.")
        return self._hive.host

    def add_market(self, name: str, source: Any, *, replace: bool = False, **reading: Any) -> MarketInfo:
        """Store or extend a market from a file, a pandas frame or a Market. Several markets make a universe.

        `reading` says how to read it, as for an import: `columns={"close": "PX_LAST"}`, `members="members.csv"`.
        `replace` puts its bars in place of the stored ones. A universe's `notes` say what was left out.
        """
        from forven_actors.operations.importing import enrolled, store_markets
        from forven_core.markets.reader import read_source
        from forven_core.markets.reader.options import Options

        jumps = Options(jumps=reading.get("jumps")).jumps
        if isinstance(source, Market):
            market = dataclasses.replace(source, name=name)
        else:
            held = self.call(lambda hive: enrolled(hive.store, name))
            found = read_source(source, name, enrolled=held, now=SystemClock().now(), **reading)
            if found.universe:
                return self.call(lambda hive: store_markets(hive.store, found, jumps, replace))
            market = found.market
        return self.call(lambda hive: hive.store.markets.add(market, jumps=jumps, replace=replace))

    def add_chain(
        self, name: str, source: Any, *, select: str | None = None, **reading: Any
    ) -> options.ImportedChain:
        """Store or extend an option chain from files or a frame, with the series of its surface."""
        return self.run(options.ImportChain(name=name, source=source, select=select, reading=reading))

    def surface(self, chain: str, at: str | None = None) -> "Surface":
        """A chain's implied volatility on a date, and by default at its latest snapshot."""
        return self.run(options.GetSurface(name=chain, at=at))

    def add_straddles(self, name: str, source: str, **terms: Any) -> MarketInfo:
        """Store a rolling straddle as a market. `terms` are those of `DeriveStraddles`, such as `tenors=[30, 90]`."""
        return self.run(options.DeriveStraddles(name=name, source=source, **terms))

    def markets(self) -> Listing[MarketInfo]:
        return Listing(self.call(lambda hive: hive.store.markets.list()))

    def strategies(
        self, stage: str | None = None, limit: int = 100, offset: int = 0
    ) -> Listing[StrategyRecord]:
        """Newest first."""
        return Listing(self.run(pipeline.ListStrategies(stage=stage, limit=limit, offset=offset)).strategies)

    def backtest(
        self,
        strategy: str | Path,
        market: Markets = None,
        *,
        data: Any = None,
        costs: Costs | None = None,
        unseal: bool = False,
        start: Date = None,
        end: Date = None,
        parameters: dict[str, float] | None = None,
        **reading: Any,
    ) -> BacktestRun:
        """Run a file, a stored id or a rule's text on a stored market, or on `data`: a file or a frame.

        A market stops at its seal unless `unseal` is set, which counts as a look. `reading` says how to read
        `data`, as in `jumps="keep"`.
        """
        return self.run(
            RunBacktest(
                strategy=strategy,
                market=market,
                data=data,
                costs=costs,
                unseal=unseal,
                start=start,
                end=end,
                parameters=parameters or {},
                reading=reading,
            )
        )

    def sweep(
        self,
        strategy: str | Path,
        markets: Markets = None,
        *,
        grid: Mapping[str, Any],
        costs: Costs | None = None,
        unseal: bool = False,
        start: Date = None,
        end: Date = None,
        report: bool = False,
    ) -> SweepResult:
        """Backtest every combination in `grid`, as in `{"fast": range(5, 50, 5), "slow": [100, 200]}`, on open bars.

        `unseal` runs the best alone on the sealed bars, which counts as a look. `report` writes a page.
        """
        options = {"costs": costs, "unseal": unseal, "start": start, "end": end, "report": report}
        return self.run(Sweep(strategy=strategy, markets=markets, grid=grid, **options))

    def compare(
        self,
        strategies: Sequence[str | Path] | Mapping[str, str | Path],
        markets: Markets = None,
        *,
        costs: Costs | None = None,
        unseal: bool = False,
        start: Date = None,
        end: Date = None,
        report: bool = False,
    ) -> CompareResult:
        """Backtest each, and correlate their daily returns. A mapping names them. With `unseal`, each is a look."""
        names, rules = (
            ([*strategies], [*strategies.values()]) if isinstance(strategies, Mapping) else ([], strategies)
        )
        options = {"costs": costs, "unseal": unseal, "start": start, "end": end, "report": report}
        return self.run(Compare(strategies=rules, names=names, markets=markets, **options))

    def positions(
        self,
        strategy: str | Path,
        markets: Markets = None,
        *,
        capital: float,
        holdings: dict[str, float] | None = None,
    ) -> NextPositions:
        """What to hold from the next open and, given the signed quantities now held, the orders. It costs no look."""
        return self.run(GetPositions(strategy=strategy, markets=markets, capital=capital, holdings=holdings))

    def export(self, strategy_id: str, *, market: str | None = None, unseal: bool = False) -> Export:
        """A stored strategy's rule, trades and equity, to show or to `save`. The seal holds as in `backtest`."""
        return self.run(ExportStrategy(strategy_id=strategy_id, market=market, unseal=unseal))

    def evolve(
        self,
        generations: int = 100,
        *,
        markets: Markets = None,
        seed: int = 0,
        scope: Scope | None = None,
    ) -> SearchResult:
        """Breed on open bars, carrying on from the stored population. If interrupted, ask again to resume."""
        return self.run(
            searches.Evolve(generations=generations, markets=markets, seed=seed, scope=scope or Scope())
        )

    def dream(
        self,
        generations: int = 10_000,
        *,
        markets: Markets = None,
        seed: int = 0,
        scope: Scope | None = None,
    ) -> SearchResult:
        """As `evolve`, but islands take turns to start afresh, and elites that fail stress are evicted."""
        return self.run(
            searches.Dream(generations=generations, markets=markets, seed=seed, scope=scope or Scope())
        )

    def research(
        self,
        markets: Markets = None,
        *,
        seed: int = 0,
        generations: int | None = None,
        scope: Scope | None = None,
        look: bool = True,
        report: bool = True,
    ) -> ResearchResult:
        """Search, choose one finalist on the open bars, and take at most one look at the sealed ones.

        With `look` off, the finalist waits for `gauntlet`. With `report` off, no page is written.
        """
        scope = scope or Scope()
        return self.run(
            searches.Research(
                markets=markets, seed=seed, generations=generations, scope=scope, look=look, report=report
            )
        )

    def gauntlet(self, strategy: str | Path, markets: Markets = None, *, tune: bool = False) -> Candidate:
        """Judge one strategy: a file, a stored id or its text."""
        return self.run(searches.RunGauntlet(strategy=strategy, markets=markets, tune=tune))

    def trial(self, strategy: str | Path, markets: Markets = None) -> "TrialReport":
        """Start a forward trial of a strategy: a file, a stored id or its text."""
        return self.run(trials.StartTrial(strategy=strategy, markets=markets))

    def trials(self, strategy_id: str | None = None) -> "Listing[TrialReport]":
        """Record the forward trials' new days, and give their evidence so far."""
        return self.run(trials.UpdateTrials(strategy_id=strategy_id)).trials

    def check_weights(
        self,
        table: Any,
        markets: Markets,
        *,
        trained_until: Date = None,
        unseal: bool = False,
        max_leverage: float = 10,
        costs: Costs | None = None,
        **reading: Any,
    ) -> weights.CheckedWeights:
        """Backtest and check a file or frame of weights. A row is decided at its bar's close, and traded next open."""
        terms = {"trained_until": trained_until, "max_leverage": max_leverage}
        return self.run(
            weights.CheckWeights(
                weights=table, markets=markets, unseal=unseal, reading=reading, costs=costs, **terms
            )
        )

    def register_model(
        self,
        name: str,
        markets: Markets,
        hypothesis: str,
        *,
        max_leverage: float = 1,
        stale_after: str | None = None,
    ) -> "TrialReport":
        """Start a forward trial of the weights that a model will push. A push lasts five bars, or `stale_after`."""
        terms = {"max_leverage": max_leverage, "stale_after": stale_after}
        return self.run(weights.RegisterModel(name=name, markets=markets, hypothesis=hypothesis, **terms))

    def push_weights(self, name: str, portfolio: Any) -> weights.PushReceipt:
        """Record a model's weights by market, as a dict or a Series. They are read at the next close."""
        given = portfolio.to_dict() if hasattr(portfolio, "to_dict") else portfolio
        return self.run(weights.PushWeights(name=name, weights=given))

    def audit(
        self, market: str, *, shuffles: int = 19, seed: int = 0, generations: int | None = None
    ) -> Audit:
        """Rerun the whole search on shuffled open bars, and rank the real result among them. It takes no look."""
        return self.run(
            searches.RunAudit(market=market, shuffles=shuffles, seed=seed, generations=generations)
        )

    def calibrate(self, plan: CalibrationPlan | None = None) -> Calibration:
        """Measure how often research certifies noise, and real edges, on generated markets. It resumes."""
        return self.run(searches.Calibrate(plan=plan or CalibrationPlan()))

    def archive(self, strategy_id: str, reason: str = "") -> StrategyChange:
        """Close a strategy's positions, retire its agents and end its grant, for good."""
        return self.run(trading.ArchiveStrategy(strategy_id=strategy_id, reason=reason))

    def revoke(self, strategy_id: str, reason: str = "") -> StrategyChange:
        """End a live grant and close its positions. The strategy goes back to shadow."""
        return self.run(trading.RevokeGrant(strategy_id=strategy_id, reason=reason))

    def set_ceiling(
        self, strategy_id: str, ceiling: float, *, confirmation: str | None = None
    ) -> StrategyChange:
        """Lower a grant's ceiling and cut its positions to fit. Raising it needs `confirmation="GO LIVE"`."""
        return self.run(
            trading.SetCeiling(strategy_id=strategy_id, ceiling=ceiling, confirmation=confirmation)
        )

    @property
    def coordinator(self) -> "SwarmCoordinator":
        from swarm.coordinator import SwarmCoordinator

        return checked_as(SwarmCoordinator, self.call(lambda hive: hive.coordinator, on_agents=True))

    @property
    def pheromone(self) -> memory.StoredField:
        return checked_as(memory.StoredField, self.call(lambda hive: hive.swarm.field))

    @property
    def knowledge(self) -> KnowledgeGraph:
        return checked_as(KnowledgeGraph, Knowledge(self._hive))

    def spawn_agent(
        self,
        strategy: str | Path,
        markets: Markets = None,
        capital: float | None = None,
        *,
        confirmation: str | None = None,
    ) -> AgentInfo:
        """From an archetype, an agent to clone, a stored id, or a strategy's file or text.

        It trades the bars that arrive from now on. Capital over a limit is clamped, with a warning.
        One that would trade real money needs `confirmation="GO LIVE"`.
        """
        agent = self.run(
            agents.SpawnAgent(strategy=strategy, markets=markets, capital=capital, confirmation=confirmation)
        )
        if agent.notice:
            warnings.warn(agent.notice, stacklevel=2)
        return agent

    def agents(self, retired: bool = False) -> Listing[AgentInfo]:
        """The living, eldest first, each with its stage and its positions, stops and targets."""
        return Listing(self.run(agents.ListAgents(retired=retired)).agents)

    def tear_sheet(self, agent_id: str) -> "TearSheet":
        """Of an agent's whole life. Its `returns` are a Series."""
        return self.run(agents.GetTearSheet(agent_id=agent_id))

    def trades(self, agent_id: str) -> Listing[dict[str, Any]]:
        return Listing(self.call(lambda hive: Books(hive.store).trades(Roster(hive.store).get(agent_id).id)))

    def advance(self) -> list[str]:
        """Hand every agent the stored bars that it has not seen, and name those that had any."""
        return self.coordinator.advance()

    def retire(self, agent_id: str, reason: str = "The operator retired it.") -> AgentInfo:
        return self.run(agents.RetireAgent(agent_id=agent_id, reason=reason))

    def use_tool(self, agent_id: str, name: str, **arguments: Any) -> Any:
        return self.coordinator.use_tool(agent_id, name, arguments)

    def tools(self, agent_id: str) -> list["BaseTool"]:
        """This agent's tools, for a language model."""
        from swarm.tools import langchain_tools

        id = self.call(lambda hive: Roster(hive.store).living(agent_id).id)
        return langchain_tools(lambda name, arguments: self.coordinator.use_tool(id, name, arguments))

    def kill_chain(self) -> KillChain:
        """A copy of it as it stands: its `step`, its `trips` and the last `criticality`."""
        return self.call(lambda hive: memory.kill_chain(hive.store, hive.config), on_agents=True)

    def reset_trips(self) -> list[Trip]:
        """Clear the kill chain, and give the trips that were in force. For a person to call."""
        return [
            Trip(**each) for each in self.call(agents.ResetTrips(confirm=True).run, on_agents=True).cleared
        ]

    def imprint(
        self, fills: Any, market: str, *, symbol: str | None = None, **reading: Any
    ) -> "StoredImprint":
        """Learn a rule from a file or frame of your fills. Its id, or the archetype `copy`, spawns it."""
        return self.run(agents.LearnImprint(fills=fills, market=market, symbol=symbol, reading=reading))

    def replay(self, markets: Markets = None, *, report: bool = True, **plan: Any) -> Replay:
        """Run a whole swarm over history, apart from this hive's agents. `plan` takes the fields of ReplayPlan."""
        return self.run(RunReplay(markets=markets, report=report, **plan))


class Knowledge:
    """The agents' `KnowledgeGraph`, wherever the workspace is."""

    def __init__(self, hive: Hive) -> None:
        self._call = hive.call

    def add(self, *finding: Any, **named: Any) -> int:
        return self._call(lambda hive: KnowledgeGraph(hive.store).add(*finding, **named))

    def query(self, text: str = "", **filters: Any) -> list[Finding]:
        return self._call(lambda hive: KnowledgeGraph(hive.store).query(text, **filters))


def _release_interrupted() -> None:
    """A prompt or a notebook keeps its last traceback, and so a hive that the user has no name for any more.

    That one would go on holding the workspace against the hive made to replace it.
    """
    last = getattr(sys, "last_traceback", None)
    if any(isinstance(frame.f_locals.get("self"), HiveController) for frame, _ in traceback.walk_tb(last)):
        traceback.clear_frames(last)
        for frame, _ in traceback.walk_tb(last):
            _ = frame.f_locals  # before Python 3.13 this is a copy, which reading it brings up to date
