import time
from contextlib import ExitStack

import httpx
import pytest
from example_strategy import market, strategy  # noqa: F401
from fastapi.testclient import TestClient
from loopback_app import listening

from forven_actors.hosting.host import Host
from forven_core.config import HiveConfig
from serve_app.api import build_app


def generated(app):
    """Clients send the keys that the server made. Those that a test sets, it sends itself."""
    return dict(app.state.access.keys.generated)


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
        yield (
            lambda app, address="127.0.0.1", url="http://127.0.0.1:8003", keyless=False: (
                clients.enter_context(
                    TestClient(
                        app,
                        url,
                        client=(address, 50_000),
                        follow_redirects=False,
                        headers={} if keyless else generated(app),
                    )
                )
            )
        )


@pytest.fixture
def client(make_app, connect):
    return connect(make_app())


@pytest.fixture
def listen():
    """A client of a real server on loopback, for streams, which TestClient would read to their end."""
    with ExitStack() as running:

        def start(app):
            url, _ = running.enter_context(listening(app))
            limits = httpx.Limits(max_connections=None)
            return running.enter_context(
                httpx.Client(base_url=url, timeout=60, limits=limits, trust_env=False, headers=generated(app))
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
