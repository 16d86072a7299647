"""From bars to fills, fitness, capital, culling and replacement."""

from dataclasses import replace

import numpy as np
import pytest
from swarm_cases import BIRTH, DAY, HOLD, HOUR, RULE, UNSTEERED, WINNER, Bench, assert_backtest_trades, market

from forven_actors.operations.settings import recalled, remember
from forven_core import promotion
from forven_core.config import floor
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Market, Resolution, Series
from forven_core.markets.instrument import Instrument
from forven_core.store.books import Books, Step
from forven_core.store.findings import KnowledgeGraph
from forven_core.store.sources import remember_source
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from swarm import memory
from swarm.lifecycle.factory import AgentFactory
from swarm.signals.directives import Directive, Effect

CHURN = "long_entry = close > 0\nmax_bars = 1"


def test_bar_by_bar_a_format_1_agent_makes_its_backtests_trades_in_each_market_across_restarts(forven_home):
    bench = Bench(forven_home, "A", "B", **UNSTEERED)
    agent = bench.spawn_in_format_1(RULE, "A", "B", capital=2000)
    for _ in range(3):
        bench.run(32, HOUR)
        bench.restart()
    for name in "AB":
        trades = [each for each in Books(bench.store).trades(agent) if each["market"] == name]
        assert_backtest_trades(trades, RULE, market(name), BIRTH, BIRTH + 96 * HOUR, 1000)


def test_the_forward_record_is_the_backtests_while_capital_moves(forven_home):
    bench = Bench(forven_home, "EDGE", pheromones=False, age_cull_days=3650)
    agent = bench.spawn(WINNER, "EDGE", capital=2000)
    bench.run(12, 10 * DAY)
    known = market("EDGE").before(BIRTH + 120 * DAY)
    expected = Backtester(known).run(parse(WINNER), known.bars.count_before(BIRTH))
    ended = bench.roster.get(agent)
    assert ended.capital > 4000
    assert ended.summary.days == 120
    assert ended.summary.total_return == pytest.approx(expected.total_return, abs=2e-3)
    assert ended.summary.sharpe == pytest.approx(expected.sharpe, abs=0.05)


def test_a_young_loser_keeps_its_stake_is_culled_and_its_post_mortem_is_read(forven_home):
    bench = Bench(forven_home, "A")
    loser = bench.spawn(CHURN, "A", capital=5000)
    bench.run(4, 5 * DAY)
    assert (bench.roster.get(loser).fitness < 0.8, bench.roster.get(loser).capital) == (True, 5000)
    assert bench.coordinator.field()["A"].toxicity > 0
    assert bench.messages("entry_scaled")
    (last,) = [tick for tick in bench.run(3, 5 * DAY) if tick["culled"]]
    assert [each.split(":")[0] for each in last["news"]] == [f"{loser} retired"]
    dead = bench.roster.get(loser)
    assert (dead.phase, dead.capital, dead.summary.positions) == ("retiring", 0, [])
    assert dead.summary.profit == pytest.approx(sum(each["pnl"] for each in Books(bench.store).trades(loser)))
    assert [each.author for each in KnowledgeGraph(bench.store).query(market="A")] == [loser]
    assert [KnowledgeGraph(bench.store).failures("A", since) for since in (BIRTH, BIRTH + 40 * DAY)] == [1, 0]
    bench.spawn(CHURN, "A")
    bench.run(1)
    assert any("culled here before" in each for each in bench.messages("phase"))


@pytest.mark.parametrize(
    ("mode", "trials", "born"), [("auto", True, 1), ("semi", True, 0), ("auto", False, 0)]
)
def test_the_culled_are_replaced_only_when_allowed_and_never_by_a_rule_that_failed(
    forven_home, mode, trials, born
):
    bench = Bench(forven_home, "EDGE", "A", paper_trials=trials)
    for text, skill in ((CHURN, 9), (WINNER, 2)):
        rule = parse(text)
        bench.store.strategies.add(
            text,
            rule.version,
            ["EDGE"],
            bench.config.costs,
            origin="evolution",
            seen_until=BIRTH,
            metrics={"skill_sharpe": skill},
        )
    bench.coordinator.retire(bench.spawn(CHURN, "EDGE", "A"), "It lost.", culled=True)
    bench.store.control.set_mode(mode)
    assert sum(tick["spawned"] for tick in bench.run(2)) == born
    heirs = [
        (each.source, bench.store.strategies.get(each.strategy_id).source, each.label)
        for each in bench.roster.agents()
    ]
    assert heirs == [("evolution", WINNER, "paper, uncertified, generated prices")] * born


def test_the_hive_clones_a_winner_into_a_market_that_lacks_it(forven_home):
    bench = Bench(forven_home, "EDGE", "A", paper_trials=True, initial_mode="auto", age_cull_days=3650)
    winner = bench.spawn(WINNER, "EDGE")
    bench.run(9, 20 * DAY)
    for at in range(4):
        bench.coordinator.retire(bench.spawn(HOLD, "A"), "Making room.", culled=at == 3)
    bench.run(1)
    clone = bench.roster.agents(retired=True)[5]
    assert (clone.source, clone.parent_id, clone.markets) == ("clone", winner, ["A"])


