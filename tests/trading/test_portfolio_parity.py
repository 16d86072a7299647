"""A portfolio that is fed a row at a time, and restored on the way, has its backtest's equity."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from forven_core.config import Costs
from forven_core.markets.bars import MemberTerms, Resolution, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import noise_universe
from forven_core.markets.instrument import Instrument
from forven_core.markets.joins import higher_bars
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.trading import Allowance, EntryTrader, WeightTrader

DAY, CAPITAL, COSTS = 86_400, 5000.0, Costs()
TREND = "weight = clip(roc(close, 20) / volatility(20), -2, 2) / members()\n"
ENTRIES = "long_entry = zscore(close, 8) < -1\nshort_entry = zscore(close, 8) > 1\nmax_bars = 12\nstop_loss = atr(9)\n"
RULES = {
    "trend": TREND,
    "sized": TREND + "target_volatility = 0.1\nbuffer = 0.2\nrebalance_bars = 3\nmax_leverage = 2",
    "cross": "eligible = close > sma(close, 30)\nweight = cross_rank(column('carry')) - 0.4",
    "weekly": "weight = 0.1 * higher('1w', roc(close, 2)) / volatility(20)",
    "entries": ENTRIES + "size = 3",
    "always in": "long_entry = close > 0",
    "ranked entries": "eligible = close > lag(close, 40) * 0.97\nlong_entry = cross_rank(roc(close, 5)) < 0.3\n"
    "long_exit = cross_rank(roc(close, 5)) > 0.6\nstop_loss = 2 * atr(9)",
    "column entries": "long_entry = column('carry') > sma(column('carry'), 5)\nmax_bars = 3",
}


@cache
def universe():
    """With holidays, and after the birth a listing, an ending, and a member that ends and lists again."""
    members = noise_universe("U", 3, members=9, years=2)
    end = min(each.bars.timestamp[0] for each in members) + 365 * DAY
    members = [each.before(end) for each in members]
    full = sorted(members, key=lambda each: -len(each.bars))[:5]
    bars = full[3].bars
    stamps = full[0].bars.timestamp
    paid = Series(stamps + DAY // 2, stamps + DAY // 2, np.full(len(stamps), 2e-4))
    return [
        replace(full[0], funding=paid, instrument=Instrument.PERPETUAL),
        replace(full[1], bars=full[1].bars[:190], terms=MemberTerms("a", 3.0, 4, 50)),
        replace(full[2], bars=full[2].bars[170:]),
        replace(full[3], bars=bars[np.r_[:180, 195 : len(bars)]]),
        replace(full[4], closes_only=True),
    ]


def start(text, markets, born, state=None, until=None):
    rule = parse(text)
    kind = WeightTrader if rule.holds_weights else EntryTrader
    return kind(rule, [each.before(until or born) for each in markets], COSTS, CAPITAL, born, state)


def closes(markets):
    return np.unique(np.concatenate([each.bars.timestamp + each.bar_seconds for each in markets])).tolist()


def fed(text, markets, born, step):
    trader, equity, trades = start(text, markets, born), [], []
    times = [each for each in closes(markets) if each > born]
    for number, time in enumerate([*times[step - 1 :: step], times[-1]]):
        if number % 23 == 1:
            trader = start(text, markets, born, trader.state(), time)
        activity = trader.advance([each.before(time) for each in markets])
        equity += activity.equity.tolist()
        trades += activity.trades
    return np.array(equity) / CAPITAL, trades


@pytest.mark.parametrize("step", [1, 60])
@pytest.mark.parametrize("name", RULES)
def test_equity_is_the_backtests(name, step):
    markets = universe()
    born = closes(markets)[150]
    expected = History(markets, COSTS, born, pessimistic=False).run(parse(RULES[name]))
    equity, trades = fed(RULES[name], markets, born, step)
    assert np.ptp(equity) > 0.005
    assert equity[:-1] == pytest.approx(expected.equity[:-1], rel=1e-10)
    assert 0 <= len(expected.trades) - len(trades) <= len(markets)
    assert {each.exit_time for each in trades} <= set(expected.trades.exit_time.tolist())


def test_a_weight_rule_on_one_market():
    markets = [noise_market("A", 1, years=0.05)]
    born = closes(markets)[300]
    expected = History(markets, COSTS, born, pessimistic=False).run(parse(TREND))
    assert fed(TREND, markets, born, 1)[0][:-1] == pytest.approx(expected.equity[:-1], rel=1e-10)


@pytest.mark.parametrize("text", ["weight = 1 / members()", "long_entry = close > 0"])
def test_a_member_that_ends_is_closed_at_its_last_price(text):
    markets, times = universe(), closes(universe())
    ended, trader = markets[1], start(text, markets, times[150])
    last = times.index(ended.close_time())
    trader.advance([each.before(times[last + 4]) for each in markets])
    assert ended.name in [each.market for each in trader.positions]
    activity = trader.advance([each.before(times[last + 5]) for each in markets])
    assert ended.name not in [each.market for each in trader.positions]
    trade = activity.trades[activity.trade_markets.index(ended.name)]
    assert (trade.exit_reason, trade.exit_price) == ("end", ended.bars.close[-1])


@pytest.mark.parametrize("text", [TREND, ENTRIES])
def test_a_row_waits_for_a_late_member_until_it_is_overdue(text):
    markets = [noise_market(name, seed, years=0.02) for seed, name in enumerate("AB")]
    times = closes(markets)
    trader, punctual = (start(text, markets, times[100]) for _ in range(2))
    punctual.advance([each.before(times[130]) for each in markets])
    trader.advance([markets[0].before(times[130]), markets[1].before(times[120])], overdue=0)
    assert (trader.time, trader.latest) == (times[120], times[130])
    trader.advance([each.before(times[130]) for each in markets], overdue=0)
    assert trader.balance.equity == pytest.approx(punctual.balance.equity, rel=1e-12)

    trader.advance([markets[0].before(times[131]), markets[1].before(times[130])], overdue=times[131])
    assert trader.time == times[131]
    for each in (trader, punctual):  # The late bar counts in its signals from now on.
        each.advance([market.before(times[160]) for market in markets])
    shares = [[held.quantity / each.balance.equity for held in each.positions] for each in (trader, punctual)]
    assert shares[0] == pytest.approx(shares[1], rel=1e-3)


def test_a_halt_lets_weights_only_shrink_and_a_cut_of_capital_waits_for_a_rebalance():
    markets = [noise_market(name, seed, years=0.02) for seed, name in enumerate("AB")]
    times = closes(markets)
    trader = start("weight = 4\nrebalance_bars = 10", markets, times[100])

    def held(row, *allowance):
        trader.advance([each.before(times[row]) for each in markets], *allowance)
        return [each.notional / trader.balance.equity for each in trader.positions]

    assert held(101) == pytest.approx([4, 4], rel=0.1)
    trader.set_capital(CAPITAL / 5)
    assert trader.balance.equity > CAPITAL / 2 and max(held(102)) < 5
    assert held(111) == pytest.approx([4, 4], rel=0.1) and trader.balance.equity < CAPITAL / 3
    assert held(121, Allowance({"A": 0.5}, {"B"})) == pytest.approx([2], rel=0.1)
    trader.halt()
    assert len(held(131)) == 1 and held(131)[0] < 2.5


def surging(volume):
    """Two markets whose volume is 1, and from row 110 that given. The rules below are sized by it."""
    markets = [noise_market(name, seed, years=0.02) for seed, name in enumerate("AB")]
    sizes = np.where(np.arange(len(markets[0].bars)) < 110, 1.0, volume)
    return [replace(each, bars=replace(each.bars, volume=sizes)) for each in markets]


@pytest.mark.parametrize(
    "text", ["weight = {} * volume / 2", "long_entry = close > 0\nmax_bars = 1\nsize = {} * volume"]
)
@pytest.mark.parametrize(("tested", "surge", "most"), [(1, 30, 8), (10, 1.5, 15), (10, 5, 20)])
def test_holdings_stop_at_the_engines_limit_or_at_twice_what_was_tested(text, tested, surge, most):
    markets = surging(surge)
    times, grosses, refusals = closes(markets), [], []
    trader = WeightTrader if "weight" in text else EntryTrader
    past = [each.before(times[100]) for each in markets]
    trader = trader(parse(text.format(tested)), past, Costs(fee_bps=0, slippage_bps=0), CAPITAL, times[100])
    for time in times[101:114]:
        refusals += trader.advance([each.before(time) for each in markets]).refusals
        grosses.append(sum(each.notional for each in trader.positions) / trader.balance.equity)
    assert max(grosses) == pytest.approx(most, rel=0.2)
    assert bool(refusals) == (tested * surge > most)


@pytest.mark.parametrize("text", ["weight = 1 / members()", "long_entry = close > 0"])
def test_one_wild_quote_lets_no_position_grow(text):
    markets = surging(1)
    born = closes(markets)[100]
    for factor, count in ((1.2, 2), (100, 0)):
        trader = start(text, markets, born)
        a, b = (float(each.bars.close[100]) for each in markets)
        done = trader.act({"A": (a * factor,) * 2, "B": (b, b)})
        assert len(trader.positions) == count
        assert {each.check for each in done.refusals} == (set() if count else {"price_sanity"})


def kinds():
    a, b, c = (noise_market(name, seed, years=0.03) for seed, name in enumerate("ABC"))
    hedged = [replace(each, others={"C": c}) for each in (a, b)]
    slow = replace(b, bars=higher_bars(b, 4 * 3600)[:-1], bar_seconds=4 * 3600)
    yield pytest.param(ENTRIES + "hedge = 'C'", hedged, id="hedged")
    yield pytest.param("bid = close - atr(5) / 3\nask = close + atr(5) / 3\nsize = 0.5", [a, b], id="quoting")
    yield pytest.param(ENTRIES, [a, slow], id="unlike bars")
    odds = []
    for each, end in ((a, 200), (b, 240)):
        bars = each.bars[:end]
        prices = {name: getattr(bars, name) / bars.close[0] / 2 for name in ("open", "high", "low", "close")}
        resolution = Resolution(each.close_time(end - 1), 1.0)
        odds.append(
            replace(each, bars=replace(bars, **prices), instrument=Instrument.BINARY, resolution=resolution)
        )
    yield pytest.param(
        "long_entry = zscore(close, 8) < 0\nshort_entry = zscore(close, 8) > 2\nsize = 0.2", odds, id="binary"
    )


@pytest.mark.parametrize("step", [1, 40])
@pytest.mark.parametrize(("text", "markets"), list(kinds()))
def test_other_kinds_of_rule_and_market_share_the_account_too(text, markets, step):
    born = closes(markets)[119]
    expected = History(markets, COSTS, born, pessimistic=False).run(parse(text)).equity
    equity = fed(text, markets, born, step)[0]
    assert np.ptp(equity) > 0.002
    assert equity[:-5] == pytest.approx(expected[:-5], rel=1e-9)
