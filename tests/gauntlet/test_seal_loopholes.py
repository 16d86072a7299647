"""Ways round the seal and the ledger, and ways for a certificate to outlive or lose its evidence."""

from dataclasses import replace

import numpy as np
import pytest

from evolution.storing import open_problem
from forven_actors import ForvenError, HiveConfig, HiveController, backtest
from forven_actors.campaigns.summing_up import with_report
from forven_actors.operations.results import ResearchResult
from forven_core.config import Costs, GauntletConfig, Scope
from forven_core.markets.bars import Bars, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.joins import higher_bars
from forven_core.strategies.language import parse
from forven_core.strategies.resolving import register
from gauntlet.finalist import Selection
from gauntlet.judge import Case

HEDGED = 'hedge = "OTHER"\nhedge_ratio = 50\nlong_entry = close > open\nmax_bars = 5'


@pytest.fixture
def hive():
    with HiveController() as hive:
        yield hive


@pytest.fixture(scope="module")
def other(edge):
    """An unrelated market on the same stamps."""
    market = noise_market("OTHER", 11, years=6)
    return replace(market, bars=replace(market.bars, timestamp=edge[0].bars.timestamp))


def part(market, rows):
    return replace(market, bars=market.bars[rows])


def test_a_hedge_stays_behind_its_own_seal_and_a_look_at_it_counts(hive, edge, other):
    hive.add_market("EDGE", edge[0])
    seal = hive.add_market("OTHER", part(other, slice(40_000))).sealed_from
    assert backtest(HEDGED, market="EDGE", store=hive.store).result.timestamp[-1] == seal - 3600
    assert open_problem(hive.store, ["EDGE"], hive.config, Scope(hedge="OTHER"))[0].last_bar == seal - 3600
    assert hive.store.markets.info("OTHER").seal_fixed

    backtest("long_entry = True", market="OTHER", unseal=True, store=hive.store)
    assert backtest(HEDGED, market="EDGE", unseal=True, store=hive.store).look == 2
    assert [each.looks for each in hive.store.markets.list()] == [1, 2]


def test_a_hedges_open_bars_are_not_sealed_evidence(hive, edge, other):
    hive.add_market("EDGE", edge[0])
    hive.add_market("OTHER", other)
    hive.store.markets.reseal("OTHER", int(other.bars.timestamp[-24 * 200]))
    judged = hive.gauntlet(HEDGED, ["EDGE"])
    assert (judged.verdict, judged.reason[:24]) == ("inconclusive", "Only 200 days are sealed")


def test_bad_prices_in_a_hedge_are_a_hold(hive, edge, other):
    leap = np.where(np.arange(len(other.bars)) % 100 == 50, 2.0, 1.0)
    bars = replace(other.bars, close=other.bars.close * leap, high=other.bars.high * leap)
    hive.add_market("EDGE", edge[0])
    hive.add_market("OTHER", replace(other, bars=bars))
    judged = hive.gauntlet(HEDGED, ["EDGE"])
    assert (judged.verdict, "of OTHER's open bars" in judged.reason) == ("inconclusive", True)


def test_an_impossible_hedge_is_refused_before_the_seal_is_fixed(hive, edge, other):
    hive.add_market("EDGE", edge[0])
    hive.add_market("DAILY", replace(other, bars=higher_bars(other, 86_400), bar_seconds=86_400))
    hive.store.series.add("SERIES", Series(other.bars.timestamp, other.bars.timestamp, other.bars.close))
    for hedge, cause in (("DAILY", "do not open together"), ("SERIES", "cannot be traded")):
        with pytest.raises(ForvenError, match=cause):
            hive.research(["EDGE"], scope=Scope(hedge=hedge))
    assert not any(each.seal_fixed for each in hive.store.markets.list())


def test_a_market_that_a_stored_rule_reads_cannot_be_swapped(hive, edge, other):
    hive.add_market("EDGE", edge[0])
    hive.add_market("OTHER", other)
    hive.gauntlet('long_entry = roc(other("OTHER"), 1) > 0\nmax_bars = 1', ["EDGE"])
    with pytest.raises(ForvenError, match="cannot be removed"):
        hive.store.markets.remove("OTHER")


def test_a_pair_quoted_the_other_way_up_shares_the_ledger(hive, other):
    bars = other.bars
    upturned = Bars(bars.timestamp, 1 / bars.open, 1 / bars.low, 1 / bars.high, 1 / bars.close, bars.volume)
    hive.add_market("OTHER", other)
    assert hive.add_market("UPTURNED", replace(other, bars=upturned)).shares_ledger_with == ["OTHER"]


def test_moving_the_seal_after_a_peek_costs_another_look(hive, edge):
    seal = hive.add_market("EDGE", edge[0]).sealed_from
    backtest(edge[1], market="EDGE", unseal=True, store=hive.store)
    hive.store.markets.reseal("EDGE", seal + 100 * 86_400)
    assert hive.gauntlet(edge[1], ["EDGE"]).look == 2


