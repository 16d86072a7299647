"""An order's life, its size and its fees. Expected figures are worked by hand."""

from decimal import Decimal as D

import pytest
from exchange_books import Partial
from local_exchange import Reply

from daemon.floor.gateway.records import HOUSE


def test_a_lost_reply_and_an_early_not_found_give_one_order(perpetual):
    perpetual.exchange.cue("place", "lost_reply")
    perpetual.exchange.cue("look_up", "not_found")
    assert "unknown" in perpetual.want("a", 1).waiting[perpetual.symbol()]
    perpetual.want("a", 1)
    assert (perpetual.sent(), perpetual.held()) == ([1], {"a": 1})
    perpetual.check_books()


def test_an_order_that_arrives_late_is_waited_for(perpetual):
    perpetual.exchange.cue("place", "late")
    for _ in range(10):
        perpetual.want("a", 1)
    perpetual.settle()
    assert (perpetual.sent(), perpetual.held()) == ([1], {"a": 1})


def test_an_order_is_replaced_only_after_the_venue_would_discard_it(perpetual):
    perpetual.exchange.cue("place", "late")
    perpetual.want("a", 1)
    perpetual.exchange.wait(11)
    assert perpetual.gateway.work().waiting and perpetual.sent() == []
    perpetual.settle()
    assert (perpetual.sent(), perpetual.held()) == ([1], {"a": 1})


def test_an_order_long_denied_is_not_replaced_while_a_trade_is_unexplained(rig):
    rig.exchange.cue("place", "lost_reply")
    rig.exchange.cue("look_up", *["not_found"] * 9)
    rig.want("a", 1)
    rig.settle()
    assert (rig.sent(), rig.held()) == ([1], {"a": 1})


def test_what_fills_during_a_cancel_is_not_sent_again_and_a_repeated_fill_counts_once(perpetual):
    perpetual.want("a", 10)
    perpetual.books.partials.append(Partial(D("0.4"), on_cancel=D("0.1")))
    perpetual.exchange.cue("trades", "duplicates")
    perpetual.want("a", 0)
    assert (perpetual.sent(), perpetual.held()) == ([10, -10, -5], {})
    assert [fill.quantity for fill in perpetual.gateway.fills("a")] == [10, -5, -5]
    perpetual.check_books()


def test_a_partial_fill_that_looks_whole_is_topped_up(perpetual):
    perpetual.books.partials.append(Partial(D("0.4")))
    perpetual.want("a", 1)
    assert (perpetual.sent(), perpetual.held()) == ([1, D("0.6")], {"a": 1})


def test_a_fee_in_the_coin_leaves_dust_on_the_books(spot):
    spot.want("a", 1)
    assert spot.want("a", 1).position("a", spot.symbol()) == D("0.999")
    spot.books.move("BTC", 110)
    spot.want("a", 0)
    assert (spot.sent(), spot.held()) == ([1, D("-0.99")], {HOUSE: D("0.009")})
    buy, sell, dust = spot.gateway.fills("a")
    assert (buy.cash, buy.fee, sell.cash, dust.kind) == (-100, D("0.1"), D("108.7911"), "dust")
    spot.check_books()


def test_coins_taken_as_a_fee_are_not_bought_again(spot):
    spot.want("a", 400)
    assert not spot.want("a", 400).refused
    assert (spot.sent(), spot.held()) == ([400], {"a": D("399.6")})


@pytest.mark.parametrize(("quantity", "sent"), [("0.102", []), ("0.106", []), ("0.107", [D("0.107")])])
def test_an_entry_that_could_not_be_stopped_out_is_refused(spot, quantity, sent):
    spot.books.listings["BTC"].step = D("0.001")
    status = spot.want("a", quantity, stop=95)
    assert spot.sent() == sent
    assert sent or "could not be closed at 95" in status.refused[0].reason


def test_coins_become_whole_contracts_and_the_ceiling_sees_the_rounded_order(rig):
    rig.books.listings["BTC"].contract_size, rig.books.listings["BTC"].step = D(10), D(1)
    rig.approve("t", 12_000)
    assert "ceiling" in rig.want("a", 130, strategy_id="t").refused[0].reason
    assert not rig.want("a", 129, strategy_id="t").refused
    assert (rig.sent(), rig.held()) == ([12], {"a": 120})
    assert rig.gateway.reconcile().agreed


def test_sizes_are_floored_where_ccxt_would_round_up(perpetual):
    perpetual.want("a", -0.299)
    assert perpetual.sent() == [D("-0.29")]


def test_an_order_past_the_venues_maximum_is_split(rig):
    rig.books.move("BTC", 10)
    rig.want("a", 700)
    assert rig.sent() == [500, 200]


