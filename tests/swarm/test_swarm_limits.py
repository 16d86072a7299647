"""The limits on agents and capital, under concurrent writers."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from swarm_cases import HOLD, HOUR, Bench

from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import Store
from forven_core.store.roster import Roster
from swarm.lifecycle.selection import AgentSelection

CALLS = st.tuples(st.sampled_from(["spawn", "spawn", "spawn", "retire", "rebalance"]), st.floats(1, 30_000))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(CALLS, min_size=20, max_size=40), st.integers(2, 12))
def test_limits_hold_whatever_the_order_of_calls(calls, most):
    config = HiveConfig(total_capital=50_000, max_agents=most)

    def call(kind, number):
        with Store(home) as store:  # a connection of its own, as another process would have
            roster = Roster(store)
            if kind == "spawn":
                fields = {"family": "user", "source": "user", "markets": ["A"], "by_operator": True}
                with suppress(ForvenError):
                    roster.admit(config, number, strategy_id=None, born=0, **fields)
            elif kind == "retire":
                for agent in roster.agents()[:1]:
                    roster.update(agent.id, retired=1)
            else:
                with store.database.transaction():
                    for agent in roster.agents():
                        roster.update(agent.id, fitness=1 + number / 30_000)
                    AgentSelection(store, config).rebalance(roster.agents(), frozen=False)
            return [each.capital for each in roster.agents()]

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        home = Path(folder)
        for held in pool.map(call, *zip(*calls, strict=True)):
            assert len(held) <= most
            assert sum(held) <= 50_000 + 1e-9
            assert max(held, default=0) <= 7500


def test_money_cut_from_an_open_trade_goes_to_nobody_until_the_trade_ends(forven_home):
    bench = Bench(
        forven_home, "A", total_capital=1000, max_capital_per_agent_pct=0.9, weights="equal", pheromones=False
    )
    first = bench.spawn(HOLD + "\nmax_bars = 10", "A", capital=100)
    bench.run(12, HOUR)  # its second trade has all that the cap allows
    second = bench.roster.get(bench.spawn(HOLD + "\nmax_bars = 1", "A", capital=500))
    assert (second.capital, second.stake) == pytest.approx((100, 500))
    assert "open trades" in second.notice
    held = []
    for _ in range(12):
        bench.run(1, HOUR)
        held.append([sum(each.value for each in agent.summary.positions) for agent in bench.roster.agents()])
    assert max(map(sum, held)) < 1030  # prices move
    assert held[0] + held[-1] == pytest.approx([900, 100, 500, 500], rel=0.05)
    assert bench.roster.get(first).capital == pytest.approx(500)


def test_capital_is_clamped_and_the_caller_told(forven_home):
    bench = Bench(forven_home, "A", total_capital=1000, max_capital_per_agent_pct=0.6)
    first, second = (bench.roster.get(bench.spawn(HOLD, "A", capital=900)) for _ in range(2))
    assert (first.capital, second.capital) == (600, 400)
    assert "60%" in first.notice
    assert "left" in second.notice
    with pytest.raises(ForvenError, match="total_capital"):
        bench.spawn("short_entry = close > 0", "A")
    assert bench.store.strategies.count() == 1


@pytest.mark.parametrize("capital", [0, -5, float("nan"), float("inf"), "a lot"])
def test_bad_capital_stores_nothing(forven_home, capital):
    bench = Bench(forven_home, "A")
    with pytest.raises(ForvenError, match="capital is"):
        bench.spawn(HOLD, "A", capital=capital)
    assert (bench.roster.agents(), bench.store.strategies.count()) == ([], 0)


def test_with_fixed_weights_a_newcomer_gets_the_rest_of_its_stake_once_it_is_free(forven_home):
    settings = {"total_capital": 1000, "max_capital_per_agent_pct": 0.9, "pheromones": False}
    bench = Bench(forven_home, "A", weights="equal", **settings)
    bench.spawn(HOLD + "\nmax_bars = 10", "A", capital=100)
    bench.run(12, HOUR)  # its second trade has 900
    bench = Bench(forven_home, weights="fixed", **settings)
    bench.store.clock.time += 12 * HOUR
    bench.spawn(HOLD + "\nmax_bars = 1", "A", capital=500)

    def capital_after(hours):
        bench.run(hours, HOUR)
        return [each.capital for each in bench.roster.agents()]

    assert capital_after(3) == pytest.approx([500, 100])
    bench.store.control.halt("A test.", "a person")
    assert capital_after(9) == pytest.approx([500, 100])
    bench.store.control.resume()
    assert capital_after(1) == pytest.approx([500, 500])
    assert sum(capital_after(1)) <= 1000
    assert bench.run(1, HOUR)[0]["scaled"] == 0
