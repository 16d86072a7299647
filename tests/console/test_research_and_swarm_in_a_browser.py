"""From a thesis or a rule to an agent that trades, and the brakes on it."""

import csv
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from console_rig import RULE, stored
from floor_rig import BUY, FloorRig
from scripted_model import Say, ScriptedModel, tool_names

from evolution.search import Search
from forven_actors.operations.backtesting import backtest
from forven_actors.operations.local import LocalHive
from forven_actors.operations.spawning import spawn
from forven_actors.operations.weights import RegisterModel
from forven_core.config import Costs, HiveConfig
from forven_core.markets.generated import planted_market, planted_rule
from forven_core.markets.generated.universes import noise_universe
from forven_core.store.books import Books
from forven_core.store.roster import Roster
from forven_core.store.threads import Threads
from forven_core.strategies.language import parse
from swarm import memory
from swarm.coordinator import SwarmCoordinator
from swarm.lifecycle.selection import AgentSelection
from swarm.risk.criticality import Exposure

expect = pytest.importorskip("playwright.sync_api").expect

DAY = 86_400
PHONE = {"width": 390, "height": 800}
WEIGHTS = "weight = sign(roc(close, 5)) / members()"


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def off_the_edge(page):
    """The cells and buttons that a phone does not show in full."""
    return page.evaluate(
        """[...document.querySelectorAll("main :is(.stacked, .checks) td, main button")]
        .filter((each) => each.getBoundingClientRect().right > innerWidth).map((each) => each.innerText)"""
    )


@pytest.fixture
def model(environment, monkeypatch):
    """The research loop reads the process's own environment."""
    with ScriptedModel() as server:
        environment.update(server.environment)
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def test_a_pasted_rule_becomes_a_paper_portfolio_that_can_be_followed_on_a_phone(page, store):
    members = noise_universe("U", 1, members=6, years=4)
    cut = int(members[0].bars.timestamp[-60])
    store.markets.add_universe("U", [each.before(cut) for each in members])
    page.set_viewport_size(PHONE)
    page.goto("/pipeline")
    page.get_by_label("Rule").fill(f"```\n{WEIGHTS}\n```")
    press(page, "Save and backtest")
    expect(page.locator("main")).to_contain_text("Equal-weight basket")
    page.get_by_label("Capital").fill("30000")
    press(page, "Trade it on paper")
    expect(page.locator("#equity")).to_contain_text("It has traded no bar yet")
    assert store.looks.total() == 0

    store.markets.add_universe("U", members)
    SwarmCoordinator(store, HiveConfig(pheromones=False, weights="fixed", age_cull_days=999)).tick()
    (agent,) = Roster(store).agents()
    page.goto("/swarm")
    expect(page.locator("#agents")).to_contain_text(f"{agent.summary.profit:+,.2f}")
    assert off_the_edge(page) == []
    page.get_by_role("link", name=agent.id).click()
    trades = Books(store).trades(agent.id)
    expect(page.locator("#positions tbody tr")).to_have_count(len(agent.summary.positions))
    expect(page.locator("#trades tbody tr").first).to_contain_text(f"{trades[-1]['pnl']:+,.2f}")
    expect(page.locator("#equity .main-svg").first).to_be_visible()
    expect(page.locator("#sheet")).to_contain_text(f"{Books(store).marks(agent.id)[-1].growth - 1:+.1%}")
    assert (len(agent.summary.positions) > 2, off_the_edge(page)) == (True, [])
    press(page, "Retire")
    expect(page.locator("#capital")).to_contain_text("It retired")


