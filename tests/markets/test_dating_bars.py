"""Each bar is stamped with its opening and closes when its period does, however the file dates it."""

import numpy as np
import pandas as pd
import pytest

from forven_actors.operations.backtesting import backtest
from forven_core.clock import iso
from forven_core.config import Costs
from forven_core.errors import DataError
from forven_core.markets import joins
from forven_core.markets.reader import read_fills, read_market, read_series
from forven_core.markets.timeframe import bar_close, bar_close_sql, timeframe_label, timeframe_seconds
from forven_core.store import Store
from forven_core.store.sqlite import sqlite3

FREE = Costs(fee_bps=0, slippage_bps=0)
MERGE = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
HOLIDAYS = pd.to_datetime(["2024-01-15", "2024-02-19", "2024-03-29", "2024-05-27", "2024-07-04"])
SESSIONS = pd.bdate_range("2024-01-02", "2024-07-31").difference(HOLIDAYS)


def walk(index):
    close = 100 * np.exp(np.random.default_rng(1).normal(0, 0.01, len(index)).cumsum())
    before = np.append(100, close[:-1])
    high, low = np.maximum(before, close) * 1.001, np.minimum(before, close) * 0.999
    columns = {"open": before, "high": high, "low": low, "close": close, "volume": 1000.0}
    return pd.DataFrame(columns, index.rename("date"))


def periods(daily, period, dated):
    """Dated by the calendar, or by the first or last day that traded."""
    groups = daily.reset_index().groupby(daily.index.to_period(period))
    longer = groups.agg(MERGE)
    dates = {"start": longer.index.start_time, "end": longer.index.end_time.normalize()}
    dates |= {"first": groups.date.min(), "last": groups.date.max()}
    return longer.set_index(pd.DatetimeIndex(dates[dated], name="date"))


def dates_of(market):
    return pd.to_datetime(market.bars.timestamp, unit="s")


@pytest.mark.parametrize("dated", ["start", "end", "first", "last"])
@pytest.mark.parametrize(("period", "label"), [("W", "1w"), ("M", "1mo"), ("Q", "3mo"), ("Y", "12mo")])
def test_neither_a_period_nor_its_days_see_ahead_in_the_other(period, label, dated):
    daily = walk(pd.bdate_range("2019-01-01", "2027-12-31").difference(HOLIDAYS))
    on_sundays = {"dated": "end"} if (period, dated) == ("W", "end") else {}
    longer = read_market(periods(daily, period, dated), "L", **on_sundays)
    days = read_market(daily, "D")
    assert timeframe_label(longer.bar_seconds) == label
    for column in ("open", "high", "close"):
        assert joins.other_column(longer, days, column) == pytest.approx(getattr(longer.bars, column))
    seen = joins.other_column(days, longer, "close")
    known = ~np.isnan(seen)
    made_on = pd.Series(np.arange(len(daily)), daily.close)[seen[known]].to_numpy()
    assert (made_on <= np.flatnonzero(known)).all()
    assert known[known.argmax() :].all()


@pytest.mark.parametrize("label", ["1h", "1w", "1mo", "3mo", "12mo"])
def test_a_close_is_the_same_wherever_it_is_worked_out(label):
    seconds, opens = timeframe_seconds(label), pd.date_range("1968", "2025", freq="MS")
    step = pd.DateOffset(months=int(label[:-2])) if "mo" in label else pd.Timedelta(seconds=seconds)
    query = f"SELECT {bar_close_sql('opened')} FROM (SELECT ? AS opened, ? AS bar_seconds)"
    database = sqlite3.connect(":memory:")
    for opened, closed in zip(
        *(each.as_unit("s").asi8.tolist() for each in (opens, opens + step)), strict=True
    ):
        assert (
            bar_close(opened, seconds) == database.execute(query, (opened, seconds)).fetchone()[0] == closed
        )
    database.close()


def test_february_is_known_on_the_first_of_march():
    market = read_market(walk(pd.date_range("2023-01-01", periods=7, freq="MS")), "M")
    march = int(pd.Timestamp("2023-03-01").timestamp())
    assert [len(market.before(time).bars) for time in (march - 1, march)] == [1, 2]
    assert market.close_time(1) == march


