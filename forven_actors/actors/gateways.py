"""A gateway actor for each account whose keys this process has.

Ray stores an actor's environment and its constructor's arguments, so keys go in neither. They are handed over
by a method call, which goes straight from this process to the actor, and again whenever the actor restarts.
"""

import gc
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import ray
import xxhash

from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import GatewayError
from forven_actors.cluster.connection import ON_HEAD, fetch
from forven_core.config.floor import FloorConfig
from forven_core.errors import ConfigError, ForvenError
from forven_core.exchanges.keys import BASE_URL_VARIABLE, key_prefix, keys_of
from forven_core.store import Store

if TYPE_CHECKING:
    from daemon.floor.gateway.gateway import Gateway

_CHECK_SECONDS = 2


@ray.remote(num_cpus=0, max_restarts=-1, resources=ON_HEAD)
class GatewayActor:
    def __init__(self, home: Path | None, config: FloorConfig, name: str) -> None:
        self._store, self._config, self._name = Store(home), config, name
        self._gateway: Gateway | None = None
        self._fault: ForvenError | None = None

    def needs_keys(self) -> bool:
        return self._gateway is None and not isinstance(self._fault, ConfigError)

    def take_keys(self, keys: Mapping[str, str]) -> None:
        from daemon.floor.gateway.gateway import Gateway

        try:
            self._gateway = Gateway(self._store, self._config, self._name, keys)
            gc.freeze()  # a full collection would otherwise walk all that is loaded, while an order waits
        except ForvenError as error:
            self._fault = error.with_traceback(None)  # whose frames hold the keys

    def call(self, method: str, *arguments: Any) -> Any:
        if self._gateway is None:
            raise GatewayError(str(self._fault or f"The gateway of {self._name} is starting. Try again."))
        return getattr(self._gateway, method)(*arguments)


class Gateways:
    """Use as `with`, in the process that a person started, once it is connected to Ray. They end with it."""

    def __init__(self, home: Path | None, config: FloorConfig) -> None:
        with Store(home) as store:
            for name, journal in Journal.of_all(store).items():
                # Dropped from the settings, it may still hold positions.
                if name not in config.known_accounts:
                    config = journal.configured(config)
            self._home, self._config = store.home, config
        self.accounts = [name for name in config.known_accounts if keys_of(name, os.environ)]
        self._actors: dict[str, Any] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_supplied, name="keys", daemon=True)

    def __enter__(self) -> Self:
        for name in self.accounts:
            named = cast(Any, GatewayActor).options(
                name=name, namespace=_namespace(self._home), get_if_exists=True
            )
            self._actors[name] = named.remote(self._home, self._config, name)
        self._supply()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        if ray.is_initialized():
            for actor in self._actors.values():
                ray.kill(actor)

    def _keep_supplied(self) -> None:
        while not self._stopping.wait(_CHECK_SECONDS):
            self._supply(_CHECK_SECONDS)

    def _supply(self, timeout: float | None = None) -> None:
        for name, actor in self._actors.items():
            with suppress(ray.exceptions.RayError):  # it is busy or restarting, and is asked again
                if ray.get(actor.needs_keys.remote(), timeout=timeout):
                    redirection = {BASE_URL_VARIABLE: os.environ.get(BASE_URL_VARIABLE, "")}
                    ray.get(actor.take_keys.remote(keys_of(name, os.environ) | redirection), timeout=timeout)


class RemoteGateway:
    """An account's actor, behind a Gateway's plain methods. It is looked for again after any death."""

    def __init__(self, home: Path, name: str) -> None:
        self._namespace, self._name = _namespace(home), name
        self._actor: Any = None

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._actor is None:
            try:
                self._actor = ray.get_actor(self._name, self._namespace)
            except ValueError:
                raise GatewayError(
                    f"The account {self._name} has no keys. "
                    f"Set its {key_prefix(self._name)}* variables, and start the floor again."
                ) from None
        try:
            return fetch(self._actor.call.remote(method, *arguments))
        except ray.exceptions.RayActorError:
            self._actor = None
            raise GatewayError(f"The gateway of {self._name} died. It carries on from its books.") from None


def _namespace(home: Path) -> str:
    return f"forven-gateways-{xxhash.xxh3_64_hexdigest(os.fsencode(home.resolve()))}"
