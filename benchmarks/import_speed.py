"""Times `forven data import` from start to exit, in a fresh workspace, with the peak memory of its process.

python benchmarks/import_speed.py                    # a million rows in each format
python benchmarks/import_speed.py --rows 10000000 --format csv
python benchmarks/import_speed.py --members 500      # a universe of 5,000 days, and then loading it
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path


def write(kind: str, rows: int, folder: Path) -> Path:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    close = (30_000 * np.exp(rng.normal(0, 0.0003, rows).cumsum())).round(2)
    open_ = np.append(close[0], close[:-1])
    seconds = 1_100_000_040 + 60 * np.arange(rows)
    stamps = pa.array(seconds, pa.timestamp("s"))
    values = {
        "open": open_,
        "high": (np.maximum(open_, close) + 5).round(2),
        "low": (np.minimum(open_, close) - 5).round(2),
        "close": close,
        "volume": rng.exponential(20, rows).round(5),
    }

    def csv(
        times: pa.Array, text: Callable[[pa.Array], pa.Array] = lambda column: column, separator: str = ","
    ) -> Path:
        table = pa.table(
            {"timestamp": times, **{name: text(pa.array(each)) for name, each in values.items()}}
        )
        options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_style="none")
        pyarrow.csv.write_csv(table, folder / "bars.csv", options)
        return folder / "bars.csv"

    path = folder / f"bars.{kind}"
    if kind == "parquet":
        pyarrow.parquet.write_table(pa.table({"timestamp": stamps, **values}), path)
    elif kind == "json":
        path.write_text(
            json.dumps(
                list(
                    zip((1000 * seconds).tolist(), *(each.tolist() for each in values.values()), strict=True)
                )
            )
        )
    elif kind == "european":
        return csv(
            pc.strftime(stamps, "%d/%m/%Y %H:%M"),
            lambda column: pc.replace_substring(column.cast(pa.string()), ".", ","),
            ";",
        )
    else:
        plain = csv(pc.strftime(stamps, "%Y-%m-%dT%H:%M:%SZ"))
        if kind == "csv.gz":
            with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as packed:
                shutil.copyfileobj(source, packed)
    return path


def write_universe(members: int, days: int, folder: Path) -> Path:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    moves = rng.normal(0, 0.015, (members, days)) + rng.normal(0, 0.01, days)
    close = (100 * np.exp(moves.cumsum(1))).ravel()
    open_ = close / np.exp(moves.ravel() / 2)
    table = {
        "date": np.tile(np.busday_offset("2000-01-03", np.arange(days)), members),
        "symbol": pa.array([f"S{each}" for each in range(members)]).take(np.arange(members).repeat(days)),
        "open": open_,
        "high": np.maximum(open_, close) * 1.01,
        "low": np.minimum(open_, close) * 0.99,
        "close": close,
        "volume": rng.exponential(1e6, len(close)).round(),
    }
    pyarrow.parquet.write_table(pa.table(table), folder / "universe.parquet")
    return folder / "universe.parquet"


def time_loading(home: Path) -> None:
    import pyarrow.parquet  # noqa: F401 - not part of what is timed

    from forven_core.store import Store
    from forven_core.strategies.language import parse
    from forven_core.strategies.loading import open_markets

    with Store(home) as store:
        rule = parse("long_entry = close > 0")
        started, cpu = time.perf_counter(), time.process_time()
        members = len(open_markets(store, ["M"], rule))
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"{'loading':9} {members:>8,} members {seconds:6.2f} s {cpu:6.2f} s of CPU")


def measure(kind: str, make: Callable[[Path], Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Written by another process, because a child starts with its parent's peak memory.
        with ProcessPoolExecutor(1) as pool:
            path = pool.submit(make, Path(scratch)).result()
        forven = str(Path(sys.executable).with_name("forven"))
        command = [forven, "data", "import", str(path), "--name", "M", "--json"]
        started = time.perf_counter()
        with subprocess.Popen(
            command, env={**os.environ, "FORVEN_HOME": f"{scratch}/home"}, stdout=subprocess.PIPE
        ) as child:
            assert child.stdout is not None
            imported = json.load(child.stdout)["rows"]
            usage = os.wait4(child.pid, 0)[2]
        seconds = time.perf_counter() - started
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        cpu = usage.ru_utime + usage.ru_stime
        print(f"{kind:9} {imported:>11,} rows {seconds:6.2f} s {cpu:6.2f} s of CPU {megabytes:6,.0f} MB")
        if kind == "universe":
            time_loading(Path(scratch, "home"))


if __name__ == "__main__":
    kinds = ["csv", "csv.gz", "parquet", "european", "json"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--format", choices=kinds, action="append", help="european is 31/01/2024;1234,5")
    parser.add_argument("--members", type=int, help="time a universe of this many instead")
    parser.add_argument("--days", type=int, default=5_000)
    arguments = parser.parse_args()
    if arguments.members:
        measure("universe", partial(write_universe, arguments.members, arguments.days))
    else:
        for each in arguments.format or kinds:
            measure(each, partial(write, each, arguments.rows))
