import dataclasses

import numpy as np
import pytest

from forven_core import promotion
from forven_core.config import Costs, HiveConfig
from forven_core.config.floor import Source
from forven_core.evidence import Evidence
from forven_core.markets.bars import Bars, Market
from forven_core.store import ForwardRecord, Store
from forven_core.store.certificates import current_engine
from forven_core.store.sources import remember_source

GOOD = ForwardRecord(days=30, trades=15, total_return=0.05, max_drawdown=0.04, sharpe=2, profit_factor=1.6)


class Desk:
    """Brings strategies to a stage. Their records just meet the default 60 days and 30 trades."""

    def __init__(self, store):
        self.store = store

    def judge(self, id, verdict="certified", engine=None):
        stamp = f"{engine or current_engine()} default 10000"
        self.store.evidence.put(
            Evidence(strategy_id=id, verdict=verdict, reason="", checks=[], data="d", engine=stamp)
        )

    def record(self, id, stage, **changes):
        self.store.forward.put(id, stage, dataclasses.replace(GOOD, **changes))

    def at(self, stage, market="REAL", certified=True, source="long_entry = close > sma(close, 5)"):
        version = f"v{self.store.strategies.count()}"
        id = self.store.strategies.add(source, version, [market], Costs(), origin="user", seen_until=None).id
        if certified:
            self.judge(id)
        route = ["quick_screen", "gauntlet", "paper", "shadow"]
        for step in route[1 : route.index(stage) + 1]:
            self.store.strategies.move(id, step, "ready")
            if step != "gauntlet":
                self.record(id, step)
        return id

    def queued(self, stage="shadow", **options):
        id = self.at(stage, **options)
        return id, promotion.advance(self.store, id, HiveConfig(), asked=True).approval.id

    def stage(self, id):
        return self.store.strategies.get(id).stage


@pytest.fixture
def store(forven_home):
    with Store(forven_home) as opened:
        yield opened


@pytest.fixture
def desk(store):
    for seed, name in enumerate(["REAL", "MADE"]):
        close = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.005, 2400).cumsum())
        stamps = 1_577_836_800 + 3600 * np.arange(2400)
        bars = Bars(stamps, close.copy(), close * 1.01, close * 0.99, close, np.ones(2400))
        store.markets.add(Market(name, bars, 3600, generated=name == "MADE"))
    remember_source(store, "REAL", Source(exchange="hyperliquid", symbol="BTC/USDC:USDC"))
    return Desk(store)
