import json

import pandas as pd
import pytest

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.reader import (
    read_events,
    read_fills,
    read_funding,
    read_market,
    read_series,
    read_source,
)

START, HOUR, DAY = 1_704_067_200, 3600, 86_400  # Monday 2024-01-01


@pytest.fixture
def file(tmp_path):
    def write(*lines, name="data.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def test_irregular_prices_become_bars_of_those_prices_alone(file):
    points = [(19, 0.4), (900, 0.7), (1800, 0.3), (3599, 0.5), (3 * HOUR + 5, 0.9), (4 * HOUR, 1)]
    history = json.dumps({"history": [{"t": START + at, "p": price} for at, price in points]})
    market = read_market(file(history, name="a.json"), "M", timeframe="1h", outcome=1)
    assert [column.tolist() for column in vars(market.bars).values()] == [
        [START, START + 3 * HOUR],
        [0.4, 0.9],
        [0.7, 0.9],
        [0.3, 0.9],
        [0.5, 0.9],
        [0, 0],
    ]
    assert (market.instrument, market.resolution) == ("binary", (START + 4 * HOUR, 1))


def test_wide_cents_and_long_fractions_give_the_same_markets(file):
    prices = {"Hold": [None, 98.5, 99], "Cut >25": [1, 1, 1]}
    wide = pd.DataFrame({"timestamp": [START + at * HOUR for at in range(3)], **prices})
    long = wide.melt("timestamp", var_name="market", value_name="price").dropna()
    long = long.assign(
        price=long.price / 100, resolution=(long.market == "Hold") * 1, market="FED: " + long.market
    )
    from_wide, from_long = (read_source(each, "F").markets for each in (wide, long))
    assert [each.name for each in from_wide] == [each.name for each in from_long] == ["F/Hold", "F/Cut >25"]
    assert [each.bars.close.tolist() for each in from_wide] == [[0.985, 0.99], [0.01] * 3]
    assert [each.resolution for each in from_long] == [(START + 3 * HOUR, 1), (START + 3 * HOUR, 0)]
    for unresolved, resolved in zip(from_wide, from_long, strict=True):
        assert unresolved.fingerprint() != resolved.fingerprint()
        last = START + 3 * HOUR - 1
        assert unresolved.before(last).fingerprint() == resolved.before(last).fingerprint()
    assert read_market(wide, "F", select="cut >25").bars.close.tolist() == [0.01] * 3
    with pytest.raises(DataError, match="holds 2 markets"):
        read_market(wide, "F")


def test_a_cheap_coin_is_not_taken_for_a_chance(file):
    path = file("date,price", "2024-01-01,0.08", "2024-01-02,0.09")
    with pytest.raises(DataError, match="--instrument"):
        read_market(path, "M")
    assert read_market(path, "M", instrument="spot").instrument == "spot"


def test_the_instrument_follows_the_calendar_or_the_funding(file):
    def bars(days):
        return pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], 5.0), days)

    weekdays = pd.bdate_range("2023-01-02", "2023-12-29")
    funding = file("calc_time,funding_interval_hours,last_funding_rate", f"{START}007,8,0.01%")
    assert read_market(bars(weekdays.delete(slice(9, None, 25))), "M").instrument == "equity"
    assert read_market(bars(weekdays), "M").instrument == "spot"
    market = read_market(bars(pd.date_range("2024-01-01", periods=3)), "M", funding=funding)
    assert (market.instrument, market.funding.time.tolist(), market.funding.value.tolist()) == (
        "perpetual",
        [START],
        [0.0001],
    )
    assert read_funding(file("time,Funding Rate (%)", f"{START},0.01")).value.tolist() == [0.0001]


@pytest.mark.parametrize(
    ("frequency", "stamp", "known"),
    [
        ("4h", "2024-01-01T04", "2024-01-01T08"),
        ("D", "2024-01-05T00", "2024-01-06T00"),
        ("B", "2024-01-02T00", "2024-01-05T00"),
        # Friday's figure, with Monday a holiday, comes out on Tuesday.
        ("B", "2024-01-12T00", "2024-01-17T00"),
        ("MS", "2024-01-01T00", "2024-03-01T00"),
    ],
)
def test_a_value_is_known_only_when_it_safely_would_have_been(frequency, stamp, known):
    values = pd.Series(1.5, pd.date_range("2024-01-01", periods=30, freq=frequency), name="x")
    series = read_series(values).series
    assert {iso(at)[:13]: iso(when)[:13] for at, when in zip(series.time, series.known_at, strict=True)}[
        stamp
    ] == known
    series = read_series(values, lag_seconds=60).series
    assert set(series.known_at - series.time) == {60}


