"""Ray's dashboard for the embedded cluster. It is no child of the head, so its death does not stop the hive."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from forven_actors.cluster import connection
from forven_actors.cluster.embedded import ONE_THREAD, PRIVATE
from forven_core.errors import ForvenError
from forven_core.exchanges.keys import without_keys

HOST = "127.0.0.1"
TOKEN_FILE = "ray.token"
# Not the usage reporter, which asks cloud metadata addresses where it runs, nor the part that looks for Grafana.
_MODULES = "NodeHead,StateHead,JobHead,ServeHead,ReportHead"


@contextmanager
def dashboard(port: int, home: Path) -> Iterator[Path]:
    """Gives the file that holds the token that it asks for. That can run code here, so it is never shown."""
    import ray

    if (token := connection.embedded_token()) is None:
        raise ForvenError("The cluster at RAY_ADDRESS has its own dashboard. Leave out --dashboard.")
    node = ray._private.worker.global_worker.node
    assert node is not None
    options = {
        "host": HOST,
        "port": port,
        "node-ip-address": HOST,
        "gcs-address": node.gcs_address,
        "cluster-id-hex": node.cluster_id.hex(),
        "temp-dir": node.get_temp_dir_path(),
        "session-dir": node.get_session_dir_path(),
        "log-dir": node.get_logs_dir_path(),
        "logging-rotate-bytes": 10**7,
        "logging-rotate-backup-count": 1,
        "modules-to-load": _MODULES,
    }
    script, token_file = Path(ray.__file__).parent / "dashboard" / "dashboard.py", home / TOKEN_FILE
    own = {"RAY_AUTH_TOKEN": token, "DASHBOARD_METRIC_PORT": "0"}
    with subprocess.Popen(
        [sys.executable, script, *(f"--{name}={value}" for name, value in options.items())],
        env=ONE_THREAD | without_keys(os.environ) | PRIVATE | own,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            token_file.touch(0o600)
            token_file.write_text(token)
            _wait_for(process, port)
            yield token_file
        finally:
            token_file.unlink(missing_ok=True)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _wait_for(process: "subprocess.Popen[bytes]", port: int) -> None:
    while process.poll() is None:
        with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.1)
    raise ForvenError(f"Ray's dashboard ended with code {process.returncode}. Leave out --dashboard.")
