"""Outside results: each statistic against a peer or a plain twin, and files as people save them."""

import json
import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch.bootstrap import StationaryBootstrap
from scipy import stats
from typer.testing import CliRunner

from forven_actors import ForvenError, assess
from forven_actors.cli.main import app
from gauntlet.statistics import Sample, minimum_track_record
from gauntlet.variants import effective_trials, select_best, textbook_pbo

DATES = pd.date_range("2018-01-01", periods=1000, name="date")


def noise(columns, seed=0, shared=0.0, rows=1000):
    rng = np.random.default_rng(seed)
    own, common = rng.normal(size=(rows, columns)), rng.normal(size=(rows, 1))
    return 0.01 * (math.sqrt(1 - shared) * own + math.sqrt(shared) * common)


def variants():
    frame = pd.DataFrame(noise(4, shared=0.5), DATES, list("abcd")).round(6)
    frame["c"] += 0.002
    frame.iloc[:300, 1] = np.nan
    return frame


def test_the_minimum_track_record_of_bailey_and_lopez_de_prado():
    root = math.sqrt(250)
    assert minimum_track_record(Sample(2 / root, 0), 1 / root) / 250 == pytest.approx(2.731188, abs=1e-6)


@pytest.mark.parametrize("distinct", [1, 3, 10])
def test_copies_count_as_one_trial(distinct):
    assert effective_trials(np.repeat(noise(distinct).T, 20, axis=0)) == distinct


@pytest.mark.parametrize("shared", [0.5, 0.9])
def test_the_effective_trials_are_as_lucky_as_the_correlated_ones(shared):
    def none_lucky(level):  # Given the common factor, they are independent.
        return stats.norm.expect(
            lambda f: stats.norm.cdf((level - shared**0.5 * f) / (1 - shared) ** 0.5) ** 100
        )

    found = effective_trials(noise(100, shared=shared).T)
    assert 1 - none_lucky(stats.norm.isf(0.05 / found)) == pytest.approx(0.05, abs=0.012)


def test_pbo_is_that_of_the_papers_algorithm():
    returns, below = noise(8, rows=203) + np.linspace(0, 0.002, 8), []
    blocks = np.split(returns, np.linspace(0, 203, 11).astype(int)[1:-1])
    for chosen in combinations(range(10), 5):
        halves = (
            np.vstack([blocks[at] for at in range(10) if (at in chosen) == side]) for side in (True, False)
        )
        trained, tested = (each.mean(axis=0) / each.std(axis=0) for each in halves)
        below.append(stats.rankdata(tested)[trained.argmax()] / 9 <= 0.5)
    assert 0 < np.mean(below) == textbook_pbo(returns.T) == textbook_pbo(np.tile(returns, 2).T)


@pytest.mark.parametrize("shared", [0.5, 0.9])
def test_sweeps_of_noise_seldom_pass(shared):
    found = [select_best(noise(20, seed, shared, rows=260).T, 260).deflated_sharpe for seed in range(60)]
    assert np.mean(np.array(found) > 0.95) <= 0.05


def test_one_stream_against_scipy_arch_and_statsmodels():
    market, own = noise(2, seed=4).T
    returns = pd.Series(0.5 * market + own + 0.001, DATES)
    found, root = assess(returns, benchmark=pd.Series(market, DATES)), math.sqrt(365)
    assert found.sharpe == pytest.approx(returns.mean() / returns.std() * root)
    theirs = StationaryBootstrap(10, returns.to_numpy(), seed=1).conf_int(
        lambda each: each.mean() / each.std() * root, 1000, method="percentile"
    )
    assert found.bootstrap_interval == pytest.approx(theirs.ravel(), abs=0.2)
    assert found.sharpe_interval == pytest.approx(theirs.ravel(), abs=0.2)
    fit = sm.OLS(returns.to_numpy(), sm.add_constant(market)).fit(cov_type="HAC", cov_kwds={"maxlags": 10})
    alpha = found.against_benchmark
    assert (alpha.alpha / 365, alpha.beta) == pytest.approx(fit.params)
    assert alpha.interval == pytest.approx(365 * fit.conf_int()[0], abs=0.02)
    passes = [assess(returns, trials=found.most_trials + more).verdict for more in (0, 1)]
    assert passes == ["passed", "failed"]
    assert assess(returns, trials=found.most_trials + 1).years_needed > found.years > found.years_needed


def test_holding_a_market_that_rose_fails_against_it():
    market = pd.Series(noise(1)[:, 0] + 0.002, DATES)
    held, prices = 0.5 * market + 0.1 * noise(1, seed=1)[:, 0], (1 + market).cumprod()
    assert assess(held).verdict == "passed"
    monthly = (1 + held).resample("ME").prod() - 1
    tokyo = held.tz_localize("Asia/Tokyo")
    weekly = [(1 + held).resample("W-MON", label=side, closed=side).prod() - 1 for side in ("left", "right")]
    for record in (held, tokyo, monthly, monthly.to_period(), *weekly):
        found = assess(record, benchmark=prices)
        assert (found.verdict, found.against_benchmark.beta) == ("failed", pytest.approx(0.5, abs=0.04))


def test_a_short_record_does_not_win_or_pass():
    frame = variants().assign(late=pd.Series(0.004 + noise(1, rows=40)[:, 0], DATES[-40:]))
    found = assess(frame)
    assert (found.best, next(iter(found.leaders))) == ("c", "late")
    assert assess(frame["late"]).verdict == "undecided"


