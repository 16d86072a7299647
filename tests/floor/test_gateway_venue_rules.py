"""Rules from Binance's and Hyperliquid's own documentation, each taught to the local exchange."""

import json
from decimal import Decimal as D

import pytest
from exchange_books import Listing

DAY = 86_400


@pytest.fixture
def hyperliquid(open_rig):
    return open_rig("hyperliquid", direct=True)


@pytest.mark.parametrize("vault", [False, True])
def test_a_sub_accounts_orders_name_it_even_when_its_role_cannot_be_read(hyperliquid, vault):
    rig, venue = hyperliquid, hyperliquid.exchange.format
    venue.become_sub_account(vault)
    rig.want("a", 2, 90)
    assert (rig.books.coins("BTC"), rig.resting()) == (2, [(-2, 90)])
    rig.exchange.cue("role", *["disconnect"] * 9)
    assert rig.restart().flatten_all().flat
    assert (rig.books.coins("BTC"), rig.resting(), venue.master_books.received) == (0, [], [])


@pytest.mark.parametrize("days", [4, 91])
@pytest.mark.parametrize("reply", [None, "lost_reply"])
def test_an_old_binance_stop_is_moved_and_halted_at_once(rig, days, reply):
    rig.want("a", 2, 90)
    rig.exchange.wait(days * DAY)
    rig.exchange.cue("cancel", reply)
    rig.want("a", 2, 95)
    assert rig.resting() == [(-2, 95)] and not rig.gateway.work().waiting
    rig.exchange.wait(days * DAY)
    assert rig.restart().flatten_all().flat
    assert (rig.books.coins("BTC"), rig.resting()) == (0, [])


def test_a_stop_is_renewed_before_binance_would_lose_it(rig):
    rig.want("a", 2, 90)
    rig.exchange.wait(31 * DAY)
    rig.gateway.work()
    assert [(stop.at, stop.trigger) for stop in rig.books.stops("BTC")] == [(rig.books.time, 90)]


@pytest.mark.parametrize("fires", [False, True])
def test_a_stop_that_hyperliquid_shrinks_has_not_filled(hyperliquid, fires):
    rig = hyperliquid
    rig.trade(rig.target("a", 10, 90), rig.target("b", 10, 90))
    if fires:  # shrunk, and not yet replaced
        rig.exchange.cue("place", None, lambda: rig.books.move("BTC", 89))
    assert not rig.want("a", 0).waiting
    assert (rig.held(), rig.resting()) == (({}, []) if fires else ({"b": 10}, [(-10, 90)]))
    rig.check_books()


@pytest.mark.parametrize("account", ["hyperliquid", "binance", "binance-spot"])
@pytest.mark.parametrize("ahead", [1.2, -30, 30])
def test_a_wrong_clock_stops_no_halt(open_rig, account, ahead):
    rig = open_rig(account, direct=True)
    rig.books.fee_rate = D(0)
    rig.want("a", 2, 90)
    rig.clock.ahead = ahead
    assert rig.restart().flatten_all().flat and rig.books.coins("BTC") == 0


@pytest.mark.parametrize(
    ("isolated", "cash", "quantity", "refused", "allowed"),
    # With maintenance margins of 1.25% and 0.5%, liquidation is at 96.2 and 95.5, 103.7 and 104.5, 91.1 and 90.5.
    [(True, 100_000, 10, 95, 97), (True, 100_000, -10, 105, 103), (False, 1000, 100, 90, 92)],
)
def test_an_entry_whose_stop_is_beyond_its_liquidation_price_is_refused(
    perpetual, isolated, cash, quantity, refused, allowed
):
    perpetual.books.listings["BTC"].isolated, perpetual.books.cash = isolated, D(cash)
    assert "liquidated at about" in perpetual.want("a", quantity, refused).refused[0].reason
    assert perpetual.sent() == []
    perpetual.want("a", quantity, allowed)
    assert perpetual.held() == {"a": quantity}


