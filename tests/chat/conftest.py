import pytest
from example_strategy import market, strategy  # noqa: F401
from scripted_model import PROVIDERS, ScriptedModel


@pytest.fixture(params=PROVIDERS)
def server(request):
    with ScriptedModel(request.param) as running:
        yield running
