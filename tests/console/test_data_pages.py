"""The frame that every page shares, and getting data in, in a browser."""

import json
import re
from dataclasses import replace

import httpx
import numpy as np
import pandas as pd
import pytest
from console_rig import RULE, stored
from loopback import Loopback
from scripted_model import Say, ScriptedModel
from test_fetching_universes import START, ManyCoins
from venues import HOUR

from forven_core.markets.bars import COLUMNS
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import planted_universe, planted_universe_rule
from forven_core.store.roster import Roster
from forven_core.store.threads import Threads
from serve_app.access import generated_keys

expect = pytest.importorskip("playwright.sync_api").expect

BTC = replace(noise_market("BTC", 1, years=4, bar_seconds=86_400), generated=False)


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def table(bars):
    frame = pd.DataFrame({name: getattr(bars, name) for name in COLUMNS})
    return frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s"))


def upload(page, path, name):
    page.goto("/markets")
    page.set_input_files("#upload [name=file]", path)
    page.fill("#upload [name=name]", name)
    return page.locator("#upload")


def fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    return page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_an_upload_is_shown_before_it_is_stored_and_two_readings_are_never_merged(page, store, tmp_path):
    store.markets.add(replace(BTC, name="AAA"))
    dates = pd.date_range("2020-01-02", periods=72, freq="h").strftime("%m/%d/%Y %H:%M")
    table(BTC.bars[:72]).assign(timestamp=dates).to_csv(file := tmp_path / "a.csv", index=False)
    form, preview = upload(page, file, "ZZZ"), page.locator("#preview")
    press(form, "Preview…")
    expect(form.locator("output")).to_contain_text("the day or the month. Use “Date order”.")
    form.get_by_label("Date order").select_option("true")
    press(form, "Preview…")
    expect(preview).to_contain_text(re.compile("01 Feb 2020 00:00.*Sealed from", re.S))
    press(preview, "Go back")
    expect(form.locator("form")).not_to_have_attribute("aria-busy", "true")
    assert store.markets.names() == ["AAA"]
    press(form, "Preview…")
    press(preview, "Store")
    expect(page.locator("h1")).to_have_text("ZZZ")

    form = upload(page, file, "ZZZ")
    form.get_by_text("How to read it").click()
    form.get_by_label("Date order").select_option("false")
    press(form, "Preview…")
    expect(form.locator("output")).to_contain_text("dates are wrong, use “Replace the stored bars”")
    form.get_by_label("Replace the stored bars").check()
    press(form, "Preview…")
    press(preview, "Store")
    expect(page.locator("#said")).to_contain_text("ZZZ now has 72 rows")
    assert store.markets.info("ZZZ").gaps == 0


def test_a_seal_moves_only_after_a_warning_and_is_put_back_or_moved_on(page, store, tmp_path):
    seal = store.markets.add(BTC).sealed_from
    table(BTC.bars[:500]).to_csv(file := tmp_path / "old.csv", index=False)
    press(upload(page, file, "OLD/USD"), "Preview…")
    expect(page.locator("#preview .warn")).to_contain_text("This moves the seal of BTC back")
    assert store.markets.seal(["BTC"]) == seal
    press(page, "Store")
    expect(page.locator("#said.warn")).to_contain_text("This moves the seal of BTC back")
    press(page, "Remove")
    expect(page.locator("#said")).to_have_text("OLD/USD was removed.")
    assert store.markets.seal(["BTC"]) == seal

    page.get_by_role("link", name="BTC").click()
    page.get_by_label("Seal from").fill("2021-01-01")
    press(page, "Reseal…")
    expect(page.locator("#preview h2")).to_contain_text("would move")
    assert store.markets.seal(["BTC"]) == seal
    press(page, "Reseal")
    expect(page.locator(".tiles")).to_contain_text("2021-01-01Fixed")