def test_holdings_become_orders_and_a_csv(page, store, markets):
    page.goto(f"/strategies/{stored(store, 'weight = 0.5')}/positions")
    page.get_by_label("Equity").fill("1000")
    page.get_by_label("Holdings").fill(typed := "market,quantity\nMADE,1\nREAL,many")
    press(page, "Work out positions")
    expect(page.locator("#account output")).to_contain_text("row 3: the quantity is not a number")
    expect(page.get_by_label("Holdings")).to_have_value(typed)
    page.get_by_label("Holdings").fill("market\tquantity\nREAL\t2")
    press(page, "Work out positions")
    expect(page.locator("#result")).to_contain_text("not certified")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    (row,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert float(row["order"]) == pytest.approx(500 / markets.bars.close[-1] - 2)
    assert store.looks.total() == 0


def test_a_rule_is_edited_by_hand_warned_about_and_put_on_trial(page, store, markets):
    page.goto(f"/strategies/{(parent := stored(store))}")
    page.get_by_text("Edit it by hand").click()
    page.get_by_label("Rule").fill(f"{RULE}stop_loss = 2%")
    press(page, "Save as a new version")
    expect(page.locator("#edit output")).to_contain_text("line 4: '2%' is a percentage")
    expect(page.get_by_label("Rule")).to_have_value(f"{RULE}stop_loss = 2%")
    page.get_by_label("Rule").fill(f"{RULE}stop_loss = 0.02")
    press(page, "Save as a new version")
    expect(page.locator("main")).to_contain_text("stop_loss is a distance in price")
    (edited,) = store.strategies.heirs(parent, 5)
    assert page.url.endswith(edited.id)

    press(page, "Start a forward trial")
    expect(page.locator("#trial")).to_contain_text("1 to 1. It needs 20")
    with LocalHive(HiveConfig()) as hive:
        hive.run(
            RegisterModel(
                name="ranker", markets=["MADE"], hypothesis="Slow money moves prices, so they trend."
            )
        )
    page.get_by_role("link", name="Trials", exact=True).click()
    press(page, "Record new days")
    expect(page.locator("#trials output")).to_contain_text("up to date")
    expect(page.locator("#trials tbody tr")).to_contain_text(
        ["The model ranker has pushed nothing", edited.id]
    )


def test_nothing_starts_and_no_text_is_lost_without_a_market_or_with_a_mistyped_name(page, store, markets):
    page.goto("/evolution")
    page.get_by_label("Generations").press("Enter")
    expect(page.locator("#start output")).to_contain_text("Tick at least one")
    page.goto("/pipeline")
    page.get_by_label("Rule").fill(text := "long_entry = close > other('RAEL')")
    press(page, "Run the gauntlet")
    expect(page.locator("#judge output")).to_contain_text("Tick at least one")
    page.get_by_label("MADE").check()
    press(page, "Run the gauntlet")
    expect(page.locator("#job")).to_contain_text("Did you mean 'REAL'")
    page.goto("/pipeline")
    expect(page.get_by_label("Rule")).to_have_value(text)
    page.goto("/swarm")
    page.get_by_label("Archetype or id").fill("Momentum")
    press(page, "Spawn")
    expect(page.locator("#spawn output")).to_contain_text("Did you mean 'momentum'?")
    assert [each.seal_fixed for each in store.markets.list()] == [False, False]


def test_a_rejection_is_not_green_and_its_figures_are_in_words(page, store, markets):
    page.set_viewport_size(PHONE)
    page.goto(f"/strategies/{(id := stored(store))}")
    press(page, "Run the gauntlet")
    expect(page.locator("#job header .badge").first).to_have_text("rejected")
    expect(page.locator("#jobs .badge").first).to_have_class("badge rejected")
    page.goto(f"/strategies/{id}")
    page.evaluate("document.querySelectorAll('.checks details').forEach((each) => (each.open = true))")
    assert not re.search(r"[\[{]", " ".join(page.locator(".checks details").all_inner_texts()))
    assert off_the_edge(page) == []


def test_the_swarm_shows_concentration_a_pause_and_why_capital_fell(page, store, markets):
    config, roster = HiveConfig(), Roster(store)
    first, second = (spawn(store, config, "momentum", [name], 15_000).id for name in ("REAL", "MADE"))
    held = '{"market": "REAL", "quantity": 1, "value": 26500, "entry_price": 1}'
    for name in (first, second):
        until = roster.get(name).born + 3000 * DAY
        store.database.insert(
            "agent_books", agent_id=name, revision=1, summary=f'{{"positions": [{held}], "until": {until}}}'
        )
    with memory.changing_kill_chain(store, config) as chain:
        for pnl in (0, -11_000):
            chain.check({first: Exposure("REAL", 15_000, pnl)}, 100_000, DAY)
    roster.update(first, fitness=0.5)
    AgentSelection(store, config).rebalance(roster.agents(), frozen=False)
    page.goto("/swarm")
    expect(page.locator(".tile", has_text="Concentration")).to_contain_text(re.compile("53.0%in REAL"))
    expect(page.locator(f"#agent-{first}")).to_contain_text("paused")
    expect(page.locator(f"#agent-{second}")).not_to_contain_text("paused")
    page.goto(f"/agents/{first}")
    expect(page.locator("#capital li").first).to_contain_text(
        f"15,000 to {roster.get(first).capital:,.0f}Its fitness is 0.50"
    )


def test_a_reply_is_markdown_that_loads_nothing_and_a_cut_off_turn_says_so(page, store, markets):
    threads, id = Threads(store), stored(store)
    thread = threads.open(id).id
    reply = "**Try** `x`:\n\n- <b>one</b>\n- ![p](https://a.invalid/p.png) [q](javascript:alert(1)) [r](/api/mode)"
    threads.add_message(thread, "assistant", reply)
    threads.add_message(thread, "user", "Go on.")
    running = threads.hold(thread)
    page.goto(f"/strategies/{id}/deepdive")
    expect(page.locator(".reply strong")).to_have_text("Try")
    expect(page.locator(".reply li").first).to_have_text("<b>one</b>")
    assert page.locator(".reply :is(img, b, a:not([href^=https])), .transcript .bad").count() == 0
    running.release()  # as the system does when a process dies
    for _ in range(2):
        page.reload()
        expect(page.locator(".transcript .bad")).to_contain_text(["no reply will come"])
    assert threads.length(thread) == 3


def test_open_bars_match_their_download_after_a_reseal_or_a_models_training(page, store, markets):
    def check(id):
        page.goto(f"/strategies/{id}")
        trades = page.request.get(f"/api/strategies/{id}/export/trades.csv").text().count("\n") - 1
        expect(page.locator("tr", has_text="Open bars").locator("td").last).to_have_text(f"{trades:,}")
        expect(page.locator("main")).to_contain_text("Judged at its look")

    seal, rule = store.markets.info("REAL").sealed_from, parse(RULE + "max_bars = 7")
    written = store.strategies.add(
        rule.source, rule.version, ["REAL"], Costs(), origin="model", seen_until=seal + 99 * DAY
    )
    for id in (written.id, own := stored(store)):
        backtest(id, unseal=True, store=store)
    check(written.id)
    store.markets.reseal("REAL", seal + 200 * DAY)
    check(own)


def test_a_dream_is_cancelled_resumed_and_summed_up(cluster, page, store, markets):
    page.goto("/evolution")
    page.get_by_label("REAL").check()
    page.get_by_label("Seed").fill("7")
    page.get_by_label("Generations").fill("9000")
    press(page, "Dream")
    expect(page.locator("#job")).to_contain_text(re.compile(r"[1-9]\d* of 9,000"), timeout=120_000)
    press(page, "Cancel")
    expect(page.locator("#job header")).to_contain_text(
        re.compile("cancelled.*seed 7, 9,000 generations", re.S)
    )
    press(page, "Resume")
    expect(page.locator("#jobs li")).to_have_count(2)
    press(page, "Cancel")
    resumed, cancelled = page.request.get("/api/jobs").json()["jobs"]
    assert resumed["arguments"] == cancelled["arguments"]

    page.get_by_label("MADE").check()
    page.get_by_label("Generations").fill("2")
    press(page, "Dream")
    expect(page.locator("#summary")).to_contain_text(
        re.compile("MADE: .* rules backtested.*2 generations"), timeout=120_000
    )


def test_a_model_reads_a_thesis_and_writes_its_rule_and_the_page_follows_the_cycle(
    cluster, model, page, store, monkeypatch
):
    seen, note = threading.Event(), Search._note  # or the search could end between two refreshes
    monkeypatch.setattr(Search, "_note", lambda search: seen.wait(120) and note(search))
    store.markets.add(planted_market("BTC", 1, family="reversal", sharpe=4.0, years=4))
    store.control.set_mode("semi")

    def answer(body):
        if tool_names(body) == ["submit_strategy"]:
            return Say(calls=[("submit_strategy", {"source": planted_rule("reversal", 1)})])
        indicators = [] if "my cat" in str(body) else ["zscore"]
        return Say(calls=[("submit_thesis", {"claim": "x", "indicators": indicators})])

    model.script(answer)
    pages = []
    for claim in ("Prices rise when my cat sleeps.", "Panic sellers regret it."):
        page.goto("/crucibles")
        page.get_by_label("The edge, in words").fill(claim)
        press(page, "Add")
        expect(page.locator("#understood")).to_contain_text("It cannot be tested")
        pages.append(page.url)
    page.goto("/crucibles")
    with page.expect_request("**/api/scheduler/testing/run"):
        press(page.locator("#job-testing"), "Run now")
    page.goto(pages[1])
    expect(page.locator("#search #pace")).to_be_visible(timeout=120_000)
    seen.set()
    expect(page.locator(".heading .badge")).to_have_text("proven", timeout=180_000)
    expect(page.locator("#understood")).to_contain_text("Search BTC for rules that read zscore.")
    expect(page.locator("#tasks")).to_contain_text(
        re.compile("Outcome: certified.*Attempt 1 searched BTC", re.S)
    )
    page.goto(pages[0])
    expect(page.locator(".heading .badge")).to_have_text("untestable")
    page.goto("/evolution")
    expect(page.locator("#attempts")).to_contain_text("Panic sellers regret it.")
    expect(page.locator("#job")).not_to_contain_text("No search has run")
    assert "model" in {each.origin for each in store.strategies.list(limit=1000)}


def test_a_halt_closes_a_live_position_at_the_venue(page, forven_home, monkeypatch):
    with ThreadPoolExecutor() as pool:  # since Playwright keeps an event loop running in this thread
        floor = pool.submit(FloorRig, "binance", forven_home).result()
    with floor:
        agent = floor.spawn(stage="live")
        floor.start().bar(100, BUY)
        assert floor.at_venue() > 99
        page.goto(f"/agents/{agent}")
        expect(page.locator("#positions")).to_contain_text("long")
        press(page, "Halt")
        press(page, "Halt now")
        expect(page.locator("#halted")).to_be_visible()
        floor.wait(2)
        assert floor.at_venue() == 0
        expect(page.locator(".heading")).to_contain_text("halted")
        expect(page.locator("#positions")).to_contain_text("It holds nothing")

        page.goto("/doctor?venue=binance")
        press(page, "Check")
        expect(page.locator("#doctor .bad")).to_contain_text("FORVEN_BINANCE_API_KEY")
        for name, value in floor.environment.items():
            monkeypatch.setenv(name, value)
        press(page, "Check")
        expect(page.locator("#result tr", has_text="Position mode")).to_contain_text("passed")