def test_a_change_of_regime_spawns_the_archetype_that_suits_it(forven_home):
    bench = Bench(forven_home, "A", paper_trials=True, initial_mode="auto", age_cull_days=3650)
    bench.spawn(HOLD, "A", capital=100)
    for at in range(2):
        bench.coordinator.retire(bench.spawn(RULE, "A"), "Making room.", culled=at == 1)
    assert any(bench.run(1, 5 * DAY)[0]["spawned"] for _ in range(55))
    suits = {"rising": "momentum", "falling": "momentum", "ranging": "mean_reversion", "stormy": "volatility"}
    newcomer = bench.roster.agents(retired=True)[3]
    assert newcomer.source == "opportunistic"
    assert newcomer.family == suits[bench.messages("directive")[-1].rstrip(".").split()[-1]]


def test_a_certified_winner_reaches_shadow_and_goes_live_only_by_approval(forven_home):
    bench = Bench(
        forven_home,
        replace(market("EDGE"), generated=False),
        pheromones=False,
        age_cull_days=365,
        max_drawdown_forward=0.5,
    )
    strategy = bench.judged(WINNER, "EDGE")
    agent, twin = (bench.factory.from_stored(strategy).id for _ in range(2))
    uncertified = bench.spawn(WINNER + "\nsize = 0.5", "EDGE")
    assert not any(tick["promoted"] for tick in bench.run(6, 10 * DAY))
    bench.store.control.set_mode("auto")
    assert sum(tick["promoted"] for tick in bench.run(12, 10 * DAY)) == 1
    assert [bench.roster.get(each).stage for each in (agent, twin, uncertified)] == [
        "shadow",
        "paper",
        "paper",
    ]
    days = [bench.store.forward.get(strategy, stage).days for stage in ("paper", "shadow")]
    assert sum(days) == 180
    (request,) = bench.store.approvals.list(status="pending")
    remember_source(bench.store, "EDGE", floor.Source(exchange="hyperliquid", symbol="BTC/USDC:USDC"))
    promotion.approve(
        bench.store, request.id, bench.config, confirmation="GO LIVE", ceiling=700, venue="hyperliquid"
    )
    bench.run(1)
    assert (bench.roster.get(agent).stage, bench.roster.get(agent).capital) == ("live_graduated", 700)
    bench.store.control.halt("A test.", "operator")
    before = [bench.roster.get(each).summary.trades for each in (agent, twin)]
    bench.run(1, 20 * DAY)
    assert bench.roster.get(agent).summary.positions == []
    assert bench.roster.get(agent).summary.trades <= before[0] + 1
    assert bench.roster.get(twin).summary.trades > before[1] + 1
    bench.store.control.resume()
    bench.coordinator.retire(agent)
    bench.run(1)
    assert bench.roster.get(twin).stage == "paper"
    heir = AgentFactory(bench.store, bench.config, confirmation="GO LIVE").from_stored(strategy).id
    bench.run(1)
    assert [bench.roster.get(each).stage for each in (twin, heir)] == ["paper", "live_graduated"]


def test_a_crash_flattens_everyone_until_a_person_resets(forven_home):
    calm = market("A")
    fall = np.where(calm.bars.timestamp >= BIRTH + DAY, 0.85, 1.0)
    prices = (getattr(calm.bars, name) * fall for name in ("open", "high", "low", "close"))
    crashed = replace(calm, bars=Bars(calm.bars.timestamp, *prices, calm.bars.volume))
    bench = Bench(forven_home, crashed, max_capital_per_agent_pct=1, max_portfolio_drawdown=0.08, **UNSTEERED)
    agent = bench.spawn(HOLD, "A", capital=100_000)
    bench.run(1)
    assert bench.roster.get(agent).summary.positions
    bench.run(1)
    assert not bench.roster.get(agent).summary.positions
    bench.restart()
    bench.run(3)
    assert (bench.roster.get(agent).summary.positions, bench.roster.get(agent).summary.trades) == ([], 1)
    assert memory.reset_trips(bench.store, bench.config)[-1].step == "flatten_all"
    bench.run(1, 3 * HOUR)
    assert bench.roster.get(agent).summary.positions


