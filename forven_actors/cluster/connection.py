"""This process's connection to Ray: one it already has, the cluster at RAY_ADDRESS, or an embedded one."""

import atexit
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload
from unittest.mock import patch
from urllib.parse import urlsplit

from forven_actors.cluster.embedded import EmbeddedRay, environment
from forven_actors.cluster.forks import never_finalize, own_teardown, skip_native_destructors
from forven_core.errors import ForvenError
from forven_core.stopping import Stopped, stop_if_unwanted, stopping_when

if TYPE_CHECKING:
    from ray import ObjectRef


T = TypeVar("T")

ATTACH_TIMEOUT_SECONDS = 5
ON_HEAD = {"node:__internal_head__": 0.001}  # the resources of an actor that opens the workspace

_lock = threading.RLock()
_users = 0
_teardown = own_teardown()
_joined_by: list[int] = []  # the process that made the connection, unless it is the caller's own
_tokens: list[str] = []  # of the embedded cluster that this process is on


class Address(NamedTuple):
    """A cluster's. Only an embedded one's token is ever passed around."""

    host_and_port: str
    token: str | None


def connect(to: Address | None = None) -> None:
    """Make Ray usable in this process. Calls nest: the last `disconnect` ends what the first began."""
    global _users
    if _joined_by not in ([], [os.getpid()]):
        raise ForvenError(
            "This process was forked from one that is connected to Ray, and so cannot use Ray. "
            "Start it with multiprocessing's 'spawn' method."
        )
    with _lock:
        if _users == 0:
            with ExitStack() as teardown:
                _open(teardown, to)
                _teardown.push(teardown.pop_all())
            # Registered after Ray's own exit hook, so that it runs first and spares that hook's pause.
            atexit.register(_close)
        _users += 1


def disconnect() -> None:
    """Undo one `connect`. A Ray that the caller initialised, or a cluster attached to, keeps running."""
    global _users
    with _lock:
        if _users == 1:
            _close()
        _users = max(_users - 1, 0)


def favour_short_calls() -> None:
    """For a process of ours that answers callers while its other threads compute.

    SQLite lets go of the GIL at every row, and by default a busy thread then keeps it for 5 ms.
    """
    sys.setswitchinterval(0.0005)


def embedded_token() -> str | None:
    return _tokens[-1] if _tokens else None


def is_connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def named_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") else address


@overload
def fetch(refs: "ObjectRef[T]") -> T: ...
@overload
def fetch(refs: "Sequence[ObjectRef[T]]") -> list[T]: ...
def fetch(refs: Any) -> Any:
    """`ray.get`, except that a ForvenError arrives as itself, without Ray's traceback in its message."""
    import ray

    try:
        return ray.get(list(refs) if isinstance(refs, Sequence) else refs)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ForvenError):
            raise error.cause from None
        raise


def await_or_cancel(refs: "Sequence[ObjectRef[Any]]", count: int | None = None) -> None:
    """Waits for `count` of these calls, or all. If the caller is stopped or interrupted first, it cancels them."""
    import ray

    count = len(refs) if count is None else count
    try:
        while len(ray.wait(list(refs), num_returns=count, timeout=0.5, fetch_local=False)[0]) < count:
            stop_if_unwanted()
    except (Stopped, KeyboardInterrupt):
        for ref in refs:
            ray.cancel(ref, recursive=False)
        raise


@contextmanager
def cancellable() -> Iterator[None]:
    """In an actor's method: the kernel stops once the call is cancelled, and the actor lives on."""
    import ray

    try:
        with stopping_when(ray.get_runtime_context().is_canceled):
            yield
    except Stopped:
        raise ForvenError("The call was cancelled.") from None


def node_cores() -> dict[str, int]:
    """By the id of each living node."""
    import ray

    return {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}


def placement(number: int) -> dict[str, Any]:
    """The options that deal out actors of a kind over the nodes, in proportion to their cores.

    If its node dies, an actor goes to another. Each asks for a byte of memory, since Ray puts an actor that
    asks for nothing on a random node, whatever its preference.
    """
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    cores = sorted((core / count, node) for node, count in node_cores().items() for core in range(count))
    if not cores:
        return {}
    _, node = cores[number % len(cores)]
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=True), "memory": 1}


