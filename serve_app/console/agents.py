"""The swarm, and each of its agents."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from fastapi import Response

from forven_actors.operations.forward_records import agent_tear_sheet
from forven_actors.report.figures import Figure, capital_figure
from forven_core.clock import DAY_SECONDS
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books, Mark
from forven_core.store.roster import CAPITAL_EVENT, Roster, activity, trips
from forven_core.strategies.archetypes import NAMES
from pheromone.channels import Reading
from serve_app.console.pages import PAGE, Visiting, page_router
from swarm import memory

router = page_router()
_FIELD_MARKETS = 20


@router.get("/swarm")
def swarm(visit: Visiting, retired: bool = False, offset: int = 0, strategy: str = "") -> Response:
    """`strategy` only fills in the form for spawning."""
    store, roster = visit.store, Roster(visit.store)
    listed, total = roster.page(retired, PAGE, offset, newest_first=True)
    living, field = roster.agents(), memory.StoredField.of(store).snapshot()
    tripped, halted = trips(store), bool(store.control.halted())
    return visit.page(
        "swarm.html",
        living=living,
        agents=[(each, activity(each, tripped, halted)) for each in listed],
        pages=(offset, PAGE, total),
        retired=retired,
        chain=memory.kill_chain(store, visit.config),
        largest=_largest_position(living),
        field=sorted(sorted(field.items(), key=lambda each: -sum(each[1]))[:_FIELD_MARKETS]),
        field_size=len(field),
        strategy=strategy,
        CHANNELS=Reading._fields,
        ARCHETYPES=NAMES,
    )


@router.get("/agents/{id}")
def agent(id: str, visit: Visiting, offset: int = 0) -> Response:
    store, books = visit.store, Books(visit.store)
    found, marks = Roster(store).get(id), books.marks(id)
    trades, total = books.trade_page(id, PAGE, offset, newest_first=True)
    return visit.page(
        "agent.html",
        agent=found,
        doing=activity(found, trips(store), bool(store.control.halted())),
        trips=[
            each
            for each in memory.kill_chain(store, visit.config).trips
            if each.agent in (id, None) and each.binds(found.is_live)
        ],
        equity=_equity(found, marks) if marks else None,
        days=len(marks),
        positions=sorted(found.summary.positions, key=lambda each: -abs(each.value)),
        trades=trades,
        pages=(offset, PAGE, total),
        capital=store.events.list(kind=CAPITAL_EVENT, subject=id, limit=PAGE),
        events=visit.redact(store.events.list(subject=id, limit=PAGE)),
    )


@router.get("/agents/{id}/sheet")
def sheet(id: str, visit: Visiting) -> Response:
    """It reads every trade, so the agent's page asks for it only once for each day traded."""
    return visit.part("agent_sheet.html", sheet=agent_tear_sheet(visit.store, id))


def _largest_position(agents: Sequence[AgentInfo]) -> tuple[str, float]:
    """A market and the net value held in it. The kill chain's own gauge counts only what it would act on."""
    net = defaultdict[str, float](float)
    for position in (each for agent in agents for each in agent.summary.positions):
        net[position.market] += position.value
    return max(net.items(), key=lambda each: abs(each[1]), default=("", 0.0))


def _equity(agent: AgentInfo, marks: Sequence[Mark]) -> Figure:
    days = np.array([marks[0].day - DAY_SECONDS, *(each.day for each in marks)])
    return capital_figure(days, agent.stake + np.array([0.0, *(each.profit for each in marks)]))
