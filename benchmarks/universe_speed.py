"""Weight rules per core-second on a universe: whole `evolve`, beside NumPy, vectorbt and KunQuant.

    python benchmarks/universe_speed.py [--members N] [--days N] [--generations N] [--only PART ...]

Needs the `benchmark` extra, a C++ compiler for KunQuant, and an idle machine. The universe is generated, with a
planted edge, so that research reaches every gate. `--days` are its open days. The parts are:

    evolve     NumPy and vectorbt are handed ready-made weights, on one core. `evolve` pays for its signals, breeding
               and Ray, is charged for every core, and is credited only with genomes whose weights are distinct
    formulas   weights alone, with no account, on one core
    commands   import, backtest, gauntlet and research, from start to exit, with the peak memory of all processes
"""

import argparse
import os
import tempfile
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ |= {"RAYON_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}

import numpy as np
import pandas as pd
from command_speed import row, run

from evolution.pool import LocalPool
from evolution.population import Population
from evolution.problem import Problem
from evolution.progress import Run
from evolution.search import Search
from evolution.storing import open_problem
from forven_actors import HiveConfig, HiveController
from forven_core.config import Scope
from forven_core.display import silent
from forven_core.markets.bars import Market
from forven_core.markets.generated.universes import planted_universe, planted_universe_rule
from forven_core.store import Store
from forven_core.store.seals import OPEN_PERCENT
from forven_core.strategies.language import compile_expression
from forven_core.strategies.universe_tables import UniverseTables

PARTS = ("evolve", "formulas", "commands")
FAMILY, SEED, COST = "cross_momentum", 0, 2.5e-4
WINDOWS = (5, 20, 60, 250)


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """After one run to warm up."""
    return min(timeit.repeat(work, number=1, repeat=repeats + 1)[1:])


def closes_of(markets: Sequence[Market]) -> pd.DataFrame:
    return pd.DataFrame({each.name: pd.Series(each.bars.close, each.bars.timestamp) for each in markets})


def accounts(markets: Sequence[Market]) -> dict[str, float]:
    """Seconds for one strategy's daily returns after costs."""
    import vectorbt

    close = closes_of(markets).ffill().bfill()
    ranks = close.pct_change(60).rank(axis=1, pct=True).fillna(0.5)
    weights = np.ascontiguousarray((ranks - 0.5) / len(markets))
    returns = np.ascontiguousarray(close.pct_change().fillna(0))

    def plain() -> object:
        gain = weights[:-1] * returns[1:]
        return gain.sum(axis=1) - COST * np.abs(weights[1:] - weights[:-1] - gain).sum(axis=1)

    def vectorbt_returns() -> object:
        terms = {"size_type": "targetpercent", "cash_sharing": True, "group_by": True, "fees": COST}
        return vectorbt.Portfolio.from_orders(close, weights, **terms, freq="1D", engine="rust").returns()

    return {"NumPy": best_seconds(plain, 20), "vectorbt": best_seconds(vectorbt_returns, 3)}


def distinct_weights(store: Store, problem: Problem, generations: int) -> int:
    """The same search again, untimed and in this process, where every genome's account can be compared."""
    behaviours: set[int] = set()

    class CountingPool(LocalPool):
        def prepare(self, problem: Problem) -> None:
            super().prepare(problem)
            evaluate = self._evaluator.evaluate

            def counted(*arguments: Any) -> Population:
                population = evaluate(*arguments)
                behaviours.update(population.scores["behaviour"].tolist())
                return population

            self._evaluator.evaluate = counted

    search = Search(CountingPool(), store, problem, "replay")
    search.run(Run(dreaming=False, seed=SEED, generations=generations), search.blank(), silent, "")
    return len(behaviours)


def evolve(home: Path, members: Sequence[Market], generations: int) -> None:
    config, cores = HiveConfig(home=home), len(os.sched_getaffinity(0))
    with HiveController(config) as hive:
        hive.store.markets.add_universe("U", members)
        result = hive.evolve(generations, markets=["U"], seed=SEED)
    with Store(home) as store:
        problem, _ = open_problem(store, ["U"], config, Scope())
        seconds = accounts(problem.markets)
        distinct = distinct_weights(store, problem, generations)
    seconds["evolve"] = result.search_seconds * cores / distinct
    print(
        f"{len(problem.markets)} members, {len(closes_of(problem.markets)):,} open days, {cores} cores: "
        f"{result.evaluated:,} genomes in {result.search_seconds:.0f} s, {distinct:,} with distinct weights"
    )
    row("", "core-ms", "x NumPy")
    for name, each in seconds.items():
        row(name, each * 1e3, seconds["NumPy"] / each)


def formulas(members: Sequence[Market], days: int) -> None:
    """Smoothed returns over risk, clipped or ranked. KunQuant's time to compile them is left out."""
    from KunQuant import Op, ops
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake
    from KunQuant.runner import KunRunner
    from KunQuant.Stage import Function

    close = closes_of(members).iloc[:days]
    markets = [each.before(int(close.index[-1]) + each.bar_seconds) for each in members]
    tables = UniverseTables([each for each in markets if len(each.bars)])
    codes = [
        compile_expression(f"ema({view.format(f'roc(close, {n}) / volatility(60)')}, 5) / volatility(60)")
        for n in WINDOWS
        for view in ("clip({}, -2, 2)", "cross_rank({})")
    ]
    builder = Op.Builder()
    with builder:
        price = Op.Input("close")
        risk = ops.WindowedStddev(price / ops.BackRef(price, 1) - 1, 60)
        for n in WINDOWS:
            move = (price / ops.BackRef(price, n) - 1) / risk
            for name, view in (("own", ops.Clip(move, 2)), ("rank", Op.Rank(move))):
                Op.Output(ops.ExpMovingAvg(view, 5) / risk, f"{name}{n}")
    layout = KunCompilerConfig(input_layout="TS", output_layout="TS")
    library = cfake.compileit([("all", Function(builder.ops), layout)], "formulas", cfake.CppCompilerConfig())
    module, executor = library.getModule("all"), KunRunner.createSingleThreadExecutor()
    inputs = {"close": np.ascontiguousarray(close.ffill(), np.float32)}
    seconds = {
        "KunQuant, single precision": best_seconds(
            lambda: KunRunner.runGraph(executor, module, inputs, 0, len(close))
        ),
        "forven, double precision": best_seconds(lambda: tables.values(codes), 2),
    }
    row("a formula alone", "core-ms")
    for name, each in seconds.items():
        row(name, each / len(codes) * 1e3)


def commands(home: Path, members: Sequence[Market]) -> None:
    prices, terms, rule = (home / name for name in ("prices.parquet", "members.csv", "rule.py"))
    symbols = [each.name.removeprefix("U/") for each in members]
    frames = (
        pd.DataFrame(
            {"timestamp": pd.to_datetime(each.bars.timestamp, unit="s", utc=True), "symbol": symbol}
            | {name: getattr(each.bars, name) for name in ("open", "high", "low", "close", "volume")}
            | {"carry": each.columns["carry"].value}
        )
        for symbol, each in zip(symbols, members, strict=True)
    )
    pd.concat(frames).to_parquet(prices, index=False)
    listed = [
        (symbol, each.terms.group, each.terms.cost_bps) for symbol, each in zip(symbols, members, strict=True)
    ]
    pd.DataFrame(listed, columns=["symbol", "group", "cost_bps"]).to_csv(terms, index=False)
    rule.write_text(planted_universe_rule(FAMILY, SEED))

    row("", "seconds", "MB", "verdict")
    for arguments in (
        ("data", "import", prices, "--name", "U", "--members", terms, "--jumps", "keep"),
        ("backtest", rule, "--market", "U"),
        ("research", "--market", "U"),
        ("gauntlet", rule, "--market", "U"),
    ):
        timed = run(home, *arguments, "--json", watch=True)
        row(
            " ".join(arguments[: 1 + (arguments[0] == "data")]),
            timed.seconds,
            round(timed.megabytes),
            timed.document.get("verdict", ""),
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--members", type=int, default=500)
    parser.add_argument("--days", type=int, default=5000)
    parser.add_argument("--generations", type=int, default=HiveConfig().evolution.universe_generations)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    years = arguments.days / 261 * 100 / OPEN_PERCENT
    members = planted_universe("U", SEED, family=FAMILY, sharpe=1.5, members=arguments.members, years=years)
    for part in arguments.only:
        with tempfile.TemporaryDirectory() as home:
            if part == "evolve":
                evolve(Path(home), members, arguments.generations)
            elif part == "formulas":
                formulas(members, arguments.days)
            else:
                commands(Path(home), members)


if __name__ == "__main__":
    main()
