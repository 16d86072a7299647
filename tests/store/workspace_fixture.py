"""Writes workspaces/format-N.zip: a tiny workspace of today's format, with generated prices and rows in every table.

python tests/store/workspace_fixture.py
"""

import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from daemon.research.context import ResearchContext
from daemon.research.harvest import discover
from forven_actors import HiveConfig, HiveController
from forven_actors.operations.settings import remember
from forven_core import promotion
from forven_core.clock import DAY_SECONDS, SimulatedClock
from forven_core.config.floor import Source
from forven_core.evidence import Check, Evidence
from forven_core.markets.bars import Bars, Market, MemberTerms, Resolution, Series
from forven_core.markets.instrument import Instrument
from forven_core.store import ForwardRecord, Store
from forven_core.store.certificates import current_engine
from forven_core.store.edits import Edits
from forven_core.store.migrations import MIGRATIONS
from forven_core.store.pushes import OutsideModel
from forven_core.store.recent import News, Recent
from forven_core.store.research import Action, JobLog, Lesson, State
from forven_core.store.sources import remember_source
from forven_core.store.spend import Charge, Spend
from forven_core.store.threads import Threads
from forven_core.store.trials import TrialLog
from forven_core.strategies.language import parse
from gauntlet.trials import start_trial
from swarm.coordinator import SwarmCoordinator
from swarm.lifecycle.factory import AgentFactory

FOLDER = Path(__file__).with_name("workspaces")
CONFIG = HiveConfig(
    total_capital=50_000,
    pheromones=False,
    weights="fixed",
    age_cull_days=3650,
    evolution={"islands": 1, "population": 8},
)
RULE = "long_entry = zscore(close, 6) < -0.5\nstop_loss = 3 * atr(5)\nmax_bars = 5\n"
RECORD = ForwardRecord(days=30, trades=15, total_return=0.05, max_drawdown=0.04, sharpe=2, profit_factor=1.6)
STEP = 4 * 3600
TIMES = 1_577_836_800 + STEP * np.arange(480)
BORN, SAVED = int(TIMES[300]), int(TIMES[420])  # an agent's start, and where the stored bars end
DAYS = TIMES[0] + DAY_SECONDS * np.arange(10)


def market(name, seed):
    """Whole cents from integer arithmetic, so that every platform and release makes the same bars."""
    steps = [(seed + 7 * bar) ** 5 % 1009 % 101 - 50 for bar in range(len(TIMES) + 1)]
    cents = 10_000 + np.cumsum(steps)
    open_, close = cents[:-1], cents[1:]
    prices = (open_, np.maximum(open_, close) + 9, np.minimum(open_, close) - 9, close)
    return Market(name, Bars(TIMES, *(each / 100 for each in prices), np.full(len(TIMES), 1e4)), STEP)


SERIES = Series(DAYS, DAYS + DAY_SECONDS, np.arange(10.0))
COIN = market("COIN", 1)
PERP = replace(
    COIN, name="PERP", instrument=Instrument.PERPETUAL, funding=Series(DAYS, DAYS, np.full(10, 1e-4))
)
YES = Market(
    "YES",
    Bars(TIMES[:3], *np.full((5, 3), 0.5)),
    STEP,
    generated=True,
    instrument=Instrument.BINARY,
    resolution=Resolution(int(TIMES[3]), 1.0),
)
MARKETS = [COIN.before(SAVED), PERP.before(BORN), YES]
MEMBERS = [
    replace(
        market(f"BASKET/{seed}", seed).before(BORN),
        closes_only=True,
        terms=MemberTerms("Metals", 2.0),
        columns={"carry": Series(TIMES[:300], TIMES[:300] + STEP, np.arange(300.0))},
    )
    for seed in (2, 3)
]


def add_data(store):
    store.markets.add_many(MARKETS)
    store.markets.add_universe("BASKET", MEMBERS)
    store.series.add("VIX", SERIES)
    remember_source(store, "PERP", Source(exchange="hyperliquid", symbol="BTC/USDC:USDC"))
    Recent(store).add("PERP", News(np.array([[TIMES[301], 9, 9, 9, 9, 1]]), np.array([[BORN, 2e-4]])))


