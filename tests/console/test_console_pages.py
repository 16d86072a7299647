"""What the pages hold, read without a browser."""

import html
import json
import re
import threading
from dataclasses import replace

import httpx
import pytest
from console_rig import RULE, judge, queued_for_live, stored

from daemon.floor.gateway.journal import AccountState, Journal
from daemon.floor.records import Liquidation, Price, Risk, Snapshot
from forven_actors.operations.backtesting import backtest
from forven_actors.operations.spawning import spawn
from forven_core.clock import iso
from forven_core.config import Costs, HiveConfig
from forven_core.markets.generated import noise_market
from forven_core.store import NewStrategy
from forven_core.store.crucibles import Crucibles, CrucibleStatus, Idea, Origin
from forven_core.store.roster import Roster
from forven_core.store.threads import StoredCall, Threads
from serve_app.access import generated_keys
from swarm import memory
from swarm.risk.criticality import Exposure

DAY, BAR = 86_400, 4 * 3600
PAGES = ("/", "/markets", "/evolution", "/pipeline", "/crucibles", "/approvals", "/swarm")


@pytest.fixture
def client(served, forven_home):
    with httpx.Client(
        base_url=served[0], trust_env=False, timeout=60, headers=generated_keys(forven_home)
    ) as opened:
        yield opened


def figures(response):
    return [json.loads(html.unescape(each)) for each in re.findall("data-figure='([^']*)'", response.text)]


def listed(response):
    return re.findall(r'<tr id="strategy-(\w+)"', response.text)


def test_an_empty_workspace_has_every_page_and_says_what_to_do_first(client):
    for path in PAGES:
        response = client.get(path)
        assert response.status_code == 200, path
        assert "Halt now" in response.text
        assert "default-src 'none'; script-src 'self';" in response.headers["content-security-policy"]
        assert all("src=" in tag for tag in re.findall("<script[^>]*>", response.text))
    assert "Start here" in client.get("/").text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/strategies/nothing/deepdive", 404, "There is no strategy"),
        ("/pipeline?stage=papper", 400, "Did you mean"),
        ("/pipeline?offset=many", 400, "bad offset"),
    ],
)
def test_a_bad_address_is_explained_under_the_control_strip(client, path, status, words):
    response = client.get(path)
    assert (response.status_code, words in response.text, "Halt now" in response.text) == (status, True, True)


def test_charts_show_only_the_sealed_bars_that_a_look_has_paid_for(client, store, markets):
    def last_drawn(id):
        return figures(client.get(f"/strategies/{id}/charts"))[0]["data"][1]["x"][-1]

    whole = replace(markets, name="GROWING")
    store.markets.remove("REAL")
    looked_until = int(whole.bars.timestamp[-100])
    store.markets.add(whole.before(looked_until))
    id, other = (stored(store, text, "GROWING") for text in (RULE, RULE + "max_bars = 9"))
    seal = store.markets.info("GROWING").sealed_from
    assert (last_drawn(id), store.looks.total()) == (iso(seal - BAR)[:16], 0)

    backtest(id, unseal=True, store=store)
    store.markets.add(whole)
    assert last_drawn(id) == iso(looked_until - BAR)[:16]
    assert last_drawn(other) == iso(seal - BAR)[:16]
    (prices,) = figures(client.get("/markets/prices?name=GROWING"))
    assert (prices["data"][0]["x"][-1], store.looks.total()) == (iso(seal - BAR)[:16], 1)


def test_a_chart_stops_at_the_hedges_seal_if_that_is_earlier(client, store, markets):
    hedge = noise_market("SHORTER", 3, years=3.2, bar_seconds=BAR)
    seal = store.markets.add(hedge.before(int(hedge.bars.timestamp[-1000]))).sealed_from
    assert seal < store.markets.info("REAL").sealed_from
    response = client.get(f"/strategies/{stored(store, RULE + 'hedge = ' + repr('SHORTER'))}/charts")
    assert figures(response)[0]["data"][1]["x"][-1] == iso(seal - BAR)[:16]


def test_the_chat_says_first_that_it_fixes_a_seal(client, store, markets):
    assert "fixes the seal" in client.get(f"/strategies/{stored(store)}/deepdive").text


def test_a_long_chat_is_shown_a_page_at_a_time(client, store, markets):
    threads, id = Threads(store), stored(store)
    thread, call = threads.open(id).id, StoredCall(id="a", name="deepdive_read_strategy_code", arguments={})
    with store.database.transaction():
        threads.add_message(thread, "assistant", "", tool_calls=[call])
        threads.add_message(thread, "tool", "{}", call_id="a")
        for number in range(49):
            threads.add_message(thread, "assistant", str(number))
    newest, older = (client.get(f"/strategies/{id}/deepdive?offset={offset}").text for offset in (0, 50))
    assert re.findall(r'id="message-(\d+)', older + newest) == list(map(str, range(1, 52)))
    assert "Read strategy code" in newest and "Older" in newest
    other = stored(store, RULE + "max_bars = 9")
    assert client.get(f"/strategies/{other}/deepdive?thread={thread}").status_code == 404


