"""The limits, the watchdog and the alerts, and the commands that need no cluster."""

import json
import os
import threading
from decimal import Decimal as D

import pytest
from floor_rig import BUY, until
from loopback import Loopback, Reply
from typer.testing import CliRunner

from daemon.floor import halting
from daemon.floor.account import judge
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import VenueAccount, VenuePosition
from daemon.floor.loops import Loop
from daemon.floor.monitoring import WEBHOOK_VARIABLE, Alerts, Watchdog
from daemon.floor.records import Snapshot
from daemon.floor.status import status
from forven_actors.cli.main import app
from forven_core.clock import SimulatedClock
from forven_core.config import HiveConfig
from forven_core.errors import ConfigError, ForvenError
from forven_core.exchanges.keys import keys_of, without_keys
from forven_core.store import Store

CONFIG = HiveConfig()
NOON = 1_700_049_600


@pytest.fixture
def store(new_home):
    with Store(new_home(), SimulatedClock(NOON)) as opened:
        yield opened


def read(store, growth, positions=(), gaps=()):
    account = VenueAccount(
        D(1000), D(0), D(0), D(growth), max(1 - D(growth), D(0)), list(positions), list(gaps)
    )
    return judge(store, CONFIG.floor, "binance", account)


def test_the_kill_switch_takes_three_readings_in_a_row_even_across_a_restart(store):
    assert [read(store, each).strikes for each in ("1", "0.89", "0.9", "0.901", "0.8")] == [0, 1, 2, 0, 1]
    assert read(store, "1", gaps=["The venue did not answer."]).strikes == 1
    with Store(store.home, store.clock) as restarted:
        read(restarted, "0.8")
        assert restarted.control.halted() is None
        read(restarted, "0.8")
    assert "20.0% below its peak" in store.control.halted().reason


def test_the_days_loss_counts_from_the_last_reading_of_the_day_before(store):
    assert [read(store, each).daily_halt for each in ("1", "0.96")] == [False, False]
    store.clock.time += 86_400
    assert [read(store, each).daily_halt for each in ("0.92", "0.91", "0.99")] == [False, True, True]
    assert (len(store.events.list(kind="floor.daily_halt")), store.control.halted()) == (1, None)


@pytest.mark.parametrize("side", [1, -1])
def test_each_liquidation_band_is_announced_once(store, side):
    bands = []
    for gap in (None, 15, 14, 13, 6, 5, 10):
        position = VenuePosition("BTC", D(side), D(100), gap and D(100 - side * gap))
        bands.append(read(store, "1", [position]).liquidation["BTC"].band)
    assert bands == ["unknown", "safe", "warning", "warning", "critical", "critical", "warning"]
    assert [each.message for each in store.events.list(kind="floor.liquidation")] == [
        "Critical: BTC on binance is 6.0% from liquidation.",
        "Warning: BTC on binance is 14.0% from liquidation.",
    ]


def test_a_loop_that_hangs_is_reported_from_outside(floor, monkeypatch):
    floor.spawn()
    floor.start()
    watchdog, stuck, freed = (
        Watchdog(floor.store, floor.config, Alerts(floor.store)),
        threading.Event(),
        threading.Event(),
    )
    monkeypatch.setattr(floor.coordinator, "advance", lambda: (stuck.set(), freed.wait()))
    floor.exchange.wait(6)
    assert stuck.wait(30)
    floor.exchange.wait(601)
    until(
        lambda: all(
            each.beat == floor.books.time for each in floor.daemon.loops if each.name != "coordinator"
        )
    )
    floor.daemon.publish()
    for _ in range(2):
        watchdog.check()
    freed.set()
    floor.settle()
    watchdog.check()
    (frozen,) = floor.messages("floor.frozen")
    assert ("coordinator has been silent" in frozen, len(floor.messages("floor.recovered"))) == (True, 1)


def test_a_whole_process_that_is_silent_or_gone_is_noticed(store):
    Snapshot(pid=os.getpid(), beats={"pulse": NOON - 601}, freeze_seconds=600).write(store)
    assert status(store, CONFIG).health == "frozen"
    Snapshot(pid=2**30, beats={"pulse": NOON}, freeze_seconds=600).write(store)
    assert status(store, CONFIG).health == "dead"


def test_the_heartbeat_tells_trades_prices_and_funding(floor):
    floor.spawn(stage="shadow")
    floor.start().bar(101, BUY)
    floor.wait(301)
    assert floor.messages("floor.heartbeat")[-1].startswith(
        "Agents: 1. Open trades: 1. Closed: 0. BTC 101, funding +0.0000%"
    )


class Discord:
    now = NOON

    def answer(self, _):
        return Reply("", 204)


def test_alerts_are_sent_once_as_plain_text_and_outlast_an_outage(store, monkeypatch):
    server = Loopback(Discord())
    monkeypatch.setenv(WEBHOOK_VARIABLE, f"{server.url}/api/webhooks/1/secret")
    store.events.add("phase", "Not worth an alert.")
    store.control.halt("@everyone ``` <@1> " + "x" * 5000, "a test")
    server.fail(Reply("", 500), times=1)
    alerts = Alerts(store)
    with pytest.raises(ForvenError, match=r"failed \(500\)") as failure:
        alerts.pass_on()
    assert "secret" not in str(failure.value)
    alerts.pass_on()
    assert len(server.requests) == 1
    for _ in range(2):
        Alerts(store).pass_on()
    server.stop()
    _, sent = server.asked("secret")
    assert sent["allowed_mentions"] == {"parse": []}
    assert sent["content"].startswith("```\nHalted by a test: @everyone ''' <@1> x")
    assert (sent["content"].count("`"), len(sent["content"]) <= 2000) == (6, True)
    monkeypatch.setenv(WEBHOOK_VARIABLE, "not a url")
    with pytest.raises(ConfigError, match=WEBHOOK_VARIABLE):
        Alerts(store)


