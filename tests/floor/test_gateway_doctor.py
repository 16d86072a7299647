"""`forven doctor`, and the same checks before a gateway's first entry."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from decimal import Decimal as D

import pytest
from hyperliquid_format import ACCOUNT, API_WALLET, MASTER

from daemon.floor.gateway.gateway import doctor
from daemon.floor.gateway.records import Target
from forven_core.markets.bars import MemberTerms

FAULTS = {
    "another account's key": (
        "hyperliquid",
        "key",
        lambda rig: rig.exchange.format.roles[API_WALLET].update(data={"user": MASTER}),
    ),
    "an API wallet's address": (
        "hyperliquid",
        "key",
        lambda rig: rig.exchange.format.roles[ACCOUNT].update(role="agent", data={"user": MASTER}),
    ),
    "no such account": ("hyperliquid", "key", lambda rig: rig.exchange.format.roles.pop(ACCOUNT)),
    "hedge mode": ("binance", "position mode", lambda rig: setattr(rig.books, "hedged", True)),
    "a slow clock": ("binance-spot", "clock", lambda rig: setattr(rig.clock, "ahead", -6)),
}


def failures(rig, config):
    found = doctor(rig.store, config, rig.account, rig.environment)
    assert found.passed == all(each.passed for each in found.checks)
    return {each.name: each.detail for each in found.checks if not each.passed}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_the_doctor_fails_refuses_entries(open_rig, fault):
    account, check, spoil = FAULTS[fault]
    rig = open_rig(account)
    assert failures(rig, rig.config) == {}
    spoil(rig)
    ((name, detail),) = failures(rig, rig.config).items()
    assert name == check and detail in rig.want("a", 1).refused[0].reason
    assert rig.books.received == []


def test_a_failing_check_blocks_no_exit_and_ends_when_it_is_mended(rig):
    rig.want("a", 3, 90)
    rig.clock.ahead = 6
    rig.restart()
    assert "NTP" in rig.trade(rig.target("a", 2, 90), rig.target("b", 1)).refused[0].reason
    assert (rig.held(), rig.resting()) == ({"a": 2}, [(-2, 90)])
    assert rig.gateway.flatten_all().flat
    rig.clock.ahead = 0
    for _ in range(12):
        rig.exchange.wait(5)
        rig.gateway.work()
    rig.want("b", 1)
    assert rig.held() == {"b": 1}


@pytest.mark.parametrize("account", ["hyperliquid", "binance", "binance-spot"])
def test_a_fee_above_the_certificates_refuses_entries(open_floor, account):
    floor = open_floor(account)
    strategy_id = floor.roster.get(floor.spawn("long_entry = volume == 7", "live")).strategy_id
    assumed = D(str(floor.store.strategies.get(strategy_id).costs.fee_bps))
    floor.books.stated_fee_rate = assumed / 10_000
    assert failures(floor, floor.config.floor) == {}
    floor.books.stated_fee_rate += D("0.00005")
    detail = failures(floor, floor.config.floor)["fee"]
    assert f"pays {assumed + D('0.5'):g}".removesuffix(".0") in detail and strategy_id in detail
    symbol = {"hyperliquid": "BTC/USDC:USDC", "binance": "BTC/USDT:USDT", "binance-spot": "BTC/USDT"}[account]
    status = floor.gateway(account).trade([Target("a", strategy_id, symbol, 1, 90, 100)])
    assert (status.refused[0].reason, floor.sent()) == (detail, [])


def test_a_fee_above_a_members_own_cost_fails(floor):
    floor.spawn(stage="live")
    floor.store.markets.add(replace(floor.store.markets.load("BTC"), terms=MemberTerms(cost_bps=1)))
    assert "certified at 1 bp" in failures(floor, floor.config.floor)["fee"]


def test_a_ceiling_below_the_smallest_order_fails(floor):
    floor.spawn(stage="live", ceiling=9)
    assert "is worth 10.00" in failures(floor, floor.config.floor)["minimum size"]


def test_the_command_reports_each_check_and_fails_with_them(rig):
    rig.books.time, rig.books.hedged, rig.books.listings["BTC"].isolated = time.time(), True, True
    command = [sys.executable, "-c", "from forven_actors.cli.main import main; main()"]
    ran = subprocess.run(
        [*command, "doctor", "--venue", "binance", "--json"],
        env=os.environ | rig.environment | {"FORVEN_HOME": str(rig.store.home)},
        capture_output=True,
        text=True,
        check=False,
    )
    checks = {each["name"]: each for each in json.loads(ran.stdout)["checks"]}
    assert [*checks] == ["clock", "key", "position mode", "balance", "minimum size", "fee", "margin"]
    assert (ran.returncode, checks["position mode"]["passed"], checks["key"]["passed"]) == (1, False, True)
    assert "fall of 4.5%" in checks["margin"]["detail"]
    assert {request.method for request in rig.exchange.server.requests} == {"GET"}
