"""An agent's end: its positions closed, its capital freed, and what it learned written down."""

from forven_core.errors import DamagedFileError, ForvenError
from forven_core.store import Stage
from forven_core.store.agents import AgentInfo, Phase
from forven_core.store.findings import KnowledgeGraph, Relation, check_text
from swarm import memory
from swarm.context import SwarmContext
from swarm.execution.executor import Executor

_FIGURES = {
    "profit",
    "days",
    "trades",
    "total_return",
    "max_drawdown",
    "sharpe",
    "profit_factor",
    "reputation",
}


def retire(
    context: SwarmContext, executor: Executor, agent_id: str, reason: str, culled: bool = False
) -> AgentInfo:
    """A cull also archives a certified strategy, warns later agents off, and leaves a place to be filled."""
    check_text("The reason", reason)
    store, roster = context.store, context.roster
    agent, unreadable = roster.living(agent_id), False
    if agent.admitted:
        try:
            executor.order(agent_id, flatten=True)
        except DamagedFileError:
            unreadable = True
    with store.database.transaction():
        if unreadable and context.books.close_at_last_prices(agent_id):
            reason += " A price file is damaged, so its positions ended at their last prices, with no fee."
        agent = roster.living(agent_id)
        if agent.summary.positions:
            raise ForvenError(f"Agent {agent_id} opened a position meanwhile. Retire it again.")
        roster.transition_phase(agent_id, Phase.RETIRING, reason)
        ended = agent.summary.until or agent.born
        roster.update(agent_id, retired=ended, reason=reason, capital=0.0)
        if agent.admitted:
            context.portfolio.measure(leaving=agent)
        _write_post_mortem(context, agent, reason, culled)
        data = {"profit": agent.summary.profit, "culled": culled}
        store.events.add("agent_retired", f"{agent_id} retired: {reason}", subject=agent_id, data=data)
        twins = [each.id for each in roster.agents() if each.strategy_id == agent.strategy_id]
        if agent.stage is Stage.LIVE_GRADUATED:  # whoever retires it means the real trading to stop
            for twin in twins:
                roster.update(twin, kept_on_paper=True)
        if culled:
            store.control.set(memory.VACANCIES, store.control.get(memory.VACANCIES, 0) + 1)
            if agent.certified and agent.admitted and agent.strategy_id and not twins:
                store.strategies.move(agent.strategy_id, Stage.ARCHIVED, reason)
    executor.start_agents()
    return roster.get(agent_id)


def _write_post_mortem(context: SwarmContext, agent: AgentInfo, reason: str, culled: bool) -> None:
    summary = agent.summary
    links: dict[Relation, list[str]] = {
        "market": agent.markets,
        "family": [agent.family],
        "agent": [agent.id],
    }
    if agent.strategy_id:
        links["version"] = [context.rule(agent).strategy.version]
    text = (
        f"{agent.id} on {', '.join(agent.markets)} returned {summary.total_return:+.1%} in {summary.days:.0f} days "
        f"and {summary.trades} trades, with a Sharpe of {summary.sharpe:.2f}. {reason[:2000]}"
    )
    figures = summary.model_dump(include=_FIGURES)
    KnowledgeGraph(context.store).add("post_mortem", agent.id, text, links, figures | {"culled": culled})