@pytest.mark.parametrize(
    ("index", "opens"),
    [
        (pd.date_range("2024-01-07", periods=9, freq="W"), {"start": "2024-01-07", "end": "2024-01-01"}),
        (
            pd.date_range("2024-01", periods=9, freq="MS").shift(14, "D"),
            {"start": "2024-01-15", "end": "2023-12-16"},
        ),
    ],
)
def test_a_date_that_could_be_either_end_is_asked_about(index, opens):
    with pytest.raises(DataError, match="--dated start or --dated end"):
        read_market(walk(index), "X")
    assert {
        side: iso(read_market(walk(index), "X", dated=side).bars.timestamp[0])[:10] for side in opens
    } == opens


def test_an_exchange_s_weeks_keep_their_unix_opening_times():
    frame = walk(pd.date_range("2024-01-04", periods=9, freq="7D"))
    times = frame.index.as_unit("s").asi8
    assert (read_market(frame.reset_index().assign(date=times), "X").bars.timestamp == times).all()


@pytest.mark.parametrize("early", ["0s", "1s", "1D"])
def test_months_with_closing_times_open_on_the_first(early):
    firsts = pd.date_range("2023-01-01", periods=9, freq="MS")
    frame = walk(firsts[1:] - pd.Timedelta(early)).rename_axis("close_time")
    assert dates_of(read_market(frame, "X")).tolist() == firsts[:-1].tolist()


def test_weekly_closes_are_weekly():
    closes = walk(pd.date_range("2024-01-05", periods=10, freq="W-FRI"))[["close"]]
    market = read_market(closes, "X", instrument="equity")
    assert (len(market.bars), market.bar_seconds, market.days_per_year) == (10, 604_800, 52)
    assert iso(market.close_time(0)) == "2024-01-06T00:00:00Z"


@pytest.mark.parametrize(("period", "dated"), [("W", "start"), ("W", "last"), ("M", "start"), ("M", "end")])
@pytest.mark.parametrize("order", [1, -1])
def test_weeks_and_months_share_the_ledger_of_their_days(tmp_path, period, dated, order):
    daily = walk(pd.bdate_range("2023-01-02", "2024-07-31").difference(HOLIDAYS))
    unrelated = daily.set_axis(daily.index.shift(400, "B"))
    frames = [("DAY", daily), ("OTHER", unrelated), ("LONG", periods(daily, period, dated))]
    with Store(tmp_path) as store:
        for name, frame in frames[::order]:
            store.markets.add(read_market(frame, name))
        assert store.markets.info("LONG").shares_ledger_with == ["DAY"]


@pytest.mark.parametrize(
    "zone",
    ["Europe/London", "Europe/Paris", "Asia/Kolkata", "Australia/Sydney", "Pacific/Auckland", "US/Eastern"],
)
@pytest.mark.parametrize("form", ["offsets", "unix", "opening bell", "flag", "closes"])
def test_a_daily_bar_belongs_to_its_local_date(tmp_path, zone, form):
    local = SESSIONS.tz_localize(zone)
    times = {"unix": local.as_unit("s").asi8, "opening bell": local + pd.Timedelta("10h"), "flag": SESSIONS}
    frame = walk(SESSIONS).reset_index().assign(date=times.get(form, local))
    frame[["date", "close"] if form == "closes" else frame.columns].to_csv(tmp_path / "x.csv", index=False)
    options = {"flag": {"timezone": zone}, "closes": {"instrument": "equity"}}.get(form, {})
    market = read_market(tmp_path / "x.csv", "X", **options)
    assert dates_of(market).tolist() == SESSIONS.tolist()
    assert (market.days_per_year, market.instrument) == (252, "equity")


@pytest.mark.parametrize(("zone", "hour"), [("UTC", 22), ("America/New_York", 17), ("America/New_York", 18)])
def test_a_currencys_day_cannot_see_the_hours_after_its_close(zone, hour):
    local = pd.date_range(f"2024-01-07 {hour}:00", periods=24 * 7 * 20, freq="h")
    date = (local + pd.Timedelta(hours=24 - hour)).normalize()
    hourly = walk(local[date.day_of_week < 5].tz_localize(zone).tz_convert("UTC"))
    daily = hourly.reset_index().groupby(date[date.day_of_week < 5]).agg(MERGE | {"date": "first"})
    days = read_market(daily.set_index("date"), "D")
    assert joins.other_column(days, read_market(hourly, "H"), "close") == pytest.approx(days.bars.close)
    assert (days.bar_seconds, days.days_per_year) == (86_400, 260)


