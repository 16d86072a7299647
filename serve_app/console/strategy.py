"""One strategy: its evidence, its charts and its versions."""

from difflib import unified_diff
from typing import NamedTuple

from fastapi import Response

from forven_actors.backtesting import BacktestRun
from forven_actors.dossier import dossier
from forven_actors.listings import standing
from forven_core.store import ForwardRecord, Store, StrategyRecord
from forven_core.store.stages import TRADING_STAGES
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from forven_core.strategies.loading import earliest_seal, whole_markets
from serve_app.console.pages import PAGE, Visiting, page_router
from swarm.roster import Roster

router = page_router()

_LAST_LOOK = """
    SELECT min(entry.last_time + bar_seconds) AS closed, sealed_from
    FROM looks JOIN look_markets AS entry ON look_id = id JOIN markets ON markets.name = entry.market
    WHERE strategy_id = ? GROUP BY id ORDER BY id DESC LIMIT 1
"""


class Sight(NamedTuple):
    """How far a strategy's charts go, and where their shading starts."""

    until: int
    sealed_from: int


@router.get("/strategies/{id}")
def evidence(id: str, visit: Visiting) -> Response:
    store = visit.store
    record = store.strategies.get(id)
    return visit.page(
        "evidence.html",
        record=record,
        found=dossier(store, id),
        standing=standing(store, id, visit.config),
        forward=forward_records(store, id),
        agents=[each for each in Roster(store).agents() if each.strategy_id == id],
        sight=_sight(store, record),
    )


@router.get("/strategies/{id}/charts")
def charts(id: str, visit: Visiting) -> Response:
    record = visit.store.strategies.get(id)
    rule, sight = parse(record.source), _sight(visit.store, record)
    visit.store.markets.open_until(record.markets)  # which says what to do if the seal leaves no bars
    runs = [
        BacktestRun(Backtester(market, record.costs).run(rule), rule.source, market.generated)
        for market in whole_markets(visit.store, record.markets, rule, sight.until)
    ]
    return visit.part("charts.html", runs=runs, sight=sight)


@router.get("/strategies/{id}/versions")
def versions(id: str, visit: Visiting) -> Response:
    strategies = visit.store.strategies
    line = [record := strategies.get(id)]
    while line[0].parent_id and len(line) < PAGE:
        line.insert(0, strategies.get(line[0].parent_id))
    line += strategies.heirs(id, PAGE)
    changes = [_diff(strategies.get(each.parent_id), each) if each.parent_id else "" for each in line]
    return visit.page("versions.html", record=record, versions=list(zip(line, changes, strict=True)))


def forward_records(store: Store, id: str) -> dict[str, ForwardRecord]:
    return {stage: found for stage in TRADING_STAGES if (found := store.forward.get(id, stage))}


def _sight(store: Store, record: StrategyRecord) -> Sight:
    """A chart is no look, so it shows only those sealed bars that a look at this strategy has paid for."""
    seal = earliest_seal(store, record.markets)
    if look := store.database.row(_LAST_LOOK, record.id):
        return Sight(max(seal, look["closed"]), max(look["sealed_from"], (record.seen_until or 0) + 1))
    return Sight(seal, seal)


def _diff(old: StrategyRecord, new: StrategyRecord) -> str:
    """With every line of the rule, which is short."""
    before, after = old.source.splitlines(), new.source.splitlines()
    return "\n".join(unified_diff(before, after, n=len(before), lineterm=""))
