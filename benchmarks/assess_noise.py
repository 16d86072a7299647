"""How often `assess` passes sweeps of noise and of real edges, and how long the whole command takes.

python benchmarks/assess_noise.py [--sweeps 200] [--only rates|speed]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy.signal import lfilter

from forven_actors import assess

DAYS, VARIANTS = 1260, 100


def sweep(rng, shared=0.0, groups=1, tails=None, memory=0.0, ragged=False, sharpe=0.0, variants=VARIANTS):
    """Each variant has `shared` of its variance from its group's factor, and the true annual `sharpe`."""

    def draw(columns):
        shape = (DAYS, columns)
        return rng.standard_t(tails, shape) * np.sqrt(1 - 2 / tails) if tails else rng.normal(size=shape)

    returns = shared**0.5 * draw(groups)[:, np.arange(variants) % groups] + (1 - shared) ** 0.5 * draw(
        variants
    )
    returns = lfilter([np.sqrt(1 - memory**2)], [1, -memory], returns, axis=0) + sharpe / np.sqrt(252)
    if ragged:
        returns[np.arange(DAYS)[:, None] < rng.integers(DAYS - 30, size=variants)] = np.nan
    return 0.005 * returns


def crossovers(rng):
    """Moving-average rules, long or short, on one random walk whose volatility comes in clusters."""
    volatility = np.exp(lfilter([0.1], [1, -0.98], rng.normal(size=DAYS)))
    moves = 0.005 * volatility * rng.standard_t(5, DAYS)
    price = pd.Series(moves.cumsum())
    sides = [
        np.sign(price - price.rolling(window).mean()).shift() for window in range(3, 3 + 2 * VARIANTS, 2)
    ]
    return np.column_stack(sides) * moves[:, None]


CASES = {
    "independent": sweep,
    "correlated 0.5": lambda rng: sweep(rng, 0.5),
    "correlated 0.9": lambda rng: sweep(rng, 0.9),
    "correlated 0.99": lambda rng: sweep(rng, 0.99),
    "five groups at 0.95": lambda rng: sweep(rng, 0.95, groups=5),
    "fat tails (t, 3), at 0.9": lambda rng: sweep(rng, 0.9, tails=3),
    "serial 0.3, at 0.9": lambda rng: sweep(rng, 0.9, memory=0.3),
    "serial 0.7, at 0.5": lambda rng: sweep(rng, 0.5, memory=0.7),
    "ragged starts, at 0.5": lambda rng: sweep(rng, 0.5, ragged=True),
    "moving averages on a random walk": crossovers,
    "one stream": lambda rng: sweep(rng, variants=1),
    "edge: Sharpe 1, at 0.9": lambda rng: sweep(rng, 0.9, sharpe=1),
    "edge: Sharpe 1.5, at 0.9": lambda rng: sweep(rng, 0.9, sharpe=1.5),
    "edge: one of Sharpe 2 among noise": lambda rng: np.c_[sweep(rng), sweep(rng, sharpe=2, variants=1)],
}


def rates(sweeps):
    dates = pd.bdate_range("2015-01-01", periods=DAYS)
    print(
        f"{sweeps} sweeps of {VARIANTS} variants and {DAYS} days: passed, deflated Sharpe over 0.95, median trials"
    )
    for number, (name, make) in enumerate(CASES.items()):
        frames = (pd.DataFrame(make(np.random.default_rng([number, seed])), dates) for seed in range(sweeps))
        found = [assess(frame, kind="returns") for frame in frames]
        passed = np.mean([each.verdict == "passed" for each in found])
        deflated = np.mean([each.deflated_sharpe > 0.95 for each in found])
        print(
            f"{name:36}{passed:7.1%}{deflated:7.1%}{np.median([each.trials for each in found]):5.0f}",
            flush=True,
        )


def speed():
    rng = np.random.default_rng(0)
    returns = 0.007 * (rng.normal(size=(5000, 1000)) + rng.normal(size=(5000, 1)))
    frame = pd.DataFrame(returns, pd.bdate_range("2000-01-03", periods=5000, name="date")).add_prefix("v")
    with tempfile.TemporaryDirectory() as folder:
        for name, table in {"17 digits.csv": frame, "6 decimals.csv": frame.round(6)}.items():
            pyarrow.csv.write_csv(pa.table(table.reset_index()), Path(folder, name))
        frame.to_parquet(Path(folder, "all.parquet"))
        frame["v0"].to_csv(Path(folder, "one.csv"))
        for path in sorted(Path(folder).iterdir()):
            runs = []
            for _ in range(3):
                began, used = time.perf_counter(), sum(os.times()[2:4])
                command = [sys.executable, "-m", "forven_actors", "assess", path, "--json"]
                variants = json.loads(subprocess.check_output(command))["variants"]
                runs.append((time.perf_counter() - began, sum(os.times()[2:4]) - used))
            wall, cpu = np.median(runs, axis=0)
            print(
                f"{path.name}: {variants} variants, {path.stat().st_size / 1e6:.0f} MB, {wall:.2f} s ({cpu:.2f} of CPU)"
            )
    began = time.perf_counter()
    assess(frame)
    print(f"The frame, from Python: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=200)
    parser.add_argument("--only", choices=["rates", "speed"])
    arguments = parser.parse_args()
    if arguments.only != "speed":
        rates(arguments.sweeps)
    if arguments.only != "rates":
        speed()
