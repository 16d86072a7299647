"""Reconciliation, funding, equity and flattening."""

from decimal import Decimal as D

import pytest
from exchange_books import Partial
from local_exchange import Reply

from daemon.floor.gateway.records import VenuePosition


def test_a_mismatch_blocks_entries_until_it_is_gone(perpetual):
    perpetual.want("a", 2)
    perpetual.books.trade_by_hand("BTC", 1)
    assert (
        "The books hold 2 BTC"
        in perpetual.restart().set_targets([perpetual.target("b", 1)]).refused[0].reason
    )
    assert perpetual.gateway.reconcile().mismatches == {perpetual.symbol(): (2, 3)}
    perpetual.want("a", 1)
    perpetual.books.trade_by_hand("BTC", -1)
    assert perpetual.gateway.reconcile().agreed
    perpetual.want("b", 1)
    assert perpetual.held() == {"a": 1, "b": 1}


def test_empty_reads_never_close_the_books(perpetual):
    perpetual.want("a", 2, 90)
    perpetual.exchange.cue("positions", "empty")
    assert perpetual.gateway.reconcile().agreed
    perpetual.exchange.cue("positions", *["empty"] * 4)
    assert not perpetual.gateway.reconcile(adopt=True).agreed
    assert (perpetual.held(), perpetual.resting()) == ({"a": 2}, [(-2, 90)])


def test_a_position_that_stays_gone_can_be_adopted(perpetual):
    perpetual.want("a", 2, 90)
    perpetual.books.trade_by_hand("BTC", -2)
    perpetual.exchange.wait(15 * 86_400)  # so that the venue no longer lists the trade
    assert not perpetual.gateway.reconcile().agreed
    perpetual.exchange.wait(20)
    assert perpetual.gateway.reconcile(adopt=True).agreed
    assert [each.reason for each in perpetual.want("a", 2, 90).closed] == ["adopted"]
    assert (perpetual.books.coins("BTC"), perpetual.resting()) == (0, [])


def test_a_symbol_that_the_hive_does_not_trade_is_left_alone(perpetual):
    perpetual.books.trade_by_hand("ETH", -4)
    assert not perpetual.want("a", 2, 90).refused and perpetual.gateway.reconcile().agreed
    assert "did not open" in perpetual.want("b", 1, coin="ETH").refused[0].reason
    assert perpetual.restart().flatten_all().flat
    assert (perpetual.books.coins("BTC"), perpetual.books.coins("ETH")) == (0, -4)


def test_a_liquidation_is_booked_from_the_venues_trades_and_is_a_drawdown(perpetual):
    perpetual.books.fee_rate, penalty = D(0), 400 * (perpetual.account == "binance")
    perpetual.want("a", 400, 70)
    perpetual.gateway.account()
    perpetual.books.move("BTC", 80)
    perpetual.books.liquidate("BTC", penalty)
    perpetual.books.move("BTC", 100)
    account = perpetual.gateway.account()
    assert (account.profit, account.drawdown, account.transfers) == (
        -8000 - penalty,
        (8000 + penalty) / D(100_000),
        0,
    )
    last = perpetual.gateway.fills("a")[1]
    assert (last.kind, last.quantity, last.price, last.estimated) == ("outside", -400, 80, False)
    assert "liquidated" in perpetual.want("a", 400, 70).closed[0].reason
    assert perpetual.store.events.list(kind="gateway.outside")
    perpetual.check_books()


@pytest.mark.parametrize("name", ["hyperliquid", "binance", "binance-spot"])
def test_a_close_by_hand_is_booked_once(open_rig, name):
    rig = open_rig(name)
    rig.books.fee_rate = D(0)
    rig.trade(rig.target("a", 5), rig.target("b", 5))
    rig.books.move("BTC", 90)
    rig.books.trade_by_hand("BTC", -5)
    rig.gateway.work()
    for topic in ("positions", "balance"):  # which would seem to show the same close again
        rig.exchange.cue(topic, "empty")
    rig.exchange.wait(5)
    rig.gateway.work()
    assert rig.held() == {"b": 5}
    rig.check_books()


def test_the_owners_coins_are_left_alone(spot):
    spot.books.positions["BTC"] = D(7)
    spot.want("a", 1)
    assert spot.gateway.reconcile().agreed and spot.gateway.flatten_all().flat
    assert spot.books.coins("BTC") == D("7.009")


@pytest.mark.parametrize("read_each_time", [True, False])
def test_funding_goes_to_whoever_held_the_position_when_it_fell_due(perpetual, read_each_time):
    perpetual.trade(perpetual.target("a", 100), perpetual.target("b", -40))
    for seconds in (1800, 3600, 3600):
        perpetual.exchange.wait(seconds)
        perpetual.books.pay_funding("BTC", "0.0001")
        perpetual.exchange.cue("funding", "duplicates")
        assert not read_each_time or perpetual.gateway.reconcile().agreed
    perpetual.exchange.wait(1800)
    perpetual.trade(perpetual.target("a", 0), perpetual.target("c", 5))
    perpetual.gateway.reconcile()
    funding = {each.agent: each.funding for each in perpetual.gateway.status().holdings if each.funding}
    assert funding == {"a": -3, "b": D("1.2")}
    perpetual.check_books()


