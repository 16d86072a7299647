import pytest
from example_strategy import market, strategy  # noqa: F401
from scripted_model import PROVIDERS, ScriptedModel

from forven_core.store import Store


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
