"""Reads and halts against a real `forven serve`, while a dream runs and chats stream from a scripted model.

python benchmarks/api_load.py [--strategies 10000] [--streams 20] [--seconds 20]

The workspace is that of aged_workspace.py. The heaviest routes are timed first, on the idle server.
"""

import argparse
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from aged_workspace import Aged, age

from serve_app.access import generated_keys

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "chat"))
import scripted_model

READ_TARGET_MS, HALT_TARGET_MS = 50, 1000
REPLY_WORDS = 300
BUSY = "long_entry = True\nmax_bars = 1"


def run_model(words_per_second: float, environment) -> None:
    unpaced = scripted_model._words

    def paced(reply):
        for word in unpaced(reply):
            yield word
            time.sleep(1 / words_per_second)

    scripted_model._words = paced
    with scripted_model.ScriptedModel() as model:
        model.script(scripted_model.Say("word " * REPLY_WORDS, usage=(10, 10)))
        environment.put(model.environment)
        threading.Event().wait()


def run_chats(url: str, keys: dict[str, str], ids: list[str], streaming, tokens, failures) -> None:
    def chat(id: str) -> None:
        client = httpx.Client(base_url=url, headers=keys, timeout=120, trust_env=False)
        thread = client.post("/api/deepdive/threads", json={"strategy_id": id}).json()["id"]
        while True:
            with client.stream(
                "POST", f"/api/deepdive/threads/{thread}/send", json={"user_text": "Why?"}
            ) as turn:
                kinds = []
                for line in filter(lambda line: line.startswith("data: "), turn.iter_lines()):
                    kinds.append(json.loads(line[6:])["type"])
                    if kinds[-1] == "assistant_token":
                        add(tokens, 1)
                        add(streaming, len(kinds) == 2)
            add(streaming, -("assistant_token" in kinds))
            add(failures, kinds != ["user_persisted", *["assistant_token"] * REPLY_WORDS, "done"])

    def add(counter, amount: int) -> None:
        with counter.get_lock():
            counter.value += amount

    threading.excepthook = lambda _: add(failures, 1)
    for id in ids:
        threading.Thread(target=chat, args=(id,), daemon=True).start()
    threading.Event().wait()


@contextmanager
def beside(work, *arguments) -> Iterator[None]:
    """In a process of its own, so that it does not share an interpreter with the stopwatch."""
    process = multiprocessing.Process(target=work, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.terminate()


@contextmanager
def serving(home: Path, model: dict[str, str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FORVEN_")}
    command = [Path(sys.executable).with_name("forven"), "serve", "--port", str(port), "--json"]
    environment = inherited | model | {"FORVEN_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        try:
            if not server.stdout.readline():
                sys.exit("The server did not start.")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def wait(what: str, ready) -> None:
    deadline = time.monotonic() + 180
    while not ready():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}.")
        time.sleep(0.2)


def timed(client: httpx.Client, method: str, path: str, body: dict | None = None) -> float:
    began = time.perf_counter()
    client.request(method, path, json=body).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def show(title: str, times: dict) -> None:
    print(f"\n{title:<40}{'median':>8}{'95th':>8} ms")
    for name, each in times.items():
        print(f"  {name:<38}{np.median(each):8.1f}{np.percentile(each, 95):8.1f}", flush=True)


def measure_heaviest(client: httpx.Client, aged: Aged) -> None:
    first, last = aged.strategies[0], aged.strategies[-1]
    requests = {
        "the overview page": ("GET", "/"),
        "the pipeline page": ("GET", "/pipeline"),
        "the crucibles page": ("GET", "/crucibles"),
        "the page of a long chat": ("GET", f"/strategies/{last}/deepdive"),
        "1,000 messages": ("GET", f"/api/deepdive/threads/{aged.thread}/messages"),
        "1,000 strategies": ("GET", "/api/strategies?limit=1000"),
        "the oldest events": ("GET", f"/api/events?offset={30 * len(aged.strategies)}"),
        "a busy agent's trades": ("GET", f"/api/agents/{aged.agent}/trades"),
        "a strategy's charts": ("GET", f"/strategies/{first}/charts"),
        "an export, as JSON": ("GET", f"/api/strategies/{first}/export/export.json"),
        "a backtest that trades every bar": ("POST", "/api/backtests", {"strategy": BUSY, "market": "BTC"}),
    }
    times = {name: [timed(client, *request) for _ in range(11)][1:] for name, request in requests.items()}
    show("Idle, after one request to warm up", times)


def measure(title: str, client: httpx.Client, ids: list[str], dream: str, seconds: float) -> None:
    rng, times = np.random.default_rng(0), defaultdict(list)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        one = f"/api/strategies/{ids[rng.integers(len(ids))]}"
        reads = {
            "a page of 100 strategies": f"/api/strategies?offset={rng.integers(len(ids))}",
            "one strategy": one,
            "why": f"{one}/why",
            "the dream's job": dream,
            **{
                name: f"/api/{name}"
                for name in ("health", "markets", "agents", "events", "approvals", "risk")
            },
        }
        for name, path in reads.items():
            times[name].append(timed(client, "GET", path))
            time.sleep(0.02)
    halts = []
    for _ in range(10):
        halts.append(timed(client, "POST", "/api/halt"))
        seen = client.get("/api/risk").json()["halt"]["id"]
        client.post("/api/resume", json={"confirm": True, "halt": seen}).raise_for_status()
    everything = np.concatenate(list(times.values()))
    show(title, times | {f"all {len(everything)} reads (target {READ_TARGET_MS})": everything})
    print(f"  the slowest of 10 halts: {max(halts):.0f} ms (target {HALT_TARGET_MS})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategies", type=int, default=10_000)
    parser.add_argument("--streams", type=int, default=20)
    parser.add_argument("--words-per-second", type=float, default=30, help="of each stream")
    parser.add_argument("--seconds", type=float, default=20, help="of each measurement")
    asked = parser.parse_args()
    model = multiprocessing.Queue()
    streaming, tokens, failures = (multiprocessing.Value("i") for _ in range(3))
    with tempfile.TemporaryDirectory() as home, beside(run_model, asked.words_per_second, model):
        aged = age(Path(home), asked.strategies)
        ids = aged.strategies
        with (
            serving(Path(home), model.get()) as url,
            httpx.Client(
                base_url=url, headers=(keys := generated_keys(Path(home))), timeout=120, trust_env=False
            ) as client,
        ):
            measure_heaviest(client, aged)
            job = client.post("/api/jobs/dream", json={"generations": 1_000_000, "markets": ["BTC"]}).json()
            dream = f"/api/jobs/{job['id']}"
            wait("the dream", lambda: client.get(dream).json()["done"])
            measure(f"A dream, {len(ids):,} strategies", client, ids, dream, asked.seconds)
            with beside(run_chats, url, keys, ids[: asked.streams], streaming, tokens, failures):
                wait("every stream", lambda: streaming.value == asked.streams)
                began, before = time.monotonic(), tokens.value
                measure(f"And {asked.streams} chat streams at once", client, ids, dream, asked.seconds)
                rate = (tokens.value - before) / (time.monotonic() - began)
            job = client.get(dream).json()
            print(f"\nStreamed {rate:.0f} words a second in all. Failed turns: {failures.value}.")
            print(f"The dream is {job['state']}, at generation {job['done']:,}.")


if __name__ == "__main__":
    main()
