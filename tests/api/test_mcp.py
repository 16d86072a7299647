"""An assistant, played by the SDK's own client, works under a model's limits."""

import dataclasses
import json
import subprocess
import sys
from datetime import date

import anyio
import numpy as np
from mcp import Client, StdioServerParameters

from forven_actors import Costs, HiveConfig, HiveController
from forven_actors.operations.operation import Read
from forven_core.clock import iso
from forven_core.evidence import Check, Evidence
from forven_core.markets.generated import noise_market
from forven_core.strategies.language import parse
from serve_app.mcp.server import build_server

RULE = "n = 24\nlong_entry = close > sma(close, n)\nlong_exit = not long_entry\n"
OTHER = "long_entry = hour == 8\nmax_bars = 3\n"
PAGE, SEARCH, SPAN = {"limit", "offset"}, {"markets", "seed", "generations", "scope"}, {"start", "end"}
OFFERED = {
    "language": set(),
    "list_markets": PAGE,
    "list_series": PAGE,
    "list_strategies": PAGE,
    "get_strategy": {"strategy_id"},
    "backtest": {"strategy", "market", "parameters", *SPAN},
    "sweep": {"strategy", "markets", "grid", *SPAN},
    "compare": {"strategies", "markets", *SPAN},
    "evolve": SEARCH,
    "research": SEARCH,
}


def ask(server, *calls, progress=None):
    """Each answer: a document, or the text of a refusal."""

    async def talk():
        async with Client(server) as client:
            results = [await client.call_tool(*call, progress_callback=progress) for call in calls]
        return [
            each.content[0].text if each.is_error else json.loads(each.content[0].text) for each in results
        ]

    return anyio.run(talk)


def stored(store, text, seen_until=None):
    return store.strategies.add(
        text, parse(text).version, ["M"], Costs(), origin="user", seen_until=seen_until
    ).id


def test_only_the_allowed_operations_and_fields_are_offered():
    class ReadSecrets(Read):
        """Newly declared."""

        def run(self, hive) -> str:
            return "secret"

    async def listed():
        async with Client(build_server(HiveConfig())) as client:
            return (await client.list_tools()).tools, (await client.call_tool("language")).content[0].text

    tools, language = anyio.run(listed)
    assert {each.name: set(each.input_schema["properties"]) for each in tools} == OFFERED
    assert "cross_rank(" in language and "long_entry" in language
    names = (ReadSecrets.operation_name(), "gauntlet", "get_positions", "approve", "resume_trading")
    for answer in ask(build_server(HiveConfig()), *((name,) for name in names)):
        assert answer.startswith("There is no tool")


def test_no_look_is_taken_and_no_file_is_read(store, tmp_path):
    store.markets.add(noise_market("M", 1, years=0.5))
    file = tmp_path / "rule.txt"
    file.write_text(RULE)
    refusals = {
        "no setting 'unseal'": ("backtest", {"strategy": RULE, "market": "M", "unseal": True}),
        "no setting 'look'": ("research", {"markets": ["M"], "look": True}),
        "no setting 'data'": ("backtest", {"strategy": RULE, "data": str(file)}),
        "are sealed": ("backtest", {"strategy": RULE, "market": "M", "start": "2100-01-01"}),
        "There is no market": ("backtest", {"strategy": RULE, "market": str(file)}),
        "There is no strategy": ("backtest", {"strategy": str(file), "market": "M"}),
        "There is no strategy ": ("compare", {"strategies": [RULE, str(file)], "markets": ["M"]}),
    }
    for cause, answer in zip(refusals, ask(build_server(HiveConfig()), *refusals.values()), strict=True):
        assert cause in answer
    assert (store.looks.total(), store.strategies.count()) == (0, 0)


def test_its_rules_have_seen_what_it_may_know_and_others_are_left_alone(store):
    store.markets.add(noise_market("M", 1, years=0.5))
    theirs, config = stored(store, OTHER), HiveConfig(research={"model_trained_until": date(2099, 1, 1)})
    run, swept, compared = ask(
        build_server(config),
        ("backtest", {"strategy": RULE, "market": "M"}),
        ("sweep", {"strategy": RULE, "markets": ["M"], "grid": {"n": "30:50:10"}}),
        ("compare", {"strategies": [OTHER, RULE.replace("24", "7")], "markets": ["M"]}),
    )
    for each in (run, swept["best"], compared["strategies"][1]):
        assert store.strategies.get(each["id"]).seen_until == config.research.hindsight_until
    assert compared["strategies"][0]["id"] == theirs and store.strategies.get(theirs).seen_until is None
    assert store.markets.info("M").seal_fixed
    with HiveController() as hive:  # The same text, pasted by a person, is no fresher.
        assert hive.gauntlet(RULE, "M").id == run["id"]
    assert store.strategies.get(run["id"]).seen_until == config.research.hindsight_until


