"""The stops that rest on the venue."""

from decimal import Decimal as D

import pytest

from daemon.floor.gateway.records import Notice


@pytest.mark.parametrize("account", ["hyperliquid", "binance", "binance-spot"])
def test_each_quantity_is_stopped_at_its_own_price(open_rig, account):
    rig = open_rig(account)
    rig.books.fee_rate = D(0)
    rig.trade(rig.target("a", 100, 98), rig.target("b", 1, 60))
    assert rig.resting() == [(-100, 98), (-1, 60)]
    rig.books.move("BTC", 97)
    rig.gateway.work()
    assert (rig.held(), rig.resting(), rig.sent()) == ({"b": 1}, [(-1, 60)], [101])
    rig.check_books()


def test_a_new_stop_rests_before_the_old_is_cancelled(perpetual):
    seen = []
    perpetual.want("a", 2, 90)
    perpetual.exchange.cue("place", "disconnect")
    perpetual.exchange.cue("cancel", lambda: seen.append(perpetual.resting()))
    assert perpetual.want("a", 2, 95).waiting and perpetual.resting() == [(-2, 90)]
    perpetual.settle()
    assert (seen, perpetual.resting()) == ([[(-2, 95), (-2, 90)]], [(-2, 95)])


def test_the_closest_stops_are_joined_where_the_venue_allows_too_few(spot):
    spot.books.fee_rate, spot.books.listings["BTC"].max_stops = D(0), 2
    spot.trade(spot.target("a", 1, 98), spot.target("b", 2, 97), spot.target("c", 4, 60))
    assert spot.resting() == [(-3, 97), (-4, 60)]


def test_a_position_whose_stop_the_venue_keeps_refusing_is_closed(perpetual):
    perpetual.books.listings["BTC"].max_stops = 0
    perpetual.want("a", 1, 90)
    status = perpetual.settle(step_seconds=2)
    assert (perpetual.sent(), status.closed[0].reason) == ([1, -1], "the venue refuses its stop")


def test_stops_cover_the_net_from_the_nearest_price_on(perpetual):
    perpetual.trade(
        perpetual.target("a", 2, 95), perpetual.target("b", 2, 90), perpetual.target("c", -1, 110)
    )
    assert perpetual.resting() == [(-2, 95), (-1, 90)]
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
    rig.settle(step_seconds=30)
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


def test_a_stop_past_the_venues_largest_order_is_split(rig):
    rig.books.move("BTC", 10)
    rig.want("a", 502, 9)
    assert rig.resting() == [(-251, 9)] * 2


@pytest.mark.parametrize("account", ["hyperliquid", "binance", "binance-spot"])
def test_the_stop_stays_while_an_agent_that_it_does_not_cover_exits(open_rig, account):
    rig, seen = open_rig(account), []
    rig.books.fee_rate = D(0)
    rig.trade(rig.target("a", 1, 95), rig.target("b", 2))
    rig.exchange.cue("place", lambda: seen.append(rig.resting()))
    rig.want("b", 0)
    assert (seen, rig.held(), rig.resting()) == ([[(-1, 95)]], {"a": 1}, [(-1, 95)])
    rig.check_books()