def test_a_series_takes_stated_times_skips_blanks_and_offers_its_columns(file):
    path = file(
        "date,a,b,published",
        "2024-01-01,1,4,2024-02-01",
        "2024-01-02,.,5,",
        "2024-01-03,3,6,2024-01-04 13:30",
    )
    reading = read_series(path)
    assert (reading.series.value.tolist(), reading.tally.empty_rows) == ([3, 1], 1)
    assert list(map(iso, reading.series.known_at)) == ["2024-01-04T13:30:00Z", "2024-02-02T00:00:00Z"]
    assert sorted(read_series(path, select="B").series.value) == [4, 5, 6]


def test_liquidations_are_summed_by_period(file):
    path = file("time,usd", f"{START + 5},10", f"{START + 5},10", f"{START + 5},20", f"{START + 2 * HOUR},7")
    with pytest.raises(DataError, match="--sum"):
        read_series(path)
    series = read_series(path, sum_seconds=HOUR).series
    assert (series.value.tolist(), (series.known_at - START).tolist()) == (
        [40, 0, 7],
        [HOUR, 2 * HOUR, 3 * HOUR],
    )


def test_an_event_is_a_surprise_unless_something_says_otherwise(file):
    path = file("date,scheduled", "2024-01-11,no", "2024-01-31,yes")

    def known(source, **options):
        return ((read_events(source, **options).series.known_at - START) / DAY).tolist()

    assert known(path) == [11, 31]
    assert known(path, timezone="-06:00") == [11.25, 31.25]
    assert known(path, notice_seconds=25 * DAY) == [5, 11]
    assert known(file("date,announced", "2024-01-11 18:00,", "2024-01-31,2024-01-02")) == [2, 10.75]


def test_fills_come_oldest_first_with_equal_ones_kept(file):
    path = file(
        "Date(UTC);Pair;Side;Price;Executed;Amount;Fee",
        "13.01.2024 10:00:01;LTCBTC;SELL;0,5;2LTC;1BTC;0,001BTC",
        *["13.01.2024 10:00:00;LTCBTC;BUY;0,25;1,5LTC;0,375BTC;"] * 2,
    )
    fills = read_fills(path)
    assert [(each.side, each.price, each.quantity, each.fee, each.fee_asset) for each in fills] == [
        *[("buy", 0.25, 1.5, None, None)] * 2,
        ("sell", 0.5, 2, 0.001, "BTC"),
    ]
    with pytest.raises(DataError, match="row 2: side 'HOLD' is neither"):
        read_fills(file("time,symbol,side,price,qty", f"{START},X,HOLD,1,1"))


def test_real_fills_and_prediction_markets_are_read_as_recorded(shared):
    expected = json.loads((shared / "files" / "expected.json").read_text())
    for name in ("fills-binance-trades.csv", "fills-coinbase-pro.csv"):
        fills, first = read_fills(shared / "files" / name), expected[name]["first_fill"]
        assert (len(fills), fills[0].time) == (
            2,
            pytest.approx(pd.Timestamp(first.pop("timestamp")).timestamp(), abs=1e-6),
        )
        assert {field: getattr(fills[0], field) for field in first} == first
    wide = read_market(shared / "files" / "kalshi-price-history.csv", "M", select="Cut 25bps").bars
    long = read_market(shared / "data" / "kalshi-fed-jan2026-1h.csv", "M", select="Cut 25bps").bars
    assert (len(wide), iso(wide.timestamp[0]), wide.close[0]) == (300, "2025-10-07T02:00:00Z", 0.34)
    assert wide.close == pytest.approx(long.close[:300])
    compact = read_market(shared / "files" / "polymarket-prices-history-compact.json", "M")
    assert (compact.bars.close.tolist(), compact.bar_seconds) == ([0.425, 0.425], HOUR)