def test_with_no_training_date_its_rules_have_seen_all_of_a_real_past(store):
    store.markets.add(dataclasses.replace(noise_market("M", 1, years=0.5), generated=False))
    store.markets.add(noise_market("G", 2, years=0.5))
    server, began = build_server(HiveConfig()), int(store.clock.now())
    fitted = stored(store, f"{RULE}size = 0.5\n", store.markets.info("M").last_time)
    real, generated, refused = ask(
        server,
        ("backtest", {"strategy": RULE, "market": "M"}),
        ("backtest", {"strategy": OTHER, "market": "G"}),
        ("backtest", {"strategy": fitted}),
    )
    assert store.strategies.get(real["id"]).seen_until >= began and "--trained-until" in real["warnings"][-1]
    assert store.strategies.get(generated["id"]).seen_until == store.markets.seal(["G"]) - 1
    assert "has seen sealed bars" in refused
    assert ask(server, ("backtest", {"strategy": real["id"]}))[0]["id"] == real["id"]


def test_a_rule_cannot_read_the_sealed_bars_of_another_market(store):
    long, short = noise_market("M", 1, years=1), noise_market("N", 2, years=1)
    store.markets.add(long)
    store.markets.add(short.before(int(short.bars.timestamp[len(short.bars) // 2])))
    seal = store.markets.seal(["N"])
    assert seal < store.markets.seal(["M"])
    call = {"strategy": 'long_entry = other("N") > sma(other("N"), 9)\nmax_bars = 3\n', "market": "M"}
    refused, run = ask(
        build_server(HiveConfig()), ("backtest", call), ("backtest", call | {"end": iso(seal - 86_400)[:10]})
    )
    assert "reads N, which is sealed" in refused and run["trades"] > 0


def test_workspaces_that_differ_only_in_sealed_bars_give_the_same_answers(tmp_path):
    market, answers = noise_market("M", 1, years=1), []
    sealed = np.arange(len(market.bars)) > 0.66 * len(market.bars)
    for twin in (1, 2):
        factor = np.cumprod(np.where(sealed, 1 + twin / 1000, 1))
        prices = {name: getattr(market.bars, name) * factor for name in ("open", "high", "low", "close")}
        config = HiveConfig(home=tmp_path / str(twin))
        with HiveController(config) as hive:
            info = hive.add_market(
                "M", dataclasses.replace(market, bars=dataclasses.replace(market.bars, **prices))
            )
            judged, fitted = (
                stored(hive.store, OTHER),
                stored(hive.store, f"{RULE}size = 0.5\n", info.last_time),
            )
            figure = f"Sealed Sharpe is {hive.backtest(judged, unseal=True).result.sharpe}"
            checks = [
                Check(name="profit", value=1, threshold=0, passed=True, reason="It made money."),
                Check(name="gate", value=twin, threshold=0, passed=twin == 1, reason=figure, sealed=True),
            ]
            fields = {"verdict": "rejected", "reason": figure, "robustness": twin, "data": "x", "engine": "x"}
            hive.store.evidence.put(Evidence(strategy_id=judged, checks=checks, look=1, **fields))
            hive.store.strategies.move(judged, "archived", figure)
        answers.append(
            ask(
                build_server(config),
                ("get_strategy", {"strategy_id": judged}),
                ("get_strategy", {"strategy_id": fitted}),
                ("backtest", {"strategy": fitted}),
                ("list_markets",),
                ("list_series",),
                ("list_strategies",),
                ("backtest", {"strategy": judged, "end": "2100-01-01"}),
                ("sweep", {"strategy": RULE, "markets": ["M"], "grid": {"n": [10, 20]}}),
                ("compare", {"strategies": [judged, RULE], "markets": ["M"]}),
            )
        )
    assert answers[0] == answers[1]
    verdict, withheld, refused, *rest = answers[0]
    assert (verdict["verdict"], [each["name"] for each in verdict["open_checks"]]) == ("rejected", ["profit"])
    assert "source" not in withheld and "has seen sealed bars" in refused
    assert all(isinstance(each, dict) for each in rest)


def test_a_client_completes_a_search_over_stdio_with_the_printed_settings(store, tmp_path, caplog):
    store.markets.add(noise_market("M", 1, years=1))
    (tmp_path / "hive.yaml").write_text("evolution: {islands: 1, population: 16}\n")
    command = [sys.executable, "-m", "forven_actors", "mcp", "--config", tmp_path / "hive.yaml", "--json"]
    settings = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["mcpServers"][
        "forven"
    ]
    settings["env"]["PYTHONPATH"] = ":".join(sys.path)
    heard = []

    async def progress(done, total, message):
        heard.append(message)

    search = ("research", {"markets": ["M"], "generations": 2})
    (found,) = ask(StdioServerParameters(**settings), search, progress=progress)
    assert found["evaluated"] > 0 and heard[-1] == "Judging 2/2"
    assert found["candidates"] and all(each["id"] in store.strategies for each in found["candidates"])
    assert store.looks.total() == 0
    assert not caplog.records  # The client logs any line on stdout that is no message.
