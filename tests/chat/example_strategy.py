"""Fixtures that the chat's tests share with the API's."""

import pytest

from daemon.models.strategy_guide import EXAMPLE
from forven_core.config import Costs
from forven_core.markets.generated import noise_market
from forven_core.strategies.language import parse


@pytest.fixture(scope="session")
def market():
    return noise_market("BTC", 1, years=3.2, bar_seconds=4 * 3600)


@pytest.fixture
def strategy(store, market):
    store.markets.add(market)
    rule = parse(EXAMPLE)
    return store.strategies.add(rule.source, rule.version, ["BTC"], Costs(), origin="user", seen_until=None)
