"""`forven serve` as a user runs it, with scripts and commands that attach. The tests share one server, in order."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from killing import FORVEN, alive, free_port
from scripted_model import Say, ScriptedModel

from forven_actors import HiveConfig
from forven_actors.hosting.host import Host
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from serve_app.access import generated_keys

DRIVER = """
import json, pathlib, warnings
from forven_actors import ForvenError, HiveConfig, HiveController
from forven_core.markets.generated import noise_market

heard, seen = [], {}
with HiveController(HiveConfig(costs={"fee_bps": 1}), lambda *news: heard.append(news[:3])) as hive:
    hive.add_market("N", noise_market("N", 2, years=1))
    seen["fee"] = hive.evolve(4, markets=["N"]).costs.fee_bps
    seen["heard"] = heard[-1]
    try:
        hive.spawn_agent("momentum", markets=["N"])
    except ForvenError as error:
        seen["refusal"] = str(error)

pathlib.Path("rule").write_text("long_entry = close > sma(close, 7)\\nmax_bars = 5\\n")
with HiveController() as hive, warnings.catch_warnings(record=True) as warned:
    agent = hive.spawn_agent("rule", markets=["N"], capital=1e9)
    seen["clamped"] = [agent.capital, [str(each.message) for each in warned] == [agent.notice]]
    seen["rule"] = hive.store.strategies.get(agent.strategy_id).source
    seen["agents"] = hive.coordinator.tick()["total_agents"]
    seen["verdict"] = hive.gauntlet("rule", ["N"]).verdict