def test_the_kill_chain_counts_the_last_loss_of_an_agent_that_retires_itself(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent = bench.spawn(CHURN, "A")
    bench.run(1)
    bench.store.clock.time += 5 * DAY
    bench.use(agent, "transition_phase", new_phase="retiring", reason="It gives up.")
    bench.spawn("long_entry = close < 0", "A")
    bench.run(2)
    ended, known = bench.roster.get(agent), market("A").before(BIRTH + 6 * DAY)
    equity = Backtester(known).run(parse(CHURN), known.bars.count_before(BIRTH)).equity
    peak = (equity.max() - 1) * ended.stake
    assert memory.kill_chain(bench.store, bench.config).criticality.drawdown.value == pytest.approx(
        (peak - ended.summary.profit) / (100_000 + peak)
    )


def test_an_archetype_waits_for_its_data(forven_home):
    bench = Bench(forven_home, "A")
    agent = bench.factory.from_archetype("macro", ["A"]).id
    bench.run(1)
    assert bench.roster.get(agent).phase == "idle"
    assert "--series" in bench.roster.get(agent).needs
    times = market("A").bars.timestamp[::24]
    bench.store.series.add("DGS10", Series(times, times, np.linspace(1, 2, len(times))))
    bench.run(1)
    assert (bench.roster.get(agent).phase, bench.roster.get(agent).born) == ("monitoring", BIRTH + 2 * DAY)


def test_quotes_open_and_stop_a_position_once(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent = bench.spawn(HOLD + "\nstop_loss = 0.02 * close", "A")
    last = float(market("A").before(BIRTH).bars.close[-1])
    assert bench.coordinator.act({"A": (last, last)}) == []  # paper agents fill on bars
    (acted,) = bench.coordinator.act({"A": (last * 0.999, last * 1.001)}, ["paper"])
    (position,) = acted.summary.positions
    assert (position.entry_price, position.stop) == pytest.approx((last * 1.001, last * 0.981))
    (touched,) = bench.coordinator.touch({"A": (last * 0.97, last * 0.971)}, ["paper"])
    bench.run(1, HOUR)
    assert touched.summary.positions == []
    assert [each["exit_price"] for each in Books(bench.store).trades(agent)] == pytest.approx([last * 0.97])
    with pytest.raises(ForvenError, match="ask of A"):
        bench.coordinator.touch({"A": (2, 1)})


def test_a_market_that_resolves_after_its_last_bar_pays_and_frees_the_capital(forven_home):
    stamps = np.arange(BIRTH - 2 * DAY, BIRTH + DAY, HOUR)
    bars = Bars(stamps, *[np.full(len(stamps), 0.4)] * 5)
    bet = Market("BET", bars, HOUR, instrument=Instrument.BINARY, resolution=Resolution(BIRTH + 3 * DAY, 1.0))
    bench = Bench(forven_home, bet, costs={"fee_bps": 0, "slippage_bps": 0}, **UNSTEERED)
    holder, idler = (bench.spawn(text, "BET", capital=1000) for text in (HOLD, "long_entry = close > 0.9"))
    assert [tick["culled"] for tick in bench.run(4)] == [0, 0, 2, 0]
    paid = bench.roster.get(holder).summary
    assert (paid.profit, paid.total_return) == pytest.approx((1500, 1.5))
    assert "resolved" in bench.roster.get(idler).reason


def test_removing_a_waiting_agents_market_stops_nobody_else(forven_home):
    bench = Bench(forven_home, "A", "B")
    waiting = bench.factory.from_archetype("macro", ["B"]).id
    bench.spawn(RULE, "A")
    bench.store.markets.remove("B")
    assert [tick["stepped"] for tick in bench.run(2)] == [1, 1]
    bench.coordinator.retire(waiting)
    assert bench.run(1)[0]["stepped"] == 1


def test_a_directive_from_outside_shrinks_entries_until_it_expires(forven_home):
    bench = Bench(forven_home, "A", directives=True, **UNSTEERED)
    agent = bench.spawn(CHURN, "A", capital=1000)
    directive = Directive(Effect.ScaleDown, "A", "model", "News is due.", 0, 2 * HOUR, scale=0.25)
    for fault in ({"scale": 2}, {"market": "Z"}, {"expires_at": -1}):
        with pytest.raises(ForvenError):
            bench.coordinator.direct(directive._replace(**fault))
    bench.coordinator.direct(directive)
    bench.restart()
    bench.run(4, HOUR)
    sizes = [each["quantity"] * each["entry_price"] for each in Books(bench.store).trades(agent)]
    assert sizes == pytest.approx([250, 250, 1000], rel=0.03)
    assert bench.messages("directive") == ["News is due."]


def test_a_step_from_books_that_have_since_changed_is_not_stored(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent, books = bench.spawn(RULE, "A"), Books(bench.store)
    bench.run(2)
    before = books.state(agent)
    stale = Step(agent, before[0] - 1, b"{}", "{}", "[]", 0.5, [], [{"pnl": 1}], [], [], [])
    assert not books.record(stale, 1.0)
    assert books.state(agent) == before
    assert {"pnl": 1} not in books.trades(agent)


def test_a_step_that_catches_up_on_two_months_of_minutes_keeps_every_bars_gain(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent, books = bench.spawn(RULE, "A"), Books(bench.store)
    gains = [[BIRTH + 60 * minute, minute / 7] for minute in range(60 * 24 * 60)]
    assert books.record(Step(agent, books.state(agent)[0], b"{}", "{}", "[]", 0.5, [], [], [], [], gains), 1)
    assert books.take_bar_gains() == {agent: gains}


def test_the_floors_limits_are_remembered(forven_home):
    bench = Bench(forven_home, floor={"max_daily_loss_pct": 0.01, "feeds": {"A": None}})
    remember(bench.store, bench.config)
    assert recalled(bench.store).floor == bench.config.floor
