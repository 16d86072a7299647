"""Approvals, the halt and the research loop. None needs a cluster."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gateway_rig import Rig

from forven_core.config import Costs
from forven_core.config.floor import Source
from forven_core.evidence import Evidence
from forven_core.store import ForwardRecord
from forven_core.store.certificates import current_engine
from forven_core.store.sources import remember_source


def test_going_live_takes_the_words_a_ceiling_a_venue_and_no_halt(client, store, market):
    store.markets.add(replace(market, generated=False))
    remember_source(store, "BTC", Source(exchange="hyperliquid", symbol="BTC/USDC:USDC"))
    id = store.strategies.add(
        "long_entry = hour == 1", "v", ["BTC"], Costs(), origin="user", seen_until=None
    ).id
    assert client.post(f"/api/strategies/{id}/promote").status_code == 409

    engine = f"{current_engine()} default 10000"
    store.evidence.put(
        Evidence(strategy_id=id, verdict="certified", reason="", checks=[], data="d", engine=engine)
    )
    record = ForwardRecord(
        days=60, trades=30, total_return=0.05, max_drawdown=0.04, sharpe=2, profit_factor=2
    )
    store.strategies.move(id, "gauntlet", "ready")
    for stage in ("paper", "shadow"):
        store.strategies.move(id, stage, "ready")
        store.forward.put(id, stage, record)

    denied = client.post(f"/api/strategies/{id}/promote").json()["approval"]["id"]
    assert (
        client.post(f"/api/approvals/{denied}/deny", json={"reason": "Not yet."}).json()["stage"] == "shadow"
    )
    client.post(f"/api/strategies/{id}/promote")
    (pending,) = client.get("/api/approvals").json()["approvals"]
    approve = f"/api/approvals/{pending['id']}/approve"
    terms = {"confirmation": "GO LIVE", "ceiling": 500, "venue": "hyperliquid"}
    for wrong in ({"confirmation": "go live"}, {"ceiling": None}, {"ceiling": True}, {"venue": None}):
        assert client.post(approve, json=terms | wrong).is_client_error
    assert client.post(approve).status_code == 409

    client.post("/api/halt", json={"reason": "Odd fills."})
    assert client.get("/api/risk").json()["halt"]["reason"] == "Odd fills."
    assert "halted" in client.post(approve, json=terms).json()["detail"]
    assert client.post("/api/resume", json={"confirm": False}).status_code == 422
    assert store.approvals.live_grant(id) is None and store.control.halted()

    seen = {"confirm": True, "halt": store.control.halted().id}
    second = client.post("/api/halt", json={"reason": "A leaked key."}).json()["halt"]
    for stale in (seen, {"confirm": True}):
        answer = client.post("/api/resume", json=stale)
        assert (answer.status_code, "A leaked key." in answer.json()["detail"]) == (409, True)
    lifted = client.post("/api/resume", json=seen | {"halt": second["id"]}).json()["lifted"]
    assert [lifted["reason"], lifted["later"][0]["reason"]] == ["Odd fills.", "A leaked key."]
    assert client.post(approve, json=terms).json()["stage"] == "live_graduated"
    assert store.approvals.live_grant(id) == ("hyperliquid", 500)

    here = f"/api/strategies/{id}"
    assert client.post(f"{here}/ceiling", json={"ceiling": 300}).json()["ceiling"] == 300
    assert client.post(f"{here}/ceiling", json={"ceiling": 400}).json()["code"] == "unconfirmed"
    assert client.post(f"{here}/revoke", json={"reason": "Enough."}).json()["stage"] == "shadow"
    (revoked,) = client.get("/api/approvals?status=revoked").json()["approvals"]
    assert (revoked["ceiling"], "Enough." in revoked["note"]) == (300, True)
    assert client.post(f"{here}/ceiling", json={"ceiling": 100}).status_code == 409
    assert client.post(f"{here}/archive").json()["stage"] == "archived"
    assert client.post("/api/strategies/nothing/archive").status_code == 404


def test_a_halt_answers_while_the_venue_hangs_and_closes_positions_afterwards(
    client, forven_home, monkeypatch, until
):
    with Rig("binance", forven_home) as rig:
        rig.books.time = time.time() - 1  # The server signs its orders by the real clock.
        rig.want("agent", 0.1)
        assert client.get("/api/risk").json()["positions"][0]["quantity"] == 0.1
        for name, value in rig.environment.items():
            monkeypatch.setenv(name, value)
        carry_on = threading.Event()
        rig.exchange.cue("place", lambda: carry_on.wait(60) and None)
        answer = client.post("/api/halt").json()
        assert answer["halted"] and not answer["flat"] and rig.store.control.halted()
        carry_on.set()
        until(lambda: not client.get("/api/risk").json()["positions"], 30)
        assert list(map(float, rig.sent())) == [0.1, -0.1]
        until(lambda: client.post("/api/halt").json()["flat"], 30)


def test_a_halt_waits_for_no_other_request(make_app, listen, store):
    app = make_app()
    client, stuck, carry_on = listen(app), threading.Semaphore(0), threading.Event()

    @app.get("/api/stuck")
    def take_a_thread_and_the_connection():
        stuck.release()
        with app.state.store.database.snapshot():
            carry_on.wait(60)

    with ThreadPoolExecutor(40) as pool:
        reads = [pool.submit(client.get, "/api/stuck") for _ in range(40)]
        try:
            assert all(stuck.acquire(timeout=60) for _ in reads)
            assert client.post("/api/halt").json()["halted"] and store.control.halted()
            assert not any(read.done() for read in reads)
        finally:
            carry_on.set()


def test_crucibles_are_harvested_added_and_queued(client, store, strategy):
    (store.home / "notes").mkdir()
    (store.home / "notes" / "idea.md").write_text("BTC breakouts above the recent high keep trending.")
    found = client.post("/api/hypotheses/discover").json()
    assert (found["created"], found["mode"], len(found["crucibles"])) == (True, "operator_approves", 1)
    assert found["task_id"] and client.get("/api/approvals").json()["approvals"][0]["kind"] == "crucible"

    id = client.post("/api/crucibles", json={"claim": "Sharp dips in BTC revert."}).json()["crucible"]["id"]
    first, again = (client.post(f"/api/hypotheses/{id}/research").json() for _ in range(2))
    assert first["created"] and not again["created"] and first["task_id"] == again["task_id"]
    assert client.post("/api/hypotheses/nothing/research").status_code == 404
    assert client.get(f"/api/crucibles/{id}").json()["tasks"][0]["id"] == first["task_id"]
    assert client.get("/api/crucibles", params={"status": "proposed"}).json()["total"] == 1
    assert client.get("/api/daemon").json()["crucibles"] == {"proposed": 1, "active": 1}

    assert client.post("/api/scheduler/planner/run").json()["status"] == "frozen"
    assert client.put("/api/mode", json={"mode": "semi"}).json() == {"mode": "semi"}
    assert client.post("/api/scheduler/maintenance/run").json()["status"] == "done"
    assert {job["id"]: job["runs"] for job in client.get("/api/scheduler").json()["jobs"]}["maintenance"] == 1
    assert client.post("/api/scheduler/nothing/run").status_code == 404
