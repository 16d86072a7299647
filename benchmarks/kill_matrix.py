"""Kills each kind of process during each long command, with SIGKILL, and runs commands against each other.

python benchmarks/kill_matrix.py [OPERATION ...]

A command must finish with the result of an undisturbed run, or fail with one line and give that result when it is
run again. No stored row is lost, the looks are the same, the store is sound, and no process or temporary file is left.
Exits with 1 if any of that fails. The researcher is a part of the host, or of `daemon run`'s driver.
The gauntlet, a tick, an import and a fetch run in their driver alone.
"""

import argparse
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

import numpy as np

sys.path += [
    str(Path(__file__).resolve().parents[1] / "tests" / name) for name in ("faults", "floor", "exchanges")
]
from killed_commands import SETTINGS, Operation, disturbed, edge_workspace, undisturbed
from killed_services import Server, trading
from killing import TITLES, Site, during, stored
from loopback import Loopback
from small_disk import fill
from venues import HOUR, Binance, candles

from forven_actors.operations.spawning import spawn
from forven_core.config import HiveConfig
from forven_core.markets.generated import noise_market, planted_rule
from forven_core.store import Store

SEARCHING = during("IslandActor.advance")
SEARCH = {"island": SEARCHING, "archive": SEARCHING, "driver": SEARCHING}
SWARM = ("agent", "field", "store", "executor", "coordinator")
CLUSTER = ("raylet", "gcs", "head")
M = ("--market", "M", *SETTINGS)


def said(words, times=1):
    return lambda command: command.said.count(words) >= times


def ray_start(folder):
    moments = dict.fromkeys(("driver", *CLUSTER), lambda command: command.find(TITLES["raylet"]))
    return Operation(edge_workspace(folder), ("evolve", *M, "--generations", 1), moments)


def evolve(folder):
    moments = SEARCH | dict.fromkeys(CLUSTER, SEARCHING)
    return Operation(edge_workspace(folder), ("evolve", *M, "--generations", 100), moments)


def dream(folder):
    moments = SEARCH | {"driver": stored("checkpoints")}
    return Operation(edge_workspace(folder), ("dream", *M, "--generations", 1000), moments)


def research(folder):
    return Operation(edge_workspace(folder), ("research", *M), SEARCH | {"driver": stored("looks")})


def gauntlet(folder):
    arguments = ("gauntlet", planted_rule("reversal", 1), *M)
    return Operation(edge_workspace(folder), arguments, {"driver": stored("looks")})


def audit(folder):
    arguments = ("audit", *M, "--shuffles", 2, "--generations", 30)
    return Operation(edge_workspace(folder), arguments, SEARCH | {"driver": said("Auditing 1/")})


def calibrate(folder):
    arguments = ("calibrate", "--nulls", 0, "--edges", 1, "--sharpe", 4, "--years", 3, *SETTINGS)
    return Operation(
        edge_workspace(folder),
        arguments,
        {"worker": during("WorkerActor.run"), "driver": stored("checkpoints")},
    )


def replay(folder):
    arguments = ("replay", *M, "--actors", "--unseal", "--interval-hours", 120, "--generations", 2)
    moments = {victim: said("Replaying", tenths) for tenths, victim in enumerate(SWARM, 2)}
    return Operation(edge_workspace(folder), arguments, moments | {"driver": said("Replaying", 8)})


def tick(folder):
    whole = noise_market("M", 1, years=4)
    with Store(folder) as store:
        store.markets.add(whole.before(int(whole.bars.timestamp[5000])))
        for window in (5, 20):
            spawn(
                store, HiveConfig(), f"long_entry = close > sma(close, {window})\nmax_bars = 3\n", ["M"], 1000
            )
        store.markets.add(whole)

    def books(_, site):
        return site.rows("SELECT summary FROM agent_books"), site.rows("SELECT document FROM agent_trades")

    return Operation(folder, ("tick",), {"driver": stored("agent_trades")}, books)


def daemon_run(folder):
    with Store(edge_workspace(folder)) as store:
        store.control.set_mode("auto")

    def certified(document, site):
        return document["errors"], [each["certified"] for each in document["markets"]]

    arguments = ("daemon", "run", "--cycles", 12, *SETTINGS)
    return Operation(folder, arguments, SEARCH | {"driver": stored("looks")}, certified)


def data_import(folder):
    bars = noise_market("BIG", 1, years=5, bar_seconds=300).bars
    header = ",".join(vars(bars))
    np.savetxt(
        edge_workspace(folder) / "big.csv",
        np.column_stack([*vars(bars).values()]),
        "%.12g",
        ",",
        header=header,
        comments="",
    )

    def writing(command):
        return len(list(command.site.home.glob("bars/*"))) > 1

    return Operation(folder, ("data", "import", "big.csv", "--name", "BIG"), {"driver": writing}, _bars)


def data_fetch(folder):
    start = 1_600_000_000 // HOUR * HOUR
    server = Loopback(Binance(start + 20_001 * HOUR, candles(start, 20_000)))
    arguments = ("data", "fetch", "binance", "BTC/USDT", "--name", "F", "--base-url", server.url)
    span = ("--since", "2020-10-01", "--until", "2022-12-01")
    return Operation(
        edge_workspace(folder),
        (*arguments, *span),
        {"driver": lambda _: len(server.asked("klines")) % 20 in range(5, 15)},
        _bars,
    )


def _bars(_, site):
    with Store(site.home) as store:
        prints = [store.markets.load(name).fingerprint() for name in store.markets.names()]
    return prints, len(list(site.home.glob("bars/*")))


