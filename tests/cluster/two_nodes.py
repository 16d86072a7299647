"""Deploys a hive on two `ray start` nodes, kills the worker mid-dream, and prints what was seen.

A joining node swaps 127.0.0.1 for the machine's network address, so this runs under ISOLATED, where loopback is
the only network. Whatever it starts ends with it, and Ray's usual ports are free.
"""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from forven_actors.cluster.embedded import ONE_THREAD, PATIENT, PRIVATE, USUAL_PRIORITY
from serve_app.access import generated_keys

ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
BIN = Path(sys.executable).parent


def until(get, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if value := get():
                return value
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)


def read(port, path, **headers):
    request = Request(f"http://127.0.0.1:{port}{path}", headers=headers)
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return response.read().decode()


def metrics():
    figures, page = {}, read(8080, "/metrics", Authorization=f"Bearer {os.environ['RAY_AUTH_TOKEN']}")
    for name, value in re.findall(r"^ray_forven_(\w+)\{.*\} (\S+)$", page, re.MULTILINE):
        figures.setdefault(name, []).append(float(value))
    return figures if any(figures.get("genomes_per_second", ())) and "feed_age_seconds" in figures else None


def start_node(log, prefix, options, **environment):
    options += " --block --node-ip-address 127.0.0.1 --num-cpus 4 --object-store-memory 200000000"
    with log.open("w") as file:
        command = [*prefix, BIN / "ray", "start", *options.split()]
        node = subprocess.Popen(command, env=os.environ | environment, stdout=file, stderr=file)
    until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
    assert node.poll() is None, log.read_text()
    return psutil.Process(node.pid)


def main(scratch):
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    socket.sethostname("localhost")
    # Without this file at home, Ray asks cloud metadata addresses where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(ONE_THREAD | USUAL_PRIORITY | PATIENT | PRIVATE)
    os.environ.update(RAY_AUTH_TOKEN=secrets.token_hex(32), PYTHONUNBUFFERED="1")
    os.environ.update(HOME=str(scratch), RAY_TMPDIR=str(scratch), RAY_metrics_report_interval_ms="1000")
    (workspace := scratch / "workspace").mkdir()
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o ro none "$0" && exec "$@"', workspace]

    start_node(scratch / "head.log", [], "--head --metrics-export-port 8080", FORVEN_HOME=str(workspace))
    joining = "--address 127.0.0.1:6379 --dashboard-agent-listen-port 0 --min-worker-port 20000 --max-worker-port 20999"
    worker = start_node(scratch / "worker.log", hidden, joining, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1")
    subprocess.run([BIN / "serve", "deploy", scratch / "serve.yaml"], stdout=sys.stderr, check=True)
    until(lambda: read(8003, "/api/health"))

    driver = subprocess.Popen(
        [*hidden, sys.executable, Path(__file__).with_name("cluster_driver.py")],
        env=os.environ | {"RAY_ADDRESS": "127.0.0.1:6379"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    seen = {"before": json.loads(driver.stdout.readline()), "metrics": until(metrics)}
    doomed = [*worker.children(recursive=True), worker]
    (raylet,) = (each for each in doomed if each.name() == "raylet")
    seen["worker_sees"] = [path.name for path in Path(f"/proc/{raylet.pid}/root{workspace}").iterdir()]
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    seen["after"] = json.loads(driver.communicate("\n\n")[0])
    seen["health"] = json.loads(read(8003, "/api/health", **generated_keys(workspace)))
    subprocess.run([BIN / "serve", "shutdown", "--yes"], stdout=sys.stderr, check=True)
    until(lambda: not (workspace / "hive.address").exists())
    print(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
