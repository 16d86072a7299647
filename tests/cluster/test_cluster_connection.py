import os
import socket

import psutil
import pytest
import ray

from forven_actors.cluster import connection
from forven_core.errors import ForvenError, NotFoundError


@ray.remote(num_cpus=0)
class Probe:
    def variable(self, name):
        return os.environ.get(name)

    def throw(self, error):
        raise error


@pytest.fixture(scope="module")
def probe(cluster):
    actor = Probe.remote()
    yield actor
    ray.kill(actor)


def test_workers_have_the_users_home_one_blas_thread_and_a_token(probe):
    names = ["HOME", "OPENBLAS_NUM_THREADS", "RAY_AUTH_MODE"]
    assert connection.fetch([probe.variable.remote(name) for name in names]) == [
        os.environ["HOME"],
        os.environ.get("OPENBLAS_NUM_THREADS", "1"),
        "token",
    ]


def test_fetch_raises_a_forven_error_as_itself(probe):
    with pytest.raises(NotFoundError) as caught:
        connection.fetch(probe.throw.remote(NotFoundError("No market 'X'.")))
    assert (type(caught.value), str(caught.value)) == (NotFoundError, "No market 'X'.")


def test_fetch_keeps_the_remote_traceback_of_a_fault(probe):
    with pytest.raises(ZeroDivisionError, match="in throw"):
        connection.fetch(probe.throw.remote(ZeroDivisionError()))


def test_a_nested_connection_leaves_the_cluster_running(probe):
    connection.connect()
    connection.disconnect()
    assert connection.fetch(probe.variable.remote("RAY_AUTH_MODE")) == "token"


def test_the_cluster_listens_on_loopback_only(probe):
    connection.fetch(probe.variable.remote("HOME"))
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = {
        each.laddr.ip.removeprefix("::ffff:")
        for process in processes
        if process.status() != psutil.STATUS_ZOMBIE
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}


@pytest.mark.parametrize("form", ["127.0.0.1:{port}", "ray://127.0.0.1:{port}", "127.0.0.1", "127.0.0.1:x"])
def test_an_unusable_address_is_one_line(form, monkeypatch):
    monkeypatch.setattr(connection, "_users", 0)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = form.format(port=deaf.getsockname()[1])
        monkeypatch.setenv("RAY_ADDRESS", address)
        with pytest.raises(ForvenError, match=rf"^RAY_ADDRESS is '{address}'.*unset RAY_ADDRESS.*\.$"):
            connection.connect()
