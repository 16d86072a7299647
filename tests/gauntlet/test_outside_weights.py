"""Weights from elsewhere: files of them, pushes through to an agent, and predictions imported as data."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from forven_actors import HiveConfig, HiveController
from forven_actors.cli.main import app
from forven_actors.operations.spawning import spawn
from forven_core.clock import DAY_SECONDS as DAY
from forven_core.clock import SimulatedClock, SystemClock
from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Market, Series
from forven_core.store.roster import Roster
from forven_core.store.sqlite import sqlite3
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.loading import whole_markets
from swarm.coordinator import SwarmCoordinator

DAYS, FIRST = 2400, 1_420_070_400
STAMPS = FIRST + DAY * np.arange(DAYS)
DATES = pd.to_datetime(STAMPS, unit="s")
START = int(STAMPS[1800])
IDEA = "Orders that were announced move the price."
_rng = np.random.default_rng(3)
# What an honest model knows on one day of the next day's move.
SIGNAL = _rng.choice([-1.0, 1.0], (DAYS, 2))
MOVES = 0.02 * (_rng.standard_normal((DAYS, 2)) + 0.15 * np.roll(SIGNAL, 1, axis=0))


def market(name, moves, stamps=STAMPS, seconds=DAY):
    close = 100 * np.cumprod(1 + moves)
    open_ = np.append(100, close[:-1])
    return Market(
        name,
        Bars(stamps, open_, np.maximum(open_, close), np.minimum(open_, close), close, 0 * close),
        seconds,
    )


A, B = (market(name, moves) for name, moves in zip(["U/A", "U/B"], MOVES.T, strict=True))
WIDE = pd.DataFrame(0.25 * SIGNAL, DATES, ["A", "B"])


@pytest.fixture
def wall(monkeypatch):
    clock = SimulatedClock(START + 60)
    monkeypatch.setattr(SystemClock, "now", lambda self: clock.time)
    return clock


@pytest.fixture
def hive(forven_home, wall):
    with HiveController(HiveConfig(home=forven_home)) as opened:
        yield opened


@pytest.fixture
def whole(hive):
    hive.store.markets.add_universe("U", [A, B])
    return hive


def forven(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in words else result.stdout


def test_a_row_is_traded_at_the_open_after_its_date_and_stands_until_the_next(whole):
    weights = WIDE[100:400:3]
    (found,) = whole.check_weights(weights, "U", costs=Costs(fee_bps=0, slippage_bps=0)).periods
    held = weights.reindex(DATES[100:401]).ffill()
    moves = pd.DataFrame(MOVES, DATES, ["A", "B"])[100:401]
    for delay, total in (1, found.total_return), (2, found.late_total_return):
        assert total == pytest.approx((1 + (held.shift(delay) * moves).sum(axis=1)).prod() - 1)


def test_every_layout_gives_one_result(whole, tmp_path):
    wide = WIDE[:200].clip(lower=0)
    wide.iloc[:, 0] += 0.1
    long = wide.rename_axis("date").melt(var_name="ticker", value_name="weight", ignore_index=False)
    long[long.weight != 0].sample(frac=1, random_state=0).reset_index().to_csv(tmp_path / "long.csv")
    wide.replace(0, np.nan).to_csv(tmp_path / "blank.csv", sep=";", decimal=",")
    wide.map("{:.0%}".format).add_prefix("U/").to_csv(tmp_path / "percent.csv")
    expected = whole.check_weights(wide, "U").periods
    files = [tmp_path / name for name in ("long.csv", "blank.csv", "percent.csv")]
    for source in [*files, wide.stack(), wide[::-1].rename(columns=str.lower)]:
        assert whole.check_weights(source, "U").periods == expected


def test_a_date_alone_is_not_traded_within_its_own_day(hive):
    moves = np.random.default_rng(1).normal(0, 0.004, 4800)
    hive.store.markets.add(market("H", moves, FIRST + 3600 * np.arange(4800), 3600))
    hindsight = pd.Series(np.sign(moves.reshape(-1, 24).sum(axis=1)), DATES[:200])
    assert abs(hive.check_weights(hindsight, "H").periods[0].sharpe) < 4
    assert hive.check_weights(hindsight.shift(-1), "H").periods[0].sharpe > 15


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("date,A,C\n2015-02-01,0.1,0.1", "'C', which is none of the markets"),
        ("date,A,U/A\n2015-02-01,0.1,0.1", "both give the weight of U/A"),
        ("date,A,B\n2015-02-01,0.1,0.1\n2015-02-02,long,0.1", "row 3"),
        ("date,A,B\n2015-02-01,0.1,0.1\n2015-02-01,0.2,0.1", "with other values"),
        ("date,A,B\n2015-02-01,60,40", "add up to 100 times"),
        ("date,symbol,weight\n2015-02-01,A,1\n2015-02-02,,1", "row 3: the symbol is missing"),
        ("date,A,B\n2021-02-01,0.1,0.1", "--unseal"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(whole, tmp_path, text, fault):
    (path := tmp_path / "weights.csv").write_text(text)
    with pytest.raises(ForvenError, match=fault):
        whole.check_weights(path, "U")


def test_a_file_stops_at_the_seal_pays_one_look_to_pass_it_and_is_never_certified(whole, tmp_path):
    WIDE.to_csv(path := tmp_path / "weights.csv")
    command = ["weights", "check", path, "--market", "U", "--trained-until", "2016-12-31"]
    stopped = forven(*command, "--json")
    assert [(each["period"], each["first_time"][:10]) for each in stopped["periods"]] == [
        ("all", "2015-01-02"),
        ("seen", "2015-01-02"),
        ("unseen", "2017-01-01"),
    ]
    assert stopped["periods"][0]["last_time"] < stopped["sealed_from"]
    assert whole.store.looks.total() == 0
    unsealed = forven(*command, "--unseal", "--json")
    assert all(each["passed"] for each in unsealed["checks"])
    assert sum(each["sealed"] for each in unsealed["checks"]) == 3
    assert (unsealed["verdict"], unsealed["look"]) == ("inconclusive", 1)
    assert "This was look 1" in forven(*command, "--unseal")
    assert whole.check_weights(-WIDE, "U", unseal=True).look == 2
    assert not whole.store.rulings.certified()


def test_weights_that_know_their_own_bars_future_are_named(whole):
    found = whole.check_weights(pd.DataFrame(np.sign(MOVES) / 4, DATES, ["A", "B"]).shift(-1), "U")
    assert found.checks[0].name == "look_ahead"
    assert found.periods[0].late_sharpe < 1 < 10 < found.periods[0].sharpe


@pytest.fixture
def trial(hive):
    hive.store.markets.add_universe("U", [A.before(START), B.before(START)])
    return hive.register_model("forest", "U", IDEA, stale_after="2d")


def arrive(hive, wall, day):
    """The bars before that day."""
    wall.time = max(wall.time, int(STAMPS[day]) + 1)
    hive.store.markets.add_universe("U", [each.before(int(STAMPS[day])) for each in (A, B)])


def push(hive, wall, time, weights):
    wall.time = float(time)
    return hive.push_weights("forest", dict(zip("AB", weights, strict=True)))


def test_an_oracle_that_pushes_once_the_bar_has_opened_earns_only_what_a_laggard_does(hive, wall, trial):
    days = range(1801, 1900)
    for day in days:
        push(hive, wall, STAMPS[day], np.sign(MOVES[day]) / 4)
    arrive(hive, wall, 1900)
    hive.trials()
    rule = parse(hive.store.strategies.get(trial.id).source)
    history = History(whole_markets(hive.store, ["U"], rule), Costs(), int(STAMPS[1802]))
    assert history.run(rule).equity == pytest.approx(
        history.run(parse("weight = sign(close - open) / 4")).equity
    )
    assert hive.trials()[0].odds < 2


def test_an_honest_model_is_certified_and_its_agent_trades_as_its_backtest(hive, wall, trial):
    for day in range(1800, 2340):
        push(hive, wall, STAMPS[day + 1] - 0.5, SIGNAL[day] / 4)
    arrive(hive, wall, 2340)
    assert hive.trials()[0].status == "certified", hive.trials()[0]
    assert hive.store.looks.total() == 0
    assert hive.gauntlet(trial.parent_id).verdict == "inconclusive"

    store, config = hive.store, HiveConfig(pheromones=False, weights="fixed")
    agent, equity, held = spawn(store, config, trial.id, None, 1000), [], []
    assert agent.certified
    for day in range(2340, 2356):
        if day % 7 == 2:
            coordinator = SwarmCoordinator(store, config)
        if not 2345 <= day < 2350:
            push(hive, wall, STAMPS[day + 1] - 60, SIGNAL[day] / 4)
        arrive(hive, wall, day + 1)
        coordinator.tick()
        summary = Roster(store).get(agent.id).summary
        equity.append(summary.equity / 1000)
        held.append(len(summary.positions))
    rule = parse(store.strategies.get(trial.id).source)
    run = History(whole_markets(store, ["U"], rule), Costs(), int(STAMPS[2340])).run(rule)
    assert equity[:-1] == pytest.approx(run.equity[:-1], rel=1e-10)
    assert held == [2] * 7 + [0] * 4 + [2] * 5
    wanted = hive.positions(trial.id, capital=1000)
    assert wanted.certified
    assert [each.weight for each in wanted.positions] == pytest.approx(SIGNAL[2355] / 4)


def test_pushes_keep_to_their_terms_and_cannot_be_changed_or_backdated(hive, wall, trial):
    assert hive.register_model("forest", "U", IDEA, stale_after="2d").id == trial.id
    with pytest.raises(ForvenError, match="other terms"):
        hive.register_model("forest", "U", IDEA, max_leverage=2)
    for weights, fault in (
        ({"A": 0.6, "B": -0.6}, "cap of 1"),
        ({"C": 0}, "none of"),
        ({"A": np.nan}, "finite"),
    ):
        with pytest.raises(ForvenError, match=fault):
            hive.push_weights("forest", weights)
    assert forven("weights", "push", "forest", "A=0.5", "--json")["weights"] == {"U/A": 0.5}
    arrive(hive, wall, 1810)
    assert push(hive, wall, START + 100, [0, 1]).stamp > STAMPS[1809]
    for sql in (
        "UPDATE pushes SET stamp = 0",
        "DELETE FROM pushes",
        "INSERT OR REPLACE INTO pushes SELECT * FROM pushes",
        "INSERT INTO pushes VALUES ('forest', 0, '')",
        "UPDATE outside_models SET max_leverage = 9",
    ):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"), hive.store.database.transaction():
            hive.store.database.write(sql)


@pytest.mark.parametrize(("holidays", "opens"), [(False, 21), (True, 22)], ids=["currency", "exchange"])
def test_a_push_misses_a_daily_bar_that_may_have_opened_before_midnight(hive, wall, holidays, opens):
    open_days = (STAMPS < START) & (DATES.day_of_week < 5) & ((DATES.day_of_year - 1) % 28 >= holidays)
    hive.add_market(
        "A",
        pd.DataFrame({name: getattr(A.bars, name) for name in ("open", "high", "low", "close")}, DATES)[
            open_days
        ],
    )
    hive.register_model("forest", "A", IDEA)
    for day, seconds, late in ((1, opens * 3600 - 60, False), (2, opens * 3600, True), (4, DAY - 0.5, True)):
        wall.time = float(START + day * DAY + seconds)
        stamp = hive.push_weights("forest", {"A": 0.5}).stamp
        assert (stamp > START + (day + 1) * DAY) == late


def test_costs_given_in_python_are_all_paid(whole):
    costs = Costs(fee_bps=1, slippage_bps=3, binary_fee_bps=700)
    assert whole.check_weights(WIDE[:100], "U", costs=costs).costs == costs


def known_at_the_close(values):
    return Series(STAMPS, STAMPS + DAY, values)


@pytest.mark.parametrize("kind", ["series", "column"])
def test_a_weak_leak_is_held_with_no_look_unless_it_is_said_to_be_observed(hive, kind):
    tips = known_at_the_close(SIGNAL[:, 0].copy())
    hive.store.series.add("tips", tips)
    hive.store.markets.add(replace(A, name="A", columns={"tips": tips}))
    rule = f'"""{IDEA}"""\nweight = {kind}("tips") / 4'
    held = hive.gauntlet(rule, markets="A")
    assert (held.verdict, hive.store.looks.total()) == ("inconclusive", 0)
    assert "'tips' read 91 days late" in held.reason
    with HiveController(HiveConfig(home=hive.config.home, gauntlet={"observed": ["tips"]})) as told:
        assert told.gauntlet(rule, markets="A").verdict == "certified"


@pytest.mark.parametrize(("fades", "verdict"), [(False, "certified"), (True, "inconclusive")])
def test_a_slow_series_is_certified_as_it_is_but_a_leak_cannot_stand_in_for_it(hive, fades, verdict):
    season, seal = np.sign(np.sin(np.arange(DAYS) * np.pi / 600 + 0.5)), int(0.65 * DAYS)
    state = np.where(fades & (np.arange(DAYS) > seal), SIGNAL[:, 1], season)
    moves = 0.02 * (np.random.default_rng(2).standard_normal(DAYS) + 0.15 * np.roll(state, 1))
    hive.store.markets.add(market("A", moves))
    hive.store.series.add("state", known_at_the_close(state))
    judged = hive.gauntlet(f'"""{IDEA}"""\nweight = series("state") / 4', markets="A")
    assert judged.verdict == verdict, judged.reason
    assert [each.name for each in judged.checks if not each.passed] == ["sealed_late_inputs"] * fades