def test_a_universe_is_uploaded_paged_and_grouped_beside_a_series(page, store, tmp_path):
    names = [f"S{number:02}" for number in range(60)]
    own = [
        table(noise_market(name, seed, years=0.2, bar_seconds=86_400).bars) for seed, name in enumerate(names)
    ]
    pd.concat(own, keys=names, names=["symbol"]).reset_index(0).to_csv(
        file := tmp_path / "u.csv", index=False
    )
    (members := tmp_path / "members.csv").write_text("symbol,group,cost_bps\nS59,Energy,7\n")
    form = upload(page, file, "U")
    form.locator("[name=members]").set_input_files(members)
    press(form, "Preview…")
    press(page, "Store")
    expect(page.locator("#members tbody tr")).to_have_count(50)
    expect(page.locator("#quality")).to_contain_text("survivors only")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#members tbody tr").last).to_contain_text(re.compile(r"S59.*Energy7", re.S))
    assert fits_a_phone(page)

    store.markets.add(BTC)
    page.goto("/markets")
    expect(page.locator("#markets tbody tr")).to_have_count(2)
    series = page.locator("#upload-series")
    series.locator("summary").click()
    table(BTC.bars)[["timestamp", "close"]].to_csv(file, index=False)
    series.get_by_label("File").set_input_files(file)
    series.get_by_label("Name").fill("VIX")
    press(series, "Preview the series…")
    expect(page.locator("#preview")).to_contain_text("Known at")
    assert store.series.names() == []
    press(page, "Store")
    press(page.locator("#series-VIX"), "Remove")
    expect(page.locator("#series-VIX")).to_have_count(0)
    assert fits_a_phone(page)
    for box in page.locator("#group [name=markets]").all():
        box.check()
    page.fill("#group [name=name]", "ALL")
    press(page, "Group…")
    press(page, "Group")
    expect(page.locator(".tiles")).to_contain_text("Members61")


def test_a_venues_most_traded_are_fetched_as_a_job(page, store, monkeypatch, request):
    request.addfinalizer((venue := Loopback(ManyCoins(START + 100 * HOUR + 60, {}, {}))).stop)
    monkeypatch.setenv("FORVEN_EXCHANGE_URL", venue.url)
    page.goto("/markets")
    form = page.locator("#fetch")
    form.get_by_label("Exchange").fill("binance")
    form.get_by_label("Most traded").fill("2")
    press(form, "Fetch")
    expect(page.locator("#job .notice")).to_contain_text("“Name” with several symbols or “Most traded”")
    expect(form.get_by_label("Most traded")).to_have_value("2")
    form.locator("[name=name]").fill("TOP")
    press(form, "Fetch")
    expect(page.locator("#job")).to_contain_text("has 120 bars", timeout=90_000)
    assert store.markets.members(["TOP"]) == ["TOP/BTC/USDT", "TOP/ETH/USDT"]


def test_a_look_is_announced_a_press_counts_once_and_a_rule_is_never_lost(page, served, store, markets):
    host, asked = served[1].config.app.state.host, []
    page.on("dialog", lambda dialog: asked.append(dialog.message))
    page.goto("/evolution")
    page.get_by_label("Generations").press("Enter")
    expect(page.locator("#start output")).to_have_text("Tick at least one under “Markets”.")

    page.goto("/pipeline")
    page.get_by_label("Rule").fill(rule := RULE + "stop_loss = 0.02")
    page.get_by_label("REAL").check()
    press(page, "Run the gauntlet")
    expect(page.locator("#job")).to_contain_text("stop_loss is a distance in price")
    assert (host.job_count(), ["spends a look" in each for each in asked]) == (1, [True])
    page.goto("/pipeline")
    expect(page.get_by_label("Rule")).to_have_value(rule)

    page.get_by_role("button", name="Halt", exact=True).click()
    sent = []
    page.route("**/api/halt", lambda call: (sent.append(1), call.fulfill(status=400, json={"detail": "No."})))
    page.get_by_role("button", name="Halt now").hover()
    for count in (1, 2):  # The first is answered before the second click.
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator("#halt output")).to_have_text("No.")
    assert sent == [1]


