import math

import pytest

from forven_core.config import Costs
from forven_core.errors import ForvenError, NotFoundError
from forven_core.evidence import Check, Evidence, Verdict
from forven_core.store import NewStrategy, Stage
from forven_core.store.certificates import current_engine


@pytest.fixture
def add(store, walk):
    store.markets.add(walk("A"))
    store.markets.add(walk("B", seed=1))

    def add(version="v", markets=("A",), fee_bps=4.5, seen_until=None, **more):
        costs = Costs(fee_bps=fee_bps)
        return store.strategies.add(
            "text", version, markets, costs, origin="user", seen_until=seen_until, **more
        )

    return add


def test_an_id_names_a_version_on_markets_at_costs(add):
    assert (
        len(
            {
                each.id
                for each in (add(), add("w"), add(markets=["B"]), add(markets=["A", "B"]), add(fee_bps=0))
            }
        )
        == 5
    )
    assert add(markets=["B", "A", "B"]).id == add(markets=["A", "B"]).id
    assert add(fee_bps=0).id == add(fee_bps=-0.0).id


def test_adding_again_keeps_the_stage_and_the_metrics(store, add):
    first = add(metrics={"sharpe": 1.5})
    assert first.stage is Stage.QUICK_SCREEN
    moved = store.strategies.move(first.id, "gauntlet", "screened")
    assert (add(), moved.metrics, store.strategies.count()) == (moved, {"sharpe": 1.5}, 1)


def test_the_latest_bar_seen_only_rises_and_passes_to_heirs_on_any_market(store, add):
    parent = add(seen_until=100)
    assert add(seen_until=50).seen_until == add().seen_until == add(markets=["B"]).seen_until == 100
    child = add("child", seen_until=10, parent_id=parent.id)
    grandchild = add("grandchild", parent_id=child.id)
    assert (child.seen_until, grandchild.seen_until) == (100, 100)
    add(markets=["B"], seen_until=200)
    assert store.strategies.get(grandchild.id).seen_until == 200
    assert add(seen_until=300, parent_id=grandchild.id).seen_until == 300
    assert add("stranger").seen_until is None


def test_a_batch_is_stored_whole_or_not_at_all_and_listed_in_pages(store, add):
    batch = [NewStrategy("text", str(number), ["A"], Costs(), "evolution", 1) for number in range(5)]
    with pytest.raises(NotFoundError):
        store.strategies.add_many([*batch, NewStrategy("text", "x", ["C"], Costs(), "evolution", 1)])
    assert store.strategies.list() == []
    records = store.strategies.add_many(batch)
    assert store.strategies.list(limit=2, offset=1) == [records[3], records[2]]
    archived = store.strategies.move(records[0].id, Stage.ARCHIVED, "overfit")
    assert store.strategies.list("archived") == [archived]


def test_stages_are_passed_in_order_and_recorded(store, add):
    id = add().id
    with pytest.raises(ForvenError, match="cannot move from quick_screen to live_graduated"):
        store.strategies.move(id, "live_graduated", "eager")
    route = ["gauntlet", "paper", "shadow", "live_graduated", "archived"]
    stamp = {"data": "d", "engine": current_engine()}
    store.evidence.put(Evidence(strategy_id=id, verdict=Verdict.CERTIFIED, reason="", checks=[], **stamp))
    for stage in route:
        if stage == "live_graduated":
            request = store.approvals.request("live", id, "ready")
            store.approvals.record_approval(request.id, confirmation="GO LIVE", ceiling=1, venue="binance")
        store.strategies.move(id, stage, f"to {stage}")
        store.strategies.move(id, stage, "retried")
    history = store.strategies.history(id)
    assert [(move.to_stage, move.reason) for move in history] == [(stage, f"to {stage}") for stage in route]
    with pytest.raises(ForvenError, match="cannot move from archived"):
        store.strategies.move(id, "paper", "revived")


def test_a_mistyped_id_or_stage_gets_a_suggestion(store, add):
    id = add().id
    with pytest.raises(NotFoundError, match=f"Did you mean '{id}'"):
        store.strategies.get(id[:-1])
    with pytest.raises(ForvenError, match="Did you mean 'paper'"):
        store.strategies.list("papr")


def test_stale_evidence_is_kept_but_not_served(store, add):
    id = add().id
    check = Check(name="gate", value=math.inf, threshold=1, passed=True, reason="", metrics={"folds": [1.5]})
    old = Evidence(strategy_id=id, verdict=Verdict.CERTIFIED, reason="", checks=[check], data="d", engine="1")
    new = old.model_copy(update={"data": "e", "verdict": Verdict.REJECTED})
    assert store.evidence.latest(id) is None
    store.evidence.put(old)
    store.evidence.put(new)
    assert (store.evidence.get(id, "d", "1"), store.evidence.latest(id)) == (old, new)
    assert store.evidence.get(id, "d", "2") is store.evidence.get(id, "f", "1") is None
    assert store.evidence.history(id) == [old, new]
