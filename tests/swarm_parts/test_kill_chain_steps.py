import json

import numpy as np
import pytest

from swarm.risk.criticality import CriticalityMonitor, Exposure
from swarm.risk.kill_chain import KillChain, Severity

DAY = 86_400
NOW = 59 * DAY


def swarm(count, capital, alike=False, position=0.0):
    def holding(number):
        returns = np.random.default_rng(0 if alike else number).normal(0, 0.01, 60)
        return Exposure("BTC", capital, 0.0, position, np.arange(60) * DAY, returns)

    return {f"a{number}": holding(number) for number in range(count)}


def test_drawdown_ignores_deposits_reallocations_and_retirements():
    monitor = CriticalityMonitor()

    def drawdown(total, **agents):
        holdings = {name: Exposure("BTC", *money) for name, money in agents.items()}
        return monitor.observe(holdings, total, 0).drawdown.value

    assert drawdown(1000, a=(500, 200), b=(500, 0)) == 0
    assert drawdown(1000, a=(500, 200), b=(500, -120)) == pytest.approx(0.1)
    assert drawdown(1000, a=(10, 200), b=(900, -120)) == pytest.approx(0.1)
    assert drawdown(1920, b=(900, -120), c=(900, 0)) == pytest.approx(0.1)
    assert drawdown(1920, b=(900, -120), c=(900, -200)) == pytest.approx(0.19)
    assert list(monitor.state()["pnl"]) == ["b", "c"]


def test_steps_climb_latch_across_a_restart_and_clear_on_reset():
    def check(chain, loss):
        holdings = {"good": Exposure("BTC", 500, 0.0), "bad": Exposure("ETH", 500, -loss)}
        new = [trip.step for trip in chain.check(holdings, 1000, 0)]
        return new, chain.entry_scale("good"), chain.entry_scale("bad")

    chain = KillChain(max_drawdown=0.25)
    assert check(chain, 99) == ([], 1, 1)
    assert check(chain, 101) == ([Severity.PauseAgent], 1, 0)
    assert check(chain, 110) == ([], 1, 0)
    assert check(chain, 151) == ([Severity.ShrinkAll], 0.5, 0)
    assert check(chain, 300) == ([Severity.PauseAll, Severity.FlattenAll], 0, 0)
    restored = KillChain()
    restored.restore(json.loads(json.dumps(chain.state())))
    assert check(restored, -50) == ([], 0, 0)
    assert restored.step is Severity.FlattenAll
    assert "30.0%" in restored.trips[-1].reason
    chain.reset()
    assert check(chain, 300) == ([], 1, 1)
    assert check(chain, 371)[0] == [Severity.PauseAgent]


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_small_swarm_all_in_on_one_market_trips_nothing(count):
    assert KillChain().check(swarm(count, 1000 / count, True, 1000 / count), 1000, NOW) == []


@pytest.mark.parametrize(
    ("holdings", "causes"),
    [
        (swarm(10, 100, position=100), ["concentration"] * 3),
        (
            {name: each._replace(elsewhere=[("ETH", -90)]) for name, each in swarm(10, 100).items()},
            ["concentration"] * 2,
        ),
        (swarm(10, 80, alike=True), ["correlation"] * 4),
        (swarm(10, 20, alike=True, position=20), []),
        (swarm(10, 100, position=50), []),
    ],
)
def test_a_large_swarm_is_paused_only_until_it_is_within_limits(holdings, causes):
    chain = KillChain()
    for _ in range(10):
        chain.check(holdings, 1000, NOW)
    assert [trip.cause for trip in chain.trips] == causes
    assert len(chain.paused) == len(causes)


def test_a_stored_trip_that_names_no_side_binds_live_agents_too():
    chain = KillChain()
    chain.check({"a": Exposure("BTC", 500, -300)}, 1000, 0)
    state = chain.state()
    for each in (state, *state["trips"]):
        del each["live"]
    chain = KillChain()
    chain.restore(state)
    assert [chain.step_for(live) for live in (False, True)] == [Severity.FlattenAll] * 2
