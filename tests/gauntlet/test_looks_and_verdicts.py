"""What the gauntlet spends, stores and refuses, through the call that users make."""

import re
from dataclasses import replace

import numpy as np
import pytest

from forven_actors import Costs, ForvenError, HiveConfig, HiveController, backtest
from forven_actors.campaigns import candidates
from forven_core.evidence import first_fault
from forven_core.markets.bars import Series
from forven_core.markets.generated import planted_market, planted_rule
from forven_core.markets.instrument import Instrument
from forven_core.strategies.language import parse
from forven_core.strategies.resolving import register
from gauntlet.judge import Case


@pytest.fixture
def hive(edge):
    with HiveController() as hive:
        hive.add_market("EDGE", edge[0])
        yield hive


def looks(hive):
    return hive.store.looks.count(["EDGE"])


def check(candidate, name):
    return next(each for each in candidate.checks if each.name == name)


def test_a_verdict_takes_one_look_and_asking_again_takes_none(hive, edge):
    first = hive.gauntlet(edge[1], ["EDGE"])
    assert (first.verdict, first.look, looks(hive)) == ("certified", 1, 1)
    assert hive.gauntlet(first.id) == first
    assert looks(hive) == 1
    assert hive.store.strategies.get(first.id).stage == "gauntlet"


