"""`forven export`: the same figures as a backtest, the same seal, and no file lost."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from forven_actors import HiveController
from forven_actors.operations.backtesting import iso_times
from forven_actors.operations.exporting import FILES, Export
from forven_core.clock import iso
from forven_core.config import Costs
from forven_core.errors import WorkspaceError
from forven_core.markets.generated import noise_market, planted_market, planted_rule

RULE = '"""Été: dips revert."""\r\nlong_entry = zscore(close, 24) < -1  # a comment\r\nmax_bars = 12\r\n'
ODD = '0700;=1+1"],['


@pytest.fixture(scope="module")
def markets():
    whole = [noise_market(name, seed, years=3) for seed, name in enumerate(["X", ODD])]
    return [replace(market, bars=market.bars[:3000]) for market in whole]


@pytest.fixture
def hive(markets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with HiveController() as hive:
        for market in markets:
            hive.add_market(market.name, market)
        yield hive


@pytest.fixture
def stored(hive, document):
    return document("gauntlet", RULE, "--market", "X", "--fee-bps", 1)["id"]


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize("flags", [(), ("--unseal",)])
def test_every_file_agrees_with_the_backtest(hive, document, stored, flags):
    printed = document("export", stored, "--to", "out", *flags)
    assert hive.store.looks.total() == len(flags)
    expected = document("backtest", stored, *flags)
    assert hive.store.looks.total() == len(flags)

    assert printed.pop("files") == [str(Path("out", name).absolute()) for name in FILES]
    assert printed == json.loads(Path("out/export.json").read_bytes())
    (run,) = printed["backtests"]
    curve = run.pop("equity")
    assert run | {"report": None} == expected
    assert rows("out/trades.csv") == [{"market": "X"} | trade for trade in expected["trades"]] != []
    marks = rows("out/equity.csv")
    assert {name: [mark[name] for mark in marks] for name in curve} == curve
    assert (len(marks), marks[0]["time"], marks[-1]["time"]) == tuple(
        map(expected.get, ("bars", "from", "to"))
    )
    assert marks[-1]["equity"] - 1 == expected["total_return"]
    assert (marks[-1]["time"] >= expected["sealed_from"]) == bool(flags)


def test_the_rule_reads_back_as_the_same_version(forven, document, stored):
    assert "Stopped at the seal" in forven("export", stored).out
    assert document("gauntlet", f"forven-{stored}/rule.txt", "--market", "X", "--fee-bps", 1)["id"] == stored


def test_several_markets_are_one_look_and_their_names_stay_text(hive, forven):
    both = hive.gauntlet(RULE, ["X", ODD]).id
    found = hive.export(both, unseal=True)
    assert (found.run.look, hive.store.looks.total()) == (1, 1)
    found.save("both")
    assert {row["market"] for row in rows("both/equity.csv")} == {f"'{ODD}, X"}
    assert '\n"\'0700;=1+1""],[",' in Path("both/trades.csv").read_text()
    assert found.trades.market.value_counts().to_dict() == {
        name: len(hive.backtest(both, name, unseal=True).trades) for name in ("X", ODD)
    }
    assert hive.export(both, market="X").equity.loc["X"].equals(hive.backtest(RULE, "X").equity)
    assert "does not trade 'Y'" in forven("export", both, "--market", "Y").err


def test_a_judged_strategy_is_exported_on_the_look_that_judged_it(hive):
    hive.add_market("EDGE", planted_market("EDGE", 3, family="reversal", sharpe=4, years=3))
    judged = hive.gauntlet(planted_rule("reversal", 3), ["EDGE"])
    assert (judged.look, hive.export(judged.id, unseal=True).runs[0].look, hive.store.looks.total()) == (
        1,
        1,
        1,
    )


def test_one_market_of_a_strategy_that_has_had_its_look_costs_no_other(hive):
    both = hive.gauntlet(RULE, ["X", ODD]).id
    whole, stored = hive.export(both, unseal=True), hive.store.strategies.count()
    alone = hive.export(both, market="X", unseal=True).trades
    assert alone.exit_time.tolist() == whole.trades.query("market == 'X'").exit_time.tolist()
    assert (hive.store.looks.total(), hive.store.strategies.count()) == (1, stored)

    assert hive.backtest(both, "X", costs=Costs(fee_bps=0), unseal=True).look == 2
    longer = noise_market("X", 0, years=3)
    hive.add_market("X", replace(longer, bars=longer.bars[:3100]))
    assert hive.export(both, market="X", unseal=True).runs[0].look == 3


def test_several_markets_all_stop_at_the_seal_that_their_strategy_is_judged_from(hive):
    longer = noise_market("LONG", 5, years=3)
    late = hive.add_market("LONG", replace(longer, bars=longer.bars[:4000])).sealed_from
    seal = hive.store.markets.fix_seal(["X"])
    both = hive.gauntlet(RULE, ["X", "LONG"]).id
    assert seal < late
    found = hive.export(both)
    assert (found.run.result.timestamp[-1] + 3600, found.run.sealed_from) == (seal, seal)
    alone = [hive.backtest(both, "LONG"), *hive.export(both, market="LONG").runs]
    assert [(run.result.timestamp[-1] + 3600, run.sealed_from) for run in alone] == [(seal, seal)] * 2
    assert (hive.backtest(RULE, "LONG").sealed_from, hive.store.looks.total()) == (late, 0)
    assert hive.export(both, unseal=True).run.sealed_from == seal
    assert hive.backtest(both, "LONG", unseal=True).sealed_from == seal


def test_a_look_that_cannot_be_stored_leaves_no_strategy(hive, monkeypatch):
    def full(*_):
        raise WorkspaceError("The disk is full.")

    monkeypatch.setattr(hive.store.looks, "take", full)
    with pytest.raises(WorkspaceError):
        hive.backtest(RULE, "X", unseal=True)
    assert hive.strategies() == []


def test_a_file_is_replaced_only_when_forced_and_a_refusal_costs_no_look(hive, forven, stored):
    Path("out").mkdir()
    Path("out/trades.csv").write_text("mine")
    for folder, cause in (("out", "--force"), ("out/trades.csv/deeper", "not a folder")):
        refused = forven("export", stored, "--to", folder, "--unseal")
        assert (refused.code, cause in refused.err, hive.store.looks.total()) == (1, True, 0)
    assert [(each.name, each.read_text()) for each in Path("out").iterdir()] == [("trades.csv", "mine")]
    assert forven("export", stored, "--to", "out", "--force").code == 0
    assert rows("out/trades.csv")


def test_a_failed_export_leaves_the_old_files(hive, stored, monkeypatch):
    before = {path: path.read_bytes() for path in hive.export(stored).save("out")}
    monkeypatch.setattr(Export, "file", lambda self, name: b"new" if name == "rule.txt" else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hive.export(stored).save("out", force=True)
    assert {path.absolute(): path.read_bytes() for path in Path("out").iterdir()} == before


def test_times_are_written_as_numpy_writes_them():
    stamps = np.random.default_rng(0).integers(-(10**9), 4 * 10**9, 200)
    assert iso_times(stamps) == np.datetime_as_string(stamps.astype("datetime64[s]"), timezone="UTC").tolist()
    assert (iso_times([0]), iso_times([])) == ([iso(0)], [])
