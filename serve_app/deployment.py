"""The API and the console as a Ray Serve application, on the head node."""

import asyncio
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, cast
from unittest.mock import patch

import ray
from ray import serve
from ray._common.network_utils import build_address  # type: ignore[attr-defined]
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve.context import _get_global_client

from forven_actors.cluster import connection
from forven_actors.hosting.remote import RemoteHost
from forven_core.config import HiveConfig
from forven_core.config_file import validated
from forven_core.errors import ForvenError
from serve_app.access import API_KEY, OPERATOR_KEY, check_binding, chosen_keys

if TYPE_CHECKING:
    from forven_actors.hosting.host import Host

NAME = "forven"
_QUIET = {"enable_access_log": False, "log_level": "WARNING"}


@serve.deployment(
    name="Api",
    ray_actor_options={"num_cpus": 0, "resources": connection.ON_HEAD},
    max_ongoing_requests=100_000,  # Each open stream is one, and past this even a halt would queue.
    graceful_shutdown_wait_loop_s=0.1,
    graceful_shutdown_timeout_s=20,
    logging_config=_QUIET,
)
@serve.ingress()
class Api:
    """One replica, since sign-ins are held in its memory. Given settings, it hosts the hive while it lives."""

    def __init__(self, config: HiveConfig | None) -> None:
        self._teardown = ExitStack()
        client = _get_global_client()
        assert client is not None
        check_binding(client.http_config.host or "")
        _narrow_grpc()
        connection.favour_short_calls()
        if config is None:
            host = RemoteHost.find()
        else:
            from forven_actors.hosting.actor import hosted

            host = self._teardown.enter_context(hosted(config))
        if host is None:
            raise ForvenError("The hive has stopped. Run `forven serve` again.")
        self._host = host

    def __serve_build_asgi_app__(self) -> Any:
        from serve_app.api import build_app

        return build_app(cast("Host", self._host), self._host.config)

    async def __del__(self) -> None:
        await asyncio.to_thread(self._teardown.close)


def application(settings: dict[str, Any]) -> Any:
    """What `serve deploy` builds. Its `args` are the hive's settings."""
    return Api.bind(validated(HiveConfig, settings, "In the application's args"))  # type: ignore[attr-defined]


@contextmanager
def served(host: str, port: int) -> Iterator[None]:
    """Serves the hive that this cluster already hosts."""
    embedded = connection.embedded_token() is not None
    if not embedded:
        _check_cluster()
    logging.getLogger("ray.serve").disabled = True
    try:
        try:
            serve.start("HeadOnly", {"host": host, "port": port}, logging_config=_QUIET)
            serve.run(Api.bind(None), name=NAME)  # type: ignore[attr-defined]
        except (RuntimeError, ray.exceptions.RayError) as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise ForvenError(f"Ray Serve did not start on {host}:{port}: {cause}") from error
        yield
    finally:
        if not embedded:  # else it ends with the cluster, without waiting for open streams
            serve.shutdown()


def _check_cluster() -> None:
    if _get_global_client(raise_if_no_controller_running=False):
        raise ForvenError(
            "Ray Serve already runs on this cluster. Use `serve deploy`, or `serve shutdown` first."
        )
    on_head = ray.remote(num_cpus=0, resources=connection.ON_HEAD)(_keys_digest)
    if connection.fetch(on_head.remote()) != _keys_digest():
        raise ForvenError(
            f"{API_KEY} and {OPERATOR_KEY} differ here and on the cluster's head, which serves. "
            "Set them alike, before `ray start`."
        )


def _keys_digest() -> bytes:
    return hashlib.sha256(ascii(chosen_keys(os.environ)).encode()).digest()


def _narrow_grpc() -> None:
    """After this constructor, Serve opens a gRPC port on every interface. The node's own address is enough."""
    address = build_address(ray.util.get_node_ip_address(), 0)
    patch(
        "ray.serve._private.replica.add_port_to_grpc_server",
        lambda server, _: add_port_to_grpc_server(server, address),
    ).start()