@pytest.mark.parametrize("name", ["hyperliquid", "binance", "binance-spot"])
def test_transfers_and_partial_reads_are_neither_profit_nor_drawdown(open_rig, name):
    rig = open_rig(name)
    rig.books.fee_rate = D(0)
    rig.want("a", 100)
    assert rig.gateway.account().equity == 100_000
    for amount, equity in [(50_000, 150_000), (-130_000, 20_000)]:
        rig.books.cash += amount
        account = rig.gateway.account()
        assert (account.equity, account.transfers) == (equity, equity - 100_000)
        assert (account.profit, account.growth, account.drawdown) == (0, 1, 0)

    rig.exchange.cue(
        "balance", Reply({"assets": [], "balances": [{"asset": "BTC", "free": "100", "locked": "0"}]})
    )
    rig.exchange.cue("positions", "empty", "empty")
    account = rig.gateway.account()
    assert account.gaps and (account.equity, account.drawdown) == (20_000, 0)
    assert [each.quantity for each in account.positions] == [100]

    rig.books.move("BTC", 80)
    account = rig.gateway.account()
    assert (account.equity, account.profit, account.drawdown) == (18_000, -2000, D("0.1"))
    rig.gateway.reset_high_water()
    assert rig.gateway.account().drawdown == 0


def test_a_liquidation_price_is_given_or_unknown(perpetual):
    perpetual.books.listings["ETH"].liquidation_price = D(130)
    perpetual.trade(perpetual.target("a", 1), perpetual.target("a", -2, coin="ETH"))
    assert perpetual.gateway.account().positions == [
        VenuePosition(perpetual.symbol(), 1, 100, None),
        VenuePosition(perpetual.symbol("ETH"), -2, 100, 130),
    ]


def test_flatten_closes_everything_at_a_fresh_price_and_can_be_repeated(perpetual):
    perpetual.trade(perpetual.target("a", 3, 50), perpetual.target("b", -1))
    perpetual.books.trade_by_hand("BTC", 4)
    perpetual.books.move("BTC", 70)
    perpetual.books.partials.append(Partial(D("0.5")))
    perpetual.store.control.halt("A test.", "test")
    assert perpetual.restart().flatten_all().flat
    assert (+perpetual.books.positions, -perpetual.books.positions, perpetual.resting()) == ({}, {}, [])
    sent = perpetual.sent()
    assert perpetual.gateway.flatten_all().flat
    perpetual.store.control.resume()
    assert [each.reason for each in perpetual.want("a", 3, 50).closed] == ["flatten"] * 2
    assert perpetual.sent() == sent


def test_flatten_says_when_it_could_not_finish(rig):
    rig.want("a", 1)
    rig.exchange.cue("place", "disconnect")
    rig.exchange.cue("positions", "empty", "empty")
    assert "unknown" in rig.gateway.flatten_all().remaining[rig.symbol()]
    rig.settle()
    assert rig.gateway.flatten_all().flat and rig.books.coins("BTC") == 0


def test_a_venue_that_stops_answering_is_no_drawdown(perpetual):
    perpetual.want("a", 400)
    perpetual.gateway.account()
    perpetual.books.move("BTC", 150)
    before = perpetual.gateway.account()
    for topic in ("positions", "balance", "quote"):
        perpetual.exchange.cue(topic, *["disconnect"] * 3)
    after = perpetual.gateway.account()
    assert after.gaps and before.profit > 19_000
    assert (after.profit, after.drawdown) == (before.profit, 0)


def test_a_loss_before_the_first_balance_counts(rig):
    rig.books.fee_rate = D(0)
    rig.want("a", 400)
    rig.books.move("BTC", 70)
    rig.exchange.cue("balance", Reply({"assets": []}))
    assert rig.gateway.account().equity is None
    account = rig.gateway.account()
    assert (account.equity, account.drawdown, account.transfers) == (88_000, D("0.12"), 0)


@pytest.mark.parametrize(("short", "sent"), [(-10, []), (-7, [3, -3]), (-12, [-2, 2])])
def test_during_a_halt_an_exit_opens_nothing_for_the_agent_that_it_offset(rig, short, sent):
    rig.trade(rig.target("a", 10, 80), rig.target("b", short, 120))
    rig.store.control.halt("A test.", "test")
    rig.want("a", 0)
    assert (rig.sent(), rig.held(), rig.books.coins("BTC"), rig.resting()) == (sent, {}, 0, [])
    assert rig.gateway.flatten_all().flat
    rig.check_books()
