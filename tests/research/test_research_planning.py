"""Crucibles, modes, the budget, holds and skills."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from research_bench import hourly, in_turn, staged, thesis

from forven_core.errors import ForvenError
from forven_core.markets.generated import noise_market
from forven_core.store.crucibles import CrucibleStatus, Idea, Origin
from forven_core.store.research import Kind, Lesson, State
from forven_core.store.schema.format_2 import _reopen_untested_theses
from forven_core.store.sqlite import sqlite3


def test_observe_does_nothing_even_with_work_queued(store):
    loop, lab = staged(store)
    loop.desk.research_again(loop.desk.add(thesis("rsi")).crucible.id)
    store.control.set_mode("observe")
    before = store.events.last_id()
    run = loop.run(3)
    assert (run.crucibles_created, lab.searches, store.events.last_id()) == (0, [], before)
    assert {job.status for job in run.jobs} == {"frozen"}


def test_semi_invents_nothing_and_parks_after_three_fruitless_attempts(store):
    store.control.set_mode("semi")
    loop, lab = staged(store)
    added = loop.desk.add(Idea(claim="Oversold bitcoin bounces in an uptrend")).crucible
    assert loop.run(6).crucibles_created == 0
    crucible = loop.desk.crucible(added.id).crucible
    assert (crucible.status, crucible.attempts, crucible.markets) == ("parked", 3, ["BTC"])
    assert len({seed for _, seed in lab.searches}) == 3
    searched = lab.searches[0][0].thesis
    assert (set(searched.indicators), searched.regime) == ({"move", "rsi", "stochastic", "zscore"}, "rising")

    assert [loop.desk.research_again(added.id).created for _ in range(2)] == [True, False]
    loop.run(5)
    assert len({seed for _, seed in lab.searches}) == 6


def test_a_thesis_is_stored_once_however_it_is_written(store):
    store.control.set_mode("semi")
    loop, _ = staged(store)
    first = loop.desk.add(thesis("rsi", "move")).crucible
    again = loop.desk.add(thesis("move", "rsi", "rsi", claim="Other words."))
    assert (again.created, again.crucible.id) == (False, first.id)
    claims = ("Breakouts run on.", "  BREAKOUTS, run on!", "A new high draws buyers.")
    assert [loop.desk.add(Idea(claim=claim)).created for claim in claims] == [True, False, True]
    assert loop.run(1).crucibles == {"active": 2, "duplicate": 1}


def test_the_database_itself_refuses_a_second_open_task(store):
    task, _ = staged(store)[0].desk.context.tasks.queue(Kind.DEVELOP, "a")
    with pytest.raises(sqlite3.IntegrityError):
        store.database.insert("research_tasks", kind=task.kind, subject="a", status="open")


@pytest.mark.parametrize(
    ("idea", "expected"),
    [
        (Idea(claim=" ?! "), "Say in words"),
        (thesis("rsi", market="BTX"), "Did you mean 'BTC'"),
        (thesis("rsi", rule="import os"), "line 1"),
        (Idea(claim="a", scope={"thesis": {"timeframe": "soon"}}), "not a timeframe"),
        (Idea(claim="a", scope={"inputs": ["VIX"]}), "no market or series 'VIX'"),
    ],
)
def test_a_bad_thesis_is_refused_whole(store, idea, expected):
    desk = staged(store)[0].desk
    with pytest.raises(ForvenError, match=expected):
        desk.add(idea)
    assert desk.crucibles().total == 0


def test_one_budget_covers_proposals_and_searches_and_renews_each_day(store):
    loop, _ = staged(store, daily_budget=6)
    run = loop.run(8)
    assert (run.crucibles_created, run.searches, run.budget_left) == (3, 3, 0)
    store.clock.time += 86_400
    run = loop.run(8)
    assert run.crucibles_created + run.searches == 6


def test_theses_start_with_an_open_search_then_the_archive_then_trusted_skills(store):
    loop, lab = staged(store)
    lab.leading = ["wicks"]
    loop.desk.context.lessons.learn(["calendar"], Lesson.CERTIFIED, "elsewhere")
    loop.run(1)
    assert [each.source for each in loop.desk.crucibles().crucibles] == ["calendar", "archive", "open_search"]
    assert lab.searches[0][0].thesis.indicators == ["hour", "weekday"]


def test_a_rejection_lowers_its_skill_once(store):
    store.control.set_mode("semi")
    loop, _ = staged(store, in_turn(hourly(3)))
    loop.desk.add(thesis("hour"))
    trust = {each.skill: each.confidence for each in loop.run(5).skills}
    # One finalist for it; one rejection and three fruitless attempts against.
    assert trust.pop("calendar") == pytest.approx((1 + 0.5) / (2 + 0.5 + 1.5 + 3 * 0.25))
    assert set(trust.values()) == {0.5}


def test_a_short_market_is_held_for_free_until_its_bars_arrive(store):
    store.control.set_mode("semi")
    whole = noise_market("NEW", 5, years=4, bar_seconds=86_400)
    store.markets.add(replace(whole, bars=whole.bars[:400]))
    loop, lab = staged(store)
    loop.desk.add(thesis("rsi", market="NEW"))
    run = loop.run(3)
    assert (run.crucibles, run.budget_left, lab.searches) == ({"held": 1}, 60, [])
    assert not store.markets.info("NEW").seal_fixed
    (event,) = store.events.list(kind="needs_data")
    assert "NEW needs more data: 140 days are sealed" in event.message
    store.markets.add(whole)
    assert loop.run(1).searches == 1


def test_a_failing_search_is_tried_three_times_and_then_set_aside(store):
    def refuse(scope, seed):
        raise ForvenError("An island died.")

    store.control.set_mode("semi")
    loop, lab = staged(store, refuse)
    loop.desk.add(thesis("rsi"))
    run = loop.run(6)
    assert (len(lab.searches), run.crucibles) == (3, {"held": 1})
    assert "An island died." in run.errors[0]


def test_only_a_run_that_did_something_reaches_the_activity_log(store):
    store.control.set_mode("semi")
    loop, _ = staged(store)
    loop.run(1)
    loop.desk.add(thesis("rsi"))
    loop.run(1)
    assert [each.message for each in store.events.list(kind="research", newest_first=False)] == [
        "Refined: 0. Proposed: 0. Searches queued: 1.",
        "Searched: 1. Screened: 0. Judged: 0.",
    ]


def test_a_claim_that_was_not_understood_is_neither_searched_nor_proven_nor_a_duplicate(store):
    store.control.set_mode("semi")
    loop, lab = staged(store, in_turn(hourly(3), hourly(9)), "certified")
    claims = ("Prices rise when my cat sleeps.", "Gold likes a quiet full moon.")
    added = [loop.desk.add(Idea(claim=claim)) for claim in claims]
    assert all(each.understood.startswith("It cannot be tested") for each in added)
    assert (loop.run(3).crucibles, lab.searches) == ({"untestable": 2}, [])
    loop.desk.research_again(added[0].crucible.id)
    assert (loop.run(2).crucibles, lab.searches) == ({"untestable": 2}, [])


def test_a_rule_under_words_that_were_not_understood_is_all_that_is_tested(store):
    store.control.set_mode("semi")
    loop, lab = staged(store, in_turn(hourly(3)), "certified")
    id = loop.desk.add(Idea(claim="My cat knows.", rule=hourly(9))).crucible.id
    assert (loop.run(3).crucibles, lab.searches) == ({"parked": 1}, [])
    detail = loop.desk.crucible(id)
    assert detail.understood.startswith("Only its rule is tested, on BTC")
    assert [each.kind for each in detail.tasks] == [Kind.SCREEN, Kind.DEVELOP, Kind.REFINE]


def test_what_was_understood_is_said_before_any_search(store):
    said = staged(store)[0].desk.add(Idea(claim="Breakouts in bitcoin run on in an uptrend")).understood
    assert said.startswith(
        "Search BTC for rules that read breakout or record or rejection; enter only while the market is rising."
    )


def test_a_fruitless_attempt_at_a_proven_thesis_is_logged_as_fruitless(store):
    store.control.set_mode("semi")
    loop, _ = staged(store, in_turn(hourly(3)), "certified")
    id = loop.desk.add(thesis("hour")).crucible.id
    assert loop.run(3).crucibles == {"proven": 1}
    for _ in range(3):
        loop.desk.research_again(id)
        assert loop.run(1).crucibles == {"proven": 1}
    outcomes = [each.outcome for each in loop.desk.crucible(id).decisions]
    assert outcomes[:3] == ["fruitless"] * 3 and outcomes.count("certified") == 1


def test_an_upgrade_takes_back_the_proof_of_a_claim_that_was_never_tested(store):
    store.control.set_mode("semi")
    loop, lab = staged(store, in_turn(hourly(3), hourly(9)))
    crucibles, entrants = loop.desk.context.crucibles, loop.desk.context.entrants
    for idea in (thesis(claim="My cat knows."), thesis("rsi")):
        crucible, _ = crucibles.add(
            idea, Origin.OPERATOR, "operator", refined=True, status=CrucibleStatus.PROVEN
        )
        entrants.add(lab.search(["BTC"], None, idea.claim), crucible.id, State.CERTIFIED)
    _reopen_untested_theses(SimpleNamespace(execute=store.database.write))
    assert loop.run(1).crucibles == {"proven": 1, "untestable": 1}
    assert [each.crucible_id for each in entrants.having(State.CERTIFIED)] == [crucible.id]
