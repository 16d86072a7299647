"""The swarm as users run it: on actors, through the controller and the command."""

import json
import os
import signal
from pathlib import Path

from swarm_cases import BIRTH, DAY, HOLD, HOUR, RULE, UNSTEERED, assert_backtest_trades, market
from typer.testing import CliRunner

from forven_actors import HiveConfig, HiveController, PheromoneChannel
from forven_actors.actors.agent_pool import AgentActors
from forven_actors.cli.main import app
from forven_core.clock import iso
from forven_core.config import Costs
from forven_core.store import Store
from forven_core.store.books import Step
from swarm.execution.steps import Assignment, Feed, StartState, StepRequest


def test_no_trade_is_lost_or_doubled_by_killed_actors_or_a_restart(cluster):
    config, now = HiveConfig(**UNSTEERED), BIRTH

    def arrive(hive, bars):
        nonlocal now
        for _ in range(bars):
            now += HOUR
            hive.add_market("A", market("A").before(now))
            hive.coordinator.tick()

    with HiveController(config) as hive:
        hive.add_market("A", market("A").before(now))
        agent = hive.spawn_agent(RULE, ["A"], 1000).id
        hive.pheromone.deposit("A", PheromoneChannel.Toxicity, 0.5)
        arrive(hive, 16)
        os.kill(hive.local.swarm.executor.agent_pids()[agent], signal.SIGKILL)
        arrive(hive, 16)
        for actor in (
            hive.local.swarm.coordinator,
            hive.local.swarm.executor,
            hive.local.swarm.field,
            hive.local.swarm.store,
        ):
            os.kill(actor.pid(), signal.SIGKILL)
        arrive(hive, 8)
        while not hive.agents()[0].summary.positions:
            arrive(hive, 1)
        before = hive.agents(), hive.pheromone.sense("A")
        assert before[1].toxicity == 0.5
    with HiveController(config) as hive:
        assert (hive.agents(), hive.pheromone.sense("A")) == before
        arrive(hive, 24)
        assert_backtest_trades(hive.trades(agent), RULE, market("A"), BIRTH, now, 1000)


def test_a_replay_on_shared_actors_equals_one_in_this_process(cluster):
    founders = [{"strategy": RULE, "markets": list(names)} for names in ("AB", "A", "B")]
    plan = {"founders": founders, "interval_hours": 480, "replace": False}
    with HiveController(HiveConfig(age_cull_days=100, agents_per_actor=2)) as hive:
        hive.store.markets.add_many([market("A"), market("B")])
        here = hive.replay(report=False, **plan)
        assert here.agents[0].trades > 100
        assert hive.replay(report=False, actors=True, **plan) == here


def test_agents_that_trade_at_quotes_share_no_actor_with_the_rest(cluster):
    pool, feed, revisions = AgentActors(25), Feed({"A": market("A").before(BIRTH)}, {}), {}

    start = StartState(RULE, Costs(), BIRTH, None)

    def step(name, at_quotes, origin=start):
        assignment = Assignment(name, "shadow", 1000, {"A": 1.0}, 60, at_quotes=at_quotes, markets=["A"])
        (reply,) = pool.work([StepRequest(assignment, revisions.get(name, 0), origin, feed)])
        revisions[name] = revisions.get(name, 0) + isinstance(reply, Step)
        return reply

    pool.keep(["a", "b", "c"])
    assert all(isinstance(step(name, name == "b"), Step) for name in "abc")
    assert (pids := pool.pids())["a"] == pids["c"] != pids["b"]
    assert step("a", True, None) is None  # it has moved, and asks for its state
    assert (pids := pool.pids())["a"] == pids["b"] != pids["c"]
    assert isinstance(step("c", False, None), Step)
    pool.keep([])


def test_commands(tmp_path):
    def forven(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    rule, settings = tmp_path / "hold.py", tmp_path / "hive.yaml"
    rule.write_text(HOLD)
    settings.write_text("total_capital: 10000")
    with Store() as store:
        store.markets.add(market("A").before(BIRTH))
        agent = forven("spawn", rule, "--market", "A", "--config", settings)["id"]
        clone = forven("spawn", agent, "--capital", 9000)
        assert (clone["source"], clone["capital"]) == ("clone", 1500)  # the earlier settings still hold
        forven("retire", clone["id"])
        store.markets.add(market("A").before(BIRTH + DAY))
    assert forven("tick")["stepped"] == 1
    assert [len(each["summary"]["positions"]) for each in forven("agents")["agents"]] == [1]
    listed = CliRunner().invoke(app, ["agents", "--all"]).stdout.splitlines()
    assert listed[1].split()[:5] == [agent, "A", "paper*~", "monitoring", "long"]
    assert f"{clone['id']} retired: The operator retired it." in listed
    assert forven("retire", agent)["summary"]["trades"] == 1
    assert (forven("agents")["agents"], forven("reset")) == ([], {"cleared": []})
    replayed = forven("replay", "--agent", f"{rule}@A", "--from", iso(BIRTH - 30 * DAY), "--equal-weights")
    assert (replayed["weights"], replayed["look"], replayed["capital"]["A"][-1]) == ("equal", None, 15_000)
    assert Path(replayed["report"]).is_file()