def command_rows(build, folder):
    operation = build(folder)
    expected, ending = undisturbed(operation), ("driver", *CLUSTER)
    # Apart, or starting again would hide what the actors' deaths had done.
    yield from disturbed(operation, [each for each in operation.moments if each not in ending], expected)
    for victim in ending:
        if victim in operation.moments:
            yield from disturbed(operation, [victim], expected)


def floor(folder):
    with trading() as (site, trader):
        command = site.start("floor")
        trader.turn(command)
        for other in ("tick", "floor"):
            assert f"held by process {command.process.pid} (forven floor)" in site.start(other).finish()
            yield f"none; `{other}` beside it", "was told who holds the workspace"
        for victim in ("gateway", "floor", *SWARM):
            assert command.kill(victim)
            trader.turn(command)
            yield victim, "traded on"
        for victim in ("driver", "raylet"):
            assert command.kill(victim)
            ending, command = command.finish(), site.start("floor")
            trader.turn(command)
            yield victim, f"{ending} [Run again, it traded on]"
        command.stop()


def serve(folder):
    asked = {"markets": ["M"], "generations": 1500}
    with Site(edge_workspace(folder)) as site:
        expected = site.start("evolve", *M, "--generations", asked["generations"]).result()["front"]
    with trading(folder, evolution={"islands": 2}) as (site, trader):
        options = ("--config", site.home / "serve.yaml")
        options[1].write_text(trader.rig.config.model_dump_json(exclude_unset=True))
        server = Server(site, *options)
        trader.turn(server.command)
        assert not site.rows("SELECT 1 FROM events WHERE kind = 'floor.fault'"), (
            "the floor began with a fault"
        )
        for victim in ("driver", "host"):
            job = server.ask("/jobs/evolve", asked)["id"]
            server.await_progress(job)
            assert server.command.kill(victim)
            if victim == "driver":
                server = Server(site, *options)
            server.job(job, lambda job: job["state"] == "interrupted")
            trader.turn(server.command)
            yield victim, "its job was interrupted; it came back and traded on"
        job = server.ask("/jobs/evolve", asked)["id"]
        for victim in ("island", "archive", "replica"):
            server.await_progress(job)
            assert server.command.kill(victim)
        assert server.job(job, lambda job: job["ended_at"])["result"]["front"] == expected
        yield "island, archive, replica", "its job, asked for again, gave the same result"
        for victim in ("serve controller", "proxy", "floor", "gateway", *SWARM):
            assert server.command.kill(victim)
            trader.turn(server.command)
            assert server.ask("/health")["daemons"]["floor"]
            yield victim, "answered and traded on"
        assert site.start("research", *M, "--generations", 10).result()["evaluated"]
        assert server.ask("/jobs")["jobs"][0]["kind"] == "research"
        yield "none; `research` beside it", "attached"
        for other in ("floor", "serve"):
            assert "hosted hive" in site.start(other).finish()
            yield f"none; `{other}` beside it", "was told who holds the workspace"
        server.command.stop()


def full_disk(folder):
    """The workspace and Ray's own files share the disk, as they usually do."""
    with trading(edge_workspace(folder), megabytes=96) as (site, trader):
        server = Server(site)
        trader.turn(server.command)
        job = server.ask("/jobs/dream", {"markets": ["M"], "generations": 1_000_000})["id"]
        server.await_progress(job)
        fill(site.home)
        trader.turn(server.command, signalled=False)
        assert server.ask("/risk")["halt"]["source"] == "the disk watch"
        yield "none; the disk filled", "the floor halted and closed its position"
        fill(site.home)
        assert "is full" in server.job(job, lambda job: job["ended_at"])["error"]
        yield "none; the disk filled", "the job failed with one line"
        (site.home / "filler").unlink()
        site.start("resume", "--confirm", "--halt", str(server.ask("/risk")["halt"]["id"])).result()
        trader.turn(server.command)
        yield "none; room was made", "resumed and traded on"
        server.command.stop()


def two_researches(folder):
    with Site(edge_workspace(folder)) as site:
        commands = [site.start("research", *M) for _ in range(2)]
        refusal, result = sorted(
            (each.finish() for each in commands), key=lambda each: isinstance(each, dict)
        )
        assert "(forven research)" in refusal, refusal
        assert result["looks"] == 1
        site.check()
    yield "none; `research` beside it", "one was told who holds the workspace"


COMMANDS = (
    ray_start,
    evolve,
    dream,
    research,
    gauntlet,
    audit,
    calibrate,
    replay,
    tick,
    daemon_run,
    data_import,
    data_fetch,
)
MATRIX = {each.__name__: partial(command_rows, each) for each in COMMANDS}
MATRIX |= {each.__name__: each for each in (floor, serve, full_disk, two_researches)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("operations", nargs="*", metavar="OPERATION", help=f"Of {', '.join(MATRIX)}.")
    names = parser.parse_args().operations or list(MATRIX)
    if unknown := set(names) - MATRIX.keys():
        parser.error(f"there is no operation {unknown.pop()}")
    failed, began = [], time.monotonic()
    print(f"{'operation':<16}{'killed':<28}outcome")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            try:
                for victim, news in MATRIX[name](Path(folder)):
                    print(f"{name:<16}{victim:<28}{news}", flush=True)
            except Exception as error:
                failed.append(name)
                print(f"{name:<16}{'FAILED':<28}{error}", flush=True)
                traceback.print_exc()
    print(
        f"{len(names) - len(failed)} of {len(names)} operations passed, in {time.monotonic() - began:.0f} seconds."
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
