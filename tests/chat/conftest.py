import pytest
from scripted_model import PROVIDERS, ScriptedModel

from daemon.models.strategy_guide import EXAMPLE
from forven_core.config import Costs
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from forven_core.strategies.language import parse


@pytest.fixture(autouse=True)
def _no_real_model(monkeypatch):
    for name in ("FORVEN_LLM_MODEL", "FORVEN_LLM_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=PROVIDERS)
def server(request):
    with ScriptedModel(request.param) as running:
        yield running


@pytest.fixture
def store(forven_home):
    with Store(forven_home) as opened:
        yield opened


@pytest.fixture(scope="session")
def market():
    return noise_market("BTC", 1, years=3.2, bar_seconds=4 * 3600)


@pytest.fixture
def strategy(store, market):
    store.markets.add(market)
    rule = parse(EXAMPLE)
    return store.strategies.add(
        rule.source, rule.version, ["BTC"], Costs(), origin="operator", seen_until=None
    )
