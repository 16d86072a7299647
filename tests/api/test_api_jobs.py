"""Jobs and agents, on a real host."""

import pytest
from loopback import Loopback
from venues import HOUR, Binance, at, candles


@pytest.fixture
def finish(client, until):
    def run(kind, **body):
        started = client.post(f"/api/jobs/{kind}", json=body)
        assert started.status_code == 202, started.text
        path = f"/api/jobs/{started.json()['id']}"
        return until(lambda: (job := client.get(path).json())["ended_at"] and job)

    return run


def test_searches_run_report_and_cancel(cluster, client, finish, strategy, store, until):
    assert client.post("/api/jobs/evolve", json={"markets": ["BTX"]}).status_code == 404
    evolved = finish("evolve", markets=["BTC"], generations=2, fee_bps=1)
    assert evolved["result"]["costs"] == {"fee_bps": 1, "slippage_bps": 2}
    best = evolved["result"]["front"][0]
    assert client.get(f"/api/strategies/{best['id']}").json()["source"] == best["source"]

    dream = f"/api/jobs/{client.post('/api/jobs/dream', json={'generations': 1_000_000}).json()['id']}"
    running = until(lambda: (job := client.get(dream).json())["live"] and job["done"] and job)
    assert (running["state"], running["total"], len(running["live"]["islands"])) == ("running", 1_000_000, 2)
    client.post(f"{dream}/cancel")
    assert until(lambda: (job := client.get(dream).json())["ended_at"] and job)["state"] == "cancelled"

    researched = finish("research", generations=2, look=False, preset="relaxed")
    assert "<html" in client.get(researched["result"]["report"]).text
    assert str(store.home) not in str(researched)
    assert len(finish("audit", market="BTC", shuffles=1, generations=1)["result"]["shuffled_merits"]) == 1
    assert finish("calibrate", plan={"nulls": 0, "edges": 0})["arguments"]["plan"]["nulls"] == 0

    listed = client.get("/api/jobs", params={"limit": 2, "offset": 2}).json()
    assert ([job["kind"] for job in listed["jobs"]], listed["total"]) == (["research", "dream"], 5)
    assert client.get("/api/jobs/nothing").status_code == 404


def test_agents_are_spawned_trade_and_retire(cluster, client, finish, store, market):
    stamps = market.bars.timestamp
    store.markets.add(market.before(int(stamps[-200])))
    rule = "long_entry = hour == 8\nmax_bars = 2"
    agent = client.post("/api/agents", json={"strategy": rule, "markets": ["BTC"], "capital": 1000}).json()
    path = f"/api/agents/{agent['id']}"
    client.post("/api/swarm/tick")
    store.markets.add(market)
    assert client.post("/api/swarm/tick").json()["stepped"] == 1

    trades = client.get(f"{path}/trades", params={"limit": 3}).json()
    assert trades["total"] > 10 and [each["entry_time"][11:16] for each in trades["trades"]] == ["12:00"] * 3
    assert client.get(f"/api/parity/{agent['id']}").json()["forward_trades"] == trades["total"]
    assert len(client.get("/api/field").json()["markets"]["BTC"]) == 9
    assert client.post("/api/swarm/reset", json={"confirm": True}).json() == {"cleared": []}
    # The first may have been culled by now, since it trades noise.
    clone = client.post("/api/agents", json={"strategy": agent["id"]}).json()
    retired = client.post(f"/api/agents/{clone['id']}/retire", json={"reason": "Enough."}).json()
    assert (retired.get("reason"), retired.get("parent_id")) == ("Enough.", agent["id"]), retired
    living, everyone = (client.get("/api/agents", params={"retired": each}).json() for each in (0, 1))
    assert retired in everyone["agents"] and retired not in living["agents"]

    founders, span = [{"strategy": "momentum", "markets": ["BTC"]}], {"start": int(stamps[1000])}
    replayed = finish(
        "replay", founders=founders, **span, end=int(stamps[1060]), replace=False, pheromones=False
    )
    assert replayed["error"] is None and replayed["result"]["pheromones"] is False
    assert replayed["result"]["report"] == "/api/reports/replay-0001.html"


def test_a_gauntlet_job_judges_text_and_a_failed_job_says_why(finish, strategy):
    judged = finish("gauntlet", strategy="long_entry = close > sma(close, 3)", markets=["BTC"], fee_bps=100)
    assert judged["result"]["verdict"] == "rejected" and judged["result"]["total_return"] < 0
    failed = finish("gauntlet", strategy="long_entry = close > 1")
    assert failed["state"] == "failed" and "No market was given" in failed["error"]


def test_the_research_loop_runs_for_some_cycles(finish):
    assert finish("cycles", cycles=2)["result"]["cycles"] == 2


def test_a_fetch_asks_the_exchange_that_the_server_is_set_to(finish, store, monkeypatch):
    start = at("2020-01-01")
    exchange = Loopback(Binance(start + 300 * HOUR + 600, candles(start, 300), {}))
    monkeypatch.setenv("FORVEN_EXCHANGE_URL", exchange.url)
    try:
        fetched = finish("fetch", exchange="binance", symbol="BTC/USDT", name="BTC")
    finally:
        exchange.stop()
    assert fetched["result"]["added_rows"] == store.markets.info("BTC").rows == 300


def test_a_job_names_no_folder_of_the_servers(client, host, until):
    note = {"note": f"Cannot read {host.store.home}/notes."}
    job = host._jobs.start("scheduled", note, lambda: note, False)
    until(lambda: host.job(job.id).ended)
    shown = client.get(f"/api/jobs/{job.id}").json()
    assert shown["result"] == shown["arguments"] == {"note": "Cannot read $FORVEN_HOME/notes."}
    assert "Cannot read $FORVEN_HOME/notes." in client.get("/evolution").text
