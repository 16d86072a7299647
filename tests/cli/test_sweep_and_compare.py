"""Sweeps and comparisons agree with single backtests, and keep to the seal."""

import dataclasses
import html
import json
import re

import numpy as np
import pytest

from forven_actors import Costs, ForvenError, HiveController
from forven_core.markets.generated import noise_market
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets

CROSS = "fast = 10\nslow = 50\nlong_entry = sma(close, fast) > sma(close, slow)\nlong_exit = not long_entry\n"
STOPPED = f"{CROSS}take_profit = 0.5 * atr(14)\n"
WEIGHTS = "fast = 10\nslow = 50\nweight = sign(sma(close, fast) - sma(close, slow)) / members()\n"
DIPS = "long_entry = zscore(close, 24) < -1\nlong_exit = zscore(close, 24) > 0\n"
GRID = {"fast": [5, 10], "slow": [40, 80, 120]}


@pytest.fixture
def hive():
    with HiveController() as opened:
        for seed, name in enumerate("AB"):
            market = noise_market(name, seed, years=1)
            bars = dataclasses.replace(market.bars, high=market.bars.high * 1.005)  # which flatters a target
            opened.add_market(name, dataclasses.replace(market, bars=bars))
        yield opened


@pytest.mark.parametrize(
    ("rule", "markets"),
    [(CROSS, "A"), (STOPPED, "A"), (WEIGHTS, "A"), (WEIGHTS, ["A", "B"]), (CROSS, ["A", "B"])],
)
def test_each_setting_has_the_figures_of_its_backtest(hive, rule, markets):
    first = hive.markets()[0].first.timestamp
    start = str(np.datetime64(first + 40 * 86400, "s"))[:10]
    swept = hive.sweep(rule, markets, grid=GRID, start=start)
    assert len(swept.settings) == 6
    for each in swept.settings:
        expected = hive.backtest(rule, markets, parameters=each.parameters, start=start).result.figures
        expected |= {"trades": None} if rule == WEIGHTS else {}
        assert each.model_dump(include=set(expected)) == pytest.approx(expected, abs=1e-9)
    merits = [each.pessimistic_skill_sharpe for each in swept.settings]
    assert merits == sorted(merits, reverse=True)
    best = parse(swept.best.source)
    history = History(open_markets(hive.store, [*markets], best), Costs(), swept.best.first_time)
    assert merits[0] == pytest.approx(history.run(best).skill_sharpe)
    assert (merits == pytest.approx([each.skill_sharpe for each in swept.settings])) == (rule != STOPPED)
    assert swept.best.sharpe == pytest.approx(swept.settings[0].sharpe)
    assert swept.deflated_sharpe < 0.95 and 1 <= swept.effective_trials <= 6
    assert hive.store.looks.total() == 0


