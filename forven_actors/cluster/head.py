"""The process that owns an embedded Ray cluster, run as `python head.py OBJECT_STORE_BYTES SCRATCH`.

It prints the cluster's address and waits on its standard input. SIGTERM, or the end of file that
follows its parent's death however sudden, makes it stop every Ray process and delete SCRATCH.
So does the death of one of Ray's own.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

POLL_SECONDS, WATCH_SECONDS = 0.01, 0.2
# It lives as long as the raylet, and then ends this process's group: were this process killed, an agent would stay.
_STAND_IN = """
import os, signal, time
raylet = os.getppid()
while os.getppid() == raylet != 1:
    time.sleep(0.5)
time.sleep(2)
os.killpg(0, signal.SIGKILL)
"""


def start_node(scratch: Path, object_store_bytes: int) -> Any:
    """A head node without the dashboard, autoscaler and log monitor, which `ray.init` always starts."""
    from ray._private import services
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    # Unless it finds this file at home, Ray's usage reporter asks cloud metadata addresses where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    worker_environment = dict(os.environ)
    os.environ["HOME"] = str(scratch)

    class LeanNode(Node):
        def start_api_server(self, **options: Any) -> None:
            """With the dashboard off, this server's only job is to report usage."""

        def start_raylet(self, *arguments: Any, **options: Any) -> None:
            with (
                patch.dict(os.environ, worker_environment, clear=True),
                patch.object(
                    services, "start_ray_process", partial(without_agent, services.start_ray_process)
                ),
            ):
                super().start_raylet(*arguments, **options)
            wait_until_registered(self)

    parameters: dict[str, Any] = {
        "node_ip_address": "127.0.0.1",
        "temp_dir": str(
            scratch / "r"
        ),  # Ray opens this folder to all users, and the one above shuts them out
        "session_name": "session",  # short, since a socket's path holds about a hundred characters
        "object_store_memory": object_store_bytes,
        "num_gpus": 0,
        "include_dashboard": False,
        "include_log_monitor": False,
        "no_monitor": True,
        "_system_config": {
            "enable_metrics_collection": False,
            "prestart_worker_first_driver": False,  # the driver would wait for those workers
        },
    }
    return LeanNode(RayParams(**parameters), head=True, shutdown_at_exit=False, spawn_reaper=True)


def without_agent(start: Any, command: list[str], *arguments: Any, **options: Any) -> Any:
    """Starts the raylet without the dashboard's agent, which would take a second to start and serve nothing.

    The raylet insists on some process that lives as long as it does. Ray writes -1 for a port not in use.
    """
    unused = ("--metrics-agent-port", "--metrics_export_port", "--dashboard_agent_listen_port")
    stand_in = subprocess.list2cmdline([sys.executable, "-IS", "-c", _STAND_IN])
    # Of a flag that is given twice, the last counts.
    flags = [f"--dashboard_agent_command={stand_in}", *(f"{flag}=-1" for flag in unused)]
    return start([*command, *flags], *arguments, **options)


def wait_until_registered(node: Any) -> None:
    """Ray's own wait, which follows this one and reports a failure, looks only once a second."""
    while not node.get_gcs_client().get_all_node_info() and not node.dead_processes():
        time.sleep(POLL_SECONDS)


def stop_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)


def main(scratch: Path, object_store_bytes: int) -> None:
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        node = start_node(scratch, object_store_bytes)
        print(node.gcs_address, flush=True)
        while not select.select([sys.stdin], [], [], WATCH_SECONDS)[0]:
            for name, _ in node.dead_processes():
                sys.exit(f"its {name} died")
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stop_descendants()
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[2]), int(sys.argv[1]))
