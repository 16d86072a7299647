"""A permutation test in which the whole search is run again on each shuffle."""

import math
from dataclasses import replace

import numpy as np

from evolution.pool import IslandPool
from evolution.problem import Problem
from evolution.progress import Run
from evolution.search import Search
from forven_actors.operations.measurements import Audit
from forven_core.display import Reporter, silent
from forven_core.markets.resampled import shuffled
from forven_core.store import Store


def audit(
    pool: IslandPool, store: Store, problem: Problem, run: Run, shuffles: int, report: Reporter
) -> Audit:
    """Every search starts from nothing, the real one too, so that all of them have the same chances."""
    merits: list[float] = []
    for number in range(shuffles + 1):
        report("Auditing", number, shuffles + 1, "shuffled bars" if number else "real bars")
        rng = np.random.default_rng([run.seed, number])
        markets = shuffled(problem.markets, rng) if number else problem.markets
        search = Search(pool, store, replace(problem, markets=markets), "audit")
        search.run(run, search.blank(), silent, "")
        merits.append(search.findings().best_merit)
        search.forget()
    rank = 1 + sum(merit >= merits[0] for merit in merits[1:])
    real, *others = (merit if math.isfinite(merit) else None for merit in merits)
    return Audit(
        market=", ".join(problem.names),
        generated=any(market.generated for market in problem.markets),
        generations=run.generations,
        real_merit=real,
        shuffled_merits=others,
        rank=rank,
        p_value=rank / (shuffles + 1),
    )
