"""Times whole `forven` commands, from start to exit, and the gauntlet's checks on one core.

    python benchmarks/command_speed.py [FILE ...] [--only PART ...]

Each file of bars becomes a market; without one, it generates 77,000 hourly bars. Generated markets add the other
kinds of work: ten markets at once, a hedge, quotes and an outside series. The parts are:

    whole      default research on the first market, and the demo, with the peak memory of all their processes
    rules      backtest, gauntlet, show and export, for each kind of work
    sweeps     1,000 settings on the first market, fewer on ten markets, and a comparison
    research   what a short campaign spends outside its search, and its report's size
    aged       listings, show and export, among 30,000 strategies and a million events
    checks     every check of the gauntlet in one process, whether or not the earlier ones pass
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from aged_workspace import age
from family_memory import family_megabytes

from forven_actors import HiveConfig, HiveController
from forven_core.config import Costs, GauntletConfig
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets, whole_markets
from gauntlet.examination import prepare, run_gates
from gauntlet.subject import Holdout, Subject

PARTS = ("whole", "rules", "sweeps", "research", "aged", "checks")
DIPS = '"""Sharp dips tend to revert."""\nlong_entry = zscore(close, 24) < -1\nlong_exit = zscore(close, 24) > 0\n'
QUOTES = (
    '"""Impatient traders pay for liquidity."""\nbid = close - atr(24)\nask = close + atr(24)\nlots = 4\n'
)
AVERAGES = "fast = 10\nslow = 100\ngap = sma(close, fast) - sma(close, slow)\n"
CROSS = f"{AVERAGES}long_entry = gap > 0\nlong_exit = gap < 0\n"
LISTINGS = ("--help", "data list", "strategies", "approvals", "agents", "status", "crucibles", "events")
# So low that the search's rules pass on open bars, and the later checks are reached.
LENIENT = ("--fee-bps", "0", "--slippage-bps", "0", "--preset", "relaxed")


class Work(NamedTuple):
    """`scope` is what asks a search for rules of that kind."""

    label: str
    markets: list[str]
    rule: str = DIPS
    scope: tuple[str, ...] = ()

    @property
    def options(self) -> list[str]:
        return [word for name in self.markets for word in ("--market", name)]


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    document: Any


def run(home: Path, *arguments: object, watch: bool = False) -> Timed:
    """Memory is measured only if watched, with shared pages counted once."""
    command = [str(each) for each in (Path(sys.executable).with_name("forven"), *arguments)]
    environment = os.environ | {"FORVEN_HOME": str(home), "TMPDIR": str(home)}
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile("w+") as errors:
        started, peak = time.perf_counter(), 0.0
        process = psutil.Popen(command, env=environment, stdout=out, stderr=errors)
        while watch and process.poll() is None:
            peak = max(peak, family_megabytes(process))
            time.sleep(0.5)
        failed, seconds = process.wait(), time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if failed:
            raise SystemExit(f"{' '.join(command)} failed: {errors.read()}")
        return Timed(seconds, peak, json.load(out) if "--json" in command else None)


def median(home: Path, *arguments: object) -> float:
    return statistics.median(run(home, *arguments).seconds for _ in range(3))


def row(label: str, *cells: object) -> None:
    print(f"{label:26}", *(f"{each:>11.2f}" if isinstance(each, float) else f"{each:>11}" for each in cells))


def stock(home: Path, files: list[Path]) -> list[Work]:
    """Fills the workspace, and gives the kinds of work that it can do."""
    given = {file.name: file for file in files} or {"generated": noise_market("M", 0, years=8.8)}
    ten = [noise_market(f"N{seed}", seed) for seed in range(1, 11)]
    days = ten[0].bars.timestamp[::24]
    with HiveController(HiveConfig(home=home)) as hive:
        for name, source in (given | {market.name: market for market in ten}).items():
            hive.add_market(name, source)
        hive.store.series.add("S", Series(days, days, np.random.default_rng(0).normal(size=len(days))))
    return [
        *(Work(name, [name]) for name in given),
        Work("ten markets", [market.name for market in ten]),
        Work("hedge", ["N1"], f'{DIPS}hedge = "N2"', ("--hedge", "N2")),
        Work("quotes", ["N3"], QUOTES, ("--quotes",)),
        Work("series", ["N4"], f'{DIPS}short_entry = series("S") > 2', ("--with", "S")),
    ]


def whole(home: Path, work: Work) -> None:
    row("", "seconds", "MB")
    for arguments in (["research", *work.options], ["demo"]):
        timed = run(home, *arguments, watch=True)
        row(arguments[0], timed.seconds, f"{timed.megabytes:,.0f}")


def rules(home: Path, works: list[Work]) -> None:
    row("seconds", "backtest", "--json", "--report", "gauntlet", "checks run", "show", "export")
    for work in works:
        backtest = ["backtest", work.rule, "--market", work.markets[0]]
        backtests = [median(home, *backtest, *more) for more in ([], ["--json"], ["--report"])]
        seconds, _, judged = run(home, "gauntlet", work.rule, *work.options, *LENIENT, "--json")
        export = run(home, "export", judged["id"], "--to", home / "export", "--force").seconds
        row(
            work.label,
            *backtests,
            seconds,
            len(judged["checks"]),
            run(home, "show", judged["id"]).seconds,
            export,
        )


def sweeps(home: Path, works: list[Work]) -> None:
    row("sweep, seconds", "settings", "text", "--json", "--report")
    first, ten = works[0], next(each for each in works if len(each.markets) > 1)
    weights = f"{AVERAGES}weight = sign(gap) / members()\n"
    for label, work, rule, fasts in (
        ("entries", first, CROSS, 25),
        ("entries with a stop", first, f"{CROSS}stop_loss = 3 * atr(14)\n", 25),
        ("weights", first, weights, 25),
        ("weights, ten markets", ten, weights, 2),
        ("entries, ten markets", ten, CROSS, 1),
    ):
        sweep = ["sweep", rule, *work.options, "--set", f"fast=4:{4 * fasts}:4", "--set", "slow=120:900:20"]
        row(label, 40 * fasts, *(median(home, *sweep, *more) for more in ([], ["--json"], ["--report"])))
    row("compare", 3, median(home, "compare", CROSS, DIPS, weights, *first.options))


def research(home: Path, works: list[Work]) -> None:
    row("10 generations", "search s", "the rest s", "candidates", "most checks", "report MB")
    for work in works:
        arguments = ["research", *work.options, *work.scope, *LENIENT, "--generations", 10, "--json"]
        seconds, _, found = run(home, *arguments)
        checks = [len(each["checks"]) for each in found["candidates"]]
        searched, size = found["search_seconds"], Path(found["report"]).stat().st_size / 1e6
        row(work.label, searched, seconds - searched, len(checks), max(checks, default=0), size)


def aged(home: Path, strategies: int) -> None:
    last = age(home, strategies).strategies[-1]
    row(f"{strategies:,} strategies", "seconds")
    for command in LISTINGS:
        row(command, median(home, *command.split()))
    for name, *more in (["show"], ["backtest"], ["export", "--to", home / "export", "--force"]):
        row(str(name), median(home, name, last, *more))


def checks(home: Path, works: list[Work]) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    row("every check, one core", "seconds")
    with Store(home) as store:
        for work in [works[0]._replace(label="first, loading libraries"), *works]:
            rule, started = parse(work.rule), time.perf_counter()
            subject = Subject(
                rule, History(open_markets(store, work.markets, rule), Costs()), GauntletConfig()
            )
            prepare(subject, tune=True)
            sealed = History(
                whole_markets(store, work.markets, rule), Costs(), store.markets.seal(work.markets)
            )
            run_gates(Holdout(subject, sealed, looks=1))
            row(work.label, time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    parser.add_argument("--strategies", type=int, default=30_000, help="in the aged workspace")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        works = stock(home, asked.files)
        parts = {
            "whole": lambda: whole(home, works[0]),
            "rules": lambda: rules(home, works),
            "sweeps": lambda: sweeps(home, works),
            "research": lambda: research(home, works),
            "aged": lambda: aged(home / "aged", asked.strategies),
            "checks": lambda: checks(home, works),
        }
        for name in filter(asked.only.__contains__, PARTS):
            parts[name]()
            print()


if __name__ == "__main__":
    main()
