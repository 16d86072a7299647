import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from forven_actors.cli.main import app
from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.generated import noise_market
from forven_core.markets.reader import ExportedFill
from forven_core.store import Store
from forven_core.strategies.archetypes import Available, archetype
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse
from swarm.imprint import imprint, learn_rule
from swarm.imprint.trips import round_trips

MARKET = noise_market("COIN", 3, years=3)
STAMPS = MARKET.bars.timestamp
EXPORTED = 16_000  # the bars that the fills cover
RULES = {
    "dips": "long_entry = rsi(close, 14) < 30\nlong_exit = rsi(close, 14) > 55",
    "crossover": "long_entry = crosses_above(sma(close, 20), sma(close, 50))\n"
    "short_entry = crosses_below(sma(close, 20), sma(close, 50))",
    "breakout": "long_entry = close > lag(highest(high, 48), 1) and volume > 1.5 * sma(volume, 20)\n"
    "stop_loss = 0.02 * close\ntake_profit = 0.03 * close",
    "clock": "short_entry = hour == 14 and weekday < 5\nmax_bars = 5",
    "either": "long_entry = zscore(close, 24) < -2.5 or roc(close, 6) > 0.04\nmax_bars = 10",
    "odd windows": "short_entry = zscore(close, 37) > 2.1\nshort_exit = zscore(close, 37) < 0.3",
}


def fills_of(rule):
    fills = []
    for trade in Backtester(MARKET).run(parse(rule), 0, EXPORTED).trades:
        sides = ("buy", "sell") if trade.side == "long" else ("sell", "buy")
        times, prices = (trade.entry_time, trade.exit_time), (trade.entry_price, trade.exit_price)
        for time, side, price in zip(times, sides, prices, strict=True):
            fills.append(ExportedFill(time + 20, "COINUSD", side, price, trade.quantity, None, None))
    return fills


def fill_at(bar, side, quantity=1.0):
    return ExportedFill(int(STAMPS[bar]) + 20, "COINUSD", side, MARKET.bars.open[bar], quantity, None, None)


def overlap_after_the_export(*rules):
    """Of the bars in which either rule holds a position, the share in which both hold the same."""
    held = np.zeros((2, len(STAMPS)))
    for row, rule in zip(held, rules, strict=True):
        for trade in Backtester(MARKET).run(parse(rule), EXPORTED).trades:
            row[(trade.entry_time <= STAMPS) & (trade.exit_time > STAMPS)] = 1 if trade.side == "long" else -1
    return (held[0] == held[1])[held.any(axis=0)].mean()


def export(path, fills):
    rows = (f"{iso(f.time)},{f.symbol},{f.side},{f.price},{f.quantity:.12f}" for f in fills)
    path.write_text("\n".join(["time,symbol,side,price,quantity", *rows]))
    return path


@pytest.mark.parametrize("name", RULES)
def test_a_known_rule_is_recovered_from_its_trades(name):
    learned = learn_rule(fills_of(RULES[name]), MARKET)
    assert overlap_after_the_export(RULES[name], learned.source) > (0.6 if name == "odd windows" else 0.9)
    assert learned.later.agreement > 0.7
    assert len(learned.source) < 600


def test_an_operator_who_misses_signals_is_reported_as_a_looser_fit():
    fills, rng = fills_of(RULES["clock"]), np.random.default_rng(1)
    kept = [fill for at in range(0, len(fills), 2) if rng.random() < 0.6 for fill in fills[at : at + 2]]
    learned = learn_rule(kept, MARKET)
    assert overlap_after_the_export(RULES["clock"], learned.source) > 0.9
    assert learned.later.precision == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_random_trades_give_no_rule(seed):
    bars = np.sort(np.random.default_rng(seed).choice(np.arange(300, 6000), 160, replace=False))
    with pytest.raises(DataError, match="look random"):
        learn_rule([fill_at(bar, ("buy", "sell")[at % 2]) for at, bar in enumerate(bars)], MARKET)


def test_fills_that_cannot_be_learned_from_are_refused():
    fills = fills_of(RULES["dips"])
    for bad, message in [
        ([], "Too few"),
        (fills[:20], "20 fills make 10 round trips"),
        ([replace(fill, time=fill.time + 2e8) for fill in fills], "outside the bars of COIN"),
        ([replace(fill, price=fill.price / 20) for fill in fills], "far from the prices"),
        ([fill_at(500, side) for side in ("buy", "sell") * 40], "too few bars"),
    ]:
        with pytest.raises(DataError, match=message):
            learn_rule(bad, MARKET)


def test_parts_dust_reversals_and_an_opening_position_make_the_right_trips():
    steps = [(5, -7), (10, 1), (11, 1), (20, -1.998), (30, 3), (40, -5), (50, 2), (60, 4), (70, -4), (80, 1)]
    fills = [fill_at(bar, "buy" if amount > 0 else "sell", abs(amount)) for bar, amount in steps]
    trips, _ = round_trips(fills, MARKET)
    found = [(trip.side, trip.entry_bar, trip.exit_bar) for trip in trips]
    assert found == [(1, 10, 20), (1, 30, 40), (-1, 40, 50), (1, 60, 70)]


def test_the_command_stores_a_rule_that_the_copy_archetype_trades(tmp_path):
    fills = fills_of(RULES["dips"])
    file = export(tmp_path / "fills.csv", [*fills, replace(fills[0], symbol="OTHER")])
    with Store() as store:
        store.markets.add(MARKET)
        with pytest.raises(DataError, match=r"'COINUSD', 'OTHER'\. Choose one with --symbol"):
            imprint(store, file, "COIN")
        assert store.strategies.count() == 0
        assert "forven imprint FILE --market COIN" in archetype("copy", ["COIN"], Available.of(store)).needs

        command = ["imprint", str(file), "--market", "COIN", "--symbol", "COINUSD"]
        document = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
        record = store.strategies.get(document["id"])
        assert (record.origin, record.seen_until) == ("imprint", fills[-1].time - 20)
        assert "long_entry = rsi(close, 14) < 30\n" in CliRunner().invoke(app, command).stdout
        assert archetype("copy", ["COIN"], Available.of(store)).source == record.source
        assert archetype("copy", ["COIN"], Available.of(store, until=record.seen_until)).needs
