"""Archiving, revoking and changing a ceiling, as the venue sees them."""

import json
import time

import pytest
from floor_rig import BUY, RULE, SELL, SHORT, certified, promote
from local_exchange import ACCOUNTS
from typer.testing import CliRunner

from daemon.floor import controls
from daemon.floor.gateway.records import Target
from forven_actors import HiveController
from forven_actors.cli.main import app
from forven_core import promotion
from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.markets.generated import noise_market
from forven_core.store.books import Books


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(controls, "_PAUSE_SECONDS", 0.1)


def holding(floor, signal=BUY):
    """A live agent with about 100 coins at 100, and its strategy."""
    agent = floor.spawn(stage="live")
    floor.start().bar(100, signal)
    assert abs(floor.at_venue()) > 99
    return agent, floor.roster.get(agent).strategy_id


def give_keys(rig, monkeypatch):
    for name, value in rig.environment.items():
        monkeypatch.setenv(name, value)


def stopped(rig):
    """The quantity that resting stops would close."""
    return -float(sum(stop.size for stop in rig.books.stops("BTC")))


def test_a_running_floor_closes_a_revoked_strategy_which_needs_a_new_grant(floor):
    agent, strategy = holding(floor)
    floor.store.control.set_mode("auto")
    change = controls.revoke(floor.store, floor.config, strategy, "Odd fills.")
    floor.wait(2)
    assert (change.stage, change.ceiling, floor.at_venue(), stopped(floor)) == ("shadow", None, 0, 0)
    waits = promotion.advance(floor.store, strategy, floor.config).waiting_for
    assert "was revoked" in waits[0]
    for volume in (SELL, BUY):
        floor.bar(100, volume)
    assert (floor.roster.get(agent).stage, floor.held(agent) > 0, floor.at_venue()) == ("shadow", True, 0)
    assert [each["chapter"] for each in Books(floor.store).trades(agent)] == ["live_graduated"]

    promote(floor.store, floor.config, strategy, "binance", ceiling=2010)
    for volume in (SELL, BUY):
        floor.bar(100, volume)
    assert floor.at_venue() == 19.99


@pytest.mark.parametrize("signal", [BUY, SHORT])
def test_a_running_floor_cuts_to_a_lower_ceiling_and_the_agent_trades_on(floor, signal):
    agent, strategy = holding(floor, signal)
    controls.set_ceiling(floor.store, floor.config, strategy, 4000)
    floor.wait(2)
    floor.bar(100)
    cut = floor.at_venue()
    assert 39.5 < cut * (1 if signal == BUY else -1) <= 40
    assert (floor.held(agent), stopped(floor)) == (pytest.approx(cut, abs=0.011), cut)
    floor.bar(110)  # a gain that carries it past the ceiling is the strategy's own
    assert (floor.at_venue(), floor.roster.get(agent).capital) == (cut, 4000)
    floor.bar(110, SHORT if signal == BUY else BUY)
    assert floor.at_venue() * cut < 0
    assert 3000 < abs(floor.at_venue()) * 110 <= 4000
    assert floor.messages("floor.fault") == []


@pytest.mark.parametrize("account", ACCOUNTS)
def test_with_no_floor_the_keys_suffice_and_other_strategies_are_left_alone(open_rig, account, monkeypatch):
    rig = open_rig(account)
    give_keys(rig, monkeypatch)
    rig.store.markets.add(noise_market("BTC", 1, years=1, bar_seconds=86_400))
    rig.approve(strategy := certified(rig.store, HiveConfig(), RULE), 50_000)
    rig.want("other", 10, stop=80)
    rig.gateway.trade([Target("agent", strategy, rig.target("agent", 1).symbol, 100, 80, 100)])
    others = float(rig.gateway.status().position("other", rig.target("other", 1).symbol))
    rig.books.move("BTC", 200)

    assert controls.set_ceiling(rig.store, HiveConfig(), strategy, 4000).remaining == []
    held = float(rig.books.coins("BTC"))
    assert (19.8 < held - others <= 20, stopped(rig)) == (True, pytest.approx(held, abs=0.02))
    assert controls.archive(rig.store, HiveConfig(), strategy).remaining == []
    assert [float(rig.books.coins("BTC")), stopped(rig)] == pytest.approx([others] * 2, abs=0.02)


