"""However a user's script ends, its embedded cluster ends with it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from killing import alive

# It has no `if __name__` guard, and never disconnects.
SCRIPT = """
import os, sys
from forven_actors.cluster.connection import connect, fetch

before = dict(os.environ)
connect()
assert dict(os.environ) == before
import ray

@ray.remote(num_cpus=0, max_restarts=1, max_task_retries=-1)
class Worker:
    def pid(self):
        import evolution
        return os.getpid()

worker = Worker.remote()
pid = fetch(worker.pid.remote())
try:
    print("ready", flush=True)
    sys.stdin.readline()
except KeyboardInterrupt:
    print("same worker" if fetch(worker.pid.remote()) == pid else "new worker")
else:
    os.kill(pid, 9)
    print("same worker" if fetch(worker.pid.remote()) == pid else "new worker")
"""


@pytest.mark.parametrize(
    ("ending", "last_words", "folder"),
    [
        (None, "new worker\n", "Données 日本 'x' "),
        (signal.SIGINT, "same worker\n", "long" * 40),
        (signal.SIGTERM, "", "t"),
        (signal.SIGKILL, "", "t"),
    ],
    ids=["exit", "ctrl-c", "sigterm", "sigkill"],
)
def test_nothing_is_printed_or_left_behind(tmp_path, ending, last_words, folder):
    script, home, elsewhere = tmp_path / "script.py", tmp_path / "home", tmp_path / "elsewhere"
    script.write_text(SCRIPT)
    home.mkdir()
    elsewhere.mkdir()
    (elsewhere / "evolution.py").write_text("raise ImportError('the working directory hid a package')")
    with tempfile.TemporaryDirectory(prefix=folder) as scratch:
        driver = subprocess.Popen(
            [sys.executable, script],
            cwd=elsewhere,
            env=os.environ | {"TMPDIR": scratch, "HOME": str(home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
        try:
            assert driver.stdout.readline() == "ready\n"
            started = psutil.Process(driver.pid).children(recursive=True)
            assert "raylet" in [process.name() for process in started]
            if ending:
                os.killpg(driver.pid, ending)  # as a terminal does
                driver.wait(60)
            assert driver.communicate("\n", timeout=60)[0] == last_words
        finally:
            driver.kill()
        deadline = time.monotonic() + (30 if driver.returncode < 0 else 0)
        while any(map(alive, started)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert [process for process in started if alive(process)] == []
        assert [*Path(scratch).iterdir(), *home.iterdir()] == []