def add_agents(store):
    factory, coordinator = AgentFactory(store, CONFIG), SwarmCoordinator(store, CONFIG)
    first, second = (
        factory.from_rule(parse(text), ["COIN"], 1000) for text in (RULE, "long_entry = close > 0")
    )
    for time in range(BORN + DAY_SECONDS, SAVED + 1, DAY_SECONDS):
        coordinator.tick(time)
    coordinator.retire(second.id)
    for stage in ("gauntlet", "paper"):
        store.strategies.move(first.strategy_id, stage, "With no certificate.")
    remember(store, CONFIG)


def add_live_strategy(store):
    rule = parse("long_entry = close > sma(close, 5)")
    id = store.strategies.add(
        rule.source, rule.version, ["PERP"], CONFIG.costs, origin="user", seen_until=None
    ).id
    look = store.looks.take(["PERP"], id, "bars", "gauntlet").number
    check = Check(
        name="deflated_sharpe", value=0.99, threshold=0.95, passed=True, reason="Made up.", sealed=True
    )
    stamps = {"data": "bars", "engine": current_engine(), "look": look}
    store.evidence.put(
        Evidence(strategy_id=id, verdict="certified", reason="Made up.", checks=[check], **stamps)
    )
    for stage in ("gauntlet", "paper", "shadow"):
        store.strategies.move(id, stage, "Ready.")
    for stage in ("paper", "shadow"):
        store.forward.put(id, stage, RECORD)
    request = promotion.advance(store, id, CONFIG, asked=True).approval
    promotion.approve(store, request.id, CONFIG, confirmation="GO LIVE", ceiling=5000, venue="hyperliquid")
    return id


def add_chat(store, strategy_id):
    threads = Threads(store)
    thread = threads.open(strategy_id)
    threads.add_message(thread.id, "user", "Try a longer mean.")
    Edits(store, threads).apply(thread.id, "code", parse("long_entry = close > sma(close, 9)"), BORN)
    charge = Charge(input_tokens=9, output_tokens=9, cost_usd=0.25, estimated=False)
    Spend(store).add("made:up", thread.account, charge)


def add_research(store, strategy_id):
    (store.home / "notes").mkdir()
    (store.home / "notes" / "idea.md").write_text("Heavy volume leads the price.")
    context = ResearchContext(store, CONFIG)
    (crucible,) = discover(context).crucibles
    context.entrants.add(strategy_id, crucible.id, State.PASSED_OVER)
    context.decisions.record(Action.PROMOTE, strategy_id, "It is certified.", "Done.")
    context.lessons.learn(["volume"], next(iter(Lesson)), strategy_id)
    JobLog(store).begin("discovery")
    JobLog(store).end("discovery", "One note.", False)


def add_trial(store):
    rule = parse('long_entry = series("VIX") > 0')
    parent = store.strategies.add(
        rule.source, rule.version, ["PERP"], CONFIG.costs, origin="user", seen_until=None
    )
    trial = start_trial(store, parent.id, CONFIG.gauntlet).report()
    TrialLog(store).append(trial.id, [(trial.since, 0.01, 0.02)])
    store.pushes.register(OutsideModel("model", parent.id, ["PERP"], 1.0))
    store.pushes.add("model", {"PERP": 0.5})


def add_orders(home, strategy_id):
    sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("floor", "exchanges")]
    from gateway_rig import Rig

    with Rig("hyperliquid", home) as rig:
        status = rig.want("trader", 1, 95, strategy_id=strategy_id)
        assert not status.refused, status.refused
        rig.check_books()
        rig.store.control.halt("A drill.", "the operator")


def generate(home):
    with Store(home, SimulatedClock(BORN)) as store:
        add_data(store)
        add_agents(store)
        live = add_live_strategy(store)
        add_chat(store, live)
        add_research(store, live)
        store.control.set_mode("semi")
    with HiveController(CONFIG.model_copy(update={"home": home})) as hive:
        hive.evolve(2, markets=["COIN"], seed=1)
        add_trial(hive.store)
    add_orders(home, live)


if __name__ == "__main__":
    path = FOLDER / f"format-{len(MIGRATIONS)}.zip"
    with tempfile.TemporaryDirectory() as scratch:
        generate(home := Path(scratch))
        assert not (home / "forven.db-wal").exists(), "The store is still open."
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in [home / "forven.db", *home.glob("*/*.parquet")]:
                archive.write(file, file.relative_to(home))
    print(f"Wrote {path}, of {path.stat().st_size:,} bytes.")
