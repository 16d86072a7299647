"""Fault schedules, crashes and a second process. benchmarks/fault_schedules.py runs the full set."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from decimal import Decimal as D

import pytest
from fault_schedule import crash_at, run_schedule
from local_exchange import ACCOUNTS

from daemon.floor.gateway import journal, netting, orders
from daemon.floor.gateway.convergence import Convergence
from daemon.floor.gateway.records import GatewayError
from daemon.floor.gateway.venue import Venue

CHILD = """
import sys, types
from daemon.floor.gateway.gateway import Gateway
from daemon.floor.gateway.records import Target
from forven_core.config.floor import FloorConfig
from forven_core.store import Store

store = Store(sys.argv[1], types.SimpleNamespace(now=lambda: float(sys.argv[2])))
gateway = Gateway(store, FloorConfig(), "binance")
gateway.set_targets([Target("a", "s", "BTC/USDT:USDT", -1, 110, 100)])
gateway.work()
"""


@pytest.mark.parametrize(
    "seed",
    [
        *range(15),
        pytest.param(687, id="adding to a position that is off the venue's new step"),
        pytest.param(778, id="two liquidations months apart"),
        pytest.param(1154, id="a stop that fires and fills nothing"),
    ],
)
def test_the_books_equal_the_exchanges_after_faults(new_home, seed):
    assert run_schedule(seed, new_home())["orders"]


def test_a_crash_at_any_step_of_an_orders_life_is_survived(new_home):
    step = 0
    while crash_at(step, ACCOUNTS[step % 3], new_home()):
        step += 1
    assert step > 25


def resends(patch):
    place = Venue.place

    def twice(*arguments):
        try:
            return place(*arguments)
        except GatewayError:
            return place(*arguments)

    patch.setattr(Venue, "place", twice)


def trusts_not_found(patch):
    patch.setattr(
        orders.Orders, "_give_up_when_sure", lambda self, book, order: self._finish(book, order, "")
    )


def guesses_missing_trades(patch):
    patch.setattr(orders.Orders, "_doubted_enough", lambda *_: True)


def cancels_stops_first(patch):
    protect = Convergence._protect

    def cancelling_first(self, book):
        self._cancel_stops(book, netting.compare_stops(book)[1])
        protect(self, book)

    patch.setattr(Convergence, "_protect", cancelling_first)


def stops_all_at_the_farthest_price(patch):
    stops = netting.protective_stops
    patch.setattr(
        netting,
        "protective_stops",
        lambda book: [replace(each, price=stops(book)[-1].price) for each in stops(book)],
    )


@pytest.mark.parametrize(
    "flaw",
    [resends, trusts_not_found, guesses_missing_trades, cancels_stops_first, stops_all_at_the_farthest_price],
)
def test_the_schedules_catch_a_flawed_gateway(new_home, monkeypatch, flaw):
    flaw(monkeypatch)
    with pytest.raises(AssertionError, match=r"twice|its stop|outlived|lost|differ|reconciliation"):
        for seed in range(100):
            run_schedule(seed, new_home())


def test_kill_9_with_a_stop_in_flight_and_a_restart_after_15_days(rig, monkeypatch):
    rig.gateway.account()
    arrived, killed = threading.Event(), threading.Event()

    def hold():
        arrived.set()
        killed.wait(60)

    rig.exchange.cue("place", None, hold)
    command = [sys.executable, "-c", CHILD, str(rig.store.home), str(rig.books.time)]
    with subprocess.Popen(command, env=os.environ | rig.environment) as child:
        try:
            assert arrived.wait(60)
            monkeypatch.setattr(journal, "LOCK_SECONDS", 0.05)
            with pytest.raises(GatewayError, match="Another gateway"):
                rig.gateway.flatten_all()
        finally:
            child.kill()
            child.wait()
            killed.set()
    assert child.returncode == -signal.SIGKILL

    rig.exchange.wait(15 * 86_400)
    rig.books.move("BTC", "109.9")
    assert not rig.want("a", -1, 110).waiting
    assert (rig.sent(), rig.held(), rig.resting()) == ([-1], {"a": -1}, [(1, 110)])
    assert len(rig.books.received) == 2
    assert rig.gateway.account().drawdown == D(10) / 100_000  # from the mark set before the kill
    rig.check_books()


def test_a_halt_and_the_high_water_mark_survive_a_restart(rig):
    rig.books.fee_rate = D(0)
    rig.want("a", 250)
    for price in (100, 200, 150):
        rig.books.move("BTC", price)
        rig.gateway.account()
    rig.store.control.halt("A test.", "test")
    rig.store.close()
    assert rig.restart().account().drawdown == D("0.1")
    assert "halted" in rig.want("b", 1).refused[0].reason


def test_two_gateways_on_one_account_send_one_order(rig):
    first, second = rig.gateway, rig.restart()
    second.reconcile()
    first.set_targets([rig.target("a", 1)])
    threads = [threading.Thread(target=each.work) for each in (first, second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (rig.sent(), rig.held()) == ([1], {"a": 1})
