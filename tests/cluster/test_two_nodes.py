"""configs/serve.yaml on a cluster of two nodes, one of which is killed."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import two_nodes
import yaml

from forven_actors.cluster.embedded import PATIENT, USUAL_PRIORITY
from forven_core.config import Costs
from forven_core.markets.generated import noise_market
from forven_core.strategies.language import parse
from forven_core.trading import Trader

CONFIGS = Path(__file__).parents[2] / "configs"
DEAD_FEED = {"exchange": "binance", "symbol": "BTC/USDT", "base_url": "http://127.0.0.1:9"}
SETTINGS = {
    "evolution": {"islands": 3, "population": 20},
    "pheromones": False,
    "weights": "fixed",
    "agents_per_actor": 1,
    "floor": {"feeds": {"FED": DEAD_FEED}},
}


@pytest.fixture(scope="module")
def seen():
    if not shutil.which("unshare") or subprocess.run([*two_nodes.ISOLATED, "true"]).returncode:
        pytest.skip("no network and mount namespaces here")
    deployment = yaml.safe_load((CONFIGS / "serve.yaml").read_text())
    deployment["applications"][0]["args"] = SETTINGS
    with tempfile.TemporaryDirectory(prefix="fv") as scratch:  # short, for Ray's sockets
        Path(scratch, "serve.yaml").write_text(yaml.safe_dump(deployment))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("FORVEN_")}
        command = [*two_nodes.ISOLATED, sys.executable, two_nodes.__file__, scratch]
        environment["XDG_DATA_HOME"] = scratch
        # Linux shares the cores among sessions first. In this one, other tests would starve the islands.
        return json.loads(
            subprocess.check_output(command, env=environment, timeout=480, start_new_session=True)
        )


def test_the_cluster_file_is_one_that_ray_accepts():
    from ray.autoscaler._private.util import prepare_config, validate_config

    prepared = prepare_config(yaml.safe_load((CONFIGS / "cluster.yaml").read_text()))
    validate_config(prepared)
    assert prepared["max_workers"] == len(prepared["provider"]["worker_ips"])
    tested = {f"{name}={value}" for name, value in (USUAL_PRIORITY | PATIENT).items()}
    assert tested <= set(prepared["head_start_ray_commands"][-1].split())


def test_a_driver_without_the_workspace_searches_and_leaves_the_hive_running(seen):
    assert (seen["before"]["workspace"], seen["worker_sees"]) == ([], [])
    assert 500 < seen["before"]["evaluated"] <= 10 * 3 * 20
    assert set(seen["health"]["daemons"].values()) == {True}
    assert list(seen["health"]["faults"]) == ["floor"]  # for its dead feed


def test_islands_and_agents_spread_over_both_nodes(seen):
    places = seen["before"]["places"]
    dealt = [places[name] for name in ("Island-1", "Island-2", "Island-3", "Archive")]
    assert dealt in (["head", "worker"] * 2, ["worker", "head"] * 2)
    assert [places[agent] for agent in sorted(seen["before"]["books"])] == dealt
    assert {places[name] for name in ("HiveHost", "Store", "SwarmCoordinator")} == {"head"}


def test_the_metrics_endpoint_has_the_hives_figures(seen):
    figures = seen["metrics"]
    assert (figures["agent_capital"], len(figures["agent_fitness"])) == ([1000] * 5, 5)
    assert (figures["refusals"], figures["halted"]) == ([0, 0], [0])
    closed = noise_market("FED", 2, years=1).bars.timestamp[-1] + 3600
    assert figures["feed_age_seconds"] == [pytest.approx(time.time() - closed, abs=600)]


def test_a_dream_loses_no_generation_with_the_worker(seen):
    after = seen["after"]
    assert (after["state"], after["done"]) == ("running", sorted(after["done"]))
    total, cancelled_at = after["generations"]
    assert total == 10 + cancelled_at + 10
    assert {after["places"][name] for name in seen["before"]["places"]} == {"head"}


def test_no_agent_loses_its_books_with_the_worker(seen):
    assert seen["after"]["kept"] == seen["before"]["books"]
    whole = noise_market("M", 1, years=1)
    for window, (equity, trades) in zip((5, 10, 20, 40), seen["after"]["books"].values(), strict=True):
        rule = parse(f"long_entry = close > sma(close, {window})\nmax_bars = 3\n")
        undisturbed = Trader(rule, whole.before(int(whole.bars.timestamp[-200])), Costs(), 1000)
        closed = undisturbed.advance(whole).trades
        assert (equity, len(trades)) == (pytest.approx(undisturbed.equity), len(closed))
