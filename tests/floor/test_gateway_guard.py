"""What the gateway refuses, and what it keeps secret."""

import logging
import os
import pickle
import traceback
from decimal import Decimal as D
from unittest import mock

import pytest
from gateway_rig import KEYS
from local_exchange import Reply

from daemon.floor.gateway.client import Client
from daemon.floor.gateway.gateway import Gateway
from daemon.floor.gateway.records import HOUSE, GatewayError, Target
from forven_core.config.floor import AccountConfig, FloorConfig
from forven_core.errors import ConfigError, ForvenError

BARS = {
    "halted": lambda rig: rig.store.control.halt("A test.", "test"),
    "blocked": lambda rig: rig.gateway.block_entries("feed", "Prices are stale."),
    "not approved": lambda rig: rig.store.approvals.withdraw("s", "Archived."),
}


@pytest.mark.parametrize("word", BARS)
def test_entries_are_refused_and_reductions_go(rig, word):
    rig.want("a", 3)
    BARS[word](rig)
    rig.restart()
    assert word in rig.want("a", 4).refused[0].reason
    assert not rig.want("a", 2).refused
    assert word in rig.want("a", -2).refused[0].reason
    rig.trade(rig.target("b", 1), rig.target("c", -1))
    assert (rig.sent(), rig.held()) == ([3, -1, -2], {})


@pytest.mark.parametrize("word", BARS)
def test_a_bar_raised_after_the_target_still_stops_the_order(rig, word):
    assert not rig.gateway.set_targets([rig.target("a", 1)]).refused
    BARS[word](rig)
    assert word in rig.gateway.work().refused[0].reason
    assert rig.sent() == []


def test_a_grant_is_for_one_venue(rig):
    rig.approve("t", 1000, venue="binance-test")
    assert "not approved for binance" in rig.want("a", 1, strategy_id="t").refused[0].reason


def test_a_ceiling_spans_a_strategys_agents_symbols_and_sides(rig):
    rig.approve("t", 500)
    rig.trade(rig.target("a", 3, strategy_id="t"), rig.target("b", -3, strategy_id="t"))
    assert rig.held() == {"a": 3}
    rig.want("c", "2.01", coin="ETH", strategy_id="t")
    assert rig.held("ETH") == {}
    rig.want("c", 2, coin="ETH", strategy_id="t")
    assert rig.held("ETH") == {"c": 2}


def test_a_wrong_price_does_not_slip_past_the_ceiling(perpetual):
    perpetual.approve("t", 500)
    status = perpetual.trade(Target("a", "t", perpetual.symbol(), -100, None, 1))
    assert "would hold 10,000.00" in status.refused[0].reason
    assert perpetual.sent() == []


def test_a_bad_target_is_refused_alone(rig):
    rig.books.listings["ETH"].inverse = True
    odd = [Target("b", "s", symbol, 1, None, 100) for symbol in ("ETH/USDT:ETH", "BTC/USDT:USD")]
    status = rig.gateway.set_targets(
        [*odd, rig.target("c", 1, 101), rig.target("d", "0.001"), rig.target("a", 1)]
    )
    words = ["inverse", "Did you mean 'BTC/USDT:USDT'", "past the stop", "below the step"]
    assert all(word in each.reason for word, each in zip(words, status.refused, strict=True))
    rig.gateway.work()
    assert rig.held() == {"a": 1}


def test_spot_cannot_be_sold_short(spot):
    assert "short" in spot.want("a", -1).refused[0].reason


@pytest.mark.parametrize(
    "change", [{"quantity": float("nan")}, {"quantity": "inf"}, {"price": 0}, {"stop": -1}, {"agent": HOUSE}]
)
def test_a_target_checks_its_fields(change):
    fields = {"agent": "a", "strategy_id": "s", "symbol": "X", "quantity": 0.1, "stop": None, "price": 1}
    assert pickle.loads(pickle.dumps(Target(**fields))).quantity == D("0.1")
    with pytest.raises(ForvenError, match=next(iter(change))):
        Target(**fields | change)


def test_keys_stay_in(perpetual, caplog):
    caplog.set_level(logging.DEBUG)
    names = ("API_KEY", "SECRET") if perpetual.account == "binance" else ("PRIVATE_KEY", "WALLET_ADDRESS")
    keys = [KEYS[name] for name in names]
    gateway, echo = perpetual.gateway, " ".join(keys)
    shown = [perpetual.want("a", 1, 90)]
    for topic in ("place", "look_up", "positions", "quote"):
        perpetual.exchange.cue(
            topic, Reply({"code": -2014, "msg": echo, "status": "err", "response": echo}, 401)
        )
    shown += [perpetual.want("a", 0), gateway.account(), gateway.reconcile(), gateway, vars(gateway)]
    perpetual.exchange.cue(
        "quote", Reply({"code": -2014, "msg": echo, "status": "err", "response": echo}, 401)
    )
    with pytest.raises(GatewayError, match="hidden") as caught:
        gateway._venue.price(perpetual.symbol())
    assert caught.value.__context__ is None
    for holder in (gateway, gateway._venue, gateway._venue.client):
        with pytest.raises(TypeError, match="holds keys"):
            pickle.dumps(holder)
    files = b"".join(path.read_bytes() for path in perpetual.store.home.glob("*.*")).decode("latin-1")
    text = repr(shown) + caplog.text + "".join(traceback.format_exception(caught.value)) + files
    assert "[hidden]" in repr(shown)
    assert not [key for key in keys if key.removeprefix("0x") in text]


def test_hyperliquid_is_the_default_and_signs_nothing_but_orders(open_rig):
    rig = open_rig(FloorConfig().live_venue)
    rig.want("a", 1)
    actions = [each.params["action"] for each in rig.exchange.server.requests if "action" in each.params]
    assert [(action["type"], "builder" in action) for action in actions] == [("order", False)]


def test_keys_come_only_from_the_environment(rig):
    with pytest.raises(ConfigError, match="FORVEN_BINANCE_SPOT_API_KEY and FORVEN_BINANCE_SPOT_SECRET"):
        Gateway(rig.store, rig.config, "binance-spot")
    with pytest.raises(ValueError, match="Extra inputs"):
        AccountConfig(exchange="binance", secret="x")


@pytest.mark.parametrize(
    ("name", "api", "host"),
    [
        ("hyperliquid-test", "private", "hyperliquid-testnet"),
        ("binance-test", "fapiPrivate", "demo-fapi"),
        ("binance-spot-test", "private", "demo-api"),
    ],
)
def test_the_test_network_switch_moves_the_urls(rig, monkeypatch, name, api, host):
    monkeypatch.delenv("FORVEN_EXCHANGE_URL", raising=False)
    for field, value in KEYS.items():
        monkeypatch.setenv(f"FORVEN_{name.upper().replace('-', '_')}_{field}", value)
    assert host in Client(name, FloorConfig().account(name), rig.books, os.environ).exchange.urls["api"][api]


def test_books_cannot_move_to_another_network(rig):
    config = FloorConfig(accounts={"binance": AccountConfig(exchange="binance", test_network=True)})
    with mock.patch.dict(os.environ, rig.environment), pytest.raises(ConfigError, match="new name"):
        Gateway(rig.store, config, "binance")


def test_an_account_can_be_added_by_config(open_rig):
    rig = open_rig("second", FloorConfig(accounts={"second": AccountConfig(exchange="binanceusdm")}))
    rig.want("a", 1, 90)
    assert (rig.held(), rig.resting()) == ({"a": 1}, [(-1, 90)])
