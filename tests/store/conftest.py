import numpy as np
import pytest

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Bars, Market
from forven_core.store import Store


class StoppedClock:
    def now(self):
        return 1_700_000_000.5


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "home", StoppedClock()) as opened:
        yield opened


@pytest.fixture
def day():
    """The time at which a day of `walk` starts."""
    return lambda number: 1_577_836_800 + number * DAY_SECONDS


@pytest.fixture
def walk(day):
    """Days `start` to `stop` of a seeded hourly walk. `noise` adds a second, unrelated walk."""

    def make(name, start=0, stop=200, *, seed=0, noise=0.0, hours=1):
        steps = np.random.default_rng(seed).normal(0, 0.005, 24_000)
        steps += noise * np.random.default_rng(99).normal(0, 0.005, 24_000)
        close = (100 * np.exp(steps.cumsum()))[start * 24 + hours - 1 : stop * 24 : hours]
        stamps = np.arange(day(start), day(stop), 3600 * hours)
        bars = Bars(stamps, close.copy(), close * 1.01, close * 0.99, close, np.ones(len(close)))
        return Market(name, bars, 3600 * hours)

    return make
