from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain_portfolio import DAY, Frames, ema, random_universe, simulate

from cpp_ext import _kernel
from forven_core.config import Costs
from forven_core.errors import DataError, StrategyError
from forven_core.markets.bars import Bars, Market, MemberTerms, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.instrument import Instrument
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.history import History
from forven_core.strategies.language import parse

COSTS, FREE = Costs(fee_bps=30, slippage_bps=20), Costs(fee_bps=0, slippage_bps=0)


def trend(frames):
    risk = frames.own(lambda bars: bars.close.pct_change().rolling(20).std(ddof=0))
    signal = (frames.own(lambda bars: bars.close.pct_change(30)) / (4 * risk)).clip(-2, 2)
    signal += frames.own(lambda bars: bars.carry.rolling(5).mean()).fillna(0)
    smooth = frames.over_own_bars(signal, lambda values: ema(values, 4))
    return (0.01 * smooth / risk).div(frames.listed.sum(axis=1), axis=0)


def ranked(frames):
    eligible = frames.listed & (frames.own(lambda bars: bars.volume).where(frames.listed).rank(axis=1) > 1)
    moves = frames.own(lambda bars: np.sign(bars.close.diff(3)) + np.sign(bars.close.diff(7))).where(eligible)
    return (moves.rank(axis=1) - 0.5).div(moves.count(axis=1), axis=0) - 0.5


def grouped(frames):
    moves = frames.own(lambda bars: bars.close.pct_change(5)).where(frames.listed).T
    groups = moves.groupby([each.terms.group for each in frames.markets])
    scores = (moves - groups.transform("mean")) / groups.transform(lambda each: each.std(ddof=0))
    return 0.1 * scores.T.add(moves.sum(), axis=0)


RULES = {
    trend: "risk = volatility(20)\ntrend = clip(roc(close, 30) / (4 * risk), -2, 2)\n"
    'weight = 0.01 * ema(trend + or_else(sma(column("carry"), 5), 0), 4) / risk / members()',
    ranked: "weight = cross_rank(sign(change(close, 3)) + sign(change(close, 7))) - 0.5\n"
    "eligible = cross_rank(volume) * members() > 1",
    grouped: "weight = 0.1 * (cross_zscore(roc(close, 5), by_group=True) + cross_sum(roc(close, 5)))",
}
SIZINGS = [
    {},
    {"rebalance_bars": 5},
    {"buffer": 0.3, "max_leverage": 0.4},
    {"target_volatility": 0.2, "rebalance_bars": 2},
]


def rule_of(twin, sizing):
    return parse("\n".join([RULES[twin], *(f"{name} = {value}" for name, value in sizing.items())]))


