"""Uploads, backtests and reports, against the command line; and that no caller names a file of the server's."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from forven_actors.cli.main import app
from forven_core.clock import iso
from forven_core.evidence import Check, Evidence
from forven_core.markets.bars import COLUMNS
from forven_core.markets.generated import noise_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

RULE = "long_entry = close > sma(close, 20)"


def printed(*arguments):
    return json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)


@pytest.fixture(scope="module")
def prices(market):
    rows = zip(*(getattr(market.bars, name).tolist() for name in COLUMNS), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [COLUMNS, *rows]).encode()


def test_a_market_is_uploaded_checked_resealed_and_removed(client, prices, market, store, tmp_path):
    name, file = "binance:BTC/USDT:4h", {"file": ("../../prices.csv.gz", gzip.compress(prices))}
    assert client.post("/api/markets/check", files=file).json()["markets"][0]["timeframe"] == "4h"
    assert store.markets.names() == []

    stored = client.post("/api/markets", files=file, data={"name": name, "timezone": "", "lag": ""}).json()
    assert stored["rows"] == stored["added_rows"] == len(market.bars.close)
    assert store.markets.load(name).bars.close.tolist() == market.bars.close.tolist()
    assert client.get("/api/markets").json()["markets"] == printed("data", "list")["markets"]
    assert client.get(f"/api/markets/{name}").json() == printed("data", "check", name)["markets"][0]

    later = iso(int(market.bars.timestamp[-600]))
    rehearsed = client.post(f"/api/markets/{name}/reseal", json={"since": later, "dry_run": True}).json()
    assert rehearsed == printed("data", "reseal", name, "--from", later, "--dry-run")
    assert iso(store.markets.info(name).sealed_from) == stored["sealed_from"]
    assert client.post(f"/api/markets/{name}/reseal", json={"since": later}).json()["sealed_from"] == later

    client.post("/api/markets", files=file, data={"name": "spare"})
    assert client.delete("/api/markets/spare").json() == {"removed": "spare"}
    assert client.get("/api/markets/spare").status_code == 404


def test_a_series_is_uploaded_and_a_bad_row_is_named(client, store):
    values = b"time,value\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n"
    form = {"name": "flows", "series": "true", "lag": "1d"}
    assert client.post("/api/markets", files={"file": ("f.csv", values)}, data=form).json()["rows"] == 3
    assert client.get("/api/series").json()["series"][0]["lag_seconds"] == 86_400
    assert client.delete("/api/series/flows").status_code == 200

    bars = b"timestamp,open,high,low,close,volume\n2024-01-01,2,3,1,2,1\n2024-01-02,2,1,3,2,1\n"
    refused = client.post("/api/markets", files={"file": ("C:\\data\\bad.csv", bars)}, data={"name": "BAD"})
    assert refused.status_code == 400 and refused.json()["detail"].startswith("bad.csv ")
    assert store.markets.names() == store.series.names() == []


def test_an_upload_decides_a_jump_and_can_replace_that_choice(client, store):
    prices = [500, 501, 502, 5.03, 5.05]
    rows = "".join(f"2024-01-0{day},{each},{each},{each},{each}\n" for day, each in enumerate(prices, 1))

    def upload(**form):
        file = {"file": ("x.csv", f"date,open,high,low,close\n{rows}".encode())}
        return client.post("/api/markets", files=file, data={"name": "X", **form}).json()

    assert upload()["detail"].startswith("x.csv row 5: ")
    assert upload(jumps="keep")["spliced_jumps"] == 0
    assert upload(jumps="splice", replace="true")["spliced_jumps"] == 1
    assert store.markets.load("X").bars.close[0] == pytest.approx(5)


def test_a_backtest_is_the_commands_with_one_page_of_its_trades(client, strategy):
    def paged(whole, offset, limit):
        del whole["report"]  # a file that only the command writes
        trades = whole["trades"]
        return whole | {
            "trades": trades[offset : offset + limit],
            "total_trades": len(trades),
            "offset": offset,
        }

    by_id = client.post("/api/backtests", json={"strategy": strategy.id, "offset": 2, "limit": 3}).json()
    assert by_id == paged(printed("backtest", strategy.id), 2, 3)
    assert len(by_id["trades"]) == 3 and by_id["stopped_at_seal"]
    busy = "long_entry = True\nmax_bars = 1\n"
    by_text = client.post("/api/backtests", json={"strategy": busy, "market": "BTC", "fee_bps": 0}).json()
    assert by_text == paged(printed("backtest", busy, "--market", "BTC", "--fee-bps", "0"), 0, 1000)
    assert by_text["total_trades"] > 4000


def test_an_export_is_the_commands_and_only_an_operator_takes_it_past_the_seal(
    make_app, connect, store, strategy, tmp_path
):
    client, path = (
        connect(make_app(FORVEN_OPERATOR_KEY="a long key")),
        f"/api/strategies/{strategy.id}/export",
    )
    printed("export", strategy.id, "--to", str(tmp_path))
    for name in ("rule.txt", "trades.csv", "equity.csv", "export.json"):
        answer = client.get(f"{path}/{name}")
        assert answer.content == (tmp_path / name).read_bytes()
        assert answer.headers["content-disposition"] == f'attachment; filename="{strategy.id}-{name}"'

    assert client.post(f"{path}/equity.csv").status_code == 401
    client.headers["x-operator-key"] = "a long key"
    assert client.post(f"{path}/equity.cvs").status_code == 422
    assert client.post(f"{path}/equity.csv", params={"market": "ETH"}).status_code == 400
    assert client.post(f"{path}/rule.txt").text == strategy.source
    assert store.looks.total() == 0
    assert len(client.post(f"{path}/equity.csv").text.splitlines()) == 1 + store.markets.info("BTC").rows
    assert (client.post(f"{path}/trades.csv").status_code, store.looks.total()) == (200, 1)


def test_a_damaged_workspace_is_the_servers_fault(client, store, strategy):
    for file in (store.home / "bars").glob("*.parquet"):
        file.write_bytes(b"")
    answer = client.post("/api/backtests", json={"strategy": strategy.id})
    assert (answer.status_code, answer.json()["code"]) == (503, "workspace")
    page = client.get(f"/strategies/{strategy.id}/charts")
    assert (page.status_code, "Halt now" in page.text) == (503, True)
    assert str(store.home) not in answer.text + page.text


def test_no_route_reads_a_file_that_the_caller_names(client, strategy, host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["rule", "rule.py", str(tmp_path / "rule.py"), "a=b.py/c"]
    (tmp_path / "a=b.py").mkdir()
    for name in [*names, strategy.id]:
        (tmp_path / name).write_text(f'"""Private."""\n{RULE}')
    assert "Private" in printed("backtest", "a=b.py/c", "--market", "BTC")["source"]

    for name in names:
        answers = [
            client.post("/api/backtests", json={"strategy": name, "market": "BTC"}),
            client.post("/api/agents", json={"strategy": name, "markets": ["BTC"]}),
            client.post("/api/crucibles", json={"claim": "Trends persist.", "rule": name}),
            client.post("/api/markets", data={"file": name, "name": "X"}),
            client.post("/api/imprints", data={"file": name, "market": "BTC"}),
            client.get(f"/api/markets/{name}"),
        ]
        assert all(each.is_client_error and "Private" not in each.text for each in answers), name
        for kind, body in (
            ("gauntlet", {"strategy": name, "markets": ["BTC"]}),
            ("replay", {"founders": [{"strategy": name, "markets": ["BTC"]}]}),
        ):
            assert client.post(f"/api/jobs/{kind}", json=body).is_client_error, (kind, name)
    assert client.post("/api/backtests", json={"strategy": strategy.id}).json()["source"] == strategy.source
    for kind, body in (
        ("fetch", {"exchange": "none", "symbol": "X", "base_url": "http://127.0.0.1"}),
        ("evolve", {"settings": {"home": str(tmp_path)}}),
    ):
        assert client.post(f"/api/jobs/{kind}", json=body).status_code == 422
    assert host.jobs() == []


def test_only_the_workspaces_own_reports_are_served(client, store, tmp_path):
    folder = store.home / "reports"
    folder.mkdir()
    (folder / "research-0001.html").write_text("<p>Findings</p>")
    (tmp_path / "other.html").write_text("Private")
    (folder / "research-0002.html").symlink_to(tmp_path / "other.html")
    (report,) = client.get("/api/reports").json()["reports"]
    page = client.get(report["url"])
    assert page.text == "<p>Findings</p>" and "sandbox" in page.headers["content-security-policy"]
    for name in ("research-0002.html", "..%2Fforven.db", "%2E%2E", "research-0001.html%00"):
        assert client.get(f"/api/reports/{name}").status_code == 404


def test_evidence_is_the_commands_with_null_for_what_is_not_finite(client, store, strategy):
    check = Check(
        name="a", value=float("inf"), threshold=1, passed=True, reason="", metrics={"b": [float("nan")]}
    )
    store.evidence.put(
        Evidence(strategy_id=strategy.id, verdict="rejected", reason="", checks=[check], data="", engine="")
    )
    path = f"/api/strategies/{strategy.id}"
    (shown,) = client.get(f"{path}/evidence").json()["evidence"][0]["checks"]
    assert (shown["value"], shown["metrics"]) == (None, {"b": [None]})
    assert client.get(path).json() == printed("show", strategy.id)
    assert client.get(f"{path}/why").json() == printed("why", strategy.id)
    assert client.get("/api/strategies").json() == printed("strategies")
    assert client.get("/api/strategies", params={"offset": 1}).json()["strategies"] == []


def test_a_rule_is_learned_from_uploaded_fills(client, store):
    store.markets.add(coin := noise_market("COIN", 3, years=1))
    rows = ["time,symbol,side,price,quantity"]
    for trade in Backtester(coin).run(parse("long_entry = hour == 14\nmax_bars = 5"), 0, 4000).trades:
        rows.append(f"{iso(trade.entry_time + 20)},COIN,buy,{trade.entry_price},1")
        rows.append(f"{iso(trade.exit_time + 20)},COIN,sell,{trade.exit_price},1")
    file = {"file": ("fills.csv", "\n".join(rows).encode())}
    learned = client.post("/api/imprints", files=file, data={"market": "COIN", "fee_bps": "1"}).json()
    assert "hour" in learned["source"] and learned["later"]["agreement"] > 0.9
    assert store.strategies.get(learned["id"]).costs.fee_bps == 1


def test_every_plain_read_answers_in_a_workspace_with_no_database(client, forven_home):
    reads = [
        path
        for path, methods in client.get("/openapi.json").json()["paths"].items()
        if "get" in methods and not any(each["required"] for each in methods["get"].get("parameters", []))
    ]
    reads.remove("/api/events/stream")
    assert "/api/jobs" in reads and not list(forven_home.glob("*.db"))
    assert [path for path in reads if client.get(path).status_code != 200] == []


def test_an_upload_takes_the_names_of_its_columns(client):
    file = {"file": ("a.csv", b"date,a,b\n2024-01-01,5,7\n2024-01-02,6,8\n")}
    assert "--columns" in client.post("/api/markets/check", files=file).json()["detail"]
    assert (
        client.post("/api/markets/check", files=file, data={"columns": "close=b"}).json()["markets"][0][
            "rows"
        ]
        == 2
    )
    stored = client.post("/api/markets", files=file, data={"name": "M", "columns": "close=b"}).json()
    assert stored["first"]["close"] == 7