def _close() -> None:
    atexit.unregister(_close)
    _teardown.close()


def _open(teardown: ExitStack, to: Address | None) -> None:
    if is_connected():
        return
    if to and to.token:
        _join_embedded(lambda: to.host_and_port, to.token, teardown)
    elif to:
        _attach(to.host_and_port, teardown, "The workspace's hive is at", "Stop what is left of that hive.")
    elif address := named_address():
        _attach(address, teardown, "RAY_ADDRESS is", "Start it, or unset RAY_ADDRESS to run on this machine.")
    else:
        embedded = EmbeddedRay()
        teardown.callback(embedded.stop)
        _join_embedded(embedded.address, embedded.token, teardown)


def _join_embedded(address: Callable[[], str], token: str, teardown: ExitStack) -> None:
    from ray import _raylet  # loads while the cluster starts

    # Ray keeps the first token that it reads, and each embedded cluster has its own.
    tokens = _raylet.AuthenticationTokenLoader.instance()  # type: ignore[attr-defined]
    tokens.reset_cache()
    teardown.callback(tokens.reset_cache)
    _stay_on_loopback(teardown)
    with environment(token):
        _join(address(), teardown, import_path=sys.path)
    _tokens.append(token)
    teardown.callback(_tokens.clear)


def _attach(address: str, teardown: ExitStack, source: str, advice: str) -> None:
    from ray.exceptions import AuthenticationError

    try:
        if address != "auto":
            # Ray itself would retry for minutes.
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not parts.hostname or not parts.port:
                raise ValueError("expected HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), ATTACH_TIMEOUT_SECONDS).close()
            if parts.hostname in ("127.0.0.1", "localhost"):
                _stay_on_loopback(teardown)
        _join(address, teardown, import_path=sys.path[:1])
    except AuthenticationError as error:
        raise ForvenError(
            f"{source} '{address}', but that cluster's token is missing or wrong. Set RAY_AUTH_TOKEN to it."
        ) from error
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ForvenError(
            f"{source} '{address}', but no Ray cluster answers there ({cause}). {advice}"
        ) from error


def _stay_on_loopback(teardown: ExitStack) -> None:
    """Stop Ray swapping 127.0.0.1 for the machine's network address. It reads the variable only on import."""
    from ray._private import ray_constants

    teardown.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False


def _join(address: str, teardown: ExitStack, import_path: Sequence[str]) -> None:
    import ray
    from ray.job_config import JobConfig

    # Workers import from where the driver does. Unless the job is a client's, Ray puts the working
    # directory first, where any folder named `evolution` would hide the installed package.
    folders = [str(Path(each).absolute()) for each in reversed(import_path)]
    job = JobConfig(_client_job=True, _py_driver_sys_path=folders)
    on_sigterm = signal.getsignal(signal.SIGTERM)
    teardown.callback(ray.shutdown)
    _joined_by.append(os.getpid())
    teardown.callback(_joined_by.clear)
    os.register_at_fork(after_in_child=skip_native_destructors)  # Some of Ray's threads outlast its shutdown.
    # This listener prints a worker's death on stdout. The same news reaches the caller as an exception.
    with patch("ray._private.worker.listen_error_messages"):
        ray.init(address, job_config=job, logging_level=logging.CRITICAL, log_to_driver=False)
    if on_sigterm is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler prints a stack trace


def _leave_to_parent() -> None:
    """Ray's exit hooks and destructors would wait for threads that a forked child lacks."""
    if not _joined_by:
        return
    from ray._private import worker

    atexit.unregister(worker.shutdown)
    worker.global_worker.set_mode(None)  # type: ignore[arg-type]
    never_finalize(vars(worker.global_worker).pop("core_worker", None))
    never_finalize([dict(vars(module)) for name, module in sys.modules.items() if name.startswith("ray.")])


os.register_at_fork(after_in_child=_leave_to_parent)


def new_namespace() -> str:
    """So that actors' names stay readable, and never meet those of another hive or of one that is still dying."""
    return f"forven-{secrets.token_hex(4)}"


def start_named(actor: Any, name: str, namespace: str, *arguments: Any, **options: Any) -> Any:
    return actor.options(name=name, namespace=namespace, **options).remote(*arguments)
