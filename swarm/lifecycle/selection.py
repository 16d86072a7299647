"""Selection pressure: fitness from fills, then promotion, culling and capital."""

import math
from collections.abc import Mapping, Sequence

from forven_core import promotion
from forven_core.clock import DAY_SECONDS
from forven_core.config import HiveConfig
from forven_core.config.swarm import Weights
from forven_core.promotion.retirement import age_cull_reason, decay_reason
from forven_core.store import ForwardRecord, Stage, Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from forven_core.store.recent import market_states
from forven_core.store.roster import LEAST_CAPITAL, Roster
from forven_core.store.stages import TRADING_STAGES
from swarm.execution.executor import live_ceiling
from swarm.execution.running_stats import UNKNOWN
from swarm.lifecycle.allocation import Allocator, Claim
from swarm.lifecycle.factory import is_certified
from swarm.lifecycle.fitness import NEUTRAL, FitnessScorer, Track

_USUAL_SHARPE = 1.0  # for a certificate that states none
_AT_CEILING = "That is the ceiling of its live grant."


class AgentSelection:
    """Call each method in a transaction, with the agents read in it."""

    def __init__(self, store: Store, config: HiveConfig) -> None:
        self._store, self._config, self._roster = store, config, Roster(store)
        self._sound_on: dict[str, int] = {}  # the day on which each certified agent last passed its test
        self._scorer = FitnessScorer(
            config.fitness_half_life_days, diversity_tax_threshold=config.diversity_tax_threshold
        )
        self._allocator = Allocator(
            config.max_capital_per_agent_pct, equal_weights=config.weights is Weights.EQUAL
        )

    def follow_stages(self, agents: Sequence[AgentInfo]) -> list[str]:
        """Takes up what people and the brain have decided. Gives the agents whose strategy was archived.

        Only a strategy's eldest agent goes past paper, so that a live ceiling is not granted twice over.
        """
        archived, led = [], set()
        trading = set(self._store.strategies.ids(TRADING_STAGES))
        for agent in agents:
            if agent.strategy_id not in trading and not agent.certified:
                continue
            assert agent.strategy_id is not None
            strategy = self._store.strategies.get(agent.strategy_id)
            if strategy.stage is Stage.ARCHIVED:
                archived.append(agent.id)
            elif is_certified(strategy) and not (agent.by_hand or agent.kept_on_paper):
                stage = Stage.PAPER if strategy.id in led else strategy.stage
                led.add(strategy.id)
                capital = min(agent.capital, live_ceiling(self._store, agent, stage) or agent.capital)
                if (stage, True) != (agent.stage, agent.certified):
                    self._roster.update(agent.id, stage=stage, certified=True)
                if capital != agent.capital:
                    self._roster.move_capital([(agent, capital, _AT_CEILING)])
        return archived

    def score(self, agents: Sequence[AgentInfo], tracks: Mapping[str, Track], now: int) -> int:
        scores = self._scorer.score(tracks, now)
        changed = (each.id for each in agents if each.id in scores and scores[each.id] != each.fitness)
        self._roster.set_each("fitness", {name: scores[name] for name in changed})
        return len(scores)

    def promote(self, agents: Sequence[AgentInfo]) -> int:
        """Writes each certified strategy's forward record, and gives how many moved up."""
        eldest = {
            each.strategy_id: each
            for each in reversed(agents)
            if each.certified and not (each.by_hand or each.kept_on_paper)
        }
        moved = 0
        for strategy_id, agent in eldest.items():
            record = agent.summary
            # Until its first step in a new stage, the summary is still that of the stage before.
            if strategy_id is None or record.chapter != agent.chapter:
                continue
            figures = record.model_dump(include=set(ForwardRecord.__dataclass_fields__))
            self._store.forward.put(
                strategy_id, agent.stage, ForwardRecord(**figures | {"trades": record.results})
            )
            moved += promotion.advance(self._store, strategy_id, self._config).moved
        return moved

    def doomed(self, agents: Sequence[AgentInfo]) -> dict[str, str]:
        """Why each agent must go: a certified one that has lost its edge, or any other that is out of time.

        A paper record good enough for shadow spares an agent that only the lack of a certificate holds back.
        """
        config, reasons = self._config, {}
        for agent in agents:
            record = agent.summary
            earned = record.results >= config.min_trades_paper and record.sharpe > config.min_sharpe_paper
            reason = age_cull_reason(
                record.days,
                record.results,
                earned,
                min_trades=config.min_trades_paper,
                age_cull_days=config.age_cull_days,
                results="trades" if record.days_held is None else "days in the market",
            )
            if agent.certified:
                reason = self._decay(agent)
            if record.finished:
                reason = "It can never trade again: its market has resolved, or its account is ruined."
            if reason:
                reasons[agent.id] = reason
        return reasons

    def _decay(self, agent: AgentInfo) -> str | None:
        """Tested once a day."""
        day = (agent.summary.until or 0) // DAY_SECONDS
        if agent.strategy_id is None or self._sound_on.get(agent.id) == day:
            return None
        sharpe, listed = self._store.evidence.certified_sharpe(agent.strategy_id), market_states(self._store)
        year = max(listed[name].days_per_year for name in agent.markets)
        reason = decay_reason(Books(self._store).skill_returns(agent.id), sharpe or _USUAL_SHARPE, year)
        if reason is None:
            self._sound_on[agent.id] = day
        return reason

    def rebalance(self, agents: Sequence[AgentInfo], frozen: bool) -> int:
        """Gives how many agents' capital changed. While `frozen`, nobody's grows."""
        config = self._config
        if config.weights is Weights.FIXED:
            claims = {
                each.id: self._claim(each, frozen)
                if each.part_funded
                else Claim(
                    capital=each.capital,
                    committed=each.summary.committed,
                    large_stake=self._large_stake(each),
                )
                for each in agents
            }
            amounts = self._allocator.hold(claims, config.total_capital)
        else:
            claims = {each.id: self._claim(each, frozen) for each in agents}
            amounts = self._allocator.allocate(claims, config.total_capital)
        changed = [each for each in agents if amounts[each.id] != each.capital]
        spent = sum(amounts.values()) > config.total_capital - LEAST_CAPITAL
        self._roster.move_capital(
            [
                (each, amounts[each.id], self._reason(claims[each.id], amounts[each.id], spent))
                for each in changed
            ]
        )
        for agent in agents:
            if agent.part_funded and amounts[agent.id] >= agent.stake - LEAST_CAPITAL:
                self._roster.update(agent.id, part_funded=False)
        return len(changed)

    def _reason(self, claim: Claim, amount: float, spent: bool) -> str:
        """Why it gets this amount. `spent` is whether all of the total is allocated."""
        if amount == claim.ceiling:
            return _AT_CEILING
        if self._config.weights is Weights.FIXED:
            if amount > claim.capital:
                return "More of its stake has become free."
            return "total_capital or max_capital_per_agent_pct no longer allows what it had."
        basis = (
            "Agents get equal shares, up to the cap for one."
            if self._config.weights is Weights.EQUAL
            else f"Its fitness is {claim.fitness:.2f} and its reputation {claim.reputation:.2f}, after "
            f"{claim.days:,.0f} days. At {NEUTRAL:g} and {UNKNOWN:g} it would have its stake of {claim.stake:,.0f}."
        )
        return basis + " All of total_capital is in use, so the agents share it." * spent

    def _claim(self, agent: AgentInfo, frozen: bool) -> Claim:
        limits = [live_ceiling(self._store, agent, agent.stage), agent.capital if frozen else None]
        ceiling = min((each for each in limits if each is not None), default=None)
        days = max(agent.summary.until - agent.born, 0) / DAY_SECONDS if agent.summary.until else 0
        if agent.certified:  # Fitness forgets, so at any age it rests on only this many days' evidence.
            days = min(days, 2 * self._config.fitness_half_life_days / math.log(2))
        return Claim(
            agent.fitness,
            agent.summary.reputation,
            agent.capital,
            agent.stake,
            ceiling,
            agent.summary.committed,
            self._large_stake(agent),
            days,
        )

    def _large_stake(self, agent: AgentInfo) -> float:
        cap = self._config.total_capital * self._config.max_capital_per_agent_pct
        return (
            min(agent.stake, cap * len(self._store.markets.members(agent.markets)))
            if agent.stake > cap
            else 0
        )
