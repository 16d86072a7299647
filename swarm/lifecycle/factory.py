"""Makes agents: from an archetype, a bred rule, another agent, a person's rule, an imprint or an opportunity."""

from collections.abc import Sequence
from typing import Any

from forven_core import promotion
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.samples import SAMPLE_NAMES, sample_market
from forven_core.promotion.decisions import require_go_live
from forven_core.promotion.moving import standing_request
from forven_core.store import ApprovalStatus, Stage, Store, StrategyRecord
from forven_core.store.agents import AgentInfo, AgentSource
from forven_core.store.recent import market_states
from forven_core.store.roster import Roster
from forven_core.store.stages import TRADING_STAGES
from forven_core.store.strategies import TRIAL
from forven_core.strategies.archetypes import Available, archetype
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.loading import traded
from forven_core.strategies.resolving import copied_from
from swarm.execution.market_data import MarketData

_SOURCES = {
    "evolution": AgentSource.EVOLUTION,
    "tuning": AgentSource.EVOLUTION,
    "imprint": AgentSource.IMPRINT,
    "archetype": AgentSource.TEMPLATE,
}


def resolve_markets(store: Store, markets: Sequence[str]) -> list[str]:
    """The names, each once. A sample's name that the workspace lacks becomes that generated market."""
    names = list(dict.fromkeys([markets] if isinstance(markets, str) else markets))
    if not names:
        raise ForvenError(
            "No market was given. Name at least one of those in `forven data list`, as in --market BTC."
        )
    samples = sorted(set(names).intersection(SAMPLE_NAMES).difference(store.markets.names()))
    for name in names:
        if name not in samples:
            store.markets.info(name)
    if samples:
        store.markets.add_many([sample_market(name) for name in samples])
    return names


def main_markets(rule: Strategy, markets: Sequence[str]) -> list[str]:
    """The markets that it trades: all but the rule's hedge."""
    if not (names := [name for name in markets if name != rule.hedge]):
        raise ForvenError(f"{markets[0]} is the strategy's hedge. Name the market that it trades.")
    return names


def is_certified(strategy: StrategyRecord) -> bool:
    return strategy.stage in TRADING_STAGES and not strategy.uncertified


