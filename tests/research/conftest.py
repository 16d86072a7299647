import shutil

import pytest

from forven_core.clock import SimulatedClock
from forven_core.markets.generated import planted_market
from forven_core.store import Store


@pytest.fixture(scope="session")
def edge_home(tmp_path_factory):
    """A workspace in auto, whose one market, BTC, has a strong edge."""
    from research_bench import EDGE

    home = tmp_path_factory.mktemp("edge")
    with Store(home) as store:
        store.markets.add(planted_market("BTC", **EDGE))
        store.control.set_mode("auto")
    return home


@pytest.fixture
def store(edge_home, forven_home):
    from research_bench import NOON

    shutil.copytree(edge_home, forven_home, dirs_exist_ok=True)
    with Store(forven_home, SimulatedClock(NOON)) as opened:
        yield opened