def test_an_agent_that_cannot_step_is_an_alert(store, monkeypatch):
    server = Loopback(Discord())
    monkeypatch.setenv(WEBHOOK_VARIABLE, f"{server.url}/hook")
    store.events.add("agent_fault", "a: Its bars changed.")
    Alerts(store).pass_on()
    server.stop()
    assert "a: Its bars changed." in server.asked("hook")[0]["content"]


def test_keys_are_told_from_other_variables():
    keys = {"FORVEN_BINANCE_API_KEY": "a", "FORVEN_BINANCE_SPOT_SECRET": "b", "FORVEN_MY_OKX_PASSWORD": "c"}
    others = {"FORVEN_API_KEY": "d", "FORVEN_OPERATOR_KEY": "e", "FORVEN_HOME": "f", "OPENAI_API_KEY": "g"}
    assert without_keys(keys | others) == others
    assert [[*keys_of(name, keys).values()] for name in ("binance", "binance-spot", "my-okx")] == [
        ["a"],
        ["b"],
        ["c"],
    ]


def test_resuming_keeps_a_high_water_mark_that_was_not_passed(rig, monkeypatch):
    for name, value in rig.environment.items():
        monkeypatch.setenv(name, value)
    rig.want("a", 100)
    rig.gateway.account()
    rig.books.move("BTC", 50)
    judge(rig.store, rig.config, "binance", rig.gateway.account())
    assert (halting.halt(rig.store, CONFIG, "A test.", "me").flat, rig.books.coins("BTC")) == (True, 0)
    assert halting.resume(rig.store, CONFIG, True, rig.store.control.halted().id).high_water_reset == []
    assert float(rig.gateway.account().drawdown) == pytest.approx(0.05, abs=0.001)


def test_resuming_lifts_nothing_that_came_after_the_halt_that_was_seen(rig):
    rig.want("a", 200)
    judge(rig.store, rig.config, "binance", rig.gateway.account())
    seen = rig.store.control.halt("A drill.", "me")
    rig.books.move("BTC", 40)
    for _ in range(5):
        judge(rig.store, rig.config, "binance", rig.gateway.account())
    assert [each.source for each in rig.store.control.halted().causes] == ["me", "the kill switch"]
    with pytest.raises(ForvenError, match="below its peak"):
        halting.resume(rig.store, CONFIG, True, seen.id)
    assert rig.gateway.account().drawdown > 0.1

    rig.store.control.resume()
    halting.resume(rig.store, CONFIG, True)
    seen = rig.store.control.halt("A drill.", "me")
    rig.books.move("BTC", 10)
    judge(rig.store, rig.config, "binance", rig.gateway.account())
    assert halting.resume(rig.store, CONFIG, True, seen.id).daily_halts_kept == ["binance"]
    assert halting.resume(rig.store, CONFIG, True).daily_halts_lifted == ["binance"]


def test_the_commands_latch_and_lift_a_halt():
    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    assert json.loads(run("status", "--json"))["halted"] is False
    assert "a [2J[bold]b" in run("halt", "--reason", "a\x1b[2J[bold]b")
    with pytest.raises(ForvenError, match="--confirm"):
        run("resume")
    seen = str(json.loads(run("status", "--json"))["halt"]["id"])
    run("halt", "--reason", "A leaked key.")
    for stale in ([], ["--halt", seen]):
        with pytest.raises(ForvenError, match="A leaked key"):
            run("resume", "--confirm", *stale)
    shown = run("status")
    assert "[bold]b" in shown and "A leaked key." in shown
    assert "lifted" in run(*shown.split("`")[1].split()[1:])
    assert "not halted" in run("status")
    with pytest.raises(ForvenError, match="no agent or strategy 'x'"):
        run("parity", "x")


def test_a_fault_stands_between_tries_and_is_told_again_when_it_returns(store):
    failures = []

    def step():
        if failures:
            raise ForvenError(failures.pop())

    loop, faults = Loop("account", store, 0.01, step), []
    loop.start()
    for seconds, fails in [(0, True), (10, False), (10, True), (100, False), (0, True)]:
        store.clock.time += seconds
        failures.extend(["No reading."] * fails)
        assert loop.round().wait(30) and loop.round().wait(30)
        faults.append(bool(loop.fault))
    loop.stop()
    assert (faults, len(store.events.list(kind="floor.fault"))) == ([True, True, True, False, True], 2)


def test_an_account_dropped_from_the_settings_still_gets_a_gateway(store, monkeypatch):
    from forven_actors.actors.gateways import Gateways

    journal = Journal(store, "mine", CONFIG.floor.account("binance"))
    journal.save_state(journal.state())
    monkeypatch.setenv("FORVEN_MINE_API_KEY", "madeUp")
    assert "mine" in Gateways(store.home, CONFIG.floor).accounts
