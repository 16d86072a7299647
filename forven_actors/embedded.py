"""A private Ray cluster on loopback, which lasts no longer than the process that started it."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forven_core.errors import ForvenError
from forven_core.exchanges.keys import without_keys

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


class EmbeddedRay:
    """Starts in the background; `address` waits until it is ready."""

    def __init__(self) -> None:
        self.token = secrets.token_hex(32)
        self._scratch = Path(tempfile.mkdtemp(prefix="forven-ray-"))
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - `stop` closes it
        self._head = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("head.py"), self._scratch],
            env=ONE_THREAD
            | USUAL_PRIORITY
            | without_keys(os.environ)
            | PRIVATE
            | {"RAY_AUTH_TOKEN": self.token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,  # a terminal's Ctrl-C then reaches the driver alone
        )

    def address(self) -> str:
        assert self._head.stdout is not None
        if address := self._head.stdout.readline().strip():
            return address
        self._head.wait()
        self._log.seek(0)
        cause = self._log.read().strip().rpartition("\n")[2] or f"exit code {self._head.returncode}"
        raise ForvenError(f"Ray did not start ({cause}). Fix that, or set RAY_ADDRESS to a running cluster.")

    def stop(self) -> None:
        self._head.terminate()
        self._head.wait()
        self._head.communicate()  # closes the pipes
        self._log.close()
        shutil.rmtree(self._scratch, ignore_errors=True)  # in case the head itself was killed
