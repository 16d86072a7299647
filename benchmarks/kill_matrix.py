"""Kills each kind of process during each long command, with SIGKILL, and runs commands against each other.

python benchmarks/kill_matrix.py [OPERATION ...]

A command must finish with the result of an undisturbed run, or fail with one line and give that result when it is
run again. No stored row is lost, the looks are the same, the store is sound, and no process or temporary file is left.
Exits with 1 if any of that fails. The researcher is a part of the host, or of `daemon run`'s driver.
The gauntlet, a tick, trials, an import and a fetch run in their driver alone.
"""

import argparse
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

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
from forven_core.clock import DAY_SECONDS, SystemClock
from forven_core.config import Costs, GauntletConfig, HiveConfig
from forven_core.markets.generated import noise_market, planted_market, planted_rule
from forven_core.markets.generated.universes import noise_universe, planted_universe
from forven_core.store import Store
from forven_core.strategies.language import parse
from gauntlet.trials import start_trial

SEARCHING = during("IslandActor.advance")
SEARCH = {"island": SEARCHING, "archive": SEARCHING, "driver": SEARCHING}
SWARM = ("agent", "field", "store", "executor", "coordinator")
CLUSTER = ("raylet", "gcs", "head")
M = ("--market", "M", *SETTINGS)
TREND = "weight = roc(close, 20) / volatility(20) / members()\ntarget_volatility = 0.1"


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

    return Operation(folder, ("tick",), {"driver": stored("agent_trades")}, _books)


def _books(_, site):
    return site.rows("SELECT summary FROM agent_books"), site.rows("SELECT document FROM agent_trades")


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


def universe_import(folder):
    tables = [
        pd.DataFrame(vars(each.bars)).assign(symbol=each.name.partition("/")[2])
        for each in noise_universe("U", 1, members=100, years=4)
    ]
    pd.concat(tables).to_csv(edge_workspace(folder) / "long.csv", index=False)

    def writing(command):
        return len(list(command.site.home.glob("bars/*"))) > 20

    return Operation(folder, ("data", "import", "long.csv", "--name", "U"), {"driver": writing}, _bars)


def chain_import(folder):
    days, strikes = pd.bdate_range("2020-01-06", periods=300), range(80, 121)
    index = pd.MultiIndex.from_product(
        [days, (30, 60), strikes, ("C", "P")], names=["date", "left", "strike", "right"]
    )
    chain = index.to_frame(index=False)
    worth = ((100 - chain.strike) * np.where(chain.right == "C", 1, -1)).clip(lower=0)
    bid = worth + np.sqrt(chain.left) / 2 * np.exp(-abs(100 - chain.strike) / 6)
    expiry = chain.date + pd.to_timedelta(chain.pop("left"), "D")
    chain = chain.assign(expiry=expiry, underlying_price=100, bid=bid, ask=bid + 0.1)
    chain.to_csv(edge_workspace(folder) / "chain.csv", index=False)

    def writing(command):
        return list(command.site.home.glob("chains/*"))

    def kept(_, site):
        with Store(site.home) as store:
            return store.chains.info("C").model_dump()

    return Operation(folder, ("options", "import", "chain.csv", "--name", "C"), {"driver": writing}, kept)


def _with_universe(folder):
    with Store(edge_workspace(folder)) as store:
        store.markets.add_universe(
            "U", planted_universe("U", 1, family="trend", sharpe=3, members=16, years=12)
        )
    return folder


def weight_search(folder):
    moments = SEARCH | {"island": during("IslandActor.tabulate"), "driver": stored("looks")}
    return Operation(_with_universe(folder), ("research", "--market", "U", *SETTINGS), moments)


def weight_file(folder):
    with Store(_with_universe(folder)) as store:
        members = map(store.markets.load, store.markets.members(["U"]))
        closes = pd.DataFrame(
            {each.name: pd.Series(each.bars.close, each.bars.timestamp) for each in members}
        )
    (np.sign(closes.diff(60)) / closes.shape[1]).rename_axis("time").to_csv(folder / "weights.csv")
    arguments = ("weights", "check", "weights.csv", "--market", "U", "--unseal")
    return Operation(folder, arguments, {"driver": stored("looks")})


def portfolio_tick(folder):
    members = noise_universe("U", 1, members=12, years=4)
    born = max(each.close_time() for each in members) - 400 * DAY_SECONDS
    members = [each for each in members if each.bars.count_before(born) > 100]
    with Store(folder) as store:
        store.markets.add_universe("U", [each.before(born) for each in members])
        for rule in (TREND, "long_entry = cross_rank(roc(close, 5)) < 0.3\nmax_bars = 5"):
            spawn(store, HiveConfig(), rule, ["U"], 1000)
        store.markets.add_universe("U", members)
    return Operation(folder, ("tick",), {"driver": stored("agent_trades")}, _books)


def trials(folder):
    """Three trials began 500 days before the last bar, and one command records their days and judges them."""
    market = planted_market("M", 1, family="reversal", sharpe=4, years=4)
    began = market.close_time() - 500 * DAY_SECONDS
    with patch.object(SystemClock, "now", lambda _: began), Store(folder) as store:
        store.markets.add(market.before(began))
        for seed in range(1, 4):
            rule = parse(planted_rule("reversal", seed))
            parent = store.strategies.add(
                rule.source, rule.version, ["M"], Costs(), origin="user", seen_until=None
            )
            start_trial(store, parent.id, GauntletConfig())
    with Store(folder) as store:
        store.markets.add(market)
    return Operation(folder, ("trials",), {"driver": stored("trial_days")})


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
        prints = [
            store.markets.load(name).fingerprint() for name in store.markets.members(store.markets.names())
        ]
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
    universe_import,
    weight_search,
    weight_file,
    chain_import,
    portfolio_tick,
    trials,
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
