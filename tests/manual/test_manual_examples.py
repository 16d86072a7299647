"""The manual's examples, really run, on generated prices."""

import runpy
import sys
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import manual_reader
import numpy as np
import pytest
from manual_pages import PAGES, ROOT, examples
from option_cases import quotes
from scripted_model import ScriptedModel

from daemon.models.strategy_guide import EXAMPLE
from forven_core.config import Costs
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market
from forven_core.markets.pushes import as_series
from forven_core.strategies.history import History
from forven_core.strategies.language import parse

# Their examples reach an exchange, need a cluster of their own, or run for minutes.
ONLY_PARSED = ("architecture", "calibration", "deployment", "exchanges", "floor", "gateway")


def follow(reader, name):
    for example in PAGES[name].examples:
        reader.follow(example)
    return reader.printed


@pytest.fixture
def strategy_id(store, btc):
    """For the pages that begin with a market and a strategy already stored."""
    store.markets.add(btc)
    rule = parse(EXAMPLE)
    return store.strategies.add(
        rule.source, rule.version, ["BTC"], Costs(), origin="user", seen_until=None
    ).id


def test_no_page_is_left_out():
    runnable = [name for name, page in PAGES.items() if {"python", "shell"} & {e.kind for e in page.examples}]
    tested = {name for name in PAGES if f"test_{name.lower()}" in globals()}
    assert set(runnable) - set(ONLY_PARSED) == tested
    assert [each.name for each in (ROOT / "examples").glob("*.py")] == ["hive.py"]


def test_readme(reader):
    assert "From the open after" in follow(reader, "README")
    assert len(list(Path().glob("forven-*/trades.csv"))) == 1
    assert reader.names["result"].verdict == "certified"
    assert reader.store.looks.count(["FUT"]) == 1


def test_tutorial(reader, monkeypatch):
    to_paper = ("promote", "approve", "spawn", "tick", "agents")
    monkeypatch.setattr(manual_reader, "RUNNABLE", manual_reader.RUNNABLE + to_paper)
    (rule,) = (each.text for each in PAGES["tutorial"].examples if each.kind == "strategy")
    Path("trend.py").write_text(rule, encoding="utf-8")
    printed = " ".join(follow(reader, "tutorial").split())
    for words in (
        "own cost_bps",
        "1 rule certified on FUT",
        "100,000.00 on FUT (paper)",
        "From the open after",
    ):
        assert words in printed
    assert reader.store.looks.count(["FUT"]) == 1


def test_universes(reader):
    assert "FUTURES" in follow(reader, "universes")
    assert len(reader.store.markets.members(["FUTURES"])) == 12


def test_weights(reader, store):
    store.markets.add(market := noise_market("SPY", 1, years=2, bar_seconds=86_400))
    rows = (f"{stamp},{row % 3 / 2}" for row, stamp in enumerate(market.bars.timestamp))
    Path("weights.csv").write_text("\n".join(["timestamp,weight", *rows]))
    assert "forest has the forward trial" in follow(reader, "weights")


def test_api(reader):
    assert '"verdict":"certified"' in follow(reader, "api")
    assert reader.store.control.halted()


def test_archetypes(reader, strategy_id):
    (shown,) = (each.text for each in PAGES["archetypes"].examples if each.kind == "output")
    assert follow(reader, "archetypes").startswith(shown)
    assert {each.origin for each in reader.store.strategies.list()} == {"user", "imprint"}


def test_assess(reader):
    assert "Deflated alpha" in follow(reader, "assess")
    assert (reader.names["found"].variants, reader.names["found"].trials) == (2, 200)


def test_sweeps(reader, strategy_id):
    assert "24 settings on BTC" in follow(reader, "sweeps")
    assert reader.store.looks.total() == 0


def test_mcp(reader):
    assert '"mcpServers"' in follow(reader, "mcp")


def test_chat(reader, strategy_id, monkeypatch):
    reader.names["strategy_id"] = strategy_id
    with ScriptedModel() as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        assert "Hello." in follow(reader, "chat")


def test_cli(reader):
    reader.store.markets.add(noise_market("ETH", 2, years=8))
    assert "Stopped at the seal" in follow(reader, "cli")
    assert "_entry = " in Path("dips/rule.txt").read_text(encoding="utf-8")


def test_daemon(reader):
    follow(reader, "daemon")
    assert {each.origin for each in reader.names["researcher"].desk.crucibles().crucibles} == {
        "agent",
        "operator",
    }


def test_data(reader):
    follow(reader, "data")
    assert {each.instrument for each in reader.store.markets.list()} == {"spot", "perpetual"}
    assert len(reader.names["closes"]) == 0.65 * 3000


def test_engine(reader):
    follow(reader, "engine")
    assert len(reader.names["activity"].returns) == 24


def test_files(reader):
    follow(reader, "files")
    assert len(reader.names["market"].bars) == 100
    assert reader.names["fills"][0].side == "buy"


def test_options(reader, btc):
    quotes(20).to_csv("chain.csv", index=False)
    reader.store.markets.add(btc)
    days = btc.bars.timestamp[::24]
    reader.store.series.add("DVOL", Series(days, days, np.full(len(days), 60.0)))
    assert "BTC-STRADDLE (modelled straddle)" in follow(reader, "options")
    assert reader.store.markets.members(["SPX-CALENDAR"]) == ["SPX-CALENDAR/30d", "SPX-CALENDAR/90d"]


def test_pipeline(reader, strategy_id):
    assert f"forven gauntlet {strategy_id}" in follow(reader, "pipeline")


def test_python(reader):
    assert "Stopped at the seal" in follow(reader, "python")
    assert "_entry = " in Path("best/rule.txt").read_text(encoding="utf-8")


def test_search(reader):
    assert "_entry = " in follow(reader, "search")


def test_swarm(reader):
    follow(reader, "swarm")
    assert reader.store.database.value("SELECT count(*) FROM agent_trades") > 0


def test_the_example_script_runs_in_an_empty_workspace(reader, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["hive.py"])
    with pytest.warns(UserWarning, match="clamped"):
        hive = runpy.run_path(str(ROOT / "examples" / "hive.py"))["hive"]
    with hive:
        assert [(each.capital, each.stage, each.phase, each.generated) for each in hive.agents()] == [
            (capital, "paper", "monitoring", True) for capital in (5000, 3000, 7500)
        ]
        assert hive.pheromone.sense("BTC-YES").bullish == pytest.approx(1.2)
        counts = {"tick": 2, "fitness_updated": 0, "culled": 0, "promoted": 0, "scaled": 0, "total_agents": 3}
        assert hive.coordinator.tick().items() >= (counts | {"rebalanced": False}).items()


@pytest.mark.parametrize("example", examples("strategy"), ids=attrgetter("place"))
def test_a_strategy_parses_and_trades(example):
    market = noise_market("noise", 1, years=1)
    days = market.bars.timestamp[::24]
    series = {
        "VIX": Series(days, days, np.full(len(days), 20.0)),
        "@forest": as_series(["noise"], days, np.full((len(days), 1), 0.5)),
        "FOMC": Series(days[::42], days[::42] - 10**7, np.ones(9)),
    }
    stamps, others = market.bars.timestamp, {"ETH": noise_market("ETH", 2, years=1)}
    columns = {"carry": Series(stamps, stamps + 3600, np.full(len(stamps), 0.01))}
    history = History([replace(market, others=others, series=series, columns=columns)], Costs())
    assert history.run(parse(example.text)).trades
