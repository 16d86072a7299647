"""Whatever a Python caller gives by mistake, the answer is a ForvenError of one line that names the cause."""

import inspect
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pytest

import forven_actors
from forven_actors import Costs, ForvenError, HiveConfig, HiveController, Scope
from forven_actors.operations.local import LocalHive
from forven_core.markets.generated import noise_market

RULE = "n = 24\nlong_entry = close > sma(close, n)\nlong_exit = not long_entry\n"
DAYS = pd.date_range("2020-01-01", periods=50)
FRAME = pd.DataFrame({"timestamp": DAYS, "close": np.linspace(100, 110, 50)})
# For each required parameter, a value of the right type.
RIGHT = {
    "strategy": RULE,
    "strategies": [RULE, RULE],
    "grid": {"n": [5]},
    "capital": 1000,
    "ceiling": 1000,
}


@pytest.fixture
def hive(monkeypatch):
    monkeypatch.setattr(LocalHive, "connect", lambda self: pytest.fail("Bad input must not start Ray."))
    with HiveController() as opened:
        opened.local.on_actors = False
        opened.add_market("M", noise_market("M", 1, years=0.2))
        yield opened


def refusal(function, /, *given, **named):
    with pytest.raises(ForvenError) as caught:
        function(*given, **named)
    assert "\n" not in str(caught.value)
    return str(caught.value)


METHODS = [
    name
    for name, each in vars(HiveController).items()
    if inspect.isfunction(each) and not name.startswith("_") and name != "run"
]


@pytest.mark.parametrize("name", METHODS)
def test_each_argument_of_each_method_is_refused_by_name(hive, name):
    method = getattr(hive, name)
    own = [each for each in inspect.signature(method).parameters.values() if each.kind != each.VAR_KEYWORD]
    right = {
        each.name: FRAME if each.annotation is Any else RIGHT.get(each.name, "M")
        for each in own
        if each.default is each.empty
    }
    right |= {"function": len} if name == "call" else {}
    for each in own:
        if each.annotation is Any or isinstance(
            each.annotation, str
        ):  # a file or a frame, which a reader checks
            refusal(method, **right | {each.name: object()})
            continue
        for wrong in (object(), FRAME, *[None] * (each.default is each.empty)):
            assert f"{each.name} is " in refusal(method, **right | {each.name: wrong})
    if name != "use_tool":  # whose further arguments are the tool's
        assert "colour" in refusal(method, **right, **{"data": FRAME} if name == "backtest" else {}, colour=1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda hive: HiveController({"max_agent": 1}), "max_agent"),
        (lambda hive: HiveController("hive.yaml"), "config is 'hive.yaml'"),
        (lambda hive: HiveController(progress=True), "progress is True"),
        (lambda hive: HiveConfig(max_agent=1), "Did you mean 'max_agents'?"),
        (lambda hive: HiveConfig(costs={"fee_bps": -1}), "costs.fee_bps is -1"),
        (lambda hive: Costs(5), "5 has no name"),
        (lambda hive: Scope(thesis={"regime": "trendy"}), "thesis.regime is 'trendy'"),
        (lambda hive: forven_actors.CalibrationPlan(nulls="many"), "nulls is 'many'"),
        (lambda hive: forven_actors.backtest(FRAME, market="M"), "strategy is of type DataFrame"),
        (lambda hive: forven_actors.backtest(RULE, data=FRAME, costs=5), "costs is 5"),
        (lambda hive: forven_actors.backtest(RULE, data=7), "int"),
        (lambda hive: forven_actors.assess(None), "NoneType"),
        (lambda hive: forven_actors.assess(FRAME, trials="many"), "trials is 'many'"),
        (lambda hive: hive.add_market("X", None), "NoneType"),
        (lambda hive: hive.add_market("X", FRAME, jumps="kept"), "jumps is 'kept'"),
        (lambda hive: hive.add_market("X", FRAME, timezone=2), "timezone is 2"),
        (lambda hive: hive.add_market("X", FRAME, instrument="share"), "instrument is 'share'"),
        (lambda hive: hive.add_market("X", noise_market("X", 1, years=0.1), jumps="kept"), "jumps is 'kept'"),
        (lambda hive: hive.backtest(), "missing a required argument: 'strategy'"),
        (lambda hive: hive.backtest(RULE, markets="M"), "Did you mean 'market'?"),
        (lambda hive: hive.backtest(RULE, "M", parameters={"n": float("nan")}), "parameters.n is nan"),
        (lambda hive: hive.backtest(RULE, "M", start="2021-01-01", end="2020-01-01"), "Swap them"),
        (lambda hive: hive.backtest(RULE, "M").plot([]), "chart is []"),
        (lambda hive: hive.export(hive.gauntlet(RULE, "M").id).save(None), "folder is None"),
        (lambda hive: hive.research(market="M"), "Did you mean 'markets'?"),
        (lambda hive: hive.run("backtest"), "Give an operation"),
        (lambda hive: hive.coordinator.tick("now"), "at is 'now'"),
        (lambda hive: hive.knowledge.query(5), "text is 5"),
    ],
)
def test_a_mistake_is_named(hive, call, cause):
    assert cause in refusal(call, hive)


def test_what_pandas_users_have_to_hand_is_taken(hive):
    plain = hive.backtest(RULE, "M", parameters={"n": 12}, costs=Costs(fee_bps=1), end="2100-01-01")
    start = pd.Timestamp(plain.result.timestamp[0], unit="s")
    theirs = hive.backtest(
        RULE, pd.Index(["M"]), parameters={"n": np.int64(12)}, costs={"fee_bps": 1}, start=start, end=date.max
    )
    assert theirs.result.trades == plain.result.trades
    assert theirs.result.total_return == plain.result.total_return