def test_declared_trials_never_lower_the_count():
    assert [assess(variants(), trials=each).trials for each in (1, None, 500)] == [4, 4, 500]


def test_any_bar_length_and_calendar():
    hours = pd.Series(noise(1, rows=24_000)[:, 0] / 5, pd.date_range("2018-01-01", periods=24_000, freq="h"))
    days = (1 + hours).resample("D").prod() - 1
    assert assess(hours).sharpe == pytest.approx(days.mean() / days.std() * math.sqrt(365))
    assert assess((1 + days).resample("ME").prod() - 1).tear_sheet.periods_per_year == 12
    active = days.sample(250, random_state=0)  # A row only for each day on which it traded.
    assert assess(active).tear_sheet.periods_per_year == pytest.approx(365 / 4, rel=0.02)


def equity(frame):
    before = pd.DataFrame(0.0, [DATES[0] - pd.Timedelta(days=1)], frame.columns).assign(b=np.nan)
    whole = pd.concat([before, frame])
    whole.iloc[300, 1] = 0
    return 10_000 * (1 + whole).cumprod()


SAVED = {
    "plain": lambda frame: frame.to_csv(),
    "NaN written out, newest first": lambda frame: frame[::-1].to_csv(na_rep="NaN"),
    "numbered": lambda frame: frame.set_axis(range(4), axis=1).rename_axis(None).to_csv(),
    "parameters": lambda frame: frame.set_axis([0.5, 1.0, 1.5, 2.0], axis=1).to_csv(),
    "no header": lambda frame: frame.to_csv(header=False),
    "row numbers": lambda frame: frame.reset_index().to_csv(),
    "percent": lambda frame: (100 * frame).to_csv(),
    "percent signs": lambda frame: frame.map("{:.4%}".format, na_action="ignore").to_csv(),
    "decimal commas": lambda frame: frame.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "log": lambda frame: np.log1p(frame).add_prefix("log_return_").to_csv(),
    "equity": lambda frame: equity(frame).to_csv(),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_form_of_a_file_gives_one_result(form, tmp_path):
    (tmp_path / "r.csv").write_text(SAVED[form](variants()))
    found, expected = assess(tmp_path / "r.csv"), assess(variants())
    assert found.sharpes == pytest.approx(expected.sharpes)
    assert (found.pbo, found.tear_sheet.cagr) == pytest.approx((expected.pbo, expected.tear_sheet.cagr))


def test_a_folder_has_a_variant_in_each_file(tmp_path):
    for name, column in variants().items():
        column.dropna().rename("returns").to_csv(tmp_path / f"{name}.csv")
    found = assess(tmp_path)
    assert (found.best, found.sharpes) == ("c.csv: returns", pytest.approx(assess(variants()).sharpes))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame.cumsum(), {}, "running total"),
        (lambda frame: 1 + frame, {}, "unclear"),
        (lambda frame: 50_000 * frame, {}, "profits in money"),
        (lambda frame: 20 * frame, {}, "unclear"),
        (lambda frame: frame.assign(b=(1 + frame.a).cumprod()), {}, "different kinds"),
        (lambda frame: frame.assign(b=np.sign(frame.a)), {}, "different kinds"),
        (lambda frame: frame.assign(close=100 + frame.a), {}, "--select"),
        (
            lambda frame: frame.assign(a=frame.a.mask(frame.index == DATES[5], -5)),
            {},
            "-5 under 'a' on 2018-01-06",
        ),
        (lambda frame: frame.assign(a=frame.a.mask(frame.index == DATES[5], np.inf)), {}, "row 5: a"),
        (lambda frame: pd.concat([frame, frame + 0.001]), {}, "a column of its own"),
        (lambda frame: 0 * frame, {}, "never change"),
        (lambda frame: frame.reset_index(drop=True), {}, "dates"),
        (lambda frame: frame.to_numpy(), {}, "pandas"),
        (lambda frame: frame, {"benchmark": "e"}, "no 'e' column"),
        (lambda frame: frame, {"benchmark": variants().a[:100]}, "at least half"),
        (lambda frame: frame, {"trials": 0}, "trials"),
        (lambda frame: frame, {"trails": 5}, "trials"),
    ],
)
def test_what_is_in_doubt_is_refused(change, options, message):
    with pytest.raises(ForvenError, match=message):
        assess(change(variants()), **options)


def test_the_command_and_its_report(tmp_path):
    markup, file = "<img src=x onerror=alert(1)>", str(tmp_path / "r.csv")
    variants().rename(columns={"c": markup, "d": "benchmark"}).to_csv(file)
    assert "no certificate" in CliRunner().invoke(app, ["assess", file]).stdout
    found = json.loads(CliRunner().invoke(app, ["assess", file, "--report", "--json"]).stdout)
    assert (found["best"], found["variants"], found["verdict"]) == (markup, 3, "passed")
    assert found["deflated_sharpe"] > 0.95 and found["against_benchmark"]["benchmark"] == "benchmark"
    with open(found["report"], encoding="utf-8") as report:  # noqa: PTH123
        page = report.read()
    assert "&lt;img src=x" in page and markup not in page
    assert "forven assess" in str(CliRunner().invoke(app, ["gauntlet", file]).exception)