def test_an_entry_is_closed_if_the_venue_then_shows_a_liquidation_price_before_its_stop(perpetual):
    perpetual.books.listings["BTC"].liquidation_price = D(96)
    status = perpetual.want("a", 10, 95)
    assert (perpetual.sent(), perpetual.resting()) == ([10, -10], [])
    assert "liquidation" in status.closed[0].reason


def test_funding_is_found_behind_pages_of_another_coins(perpetual):
    perpetual.want("a", 100)
    for _ in range(1010):
        perpetual.books.time += 1
        perpetual.books.payments.append(("ETH", perpetual.books.time, D(0)))
    perpetual.books.pay_funding("BTC", "0.0001")
    for _ in range(2):
        assert perpetual.gateway.reconcile().agreed
        assert [each.cash for each in perpetual.gateway.fills("a") if each.kind == "funding"] == [-1]


def test_a_rejection_that_ccxt_does_not_list_holds_up_no_exit(hyperliquid):
    rig = hyperliquid
    rig.want("a", 2)
    rig.books.listings["BTC"].at_open_interest_cap = True
    rig.want("b", 5)
    assert "open interest" in rig.store.events.list(kind="gateway.rejected")[0].message
    rig.trade(rig.target("b", 0), rig.target("a", 0))
    assert rig.books.coins("BTC") == 0


def test_a_changed_step_needs_no_restart(perpetual):
    perpetual.gateway.reconcile()
    perpetual.exchange.wait(60)
    perpetual.books.listings["BTC"].step = D("0.1")
    perpetual.want("a", "1.23", 90)
    perpetual.settle()
    assert (perpetual.held(), perpetual.resting()) == ({"a": D("1.2")}, [(D("-1.2"), 90)])


def test_an_order_with_more_trades_than_a_page_is_booked_from_all_of_them(open_rig, monkeypatch):
    rig = open_rig("binance", direct=True)
    fill = rig.books._fill
    monkeypatch.setattr(
        rig.books, "_fill", lambda order, size: [fill(order, D("0.01")) for _ in range(int(size * 100))]
    )
    assert not rig.want("a", "10.5").waiting and len(rig.books.trades) == 1050
    rig.check_books()


def test_a_builder_deployed_market_is_traded_on_its_own_dex(hyperliquid):
    rig, coin = hyperliquid, "xyz:TSLA"
    rig.books.listings[coin] = Listing()
    rig.want("a", 1, 90)
    rig.want("b", 2, 90, coin=coin)
    assert (rig.held(coin), rig.resting(coin)) == ({"b": 2}, [(-2, 90)])
    assert rig.restart().reconcile().agreed and rig.gateway.account().equity == rig.books.equity() + 5000
    rig.books.move(coin, 89)
    assert [each.agent for each in rig.gateway.work().closed] == ["b"]
    rig.check_books()


def test_an_entry_with_a_stop_waits_until_its_leverage_is_read(hyperliquid):
    rig, coins = hyperliquid, [f"C{number}" for number in range(50)]
    rig.books.listings |= {coin: Listing(isolated=True, leverage=20) for coin in coins}
    status = rig.gateway.trade([rig.target(coin, 1, 90, coin) for coin in coins])
    assert any("leverage" in reason for reason in status.waiting.values())
    assert len(rig.settle().refused) == 50 and rig.sent() == []
    assert rig.exchange.heaviest_minute() <= 420


def test_a_book_with_the_single_stop_of_format_1_keeps_it(rig):
    rig.want("a", 2, 90)
    state = json.loads(rig.store.database.value("SELECT state FROM gateway_books"))
    (state["stop"],) = state.pop("stops")
    rig.store.database.write("UPDATE gateway_books SET state = ?", json.dumps(state, separators=(",", ":")))
    assert not rig.restart().work().waiting and len(rig.books.received) == 2
    assert rig.gateway.flatten_all().flat and rig.resting() == []