def market_of(name, rows, days=None, **rest):
    """A row is a price, or an open and a close."""
    opens, close = np.array([np.broadcast_to(row, 2) for row in rows], float).T.copy()
    stamps = DAY * np.array(days or range(len(rows)))
    return Market(
        name,
        Bars(stamps, opens, np.maximum(opens, close), np.minimum(opens, close), close, stamps / DAY),
        DAY,
        **rest,
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("twin", RULES)
def test_the_account_equals_its_plain_twin(twin, seed):
    markets, sizing, start = random_universe(seed, members=6 + seed // 2), SIZINGS[seed % 4], 70 * (seed > 7)
    frames, rule = Frames(markets), rule_of(twin, sizing)
    history = History(markets, COSTS, int(frames.has.index[start]))
    result = history.run(rule)
    equity, paid = simulate(frames, twin(frames), COSTS, start, **sizing)
    assert np.ptp(equity) > 0.01
    np.testing.assert_allclose(result.equity, equity, rtol=1e-9)
    found = [result.fees_paid, result.slippage_paid, result.funding_paid, result.holding_costs_paid]
    np.testing.assert_allclose(found, list(paid.values()), rtol=1e-8)
    assert result.holdings.contributions.sum() == pytest.approx(result.daily_returns.sum())
    at_entry = np.append(1, equity)[np.searchsorted(result.timestamp, result.trades.entry_time)]
    assert result.trades.net_return @ at_entry == pytest.approx(result.total_return)

    # In vectors, in a batch, and a bar at a time, it is the same step.
    np.testing.assert_allclose(
        history.skill_returns([parse("weight = 0.1"), rule])[1], result.skill_returns, atol=1e-10
    )
    stepped = history.run(rule, skip=False)
    assert (stepped.equity.tolist(), stepped.trades) == (result.equity.tolist(), result.trades)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("twin", RULES)
def test_later_bars_change_nothing_before_them(twin, seed):
    markets, rule = random_universe(seed), rule_of(twin, SIZINGS[seed % 4])
    whole = History(markets, COSTS).run(rule)
    cut = int(whole.timestamp[np.random.default_rng(seed).integers(50, 250)])
    early = History([each.before(cut) for each in markets], COSTS).run(rule)
    rows = len(early.equity) - 1  # its last bar closes everything
    assert early.equity[:rows].tolist() == whole.equity[:rows].tolist()
    np.testing.assert_allclose(early.skill_returns[:rows], whole.skill_returns[:rows], atol=1e-12)


@pytest.mark.parametrize("fee_bps", [0, 10])
def test_the_account_agrees_with_bt_on_the_same_weights(fee_bps):
    import bt

    markets = [
        replace(noise_market(f"N{seed}", seed, years=0.5, bar_seconds=DAY), closes_only=True)
        for seed in range(5)
    ]
    closes = pd.DataFrame(
        {each.name: each.bars.close for each in markets}, pd.to_datetime(markets[0].bars.timestamp, unit="s")
    )
    weights = (closes.pct_change(10).rank(axis=1) - 0.5) / 5 - 0.45
    algos = [bt.algos.WeighTarget(weights.shift().dropna()), bt.algos.Rebalance()]
    peer = bt.Backtest(
        bt.Strategy("peer", algos),
        closes,
        commissions=lambda units, price: abs(units) * price * fee_bps / 1e4,
        integer_positions=False,
    )
    peer.run()
    result = History(markets, Costs(fee_bps=fee_bps, slippage_bps=0)).run(
        parse("weight = cross_rank(roc(close, 10)) - 0.45")
    )
    # bt pays a fee out of the amount traded, and does not close at the end.
    np.testing.assert_allclose(
        result.equity[:-1], peer.strategy.prices.iloc[1:-1] / 100, rtol=1e-3 if fee_bps else 1e-8
    )
    assert result.fees_paid > 0.02 or not fee_bps


def test_funding_is_skill_only_when_it_is_hedged():
    spot = noise_market("SPOT", 1, years=2)
    settled = spot.bars.timestamp[8::8]
    rates = Series(settled, settled, np.random.default_rng(0).normal(1e-4, 2e-4, len(settled)))
    backtester = Backtester(
        replace(spot, instrument=Instrument.PERPETUAL, funding=rates, others={"S": spot}), FREE
    )
    hedged = backtester.run(parse("hedge = 'S'\nshort_entry = close > 0\nmax_bars = 168"))
    assert hedged.skill_sharpe == pytest.approx(hedged.sharpe, rel=0.02) and hedged.sharpe > 5
    assert abs(backtester.run(parse("short_entry = close > 0\nmax_bars = 168\nsize = 0.3")).skill_sharpe) < 2


def test_every_instruction_set_gives_the_same_bits():
    history, rules = (
        History(random_universe(1, members=21), COSTS),
        [rule_of(each, SIZINGS[3]) for each in RULES],
    )
    in_vectors = history.skill_returns(rules)
    try:
        _kernel.allow_vectors(False)
        assert history.skill_returns(rules).tolist() == in_vectors.tolist()
    finally:
        _kernel.allow_vectors(True)


def test_only_the_change_pays():
    markets = [market_of("A", [100, (100, 110), (120, 120), 120]), market_of("B", [50] * 4)]
    result = History(markets, Costs(fee_bps=100, slippage_bps=0)).run(parse("weight = 0.5 * (volume < 2)"))
    # Bar 2 opens at 1.09, with 0.6 and 0.5 held. Going to 0.545 each trades 0.1.
    assert result.equity == pytest.approx([1, 1.04, 1.089, 1.089 - 0.0109])


def test_with_closes_only_the_fill_is_at_the_next_close():
    market = market_of("A", [100, (100, 110), (110, 121)], closes_only=True)
    assert History([market], FREE).run(parse("weight = 1")).equity == pytest.approx([1, 1, 1.1])


def test_a_member_ends_at_its_fifth_missed_bar_and_may_list_again():
    gone = market_of("B", [10, 10, 12, 99, 99, 99], days=[0, 1, 2, 9, 10, 11])
    result = History([market_of("A", [1] * 12), gone], FREE).run(parse("weight = 1 / members()"))
    assert np.flatnonzero(result.holdings.weights[:, 1]).tolist() == [1, 2, 3, 4, 5, 6, 10]
    assert (result.total_return, result.holdings.weights[8, 0]) == (pytest.approx(0.1), 1)


def test_a_buffer_is_a_share_of_the_target():
    markets = [market_of("A", [100, 100, 120, 160, 160])]
    weights = History(markets, FREE).run(parse("weight = 0.5\nbuffer = 0.2")).holdings.weights[:, 0]
    assert weights == pytest.approx([0, 0.5, 0.6 / 1.1, 0.5, 0])


@pytest.mark.parametrize("weight", ["1", "1000 * sign(roc(close, 20))", "cross_rank(roc(close, 5)) - 0.5"])
def test_the_target_volatility_is_met_whatever_the_scale(weight):
    markets = [noise_market(f"N{seed}", seed, years=8, bar_seconds=DAY) for seed in range(8)]
    result = History(markets, FREE).run(parse(f"weight = {weight}\ntarget_volatility = 0.1"))
    assert result.daily_returns.std() * np.sqrt(365) == pytest.approx(0.1, rel=0.1)


def test_a_ruined_account_stays_at_zero():
    result = History([market_of("A", [100, 100, (100, 40), 500, 900])], FREE).run(parse("weight = 2"))
    assert (result.equity.tolist(), result.trades[-1].exit_reason) == ([1, 1, 0, 0, 0], "ruin")


ENTRIES = (
    "z = zscore(close, 10)\nlong_entry = z < -1\nshort_entry = z > 1\nstop_loss = 2 * atr(5)\nmax_bars = 6"
)


@pytest.mark.parametrize("seed", [1, 2, 5])
@pytest.mark.parametrize("text", [ENTRIES, "bid = 0.99 * close\nask = 1.01 * close\nlots = 2"])
def test_entries_on_copies_of_one_market_give_that_markets_account(seed, text):
    market = replace(random_universe(seed)[0], terms=MemberTerms())
    alone = Backtester(market, COSTS).run(parse(text))
    shared = History([market, replace(market, name="COPY")], COSTS, pessimistic=False).run(parse(text))
    np.testing.assert_allclose(shared.equity, alone.equity, rtol=1e-8)
    np.testing.assert_allclose(shared.exposure, alone.exposure, atol=1e-6)
    for name in ("fees_paid", "slippage_paid", "funding_paid"):
        assert getattr(shared, name) == pytest.approx(getattr(alone, name), rel=1e-6, abs=1e-9)
    assert len(shared.trades) == 2 * len(alone.trades) > 20


def test_a_trade_takes_an_equal_share_of_the_account_and_cannot_ruin_it_alone():
    flat = [market_of(name, [10] * 5) for name in "ABC"]
    late = market_of("LATE", [10] * 2, days=[3, 4])
    soars = market_of("D", [100, 100, 250, 250, 250])
    rule = parse("short_entry = close > 50 and (volume == 0 or volume == 3)\nmax_bars = 2")
    result = History([*flat, soars, late], FREE).run(rule)
    assert result.equity == pytest.approx([1, 1, 0.625, 0.625, 0.625])
    assert result.trades.quantity == pytest.approx([0.25 / 100, 0.625 / 5 / 250])


def test_entries_may_compare_members():
    markets = [replace(each, closes_only=False) for each in random_universe(2)]
    rule = parse("eligible = volume > 2\nlong_entry = cross_rank(roc(close, 3)) > 0.8\nmax_bars = 1")
    result, frames = History(markets, FREE).run(rule), Frames(markets)
    moves = frames.own(lambda bars: bars.close.pct_change(3)).where(
        frames.listed & (frames.own(lambda bars: bars.volume) > 2)
    )
    top = (moves.rank(axis=1) - 0.5).div(moves.count(axis=1), axis=0) > 0.8
    assert len(result.trades) > 100
    for member, time in zip(result.trades.member, result.trades.entry_time, strict=True):
        assert top[member][frames.has[member]].loc[: time - 1].iloc[-1]


def test_skill_keeps_a_slow_edge_and_gives_nothing_for_drift():
    rising = [noise_market(f"N{seed}", seed, years=12, bar_seconds=DAY, drift=0.5) for seed in range(10)]
    always = History(rising, FREE).run(parse("weight = 0.005 / volatility(60) / members()"))
    assert always.sharpe > 1.5 and abs(always.skill_sharpe) < 0.8
    assert abs(History(rising[:1], FREE).run(parse("weight = 0.5")).skill_returns[5:]).max() < 0.005

    def trending(market, seed):
        drift = np.repeat(np.random.default_rng(seed).choice([-0.002, 0.002], 12), 365)
        growth = np.exp(drift.cumsum())
        prices = {name: getattr(market.bars, name) * growth for name in ("open", "high", "low", "close")}
        return replace(market, bars=replace(market.bars, **prices))

    markets = [
        trending(noise_market(f"N{seed}", seed, years=12, bar_seconds=DAY), seed) for seed in range(20)
    ]
    slow = History(markets, FREE).run(parse("weight = 0.2 * sign(roc(close, 120)) / members()"))
    assert slow.skill_sharpe > 0.85 * slow.sharpe > 0.8


def test_section_7s_example_on_real_futures_agrees_with_pandas(shared):
    prices = pd.read_parquet(shared / "data" / "universes" / "futures-1d.parquet")
    members = pd.read_csv(shared / "data" / "universes" / "futures-members.csv", index_col="symbol")
    markets = []
    for symbol, own in prices[prices.timestamp >= "2015"].groupby("symbol", observed=True):
        stamps, close = own.timestamp.dt.as_unit("s").astype("int64").to_numpy(), own.close.to_numpy(float)
        terms = MemberTerms(*members.loc[symbol, ["group", "cost_bps", "rolls_per_year"]])
        carry = {"carry": Series(stamps, stamps + DAY, own.carry.to_numpy(float))}
        markets.append(
            Market(
                symbol,
                Bars(stamps, *[close] * 4, 0 * close),
                DAY,
                252,
                closes_only=True,
                terms=terms,
                columns=carry,
            )
        )
    frames = Frames(markets)
    risk = frames.own(lambda bars: bars.close.pct_change().rolling(60).std(ddof=0))
    signal = (frames.own(lambda bars: bars.close.pct_change(250)) / (risk * 16)).clip(-2, 2)
    signal += (3 * frames.own(lambda bars: bars.carry.rolling(40).mean()) / (risk * 16)).clip(-2, 2)
    weights = (frames.over_own_bars(signal, lambda values: ema(values, 8)) / risk).div(
        frames.listed.sum(axis=1), axis=0
    )
    rule = parse(
        "risk = volatility(60)\ntrend = clip(roc(close, 250) / (risk * 16), -2, 2)\n"
        'carry = clip(3 * sma(column("carry"), 40) / (risk * 16), -2, 2)\n'
        "weight = ema(trend + carry, 8) / risk / members()\ntarget_volatility = 0.1"
    )
    equity, _ = simulate(frames, weights, Costs(), target_volatility=0.1)
    np.testing.assert_allclose(History(markets, Costs()).run(rule).equity, equity, rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("weight = 1\nstop_loss = 2", "does not go with weight"),
        ("weight = 1\nlong_entry = close > 0", "does not go with weight"),
        ("long_entry = close > 0\ntarget_volatility = 0.1", "does nothing without weight"),
        ("weight = 1\ntarget_volatility = 10", "0.1 for 10%"),
        ("weight = 1\nbuffer = close", "fixed number"),
        ("weight = 1\nrebalance_bars = 2.5", "whole number"),
        ("weight = cross_rank(close, 3)", "by_group=True"),
        ("weight = higher('1w', cross_rank(close))", "outside it"),
        ("weight = 1\neligible = close", "condition"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(text, words):
    with pytest.raises(StrategyError, match=words):
        parse(text)


def test_a_rule_of_entries_keeps_its_own_use_of_the_new_names():
    rule = parse(
        "buffer = 0.01\nweight = 0.5\neligible = volume > 0\n"
        "long_entry = eligible and roc(close, 1) > buffer\nsize = weight"
    )
    assert (dict(rule.parameters), set(rule.slots), rule.needs_universe) == (
        {"buffer": 0.01, "weight": 0.5},
        {"long_entry", "size"},
        False,
    )


def test_columns_and_calendars_that_cannot_work_are_named():
    one, other = random_universe(2)[:2]
    assert (
        History([one, replace(other, columns={})], FREE)
        .run(parse('weight = column("carry") / 9'))
        .trades.member.max()
        == 0
    )
    with pytest.raises(DataError, match=r"'cary'.*are carry"):
        History([one, other], FREE).run(parse('weight = column("cary")'))
    shifted = replace(other, bars=replace(other.bars, timestamp=other.bars.timestamp + 3600))
    with pytest.raises(DataError, match="overlap"):
        History([one, shifted], FREE).run(parse("weight = 0.1"))
