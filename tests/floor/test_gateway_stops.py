"""The stop that rests on the venue."""

from decimal import Decimal as D

import pytest

from daemon.floor.gateway.records import Notice


def test_one_stop_covers_the_net_at_the_farthest_price(perpetual):
    perpetual.trade(
        perpetual.target("a", 2, 95), perpetual.target("b", 2, 90), perpetual.target("c", -1, 110)
    )
    assert perpetual.resting() == [(-3, 90)]
    perpetual.want("b", 0)
    assert perpetual.resting() == [(-1, 95)]
    perpetual.want("a", 0)
    assert perpetual.resting() == [(1, 110)]
    perpetual.check_books()


def test_a_fired_stop_is_reported_and_a_stale_target_does_not_reopen(perpetual):
    perpetual.trade(perpetual.target("a", 1, 95), perpetual.target("b", 2, 90))
    perpetual.books.move("BTC", 89)
    perpetual.books.move("BTC", 100)
    perpetual.want("a", 2, 95)
    status = perpetual.restart().set_targets([perpetual.target("b", 2, 90)])
    assert status.closed == [Notice(agent, perpetual.symbol(), "stop") for agent in "ab"]
    perpetual.settle()
    assert (perpetual.sent(), perpetual.held()) == ([3], {})
    assert [(fill.kind, fill.price) for fill in perpetual.gateway.fills("b")] == [
        ("order", 100),
        ("stop", 89),
    ]
    assert perpetual.store.events.list(kind="gateway.stop")

    perpetual.want("a", 0)
    perpetual.want("a", 1, 95)
    assert perpetual.held() == {"a": 1}
    perpetual.check_books()


@pytest.mark.parametrize("account", ["hyperliquid", "binance", "binance-spot"])
@pytest.mark.parametrize("bystander", [0, 5])
def test_the_stop_and_an_exit_never_both_close_a_quantity(open_rig, account, bystander):
    rig = open_rig(account)
    rig.books.fee_rate = D(0)
    rig.trade(rig.target("a", 1, 99), rig.target("b", bystander))
    for topic in ("cancel", "place"):  # it fires just ahead of whichever request comes first
        rig.exchange.cue(topic, lambda: rig.books.move("BTC", 98))
    rig.want("a", 0)
    rig.settle()
    assert rig.books.coins("BTC") == bystander
    assert sum(trade.size for trade in rig.books.trades if trade.size < 0) == -1
    assert [fill.kind for fill in rig.gateway.fills("a")] == ["order", "stop"]
    rig.check_books()


def test_a_spot_stop_is_cancelled_to_free_the_coins_for_an_exit(spot):
    spot.want("a", 1, 95)
    assert spot.resting() == [(D("-0.99"), 95)]
    spot.want("a", 0)
    assert (spot.sent(), spot.resting()) == ([1, D("-0.99")], [])


@pytest.mark.parametrize("account", ["hyperliquid", "binance", "binance-spot"])
def test_a_stop_that_the_price_has_passed_closes_its_agents(open_rig, account):
    rig = open_rig(account)
    rig.books.fee_rate = D(0)
    rig.exchange.cue("place", None, lambda: rig.books.move("BTC", 94))
    status = rig.want("a", 1, 95)
    assert (rig.sent(), [each.reason for each in status.closed]) == ([1, -1], ["stop"])


def test_a_stop_cancelled_by_hand_is_put_back(rig):
    rig.want("a", 1, 95)
    rig.books.cancel(*rig.books.stops("BTC"))
    rig.settle()
    assert rig.resting() == [(-1, 95)]


def test_a_stop_that_fired_before_the_oldest_listed_trade_is_booked_as_an_estimate(perpetual):
    perpetual.want("a", -1, 105)
    perpetual.want("a", -1, 106)
    perpetual.books.move("BTC", 106)
    perpetual.exchange.wait(15 * 86_400)
    perpetual.restart()
    perpetual.settle()
    last = perpetual.gateway.fills("a")[-1]
    assert (last.kind, last.quantity, last.price, last.estimated) == ("stop", 1, 106, True)
    assert perpetual.gateway.reconcile().agreed


def test_an_entry_is_refused_if_the_shared_stop_could_not_cover_it(open_rig):
    rig = open_rig("binance")  # whose largest market order is 500
    rig.approve("t", 50_000)
    rig.want("a", 300, 95)
    status = rig.want("b", 300, 90, strategy_id="t")
    assert (rig.held(), rig.resting()) == ({"a": 300}, [(-300, 95)])
    assert "largest" in status.refused[0].reason
    rig.want("b", 200, 90, strategy_id="t")
    assert rig.resting() == [(-500, 90)]


@pytest.mark.parametrize("account", ["hyperliquid", "binance", "binance-spot"])
def test_the_stop_stays_while_an_agent_that_it_does_not_cover_exits(open_rig, account):
    rig, seen = open_rig(account), []
    rig.books.fee_rate = D(0)
    rig.trade(rig.target("a", 1, 95), rig.target("b", 2))
    rig.exchange.cue("place", lambda: seen.append(rig.resting()))
    rig.want("b", 0)
    assert (seen, rig.held(), rig.resting()) == ([[(-1, 95)]], {"a": 1}, [(-1, 95)])
    rig.check_books()