def test_a_share_whose_midnight_is_a_currencys_rollover_keeps_its_local_date():
    frame = walk(SESSIONS.tz_localize("Africa/Johannesburg").tz_convert("UTC"))
    frame["open"] = (frame.open + frame.close) / 2
    assert dates_of(read_market(frame, "X")).tolist() == SESSIONS.tolist()


def test_days_that_fill_their_24_hours_keep_their_opening_times():
    index = pd.date_range("2024-01-01", periods=20, tz="Asia/Hong_Kong")
    assert (read_market(walk(index), "X").bars.timestamp == index.as_unit("s").asi8).all()


@pytest.mark.parametrize(
    ("zone", "hours"), [("Australia/Sydney", range(10, 16)), ("US/Eastern", range(4, 20))]
)
def test_a_session_that_runs_over_midnight_utc_is_one_day(zone, hours):
    index = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in SESSIONS for hour in hours])
    market = read_market(walk(index.tz_localize(zone)), "X")
    assert (market.days_per_year, market.instrument) == (252, "equity")


@pytest.mark.parametrize("filled_with", ["the close", "the row"])
@pytest.mark.parametrize("step", ["D", "h"])
def test_rows_that_fill_weekends_and_holidays_are_left_out(step, filled_with):
    every = pd.date_range("2024-01-02", "2024-03-01", freq=step)
    traded = every[every.normalize().isin(SESSIONS)]
    frame = walk(traded).reindex(every).ffill()
    if filled_with == "the close":
        frame.loc[~every.isin(traded), ["open", "high", "low"]] = frame.close
        frame.loc[~every.isin(traded), "volume"] = 0
    assert dates_of(read_market(frame, "X")).tolist() == traded.tolist()


def test_a_quiet_day_in_a_market_that_never_shuts_is_kept():
    frame = walk(pd.date_range("2024-01-01", periods=30))
    frame.iloc[5] = [*[frame.close.iloc[4]] * 4, 0]
    assert len(read_market(frame, "X").bars) == 30


@pytest.mark.parametrize(
    ("timeframe", "days", "entry"),
    [("1w", "B", "2024-01-08"), ("1w", "D", "2024-01-08"), ("1mo", "B", "2024-02-01")],
)
def test_a_longer_bar_is_read_as_soon_as_it_is_over(timeframe, days, entry):
    frame = walk(pd.date_range("2024-01-01", periods=40, freq=days))
    run = backtest(f"long_entry = higher('{timeframe}', close > 0); max_bars = 60", data=frame, costs=FREE)
    assert iso(run.result.trades[0].entry_time)[:10] == entry


def test_a_series_sums_by_calendar_month():
    series = read_series(
        pd.Series(1.0, pd.date_range("2023", "2023-04-30"), name="x"), sum_seconds=2_629_746
    ).series
    assert series.value.tolist() == [31, 28, 31, 30]
    assert [iso(each)[5:10] for each in series.known_at] == ["02-01", "03-01", "04-01", "05-01"]


@pytest.mark.parametrize(
    ("heading", "cell", "options"),
    [
        ("Date (+08:00)", "2024-01-15 08:0{}:00", {}),
        ("Date(UTC+8)", "2024-01-15 08:0{}", {}),
        ("Time GMT-0500", "2024-01-14 19:0{}:00", {}),
        ("Time (Asia/Tokyo)", "2024-01-15 09:0{}:00", {}),
        ("Date (+08:00)", "2024-01-15 00:0{}:00Z", {}),
        ("date", "20240114 19:0{}:00 US/Eastern", {}),
        ("date", "2024-01-14 7:0{} PM America/New_York", {"timezone": "Asia/Tokyo"}),
        ("date", "2024-01-14 19:0{}:00 EST", {"timezone": "America/New_York"}),
    ],
)
def test_a_zone_in_the_heading_or_after_the_time_is_honoured(tmp_path, heading, cell, options):
    path = tmp_path / "x.csv"
    path.write_text(
        f"{heading},open,high,low,close\n" + "".join(f"{cell.format(at)},2,3,1,2\n" for at in range(3))
    )
    assert iso(read_market(path, "X", **options).bars.timestamp[0]) == "2024-01-15T00:00:00Z"
    path.write_text(f"{heading},symbol,side,quantity,price\n{cell.format(0)},ABC,buy,1,100\n")
    assert iso(read_fills(path, **options)[0].time) == "2024-01-15T00:00:00Z"