def test_an_entry_does_not_fill_far_from_its_price_and_is_dropped_in_time(perpetual):
    perpetual.exchange.cue("place", lambda: perpetual.books.move("BTC", 101))
    perpetual.want("a", 1)
    assert perpetual.held() == {}
    perpetual.exchange.wait(61)
    assert "not filled within 60 seconds" in perpetual.gateway.work().refused[0].reason
    assert perpetual.sent() == [1]


def test_a_429_holds_back_entries_and_reads_but_no_exit(perpetual):
    perpetual.trade(perpetual.target("a", 1, 90), perpetual.target("b", 2, 80))
    perpetual.exchange.cue("positions", "429")
    perpetual.gateway.work()
    asked = len(perpetual.exchange.server.requests)
    assert "limiting" in perpetual.want("c", 1, coin="ETH").waiting[perpetual.symbol("ETH")]
    assert len(perpetual.exchange.server.requests) == asked
    perpetual.want("a", 0)
    assert (perpetual.held(), perpetual.resting()) == ({"b": 2}, [(-2, 80)])
    perpetual.settle()
    assert perpetual.held("ETH") == {"c": 1}


def test_an_exit_that_meets_a_429_goes_a_second_later(perpetual):
    perpetual.want("a", 1, 90)
    perpetual.exchange.cue("place", "429")
    perpetual.want("a", 0)
    assert perpetual.resting() == [(-1, 90)]
    perpetual.exchange.wait(1)
    perpetual.gateway.work()
    assert (perpetual.held(), perpetual.resting()) == ({}, [])


def test_nothing_is_sent_during_a_ban(rig):
    rig.want("a", 1)
    rig.exchange.cue("positions", Reply({"code": -1003, "msg": "IP banned."}, 418, {"Retry-After": "120"}))
    rig.gateway.work()
    asked = len(rig.exchange.server.requests)
    assert "limiting" in rig.want("a", 0).waiting[rig.symbol()]
    assert len(rig.exchange.server.requests) == asked
    rig.settle(step_seconds=60)
    assert rig.held() == {}


def test_opposite_changes_cross_and_only_the_net_is_traded(perpetual):
    status = perpetual.trade(perpetual.target("a", 3), perpetual.target("b", -1))
    assert (perpetual.sent(), perpetual.held()) == ([2], {"a": 3, "b": -1})
    money = {each.agent: (each.cash, each.fees) for each in status.holdings}
    assert (money["a"], money["b"]) == ((D("-300.2"), D("0.2")), (100, 0))
    perpetual.check_books()


def test_reduce_only_follows_the_net_and_not_the_agent(perpetual):
    for agent, quantity in [("a", 3), ("b", -1), ("b", 0), ("a", -2)]:
        perpetual.want(agent, quantity)
    sent = [(order.size, order.reduce_only) for order in perpetual.books.received]
    assert sent == [(3, False), (-1, True), (1, False), (-3, True), (-2, False)]


def test_agents_in_one_order_share_its_fee_by_quantity(rig):
    status = rig.trade(rig.target("a", 1), rig.target("b", 3))
    assert {each.agent: each.fees for each in status.holdings} == {HOUSE: 0, "a": D("0.1"), "b": D("0.3")}
    assert rig.sent() == [4]


def test_an_exit_too_small_to_send_goes_to_the_house_and_out_with_the_next(rig):
    rig.want("a", 1)
    rig.want("a", "0.95")
    assert rig.held() == {"a": D("0.95"), HOUSE: D("0.05")}
    rig.want("a", 0)
    assert (rig.sent(), rig.held()) == ([1, -1], {})


def test_an_entry_that_the_venue_refuses_does_not_hold_an_exit_back(rig):
    rig.trade(rig.target("a", -1), rig.target("c", 3))
    rig.books.largest_position = 10
    rig.trade(rig.target("a", 0), rig.target("b", 50))
    assert "InsufficientFunds" in rig.gateway.work().waiting[rig.symbol()]
    assert (rig.sent(), rig.held()) == ([2, 1, 50], {"c": 3})
    rig.check_books()


@pytest.mark.parametrize(
    ("short", "held"), [("0", {"c": 3}), ("-0.95", {"a": -1, "c": 3})], ids=["exit", "dust"]
)
def test_an_entry_beside_an_exit_keeps_its_price_limit(perpetual, short, held):
    perpetual.trade(perpetual.target("a", -1), perpetual.target("c", 3))
    targets = perpetual.target("a", short), perpetual.target("b", 5)
    perpetual.gateway.set_targets(targets)
    perpetual.exchange.cue("place", lambda: perpetual.books.move("BTC", 101))
    perpetual.gateway.work()
    assert (perpetual.held(), perpetual.books.received[-1].limit) == (held, D("100.5"))
    perpetual.check_books()
