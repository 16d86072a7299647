import json
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import expm

from forven_core.errors import ForvenError
from pheromone.channels import HALF_LIFE_HOURS, PheromoneChannel, Reading
from pheromone.field import PheromoneField

DAY = 86_400


def linked():
    field = PheromoneField({"toxicity": 48}, diffusion_per_day=0.5)
    field.advance(0)
    field.link({("A", "B"): 0.8, ("C", "B"): 0.4, ("A", "D"): 0.1, ("A", "E"): -0.9})
    field.deposit("A", PheromoneChannel.Toxicity, 8)
    return field


def test_channels_need_no_numpy():
    code = "import sys, pheromone.channels, pheromone.steering; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("channel", PheromoneChannel)
def test_a_deposit_is_weighted_and_halves_in_its_half_life(channel):
    field = PheromoneField()
    field.advance(1000)
    field.deposit("BTC", channel, amount=0.8, agent_fitness=1.5, reputation=0.5)
    assert field.sense("BTC") == pytest.approx(Reading(**{channel: 0.6}))
    field.advance(1000 + HALF_LIFE_HOURS[channel] * 3600)
    field.advance(0)
    assert field.sense("BTC") == pytest.approx(Reading(**{channel: 0.3}))
    assert field.sense("unknown") == (0.0,) * 9


def test_diffusion_solves_the_heat_equation_and_conserves_the_total():
    field = linked()
    field.advance(2 * DAY)
    laplacian = np.array([[0.8, -0.8, 0], [-0.8, 1.2, -0.4], [0, -0.4, 0.4]])
    levels = [field.sense(market).toxicity for market in "ABCDE"]
    assert levels == pytest.approx([*expm(-laplacian) @ [4, 0, 0], 0, 0])
    assert sum(levels) == pytest.approx(4)


def test_slicing_time_and_restarting_change_nothing():
    whole, sliced = linked(), linked()
    whole.advance(5 * DAY)
    for now in [*np.sort(np.random.default_rng(0).uniform(0, 5 * DAY, 40)), 5 * DAY]:
        saved = json.loads(json.dumps(sliced.state()))
        sliced = PheromoneField({"toxicity": 48}, diffusion_per_day=0.5)
        sliced.restore(saved)
        sliced.advance(now)
    for market in "ABC":
        assert sliced.sense(market) == pytest.approx(whole.sense(market))


@pytest.mark.parametrize("bad", [-1, math.nan, math.inf, 1e300, "1", None])
@pytest.mark.parametrize("name", ["amount", "agent_fitness", "reputation"])
def test_bad_numbers_are_refused_and_leave_no_trace(name, bad):
    field = PheromoneField()
    with pytest.raises(ForvenError, match=name):
        field.deposit("BTC", "bullish", **{"amount": 1, name: bad})
    assert field.snapshot() == {}


def test_an_unknown_channel_is_refused():
    with pytest.raises(ForvenError, match="regime_mr"):
        PheromoneField().deposit("BTC", "fear", 1)
