import socket
import threading
import time
from contextlib import ExitStack

import httpx
import pytest
import uvicorn
from fastapi.testclient import TestClient

from daemon.models.strategy_guide import EXAMPLE
from forven_actors.hosting import Host
from forven_core.config import Costs, HiveConfig
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from forven_core.strategies.language import parse
from serve_app.api import build_app


@pytest.fixture(autouse=True)
def _nothing_outside(monkeypatch):
    for name in ("FORVEN_LLM_MODEL", "FORVEN_LLM_BASE_URL", "FORVEN_API_KEY", "FORVEN_OPERATOR_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def store(forven_home):
    with Store(forven_home) as opened:
        yield opened


@pytest.fixture
def host(forven_home):
    config = HiveConfig(home=forven_home, evolution={"islands": 2, "population": 16, "migrate_every": 2})
    with Host(config, daemons=False) as running:
        yield running


@pytest.fixture
def make_app(host):
    return lambda **environment: build_app(host, host.config, environment)


@pytest.fixture
def connect():
    """A client in this process, which by default seems to be on the server's machine."""
    with ExitStack() as clients:
        yield lambda app, address="127.0.0.1", url="http://127.0.0.1:8003": clients.enter_context(
            TestClient(app, url, client=(address, 50_000), follow_redirects=False)
        )


@pytest.fixture
def client(make_app, connect):
    return connect(make_app())


@pytest.fixture
def listen():
    """A client of a real server on loopback, for streams, which TestClient would read to their end."""
    with ExitStack() as running:

        def start(app):
            listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=5))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            running.callback(thread.join)
            running.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            limits = httpx.Limits(max_connections=None)
            return running.enter_context(
                httpx.Client(base_url=url, timeout=60, limits=limits, trust_env=False)
            )

        yield start


@pytest.fixture
def until():
    def wait(read, seconds=180):
        deadline = time.monotonic() + seconds
        while not (found := read()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return found

    return wait


@pytest.fixture(scope="session")
def market():
    return noise_market("BTC", 1, years=3.2, bar_seconds=4 * 3600)


@pytest.fixture
def strategy(store, market):
    store.markets.add(market)
    rule = parse(EXAMPLE)
    return store.strategies.add(rule.source, rule.version, ["BTC"], Costs(), origin="user", seen_until=None)
