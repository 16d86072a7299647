"""Forward trials: the test against numerical integration, the way to paper, and each way to game a trial."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from daemon.research import forward_trials, graduation
from daemon.research.context import ResearchContext
from forven_actors.cli.main import app
from forven_actors.operations.pipeline import standing
from forven_actors.operations.spawning import spawn
from forven_core.clock import DAY_SECONDS, YEAR_SECONDS, SimulatedClock, SystemClock
from forven_core.config import Costs, GauntletConfig, HiveConfig
from forven_core.errors import ForvenError
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market, planted_market, planted_rule
from forven_core.store import Stage, Store, certificates
from forven_core.store.research import Entrant, State
from forven_core.store.sqlite import sqlite3
from forven_core.store.trials import TrialLog
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from gauntlet.forward_test import mixture_odds, odds, passing_days, years_to_pass
from gauntlet.trials import ForwardTrial, start_trial

TREND = '"""Moves go on for days."""\nlong_entry = close > sma(close, 5)\nlong_exit = not long_entry'
A, B, C = (noise_market(name, seed, years=4, bar_seconds=DAY_SECONDS) for seed, name in enumerate("ABC"))
START = int(A.bars.timestamp[0]) + 2 * YEAR_SECONDS


@pytest.fixture
def wall(monkeypatch):
    clock = SimulatedClock(START)
    monkeypatch.setattr(SystemClock, "now", lambda self: clock.time)
    return clock


@pytest.fixture
def home(wall, tmp_path, monkeypatch):
    monkeypatch.setenv("FORVEN_HOME", str(tmp_path / "home"))
    with Store(durable=False) as store:
        yield store


def stored(store, text=TREND, market="A"):
    rule = parse(text)
    return store.strategies.add(
        rule.source, rule.version, [market], Costs(), origin="user", seen_until=None
    ).id


def begin(store, text=TREND, market="A"):
    return start_trial(store, stored(store, text, market), GauntletConfig())


def go_on(store, wall, trial, days, *markets):
    wall.time = START + days * DAY_SECONDS
    for market in markets:
        store.markets.add(market.before(wall.time))
    trial.update()
    return TrialLog(store).days(trial.id)


@pytest.mark.parametrize(("score", "years"), [(0, 0), (2, 1), (-3, 2), (9, 5)])
def test_the_odds_are_the_likelihood_ratio_averaged_over_the_prior(score, years):
    edge = np.linspace(0, 20, 200_001)
    prior = np.exp(-(edge**2) / 8) / np.sqrt(2 * np.pi)
    expected = np.trapezoid(prior * np.exp(edge * score - edge**2 * years / 2), edge)
    assert mixture_odds(np.array(score), np.array(years)) == pytest.approx(expected, rel=1e-6)


def test_the_passing_days_are_those_of_a_daily_reading_and_drift_has_none():
    rng = np.random.default_rng(0)
    skill, market = rng.standard_t(5, 500) / 100 + 0.002, rng.normal(0.003, 0.01, 500)
    daily = [n for n in range(365, 501) if odds(skill[:n], market[:n], 365) > 20]
    assert daily
    assert list(passing_days(skill, market, 365, 20)) == daily
    assert not list(passing_days(market + rng.normal(0, 0.002, 500), market, 365, 20))


def test_the_wait_is_at_least_a_year_and_grows_with_the_bar():
    assert years_to_pass(0, 0, 10, 20) == 1
    assert 1.5 < years_to_pass(0, 0, 2, 20) < years_to_pass(0, 0, 2, 200) < years_to_pass(0, 0, 1, 200)
    assert years_to_pass(0, 0, 0.1, 20) is None


def test_an_archived_rule_earns_a_forward_certificate_and_goes_to_paper(home, wall, monkeypatch):
    market = replace(planted_market("A", 1, family="reversal", sharpe=4, years=4), generated=False)
    home.markets.add(market.before(START))
    parent = stored(home, planted_rule("reversal", 1) + "\nsize = 0.5")
    home.strategies.move(parent, "archived", "Rejected.")
    started = json.loads(CliRunner().invoke(app, ["trial", parent, "--json"]).stdout)
    trial, config = ForwardTrial(home, started["id"]), HiveConfig()
    assert standing(home, parent, config).next_command == f"forven trials {trial.id}"
    assert "Run `forven trials" in str(CliRunner().invoke(app, ["gauntlet", trial.id]).exception)

    go_on(home, wall, trial, 360, market)
    assert trial.report().odds > 20
    assert "more years at a true Sharpe of 2" in CliRunner().invoke(app, ["trials", trial.id]).stdout
    assert trial.report().status == "running"
    go_on(home, wall, trial, 500, market)
    (evidence,) = home.evidence.history(trial.id)
    assert evidence.reason.startswith("This is a forward certificate: it passed five gates on 365 days")
    assert home.looks.total() == 0
    assert graduation.promote(ResearchContext(home, config.model_copy(update={"initial_mode": "semi"}))) == 1
    agent = spawn(home, config, trial.id, None, None)
    assert (agent.strategy_id, agent.certified) == (trial.id, True)
    assert [home.strategies.get(id).stage for id in (parent, trial.id)] == [Stage.ARCHIVED, Stage.PAPER]

    monkeypatch.setattr(certificates, "CHECKS_VERSION", "next")
    assert home.evidence.certificate_fault(trial.id)
    trial.update()
    assert home.evidence.latest(trial.id).checks == evidence.checks
    assert not home.evidence.certificate_fault(trial.id)


def test_a_failed_gate_ends_the_trial_and_other_bars_put_the_gates_off(home, wall):
    market = planted_market("A", 1, family="reversal", sharpe=4, years=4)
    home.markets.add(market.before(START))
    trial = begin(home, planted_rule("reversal", 1).split('"""')[2])
    assert "hypothesis" in trial.report().obstacles[0]
    record = go_on(home, wall, trial, 360, market)
    wall.time += 100 * DAY_SECONDS
    home.markets.add(
        planted_market("A", 2, family="momentum", sharpe=0, years=4).before(wall.time), replace=True
    )
    trial.update()
    assert "Restore the bars" in trial.report().reason
    assert np.array_equal(
        TrialLog(home).days(trial.id).skill_returns[: len(record.days)], record.skill_returns
    )
    home.markets.add(market.before(wall.time), replace=True)
    trial.update()
    assert (trial.report().status, home.strategies.get(trial.id).stage) == ("rejected", Stage.ARCHIVED)