def test_a_cut_made_while_the_floor_is_down_is_not_bought_back(floor, monkeypatch):
    agent, strategy = holding(floor)
    floor.stop()
    give_keys(floor, monkeypatch)
    controls.set_ceiling(floor.store, floor.config, strategy, 4000)
    cut, sent = floor.at_venue(), floor.sent()
    floor.start().bar(100, BUY)
    assert (floor.sent(), floor.held(agent), 39.5 < cut <= 40) == (sent, pytest.approx(cut), True)


def test_with_no_keys_and_no_floor_it_says_so_and_the_next_floor_cuts(floor):
    _, strategy = holding(floor)
    floor.stop()
    (left,) = controls.set_ceiling(floor.store, floor.config, strategy, 4000).remaining
    assert ("API_KEY" in left, stopped(floor), floor.at_venue() > 99) == (True, floor.at_venue(), True)
    floor.start().wait(2)
    assert 39.5 < floor.at_venue() == stopped(floor) <= 40


def test_the_stop_rests_until_the_venue_takes_the_exit(floor, monkeypatch):
    agent, strategy = holding(floor)
    floor.stop()
    give_keys(floor, monkeypatch)
    floor.exchange.cue("place", *["429"] * 9)
    change = controls.archive(floor.store, floor.config, strategy)
    assert (len(change.remaining), change.retired) == (1, [agent])
    assert stopped(floor) == floor.at_venue() > 99
    floor.exchange.forget_cues()
    for _ in range(6):  # an order whose fate is unknown is given up only after some time
        floor.exchange.wait(60)
        change = controls.archive(floor.store, floor.config, strategy)
    assert (change.remaining, floor.at_venue(), stopped(floor)) == ([], 0, 0)


def test_a_ceiling_too_low_to_trade_closes_the_position(floor):
    agent, strategy = holding(floor)
    controls.set_ceiling(floor.store, floor.config, strategy, 2)
    floor.wait(2)
    assert (floor.at_venue(), floor.held(agent), stopped(floor)) == (0, 0, 0)


def test_raising_a_ceiling_takes_the_words_and_no_halt(floor):
    agent = floor.spawn(stage="live", ceiling=2010)
    strategy = floor.roster.get(agent).strategy_id
    floor.start().bar()
    for wrong in (0, -1, float("nan"), float("inf"), True, "5"):
        with pytest.raises(ForvenError, match="give an amount above 0"):
            controls.set_ceiling(floor.store, floor.config, strategy, wrong, "GO LIVE")
    for words in (None, "go live"):
        with pytest.raises(promotion.UnconfirmedError, match=r"on binance, with at most 4,020\.00"):
            controls.set_ceiling(floor.store, floor.config, strategy, 4020, words)
    floor.store.control.halt("A test.", "me")
    with pytest.raises(ForvenError, match="halted"):
        controls.set_ceiling(floor.store, floor.config, strategy, 4020, "GO LIVE")
    assert controls.set_ceiling(floor.store, floor.config, strategy, 1000).ceiling == 1000
    floor.store.control.resume()
    controls.set_ceiling(floor.store, floor.config, strategy, 4020, "GO LIVE")
    for volume in (1, BUY):
        floor.bar(100, volume)
    assert floor.at_venue() == 39.99


def test_the_commands_and_python(floor, monkeypatch):
    def run(*arguments, typed=None):
        return CliRunner().invoke(app, arguments, input=typed, catch_exceptions=False)

    agent, strategy = holding(floor)
    floor.stop()
    monkeypatch.setenv("FORVEN_HOME", str(floor.store.home))
    with pytest.raises(ForvenError, match="not all is closed or cut"):
        run("ceiling", strategy, "5000")
    give_keys(floor, monkeypatch)
    floor.books.time = time.time() - 1  # The command signs its orders by the real clock.
    assert "at most 5,000.00 on binance" in run("ceiling", strategy, "5000").stdout
    assert 49 < floor.at_venue() <= 50
    raised = run("ceiling", strategy, "6000", "--json", typed="GO LIVE\n")
    assert ("real money on binance" in raised.stderr, json.loads(raised.stdout)["ceiling"]) == (True, 6000)
    with HiveController() as hive:
        assert (hive.set_ceiling(strategy, 1000).ceiling, 9 < floor.at_venue() <= 10) == (1000, True)
        assert (hive.revoke(strategy).stage, floor.at_venue()) == ("shadow", 0)
    assert "has no live grant" in run("revoke", strategy).stdout
    with pytest.raises(ForvenError, match="has no live grant"):
        run("ceiling", strategy, "7000", "--confirm", "GO LIVE")
    assert f"Retired: {agent}" in run("archive", strategy, "--reason", "Done with it.").stdout
    assert "Done with it" in run("why", strategy).stdout
