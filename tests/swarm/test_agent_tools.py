"""Phases, proposals and the tools."""

import json
from dataclasses import replace

import pytest
from swarm_cases import HOLD, HOUR, RULE, UNSTEERED, WINNER, Bench, market

from forven_core.clock import SystemClock
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from swarm.lifecycle.factory import AgentFactory
from swarm.lifecycle.proposals import GATES, review
from swarm.tools import TOOLS, langchain_tools

READERS = {
    "backtest": {},
    "bootstrap_sharpe_tool": {},
    "build_signals": {"expressions": ["change(close, 5)"]},
    "compute_hurst_exponent": {},
    "discover_markets": {},
    "get_hive_directives": {},
    "kelly_sizing": {},
    "market_detail": {},
    "portfolio_summary": {},
    "query_knowledge": {},
    "simulate_portfolio": {},
} | {f"run_{gate}": {} for gate in GATES}


def test_the_policy_walks_the_phases_and_each_move_is_logged(forven_home):
    bench = Bench(forven_home, "A")
    agent = bench.spawn(RULE, "A")
    with pytest.raises(ForvenError, match="cannot move from idle to executing"):
        bench.use(agent, "transition_phase", new_phase="executing", reason="In a hurry.")
    bench.run(1)
    moves = [each.data["to"] for each in bench.store.events.list(kind="phase", newest_first=False)]
    assert " ".join(moves) == "researching analyzing backtesting robustness proposing executing monitoring"
    assert "rejected, and runs uncertified" in bench.messages("proposal")[0]


def test_a_proposal_carries_its_edge_and_half_kelly(forven_home):
    bench, stakes = Bench(forven_home, "A"), []
    agents = [bench.spawn(f"{side}_entry = close > 0\nmax_bars = 500", "A") for side in ("long", "short")]
    bench.run(1)
    for agent, proposal in zip(
        agents, bench.store.events.list(kind="proposal", newest_first=False), strict=True
    ):
        assert proposal.data["edge"] == pytest.approx(bench.use(agent, "backtest")["edge"])
        assert proposal.data["kelly_fraction"] == pytest.approx(bench.use(agent, "kelly_sizing")["size"])
        stakes.append(proposal.data["kelly_fraction"])
    assert min(stakes) == 0 < max(stakes)


def test_a_proposal_rests_on_stored_gates_alone(forven_home):
    bench = Bench(forven_home, "A")
    assert review(bench.store, bench.judged(HOLD, "A")).accepted
    short = bench.judged(RULE, "A", GATES[:-1])
    assert "structural_validation missing" in review(bench.store, short).reason
    agent = AgentFactory(bench.store, bench.config, by_operator=False).from_stored(short).id
    for phase in ("researching", "analyzing", "backtesting", "robustness", "proposing"):
        bench.use(agent, "transition_phase", new_phase=phase, reason="On.")
    with pytest.raises(ForvenError, match="gates"):
        bench.use(agent, "submit_proposal", gates={"structural_validation": True})
    assert not bench.use(agent, "submit_proposal")["admitted"]
    with pytest.raises(ForvenError, match="not been admitted"):
        bench.use(agent, "transition_phase", new_phase="executing", reason="Anyway.")


def test_tools_show_nothing_of_sealed_bars_and_take_no_look(tmp_path):
    whole = market("A")
    cut = len(whole.bars) * 65 // 100
    prices = [getattr(whole.bars, name).copy() for name in ("open", "high", "low", "close")]
    for column in prices:
        column[cut:] *= 1.02
    answers = []
    for at, bars in enumerate((whole.bars, Bars(whole.bars.timestamp, *prices, whole.bars.volume))):
        bench = Bench(tmp_path / str(at), replace(whole, bars=bars))
        bench.store.clock = SystemClock()
        agent = bench.factory.from_stored(bench.judged(RULE, "A")).id
        answers.append(json.dumps([bench.use(agent, name, **given) for name, given in READERS.items()]))
        assert bench.use(agent, "run_cpcv_pbo")["passed"]
        assert bench.store.looks.total() == 0
    assert answers[0] == answers[1]
    assert "0.123456" not in answers[0]


