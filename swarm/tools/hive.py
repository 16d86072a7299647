"""Tools that speak to the hive and, through the knowledge graph, to other agents."""

from statistics import fmean
from typing import Any

from evolution.archive import cells
from forven_core.errors import ForvenError
from forven_core.store.agents import Phase, parse_phase
from forven_core.store.findings import Kind, KnowledgeGraph, check_text
from forven_core.strategies.backtester import Backtester
from swarm import memory
from swarm.context import rule_id
from swarm.lifecycle.proposals import review
from swarm.lifecycle.retirement import retire
from swarm.tools.analytics import kelly_sizing
from swarm.tools.caller import Caller


def transition_phase(caller: Caller, new_phase: str, reason: str) -> dict[str, Any]:
    """Move to another phase, and log why. Moving to retiring closes every position and ends the agent."""
    check_text("The reason", reason)
    agent = caller.agent
    if parse_phase(new_phase) is Phase.RETIRING:
        # One that gives up before trading leaves a place to fill, and a warning.
        retire(
            caller.context,
            caller.executor,
            agent.id,
            reason,
            culled=not (agent.admitted or agent.by_operator),
        )
        return {"phase": Phase.RETIRING}
    return {"phase": caller.context.roster.transition_phase(agent.id, new_phase, reason)}


def submit_proposal(caller: Caller, note: str = "") -> dict[str, Any]:
    """Ask to trade. The hive reads the gates from its own store; `admitted` says whether the agent may go on."""
    agent, context = caller.agent, caller.context
    if agent.phase is not Phase.PROPOSING:
        raise ForvenError(f"Agent {agent.id} is in {agent.phase}. Move to proposing first.")
    strategy = context.rule(agent).strategy
    verdict, measured = review(caller.store, rule_id(agent)), _measure(caller)
    on_trial = not verdict.accepted and (agent.by_operator or context.config.paper_trials)
    admitted = verdict.accepted or on_trial
    outcome = (
        "accepted"
        if verdict.accepted
        else "rejected, and runs uncertified on paper"
        if on_trial
        else "rejected"
    )
    answer = verdict.model_dump() | {"admitted": admitted}
    with caller.store.database.transaction():
        context.roster.update(agent.id, admitted=admitted, cell=measured.pop("cell", None))
        caller.store.events.add(
            "proposal",
            f"The proposal of {agent.id} was {outcome}. {verdict.reason}",
            subject=agent.id,
            data=answer
            | measured
            | {"hypothesis": strategy.hypothesis, "markets": agent.markets, "note": note[:1000]},
        )
    return answer


def share_insight(caller: Caller, text: str, market: str | None = None) -> dict[str, Any]:
    """Write a finding about a market to the knowledge graph, for other agents to read."""
    agent = caller.agent
    markets = agent.markets if market is None else [caller.store.markets.info(market).name]
    graph = KnowledgeGraph(caller.store)
    return {
        "id": graph.add(
            "insight", agent.id, text, {"market": markets, "family": [agent.family], "agent": [agent.id]}
        )
    }


def query_knowledge(
    caller: Caller,
    text: str = "",
    market: str | None = None,
    kind: Kind | None = None,
    same_rule: bool = False,
    limit: int = 20,
) -> list[dict[str, Any]]:
    """Read other agents' insights and post-mortems, newest first; with `same_rule`, those of this agent's rule."""
    version = caller.context.rule(caller.agent).strategy.version if same_rule else None
    found = KnowledgeGraph(caller.store).query(text, kind=kind, limit=limit, market=market, version=version)
    return [each.model_dump(mode="json") for each in found]


def get_hive_directives(caller: Caller) -> dict[str, Any]:
    """Give the mode, any halt or trip, and the directives in force for this agent's markets."""
    context, agent = caller.context, caller.agent
    chain = memory.kill_chain(caller.store, context.config)
    active = context.signals.board.active(context.portfolio.now())
    return {
        "mode": caller.store.control.mode(context.config.initial_mode),
        "halted": caller.store.control.halted() is not None,
        "kill_chain": chain.step_for(agent.is_live),
        "paused": not chain.entry_scale(agent.id, agent.is_live),
        "directives": [each._asdict() for each in active if each.market in agent.markets],
    }


def report_status(caller: Caller, message: str) -> dict[str, Any]:
    """Write a line to the hive's activity log."""
    check_text("The message", message)
    agent = caller.agent
    caller.store.events.add("status", message, subject=agent.id, data={"phase": agent.phase})
    return {"phase": agent.phase, "stage": agent.label}


def _measure(caller: Caller) -> dict[str, Any]:
    """The rule's behaviour on open bars, where `edge` is a trade's mean net return.

    A market that has no open bars can still be traded on paper.
    """
    strategy = caller.context.rule(caller.agent).strategy
    try:
        history = caller.history(caller.agent.markets)
    except ForvenError:
        return {}
    result = history.run(strategy)
    figures = {
        "sharpe": result.sharpe,
        "skill_sharpe": result.skill_sharpe,
        "trades": float(len(result.trades)),
    }
    if not strategy.needs_universe:  # Its character, which steering reads, is taken from one market.
        backtester = Backtester(history.markets[0], history.costs)
        backtester.require(strategy.inputs)
        scores = backtester.score([strategy.program])
        figures["long_share"] = float(scores["long_share"][0])
        figures |= {"cell": int(cells(scores)[0])} if scores["trades"][0] else {}
    if not result.trades:
        return figures
    days = result.daily_returns
    return figures | {
        "edge": fmean(trade.net_return for trade in result.trades),
        "kelly_fraction": kelly_sizing(returns=days).size if days.min() < days.max() else None,
    }
