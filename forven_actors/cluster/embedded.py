"""A private Ray cluster on loopback, which lasts no longer than the process that started it."""

import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from forven_core.errors import ForvenError
from forven_core.exchanges.keys import without_keys
from forven_core.memory import memory_limit
from forven_core.scratch import scratch_folder

OBJECT_STORE_BYTES = 2 << 30 if sys.platform == "darwin" else 8 << 30  # pages are taken only as they are used
PRIVATE = {
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes the node's address 127.0.0.1, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
# Actors already fill the cores, so a pool of threads in each would only contend.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Ray would lower every worker's priority alike. Islands lower their own, so that orders and reads go first.
USUAL_PRIORITY = {"RAY_worker_niceness": "0"}
# Serve would kill a proxy that takes some 20 seconds to start, as on a busy machine. Its callers wait a minute.
PATIENT = {"RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60"}


@contextmanager
def environment(token: str) -> Iterator[None]:
    """The variables that a driver needs while it joins; the user's own come back afterwards."""
    before = dict(os.environ)
    os.environ.update(PRIVATE, RAY_AUTH_TOKEN=token)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _temporary_folder() -> str:
    """The user's, if Ray can work there: it takes only ASCII, and a socket's path holds about 100 characters."""
    folder = tempfile.gettempdir()
    return folder if re.fullmatch(r"[\w./-]{1,50}", folder, re.ASCII) else "/tmp"


class EmbeddedRay:
    """Starts in the background; `address` waits until it is ready."""

    def __init__(self) -> None:
        self.token = secrets.token_hex(32)
        self._stopping = threading.Event()
        self._remains = ExitStack()
        scratch = self._remains.enter_context(scratch_folder("ray", _temporary_folder()))
        self._log = self._remains.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        inherited = ONE_THREAD | USUAL_PRIORITY | PATIENT | without_keys(os.environ)
        object_store = min(OBJECT_STORE_BYTES, memory_limit() // 4)
        self._head = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("head.py"), str(object_store), scratch],
            env=inherited | PRIVATE | {"RAY_AUTH_TOKEN": self.token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,  # a terminal's Ctrl-C then reaches the driver alone
        )
        self._remains.callback(self._end_survivors)
        assert self._head.stdin is not None
        # A forked child's copy of the pipe would keep the cluster alive after this process was killed.
        os.register_at_fork(after_in_child=self._head.stdin.close)

    def address(self) -> str:
        assert self._head.stdout is not None
        if not (address := self._head.stdout.readline().strip()):
            raise ForvenError(
                f"Ray did not start ({self._last_words()}). Fix that, or set RAY_ADDRESS to a running cluster."
            )
        threading.Thread(target=self._end_with_it, name="embedded-ray", daemon=True).start()
        return address

    def stop(self) -> None:
        self._stopping.set()
        self._head.terminate()
        self._head.wait()
        self._head.communicate()  # closes the pipes
        self._remains.close()

    def _end_with_it(self) -> None:
        """Ray ends a driver whose cluster has gone too, but only after a minute in which all seems to hang."""
        self._head.wait()
        # A signal to a whole service reaches this process as well, which is then stopping in good order.
        if not self._stopping.is_set() and self._head.returncode:
            line = f"Ray stopped ({self._last_words()}). What was stored is kept: run this again."
            print(line, file=sys.stderr, flush=True)
            self._remains.close()
            os._exit(1)

    def _end_survivors(self) -> None:
        """Of a head that was killed. One that is still starting would make the scratch folder again."""
        if self._head.returncode < 0:
            with suppress(ProcessLookupError):
                os.killpg(self._head.pid, signal.SIGKILL)

    def _last_words(self) -> str:
        code = self._head.wait()
        self._log.seek(0)
        return (code > 0 and self._log.read().strip().rpartition("\n")[2]) or f"exit code {code}"
