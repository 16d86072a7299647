"""Evolve, dream and research on the shared Ray cluster."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from evolution.search import Search
from forven_actors import CalibrationPlan, ForvenError, HiveConfig, HiveController, Scope, backtest
from forven_actors.actors.islands import turns
from forven_actors.cluster.connection import fetch
from forven_actors.operations.searches import Evolve
from forven_core.markets.bars import Bars
from forven_core.markets.generated import noise_market, planted_market
from forven_core.markets.generated.universes import planted_universe
from forven_core.stopping import Stopped, stopping_when
from forven_core.store import Store
from forven_core.store.markets import market_row

SMALL = {"islands": 3, "population": 30, "migrate_every": 2}


@pytest.fixture(scope="module")
def small(cluster, tmp_path_factory):
    """One hive's islands serve every test, each in a workspace of its own, since islands are slow to start."""
    with HiveController(HiveConfig(home=tmp_path_factory.mktemp("small"), evolution=SMALL)) as hive:
        yield hive


@pytest.fixture(scope="module")
def default(cluster, tmp_path_factory):
    with HiveController(HiveConfig(home=tmp_path_factory.mktemp("default"))) as hive:
        yield hive


@pytest.fixture
def anew(small, tmp_path_factory, monkeypatch):
    def workspace(*markets, progress=lambda *_: None):
        monkeypatch.setattr(small.local, "store", Store(tmp_path_factory.mktemp("workspace")))
        monkeypatch.setattr(small.local, "progress", progress)
        for market in markets or [noise_market("M", 1, years=2)]:
            small.add_market(market.name, market)
        return small

    return workspace


def outcome(result):
    return [member.source for member in result.front], result.evaluated, result.archive


