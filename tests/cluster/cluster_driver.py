"""A user's script on a machine without the workspace. It prints what it sees, and waits for a line to go on."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import ray
from ray.util.state import list_actors

from forven_actors import HiveController
from forven_actors.operations.searches import Dream
from forven_core.markets.generated import noise_market

RULE = "long_entry = close > sma(close, {})\nmax_bars = 3\n"


def say(**seen):
    print(json.dumps(seen), flush=True)
    sys.stdin.readline()


def places():
    head = next(node["NodeID"] for node in ray.nodes() if "node:__internal_head__" in node["Resources"])
    living = list_actors(filters=[("state", "=", "ALIVE")])
    return {each.name: "head" if each.node_id == head else "worker" for each in living if each.name}


def books(hive):
    return {
        each.id: [each.summary.equity, hive.trades(each.id)]
        for each in hive.agents()
        if each.markets == ["M"]
    }


def follow(hive, id, generations):
    """Each count of generations done, until it has risen by this many."""
    done = [hive.host.job(id).done]
    while done[-1] < done[0] + generations and not (job := hive.host.job(id)).ended:
        done.append(job.done)
        time.sleep(0.1)
    return done


whole = noise_market("M", 1, years=1)
stamps = whole.bars.timestamp.tolist()
with HiveController() as hive:
    hive.add_market("M", whole.before(stamps[-200]))
    evolved = hive.evolve(10, markets=["M"])
    for window in (5, 10, 20, 40):
        hive.spawn_agent(RULE.format(window), ["M"], 1000)
    hive.add_market("FED", replace(noise_market("FED", 2, years=1), generated=False))  # else never fed
    hive.spawn_agent(RULE.format(5), ["FED"], 1000)
    hive.add_market("M", whole.before(stamps[-100]))
    hive.coordinator.tick()
    dream = hive.host.start_job(Dream(generations=1_000_000, markets=["M"])).id
    before = follow(hive, dream, 10)
    say(
        workspace=[path.name for path in Path(hive.config.home).iterdir()],
        evaluated=evolved.evaluated,
        places=places(),
        books=books(hive),
    )

    after = follow(hive, dream, 30)
    state = hive.host.job(dream).state
    hive.host.cancel_job(dream)
    kept = books(hive)
    hive.add_market("M", whole)
    hive.coordinator.tick()
    dreamed = hive.dream(10, markets=["M"])
    say(
        done=before + after,
        state=state,
        generations=[dreamed.total_generations, hive.host.job(dream).done],
        places=places(),
        kept=kept,
        books=books(hive),
    )
