"""What only shows over months: a feed, a reseal, looks that fail, and rules written without end."""

import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from unittest.mock import patch

import psutil
import pytest
from research_bench import EDGE, PLANTED, hourly, in_turn, real, staged, thesis
from scripted_model import Say, ScriptedModel

from daemon.models.configured import configured_model
from daemon.research.skills import SKILLS
from forven_core.config import HiveConfig
from forven_core.config.models import ModelsConfig
from forven_core.markets.generated import noise_market, planted_market
from forven_core.memory import release_freed_memory
from forven_core.store import ForwardRecord, NewStrategy, Store
from forven_core.store.crucibles import CrucibleStatus, Idea
from forven_core.store.research import State
from forven_core.strategies.language import parse


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _semi(store):
    store.control.set_mode("semi")


def fed(store, name, years):
    """Stores all but a market's last day, and returns what adds its next hour."""
    whole = noise_market(name, 5, years=years)
    ends = iter(range(len(whole.bars) // 24 * 24 - 23, len(whole.bars)))

    def tick():
        store.markets.add(replace(whole, bars=whole.bars[: next(ends)]))

    tick()
    return tick


def stored(store, source, market="BTC", origin="model", seen_until=None):
    rule = parse(source)
    return store.strategies.add(
        rule.source, rule.version, [market], HiveConfig().costs, origin=origin, seen_until=seen_until
    ).id


def test_a_feed_neither_releases_a_hold_nor_fills_the_log(store):
    tick, (loop, _) = fed(store, "NEW", 1), staged(store)
    loop.desk.add(thesis("rsi", market="NEW"))
    loop.run(1)
    before = len(store.events.list(kind="crucible"))
    for day in (0, 0, 0, 1):
        tick()
        store.clock.time += day * 86_400
        assert loop.run_job("maintenance").summary.endswith("Holds released: 0.")
        assert loop.run(1).crucibles == {"held": 1}
    assert len(store.events.list(kind="crucible")) == before


def test_a_weak_record_is_reviewed_daily_and_not_at_every_bar(store):
    loop, _ = staged(store, in_turn(PLANTED), "certified", auto_approve_promotions=True, retire_drawdown=0.01)
    loop.desk.add(thesis("zscore"))
    (id,) = loop.run(1).markets[0].certified
    for hour in range(0, 48, 6):
        store.forward.put(id, "paper", ForwardRecord(35 + hour / 24, 25, 0.01, 0.02, hour / 200, 1))
        loop.run_job("graduation")
    assert [task.kind for task in loop.desk.context.tasks.list(id)].count("review_strategy") == 2


def dies_in_the_look(store, lab, error):
    def judge(strategy_id):
        markets = store.strategies.get(strategy_id).markets
        store.looks.take(markets, strategy_id, str(store.markets.info(markets[0]).rows), "gauntlet")
        raise error

    lab.judge = judge


def test_the_last_look_is_finished_after_a_crash_though_another_market_has_grown(store):
    tick, (loop, lab) = fed(store, "NEW", 1), staged(store, in_turn(PLANTED), looks_per_seal=1)
    loop.desk.add(thesis("zscore"))
    dies_in_the_look(store, lab, Killed)
    with pytest.raises(Killed):
        loop.run(1)
    tick()
    run = staged(store, verdict="certified", looks_per_seal=1)[0].run(1)
    assert (store.looks.total(), run.pending_approvals) == (1, 1)


def test_a_look_that_keeps_failing_on_a_fed_market_does_not_use_up_the_ration(store):
    tick, (loop, lab) = fed(store, "FED", 3.2), staged(store, in_turn(hourly(1)))
    id = loop.desk.add(thesis("hour", market="FED")).crucible.id
    dies_in_the_look(store, lab, MemoryError)
    for _ in range(6):
        loop.run(1)
        tick()
        store.clock.time += 86_400
    assert (store.looks.total(), loop.desk.crucible(id).candidates[0].state) == (2, "passed_over")


def test_a_hedge_with_no_looks_left_is_neither_searched_nor_looked_at(store):
    store.markets.add(noise_market("ETH", 5, years=4))
    hedged = hourly(1) + 'hedge = "ETH"\n'
    loop, lab = staged(store, in_turn(hedged), looks_per_seal=1)
    lab.judge(stored(store, hourly(9), "ETH"))
    id = loop.desk.add(Idea(claim="The gap closes.", markets=["BTC"], scope={"hedge": "ETH"})).crucible.id
    loop.desk.add(thesis("hour"))
    assert (loop.run(2).searches, store.looks.count(["ETH"])) == (1, 1)
    assert loop.desk.crucible(id).crucible.note.startswith("ETH needs new data")


def test_a_claim_that_names_its_hedge_is_searched_on_another_market(store):
    store.markets.add(noise_market("ETH", 5, years=4))
    loop, _ = staged(store)
    id = loop.desk.add(Idea(claim="ETH leads.", scope={"hedge": "ETH"})).crucible.id
    loop.run_job("planner")
    assert loop.desk.crucible(id).crucible.markets == ["BTC"]


def test_a_reseal_revives_what_was_parked(store):
    loop, _ = staged(store)
    store.markets.fix_seal(["BTC"])
    loop.desk.add(thesis("rsi"))
    assert (loop.run(5).searches, loop.run(1).crucibles) == (3, {"parked": 1})
    store.markets.reseal("BTC", store.markets.info("BTC").sealed_from + 30 * 86_400)
    assert (loop.run(5).searches, loop.run(1).crucibles) == (3, {"parked": 1})


def test_a_market_that_has_had_every_thesis_says_so_once(store, monkeypatch):
    store.control.set_mode("auto")
    monkeypatch.setattr("daemon.research.ideas.SKILLS", {"open_search": SKILLS["open_search"]})
    monkeypatch.setattr("daemon.research.ideas._variations", lambda idea, bar_seconds: [idea])
    assert staged(store)[0].run(5).crucibles == {"parked": 1}
    (event,) = store.events.list(kind="needs_data")
    assert "every thesis" in event.message


def test_a_crucible_queued_in_an_empty_workspace_is_held(tmp_path):
    with Store(tmp_path / "empty") as empty:
        empty.control.set_mode("semi")
        loop, _ = staged(empty)
        loop.desk.research_again(loop.desk.add(Idea(claim="Dips revert.")).crucible.id)
        run = loop.run(1)
    assert (run.errors, run.crucibles) == ([], {"held": 1})


@pytest.mark.parametrize(
    ("origin", "rivals", "looks"), [("model", 0, 1), ("model", 2000, 0), ("operator", 2000, 1)]
)
def test_a_written_rule_pays_for_all_those_tried_unless_it_is_the_operators(store, origin, rivals, looks):
    store.markets.add(planted_market("MILD", **EDGE | {"sharpe": 2.5}))
    loop, lab = staged(store)
    context, costs = loop.desk.context, HiveConfig().costs
    store.strategies.add_many(
        [NewStrategy(hourly(1), str(each), ["MILD"], costs, "model", None) for each in range(rivals)]
    )
    crucible = loop.desk.add(thesis("zscore", market="MILD", rule=PLANTED)).crucible
    context.crucibles.move(crucible.id, CrucibleStatus.TESTING)
    id = stored(store, PLANTED, "MILD", origin)
    lab._record(id, "inconclusive", True, None)
    context.entrants.add(id, crucible.id, State.WAITING)
    loop.run_job("testing")
    assert store.looks.total() == looks


def test_a_models_rule_has_seen_all_that_the_rules_shown_to_it_have(store):
    late = store.markets.info("BTC").last_time
    stored(store, PLANTED, origin="tuning", seen_until=late)
    with ScriptedModel("openai") as server:
        server.script(Say(calls=[("submit_strategy", {"source": hourly(7)})]))
        loop = real(store, configured_model(store, ModelsConfig(retries=0), server.environment))
        loop.desk.add(thesis("zscore", rule=PLANTED))
        loop.run(2)
    assert [each.seen_until for each in store.strategies.list() if each.origin == "model"] == [late]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc that keeps it")
def test_memory_freed_between_small_survivors_goes_back_to_the_system(store):
    loop, _ = staged(store)
    blocks = [b"x" * (50_000 + number) for number in range(2000)]
    survivors = blocks[::-100]
    del blocks
    before = psutil.Process().memory_info().rss
    loop.run_job("learning")
    assert before - psutil.Process().memory_info().rss > 80e6 > sum(map(len, survivors))


def test_giving_memory_back_waits_for_a_library_that_another_thread_is_importing(tmp_path, monkeypatch):
    (tmp_path / "pyarrow.py").write_text(
        "import time\ntime.sleep(0.2)\nfrom unittest.mock import Mock\ndefault_memory_pool = Mock()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with patch.dict(sys.modules), ThreadPoolExecutor(1) as pool:
        sys.modules.pop("pyarrow", None)
        importing = pool.submit(import_module, "pyarrow")
        while "pyarrow" not in sys.modules:
            time.sleep(0.001)
        release_freed_memory()
        importing.result().default_memory_pool().release_unused.assert_called_once()
