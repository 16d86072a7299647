"""One damaged price file stops only the agents that read it."""

import pytest
from swarm_cases import BIRTH, DAY, HOLD, RULE, UNSTEERED, Bench, assert_backtest_trades, market

from forven_core.markets.bars import Series
from forven_core.store.books import Books

TIMES = market("A").bars.timestamp
SERIES = Series(TIMES, TIMES, market("A").bars.close)


def damaged(bench, label):
    """Gives the hive as a new process sees it, with no bars in memory."""
    (path,) = bench.store.home.glob(f"*/{label}-*.parquet")
    path.write_bytes(b"damaged")
    now = bench.store.clock.time
    bench = Bench(bench.store.home, **bench.config.model_dump(exclude_unset=True))
    bench.store.clock.time = now
    return bench


def days_seen(bench, *agents):
    return [(bench.roster.get(each).summary.until - BIRTH) // DAY for each in agents]


@pytest.mark.parametrize("label", ["A", "S"])
def test_others_tick_and_an_import_lets_its_agents_catch_up(forven_home, label):
    bench = Bench(forven_home, "A", "B", age_cull_days=3650)
    bench.store.series.add("S", SERIES)
    reads = {"A": 'other("A")', "S": 'series("S")'}[label]
    stopped = bench.spawn(f"long_entry = {reads} > 0", "B")
    on_a, on_b = bench.spawn(RULE, "A"), bench.spawn(RULE, "B")
    bench.run(1)
    bench = damaged(bench, label)
    bench.run(2)
    assert days_seen(bench, stopped, on_a, on_b) == [1, 1 if label == "A" else 3, 3]
    faults = bench.messages("agent_fault")
    assert faults and all(f": {label} cannot be read" in each and on_b not in each for each in faults)
    assert bench.coordinator.retire(on_b).phase == "retiring"

    bench.store.markets.add(market("A"))
    bench.store.series.add("S", SERIES)
    bench.run(1)
    assert days_seen(bench, stopped, on_a) == [4, 4]


def test_a_mended_market_gives_the_trades_that_it_would_have(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent = bench.spawn(RULE, "A", capital=1000)
    bench.run(1)
    bench = damaged(bench, "A")
    bench.run(2)
    bench.store.markets.add(market("A"))
    bench.run(1)
    assert_backtest_trades(Books(bench.store).trades(agent), RULE, market("A"), BIRTH, BIRTH + 4 * DAY, 1000)


def test_an_agent_with_a_position_retires_though_its_market_is_damaged(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent = bench.spawn(HOLD, "A")
    bench.run(2)
    before = bench.roster.get(agent).summary
    bench = damaged(bench, "A")
    retired = bench.coordinator.retire(agent)
    assert before.positions and (retired.summary.positions, retired.summary.profit) == ([], before.profit)
    assert (retired.phase, retired.capital) == ("retiring", 0) and "last prices" in retired.reason
