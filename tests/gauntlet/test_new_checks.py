"""What becomes of stored strategies when a release changes the checks."""

import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from forven_actors import HiveConfig, HiveController, backtest
from forven_core.config import Preset
from forven_core.promotion.standing import why
from gauntlet.presets import PRESETS

FORMAT_1 = Path(__file__).parents[1] / "store" / "workspaces" / "format-1.zip"


@pytest.fixture
def hive(edge):
    with HiveController() as hive:
        hive.add_market("EDGE", edge[0].before(int(edge[0].bars.timestamp[-2000])))
        yield hive


@pytest.fixture
def older_checks(monkeypatch):
    @contextmanager
    def use(**thresholds):
        with monkeypatch.context() as patch:
            patch.setattr("forven_core.store.certificates.CHECKS_VERSION", "0")
            patch.setitem(PRESETS, Preset.DEFAULT, replace(PRESETS[Preset.DEFAULT], **thresholds))
            yield

    return use


def deflated(candidate):
    return next(each for each in candidate.checks if each.name == "deflated_sharpe")


@pytest.mark.parametrize("since", ["nothing", "new bars", "a reseal"])
def test_it_is_judged_again_on_the_same_bars_at_the_same_count_of_looks(since, hive, edge, older_checks):
    backtest(edge[1] + "size = 0.5", market="EDGE", unseal=True, store=hive.store)
    with older_checks():
        old = hive.gauntlet(edge[1], ["EDGE"])
    assert hive.gauntlet(edge[1] + "size = 0.9", ["EDGE"]).look == 3
    if since != "nothing":
        hive.add_market("EDGE", edge[0])
    if since == "a reseal":
        hive.store.markets.reseal("EDGE")
    assert hive.store.evidence.certificate_fault(old.id)

    new = hive.gauntlet(old.id)
    assert (new.id, new.verdict, new.look, hive.store.looks.total()) == (old.id, "certified", 2, 3)
    assert deflated(new) == deflated(old)
    assert hive.store.evidence.certificate_fault(old.id) is None
    assert len(hive.store.evidence.history(old.id)) == 2
    if since == "nothing":
        assert (hive.gauntlet(old.id), len(hive.store.evidence.history(old.id))) == (new, 2)
    if since == "new bars":
        assert hive.gauntlet(old.id).look == 4


@pytest.mark.parametrize(("by_a_person", "stage"), [(False, "gauntlet"), (True, "archived")])
def test_one_that_older_checks_archived_comes_back_if_it_now_passes(
    by_a_person, stage, hive, edge, older_checks
):
    with older_checks(**{} if by_a_person else {"max_p_value": 0}):
        old = hive.gauntlet(edge[1], ["EDGE"])
        if by_a_person:
            hive.store.strategies.move(old.id, "archived", "Not wanted.")
        assert hive.store.strategies.get(old.id).stage == "archived"
    assert (hive.gauntlet(old.id).verdict, hive.store.looks.total()) == ("certified", 1)
    assert hive.store.strategies.get(old.id).stage == stage


def test_an_archived_one_is_judged_once_for_each_version(hive, older_checks):
    with older_checks():
        old = hive.gauntlet("long_entry = close > open\nmax_bars = 1", ["EDGE"])
    for _ in range(2):
        assert hive.gauntlet(old.id).verdict == "rejected"
        assert len(hive.store.evidence.history(old.id)) == 2


def test_a_live_strategy_from_format_1_only_reduces_until_it_is_certified_again(forven_home):
    with zipfile.ZipFile(FORMAT_1) as archive:
        archive.extractall(forven_home)
    with HiveController() as hive:
        store = hive.store
        (live,) = store.strategies.list("live_graduated")
        assert "needs a verdict from engine" in store.evidence.reduce_only(live.id)
        assert why(store, live.id, HiveConfig()).next_command == f"forven gauntlet {live.id}"
        store.evidence.alert_reduce_only()

        judged = hive.gauntlet(live.id)
        assert (judged.id, judged.verdict, store.looks.total()) == (live.id, "inconclusive", 1)
        assert [each.verdict for each in store.evidence.history(live.id)] == ["certified", "inconclusive"]
        assert store.strategies.get(live.id).stage == "live_graduated"
        failed, outdated = store.events.list(kind="floor.reduce_only", subject=live.id)
        assert "latest verdict is inconclusive" in failed.message
        assert "needs a verdict from engine" in outdated.message