print(json.dumps(seen))
"""


def launch(home, *command, environment=None, **options):
    return subprocess.Popen(
        list(map(str, command)),
        env={name: value for name, value in os.environ.items() if not name.startswith("FORVEN_")}
        | {"FORVEN_HOME": str(home), **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        **options,
    )


def run(home, *command, **options):
    process = launch(home, *command, **options)
    out, err = process.communicate(timeout=240)
    return process.returncode, out, err


def get(served, path):
    return served.client.get(path).raise_for_status().json()


def dreaming(served):
    """The command, once its job has made progress."""
    command = launch(served.home, FORVEN, "dream", "--market", "M", "--generations", 1_000_000)
    while not (
        (jobs := get(served, "/api/jobs")["jobs"]) and jobs[0]["state"] == "running" and jobs[0]["done"]
    ):
        assert command.poll() is None, command.communicate()
        time.sleep(0.2)
    return command, jobs[0]["id"]


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module")
def served(tmp_path_factory, model):
    home = tmp_path_factory.mktemp("served")
    with Store(home) as store:
        store.markets.add(noise_market("M", 1, years=1))
    (home / "hive.yaml").write_text("total_capital: 1000\nevolution: {islands: 2, population: 20}\n")
    options = ("--port", free_port(), "--config", home / "hive.yaml", "--json")
    server = launch(home, FORVEN, "serve", *options, environment=model.environment)
    try:
        document = ""
        while not document.endswith("}\n"):
            line = server.stdout.readline()
            assert line, server.stderr.read()
            document += line
        ready = json.loads(document)
        with httpx.Client(
            base_url=ready["url"], timeout=60, trust_env=False, headers=generated_keys(home)
        ) as client:
            yield SimpleNamespace(home=home, server=server, client=client, ready=ready)
    finally:
        server.kill()
        server.communicate()


def test_a_busy_port_or_a_wide_address_is_one_line(forven_home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        busy = run(forven_home, FORVEN, "serve", "--port", port)
        wide = run(forven_home, FORVEN, "serve", "--port", port, "--host", "0.0.0.0")
    advice = "Give another --port or --host."
    assert busy == (1, "", f"Cannot listen on 127.0.0.1:{port}: Address already in use. {advice}\n")
    assert (wide[0], wide[2].count("\n"), "FORVEN_OPERATOR_KEY" in wide[2]) == (1, 1, True)


def test_other_users_get_neither_its_api_nor_its_folders_and_its_links_sign_in(served):
    url, keys = served.ready["url"], generated_keys(served.home).values()
    again = run(served.home, FORVEN, "sign-in", "--url", url)[1]
    for link in (served.ready["sign_in_url"], *(word for word in again.split() if word.startswith(url))):
        with httpx.Client(base_url=url, timeout=60, trust_env=False, follow_redirects=True) as browser:
            assert browser.get("/api/mode").status_code == 401
            assert browser.get(link).url.path == "/"
            assert browser.get("/api/session").json() == {"level": "operator"}

    commands = (each.cmdline() for each in psutil.Process(served.server.pid).children())
    (scratch,) = (Path(words[-1]) for words in commands if "head.py" in " ".join(words))
    assert [folder.stat().st_mode & 0o777 for folder in (scratch, served.home)] == [0o700, 0o700]
    files = [each for folder in (scratch, served.home) for each in folder.rglob("*") if each.is_file()]
    holders = {each.name for each in files if any(key.encode() in each.read_bytes() for key in keys)}
    assert holders == {"api.keys"} and url in again
    assert not any(key in f"{served.ready}{again}" for key in keys)


def test_it_runs_the_daemons_and_listens_on_loopback_only(served):
    health = get(served, "/api/health")
    assert (health["status"], set(health["daemons"].values())) == ("ok", {True})
    listening = {
        each.laddr.ip.removeprefix("::ffff:")
        for process in psutil.Process(served.server.pid).children(recursive=True)
        if alive(process)
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}
    assert stat.S_IMODE((served.home / "hive.address").stat().st_mode) == 0o600


def test_a_second_server_is_told_who_holds_the_workspace(served):
    code, _, err = run(served.home, FORVEN, "serve", "--port", free_port())
    assert (code, err.count("\n"), "is held by a hosted hive" in err) == (1, 1, True)


def test_a_script_attaches_and_its_settings_are_honoured_or_refused(served, tmp_path):
    code, out, err = run(served.home, sys.executable, "-c", DRIVER, cwd=tmp_path)
    assert (code, err) == (0, "")
    seen = json.loads(out)
    assert (seen["fee"], seen["heard"]) == (1, ["Evolving", 4, 4])
    assert seen["refusal"].startswith("costs.fee_bps is given as 1.0, but the running hive has 4.5.")
    assert (seen["clamped"], seen["agents"], seen["verdict"]) == ([150, True], 1, "inconclusive")
    assert "sma(close, 7)" in seen["rule"]
    assert [job["kind"] for job in get(served, "/api/jobs")["jobs"]] == ["gauntlet", "evolve"]


def test_only_islands_run_at_a_low_priority(served):
    usual, nice = os.nice(0), {}
    for process in psutil.Process(served.server.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if (title := " ".join(process.cmdline())).startswith("ray::"):
                nice[title] = process.nice()
    for part in ("Island", "HiveHost", "ServeReplica", "ProxyActor", "Coordinator", "Agent"):
        expected = min(usual + 15, 19) if part == "Island" else usual
        assert {value for title, value in nice.items() if part in title} == {expected}, (part, nice)


def test_a_turn_streams_through_the_proxy_and_outlives_its_client(served, model):
    client, carry_on = served.client, threading.Event()
    model.script(Say("One two three.", pause=lambda: carry_on.wait(60)))
    strategy = {"strategy_id": get(served, "/api/strategies")["strategies"][0]["id"]}
    thread = f"/api/deepdive/threads/{client.post('/api/deepdive/threads', json=strategy).json()['id']}"
    with client.stream("POST", f"{thread}/send", json={"user_text": "Why?"}) as answer:
        frames = (json.loads(line[6:]) for line in answer.iter_lines() if line.startswith("data: "))
        assert next(frames)["type"] == "user_persisted"
        assert next(frames) == {"type": "assistant_token", "text": "One "}
    halt = client.post("/api/halt").json()["halt"]["id"]
    carry_on.set()
    while len(messages := get(served, f"{thread}/messages")["messages"]) < 2:
        time.sleep(0.1)
    assert (messages[1]["content"], messages[1]["ok"]) == ("One two three.", True)
    assert client.post("/api/resume", json={"confirm": True, "halt": halt}).status_code == 200


def test_the_guards_hold_behind_the_proxy(served):
    client, chunks = served.client, [b" " * 100_000] * 11
    for body in (b"".join(chunks), iter(chunks)):
        assert client.post("/api/backtests", content=body).status_code == 413
    for name, value in {"host": "other.test", "origin": "http://other.test"}.items():
        assert client.get("/api/mode", headers={name: value}).status_code == 403
    assert client.get("/api/mode", headers={"x-forwarded-for": "192.0.2.1"}).status_code == 403
    assert client.get("/api/strategies/nothing").json()["code"] == "not_found"


def test_the_daemon_command_runs_in_the_hive(served):
    code, out, _ = run(served.home, FORVEN, "daemon", "run", "--cycles", 1, "--json")
    assert (code, json.loads(out)["cycles"]) == (0, 1)
    assert get(served, "/api/jobs")["jobs"][0]["kind"] == "cycles"


def test_ctrl_c_in_a_command_cancels_its_job_and_leaves_the_hive(served):
    command, id = dreaming(served)
    command.send_signal(signal.SIGINT)
    assert command.communicate(timeout=60)[1].splitlines()[-1].startswith("Interrupted.")
    assert get(served, f"/api/jobs/{id}")["state"] == "cancelled"


def test_sigterm_mid_dream_leaves_no_process(served):
    command, id = dreaming(served)
    started = psutil.Process(served.server.pid).children(recursive=True)
    served.server.terminate()
    assert served.server.communicate(timeout=90) == ("", "Starting the hive.\nStopping the hive.\n")
    assert (served.server.returncode, list(filter(alive, started))) == (0, [])
    assert "is interrupted" in command.communicate(timeout=60)[1].splitlines()[-1]
    assert not (served.home / "hive.address").exists()
    with Host(HiveConfig(home=served.home), daemons=False) as host:
        assert host.job(id).state == "interrupted"
