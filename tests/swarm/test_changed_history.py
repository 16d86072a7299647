"""A running agent trades as its backtest does after rows that it has gone by are revised, or come late."""

from dataclasses import replace

import numpy as np
import pytest
from swarm_cases import BIRTH, DAY, FIRST, HOUR, UNSTEERED, Bench, market

from forven_core.config import Costs
from forven_core.markets.bars import Series
from forven_core.store.books import Books
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

FREE, NOW = Costs(fee_bps=0, slippage_bps=0), BIRTH + DAY
TIMES = np.arange(FIRST, NOW + DAY, 6 * HOUR)
SERIES = Series(TIMES, TIMES, np.sin(np.arange(len(TIMES))))
A, B = market("A").before(NOW + DAY), market("B").before(NOW + DAY)


def unfinished_bar():
    known = A.before(NOW)
    volume = np.append(known.bars.volume[:-1], known.bars.volume[-1] / 2)
    return replace(known, bars=replace(known.bars, volume=volume))


def unfinished_value():
    known = SERIES.before(NOW)
    return replace(known, value=np.append(known.value[:-1], 0))


def without_a_value():
    return Series(*(np.delete(column, -2) for column in vars(SERIES.before(NOW)).values()))


@pytest.mark.parametrize(
    ("reads", "own", "other", "series"),
    [
        ("volume", unfinished_bar(), B, SERIES),
        ("series('S')", A, B, unfinished_value()),
        ("series('S')", A, B, without_a_value()),
        ("series('S')", A, B, SERIES.before(NOW - 7 * HOUR)),
        ("other('B')", A, B.before(NOW - 2 * HOUR), SERIES),
    ],
    ids=["completed bar", "revised value", "filled hole", "late value", "late market"],
)
def test_what_it_trades_afterwards_is_its_backtest(forven_home, reads, own, other, series):
    rule = f"long_entry = True\nmax_bars = 1\nsize = 0.01 + abs(sma({reads}, 30)) % 0.37"
    bench = Bench(forven_home, own, other, costs=FREE, **UNSTEERED)
    bench.store.series.add("S", series)
    agent = bench.spawn(rule, "A")
    bench.run(1)
    bench.store.markets.add_many([A, B])
    bench.store.series.add("S", SERIES)
    bench.run(1)
    whole = replace(A, others={"B": B}, series={"S": SERIES})
    tested = Backtester(whole, FREE).run(parse(rule), A.bars.count_before(BIRTH)).trades[:-1]
    made = {trade["entry_time"]: trade["net_return"] for trade in Books(bench.store).trades(agent)}
    later = {trade.entry_time: trade.net_return for trade in tested if trade.entry_time >= NOW}
    assert len(later) > 10
    assert {time: made.get(time) for time in later} == pytest.approx(later)