def test_the_pipeline_is_paged_and_counts_why_candidates_fell(client, store, markets):
    new = [NewStrategy(RULE, f"v{number}", ["MADE"], Costs(), "evolution", None) for number in range(120)]
    ids = [each.id for each in store.strategies.add_many(new)]
    for id in ids[:3]:
        judge(store, id, "cost_stress", look=1)
    assert listed(client.get("/pipeline?offset=100")) == ids[19::-1]
    assert listed(client.get("/pipeline?fell=cost_stress")) == ids[2::-1]

    judge(store, ids[0])  # The newest verdict counts, as it does for promotion, even after a look.
    judge(store, ids[5], "monte_carlo")
    response = client.get("/pipeline")
    assert re.findall(r'fell=(\w+)">.*?"figure">(\d+)', response.text) == [
        ("cost_stress", "2"),
        ("monte_carlo", "1"),
    ]
    rows = re.findall(r'<tr id="strategy-.*?</tr>', response.text, re.S)
    assert [">generated<" in row for row in rows] == [True] * 50


def test_equity_keeps_the_profit_of_agents_that_have_stopped(client, store, markets):
    first, second = (spawn(store, HiveConfig(), "momentum", [name], 1000).id for name in ("REAL", "MADE"))
    for agent, day, profit in [(first, 1, 10), (first, 2, 30), (second, 2, -5), (second, 3, -45.25)]:
        store.database.insert("agent_days", agent_id=agent, day=day * DAY, profit=profit)
    feed = Price(exchange="binance", symbol="REAL/USDT", bar_seconds=BAR, closed_at=0)
    Snapshot(prices={"REAL": feed}).write(store)
    response = client.get("/")
    assert figures(response)[0]["data"][0]["y"] == [100_000, 100_010, 100_025, 99_984.75]
    for words in ("includes generated prices", "includes uncertified agents", "REAL is stale"):
        assert words in response.text


def test_real_accounts_trips_and_a_proposed_crucible_are_shown(client, store, markets):
    config = HiveConfig()
    account = config.floor.account("hyperliquid")
    Journal(store, "hyperliquid", account).save_state(AccountState(account))
    near = {"BTC/USDC:USDC": Liquidation(band="critical", distance=0.02)}
    Risk(equity=12_345.6, drawdown=0.071, liquidation=near).write(store, "hyperliquid")
    with memory.changing_kill_chain(store, config) as chain:
        for pnl in (0, -16_000):
            chain.check({"momentum-1": Exposure("REAL", 50_000, pnl)}, 100_000, DAY + 0.5)
        chain.check({"momentum-2": Exposure("REAL", 50_000, -4300)}, 100_000, DAY + 0.5, live=True)
    Roster(store).update(spawn(store, config, "momentum", ["MADE"], 1000).id, stage="live_graduated")
    crucible, _ = Crucibles(store).add(
        Idea(claim="Dips revert."), Origin.HARVEST, "notes.md", refined=False, status=CrucibleStatus.PROPOSED
    )
    store.approvals.request("crucible", crucible.id, "From a note.")
    for path, sayings in {
        "/": ["12,345.60", "7.1%", ">critical<", "The kill chain has tripped"],
        "/swarm": [
            "Portfolio drawdown reached 16.0%",
            "Shrink all",
            "Reset the kill chain",
            "Live drawdown",
            "4.3%",
        ],
        "/approvals": ["Dips revert."],
        "/approvals?status=all": ["From a note."],
        f"/crucibles/{crucible.id}": ["Review its approval", "notes.md"],
    }.items():
        text = client.get(path).text
        assert [each for each in sayings if each not in text] == [], path


def test_every_control_calls_a_route_that_the_api_has(client, store, markets):
    id, _ = queued_for_live(store)
    spawn(store, HiveConfig(), "momentum", ["MADE"], 1000)
    store.control.halt("A test.", "operator")
    client.post("/api/deepdive/threads", json={"strategy_id": id})
    crucible = client.post("/api/crucibles", json={"claim": "Dips revert."}).json()["crucible"]["id"]
    judge(store, ready := stored(store, RULE + "max_bars = 5"))
    own = [f"/strategies/{id}/deepdive", f"/strategies/{ready}", f"/crucibles/{crucible}"]
    calls = {
        call for path in (*PAGES, *own) for call in re.findall('data-call="(.*?)"', client.get(path).text)
    }
    routes = [
        f"{method.upper()} {re.sub('{.*?}', '[^/]+', path)}"
        for path, methods in client.get("/openapi.json").json()["paths"].items()
        for method in methods
    ]
    assert len(calls) > 20
    assert [call for call in calls if not re.fullmatch("|".join(routes), call)] == []


def test_a_page_is_sent_again_only_once_it_has_changed(client, store):
    known = {"if-none-match": client.get("/approvals").headers["etag"]}
    assert client.get("/approvals", headers=known).status_code == 304
    store.control.halt("A test.", "operator")
    assert "Real trading is halted" in client.get("/approvals", headers=known).text


def test_the_halt_button_is_there_while_the_hive_hangs(client, served, monkeypatch):
    freed = threading.Event()
    monkeypatch.setattr(served[1].config.app.state.host, "health", lambda: freed.wait(60))
    try:
        text = client.get("/").text
    finally:
        freed.set()
    assert "The hive does not answer" in text
    assert "Halt now" in text


def test_versions_run_from_the_first_ancestor_to_the_last_heir(client, store, markets):
    line = [stored(store)]
    for bars in (3, 4, 5):
        line.append(stored(store, f"{RULE}max_bars = {bars}", parent_id=line[-1]))
    text = client.get(f"/strategies/{line[1]}/versions").text
    assert [each.id for each in store.strategies.heirs(line[0], 2)] == line[1:3]
    assert re.findall(r"\+max_bars = (\d)", text) == ["3", "4", "5"]
    for mistyped in (line[0][1:], line[0][:-1]):
        assert line[0] in client.get(f"/strategies/{mistyped}").text
