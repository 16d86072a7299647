"""A few cells of benchmarks/kill_matrix.py, and what keeps a death from blocking the next start."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest
import ray
from killed_commands import SETTINGS, Operation, disturbed, edge_workspace, undisturbed
from killed_services import Server, trading
from killing import Site, during, stored, until

from forven_actors import ForvenError, HiveConfig
from forven_actors.cluster.ownership import owning, published
from forven_actors.hosting.actor import hosted
from forven_core.markets.generated import planted_rule
from forven_core.markets.generated.universes import noise_universe
from forven_core.scratch import scratch_folder
from forven_core.store import Store
from forven_core.store.books import Books
from forven_core.store.database import locked
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from swarm.lifecycle.factory import AgentFactory

HOLDER = """
import pathlib, sys
from forven_actors.cluster.connection import Address
from forven_actors.cluster.ownership import owning, publish
from forven_core.scratch import scratch_folder

home = pathlib.Path(sys.argv[1])
with owning(home), scratch_folder("held") as folder:
    publish(home, Address("127.0.0.1:9", None))
    print(folder, flush=True)
    sys.stdin.read()
"""


def test_a_look_that_was_spent_before_a_kill_is_the_only_one(tmp_path):
    arguments = ("gauntlet", planted_rule("reversal", 1), "--market", "M")
    judging = Operation(edge_workspace(tmp_path), arguments, {"driver": stored("looks")})
    expected = undisturbed(judging)
    assert (len(expected["looks"]), expected["result"]["verdict"]) == (1, "certified")
    assert dict(disturbed(judging, ["driver"], expected))["driver"].startswith("Killed.")


def test_a_search_outlives_its_archive_and_says_so_when_ray_is_killed(tmp_path):
    arguments = ("evolve", "--market", "M", "--generations", 60, *SETTINGS)
    moments = dict.fromkeys(("archive", "head"), during("IslandActor.advance"))
    search = Operation(edge_workspace(tmp_path), arguments, moments)
    expected = undisturbed(search)
    assert dict(disturbed(search, ["archive"], expected)) == {"archive": "finished with the same result"}
    assert dict(disturbed(search, ["head"], expected))["head"].startswith("Ray stopped (exit code -9).")


def test_a_portfolios_equity_is_its_backtests_though_its_ticks_are_killed():
    rule = parse(
        "weight = roc(close, 20) / volatility(20) / members()\ntarget_volatility = 0.1\nbuffer = 0.1"
    )
    members, config = noise_universe("U", 1, members=6, years=2), HiveConfig(weights="fixed")
    born, *later = members[0].bars.timestamp[[-40, -30, -29, -10]].tolist()
    with Site() as site, Store(site.home) as store:
        (site.home / "hive.yaml").write_text("weights: fixed")
        store.markets.add_universe("U", [each.before(born) for each in members])
        agent = AgentFactory(store, config).from_rule(rule, ["U"])
        for time in later:
            store.markets.add_universe("U", [each.before(time) for each in members])
            before = Books(store).revisions()
            tick = site.start("tick", "--config", "hive.yaml")
            assert tick.kill("driver", lambda _: Books(store).revisions() != before)  # noqa: B023
            assert tick.finish() == "Killed."
        growth = [mark.growth for mark in Books(store).marks(agent.id)]
    expected = History(members, config.costs, agent.born, pessimistic=False).run(rule).equity
    assert len(growth) >= 29
    assert growth == pytest.approx(expected[: len(growth)], rel=1e-10)


def test_a_killed_holder_leaves_no_lock_address_or_folder(forven_home, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (someones := tmp_path / "forven-notes").mkdir()
    command = [sys.executable, "-c", HOLDER, forven_home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        folder = tmp_path / holder.stdout.readline().strip()
        with (
            scratch_folder("other"),
            pytest.raises(ForvenError, match=f"held by process {holder.pid} "),
            owning(forven_home, 0),
        ):
            pass
        assert (folder.exists(), published(forven_home)) == (True, ("127.0.0.1:9", None))
        holder.kill()
    assert published(forven_home) is None
    with scratch_folder("other"), owning(forven_home):
        pass
    assert list(tmp_path.iterdir()) == [someones]


def test_a_workspace_in_a_scratch_folder_can_lock_it_as_it_does_on_a_full_disk():
    with scratch_folder("workspace") as folder, locked(folder, wait=False):
        assert folder.exists()
    assert not folder.exists()


def test_a_host_that_restarts_to_a_held_workspace_takes_it_once_it_is_free(cluster, forven_home):
    def health():
        try:
            return host.health().status
        except ForvenError as error:
            return str(error)

    with hosted(HiveConfig(home=forven_home), daemons=False) as host:
        os.kill(ray.get(host.actor.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
        with owning(forven_home, 60):
            until(lambda: f"held by process {os.getpid()} " in health(), 60)
        until(lambda: health() == "ok", 60)
        assert published(forven_home)


def test_a_served_hive_begins_with_its_gateway_and_trades_on_after_its_host_is_killed():
    with trading() as (site, trader):
        server = Server(site).command
        trader.turn(server)
        assert site.rows("SELECT message FROM events WHERE kind = 'floor.fault'") == []
        assert server.kill("host")
        trader.turn(server)
        server.stop()
