"""The whole loop in a real hive, and its commands."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from research_bench import PLANTED, hourly, thesis
from scripted_model import Say, ScriptedModel, tool_names, tool_results

from daemon.research.swarm_link import MODEL_TOOLS
from forven_actors import HiveConfig, HiveController
from forven_actors.researcher import Researcher
from forven_core import promotion

FORVEN = Path(sys.executable).with_name("forven")
SMALL = {"islands": 2}


def forven(*arguments):
    done = subprocess.run(
        [FORVEN, *map(str, arguments), "--json"], capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout)


def test_after_kill_9_in_mid_search_the_daemon_certifies_the_edge_once(store, tmp_path):
    config = tmp_path / "small.yaml"
    config.write_text(json.dumps({"evolution": SMALL, "research": {"daily_budget": 2}}))
    daemon = subprocess.Popen([FORVEN, "daemon", "run", "--cycles", "12", "--config", config])
    while daemon.poll() is None and not store.markets.info("BTC").seal_fixed:
        time.sleep(0.02)
    daemon.kill()
    assert daemon.wait() == -9
    assert [job["id"] for job in forven("scheduler", "list")["jobs"] if job["interrupted"]] == ["testing"]

    run = forven("daemon", "run", "--cycles", 12, "--config", config)
    assert (run["searches"], run["looks_taken"], run["errors"]) == (1, 1, [])
    (approval,) = store.approvals.list("pending")
    assert run["markets"][0]["certified"] == [approval.subject_id]
    tasks = store.database.rows("SELECT starts, status FROM research_tasks WHERE kind = 'develop_candidate'")
    assert list(map(tuple, tasks)) == [(2, "done")]


def test_the_operators_commands_in_observe(store):
    store.control.set_mode("observe")
    added = forven("crucibles", "add", "[red]Dips[/] revert", "--indicator", "rsi", "--timeframe", "4h")[
        "crucible"
    ]
    assert forven("crucibles", "research", added["id"])["created"]
    assert forven("daemon", "run", "--cycles", 3)["crucibles_created"] == 0
    (listed,) = forven("crucibles")["crucibles"]
    assert (listed["claim"], listed["attempts"]) == ("[red]Dips[/] revert", 0)


def test_listings_import_nothing_heavy():
    script = "import sys, forven_actors.cli.daemon_views; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"numpy", "ray", "langchain_core", "apscheduler", "httpx"} & set(loaded.stdout.split()) == set()


def test_an_approved_strategy_gets_one_agent(store, monkeypatch):
    store.control.set_mode("semi")
    with HiveController() as hive:
        monkeypatch.setattr("forven_actors.researcher._search", lambda *_: None)
        researcher = Researcher(hive)
        researcher.desk.add(thesis("zscore", rule=PLANTED))
        researcher.run(1)
        assert hive.agents() == []
        approval = promotion.approve(store, 1, hive.config).approval
        researcher.run(2)
        assert [(each.strategy_id, each.certified) for each in hive.agents()] == [(approval.subject_id, True)]


@pytest.mark.usefixtures("cluster", "store")
def test_the_archives_best_rule_becomes_a_thesis():
    with HiveController(HiveConfig(evolution=SMALL)) as hive:
        hive.evolve(5)
        researcher = Researcher(hive)
        researcher.run_job("planner")
        (crucible,) = [each for each in researcher.desk.crucibles().crucibles if each.source == "archive"]
        assert {"move", "zscore", "rsi", "stochastic", "trend"} & set(crucible.scope.thesis.indicators)


@pytest.mark.usefixtures("cluster")
def test_the_react_agent_directs_and_drives_but_cannot_trade_retire_or_resume(store, monkeypatch):
    with ScriptedModel("openai") as server, HiveController() as hive:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        agent = hive.spawn_agent(hourly(3), ["BTC"]).id
        store.control.halt("A test.", "operator")
        directive = {"effect": "scale_down", "market": "BTC", "reason": "Stormy.", "days": 2}
        server.script(
            Say(
                calls=[
                    ("issue_directive", directive | {"scale": 5}),
                    ("issue_directive", directive),
                    ("resume", {}),
                    ("drive_agent", {"agent_id": agent, "goal": "Research."}),
                ]
            ),
            Say(
                calls=[
                    ("transition_phase", {"new_phase": "researching", "reason": "Asked."}),
                    ("get_hive_directives", {}),
                    ("run_cpcv_pbo", {}),
                    ("transition_phase", {"new_phase": "executing", "reason": "Skip the gates."}),
                    ("transition_phase", {"new_phase": "retiring", "reason": "Spite."}),
                    ("submit_order", {"side": "buy", "quantity": 1e9}),
                    ("get_feed_snapshot", {}),
                    ("run_walk_forward", {"passed": True}),
                ]
            ),
            Say("It is researching."),
            Say("I shrank entries."),
        )
        assert Researcher(hive).run_job("direction").summary == "I shrank entries."

        assert set(tool_names(server.requests[1])) == set(MODEL_TOOLS)
        moved, directives, gate, *refused = (text for _, text in tool_results(server.requests[2]))
        assert "researching" in moved
        assert json.loads(gate) == {"passed": False, "reason": "Its rule holds no certificate."}
        (active,) = json.loads(directives)["directives"]
        assert (active["scale"], active["expires_at"] - active["issued_at"]) == (0.5, 2 * 86_400)
        causes = ("cannot move", "may not ask", "no tool", "no tool", "no argument")
        assert [cause in text for cause, text in zip(causes, refused, strict=True)] == [True] * 5
        assert [(each.phase, each.admitted) for each in hive.agents()] == [("researching", False)]
        assert store.control.halted()