def test_a_model_and_settings_are_saved_and_a_key_stays_with_its_address(page, forven_home):
    page.goto("/settings")
    with ScriptedModel() as server:
        server.script(Say("OK"))
        page.get_by_label("Model name").fill("scripted")
        page.get_by_label("Address").fill(server.environment["FORVEN_LLM_BASE_URL"])
        page.get_by_label("Key", exact=True).fill("made-up-model-key")
        press(page, "Save the model")
        press(page, "Test it")
        expect(page.locator("#model")).to_contain_text("It answered: OK")
    assert "made-up-model-key" not in page.content() + page.request.get("/api/settings").text()
    saved = forven_home / "model.json"
    assert ("made-up-model-key" in saved.read_text(), saved.stat().st_mode & 0o77) == (True, 0)
    page.get_by_label("Address").fill(server.url + "/elsewhere")
    press(page, "Save the model")
    expect(page.get_by_label("Key", exact=True)).to_have_attribute("placeholder", "")
    assert json.loads(saved.read_text())["OPENAI_API_KEY"] == ""

    page.get_by_label("Throughput").select_option("light")
    press(page, "Save the settings")
    expect(page.locator("#research output")).to_contain_text("Saved")
    expect(page.get_by_label("Throughput")).to_have_value("light")
    assert page.request.get("/api/daemon").json()["budget_left"] == 12
    assert fits_a_phone(page)


def test_a_file_of_returns_is_assessed(page, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, (750, 20))
    frame = pd.DataFrame(noise, pd.bdate_range("2020-01-01", periods=750, name="date")).add_prefix("v")
    frame.to_csv(file := tmp_path / "returns.csv")
    page.goto("/assess")
    page.locator("[name=file]").set_input_files(file)
    press(page, "Assess")
    expect(page.locator("#result h2")).to_have_text("Not shown to be more than luck")
    expect(page.locator("#result .main-svg").first).to_be_visible()
    assert fits_a_phone(page)


def test_addresses_lead_to_pages_of_this_site_and_a_reader_leaves_the_operators_thread(
    served, forven_home, store, markets
):
    keys = generated_keys(forven_home)
    reader = {"x-api-key": keys["x-api-key"]}
    with httpx.Client(base_url=served[0], trust_env=False, timeout=60) as client:
        lost = client.get("/no/such/page", headers=reader)
        assert (lost.status_code, "There is no page at" in lost.text) == (404, True)
        assert client.get("/api/no/such/route", headers=reader).json()["code"] == "not_found"
        sign_in = client.get("/markets?name=REAL", follow_redirects=True)
        assert 'data-then="/markets?name=REAL"' in sign_in.text
        for away in (
            "//site.example",
            "/\\site.example",
            "/\t/site.example",
            "/{x}/site.example",
            "https://site.example",
        ):
            assert 'data-then="/"' in client.get("/sign-in", params={"next": away}).text

        id = stored(store)
        for opener, status in ((reader, 200), (keys, 401)):
            thread = client.post("/api/deepdive/threads", json={"strategy_id": id}, headers=opener).json()[
                "id"
            ]
            assert (
                client.post(f"/api/deepdive/threads/{thread}/archive", headers=reader).status_code == status
            )
        assert Threads(store).active(id).id == thread
        refused = client.put("/api/settings", json={"floor.max_drawdown_pct": 0.9}, headers=keys)
        assert "only in the settings file" in refused.json()["detail"]


def test_a_file_becomes_a_portfolio_on_paper(cluster, page, store, tmp_path):
    members = planted_universe("U", 0, family="trend", sharpe=3, members=12, years=12)
    symbols = [f"S{number}" for number in range(12)]
    whole = pd.concat([table(each.bars) for each in members], keys=symbols, names=["symbol"])
    whole.reset_index(0).to_parquet(file := tmp_path / "u.parquet", index=False)
    press(upload(page, file, "U"), "Preview…")
    press(page, "Store")
    expect(page.locator(".tiles")).to_contain_text("Members12")
    page.get_by_role("link", name="Pipeline").click()
    page.get_by_label("Rule").fill(planted_universe_rule("trend", 0))
    press(page, "Run the gauntlet")
    page.locator("#job a[data-row]").click(timeout=120_000)
    press(page, "Trade it on paper")
    page.wait_for_url("**/agents/*", timeout=120_000)
    (agent,) = Roster(store).agents()
    assert (list(agent.markets), agent.stage) == (["U"], "paper")
