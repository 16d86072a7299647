"""The portfolio's drawdown is that of its equity at every bar, however seldom the hive ticks."""

import numpy as np
import pytest
from swarm_cases import BIRTH, DAY, FIRST, HOLD, HOUR, RULE, UNSTEERED, Bench

from forven_core.config import Costs
from forven_core.markets.bars import Bars, Market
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