def test_orders_pass_the_engines_checks_and_fill_on_the_next_bar(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent = bench.spawn("long_entry = close < 0", "A", capital=1000)
    certified = bench.factory.from_stored(bench.judged(HOLD, "A")).id
    bench.run(1)
    book = bench.use(agent, "get_orderbook")
    quantity = 500 / book["ask"]
    assert bench.use(agent, "submit_order", side="buy", quantity=quantity * 100)["check"] == "order_size"
    resting = bench.use(agent, "submit_order", side="buy", quantity=quantity / 2, price=book["bid"] * 0.8)[
        "order_id"
    ]
    assert (
        bench.use(agent, "amend_order", order_id=resting, price=book["bid"] * 0.1)["check"] == "price_sanity"
    )
    bench.use(agent, "cancel_order", order_id=resting)
    assert bench.use(agent, "submit_order", side="buy", quantity=quantity)["accepted"]
    bench.run(1, HOUR)
    held = bench.use(agent, "list_positions")
    assert ([each["quantity"] for each in held["positions"]], held["orders"]) == ([quantity], [])
    assert "by hand" in bench.roster.get(agent).label
    with pytest.raises(ForvenError, match="certified rule"):
        bench.use(certified, "submit_order", side="buy", quantity=quantity)


def test_tuning_makes_a_new_version_that_has_seen_the_clock(forven_home):
    bench = Bench(forven_home, "EDGE", **UNSTEERED)
    agent = bench.spawn(WINNER.replace("threshold = 2.23", "threshold = 2.7"), "EDGE")
    bench.run(1, 200 * 24 * HOUR)
    with pytest.raises(ForvenError, match="observe"):
        bench.use(agent, "tune_parameters")
    bench.store.control.set_mode("semi")
    running = bench.roster.get(agent).strategy_id
    tuned = bench.store.strategies.get(bench.use(agent, "tune_parameters")["strategy_id"])
    assert (tuned.parent_id, tuned.seen_until) == (running, bench.store.clock.now() - HOUR)
    assert parse(tuned.source).parameters["threshold"] < 2.7
    assert bench.roster.get(agent).strategy_id == running


def test_a_model_gets_the_same_tools_and_refusals_as_text(forven_home):
    bench = Bench(forven_home, "A", "B")
    writer, reader = bench.spawn(RULE, "A"), bench.spawn(RULE, "B")
    tools = {
        each.name: each for each in langchain_tools(lambda name, given: bench.use(writer, name, **given))
    }
    assert tools.keys() == TOOLS.keys()
    assert tools["kelly_sizing"].invoke({"probability": 0.6, "odds": 1})["full"] == pytest.approx(0.2)
    assert "no market 'Z'" in tools["check_parity"].invoke({"first": "A", "second": "Z"})
    tools["share_insight"].invoke({"text": "Dips revert 100%; '); DROP TABLE findings"})
    assert [each["author"] for each in bench.use(reader, "query_knowledge", text="100%", market="A")] == [
        writer
    ]
    assert bench.use(reader, "query_knowledge", market="B") == []


def test_tools_stop_at_the_hedges_seal(forven_home):
    short = market("B")
    bench = Bench(forven_home, "A", replace(short, bars=short.bars[:2000]))
    bench.store.clock = SystemClock()
    agent = bench.spawn(f'hedge = "B"\n{HOLD}', "A")
    assert bench.use(agent, "market_detail")["open_bars"] == 2000 * 65 // 100


def test_an_agents_own_portfolio_is_the_one_account_of_its_markets(forven_home):
    bench = Bench(forven_home, "A", "B")
    agent = bench.spawn(RULE, "A", "B")
    known = [market(name).before(int(bench.store.clock.now())) for name in "AB"]
    account = History(known, bench.config.costs, pessimistic=False).run(parse(RULE))
    assert bench.use(agent, "simulate_portfolio")["total_return"] == pytest.approx(account.total_return)
    alone = bench.use(agent, "simulate_portfolio", weights={"B": 1})["total_return"]
    assert alone == pytest.approx(bench.use(agent, "backtest", market="B")["total_return"])
