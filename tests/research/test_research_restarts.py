"""Crashes, rival runners and the schedule."""

import queue
import shutil
from contextlib import contextmanager

import pytest
from research_bench import NOON, PLANTED, hourly, staged, thesis

from daemon.research import preflight
from daemon.research.jobs import job_lock
from daemon.research.schedule import Schedule
from forven_core.clock import SimulatedClock
from forven_core.errors import DamagedFileError, WorkspaceError
from forven_core.store import Store
from forven_core.store.crucibles import Idea
from forven_core.store.database import Database


class Killed(BaseException):
    pass


def kill_at(store, number):
    """The process dies just before its `number`th commit. Gives a list of the commits made."""
    database, commits = store.database, []

    @contextmanager
    def transaction():
        outermost = not database._connection.in_transaction
        with Database.transaction(database):
            yield
            if outermost:
                commits.append(1)
                if len(commits) == number:
                    raise Killed

    database.transaction = transaction
    return commits


def loop_of(store):
    def finds(scope, seed):
        return PLANTED if "zscore" in scope.thesis.indicators else None

    discovery = {"enabled": True}
    return staged(store, finds, "certified", looks_per_seal=1, autonomous_discovery=discovery)[0]


def effects(store):
    queries = (
        "SELECT id, status, attempts, fruitless FROM crucibles",
        "SELECT kind, subject, status, errors FROM research_tasks WHERE kind != 'discover'",
        "SELECT strategy_id, state FROM entrants",
        "SELECT action, subject, outcome FROM research_decisions",
        "SELECT strategy_id FROM looks",
        "SELECT kind, subject_id, status FROM approvals",
        "SELECT strategy_id, to_stage FROM moves",
        "SELECT * FROM lessons",
    )
    return [sorted(map(tuple, store.database.rows(sql)), key=str) for sql in queries]


def test_a_crash_before_any_commit_loses_nothing_and_repeats_nothing(store, tmp_path, monkeypatch):
    monkeypatch.setattr(preflight.Preflight, "_bad_bars", lambda *_: None)  # for speed; it writes nothing
    store.control.set_mode("semi")
    (store.home / "notes").mkdir()
    (store.home / "notes/a.md").write_text("Breakouts run on.")
    loop_of(store).desk.add(Idea(claim="Dips revert.", rule=hourly(4)))
    store.close()

    def run(number):
        home = shutil.copytree(store.home, tmp_path / str(number))
        with Store(home, SimulatedClock(NOON)) as dying:
            commits = kill_at(dying, number)
            try:
                loop_of(dying).run(1)
            except Killed:
                with Store(home, SimulatedClock(NOON)) as restarted:
                    loop_of(restarted).run(1)
                    return effects(restarted), len(commits)
            return effects(dying), len(commits)

    expected, commits = run(0)
    assert all(expected)
    assert commits > 30
    for number in range(1, commits + 1):
        assert run(number) == (expected, number)


def test_a_crash_while_proposing_overfills_neither_the_pool_nor_the_budget(store):
    for number in range(1, 30):
        kill_at(store, number)
        with pytest.raises(Killed):
            staged(store, daily_budget=4)[0].run(9)
    del store.database.transaction
    loop, _ = staged(store, daily_budget=4)
    assert loop.run(1).crucibles == {"active": 3}
    tasks = [
        (each.kind, each.status) for each in loop.desk.context.tasks.list() if each.kind != "screen_candidate"
    ]
    assert sorted(tasks) == [("develop_candidate", "done"), *[("propose_crucible", "done")] * 3]


def test_a_full_disk_costs_a_crucible_neither_its_attempts_nor_its_rule(store, monkeypatch):
    def full(*_, **__):
        raise WorkspaceError("The disk is full.")

    store.control.set_mode("semi")
    loop, _ = staged(store)
    id = loop.desk.add(thesis("rsi", rule=hourly(4))).crucible.id
    with monkeypatch.context() as patch:
        patch.setattr(store.strategies, "add", full)
        assert loop.run(4).errors == ["The disk is full."]
    loop.run(1)
    detail = loop.desk.crucible(id)
    assert (detail.crucible.attempts, len(detail.candidates)) == (1, 1)
    assert not any(task.errors for task in detail.tasks)


def test_a_damaged_price_file_counts_against_its_own_task_and_so_holds_up_no_other(store, monkeypatch):
    def damaged(*_, **__):
        raise DamagedFileError("It cannot be read.")

    store.control.set_mode("semi")
    loop, lab = staged(store)
    id = loop.desk.add(thesis("rsi")).crucible.id
    monkeypatch.setattr(lab, "search", damaged)
    assert "It cannot be read." in loop.run(4).errors[0]
    assert any(task.errors for task in loop.desk.crucible(id).tasks)


def test_a_job_has_one_runner_at_a_time(store):
    loop, lab = staged(store)
    loop.run_job("planner")
    with job_lock(store.home, "testing"):
        assert (loop.run_job("testing").status, lab.searches) == ("busy", [])
    assert (loop.run_job("testing").status, len(lab.searches)) == ("done", 1)


def test_a_restarted_schedule_runs_only_what_is_due_or_was_cut_short(store):
    def die(scope, seed):
        raise Killed

    store.control.set_mode("semi")
    loop, lab = staged(store)
    loop.run(1)
    loop.desk.research_again(loop.desk.add(thesis("rsi")).crucible.id)
    with pytest.raises(Killed):
        staged(store, die)[0].run_job("testing")
    assert [job.id for job in loop.desk.jobs().jobs if job.next_run <= NOON] == ["testing"]

    store.clock.time += 20 * 60  # four turns of the five-minute jobs
    heard = queue.Queue()
    schedule = Schedule(loop, heard.put)
    schedule.start()
    ran = {heard.get(timeout=60).job for _ in range(3)}
    schedule.stop()
    assert (ran, heard.empty(), len(lab.searches)) == ({"testing", "maintenance", "graduation"}, True, 1)


def test_a_frozen_schedule_starts_soon_after_the_mode_changes(store, monkeypatch):
    monkeypatch.setattr("daemon.research.schedule.THAW_SECONDS", 0.05)
    store.control.set_mode("observe")
    heard = queue.Queue()
    schedule = Schedule(staged(store)[0], heard.put)
    schedule.start()
    frozen = {heard.get(timeout=30).status for _ in range(7)}
    store.control.set_mode("semi")
    thawed = {heard.get(timeout=30).status for _ in range(7)}
    schedule.stop()
    assert (frozen, thawed) == ({"frozen"}, {"done"})


def test_the_operators_crucible_does_not_wait_for_the_planners_turn(store):
    loop, lab = staged(store)
    loop.desk.add(Idea(claim="Weekends drift."))
    loop.run_job("testing")
    assert [scope.thesis.indicators for scope, _ in lab.searches] == [["hour", "weekday"]]
