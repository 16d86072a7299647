"""Follows a page as a reader would: its examples in order, in one folder and one workspace."""

import argparse
import io
import json
import re
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from string import Template

from fastapi.testclient import TestClient
from typer.testing import CliRunner

from forven_actors import HiveConfig
from forven_actors.cli.main import app
from forven_actors.hosting.host import Host
from serve_app.api import build_app

# The others are only parsed. They need an exchange or a person, never end, take long, or remove the market.
RUNNABLE = (
    "compare", "mcp", "options", "sweep",
    "approvals", "assess", "backtest", "crucibles", "daemon", "data check", "data import", "data list",
    "data reseal", "evolve", "export", "gauntlet", "imprint", "mode", "positions", "research", "show", "weights", "why",
)  # fmt: skip
_AN_ID = re.compile(r"\b(ID|[0-9a-f]{12})$")

_CURL = argparse.ArgumentParser("curl")
_CURL.add_argument("url")
_CURL.add_argument("-X", dest="method")
_CURL.add_argument("-H", dest="headers")
_CURL.add_argument("-F", dest="form", action="append", default=[])
_CURL.add_argument("--json", type=json.loads)


class Reader(ExitStack):
    """`names` holds what the Python examples have defined, and `printed` all that the examples printed."""

    def __init__(self, store):
        super().__init__()
        self.store, self.names, self.printed = store, {}, ""
        self._variables, self._client, self._job_id = {"FORVEN_HOME": store.home}, None, None

    def follow(self, example):
        if example.kind == "python":
            with redirect_stdout(io.StringIO()) as output:
                exec(compile(example.text, example.place, "exec"), self.names)
            self.printed += output.getvalue()
        elif example.kind == "shell":
            self._shell(*(Template(word).substitute(self._variables) for word in example.words))

    def _shell(self, program, *words):
        if program == "forven" and " ".join(words).startswith(RUNNABLE):
            words = [_AN_ID.sub(lambda _: self.store.strategies.list()[0].id, word) for word in words]
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, (words, result.output)
            self.printed += result.stdout
        elif program == "curl":
            self._curl(_CURL.parse_args(words))
        elif "=" in program and not words:
            self._variables.update([program.split("=", 1)])

    def _curl(self, asked):
        if self._client is None:
            host = self.enter_context(Host(HiveConfig(home=self.store.home), daemons=False))
            server = build_app(host, host.config, {})
            self._client = self.enter_context(TestClient(server, client=("127.0.0.1", 50_000)))
        lines = Path(asked.headers.removeprefix("@")).read_text().splitlines() if asked.headers else []
        self._client.headers = dict(line.split(": ") for line in lines)
        form = dict(field.split("=", 1) for field in asked.form)
        files = {key: (text[1:], Path(text[1:]).read_bytes()) for key, text in form.items() if text[0] == "@"}
        method = asked.method or ("POST" if form or asked.json else "GET")
        url = _AN_ID.sub(lambda _: str(self._job_id), asked.url)
        fields = {key: text for key, text in form.items() if key not in files}
        reply = self._client.request(method, url, data=fields, files=files, json=asked.json)
        assert reply.is_success, (url, reply.text)
        self.printed += reply.text
        if reply.status_code == 202:
            self._job_id = reply.json()["id"]
            self._wait_for(f"{url.rpartition('/')[0]}/{self._job_id}")

    def _wait_for(self, job_url):
        deadline = time.monotonic() + 180
        while (job := self._client.get(job_url).json())["state"] in ("queued", "running"):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert job["state"] == "done", job
