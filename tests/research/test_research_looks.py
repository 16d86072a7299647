"""How looks are budgeted, and what follows a verdict."""

import pytest
from research_bench import PLANTED, SECRET, hourly, in_turn, real, staged, thesis

from forven_core import promotion
from forven_core.config import HiveConfig
from forven_core.config.research import ResearchConfig
from forven_core.promotion.retirement import drawdown_reason
from forven_core.store import ForwardRecord


def judged(store):
    return [store.strategies.get(look.strategy_id).source for look in store.looks.list("BTC")]


def test_looks_stop_at_five_counting_a_persons_and_the_market_asks_for_data(store):
    loop, lab = staged(store, in_turn(*map(hourly, range(0, 24, 2))), throughput="heavy")
    lab.judge(lab.search(["BTC"], None, "a person's"))
    run = loop.run(8)
    assert (run.looks_taken, store.looks.count(["BTC"])) == (4, 5)
    assert "forven data reseal BTC" in run.markets[0].needs
    assert loop.run(2).searches == 0
    assert len(store.events.list(kind="needs_data")) == 1


def test_the_look_goes_to_the_strongest_of_three_and_no_other_follows_a_certificate(store):
    loop, _ = staged(store, in_turn(hourly(1), PLANTED, hourly(9), hourly(15)), "certified")
    run = loop.run(8)
    assert judged(store) == [PLANTED]
    assert (run.pending_approvals, store.strategies.count("paper")) == (1, 0)
    assert [each.action for each in loop.desk.context.decisions.list()].count("pass_over") == 3


def test_a_stronger_unrelated_edge_is_worth_a_look_after_a_certificate(store):
    store.control.set_mode("semi")
    loop, _ = staged(store, in_turn(hourly(1), PLANTED), "certified")
    for indicator in ("hour", "move"):
        loop.desk.add(thesis(indicator))
        loop.run(1)
    assert judged(store) == [hourly(1), PLANTED]


def test_a_near_duplicate_of_a_rejected_rule_gets_no_look(store):
    store.control.set_mode("semi")
    loop, _ = staged(store, in_turn(hourly(1, 10), hourly(1, 12), hourly(14, 10)))
    loop.desk.add(thesis("hour"))
    loop.run(3)
    assert judged(store) == [hourly(1, 10), hourly(14, 10)]


def test_no_look_is_spent_on_a_rule_that_trades_too_rarely_for_a_verdict(store):
    store.control.set_mode("semi")
    loop, _ = staged(store, in_turn("long_entry = zscore(close, 200) > 4.2\nmax_bars = 400\n"))
    id = loop.desk.add(thesis("zscore")).crucible.id
    assert loop.run(2).looks_taken == 0
    (entrant,) = loop.desk.crucible(id).candidates
    assert (entrant.state, entrant.note[:15]) == ("held", "A verdict needs")


def test_the_loop_keeps_no_sealed_figure(store):
    loop, _ = staged(store, in_turn(hourly(1)))
    assert loop.run(4).looks_taken == 1
    tables = (
        "crucibles",
        "research_tasks",
        "entrants",
        "research_decisions",
        "lessons",
        "research_jobs",
        "events",
    )
    assert SECRET not in str(
        [tuple(row) for each in tables for row in store.database.rows(f"SELECT * FROM {each}")]
    )


def test_a_written_rule_goes_through_the_real_gauntlet_to_the_approval_queue(store):
    store.control.set_mode("semi")
    loop = real(store)
    good = loop.desk.add(thesis("zscore", rule=PLANTED)).crucible.id
    bad = loop.desk.add(thesis("hour", rule=hourly(5))).crucible.id
    assert loop.run(4).looks_taken == 1
    assert [each.state for each in loop.desk.crucible(bad).candidates] == ["fell"]
    (approval,) = store.approvals.list("pending")
    assert loop.desk.crucible(good).candidates[-1].strategy_id == approval.subject_id
    assert store.evidence.certificate_fault(approval.subject_id) is None

    promotion.deny(store, approval.id)
    assert loop.run(2).pending_approvals == 0
    outcomes = [(each.action, each.outcome) for each in loop.desk.context.decisions.list(approval.subject_id)]
    assert outcomes == [("queue", "denied"), ("look", "certified")]


def on_paper(store):
    store.control.set_mode("semi")
    loop, _ = staged(store, in_turn(PLANTED), "certified", auto_approve_promotions=True)
    loop.desk.add(thesis("zscore"))
    assert loop.run(1).pending_approvals == 0
    (strategy,) = store.strategies.list("paper")
    return loop, strategy.id


def test_auto_approval_stops_short_of_live(store):
    store.database.write("UPDATE markets SET generated = 0")
    loop, id = on_paper(store)
    for stage in ("paper", "shadow"):
        store.forward.put(id, stage, ForwardRecord(90, 50, 0.2, 0.05, 2.5, 1.8))
    loop.run(3)
    assert store.strategies.get(id).stage == "shadow"
    assert [each.kind for each in store.approvals.list("pending")] == ["live"]
    assert store.approvals.live_grant(id) is None


def test_a_bad_month_is_borne_but_a_deep_drawdown_retires_it_and_costs_its_skill(store):
    loop, id = on_paper(store)
    store.forward.put(id, "paper", ForwardRecord(35, 25, -0.05, 0.08, -2.0, 0.8))
    before = loop.run(3).skills[0]
    assert store.strategies.get(id).stage == "paper"
    assert [task.kind for task in loop.desk.context.tasks.list(id)].count("review_strategy") == 0

    store.forward.put(id, "paper", ForwardRecord(400, 300, -0.7, 0.8, -1.0, 0.9))
    after = loop.run(1).skills[-1]
    assert "forward drawdown of 80% is over its ceiling" in promotion.why(store, id, HiveConfig()).summary
    assert (before.skill, after.skill) == ("mean_reversion", "mean_reversion")
    assert before.confidence > 0.5 > after.confidence


@pytest.mark.parametrize(
    ("depth", "past", "retires"), [(0.24, 0.1, False), (0.26, 0.1, True), (0.4, 0.3, False)]
)
def test_the_drawdown_ceiling_allows_for_the_strategys_own_past(depth, past, retires):
    assert bool(drawdown_reason(ForwardRecord(5, 2, -depth, depth, -3, 0), past, ResearchConfig())) == retires
