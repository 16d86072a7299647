"""The portfolio's drawdown is that of its equity at every bar, however seldom the hive ticks."""

import numpy as np
import pytest
from swarm_cases import BIRTH, DAY, FIRST, HOLD, HOUR, RULE, UNSTEERED, Bench

from forven_core.config import Costs
from forven_core.markets.bars import Bars, Market
from forven_core.store.roster import activity, trips
from swarm import memory

SETTINGS = UNSTEERED | {"total_capital": 1000, "max_capital_per_agent_pct": 1}


def path(name, *weekly):
    """Flat at 100 until a day after the agents' birth, then straight from each week's price to the next."""
    times = np.arange(FIRST, BIRTH + 40 * DAY, HOUR)
    close = np.interp(times, BIRTH + DAY + 7 * DAY * np.arange(len(weekly) + 1), [100, *weekly])
    return Market(name, Bars(times, close, close, close, close, np.ones(len(times))), HOUR)


def held_through(home, *markets):
    bench = Bench(home, *markets, costs=Costs(fee_bps=0, slippage_bps=0), **SETTINGS)
    for each in markets:
        bench.spawn(HOLD, each.name, capital=1000 / len(markets))
    bench.run(1, 35 * DAY)
    return memory.kill_chain(bench.store, bench.config)


def test_a_peak_between_ticks_counts(forven_home):
    chain = held_through(forven_home, path("A", 120, 106.2))
    assert chain.criticality.drawdown.value == pytest.approx(0.115)
    assert chain.step == "pause_agent"


def test_a_fall_between_ticks_trips_though_it_has_been_recovered(forven_home):
    chain = held_through(forven_home, path("A", 110, 92.51, 130))
    assert [(trip.step, trip.value) for trip in chain.trips] == [
        ("pause_agent", pytest.approx(0.159)),
        ("shrink_all", pytest.approx(0.159)),
    ]
    assert chain.criticality.drawdown.value == pytest.approx(0)


def test_agents_that_offset_each_other_bar_for_bar_have_no_drawdown(forven_home):
    chain = held_through(forven_home, path("A", 140, 60, 100), path("B", 60, 140, 100))
    assert (chain.trips, chain.criticality.drawdown.value) == ([], pytest.approx(0, abs=1e-9))


def test_one_late_tick_reads_what_a_tick_at_every_bar_does(tmp_path):
    readings = []
    for ticks in (96, 1):
        bench = Bench(tmp_path / str(ticks), "A", "B", **SETTINGS)
        bench.spawn(RULE, "A", "B", capital=600)
        bench.spawn(HOLD, "B", capital=400)
        bench.run(ticks, 96 * HOUR // ticks)
        readings.append(memory.kill_chain(bench.store, bench.config).criticality.drawdown)
    assert readings[0].value > 0.001
    assert readings[1] == (pytest.approx(readings[0].value), readings[0].agent)


@pytest.mark.parametrize("live_loses", [True, False])
def test_live_and_paper_agents_are_judged_and_stopped_apart(forven_home, live_loses):
    markets = path("A", 40), path("B", 160)
    bench = Bench(forven_home, *markets, costs=Costs(fee_bps=0, slippage_bps=0), **SETTINGS)
    loser, winner = (bench.spawn(HOLD, each.name, capital=500) for each in markets)
    bench.run(1, HOUR)
    bench.roster.update(loser if live_loses else winner, stage="live_graduated", certified=True)
    for hours in (12, 24 * 9):
        bench.store.clock.time += hours * HOUR
        bench.coordinator.executor.advance()
    chain, agents = memory.kill_chain(bench.store, bench.config), bench.roster.agents()
    assert (chain.step_for(live_loses), chain.step_for(not live_loses)) == ("flatten_all", "clear")
    assert [bool(each.summary.positions) for each in agents] == [False, True]
    assert [activity(each, trips(bench.store)) == "paused" for each in agents] == [True, False]


def test_what_an_agent_lost_on_paper_does_not_follow_it_live(forven_home):
    bench = Bench(forven_home, path("A", 80, 80, 76), costs=Costs(fee_bps=0, slippage_bps=0), **SETTINGS)
    agent = bench.spawn(HOLD, "A", capital=1000)
    bench.run(1, 9 * DAY)
    bench.roster.update(agent, stage="live_graduated", certified=True)
    bench.store.clock.time += 20 * DAY
    bench.coordinator.executor.advance()
    chain = memory.kill_chain(bench.store, bench.config)
    assert chain.trips and chain.entry_scale(agent, live=True) == 1
    memory.reset_trips(bench.store, bench.config)
    lost = -200 - bench.roster.get(agent).summary.profit
    assert lost > 30
    assert memory.kill_chain(bench.store, bench.config).live_criticality.drawdown.value == pytest.approx(
        lost / 1000
    )