def test_read_daily_or_once_the_record_is_the_backtests_and_cannot_be_changed(home, wall):
    home.markets.add(A.before(START))
    trial = begin(home)
    for day in range(1, 20):
        record = go_on(home, wall, trial, day, A)
    run = History([A], Costs(), START + DAY_SECONDS).run(parse(TREND))
    assert record.days.tolist() == run.days[:17].tolist()
    assert record.skill_returns == pytest.approx(run.skill_returns[:17])
    for sql in (
        "UPDATE trial_days SET skill_return = 1",
        "DELETE FROM trial_days",
        "UPDATE trials SET since = 0",
    ):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"), home.database.transaction():
            home.database.write(sql)


def test_no_clock_makes_known_bars_count(home, wall):
    home.markets.add(A)
    with Store(home.home, SimulatedClock(START)) as replaying, pytest.raises(ForvenError, match="simulated"):
        begin(replaying)
    trial = begin(home)  # The machine's clock is two years before the last stored bar.
    assert trial.report().since > A.close_time()
    assert not len(go_on(home, wall, trial, 700).days)


def test_bars_imported_late_count_only_from_registration_and_up_to_the_clock(home, wall):
    home.markets.add(A.before(START - 100 * DAY_SECONDS))
    trial = begin(home)
    home.markets.add(A)
    days = go_on(home, wall, trial, 10).days
    assert START < days[0] < days[-1] < wall.time


def test_a_series_imported_afterwards_is_known_only_from_then(home, wall):
    stamps = A.bars.timestamp
    tips = Series(stamps, stamps, np.append(np.diff(np.log(A.bars.close))[1:], [0, 0]))
    tips.value[stamps <= START] = 0
    home.markets.add(A.before(START))
    home.series.add("tips", tips.before(START))
    trial = begin(home, 'long_entry = series("tips") > 0\nlong_exit = not long_entry')
    home.series.add("tips", tips)
    record = go_on(home, wall, trial, 400, A)
    assert len(record.days) == 398
    assert not record.skill_returns.any()


def test_a_later_member_never_counts_and_one_that_is_behind_is_waited_for_a_week(home, wall):
    text = "weight = roc(close, 5)"
    home.markets.add_many([A.before(START), B.before(START)])
    home.markets.group("U", ["A", "B"])
    trial = begin(home, text, "U")
    home.markets.add(C.before(START))
    home.markets.group("U", ["C"])
    assert not len(go_on(home, wall, trial, 100, A, C).days)
    record = go_on(home, wall, trial, 100, B)
    run = History([A, B], Costs(), START + DAY_SECONDS).run(parse(text))
    assert record.skill_returns.any()
    assert record.skill_returns == pytest.approx(run.skill_returns[:98])
    assert len(go_on(home, wall, trial, 120, A).days) == 98
    assert len(go_on(home, wall, trial, 128, A).days) == 126


def test_every_trial_on_a_ledger_raises_the_bar_however_it_is_named_or_ended(home):
    home.markets.add_many([A.before(START), B.before(START), C.before(START)])
    first = begin(home)
    assert begin(home).id == first.id
    home.strategies.move(first.id, "archived", "It began badly.")
    second = begin(home)
    home.markets.add(replace(A.before(START), name="COPY"))
    begin(home, market="COPY")
    home.markets.group("U", ["A", "B"])
    begin(home, market="U")
    assert (first.report().status, second.report().odds_needed) == ("stopped", 80)
    assert begin(home, market="C").report().odds_needed == 20


def test_the_loop_starts_one_trial_a_ledger_unless_it_only_observes(home, monkeypatch):
    home.markets.add(A.before(START))
    context = ResearchContext(home, HiveConfig())
    rejected = [
        Entrant.model_construct(strategy_id=stored(home, TREND + size)) for size in ("", "\nsize = 0.5")
    ]
    monkeypatch.setattr(context.entrants, "having", lambda state: rejected if state is State.REJECTED else [])
    assert forward_trials.start_trials(context, []) == 0
    home.control.set_mode("semi")
    assert [forward_trials.start_trials(context, []) for _ in range(2)] == [1, 0]
