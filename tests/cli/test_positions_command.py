"""`forven positions` gives what the backtest goes on to hold."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from forven_actors import HiveController
from forven_core.config import Costs
from forven_core.evidence import Evidence
from forven_core.markets.bars import MemberTerms, Series
from forven_core.markets.generated import noise_market
from forven_core.markets.instrument import Instrument
from forven_core.store.certificates import current_engine
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.positions import next_positions

DAY, FREE = 86_400, Costs(fee_bps=0, slippage_bps=0)
MARKETS = [noise_market(name, seed, years=1, bar_seconds=DAY) for seed, name in enumerate("ABC")]
ENTRIES = "z = zscore(close, 10)\nlong_entry = z < -1\nshort_entry = z > 1\nmax_bars = 5\nsize = 0.5"


@pytest.mark.parametrize(
    ("text", "members"),
    [
        ("weight = cross_rank(roc(close, 5)) - 0.4\ntarget_volatility = 0.2\nbuffer = 0.2", 3),
        ("weight = 0.2 * sign(roc(close, 5))\nrebalance_bars = 4", 1),
        (ENTRIES, 1),
        (ENTRIES, 3),
    ],
)
def test_they_are_what_the_backtest_holds_at_the_next_open(text, members):
    rule, markets = parse(text), MARKETS[:members]
    whole, seen = History(markets, FREE).run(rule), 0
    for row in range(100, 130):
        wanted = next_positions(rule, [each.before(int(whole.timestamp[row])) for each in markets], FREE)
        moves = np.array([each.bars.close[row] / each.bars.open[row] for each in markets])
        at_open = whole.holdings.weights[row] * whole.equity[row] / whole.equity[row - 1] / moves
        assert [each.weight for each in wanted] == pytest.approx(at_open, abs=1e-5)
        seen += at_open.any()
    assert seen > 10


def test_stops_targets_and_a_hedge_are_given():
    market = MARKETS[0]
    rule = parse(
        "long_entry = cumulative(close > 0) == 360\ntrailing_stop = 0.3 * close\ntake_profit = close"
    )
    ((_, _, stop, target),) = next_positions(rule, [market], FREE)
    signal = market.bars.close[359]
    assert (stop, target) == pytest.approx((market.bars.high[360:].max() - 0.3 * signal, 2 * signal))
    hedged = parse("hedge = 'B'\nhedge_ratio = 3\nlong_entry = cumulative(close > 0) == 365")
    wanted = next_positions(hedged, [replace(market, others={"B": MARKETS[1]})], FREE)
    assert {each.market.name: each.weight for each in wanted} == pytest.approx({"A": 0.25, "B": -0.75})


def test_the_command_gives_orders_labels_the_rule_and_takes_no_look(forven, document, store, tmp_path):
    store.markets.add_universe("U", MARKETS)
    (held := tmp_path / "held.csv").write_text("Symbol;Quantity\nA;1,5\nU/B;-2\nXYZ;3\n")
    asked = (
        "positions",
        "weight = 0.6 / members()",
        "--market",
        "U",
        "--capital",
        50_000,
        "--holdings",
        held,
    )
    found = document(*asked)
    units = [10_000 / each.bars.close[-1] for each in MARKETS]
    assert [each["quantity"] for each in found["positions"]] == pytest.approx(units)
    assert [each["order"] for each in found["positions"]] == pytest.approx(np.subtract(units, [1.5, -2, 0]))
    assert (found["as_of"], found["certified"], found["stale"]) == ("2018-12-31T00:00:00Z", False, True)
    assert all(words in forven(*asked).out for words in ("not certified", "stale", "XYZ", "+10,000"))
    assert [row["market"] for row in csv.DictReader(io.StringIO(forven(*asked, "--csv").out))] == [
        "U/A",
        "U/B",
        "U/C",
    ]
    assert store.looks.total() == 0
    for rows in ("A,n/a\nB,2", "A,1\nB,", "A,1\n,2"):
        held.write_text(f"market,quantity\n{rows}\n")
        assert "row" in forven(*asked).err


def test_a_futures_quantity_is_in_contracts_if_they_are_known():
    stamps = MARKETS[0].bars.timestamp
    real = {"price": Series(stamps, stamps + DAY, np.full(len(stamps), 80.0))}
    known, unknown = (replace(each, instrument=Instrument.FUTURE) for each in MARKETS[:2])
    with HiveController() as hive:
        hive.store.markets.add_universe(
            "F", [replace(known, columns=real, terms=MemberTerms(multiplier=1000)), unknown]
        )
        found = hive.positions("weight = -0.4", "F", capital=1e6)
        rule = "long_entry = cumulative(close > 0) == 365\nstop_loss = 0.1 * close"
        stopped = hive.positions(rule, "F", capital=1e6).positions[0]
    assert [(each.notional, each.quantity) for each in found.positions] == [(-4e5, -5), (-4e5, None)]
    assert (stopped.price, stopped.stop) == pytest.approx((80, 72), rel=1e-3)


@pytest.mark.parametrize("text", ["weight = 1 / members()", "long_entry = close > 0"])
def test_a_holding_in_a_member_that_has_ended_is_sold(text):
    with HiveController() as hive:
        hive.store.markets.add_universe("U", [MARKETS[0], replace(MARKETS[1], bars=MARKETS[1].bars[:-9])])
        kept, ended = hive.positions(text, "U", capital=1000, holdings={"a": 1, "b": 7}).positions
    assert (kept.held, ended.market, ended.weight, ended.order) == (1, "U/B", 0, -7)


def test_a_certificate_goes_with_the_rules_text_and_covers_its_members_until_it_is_archived():
    text = "weight = 1 / members()"
    with HiveController() as hive:
        store = hive.store
        store.markets.add_universe("U", MARKETS)
        id = store.strategies.add(
            text, parse(text).version, ["U"], Costs(), origin="user", seen_until=None
        ).id
        terms = {"data": "d", "engine": f"{current_engine()} default 10000", "members": ["U/A", "U/B"]}
        store.evidence.put(Evidence(strategy_id=id, verdict="certified", reason="", checks=[], **terms))
        found = hive.positions(text, "U", capital=1000)
        assert found.certified and "does not cover them: U/C." in " ".join(found.warnings)
        store.strategies.move(id, "archived", "Its edge has gone.")
        found = hive.positions(id, capital=1000)
        assert not found.certified and "archived" in found.warnings[0]