def test_a_sweep_finds_a_planted_hour(hive):
    market = noise_market("H", 5, years=2)
    bars = market.bars
    growth = np.cumprod(np.where(bars.timestamp // 3600 % 24 == 9, 1.004, 1.004 ** (-1 / 23)))
    opening = np.append(1, growth[:-1])
    close, open = bars.close * growth, bars.open * opening
    planted = dataclasses.replace(
        bars, open=open, close=close, high=np.maximum(open, close), low=np.minimum(open, close)
    )
    hive.add_market("H", dataclasses.replace(market, bars=planted))
    swept = hive.sweep("at = 0\nlong_entry = hour == at\nmax_bars = 1\n", "H", grid={"at": range(24)})
    assert swept.settings[0].parameters == {"at": 8}
    assert swept.deflated_sharpe > 0.99 and swept.pbo < 0.05 and swept.effective_trials > 15
    around = [each.skill_sharpe for each in swept.settings if each.parameters["at"] in (7, 9)]
    assert swept.neighbours_skill_sharpe == pytest.approx(np.mean(around))


def test_unsealing_a_sweep_shows_only_its_best_and_costs_one_look(hive):
    shut, opened = (hive.sweep(CROSS, "A", grid=GRID, unseal=each) for each in (False, True))
    assert opened.model_dump(exclude={"sealed"}) == shut.model_dump(exclude={"sealed"})
    assert shut.best.last_time < shut.best.sealed_from == opened.sealed.first_time
    assert (shut.sealed, opened.sealed.look) == (None, 1)
    assert hive.backtest(CROSS, "A", parameters=opened.settings[0].parameters, unseal=True).look == 1
    with pytest.raises(ForvenError, match=r"are sealed\. Give an earlier --from\.$"):
        hive.sweep(CROSS, "A", grid=GRID, unseal=True, start=str(np.datetime64(shut.best.sealed_from, "s")))
    assert hive.store.looks.total() == 1


def test_a_span_that_ends_on_open_bars_costs_no_look(hive):
    end = str(np.datetime64(hive.markets()[0].sealed_from, "s"))
    assert hive.backtest(CROSS, "A", unseal=True, end=end).look is None
    assert hive.sweep(CROSS, "A", grid=GRID, unseal=True, end=end).sealed is None
    assert hive.store.looks.total() == 0


def test_a_comparison_correlates_daily_returns_and_pays_a_look_for_each(hive):
    compared = hive.compare({"cross": CROSS, "dips": DIPS, "idle": "long_entry = close < 0\n"}, "A")
    runs = [hive.backtest(each, "A").result for each in (CROSS, DIPS)]
    assert [each.sharpe for each in compared.strategies[:2]] == [each.sharpe for each in runs]
    assert compared.correlations[0][1] == pytest.approx(compared.returns.corr().loc["cross", "dips"])
    assert compared.returns["dips"].tolist() == runs[1].daily_returns.tolist()
    assert compared.correlations[2] == [None, None, 1]
    with pytest.raises(ForvenError, match=r"^rule 2: .*ETH"):
        hive.compare([CROSS, 'long_entry = other("ETH") > 0\n'], "A", unseal=True)
    assert hive.store.looks.total() == 0
    assert [each.look for each in hive.compare([CROSS, DIPS], "A", unseal=True).strategies] == [1, 2]
    assert "Correlations" in repr(compared) and "dips" in compared._repr_html_()
    assert len(compared.plot().data) == 3


def test_the_commands_and_the_heat_map(hive, forven, document, tmp_path):
    swept = document(
        "sweep", CROSS, "--market", "A", "--set", "fast=5:15:5", "--set", "slow=80,40", "--report"
    )
    assert swept["grid"] == {"fast": [5, 10, 15], "slow": [40, 80]}
    page = (hive.store.home / "reports" / "sweep-0001.html").read_text()
    (heat,) = json.loads(html.unescape(re.search("data-figure='(.*?)'", page)[1]))["data"]
    for each in swept["settings"]:
        x, y = (
            heat[axis].index(f"{each['parameters'][name]:g}") for axis, name in zip("xy", GRID, strict=True)
        )
        assert heat["z"][y][x] == round(each["skill_sharpe"], 2)
    assert "no more than luck" in forven("sweep", CROSS, "--market", "A", "--set", "fast=5,6").out
    assert "No setting made a trade" in forven("sweep", CROSS, "--market", "A", "--set", "slow=10").out

    (tmp_path / "<b>dips.txt").write_text(DIPS)
    compared = document("compare", CROSS, tmp_path / "<b>dips.txt", "--market", "A", "--report")
    assert [each["name"] for each in compared["strategies"]] == ["rule 1", "<b>dips.txt"]
    assert "<b>dips" not in (hive.store.home / "reports" / "compare-0001.html").read_text()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["fats=1,2"], "Did you mean 'fast'?"),
        (["fast=0:3"], "With fast = 0: line 3"),
        (["fast=9:3"], "FIRST:LAST:STEP"),
        (["fast=1:9:0"], "FIRST:LAST:STEP"),
        (["fast=1:1e99"], "at most 10,000"),
        (["fast=1:200", "slow=1:200"], "40,000 settings"),
        (["fast=nan"], "finite"),
        (["fast"], "NAME=VALUE"),
        (["fast=1", "fast=2"], "twice"),
    ],
)
def test_a_bad_grid_is_refused(hive, forven, values, cause):
    result = forven("sweep", CROSS, "--market", "A", *(f"--set={each}" for each in values))
    assert result.code == 1 and cause in result.err
