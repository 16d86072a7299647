"""How much memory a machine allows, and how a search is laid out in it."""

import numpy as np
import psutil
import pytest

from evolution.memory import fitted, require_room
from evolution.problem import Problem
from forven_core.config import Costs, EvolutionConfig
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Market
from forven_core.memory import memory_limit

GB = 10**9


def problem(bars):
    return Problem([Market("M", Bars(*[np.broadcast_to(1, bars)] * 6), 60)], Costs(), EvolutionConfig())


@pytest.mark.parametrize(
    ("listing", "files", "limit"),
    [
        ("0::/", {"memory.max": "5000"}, 5000),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "4000", "c/memory.max": "1"}, 4000),
        ("4:memory:/docker/1\n3:cpu:/\n0::/", {"memory/memory.limit_in_bytes": "3000"}, 3000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
    ],
)
def test_the_lowest_limit_of_a_control_group_holds(tmp_path, listing, files, limit):
    texts = {"proc/self/cgroup": listing} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory_limit(tmp_path) == (limit or psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("bars", "cores", "gigabytes", "processes", "threads"),
    [
        (50_000, [2], 4, 5, 1),
        (50_000, [32], 16, 5, 4),
        (3_250_000, [2], 64, 2, 1),
        (3_250_000, [32], 8, 1, 1),
        (3_250_000, [32], 128, 5, 4),
        (3_250_000, [2, 2, 2], 16, 5, 2),
    ],
)
def test_islands_share_processes_where_bars_are_many(bars, cores, gigabytes, processes, threads):
    assert fitted(problem(bars), cores, gigabytes * GB)[:2] == (processes, threads)


def test_only_what_cannot_fit_is_refused():
    require_room(problem(3_250_000), 8 * GB)
    require_room(problem(13_000_000), 32 * GB)
    with pytest.raises(ForvenError, match=r"13,000,000 open bars needs about \d+.\d GB of memory"):
        require_room(problem(13_000_000), 8 * GB)
