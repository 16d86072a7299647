"""A plain host's jobs, on the shared Ray cluster."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from floor_rig import RULE, certified

from evolution.entries.evaluator import EntryEvaluator
from evolution.island import Island
from evolution.problem import Problem
from forven_actors import Costs, ForvenError, HiveConfig
from forven_actors.hosting import jobs as jobs_module
from forven_actors.hosting.host import Host
from forven_actors.hosting.jobs import Jobs
from forven_actors.hosting.records import JobState
from forven_actors.operations.agents import ListAgents
from forven_actors.operations.research_loop import RunCycles
from forven_actors.operations.searches import Dream, Evolve
from forven_actors.operations.settings import overlaid, require_same
from forven_core import promotion
from forven_core.config import EvolutionConfig
from forven_core.errors import NotFoundError
from forven_core.markets.generated import noise_market
from forven_core.store import Store

SMALL = {"islands": 2, "population": 30, "migrate_every": 2}


def until(get, condition=lambda job: job.ended):
    deadline = time.monotonic() + 120
    while not condition(job := get()):
        assert time.monotonic() < deadline, job
        time.sleep(0.02)
    return job


def finished(host, request, settings=None):
    id = host.start_job(request, settings).id
    return until(lambda: host.job(id))


@pytest.fixture(scope="module")
def host(cluster, tmp_path_factory):
    with Host(HiveConfig(home=tmp_path_factory.mktemp("hosted"), evolution=SMALL), daemons=False) as host:
        for name in ("A", "B", "C"):  # the same bars, so that each has a population of its own
            host.store.markets.add(noise_market(name, 1, years=2))
        yield host


def test_a_cancelled_dream_resumes_and_ends_as_an_unwatched_one_does(host, monkeypatch):
    whole = host.hive.under(None)
    whole.watch = lambda search: None
    expected = whole.run(Dream(generations=12, markets=["A"]))
    report, heard = host._jobs.report, []

    def cancel_at_four(task, done, *rest):
        heard.append(done)
        if heard == [0, 2, 4]:
            host.cancel_job(host.jobs()[0].id)
        report(task, done, *rest)

    monkeypatch.setattr(host._jobs, "report", cancel_at_four)
    monkeypatch.setattr("forven_actors.hosting.host.LIVE_SECONDS", 0)
    first = finished(host, Dream(generations=12, markets=["B"]))
    assert (first.state, first.done, first.total, first.result) == (JobState.CANCELLED, 4, 12, None)
    assert (first.live.generation, [each.name for each in first.live.islands]) == (
        4,
        ["Island-1", "Island-2"],
    )

    second = finished(host, Dream(generations=12, markets=["B"]))
    assert heard == [0, 2, 4, 4, 6, 8, 10, 12]
    result = host.outcome(second.id)
    assert (result.evaluated, result.archive) == (expected.evaluated, expected.archive)
    assert second.live.archive == expected.archive
    sources = [each.source for each in expected.front]
    assert [each["source"] for each in second.result["front"]] == sources
    assert [each.source for each in second.live.front] == sources


def test_a_jobs_settings_are_its_own(host):
    settings = {"costs": {"fee_bps": 1}, "evolution": {"islands": 1}}
    job = finished(host, Evolve(generations=2, markets=["C"]), settings)
    assert (job.result["costs"], len(job.live.islands)) == ({"fee_bps": 1, "slippage_bps": 2}, 1)
    assert 0 < job.result["evaluated"] <= 2 * 30
    assert (host.hive.config.costs.fee_bps, host.hive.config.evolution.islands) == (4.5, 2)


def test_a_failure_keeps_its_cause_and_its_type(host):
    job = finished(host, Evolve(markets=["NOWHERE"]))
    assert (job.state, "NOWHERE" in job.error) == (JobState.FAILED, True)
    with pytest.raises(NotFoundError):
        host.outcome(job.id)


@pytest.mark.parametrize(
    ("operation", "fields", "settings", "cause"),
    [
        (Evolve, {"generation": 1}, None, "Did you mean 'generations'"),
        (Evolve, {}, {"costs": {"fee_bps": -1}}, "costs.fee_bps is -1"),
        (RunCycles, {}, {"max_agents": 3}, "takes no settings"),
    ],
)
def test_a_bad_job_is_refused_and_not_recorded(host, operation, fields, settings, cause):
    before = host.job_count()
    with pytest.raises(ForvenError, match=cause):
        host.start_job(operation(**fields), settings)
    assert host.job_count() == before


def test_jobs_are_listed_after_a_crash(forven_home):
    release = threading.Event()
    with Store() as store:
        jobs = Jobs(store)
        done = jobs.start("evolve", {"seed": 1}, lambda: {"sharpe": float("nan")}, True)
        until(lambda: jobs.get(done.id))
        jobs.start("dream", {}, release.wait, True)
        queued = jobs.start("audit", {}, pytest.fail, True)
        assert jobs.cancel(queued.id).state is JobState.CANCELLED

        reborn = Jobs(store)
        listed = [(job.kind, job.state) for job in reborn.page(10, 0)]
        release.set()
        jobs.join()
        assert listed == [("audit", "cancelled"), ("dream", "interrupted"), ("evolve", "done")]
        assert (reborn.get(done.id).arguments, reborn.get(done.id).result) == ({"seed": 1}, {"sharpe": None})


def test_only_the_latest_results_are_kept(forven_home, monkeypatch):
    monkeypatch.setattr(jobs_module, "RESULTS_KEPT", 2)
    with Store() as store:
        jobs = Jobs(store)
        ids = [jobs.start("evolve", {}, lambda n=n: {"n": n}, True).id for n in range(3)]
        jobs.join()
        assert [jobs.get(id).result for id in ids] == [None, {"n": 1}, {"n": 2}]


def test_a_callers_settings_lie_over_the_hives():
    hives = HiveConfig(total_capital=5, costs={"slippage_bps": 9})
    merged = overlaid(hives, HiveConfig(costs={"fee_bps": 1}))
    assert (merged.total_capital, merged.costs) == (5, Costs(fee_bps=1, slippage_bps=9))
    with pytest.raises(ForvenError, match=r"costs.fee_bps is given as 1.0, but the running hive has 4.5"):
        require_same(hives, merged, "", set())


@pytest.mark.parametrize("threads", [2, 4])
def test_threads_do_not_change_what_an_island_breeds(threads):
    problem = Problem([noise_market("M", 1, years=2)], Costs(), EvolutionConfig(population=51))
    plain, threaded = (
        Island(evaluator).advance(6, "seed", [], None)
        for evaluator in (EntryEvaluator(problem), EntryEvaluator(problem, threads))
    )
    assert (threaded.population, threaded.elites) == (plain.population, plain.elites)
    assert threaded.gross_sharpe.tolist() == plain.gross_sharpe.tolist()


def test_health_does_not_wait_for_a_search_to_save(host):
    with ThreadPoolExecutor(1) as other, host.store.database.transaction():
        assert other.submit(host.health).result(60).status == "ok"


def test_the_first_strategy_approved_for_paper_gets_its_agent(cluster, forven_home):
    config = HiveConfig(home=forven_home)
    with Store(forven_home) as store:
        store.markets.add(noise_market("BTC", 1, years=1))
        id = certified(store, config, RULE)
        steps = [promotion.advance(store, id, config, asked=True) for _ in range(2)]
        promotion.approve(store, steps[-1].approval.id, config)
    with Host(config) as host:
        assert [each.strategy_id for each in until(lambda: host.hive.run(ListAgents()).agents, bool)] == [id]