def test_the_look_is_written_before_anything_is_computed(hive, edge, monkeypatch):
    monkeypatch.setattr("gauntlet.judge.run_gates", lambda holdout: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hive.gauntlet(edge[1], ["EDGE"])
    assert looks(hive) == 1


def test_failing_on_open_bars_costs_no_look(hive, edge):
    terminal = hive.gauntlet("long_entry = close > open\nmax_bars = 1", ["EDGE"])
    unexplained = hive.gauntlet(edge[1].split('"""')[2], ["EDGE"])
    assert (terminal.verdict, unexplained.verdict, looks(hive)) == ("rejected", "rejected", 0)
    assert [hive.store.strategies.get(each.id).stage for each in (terminal, unexplained)] == [
        "archived",
        "gauntlet",
    ]


def test_a_perpetual_is_not_judged_where_its_funding_is_missing(edge):
    times = edge[0].bars.timestamp[::8]
    for name, known, expected in (
        ("PART", times[:6000], ("inconclusive", None)),
        ("WHOLE", times, ("certified", 1)),
    ):
        funding = Series(known, known, np.full(len(known), 1e-5))
        with HiveController() as hive:
            hive.add_market(name, replace(edge[0], instrument=Instrument.PERPETUAL, funding=funding))
            judged = hive.gauntlet(edge[1], [name])
        assert (judged.verdict, judged.look) == expected
        assert ("has no funding" in judged.reason) == (name == "PART")


def test_a_rule_picked_from_several_peeks_is_deflated_by_them_all(hive, edge):
    for size in ("", "size = 0.5", "size = 0.25"):
        backtest(edge[1] + size, market="EDGE", unseal=True, store=hive.store)
    judged = hive.gauntlet(edge[1], ["EDGE"])
    assert (check(judged, "deflated_sharpe").metrics["looks"], looks(hive)) == (3, 3)


def test_a_copy_of_a_judged_rule_gets_no_second_look(hive, edge):
    first = hive.gauntlet(edge[1], ["EDGE"])
    copy = hive.gauntlet(edge[1] + "size = 0.9", ["EDGE"])
    assert (copy.verdict, looks(hive)) == ("rejected", 1)
    assert first.id in copy.reason


def test_another_preset_reuses_the_look(hive, edge):
    hive.gauntlet(edge[1], ["EDGE"])
    with HiveController(HiveConfig(gauntlet={"preset": "relaxed"})) as relaxed:
        assert check(relaxed.gauntlet(edge[1], ["EDGE"]), "monte_carlo").threshold == 0.15
    assert looks(hive) == 1


def test_new_bars_make_evidence_stale_and_cost_a_new_look(edge):
    with HiveController() as hive:
        hive.add_market("EDGE", edge[0].before(int(edge[0].bars.timestamp[-2000])))
        first = hive.gauntlet(edge[1], ["EDGE"])
        hive.add_market("EDGE", edge[0])
        second = hive.gauntlet(first.id)
    assert (first.look, second.look) == (1, 2)
    assert check(second, "deflated_sharpe").metrics["days"] > check(first, "deflated_sharpe").metrics["days"]


def test_bars_that_an_ancestor_saw_are_not_sealed_for_it(hive, edge):
    rule, seen = parse(edge[1]), int(edge[0].bars.timestamp[-24 * 200])
    parent = hive.store.strategies.add(
        rule.source, rule.version, ["EDGE"], Costs(), origin="user", seen_until=seen
    )
    judged = hive.gauntlet(parent.id, tune=True)
    assert (judged.verdict, looks(hive)) == ("inconclusive", 0)
    assert "166 more days" in judged.reason


def test_a_short_history_is_inconclusive_whatever_the_rule(hive, edge):
    hive.add_market("SHORT", planted_market("SHORT", 9, family="reversal", sharpe=3, years=2))
    for rule in (edge[1], "long_entry = close > open\nmax_bars = 1"):
        judged = hive.gauntlet(rule, ["SHORT"])
        assert judged.verdict == "inconclusive"
        assert "more days of bars" in judged.reason
    assert hive.store.looks.total() == 0


def test_the_wait_that_a_short_history_is_told_of_is_long_enough(hive):
    whole = planted_market("SHORT", 9, family="reversal", sharpe=3, years=3)
    rule, end = planted_rule("reversal", 9), int(whole.bars.timestamp[24 * 800])
    hive.add_market("SHORT", whole.before(end))
    days = int(re.search(r"(\d+) more days", hive.gauntlet(rule, ["SHORT"]).reason)[1])
    hive.add_market("SHORT", whole.before(end + (days - 3) * 86_400))
    assert "more days" in hive.gauntlet(rule, ["SHORT"]).reason
    hive.add_market("SHORT", whole.before(end + (days + 1) * 86_400))
    assert "more days" not in hive.gauntlet(rule, ["SHORT"]).reason


def test_a_rule_with_no_trades_is_told_so_and_not_to_wait(hive):
    hive.add_market("SHORT", planted_market("SHORT", 9, family="reversal", sharpe=3, years=2))
    judged = hive.gauntlet("long_entry = close < 0", ["SHORT"])
    assert (judged.verdict, "more days" in judged.reason) == ("rejected", False)
    assert judged.reason.startswith("The enough_trades check failed. It made 0 trades")


@pytest.mark.parametrize(
    ("origin", "extra", "unseen"),
    [
        ("evolution", "", True),
        ("user", "", False),
        ("model", "", False),
        ("evolution", "size = series('S')", False),
    ],
)
def test_only_a_bred_rule_with_no_series_has_never_seen_the_sealed_bars(origin, extra, unseen, hive, edge):
    times, rule = edge[0].bars.timestamp, parse(edge[1] + extra)
    hive.store.series.add("S", Series(times, times, np.ones(len(times))))
    stored = hive.store.strategies.add(
        rule.source, rule.version, ["EDGE"], Costs(), origin=origin, seen_until=None
    )
    judged = hive.gauntlet(stored.id, tune=True)
    assert (judged.verdict, "never seen" in judged.reason) == ("certified", unseen)


def test_tuning_makes_a_new_version_with_a_lineage(hive, edge):
    off = parse(edge[1]).with_parameters({"threshold": 1.7})
    tuned = hive.store.strategies.get(hive.gauntlet(off.source, ["EDGE"], tune=True).id)
    assert hive.store.strategies.get(tuned.parent_id).version == off.version
    assert tuned.seen_until < hive.store.markets.info("EDGE").sealed_from
    alone = hive.backtest(tuned.id).result
    assert tuned.metrics["skill_sharpe"] == pytest.approx(alone.skill_sharpe)
    assert tuned.metrics["trades"] == len(alone.trades)


def test_a_verdict_is_given_with_its_figures_though_its_rule_has_not_been_run(hive):
    """As when a campaign's finalist stands aside for one that was judged before."""
    judged = hive.gauntlet("long_entry = close > higher('1d', sma(close, 3))\nmax_bars = 5", ["EDGE"])
    case = Case(hive.store, judged.id, HiveConfig().gauntlet)
    assert candidates.candidate(case, hive.store.evidence.latest(judged.id)) == judged


def test_a_rule_that_cannot_run_is_not_stored(hive):
    with pytest.raises(ForvenError, match="funding"):
        hive.gauntlet("long_entry = funding < 0", ["EDGE"])
    assert hive.store.strategies.count() == 0


def test_a_remark_on_a_check_stays_out_of_the_verdicts_reason(hive):
    record = register(hive.store, parse("long_entry = close > open\nmax_bars = 5"), ["EDGE"], Costs(), None)
    evidence = Case(hive.store, record.id, hive.config.gauntlet).judge(
        [], lambda each: each.model_copy(update={"reason": f"{each.reason} By the way."})
    )
    assert evidence.verdict == "rejected"
    remarked = first_fault(evidence.checks)
    assert f"{evidence.reason} By the way." == f"The {remarked.name} check failed. {remarked.reason}"