class AgentFactory:
    """`capital` is by default an equal share of the total. A refusal stores neither agent nor strategy.

    An agent that would trade real money is made only if `confirmation` is a person's GO LIVE.
    """

    def __init__(
        self,
        store: Store,
        config: HiveConfig,
        by_operator: bool = True,
        market_data: MarketData | None = None,
        confirmation: str | None = None,
    ) -> None:
        self._confirmation = confirmation
        self._store, self._config, self._by_operator = store, config, by_operator
        self._roster, self._market_data = Roster(store), market_data or MarketData(store)

    def from_archetype(
        self,
        name: str,
        markets: Sequence[str],
        capital: float | None = None,
        source: AgentSource | None = None,
    ) -> AgentInfo:
        """One that lacks its data waits in idle, and `needs` says for what."""
        names = resolve_markets(self._store, markets)
        template = archetype(name, names, Available.of(self._store))
        source = source or (AgentSource.IMPRINT if name == "copy" else AgentSource.TEMPLATE)
        with self._store.database.transaction():
            if template.source is None:
                return self._admit(name, source, names, capital, strategy_id=None, needs=template.needs)
            return self._start(
                self._register(parse(template.source), names, "archetype"), name, source, capital
            )

    def from_rule(self, rule: Strategy, markets: Sequence[str], capital: float | None = None) -> AgentInfo:
        names = resolve_markets(self._store, markets)
        with self._store.database.transaction():
            return self._start(self._register(rule, names, "user"), "user", AgentSource.USER, capital)

    def from_stored(
        self,
        strategy_id: str,
        markets: Sequence[str] | None = None,
        capital: float | None = None,
        family: str | None = None,
    ) -> AgentInfo:
        """On other markets than its own it is another strategy, with no evidence."""
        strategy = self._store.strategies.get(strategy_id)
        source = _SOURCES.get(strategy.origin, AgentSource.USER)
        return self._copy(strategy, markets, family or source.value, source, capital)

    def clone(
        self, agent_id: str, markets: Sequence[str] | None = None, capital: float | None = None
    ) -> AgentInfo:
        parent = self._roster.get(agent_id)
        if parent.strategy_id is None:
            raise ForvenError(f"Agent {agent_id} has no rule to clone yet. {parent.needs}")
        strategy = self._store.strategies.get(parent.strategy_id)
        return self._copy(strategy, markets, parent.family, AgentSource.CLONE, capital, parent_id=parent.id)

    def retry(self, agent: AgentInfo) -> None:
        """Gives a waiting agent its rule if the data has come. It trades the bars that arrive from now on."""
        if text := archetype(agent.family, agent.markets, Available.of(self._store)).source:
            with self._store.database.transaction():
                strategy = self._register(parse(text), agent.markets, "archetype")
                born = self._born(strategy.markets)
                self._roster.update(
                    agent.id,
                    strategy_id=strategy.id,
                    needs=None,
                    born=born,
                    markets=strategy.markets,
                    kept_on_paper=strategy.stage is Stage.LIVE_GRADUATED,
                )

    def _copy(
        self,
        strategy: StrategyRecord,
        markets: Sequence[str] | None,
        family: str,
        source: AgentSource,
        capital: float | None,
        **fields: Any,
    ) -> AgentInfo:
        names = resolve_markets(self._store, markets or strategy.markets)
        with self._store.database.transaction():
            own = self._register(parse(strategy.source), names, strategy.origin, strategy)
            if strategy.origin == TRIAL and own.markets == strategy.markets:
                own = strategy  # Its rule, markets and costs alone name its parent.
            return self._start(own, family, source, capital, **fields)

    def _register(
        self, rule: Strategy, markets: Sequence[str], origin: str, like: StrategyRecord | None = None
    ) -> StrategyRecord:
        names = main_markets(rule, markets)
        costs = (
            like.costs if like else venue_costs(self._store, traded(names, rule.hedge), self._config.costs)
        )
        members = self._market_data.members(names)
        feed = self._market_data.feed([*members, *rule.others], rule.series, int(self._store.clock.now()))
        bars = [feed.with_inputs(name, rule.others, rule.series) for name in members]
        # A rule that cannot run here is refused now, not at its first bar.
        if rule.needs_universe or len(bars) > 1:
            History(bars, costs).run(rule)
        else:
            Backtester(bars[0], costs, 1).require(rule.inputs)
        parent = copied_from(self._store, rule, names) if origin == "user" else None
        return self._store.strategies.add(
            rule.source,
            rule.version,
            names,
            costs,
            origin=origin,
            seen_until=None,
            parent_id=parent.id if parent else None,
        )

    def _start(
        self, strategy: StrategyRecord, family: str, source: AgentSource, capital: float | None, **fields: Any
    ) -> AgentInfo:
        store, request = self._store, standing_request(self._store, strategy)
        if strategy.stage is Stage.GAUNTLET and request and request.status is ApprovalStatus.DENIED:
            raise promotion.RefusedError(
                f"Strategy {strategy.id} was denied paper trading in approval {request.id}. "
                f"To ask again, run `forven promote {strategy.id}`."
            )
        # A person who spawns a certified strategy thereby approves it for paper.
        while self._by_operator and strategy.stage in (Stage.QUICK_SCREEN, Stage.GAUNTLET):
            if not promotion.advance(store, strategy.id, self._config, auto_paper=True, asked=True).moved:
                break
            strategy = store.strategies.get(strategy.id)
        certified = is_certified(strategy)
        leader = self._leader(strategy) if certified else None
        if leader and not self._by_operator:
            raise ForvenError(f"{leader.id} already trades strategy {strategy.id}.")
        if leader and not leader.by_operator and source is not AgentSource.CLONE:
            notice = (
                f"The hive had already started {leader.id} for this strategy, so no agent was added. "
                f"For a second one, spawn {leader.id}."
            )
            return leader.model_copy(update={"notice": notice})
        if grant := store.approvals.live_grant(strategy.id):
            if leader:
                fields["kept_on_paper"] = True
            else:
                stakes = f"real money on {grant.venue}, up to {grant.ceiling:,.2f}"
                require_go_live(
                    self._confirmation, f"An agent of strategy {strategy.id} would trade {stakes}."
                )
                fields["stage"], capital = Stage.LIVE_GRADUATED, min(self._stake(capital), grant.ceiling)
        return self._admit(
            family, source, strategy.markets, capital, strategy_id=strategy.id, certified=certified, **fields
        )

    def _leader(self, strategy: StrategyRecord) -> AgentInfo | None:
        """The living agent that follows the strategy past paper."""
        own = (each for each in self._roster.agents() if each.strategy_id == strategy.id)
        return next((each for each in own if not (each.by_hand or each.kept_on_paper)), None)

    def _stake(self, capital: float | None) -> float:
        config = self._config
        share = config.total_capital * min(1 / config.max_agents, config.max_capital_per_agent_pct)
        return share if capital is None else capital

    def _admit(
        self, family: str, source: AgentSource, markets: list[str], capital: float | None, **fields: Any
    ) -> AgentInfo:
        listed = market_states(self._store)
        return self._roster.admit(
            self._config,
            self._stake(capital),
            sum(listed[name].members or 1 for name in markets),
            family=family,
            source=source,
            markets=markets,
            by_operator=self._by_operator,
            generated=any(listed[name].generated for name in markets),
            born=self._born(markets),
            **fields,
        )

    def _born(self, markets: Sequence[str]) -> int:
        listed = market_states(self._store)
        return max(listed[name].closed for name in markets)
