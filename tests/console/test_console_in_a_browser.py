"""The main flows, as a person goes through them."""

import re
import threading
from dataclasses import replace

import pandas as pd
import pytest
from console_rig import RULE, judge, queued_for_live, stored
from scripted_model import Say, ScriptedModel

from forven_actors.operations.spawning import spawn
from forven_core import promotion
from forven_core.config import HiveConfig
from forven_core.markets.generated import noise_market
from forven_core.store.threads import Threads

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "x</script><img src=x onerror=alert(1)><a href='/evil'>{{7*7}}</a>"
KEYS = {"FORVEN_API_KEY": "key-for-reading", "FORVEN_OPERATOR_KEY": "key-for-operating"}


@pytest.fixture
def model(environment):
    with ScriptedModel() as server:
        environment.update(server.environment)
        yield server


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def refresh(page):
    """As coming back to the tab does, which spares the wait for the next round."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_upload_then_research_then_cancel_a_dream(cluster, page, store, tmp_path):
    bars = noise_market("X", 3, years=3.2, bar_seconds=4 * 3600).bars
    frame = pd.DataFrame(
        {name: getattr(bars, name) for name in ("timestamp", "open", "high", "low", "close")}
    )
    frame.loc[7, "high"] = 0.5
    frame.assign(volume=1000).to_csv(tmp_path / "bars.csv", index=False)
    page.goto("/")
    page.get_by_role("link", name="Upload bars").click()
    page.set_input_files("#upload [name=file]", tmp_path / "bars.csv")
    page.fill("#upload [name=name]", "BTC/USD")
    press(page, "Preview…")
    expect(page.locator("#upload output")).to_contain_text(re.compile("bars.csv.*high 0.5"))
    assert store.markets.names() == []
    page.locator("#upload").get_by_label("Leave out rows").check()
    press(page, "Preview…")
    press(page, "Store")
    expect(page.locator("#said")).to_contain_text(f"BTC/USD now has {len(frame) - 1:,} rows")
    expect(page.locator("#quality")).to_contain_text("1 gap, with 1 bar missing")

    page.fill("#research [name=generations]", "2")
    press(page, "Research")
    expect(page.get_by_role("link", name="Open the report")).to_be_visible(timeout=180_000)
    expect(page.locator("#islands tbody tr")).to_have_count(5)
    expect(page.locator("#front .point").first).to_be_visible()
    expect(page.locator("#archive .heatmaplayer image")).to_be_visible()

    press(page, "Dream")
    expect(page.locator("#job")).to_contain_text(re.compile(r"[1-9]\d* of 10,000"), timeout=120_000)
    press(page, "Cancel")
    expect(page.locator("#job header .badge").first).to_have_text("cancelled")


def test_going_live_takes_the_words_and_they_stay_with_their_own_request(page, store, markets):
    _, first = queued_for_live(store, RULE + "max_bars = 5")
    id, second = queued_for_live(store)
    page.goto("/approvals")
    card = page.locator(f"#approval-{second}")
    for label, text in {"Capital ceiling": "2500", "Venue": "hyperliquid", "Type GO LIVE": "go live"}.items():
        card.get_by_label(label).fill(text)
    press(card, "Approve for real money")
    expect(card.locator("output").first).to_contain_text("type GO LIVE exactly")
    assert store.approvals.live_grant(id) is None

    card.get_by_label("Type GO LIVE").fill("GO LIVE")
    store.approvals.record_denial(first, "")
    _, third = queued_for_live(store, RULE + "max_bars = 6")
    refresh(page)
    expect(page.locator(f"#approval-{third}").get_by_label("Type GO LIVE")).to_have_value("")
    expect(card.get_by_label("Type GO LIVE")).to_be_focused()
    press(card, "Approve for real money")
    expect(card).to_have_count(0)
    assert (store.approvals.live_grant(id), store.strategies.get(id).stage) == (
        ("hyperliquid", 2500),
        "live_graduated",
    )


def test_halt_from_the_keyboard_then_resume_and_set_the_mode(page, store):
    page.goto("/")
    page.keyboard.press("6")
    page.wait_for_url("**/approvals")
    page.keyboard.press("H")
    page.keyboard.type("Hot 1")
    page.keyboard.press("Enter")
    expect(page.locator("#halted")).to_contain_text("Hot 1")
    assert store.control.halted().reason == "Hot 1"
    expect(page).to_have_title(re.compile("^HALTED"))
    page.keyboard.press("Escape")
    press(page, "Resume")
    expect(page.locator("#halted")).to_have_count(0)
    press(page, "Semi")
    expect(page.locator("[aria-pressed=true]")).to_have_text("Semi")
    assert (store.control.halted(), store.control.mode()) == (None, "semi")


def test_resume_lifts_no_halt_that_the_page_has_not_shown(page, store):
    store.control.halt("A drill.", "me")
    page.goto("/")
    page.route("**/", lambda request: request.abort())  # the page goes stale
    store.control.halt("A leaked key.", "you")
    press(page, "Resume")
    expect(page.locator("#halted output")).to_contain_text("Nothing was resumed")
    page.unroute("**/")
    refresh(page)
    expect(page.locator("#halted p")).to_contain_text(re.compile("A drill.*Halted again.*A leaked key"))
    press(page, "Resume")
    expect(page.locator("#halted")).to_have_count(0)


def test_a_grant_is_lowered_raised_and_revoked_and_the_strategy_archived(page, prompts, store, markets):
    id, request = queued_for_live(store)
    store.approvals.record_approval(request, confirmation="GO LIVE", ceiling=2500, venue="hyperliquid")
    store.strategies.move(id, "live_graduated", "Approved.")
    page.goto(f"/swarm?strategy={id}")
    prompts.to_type += ["yes", "go live", "GO LIVE"]
    press(page, "Spawn")
    expect(page.locator("#spawn output")).to_contain_text("needs the confirmation GO LIVE")
    assert "real money on hyperliquid" in prompts.shown[0]

    page.goto(f"/strategies/{id}")
    for ceiling, said in (("1000", "is 1,000"), ("3000", "needs the confirmation"), ("3000", "is 3,000")):
        page.get_by_label("New ceiling").fill(ceiling)
        press(page, "Set the ceiling")
        expect(page.locator("#grant output").first).to_contain_text(said)
    assert store.approvals.live_grant(id) == ("hyperliquid", 3000)
    press(page, "Revoke the grant")
    expect(page.locator("#standing")).to_contain_text("was revoked")
    assert store.approvals.live_grant(id) is None
    press(page, "Archive")
    expect(page.locator("#standing")).to_contain_text("A person archived it")


def test_after_a_paper_approval_the_page_says_that_the_hive_starts_the_agent(page, store, markets):
    judge(store, id := stored(store))
    store.strategies.move(id, "gauntlet", "Ready.")
    promotion.advance(store, id, HiveConfig(), asked=True)
    page.goto("/approvals")
    press(page, "Approve")
    expect(page.locator("#standing")).to_contain_text("The hive starts one agent for it")
    expect(page.get_by_role("button", name="Trade it on paper")).to_have_count(0)


def test_news_arrives_without_disturbing_the_reader_and_silence_is_shown(page, served, store, markets):
    for bars in range(1, 45):
        stored(store, f"{RULE}max_bars = {bars}")
    page.goto("/pipeline")
    page.get_by_label("REAL").check()
    page.get_by_label("Rule").fill("half a tho")
    page.evaluate("scrollTo(0, 200)")
    store.markets.add(noise_market("AAA", 9, years=1, bar_seconds=86_400))
    refresh(page)
    expect(page.get_by_label("AAA")).not_to_be_checked()
    page.keyboard.type("ught")
    expect(page.get_by_label("Rule")).to_have_value("half a thought")
    expect(page.get_by_label("REAL")).to_be_checked()
    assert page.evaluate("scrollY") == 200

    served[1].should_exit = True
    expect(page.get_by_text("The server does not answer")).to_be_visible()


def test_a_chat_streams_edits_costs_undoes_and_archives(model, page, store, markets):
    id, go_on = stored(store), threading.Event()
    calls = [("deepdive_update_default_params", {"params": {"span": 48.0}}), ("deepdive_run_backtest", {})]
    model.script(Say("Widening it now.", calls, pause=lambda: go_on.wait(60)), Say(MARKUP))
    page.goto(f"/strategies/{id}/deepdive")
    page.get_by_label("Message").fill("Widen it.")
    page.keyboard.press("Enter")
    expect(page.locator("#arriving")).to_have_text("Widening")
    go_on.set()
    expect(page.locator("[id^=message-] .assistant").last).to_have_text(MARKUP)
    expect(page.locator("#draft ins")).to_have_text("+span = 48")
    expect(page.locator(".transcript")).to_contain_text("Out of sample")
    cost = Threads(store).active(id).cost_usd
    assert cost > 0
    expect(page.locator("#cost")).to_have_text(f"${cost:.4f} of $5.00")
    expect(page.locator("#chat[aria-busy]")).to_have_count(0)

    page.get_by_label("Cap for each thread").fill("0")
    press(page, "Set")
    expect(page.locator("#cost")).to_contain_text("of $0.00")
    page.get_by_label("Message").fill("More.")
    press(page, "Send")
    expect(page.locator("#chat output")).to_contain_text("the cap is $0.0000")
    expect(page.get_by_label("Message")).to_have_value("More.")

    press(page, "Undo the last edit")
    expect(page.locator("#draft h2")).to_have_text("Rule, unedited")
    press(page, "Archive the thread")
    expect(page.locator("#archived li")).to_have_count(1)
    page.get_by_role("link", name="Versions").click()
    expect(page.locator("del")).to_have_text("-span = 24")


@pytest.mark.parametrize("environment", [KEYS])
def test_signing_in_and_out(page, store):
    def sign_in(api, operator):
        page.get_by_label("API key").fill(api)
        page.get_by_label("Operator key").fill(operator)
        press(page, "Sign in")

    page.goto("/swarm")
    sign_in("wrong", "")
    expect(page.locator("output")).to_contain_text("The API key is wrong")
    sign_in(KEYS["FORVEN_API_KEY"], "")
    page.wait_for_url("**/swarm")
    for name in ("Auto", "Halt", "Spawn"):
        expect(page.get_by_role("button", name=name, exact=True)).to_be_disabled()

    page.get_by_role("link", name="Sign in with the operator key").click()
    sign_in(*KEYS.values())
    press(page, "Auto")
    expect(page.locator("[aria-pressed=true]")).to_have_text("Auto")
    press(page, "Sign out")
    page.wait_for_url("**/sign-in")
    page.goto("/")
    assert page.url.endswith("/sign-in")


def test_markup_stays_text_on_every_page_and_none_overflows_a_phone(page, store, markets):
    store.markets.add(replace(noise_market("X", 7, years=3.2, bar_seconds=86_400), name=MARKUP))
    id = stored(store, f'"""{MARKUP}"""\n{RULE}', MARKUP)
    judge(store, id, MARKUP, MARKUP)
    queued_for_live(store, f'"""{MARKUP}"""\n{RULE}')
    spawn(store, HiveConfig(), "momentum", [MARKUP], 1000)
    store.events.add(MARKUP, f"`{MARKUP}` {MARKUP}", subject=MARKUP)
    page.set_viewport_size({"width": 390, "height": 800})

    def check():
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("img, [href='/evil'], body script").count() == 0, page.url
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, page.url

    page.goto("/crucibles")
    press(page, "Harvest")
    expect(page.locator("#harvest output")).to_contain_text("New crucibles: 0")
    page.get_by_label("The edge, in words").fill(MARKUP)
    press(page, "Add")
    page.wait_for_url("**/crucibles/*")
    check()
    for path in ("", "crucibles", "pipeline", "evolution", "approvals", "swarm", f"find?name=a{MARKUP}"):
        page.goto(f"/{path}")
        check()
    for path in (f"/find?name={MARKUP}", f"/strategies/{id}"):
        page.goto(path)
        expect(page.locator(".main-svg").first).to_be_visible()
        check()
