"""A workspace of each format opens, and all that workspace_fixture.py put in it can be read and carried on."""

import json
import re
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest
from typer.testing import CliRunner
from workspace_fixture import BORN, COIN, CONFIG, FOLDER, MARKETS, RECORD, RULE, SAVED, SERIES, STEP, TIMES

from daemon.floor.gateway.journal import Journal
from daemon.research.context import ResearchContext
from evolution.progress import Progress
from evolution.seen import Seen
from forven_actors.cli.main import app
from forven_actors.operations.settings import recalled
from forven_core.clock import SimulatedClock
from forven_core.store import Store
from forven_core.store.books import Books
from forven_core.store.edits import Edits
from forven_core.store.findings import KnowledgeGraph
from forven_core.store.migrations import MIGRATIONS
from forven_core.store.recent import Recent
from forven_core.store.research import JobLog
from forven_core.store.roster import Roster
from forven_core.store.sources import sources
from forven_core.store.sqlite import sqlite3
from forven_core.store.threads import Threads
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from swarm.coordinator import SwarmCoordinator

LATEST = len(MIGRATIONS)


def unpack(number, home):
    with zipfile.ZipFile(FOLDER / f"format-{number}.zip") as archive:
        archive.extractall(home)
    return home


def query(home, sql):
    with closing(sqlite3.connect(home / "forven.db")) as raw:
        return raw.execute(sql).fetchall()


def schema(home):
    """Without quotes and spacing, in which releases of sqlite-utils differ."""
    rows = query(home, "SELECT name, sql FROM sqlite_master WHERE sql NOT NULL AND tbl_name NOT GLOB '_*'")
    return {name: re.sub(r'["\[\]\s]', "", sql) for name, sql in rows}


@pytest.fixture(params=range(1, LATEST + 1))
def store(request, forven_home):
    with Store(unpack(request.param, forven_home), SimulatedClock(SAVED)) as opened:
        yield opened


@pytest.fixture
def live(store):
    (strategy,) = store.strategies.list("live_graduated")
    return strategy.id


def test_the_schema_changes_only_with_a_new_migration_and_a_full_fixture(tmp_path):
    saved = unpack(LATEST, tmp_path / "saved")
    with Store(tmp_path / "new") as store:
        store.control.set_mode("semi")
    assert query(saved, "PRAGMA user_version") == [(LATEST,)]
    assert schema(store.home) == schema(saved), "Add a migration, and run tests/store/workspace_fixture.py."
    tables = query(saved, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert [name for (name,) in tables if not query(saved, f"SELECT 1 FROM {name}")] == []


def test_markets_series_and_the_feed(store):
    assert (
        store.database.value("PRAGMA integrity_check"),
        store.database.rows("PRAGMA foreign_key_check"),
    ) == ("ok", [])
    for market in MARKETS:
        assert store.markets.load(market.name).fingerprint() == market.fingerprint()
    info = store.markets.info("COIN")
    assert (info.sealed_from, info.seal_fixed, info.looks, info.shares_ledger_with) == (
        TIMES[195],
        True,
        1,
        ["PERP"],
    )
    assert store.markets.generated() == {"YES"}
    assert store.series.load("VIX").known_at.tolist() == SERIES.known_at.tolist()
    fed = Recent(store).load("PERP")
    assert (fed.bars.close[-1], fed.funding.value[-1]) == (9, 2e-4)
    assert Recent(store).holes("PERP") == [(BORN, BORN + STEP)]
    assert sources(store, CONFIG.floor)["PERP"].symbol == "BTC/USDC:USDC"
    assert store.markets.add(replace(COIN, name="COPY")).looks == 1


def test_a_live_strategy_with_its_evidence_grant_and_orders(store, live):
    assert [move.to_stage for move in store.strategies.history(live)] == [
        "gauntlet",
        "paper",
        "shadow",
        "live_graduated",
    ]
    assert (store.evidence.latest(live).checks[0].value, store.rulings.certified()) == (0.99, [live])
    assert [look.strategy_id for look in store.looks.list("COIN")] == [live]
    assert (store.forward.get(live, "shadow"), store.approvals.live_grant(live)) == (
        RECORD,
        ("hyperliquid", 5000),
    )
    assert (store.control.mode(), store.control.halted().reason) == ("semi", "A drill.")
    assert recalled(store).total_capital == CONFIG.total_capital
    journal = Journal.of_all(store)["hyperliquid"]
    assert journal.books()["BTC/USDC:USDC"].is_open
    assert sum(entry.quantity for entry in journal.entries(0, agent="trader")) == 1


def test_an_agent_carries_on_as_if_it_had_never_stopped(store):
    agent, retired = Roster(store).agents(retired=True)
    assert [each.kind for each in KnowledgeGraph(store).query(agent=retired.id)] == ["post_mortem"]
    saved = len(Books(store).trades(agent.id))
    store.markets.add(COIN)
    SwarmCoordinator(store, CONFIG).tick(int(TIMES[-1]) + STEP)
    made = [(trade["entry_time"], trade["exit_price"]) for trade in Books(store).trades(agent.id)]
    tested = Backtester(COIN).run(parse(RULE), COIN.bars.count_before(BORN)).trades
    assert 0 < saved < len(made) >= len(tested) - 1  # A backtest closes its last position.
    assert made == [(trade.entry_time, pytest.approx(trade.exit_price)) for trade in tested[: len(made)]]


def test_the_search_the_chat_and_the_research_loop(store, live):
    saved = store.checkpoints.load(store.database.value("SELECT key FROM checkpoints"))
    assert Progress(**saved["progress"]).populations[0]
    assert Seen(saved["seen"]).pack() != Seen().pack()

    threads = Threads(store)
    thread = threads.active(live)
    assert ([each.content for each in threads.messages(thread.id)], thread.cost_usd) == (
        ["Try a longer mean."],
        0.25,
    )
    (edit,) = Edits(store, threads).list(thread.id)
    assert [each.id for each in store.strategies.heirs(live, 9)] == [edit.to_id]

    context = ResearchContext(store, CONFIG)
    (crucible,), (task,), (decision,) = (
        context.crucibles.list(),
        context.tasks.list(),
        context.decisions.list(),
    )
    assert (crucible.claim, task.status, decision.subject) == ("Heavy volume leads the price.", "done", live)
    assert context.entrants.get(live).crucible_id == crucible.id
    assert context.confidences()["volume"] != context.confidences()["momentum"]
    assert JobLog(store).get("discovery", 60).runs == 1


def test_the_commands_that_list_it(store, live):
    lines = [
        "data check",
        "strategies",
        "approvals --status all",
        "events --limit 999",
        "agents",
        "status",
        "crucibles",
    ]
    for line in [*lines, f"show {live}", f"why {live}"]:
        result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
        assert result.exit_code == 0 and any(json.loads(result.stdout).values()), line
