"""A step is handed, and stores, the same amount at any age, and loses nothing by it."""

from array import array
from base64 import b64encode
from dataclasses import replace

import numpy as np
import pytest
from swarm_cases import BIRTH, DAY, FIRST, HOUR, RULE, UNSTEERED, Bench, market

from forven_core.clock import SimulatedClock
from forven_core.config import Costs
from forven_core.markets.bars import COLUMNS, Series
from forven_core.markets.instrument import Instrument
from forven_core.store import Store
from forven_core.store.books import Books
from forven_core.store.recent import News, Recent
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from swarm.coordinator import SwarmCoordinator
from swarm.execution.agent import LocalAgentPool
from swarm.execution.daily_results import DailyResults
from swarm.execution.executor import Executor
from swarm.execution.market_data import MarketData
from swarm.execution.steps import Feed

READS_ALL = """
long_entry = change(other("B", close), 3) > 0 and series("S") > 0 and funding > 0
short_entry = close < higher("4h", sma(close, 5)) and series("S") < 0
max_bars = 3
"""
HEDGED = 'hedge = "B"\nlong_entry = zscore(close, 12) < -0.5\nmax_bars = 2'
FREE = Costs(fee_bps=0, slippage_bps=0)


class Watched(LocalAgentPool):
    def work(self, jobs):
        self.jobs = jobs
        return super().work(jobs)


def test_neither_the_job_nor_the_state_grows_with_age(forven_home):
    bench, pool = Bench(forven_home, "A", **UNSTEERED), Watched()
    bench.coordinator = SwarmCoordinator(bench.store, bench.config, Executor(bench.store, bench.config, pool))
    agent, sizes = bench.spawn(RULE, "A"), []
    for days in (95, 200):
        bench.run(1, days * DAY)
        bench.run(1, HOUR)
        assert [(job.origin, len(job.feed.markets["A"].bars)) for job in pool.jobs] == [(None, 1)]
        sizes.append(len(Books(bench.store).state(agent)[1]))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)
    assert bench.run(1, HOUR // 2)[0]["stepped"] == 0


def test_news_alone_does_what_the_whole_history_does_though_inputs_come_late(tmp_path, monkeypatch):
    times, noise = np.arange(FIRST, BIRTH + 9 * DAY, 8 * HOUR), np.random.default_rng(0).normal
    funded = replace(
        market("A"),
        instrument=Instrument.PERPETUAL,
        funding=Series(times, times, noise(1e-4, 2e-4, len(times))),
    )
    results = []
    for whole in (False, True):
        if whole:
            monkeypatch.setattr(Feed, "after", lambda feed, ends: feed)
        bench = Bench(
            tmp_path / str(whole), funded, market("B").before(BIRTH), age_cull_days=3650, directives=False
        )
        bench.store.series.add("S", Series(times, times, np.sin(np.arange(len(times)))))
        agents = [bench.spawn(text, "A") for text in (READS_ALL, HEDGED)]
        for tick in range(24):
            if tick % 3 == 2:
                bench.store.markets.add(market("B").before(int(bench.store.clock.now())))
            bench.run(1, 7 * HOUR)
        results.append([Books(bench.store).trades(each) for each in agents])
    assert results[0] == results[1]
    assert min(map(len, results[0])) > 5


def test_an_agent_takes_up_books_that_another_process_changed(forven_home):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent, turns = (
        bench.spawn(RULE, "A", capital=1000),
        [bench.coordinator, SwarmCoordinator(bench.store, bench.config)],
    )
    for tick in range(12):
        bench.coordinator = turns[tick // 2 % 2]
        assert bench.run(1)[0]["stepped"] == 1
    known = market("A").before(BIRTH + 12 * DAY)
    expected = Backtester(known).run(parse(RULE), known.bars.count_before(BIRTH))
    assert bench.roster.get(agent).summary.total_return == pytest.approx(expected.total_return, abs=1e-3)


def test_a_format_1_record_pools_markets_by_day_when_one_arrives_months_late(forven_home):
    end = BIRTH + 120 * DAY
    bench = Bench(forven_home, "A", market("B").before(BIRTH + 5 * DAY + HOUR), costs=FREE, **UNSTEERED)
    agent = bench.spawn_in_format_1(RULE, "A", "B")
    bench.run(4, 30 * DAY)
    bench.store.markets.add(market("B"))
    bench.restart()
    bench.run(1, 0)
    known = [market(name).before(end + DAY) for name in "AB"]
    runs = [Backtester(each, FREE).run(parse(RULE), each.bars.count_before(BIRTH)) for each in known]
    pooled = np.mean([run.daily_returns[:120] for run in runs], axis=0)
    assert [mark.growth for mark in Books(bench.store).marks(agent)] == pytest.approx(np.cumprod(1 + pooled))
    assert bench.roster.get(agent).summary.sharpe == pytest.approx(
        pooled.mean() / pooled.std(ddof=1) * 365**0.5
    )


@pytest.mark.parametrize("text", [RULE, "long_entry = close > sma(close, 1500)\nmax_bars = 400"])
def test_an_agents_daily_skill_is_the_backtests(forven_home, text):
    bench = Bench(forven_home, "A", costs=FREE, **UNSTEERED)
    agent = bench.spawn(text, "A")
    for _ in range(4):
        bench.run(1, 50 * DAY + 6 * HOUR)
        bench.restart()
    known = market("A").before(BIRTH + 202 * DAY)
    run = Backtester(known, FREE).run(parse(text), known.bars.count_before(BIRTH))
    days, _ = Books(bench.store).recent([agent], 1000)[agent]
    assert np.abs(run.skill_returns - run.daily_returns).max() > 1e-4
    assert days[:, 2] == pytest.approx(run.skill_returns[:201], abs=1e-9)


def test_the_usual_exposure_of_format_1_is_taken_up_from_the_first_position():
    packed = b64encode(array("d", [-1e18, 0, 0, 0, 0, 24, DAY, 24, 24, 2 * DAY, 0, 24])).decode()
    results = DailyResults(["A"], 0)
    results.restore([{"A": [3 * DAY, 1 / 3, packed, 1.1, 1.2, 5.0, 7.0, 8]}, *results.state()[1:]])
    assert results.state()[0] == {"A": [3 * DAY, 0.5, 2, 1.1, 1.2, 5.0, 7.0, 8]}


def test_the_feeds_bars_join_the_history_without_copying_it(forven_home):
    whole = market("A")

    def rows(first, end):
        return News(np.column_stack([getattr(whole.bars[first:end], name) for name in COLUMNS]))

    with Store(forven_home, SimulatedClock(BIRTH)) as store:
        store.markets.add(replace(whole, bars=whole.bars[:100]))
        data, fed = MarketData(store), []
        for first, end in ((100, 101), (101, 103), (103, 1400)):
            Recent(store).add("A", rows(first, end))
            fed.append(data.feed(["A"], [], BIRTH, {"A": rows(end - 1, end + 1)}).markets["A"])
    assert [each.fingerprint() for each in fed] == [
        replace(whole, bars=whole.bars[:end]).fingerprint() for end in (102, 104, 1401)
    ]
    assert np.shares_memory(fed[0].bars.close, fed[1].bars.close)
