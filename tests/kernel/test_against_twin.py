import numpy as np
import pytest
from plain_traders import SIDES
from plain_twin import simulate
from random_instruments import KINDS, case_of

from cpp_ext import _kernel
from forven_core.strategies.backtester import Backtester

SEEDS = {kind: range(200 if kind == "plain" else 100) for kind in KINDS}
EXITS = {
    "plain": {*_kernel.EXIT_REASONS} - {"resolution", "quote"},
    "perpetual": {*_kernel.EXIT_REASONS} - {"resolution", "quote"},
    "binary": {*_kernel.EXIT_REASONS} - {"ruin", "quote"},
    "hedge": {*_kernel.EXIT_REASONS} - {"quote"},
    "quotes": {"signal", "ruin", "end", "resolution", "quote"},
}


def assert_close(found, expected, name, tolerance=1e-8):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind in KINDS for seed in SEEDS[kind]])
def test_the_kernel_equals_its_plain_twin(kind, seed):
    case = case_of(kind, seed)
    costs, pessimistic = case.costs.model_copy(update={"binary_fee_bps": 700 * (seed % 2)}), seed % 3 == 1
    backtester, stamps = Backtester(case.market, costs, pessimistic=pessimistic), case.market.bars.timestamp
    slots = {
        name: backtester.values(text, as_bits=False) for name, text in case.slots.items() if name != "hedge"
    }
    hedge = case.market.others.get(case.strategy.hedge)
    twin = simulate(case.market, costs, slots, case.start, case.stop, hedge, pessimistic)
    if twin.account.gained_at_closes > 0:
        twin = simulate(case.market, costs, slots, case.start, case.stop, hedge)
    result = backtester.run(case.strategy, case.start, case.stop)
    score = backtester.score([case.strategy.program], case.start, case.stop)[0]
    trades = twin.account.trades

    assert [(each.side, each.entry_time, each.exit_time, each.exit_reason) for each in result.trades] == [
        (SIDES[each.side], stamps[each.entry_bar], stamps[each.exit_bar], each.exit_reason) for each in trades
    ]
    for name in ("entry_price", "exit_price", "quantity", "net_return"):
        assert_close(*([getattr(each, name) for each in side] for side in (result.trades, trades)), name)
    assert result.days.tolist() == twin.days
    for name in (
        "equity",
        "total_return",
        "max_drawdown",
        "daily_returns",
        "market_returns",
        "sharpe",
        "buy_and_hold_return",
        "exposure",
    ):
        assert_close(getattr(result, name), getattr(twin, name), name)
    for name in ("fees_paid", "slippage_paid", "funding_paid"):
        assert_close(getattr(result, name), getattr(twin.account, name), name)
    # The kernel holds each bar's share of its day in single precision.
    for name in ("skill_returns", "skill_sharpe"):
        assert_close(getattr(result, name), getattr(twin, name), name, 1e-5)
    for name in ("total_return", "sharpe", "skill_sharpe", "daily_drawdown"):
        assert_close(score[name], getattr(twin, name), name, 1e-5)

    lengths = np.array([max(each.exit_bar - each.entry_bar, 1) for each in trades])
    longs = lengths[[each.side > 0 for each in trades]].sum()
    assert score["trades"] == len(trades)
    assert_close(score["mean_bars_held"], lengths.sum() / max(len(trades), 1), "mean_bars_held")
    assert_close(score["long_share"], longs / max(lengths.sum(), 1), "long_share")
    assert_close(score["time_in_market"], min(lengths.sum() / (case.stop - case.start), 1), "time_in_market")


@pytest.mark.parametrize("kind", KINDS)
def test_the_random_cases_reach_every_exit_on_both_sides(kind):
    exits = set()
    for case in (case_of(kind, seed) for seed in SEEDS[kind]):
        result = Backtester(case.market, case.costs).run(case.strategy, case.start, case.stop)
        exits.update((trade.side, trade.exit_reason) for trade in result.trades)
    assert exits == {(side, reason) for side in SIDES.values() for reason in EXITS[kind]}
