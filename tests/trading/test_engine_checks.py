"""The eight checks, and paper fills, against values worked by hand."""

import pytest

from forven_core.config import Costs
from forven_core.errors import ForvenError, NotFoundError
from forven_core.trading import Engine, Limits

FREE = Costs(fee_bps=0, slippage_bps=0)


def engine_at_100(costs=FREE, **limits):
    engine = Engine(1000, costs, Limits(**limits))
    flat_bar(engine, 0, 100)
    return engine


def flat_bar(engine, time, price):
    return engine.on_bar(time, price, price, price, price)


def holding(quantity, **limits):
    engine = engine_at_100(**limits)
    engine.submit_order("buy", quantity)
    flat_bar(engine, 60, 100)
    return engine


def refusal(receipt):
    assert receipt.accepted == (not receipt.reason) == (receipt.order_id is not None)
    return receipt.check


def test_the_kill_switch_leaves_only_exits():
    engine = holding(5)
    engine.submit_order("buy", 1, 90)
    engine.halt()
    assert engine.open_orders() == []
    assert refusal(engine.submit_order("buy", 1)) == "kill_switch"
    assert refusal(engine.submit_order("sell", 6)) == "kill_switch"
    assert refusal(engine.submit_order("sell", 3)) == ""
    assert refusal(engine.submit_order("sell", 2.5)) == "kill_switch"
    engine.resume()
    assert refusal(engine.submit_order("buy", 1)) == ""


def test_price_sanity():
    assert refusal(Engine(1000).submit_order("buy", 1)) == "price_sanity"
    engine = engine_at_100()
    for price in (74.9, 125.1, 0, -1, float("nan"), float("inf")):
        assert refusal(engine.submit_order("buy", 1, price)) == "price_sanity"
    assert refusal(engine.submit_order("buy", 1, 75)) == ""


def test_order_size():
    engine = engine_at_100()
    for quantity in (0, -1, float("nan"), float("inf"), 50.1):
        assert refusal(engine.submit_order("buy", quantity)) == "order_size"
    assert "5,010.00, over the limit of 5,000.00" in engine.submit_order("buy", 50.1).reason
    assert refusal(engine.submit_order("buy", 50)) == ""


def test_the_position_limit_counts_open_orders():
    engine = holding(40)
    assert refusal(engine.submit_order("buy", 10, 100)) == ""
    assert refusal(engine.submit_order("buy", 10.1)) == "position_limit"
    assert refusal(engine.submit_order("buy", 10)) == ""


def test_the_notional_cap_counts_both_sides():
    engine = engine_at_100()
    assert refusal(engine.submit_order("buy", 50, 90)) == ""
    assert refusal(engine.submit_order("sell", 32, 110)) == "notional_cap"
    assert refusal(engine.submit_order("sell", 31, 110)) == ""
    assert engine.check_orders([0.5, 2, 1], [100, 100, 1]).tolist() == ["", "notional_cap", "price_sanity"]


def test_drawdown_blocks_entries_of_that_engine_alone():
    breached, beside = holding(10, max_drawdown=0.1), holding(1, max_drawdown=0.1)
    flat_bar(breached, 120, 91)
    assert refusal(breached.submit_order("buy", 1, 80)) == ""
    for engine in (breached, beside):
        flat_bar(engine, 180, 89)
    assert breached.open_orders() == []
    assert refusal(breached.submit_order("buy", 1)) == "drawdown"
    assert refusal(beside.submit_order("buy", 1)) == ""
    assert refusal(breached.submit_order("sell", 10)) == ""
    breached.reset_drawdown()
    assert refusal(breached.submit_order("buy", 1)) == ""


def test_the_rate_limit_refills_with_time():
    engine = engine_at_100(orders_per_minute=2)
    checks = [refusal(engine.submit_order("buy", 1, 90 + n, time=t)) for n, t in enumerate([0, 0, 0, 29, 31])]
    assert checks == ["", "", "rate_limit", "rate_limit", ""]


def test_duplicates():
    engine = engine_at_100()
    first = engine.submit_order("buy", 1, 90, time=5)
    assert refusal(engine.submit_order("buy", 1, 90, time=5.5)) == "duplicate"
    assert refusal(engine.submit_order("buy", 1, 91, time=5.5)) == ""
    engine.cancel_order(first.order_id)
    assert refusal(engine.submit_order("buy", 1, 90, time=5.5)) == ""
    assert refusal(engine.submit_order("buy", 1, 90, time=6.5)) == ""


def test_an_amendment_is_checked_in_its_orders_place():
    engine = engine_at_100()
    order = engine.submit_order("buy", 50, 90).order_id
    assert refusal(engine.amend_order(order, quantity=55, time=2)) == ""
    assert refusal(engine.amend_order(order, price=95, time=4)) == "order_size"
    assert [(each.id, each.quantity, each.price) for each in engine.open_orders()] == [(order, 55, 90)]
    engine.cancel_order(order)
    for call in (engine.cancel_order, engine.amend_order):
        with pytest.raises(NotFoundError, match="not open"):
            call(order)


def test_fills_and_profit():
    engine = engine_at_100(Costs(fee_bps=100, slippage_bps=100))
    engine.submit_order("buy", 2)
    engine.submit_order("sell", 1, 120)
    (bought,) = engine.on_bar(60, 110, 120, 110, 115)
    assert (bought.price, bought.fee) == pytest.approx((111.1, 2.222))
    (sold,) = engine.on_bar(120, 124, 125, 122, 123)
    assert (sold.side, sold.price) == ("sell", pytest.approx(118.8))
    assert engine.unrealized_pnl == pytest.approx(123 - 111.1)
    assert engine.realized_pnl == pytest.approx(118.8 - 111.1 - 2.222 - 1.188)


def test_an_exit_order_never_opens_a_position():
    engine = holding(5)
    engine.submit_order("sell", 5, 110)
    engine.submit_order("sell", 3)
    fills = engine.on_bar(120, 100, 115, 100, 112)
    assert ([fill.quantity for fill in fills], engine.positions()) == ([3, 2], [])


def test_a_binary_market_lends_nothing_and_shorts_in_no_shares():
    engine = Engine(100, Costs(fee_bps=100, slippage_bps=0), binary=True)
    flat_bar(engine, 0, 0.2)
    assert refusal(engine.submit_order("sell", 126)) == "notional_cap"
    engine.submit_order("sell", 100)
    assert flat_bar(engine, 60, 0.2)[0].fee == pytest.approx(0.8)


def test_ruin_closes_out_and_lasts():
    engine = holding(50)
    flat_bar(engine, 120, 70)
    engine.set_capital(500)
    assert (engine.equity, engine.positions()) == (0, [])
    assert not engine.submit_order("buy", 1).accepted


def test_bad_input_is_explained():
    for call in (
        lambda: Engine(-5),
        lambda: engine_at_100().submit_order("long", 1),
        lambda: engine_at_100().on_bar(60, 100, 90, 110, 100),
        lambda: engine_at_100().on_quote(60, 101, 100),
    ):
        with pytest.raises(ForvenError, match="Cannot"):
            call()
