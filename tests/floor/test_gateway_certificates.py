"""A live strategy that holds no certificate keeps its position, and can only reduce it."""

import pytest
from floor_rig import certified
from gateway_rig import Rig

from forven_core.config import HiveConfig
from forven_core.evidence import Verdict
from forven_core.markets.generated import noise_market


@pytest.mark.parametrize("cause", ["newer checks", "a rejection"])
def test_it_reduces_and_adds_nothing_until_it_is_certified_again(cause, tmp_path, monkeypatch):
    with Rig("hyperliquid", tmp_path) as rig:
        store = rig.store
        store.markets.add(noise_market("BTC", 1, years=1))
        id = certified(store, HiveConfig(), "long_entry = close > open")
        for stage in ("gauntlet", "paper", "shadow"):
            store.strategies.move(id, stage, "Ready.")
        rig.approve(id, 50_000)
        store.strategies.move(id, "live_graduated", "Ready.")
        assert not rig.want("a", 3, strategy_id=id).refused

        if cause == "newer checks":
            monkeypatch.setattr("forven_core.store.certificates.CHECKS_VERSION", "next")
        else:
            store.evidence.put(store.evidence.latest(id).model_copy(update={"verdict": Verdict.REJECTED}))
        assert "may only reduce" in rig.want("a", 4, strategy_id=id).refused[0].reason
        rig.want("a", 1, strategy_id=id)
        assert rig.sent() == [3, -2]

        certified(store, HiveConfig(), "long_entry = close > open")
        rig.want("a", 2, strategy_id=id)
        assert rig.sent() == [3, -2, 1]
