"""What a spawn may and may not do to a person's decisions."""

import json
from dataclasses import replace

import pytest
from swarm_cases import HOLD, RULE, UNSTEERED, Bench, market
from typer.testing import CliRunner

from daemon.floor import controls
from forven_actors.cli.main import app
from forven_actors.operations.pipeline import standing
from forven_actors.operations.spawning import spawn
from forven_core import promotion
from forven_core.errors import ForvenError
from swarm.lifecycle.factory import AgentFactory


@pytest.fixture
def bench(forven_home):
    return Bench(forven_home, replace(market("A"), generated=False), **UNSTEERED)


def queued_for_paper(bench):
    bench.store.strategies.move(id := bench.judged(RULE, "A"), "gauntlet", "Ready.")
    return id, promotion.advance(bench.store, id, bench.config, asked=True).approval.id


def granted(bench):
    """A strategy that is live on binance with a ceiling of 700, and its agent."""
    store, agent = bench.store, bench.factory.from_stored(id := bench.judged(RULE, "A"))
    store.strategies.move(id, "shadow", "Ready.")
    request = store.approvals.request("live", id, "Ready.")
    store.approvals.record_approval(request.id, confirmation="GO LIVE", ceiling=700, venue="binance")
    store.strategies.move(id, "live_graduated", "Approved.")
    return id, agent.id


def test_nothing_restarts_real_trading_without_the_words(bench):
    id, agent = granted(bench)
    twin = bench.factory.from_stored(id).id
    bench.coordinator.retire(agent)
    for what in (id, agent, twin, RULE):
        for words in (None, "yes"):
            with pytest.raises(promotion.UnconfirmedError, match=r"real money on binance, up to 700\.00"):
                spawn(bench.store, bench.config, what, ["A"], None, words)
    with pytest.raises(promotion.UnconfirmedError):
        AgentFactory(bench.store, bench.config, by_operator=False).clone(twin)
    bench.store.control.set_mode("auto")
    bench.run(2)
    assert [(each.id, each.stage) for each in bench.roster.agents()] == [(twin, "paper")]
    assert standing(bench.store, id, bench.config).next_command == f"forven spawn {id}"


def test_the_command_asks_and_names_the_venue(bench):
    def run(typed):
        return CliRunner().invoke(app, ["spawn", id, "--json"], input=typed, catch_exceptions=False)

    id, agent = granted(bench)
    bench.coordinator.retire(agent)
    with pytest.raises(promotion.UnconfirmedError):
        run("")
    answer = run("GO LIVE\n")
    made = json.loads(answer.stdout)
    assert ("on binance" in answer.stderr, made["stage"], made["capital"]) == (True, "live_graduated", 700)


def test_a_denial_stands_against_a_spawn_until_a_person_asks_again(bench):
    id, request = queued_for_paper(bench)
    promotion.deny(bench.store, request)
    for what in (id, RULE):
        with pytest.raises(ForvenError, match=f"denied paper trading.*forven promote {id}"):
            spawn(bench.store, bench.config, what, ["A"], None)
    assert (bench.store.strategies.get(id).stage, bench.roster.agents()) == ("gauntlet", [])
    promotion.advance(bench.store, id, bench.config, asked=True)
    assert bench.factory.from_stored(id).certified


@pytest.mark.parametrize("ticks_first", [0, 1])
def test_a_paper_approval_leads_to_one_agent_whoever_is_first(bench, ticks_first):
    id, request = queued_for_paper(bench)
    promotion.approve(bench.store, request, bench.config)
    assert "You need not spawn" in standing(bench.store, id, bench.config).waiting_for[-1]
    bench.run(ticks_first)
    agent = bench.factory.from_stored(id)
    bench.run(2)
    assert [each.id for each in bench.roster.agents()] == [agent.id]
    assert ("no agent was added" in (agent.notice or "")) == bool(ticks_first)
    assert bench.factory.clone(agent.id).id != agent.id


def test_archiving_retires_an_uncertified_agent_too(bench):
    agent, other = bench.spawn(HOLD, "A"), bench.spawn(RULE, "A")
    bench.run(1)
    change = controls.archive(bench.store, bench.config, bench.roster.get(agent).strategy_id)
    assert (change.stage, change.retired, change.remaining) == ("archived", [agent], [])
    assert bench.roster.get(agent).summary.positions == []
    bench.run(1)
    assert [each.id for each in bench.roster.agents()] == [other]