def test_a_seed_gives_one_result(anew):
    first, again, other = (outcome(anew().evolve(6, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_machines_memory_changes_no_result(anew, small, monkeypatch):
    def bred_in():
        counts = (
            each.__ray_call__.remote(lambda it: len(it._islands)) for each in small.local.islands().islands
        )
        return fetch(list(counts))

    expected = outcome(anew().evolve(6))
    assert bred_in() == [1, 1, 1]
    anew(noise_market("M", 2, years=1)).evolve(1)  # so that the tables are worked out again
    monkeypatch.setattr("forven_actors.actors.islands.memory_limit", lambda: 10 << 20)
    assert outcome(anew().evolve(6)) == expected
    assert bred_in() == [3, 0, 0]


def test_a_search_that_cannot_fit_is_refused_before_its_seal_is_fixed(anew, monkeypatch):
    hive = anew()
    monkeypatch.setattr("evolution.storing.memory_limit", lambda: 5e8)
    with pytest.raises(ForvenError, match=r"11,3\d\d open bars needs about 1.\d GB .* allows 0.5 GB"):
        hive.research()
    assert market_row(hive.store.database, "M")["fixed_seal"] is None


def test_a_stopped_search_leaves_its_epoch_and_frees_the_islands(anew, small):
    expected = outcome(anew().evolve(4))
    endless = small.local.under({"evolution": {"migrate_every": 1000, "population": 10_000}})
    with pytest.raises(Stopped), stopping_when(lambda: True):
        endless.run(Evolve(generations=1000))
    assert outcome(anew().evolve(4)) == expected


def test_a_front_members_source_reproduces_its_figures(anew):
    hive = anew()
    result = hive.evolve(6)
    assert len(result.front) > 3
    for member in result.front:
        for strategy in (member.source, member.id):
            run = backtest(strategy, market="M", store=hive.store).result
            assert (run.sharpe, run.skill_sharpe, len(run.trades)) == (
                member.sharpe,
                member.skill_sharpe,
                member.trades,
            )


def test_rewriting_the_sealed_bars_changes_nothing(anew):
    market, other = noise_market("M", 1, years=2), noise_market("M", 2, years=2).bars
    hive = anew(market)
    expected, sealed = (
        outcome(hive.evolve(6)),
        market.bars.timestamp >= hive.store.markets.info("M").sealed_from,
    )
    columns = (np.where(sealed, getattr(other, each), getattr(market.bars, each)) for each in vars(other))
    assert outcome(anew(replace(market, bars=Bars(*columns))).evolve(6)) == expected


def test_evolve_carries_on_from_the_stored_population(anew):
    hive = anew()
    first, second = hive.evolve(2), hive.evolve(4)
    whole = anew().evolve(6)
    assert (second.generations, second.total_generations) == (4, 6)
    assert first.evaluated + second.evaluated == whole.evaluated
    assert outcome(second)[0] == outcome(whole)[0]


def test_ctrl_c_then_asking_again_ends_as_if_never_stopped(anew, monkeypatch):
    def interrupt(task, done, total, note):
        if done == 4:
            raise KeyboardInterrupt

    expected, heard = outcome(anew().dream(8)), []
    hive = anew(progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        hive.dream(8)
    monkeypatch.setattr(hive.local, "progress", lambda task, done, *_: heard.append(done))
    assert outcome(hive.dream(8)) == expected
    assert heard == [4, 6, 8]


def test_research_stopped_after_its_last_generation_breeds_no_more(anew, monkeypatch):
    def interrupt(task, done, total, note):
        if done == total:
            raise KeyboardInterrupt

    hive = anew(progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        hive.research(["M"], generations=2, look=False)
    monkeypatch.setattr(hive.local, "progress", lambda *_: None)
    assert hive.research(["M"], generations=2, look=False).total_generations == 2


def test_a_killed_island_changes_nothing(anew, small):
    import ray

    def kill(task, done, total, note):
        if done == 2:
            island = small.local.islands().islands[1]
            os.kill(ray.get(island.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)

    expected = outcome(anew().evolve(6))
    assert outcome(anew(progress=kill).evolve(6)) == expected


def test_an_island_that_dies_over_its_share_of_the_tables_changes_nothing(anew, small):
    import ray

    def doom(island):
        island._evaluator.tabulate = lambda *_: os._exit(1)

    def prepare(search):
        prepared(search)
        monkeypatch.undo()
        ray.get(small.local.islands().islands[1].__ray_call__.remote(doom))

    expected, prepared = outcome(anew().evolve(4)), Search._prepare
    anew(noise_market("M", 2, years=1)).evolve(1)  # so that the islands hold other bars' tables
    doomed = small.local.islands().islands[1]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Search, "_prepare", prepare)
        assert outcome(anew().evolve(4)) == expected
    assert small.local.islands().islands[1] is not doomed


def test_a_dream_keeps_finding_new_genomes_and_evicts_the_fragile(anew):
    hive = anew()
    result = hive.dream(120)
    assert result.evaluated > 0.97 * 120 * 90
    assert result.evicted > 0
    assert all(member.skill_sharpe > 0 for member in result.front)


def test_a_universe_is_searched_as_one_account_and_judged_as_one_blend(anew):
    members = planted_universe("U", 3, family="group_reversal", sharpe=3, members=16, years=6)
    hive = anew()
    hive.store.markets.add_universe("U", members)
    result = hive.research(["U"], generations=2, report=False)
    (blend,) = result.candidates
    assert (blend.verdict, blend.markets, result.looks) == ("certified", ["U"], 1)
    assert "reversal" in blend.source and "target_volatility" in blend.source
    for member in (blend, *result.front[:2]):
        run = backtest(member.id, store=hive.store).result
        assert (run.sharpe, run.skill_sharpe, len(run.trades)) == (
            member.sharpe,
            member.skill_sharpe,
            member.trades,
        )
    again = hive.research(["U"], generations=2, report=False)
    assert (outcome(again), again.looks) == (outcome(result), 1)
    assert hive.audit("U", shuffles=1, generations=1).rank == 1


def test_several_markets_are_cut_at_one_seal(anew):
    hive = anew(noise_market("LONG", 1, years=2), noise_market("SHORT", 2, years=1))
    result, seal = hive.evolve(2), hive.store.markets.seal(["LONG", "SHORT"])
    assert (result.markets, result.sealed_from.timestamp()) == (["LONG", "SHORT"], seal)
    assert result.search_bars == sum(len(hive.store.markets.load(name, seal).bars) for name in result.markets)
    assert hive.store.strategies.get(result.front[0].id).seen_until < seal


@pytest.mark.parametrize(
    ("scope", "word"), [(Scope(hedge="B"), "hedge = 'B'"), (Scope(quotes=True), "bid =")]
)
def test_hedged_and_quoting_rules_can_be_researched(anew, scope, word):
    hive = anew(noise_market("A", 1, years=3), noise_market("B", 2, years=3))
    result = hive.research(["A"], generations=4, scope=scope)
    assert all(word in each.source for each in result.front + result.candidates)
    assert backtest(result.front[0].id, store=hive.store).result.sharpe == result.front[0].sharpe


def test_too_little_history_is_inconclusive_with_the_amount_needed(anew):
    hive = anew(noise_market("YEAR", 1, years=1), noise_market("DAYS", 2, years=0.01))
    for name in ("YEAR", "DAYS"):
        result = hive.research([name], generations=2)
        assert (result.verdict, result.looks) == ("inconclusive", 0)
        assert "more days of bars" in result.reason
        assert result.report.exists()
    assert not hive.store.markets.info("DAYS").seal_fixed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"markets": ["m"]}, "Did you mean 'M'"),
        ({"generations": 0}, "generations is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"scope": Scope(inputs=["VIX"])}, "no market or series 'VIX'"),
        ({"scope": Scope(hedge="M")}, "cannot hedge itself"),
    ],
)
def test_a_bad_request_names_its_cause_and_fixes_no_seal(anew, arguments, cause):
    hive = anew()
    with pytest.raises(ForvenError, match=cause):
        hive.evolve(**arguments)
    assert not hive.store.markets.info("M").seal_fixed


def test_research_certifies_a_planted_edge_with_one_look(default):
    default.add_market("EDGE", planted_market("EDGE", 7, family="breakout", sharpe=3))
    result = default.research(["EDGE"])
    assert ([each.id for each in result.certified], result.looks) == ([result.candidates[0].id], 1)
    for before, step in zip(result.funnel, result.funnel[1:], strict=False):
        assert before.remaining == step.remaining + sum(step.fell.values())
    metrics = {key for check in result.candidates[0].checks for key in check.metrics}
    assert {"all_trials_p_value", "haircut_sharpe", "search_pbo"} <= metrics
    assert not any(check.sealed for each in result.candidates[1:] for check in each.checks)

    again = default.research(["EDGE"])
    assert (again.candidates[0], again.looks) == (result.candidates[0], 1)


def test_an_audit_tells_an_edge_from_noise_and_takes_no_look(anew):
    hive = anew(
        planted_market("EDGE", 7, family="breakout", sharpe=5, years=4), noise_market("NOISE", 2, years=4)
    )
    edge, noise = (hive.audit(name, shuffles=5, generations=10) for name in ("EDGE", "NOISE"))
    assert edge.p_value == pytest.approx(1 / 6)
    assert edge.real_merit > max(edge.shuffled_merits) + 5 > noise.real_merit
    assert hive.store.looks.total() == 0


def test_a_small_calibration_rejects_noise_finds_edges_and_resumes(default, monkeypatch):
    plan = CalibrationPlan(nulls=1, edges=1, sharpes=[3], first_seed=900)
    result = default.calibrate(plan)
    nulls, edges = (row for row in result.rows if row.kind == "all")
    assert (nulls.certified.passed, nulls.certified.of) == (0, 6)
    assert edges.certified.passed >= 4
    monkeypatch.setattr("forven_actors.actors.workers.WorkerActor", None)
    assert default.calibrate(plan) == result


def test_a_second_hive_is_told_who_holds_the_workspace(default):
    default.add_market("HELD", noise_market("HELD", 3, years=1))
    default.evolve(1, markets=["HELD"])
    with HiveController(default.config) as second, pytest.raises(ForvenError, match=f"process {os.getpid()}"):
        second.evolve(1)


@pytest.mark.parametrize(
    ("islands", "cores", "finished_first"),
    [(3, 1, [0, 1, 2]), (4, 2, [0, 0, 1, 2]), (5, 2, [0, 0, 1, 2, 2]), (5, 4, [0] * 5), (2, 8, [0, 0])],
)
def test_islands_take_turns_unless_that_would_leave_a_core_idle(islands, cores, finished_first):
    assert turns(islands, cores) == finished_first