def test_each_fresh_count_of_looks_is_another_chance_of_a_false_certificate(hive, other):
    for rows in (10_000, 20_000):
        hive.add_market("OTHER", part(other, slice(rows)))
        hive.store.markets.reseal("OTHER")
        for size in (1, 2):
            backtest(f"long_entry = True\nsize = {size}", market="OTHER", unseal=True, store=hive.store)
    assert (hive.store.looks.total(), hive.store.looks.chances()) == (4, 2)


@pytest.fixture
def certified(hive, edge):
    """A rule certified before the market's last bars arrived."""
    hive.add_market("EDGE", part(edge[0], slice(-2000)))
    judged = hive.gauntlet(edge[1], ["EDGE"])
    assert judged.verdict == "certified"
    return judged


def test_a_campaign_that_takes_no_look_leaves_a_certificate_alone(hive, edge, certified):
    hive.add_market("EDGE", edge[0])
    passed = [check for check in certified.checks if not check.sealed]
    assert Case(hive.store, certified.id, GauntletConfig()).close(passed).verdict == "inconclusive"
    faulty = [passed[0].model_copy(update={"passed": False})]
    assert Case(hive.store, certified.id, GauntletConfig()).close(faulty).verdict == "rejected"
    assert hive.store.evidence.certificate_fault(certified.id) is None


def test_cases_share_bars_only_where_they_read_the_same_ones_at_the_same_costs(hive, edge, other):
    hive.add_market("EDGE", edge[0])
    hive.add_market("OTHER", part(other, slice(40_000)))
    rules = [("long_entry = True", Costs()), ("short_entry = True", Costs()), (HEDGED, Costs())]
    rules.append(("long_entry = True", Costs(fee_bps=1)))
    ids = [register(hive.store, parse(text), ["EDGE"], costs, None).id for text, costs in rules]
    first = Case(hive.store, ids[0], GauntletConfig())
    shared = [first.beside(each).subject.history for each in ids]
    assert [each is first.subject.history for each in shared] == [True, True, False, False]
    assert [each.until for each in shared] == [
        Case(hive.store, each, GauntletConfig()).subject.history.until for each in ids
    ]


def test_a_look_cut_short_is_finished_after_new_bars_without_a_second(hive, edge, monkeypatch):
    hive.add_market("EDGE", part(edge[0], slice(-2000)))
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr("gauntlet.judge.run_gates", lambda holdout: 1 / 0)
        hive.gauntlet(edge[1], ["EDGE"])
    hive.add_market("EDGE", edge[0])
    judged = hive.gauntlet(edge[1], ["EDGE"])
    assert (judged.verdict, hive.store.looks.total()) == ("certified", 1)
    assert hive.gauntlet(judged.id).look == 2


def test_promotion_sees_the_verdict_that_was_last_given(hive, certified):
    with HiveController(HiveConfig(gauntlet={"capital": 1e12})) as rich:
        assert rich.gauntlet(certified.id).verdict == "rejected"
    assert hive.store.evidence.certificate_fault(certified.id)
    assert hive.gauntlet(certified.id) == certified
    assert hive.store.evidence.certificate_fault(certified.id) is None


def test_an_archived_rule_is_not_certified_on_stale_evidence(hive, edge, certified):
    hive.store.strategies.move(certified.id, "archived", "Its edge died.")
    hive.add_market("EDGE", edge[0])
    assert hive.gauntlet(certified.id).look == 2


def test_a_report_draws_no_bar_that_the_look_did_not_see(hive, edge, certified, monkeypatch):
    drawn = {}
    monkeypatch.setattr(
        "forven_actors.report.page.write_page", lambda *_, result, backtests: drawn.update(backtests)
    )
    hive.add_market("EDGE", edge[0])
    with_report(
        hive.store, ResearchResult.model_construct(markets=["EDGE"], costs=Costs(), candidates=[certified])
    )
    assert drawn[certified.id].timestamp[-1] == edge[0].bars.timestamp[-2001]


def test_a_finalist_that_copies_a_judged_rule_gets_its_verdict_every_time(hive, edge, certified):
    copy = hive.gauntlet(edge[1] + "size = 0.9", ["EDGE"])
    selection = Selection(hive.store, GauntletConfig())
    twin, evidence = selection._look(Case(hive.store, copy.id, GauntletConfig()), [], None)
    assert (twin.stored.id, evidence.verdict, hive.store.looks.total()) == (certified.id, "certified", 1)


def test_a_market_that_anothers_seal_leaves_no_bars_is_told_to_reseal(hive, other):
    hive.add_market("OTHER", other)
    young = hive.add_market("YOUNG", part(other, slice(40_000, None)))
    result = hive.research(["YOUNG"], report=False)
    assert (result.verdict, young.reseal_command in result.reason) == ("inconclusive", True)


def test_a_rule_that_failed_on_a_few_open_weeks_is_judged_again_after_a_reseal(hive, edge):
    hive.add_market("OLD", part(edge[0], slice(1000)))
    hive.store.markets.fix_seal(["OLD"])
    hive.add_market("EDGE", edge[0])
    assert "too few" in hive.gauntlet(edge[1], ["EDGE"]).reason
    hive.store.markets.reseal("EDGE")
    assert hive.gauntlet(edge[1], ["EDGE"]).verdict == "certified"
