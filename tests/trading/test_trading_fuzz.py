"""Any call, with any arguments, either works or raises ForvenError; and the books agree with the fills."""

import json
import random
from contextlib import suppress

import pytest
from random_instruments import KINDS, case_of
from test_portfolio_parity import RULES, closes, start, universe

from forven_core.errors import ForvenError
from forven_core.trading import Engine, Trader

ODD = [0, -1, 1, 1e-320, 1e308, -1e308, float("nan"), float("inf"), 2**63, 10**400, None, "7", [], True]


def order_calls(engine, rng, price):
    def number(usual):
        return rng.choice(ODD) if rng.random() < 0.15 else usual * rng.uniform(0.97, 1.03)

    def some_order():
        return rng.choice([each.id for each in engine.open_orders()] * 9 + ODD)

    def submit():
        side = rng.choice(["buy", "sell"] * 9 + ODD[-4:])
        engine.submit_order(side, number(300 / price), rng.choice([None, number(price)]), time=number(1e4))

    return number, [
        *[submit] * 6,
        lambda: engine.amend_order(some_order(), number(300 / price), number(price)),
        lambda: engine.cancel_order(some_order()),
        lambda: engine.check_orders([number(1)], [number(price)] * rng.choice([1, 2])),
        engine.reset_drawdown,
    ]


@pytest.mark.parametrize("seed", range(5))
def test_an_engines_position_is_the_sum_of_its_fills(seed):
    rng, engine, fills = random.Random(seed), Engine(1000), []
    engine.on_bar(0, 100, 100, 100, 100)
    number, calls = order_calls(engine, rng, 100)
    calls += [
        lambda: fills.extend(engine.on_bar(number(1e4), number(100), 104, number(94), number(100))),
        lambda: fills.extend(engine.on_quote(number(1e4), number(97), 101)),
        lambda: engine.set_capital(number(1000)),
    ]
    for _ in range(2000):
        with suppress(ForvenError):
            rng.choice(calls)()
    assert fills
    assert engine.legs()[0].quantity == pytest.approx(sum(fill.signed_quantity for fill in fills), abs=1e-6)


def meddle(trader, market, rng):
    fills = []
    for stamp, price in zip(market.bars.timestamp[5:305:3], market.bars.close[4:304:3], strict=True):
        fills += trader.advance(market.before(int(stamp)), rng.choice([0, 0.5, 1])).fills
        for call in rng.sample(trader_calls(trader, rng, price), 4):
            with suppress(ForvenError):
                fills += getattr(call(), "fills", [])
    return fills


def trader_calls(trader, rng, price):
    number, calls = order_calls(trader.engine, rng, price)
    return [
        *calls,
        lambda: trader.act(number(0.96 * price), price, number(0.9), hedge=(0.5, 0.51)),
        lambda: trader.touch(number(0.96 * price), price, time=number(1e4)),
        lambda: trader.set_capital(number(1000)),
        rng.choice([trader.halt, trader.resume, trader.resume, trader.flatten]),
        lambda: (trader.legs, trader.quotes),
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_a_traders_positions_are_the_sums_of_its_fills(kind, seed):
    case = case_of(kind, seed)
    trader = Trader(case.strategy, case.market.before(int(case.market.bars.timestamp[3])), case.costs, 1000)
    fills = meddle(trader, case.market, random.Random(seed))
    for leg in trader.legs:
        own = [fill.signed_quantity for fill in fills if fill.market == leg.market]
        assert leg.quantity == pytest.approx(sum(own), abs=1e-9 * sum(map(abs, own)))
    assert Trader.restore(trader.state(), case.strategy, case.market).state() == trader.state()
    trader.flatten()
    assert trader.engine.positions() == trader.engine.open_orders() == []


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_state_is_refused_or_runs(kind):
    case, rng, refused = case_of(kind, 1), random.Random(kind), 0
    early, later = (case.market.before(int(case.market.bars.timestamp[n])) for n in (3, 400))
    trader = Trader(case.strategy, early, case.costs, 1000)
    meddle(trader, case.market, rng)
    for _ in range(150):
        state = json.loads(trader.state())
        node, key = rng.choice(list(leaves(state)))
        node[key] = rng.choice(ODD)
        try:
            Trader.restore(json.dumps(state).encode(), case.strategy, later).advance(later)
        except ForvenError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize("name", ["sized", "ranked entries"])
def test_a_portfolios_state_that_is_cut_or_lacks_a_part_is_refused(name):
    markets, rng = universe(), random.Random(name)
    born, saved = (closes(markets)[row] for row in (100, 130))
    trader = start(RULES[name], markets, born)
    trader.advance([each.before(saved) for each in markets])
    state = trader.state()
    whole = json.loads(state)
    damaged = [state[: rng.randrange(len(state))] for _ in range(20)]
    damaged += [json.dumps({key: whole[key] for key in whole.keys() - {lost}}).encode() for lost in whole]
    for each in damaged:
        with pytest.raises(ForvenError, match="damaged"):
            start(RULES[name], markets, born, each, saved)
