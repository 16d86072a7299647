"""Inputs that know the future put the verdict on hold, and honest ones do not."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

from forven_actors import HiveController
from forven_actors.cli.main import app
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.instrument import Instrument
from forven_core.markets.joins import higher_bars
from forven_core.store import Store
from forven_core.strategies.language import parse
from forven_core.strategies.loading import whole_markets
from gauntlet.look_ahead import look_ahead

HOUR, DAY, COUNT = 3600, 86_400, 36_000
STAMPS = 17_000 * DAY + HOUR * np.arange(COUNT)
LATE = np.arange(COUNT) > 0.85 * COUNT
OTHER, SERIES = "long_entry = other('X') > close", "long_entry = series('X') > 0"


def normal(seed):
    return np.random.default_rng(seed).standard_normal(COUNT)


MOVES = normal(0) * np.exp(lfilter([0.07], [1, -0.99], normal(1)))
MOVES /= MOVES.std()
NEXT = np.roll(MOVES, -1)


def market(moves, name="A"):
    close = 100 * np.exp(np.cumsum(0.005 * moves))
    opens = np.append(100, close[:-1])
    bars = Bars(STAMPS, opens, np.maximum(opens, close), np.minimum(opens, close), close, np.full(COUNT, 1e6))
    return Market(name, bars, HOUR)


A, TWIN = market(MOVES), market(0.9 * MOVES + 0.44 * normal(2), "X")


def early(other, hours):
    return replace(other, bars=replace(other.bars, timestamp=other.bars.timestamp - hours * HOUR))


def longer(other, hours):
    return replace(other, bars=higher_bars(other, hours * HOUR), bar_seconds=hours * HOUR)


def beside(other, own=A):
    return replace(own, others={"X": other})


def published(values):
    return Series(STAMPS + HOUR, STAMPS + HOUR, values)


def informed(values, own=A):
    return replace(own, series={"X": published(values)})


def events(rows, notice=0):
    times = STAMPS[rows] + HOUR
    return replace(A, series={"X": Series(times, times - notice, np.ones(len(times)))})


def ahead(bars):
    return np.append(A.bars.close[bars:], np.full(bars, A.bars.close[-1]))


DAY_END = np.minimum((np.arange(COUNT) + 1) // 24 * 24 + 23, COUNT - 1)
LEAKS = {
    "stamped an hour early": (beside(early(TWIN, 1)), OTHER),
    "a zone nine hours out": (beside(early(TWIN, 9)), OTHER),
    "a month early": (beside(early(TWIN, 720)), OTHER),
    "days into hours": (beside(early(longer(TWIN, 24), 24)), OTHER),
    "days in the wrong zone": (beside(early(longer(TWIN, 24), 8)), OTHER),
    "weeks into days": (beside(early(longer(TWIN, 168), 168), longer(A, 24)), OTHER),
    "inside higher": (beside(early(longer(TWIN, 24), 24)), "long_entry = higher('1d', other('X') > close)"),
    "late in the history": (beside(market(np.where(LATE, NEXT, MOVES), "X")), OTHER),
    "a hedge that is early": (beside(early(TWIN, 1)), "hedge = 'X'\nlong_entry = close > open"),
    "a hedge that is late": (beside(early(TWIN, -2)), "hedge = 'X'\nlong_entry = close > open"),
    "a noisy level": (informed(ahead(1) * np.exp(0.015 * normal(3))), SERIES),
    "a noisy forecast": (informed(0.25 * NEXT + normal(3)), SERIES),
    "a forecast of a day": (informed(np.log(ahead(24) / A.bars.close) + 0.01 * normal(3)), SERIES),
    "a day's close on each of its rows": (informed(A.bars.close[DAY_END]), SERIES),
    "a rare signal": (informed(np.sign(NEXT) * (np.abs(NEXT) > 3)), SERIES),
    "events picked with hindsight": (events(np.flatnonzero(NEXT > 3)), "long_entry = hours_since('X') < 1"),
    "events announced with hindsight": (
        events(np.flatnonzero(MOVES > 3), notice=DAY),
        "long_entry = hours_until('X') <= 1",
    ),
    "funding": (
        replace(A, instrument=Instrument.PERPETUAL, funding=published(1e-5 * (NEXT + normal(3)))),
        "long_entry = funding > 0",
    ),
}
SLOW = lfilter([1], [1, -0.998], normal(4))
HONEST = {
    "a twin": (beside(TWIN), OTHER),
    "a twin as a hedge": (beside(TWIN), "hedge = 'X'\nlong_entry = close > open"),
    "a twin's days": (beside(longer(TWIN, 24)), OTHER),
    "a twin's weeks": (beside(longer(TWIN, 168), longer(A, 24)), OTHER),
    "a real leader": (beside(A, market(normal(5) + 0.3 * np.roll(MOVES, 2), "B")), OTHER),
    "a spread that closes in hours": (
        beside(market(MOVES + np.diff(lfilter([1.5], [1, -0.89], normal(6)), prepend=0), "X")),
        "hedge = 'X'\nlong_entry = close < other('X')",
    ),
    "a slow driver": (informed(SLOW, market(MOVES + 0.1 * np.roll(SLOW, 1) / SLOW.std())), SERIES),
    "a forecast of volatility": (informed(np.abs(NEXT)), SERIES),
    "a constant": (informed(np.ones(COUNT)), SERIES),
    "scheduled events": (events(np.arange(5, COUNT, 100), notice=DAY), "long_entry = hours_until('X') < 5"),
    "surprises that no rule sees coming": (
        events(np.flatnonzero(MOVES > 3)),
        "long_entry = hours_until('X') < 5",
    ),
    "no values yet": (replace(A, series={"X": published(NEXT).before(0)}), SERIES),
    "no events yet": (events([]), "long_entry = hours_until('X') < 5"),
}


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_is_held_and_named(case):
    leaky, rule = LEAKS[case]
    hold = look_ahead([leaky], parse(rule), STAMPS[-1])
    assert (hold.passed, hold.decided) == (False, False)
    assert hold.value > hold.threshold
    assert ("funding" if case == "funding" else "X") in hold.reason


@pytest.mark.parametrize("case", HONEST)
def test_an_honest_input_is_not_held(case):
    honest, rule = HONEST[case]
    assert look_ahead([honest], parse(rule), STAMPS[-1]) is None


def test_the_hold_says_how_far_ahead_the_input_sees():
    assert "A's return 9 bars ahead" in look_ahead([beside(early(TWIN, 9))], parse(OTHER), 0).reason


@pytest.mark.parametrize("leaking", [True, LATE], ids=["throughout", "in sealed bars only"])
def test_a_hold_spends_no_look_and_archives_nothing(leaking):
    with HiveController() as hive:
        hive.add_market("A", A)
        hive.store.series.add("X", published(np.where(leaking, NEXT, normal(3))))
        judged = hive.gauntlet(SERIES + "\nmax_bars = 1", ["A"])
        assert (judged.verdict, hive.store.looks.total()) == ("inconclusive", 0)
        assert "series('X') foretells A's return on the next bar" in judged.reason
        assert hive.store.strategies.get(judged.id).stage == "quick_screen"
        assert judged.checks[0].sealed  # so that no model reads its figures


def test_real_inputs_are_held_only_when_they_are_dated_too_early(shared):
    imports = {
        "BTC": "BTCUSDT-1h.csv.gz",
        "ETH": "ETHUSDT-1h.csv.gz",
        "SOL": "SOLUSDT-1h.csv.gz",
        "PERP": "BTCUSDT-binance-perp-1h.csv.gz",
        "BITFINEX": "BTCUSD-bitfinex-1h.csv.gz",
        "SPY": "SPY-1d.csv.gz",
        "VIX": "VIX-1d.csv --series --lag 1d",
        "DGS10": "DGS10-1d.csv --series",
        "FOMC": "FOMC-dates.csv --events --notice 30d",
        "EARLY": "VIX-1d.csv --series --lag 0h",
    }
    for name, words in imports.items():
        file, *options = words.split()
        done = CliRunner().invoke(
            app, ["data", "import", str(shared / "data" / file), "--name", name, *options]
        )
        assert done.exit_code == 0, done.output

    def hold(name, value):
        rule = parse(f"long_entry = {value} > 0")
        with Store() as store:
            return look_ahead(whole_markets(store, [name], rule), rule, 0)

    for other in ("ETH", "SOL", "PERP", "BITFINEX", "SPY"):
        assert hold("BTC", f"other('{other}')") is hold(other, "other('BTC')") is None
    assert hold("SPY", "series('VIX') + series('DGS10') + hours_until('FOMC')") is None
    assert "series('EARLY')" in hold("SPY", "series('VIX') + series('EARLY')").reason
