"""Runs `forven` commands, kills processes of theirs and of no others, and checks what is left."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
from small_disk import mounted

from forven_core.store import Store
from forven_core.store.sqlite import sqlite3

FORVEN = Path(sys.executable).with_name("forven")
PATIENCE_SECONDS = 240
# What each process's command line holds. Ray adds an actor's method to it while that runs.
TITLES = {
    "island": "ray::IslandActor",
    "worker": "ray::WorkerActor",
    "archive": "ray::ArchiveActor",
    "store": "ray::StoreActor",
    "field": "ray::FieldActor",
    "coordinator": "ray::CoordinatorActor",
    "executor": "ray::ExecutorActor",
    "agent": "ray::AgentActor",
    "host": "ray::HiveHost",
    "floor": "ray::FloorActor",
    "gateway": "ray::GatewayActor",
    "replica": "ray::ServeReplica",
    "proxy": "ray::ProxyActor",
    "serve controller": "ray::ServeController",
    "raylet": "raylet/raylet",
    "gcs": "gcs/gcs_server",
    "head": "head.py",
}
_NEVER_UNDONE = {"looks": "*", "events": "*", "agent_trades": "*", "gateway_entries": "*", "strategies": "id"}


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds=PATIENCE_SECONDS, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


class Site:
    """A workspace and a temporary folder, and the commands run on them. Use in a `with`."""

    def __init__(self, template=None, megabytes=None):
        self._undo = ExitStack()
        folder = self._undo.enter_context(
            tempfile.TemporaryDirectory(prefix="fv")
        )  # short, for Ray's sockets
        if megabytes:
            self._undo.enter_context(mounted(folder, megabytes))
        self.home, self.temporary = Path(folder, "home"), Path(folder, "t")
        self.temporary.mkdir()
        if template:
            shutil.copytree(template, self.home)
        self.environment = {
            name: each for name, each in os.environ.items() if not name.startswith(("FORVEN_", "RAY_"))
        }
        self.environment |= {"FORVEN_HOME": str(self.home), "TMPDIR": str(self.temporary)}
        self._commands, self._acknowledged = [], set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for command in self._commands:
            command.abandon()
        self._undo.close()

    def start(self, *arguments):
        self._commands.append(command := Command(self, arguments))
        return command

    def rows(self, sql):
        with closing(sqlite3.connect(self.home / "forven.db", 60)) as connection:
            return connection.execute(sql).fetchall()

    def note(self):
        """All that is committed now must still be there at the next `check`."""
        rows = {
            (table, *row)
            for table, columns in _NEVER_UNDONE.items()
            for row in self.rows(f"SELECT {columns} FROM {table}")
        }
        lost, self._acknowledged = self._acknowledged - rows, rows
        assert not lost, f"{len(lost)} stored rows were lost"

    def check(self):
        """For when every command has ended, and the last was not killed."""
        self.note()
        assert self.rows("PRAGMA integrity_check") == [("ok",)], "the store is damaged"
        assert not self.rows("PRAGMA foreign_key_check"), "a row names one that is missing"
        with Store(self.home) as store:
            for name in store.markets.members(store.markets.names()):
                store.markets.load(name)
        for command in self._commands:
            command.check_gone()
        assert not (left := list(self.temporary.iterdir())), f"temporary files are left: {left}"


class Command:
    def __init__(self, site, arguments):
        self.site, self._seen, self._looked_at = site, set(), 0
        self._out, self._err = (tempfile.TemporaryFile("a+") for _ in range(2))  # noqa: SIM115
        self.process = subprocess.Popen(
            [FORVEN, *map(str, arguments), "--json"],
            cwd=site.home,
            env=site.environment,
            stdout=self._out,
            stderr=self._err,
        )
        self._driver = psutil.Process(self.process.pid)

    @property
    def running(self):
        return self.process.poll() is None

    @property
    def said(self):
        return _read(self._err)

    @property
    def document(self):
        """None until it has all been printed."""
        with suppress(ValueError):
            return json.loads(_read(self._out))
        return None

    def find(self, title):
        if time.monotonic() - self._looked_at > 0.2:
            self._look()
        for process in self._seen:
            with suppress(psutil.NoSuchProcess):
                if title in " ".join(process.cmdline()[:3]) and process.is_running():
                    return process
        return None

    def kill(self, victim, when=lambda command: True):
        """With SIGKILL, as soon as `when` holds. False if the command ends first."""

        def ready():
            return when(self) and (self._driver if victim == "driver" else self.find(TITLES[victim]))

        process = until(lambda: not self.running or ready(), pause=0.01)
        if process is True:
            return False
        with suppress(psutil.NoSuchProcess):
            process.suspend()  # so that it dies at this moment, however long the notes take
            self._look()
            if (self.site.home / "forven.db").exists():
                self.site.note()
            process.kill()
            return True
        return False

    def finish(self):
        """Its document, or else the line that it failed with."""
        until(lambda: self._look() or not self.running, pause=0.3)
        if self.process.returncode == 0:
            return self.document
        if self.process.returncode == -signal.SIGKILL:
            return "Killed."
        last = self.said.strip().rpartition("\n")[2]
        assert (self.process.returncode, "Traceback" in self.said) == (1, False), f"no plain cause: {last}"
        return last

    def result(self):
        document = self.finish()
        assert isinstance(document, dict), f"it failed: {document}"
        return document

    def stop(self):
        self._look()
        self.process.terminate()
        return self.result()

    def check_gone(self):
        with suppress(AssertionError):
            until(lambda: not any(map(alive, self._seen)), 30)
        assert not (left := list(filter(alive, self._seen))), f"processes are left: {left}"

    def abandon(self):
        self._look()
        for process in (self._driver, *self._seen):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self._out.close()
        self._err.close()

    def _look(self):
        self._looked_at = time.monotonic()
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self._driver.children(recursive=True))


def during(method):
    """A moment for `kill`: some actor is in this method, as in "IslandActor.advance"."""
    return lambda command: command.find(f"ray::{method}")


def stored(table):
    """A moment for `kill`: the table has a row."""
    return lambda command: command.site.rows(f"SELECT 1 FROM {table} LIMIT 1")


def _read(file):
    return os.pread(file.fileno(), 1 << 30, 0).decode(errors="replace")
