"""The peak memory of `forven research` on generated bars, summed over all its processes.

python benchmarks/search_memory.py --bars 5000000 --generations 1
python benchmarks/search_memory.py --bars 5000 --members 500

Memory is the proportional set size, which counts a shared page once, read twice a second. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from forven_core.markets.generated import planted_market
from forven_core.markets.generated.universes import noise_universe
from forven_core.store import Store


def fill(home, bars, members):
    """One market has an edge, so that its finalist goes through every check."""
    with Store(home) as store:
        if members > 1:
            store.markets.add_universe("M", noise_universe("M", 1, members=members, years=bars / 261))
        else:
            years = bars / (365 * 288)
            store.markets.add(
                planted_market("M", 1, family="reversal", sharpe=4.0, years=years, bar_seconds=300)
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bars", type=int, default=1_000_000, help="Of each member.")
    parser.add_argument("--members", type=int, default=1)
    parser.add_argument("--generations", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        fill(home, given.bars, given.members)
        command = [sys.executable, "-m", "forven_actors", "research", "--market", "M", "--json"]
        command += ["--generations", str(given.generations)] if given.generations else []
        began, peak, shown, cpu = time.monotonic(), 0, 0, {}
        driver = psutil.Popen(command, env=os.environ | {"FORVEN_HOME": home}, stdout=subprocess.DEVNULL)
        while driver.poll() is None:
            sizes = []
            with suppress(psutil.Error):
                for process in (driver, *driver.children(recursive=True)):
                    sizes.append(process.memory_full_info().pss)
                    cpu[process.pid] = sum(process.cpu_times()[:2])
            if sum(sizes) > shown + 2e8:
                shown = sum(sizes)
                largest = ", ".join(f"{each / 1e9:.2f}" for each in sorted(sizes[1:], reverse=True)[:5])
                print(
                    f"{sum(sizes) / 1e9:.2f} GB: the command {sizes[0] / 1e9:.2f}, then {largest}", flush=True
                )
            peak = max(peak, sum(sizes))
            time.sleep(0.5)
    print(
        f"Peak {peak / 1e9:.2f} GB, in {time.monotonic() - began:.0f} s and {sum(cpu.values()):.0f} CPU-seconds."
    )
    sys.exit(driver.returncode)


if __name__ == "__main__":
    main()
