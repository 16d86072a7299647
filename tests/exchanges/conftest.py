import socket

import pytest
from ccxt.async_support.base.exchange import BaseExchange
from loopback import Loopback

from forven_core.exchanges.fetch import fetch_market
from forven_core.store import Store


@pytest.fixture(autouse=True)
def own_addresses(monkeypatch):
    """The only addresses that a socket may reach. Any other attempt is stopped, and fails the test."""
    allowed, strays = set(), []

    def guarded(call, address_of):
        def check(*arguments, **options):
            if (address := tuple(address_of(arguments))) not in allowed:
                strays.append(address)
                raise PermissionError(f"{address} is not one of this test's servers")
            return call(*arguments, **options)

        return check

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(
            socket.socket, name, guarded(getattr(socket.socket, name), lambda given: given[-1])
        )
    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda given: given[:2]))
    monkeypatch.delenv("FORVEN_EXCHANGE_URL", raising=False)
    yield allowed
    assert strays == []


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that a connection would have slept. ccxt's rate limiter does not wait either."""
    slept = []

    async def sleep(_, milliseconds):
        if milliseconds:
            slept.append(milliseconds / 1000)

    async def throttle(*_):
        pass

    monkeypatch.setattr(BaseExchange, "timeout_on_exit", 0)
    monkeypatch.setattr(BaseExchange, "sleep", sleep)
    monkeypatch.setattr(BaseExchange, "throttle", throttle)
    return slept


@pytest.fixture
def serve(own_addresses, monkeypatch):
    """Starts a server for a venue, and points every exchange at it."""
    servers = []

    def start(venue):
        servers.append(server := Loopback(venue))
        own_addresses.add(("127.0.0.1", server.server_port))
        monkeypatch.setenv("FORVEN_EXCHANGE_URL", server.url)
        return server

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def store():
    with Store() as opened:
        yield opened


@pytest.fixture
def fetch(store):
    """Fetches, and returns the summary with the market as stored."""

    def run(*arguments, **options):
        fetched = fetch_market(store, *arguments, **options)
        return fetched, store.markets.load(fetched.market.name)

    return run
