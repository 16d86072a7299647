import shutil
import socket
from contextlib import ExitStack

import pytest
from floor_rig import FloorRig
from gateway_rig import Rig
from local_exchange import ACCOUNTS

from forven_core.store import Store


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Every request starts with a look-up of its host, so no other machine can be reached."""
    look_up, strays = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise PermissionError(f"{host} is not this machine")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert strays == []


@pytest.fixture(scope="session")
def new_home(tmp_path_factory):
    """Copies an empty workspace, which is quicker than making its schema."""
    with Store(tmp_path_factory.mktemp("empty")) as store:
        store.control.resume()
    return lambda: shutil.copytree(store.home, tmp_path_factory.mktemp("floor"), dirs_exist_ok=True)


@pytest.fixture
def open_rig(new_home):
    with ExitStack() as stack:
        yield lambda account, config=None, **options: stack.enter_context(
            Rig(account, new_home(), config, **options)
        )


@pytest.fixture(params=ACCOUNTS[:2])
def perpetual(request, open_rig):
    return open_rig(request.param)


@pytest.fixture
def spot(open_rig):
    return open_rig("binance-spot")


@pytest.fixture
def rig(open_rig):
    """For what does not depend on the venue."""
    return open_rig("binance")


@pytest.fixture
def open_floor(new_home):
    with ExitStack() as stack:
        yield lambda account="binance", **options: stack.enter_context(
            FloorRig(account, new_home(), **options)
        )


@pytest.fixture
def floor(open_floor):
    return open_floor()
