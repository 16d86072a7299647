"""Real ccxt objects for Binance and Hyperliquid: paging, closed bars, funding and resuming."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from loopback import Reply
from venues import DAY, HOUR, Binance, Hyperliquid, at, candles, rates

from forven_core.errors import DataError, ForvenError, NotFoundError
from forven_core.exchanges import download
from forven_core.exchanges.connection import ExchangeError
from forven_core.markets.bars import COLUMNS
from forven_core.markets.instrument import Instrument
from forven_core.store.recent import News, Recent

START = at("2020-01-01")
SPOT, PERPETUAL = ("binance", "BTC/USDT"), ("binance", "BTC/USDT:USDT")


def table(market):
    rows = zip(*(getattr(market.bars, name).tolist() for name in COLUMNS), strict=True)
    return {row[0]: row[1:] for row in rows}


def settlements(market):
    return dict(zip(market.funding.time.tolist(), market.funding.value.tolist(), strict=True))


def hours(count, kind=Binance, funding_step=8 * HOUR):
    """A venue with `count` closed bars and, so far, no forming one."""
    end = START + count * HOUR
    return kind(end + 600, candles(START, count), rates(START, end, funding_step))


class Windowed(Binance):
    """Like OKX and Coinbase, it looks no further than one page's worth of time."""

    def _klines(self, params):
        end = int(params["startTime"]) + int(params["limit"]) * HOUR * 1000 - 1
        return super()._klines(params | {"endTime": end})


def test_every_page_of_a_history_deeper_than_ccxts_paginator_arrives(serve, fetch):
    server, seen = serve(hours(10_500)), []
    fetched, market = fetch(*SPOT, "1h", "2020-01-01", progress=lambda *step: seen.append(step))
    assert table(market) == server.venue.bars
    assert (market.name, market.instrument, market.funding) == ("binance:BTC/USDT:1h", Instrument.SPOT, None)
    assert (fetched.received_since, fetched.received_until) == (START, START + 10_500 * HOUR)
    assert (fetched.added_rows, fetched.notes) == (10_500, [])
    assert len(server.asked("klines")) == 11
    assert [step[1:3] for step in seen] == [(min(n * 1000, 10_500), 10_500) for n in range(1, 12)]


@pytest.mark.parametrize("kind", [Binance, Windowed])
def test_short_and_empty_pages_are_not_the_end_and_holes_stay(serve, fetch, kind):
    venue = hours(4500, kind)
    for hour in [5, *range(700, 3200)]:
        del venue.bars[START + hour * HOUR]
    serve(venue)
    fetched, market = fetch(*SPOT, since=START)
    assert table(market) == venue.bars
    assert fetched.market.gaps == 2
    assert "longest gap runs from 2020-01-30T04:00:00Z to 2020-05-13T08:00:00Z" in fetched.notes[0]


@pytest.mark.parametrize("kind", [Binance, Windowed])
def test_a_listing_after_since_and_an_early_end_are_reported(serve, fetch, kind):
    venue = hours(50, kind)
    venue.now += 100 * DAY
    serve(venue)
    fetched, market = fetch(*SPOT, since="2019-01-01")
    assert table(market) == venue.bars
    assert (fetched.asked_since, fetched.received_since) == (at("2019-01-01"), START)
    assert (fetched.asked_until, fetched.received_until) == (venue.now, START + 50 * HOUR)
    assert "nothing before 2020-01-01T00:00:00Z" in fetched.notes[0]
    assert "nothing after 2020-01-03T02:00:00Z" in fetched.notes[1]


def test_hyperliquid_keeps_5000_bars_and_settles_hourly(serve, fetch):
    server = serve(hours(6000, Hyperliquid, HOUR))
    fetched, market = fetch("hyperliquid", "BTC/USDC:USDC", since=START)
    kept = START + 1000 * HOUR
    assert table(market) == candles(kept, 5000)
    assert settlements(market) == rates(kept, START + 6000 * HOUR, HOUR)
    assert (fetched.asked_since, fetched.received_since) == (START, kept)
    assert ["keeps no more bars" in note for note in fetched.notes] == [True]
    assert len(server.asked("candleSnapshot")) == 1


@pytest.mark.parametrize(
    ("now", "sent_to", "newest"),
    [
        ("10:20", "10:00", "09:00"),
        ("10:20", "09:00", "09:00"),
        ("10:00:04", "10:00", "08:00"),
        ("10:00:05", "10:00", "09:00"),
    ],
)
def test_the_exchanges_clock_says_which_bar_has_closed(serve, fetch, now, sent_to, newest):
    serve(Binance(at(f"2020-01-01T{now}"), candles(START, int(sent_to[:2]) + 1)))
    _, market = fetch(*SPOT, since=START)
    assert market.bars.timestamp[-1] == at(f"2020-01-01T{newest}")


def test_until_is_exclusive_and_offsets_count(serve, fetch):
    serve(hours(100))
    _, market = fetch(*SPOT, "60m", "2020-01-01T03:30+01:00", "2020-01-02")
    assert table(market) == candles(START + 3 * HOUR, 21)


def test_weeks_start_on_the_exchanges_day(serve, fetch):
    monday = at("2020-01-06")
    serve(Binance(monday + 30 * DAY, candles(monday, 5, 7 * DAY)))
    assert table(fetch(*SPOT, "1w", monday)[1]) == candles(monday, 4, 7 * DAY)


def test_the_hosts_time_zone_changes_nothing(serve, fetch):
    serve(hours(60))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "NPT-5:45")
            time.tzset()
            _, market = fetch(*SPOT, since="2020-01-02")
    finally:
        time.tzset()
    assert table(market) == candles(START + DAY, 36)


def test_an_impossible_bar_is_left_out_and_counted(serve, fetch):
    venue = hours(10)
    venue.bars[START + HOUR] = (100, 99, 101, 100, 1)
    serve(venue)
    fetched, market = fetch(*SPOT)
    assert (fetched.dropped_rows, fetched.market.gaps, len(market.bars)) == (1, 1, 9)


def test_funding_is_events_whose_interval_changes(serve, fetch):
    venue = hours(3000)
    venue.funding |= rates(START + 1200 * HOUR, START + 2400 * HOUR, HOUR)
    serve(venue)
    fetched, market = fetch(*PERPETUAL, since=START)
    assert market.instrument is Instrument.PERPETUAL
    assert settlements(market) == venue.funding
    assert (fetched.added_funding, fetched.notes) == (len(venue.funding), [])


@pytest.mark.parametrize(
    ("step", "missing", "expected"),
    [
        (8, [24], "between 2020-01-01T16:00:00Z and 2020-01-02T00:00:00Z,"),
        (1, [24, 25], "between 2020-01-01T23:00:00Z and 2020-01-02T01:00:00Z,"),
        (8, [0, 8, 16], "between 2020-01-01T00:00:00Z and 2020-01-01T16:00:00Z,"),
    ],
)
def test_missing_funding_is_reported_and_asked_for_again(serve, fetch, step, missing, expected):
    venue = hours(96, funding_step=step * HOUR)
    late = {START + hour * HOUR: venue.funding.pop(START + hour * HOUR) for hour in missing}
    serve(venue)
    fetched, market = fetch(*PERPETUAL)
    assert settlements(market) == venue.funding
    assert [expected in note for note in fetched.notes] == [True]

    venue.funding |= late
    fetched, market = fetch(*PERPETUAL)
    assert (settlements(market), fetched.notes) == (venue.funding, [])


def test_no_funding_at_all_is_not_zero_funding(serve, fetch):
    serve(Binance(START + 2 * DAY + 60, candles(START, 48)))
    fetched, market = fetch(*PERPETUAL)
    assert market.funding is None
    assert "Funding is missing between 2020-01-01T00:00:00Z and 2020-01-03" in fetched.notes[0]


def test_fetching_again_asks_only_for_what_is_missing(serve, fetch):
    server = serve(hours(5000))
    fetch(*PERPETUAL, since=START + 1000 * HOUR, until=START + 2000 * HOUR)
    fetch(*PERPETUAL, since=START + 3000 * HOUR, until=START + 4000 * HOUR)
    server.requests.clear()
    fetched, market = fetch(*PERPETUAL, since=START)
    assert (table(market), settlements(market)) == (server.venue.bars, server.venue.funding)
    assert fetched.added_rows == 3000
    compared, *pages = [(int(each["startTime"]) // 1000 - START) // HOUR for each in server.asked("klines")]
    assert (compared, pages) == (3980, [0, 500, 2000, 2500, 4000, 4500])

    server.requests.clear()
    fetched, _ = fetch(*PERPETUAL)
    assert (fetched.added_rows, fetched.added_funding) == (0, 0)
    assert (len(server.asked("klines")), server.asked("fundingRate")) == (1, [])


def interrupt_at(count):
    def progress(task, done, total, note):
        if done >= count:
            raise KeyboardInterrupt

    return progress


def test_an_interrupted_fetch_stores_nothing_and_resumes(serve, fetch, store):
    server = serve(hours(3500))
    with pytest.raises(KeyboardInterrupt):
        fetch(*SPOT, since=START, progress=interrupt_at(2000))
    assert store.markets.names() == []

    (pages,) = (store.home / "fetches").glob("*.bars")
    pages.write_bytes(pages.read_bytes()[:-5])  # as if killed while writing
    server.requests.clear()
    _, market = fetch(*SPOT, since=START)
    assert table(market) == server.venue.bars
    assert [int(each["startTime"]) for each in server.asked("klines")] == [
        (START + hour * HOUR) * 1000 for hour in (1999, 2999)
    ]
    assert not pages.exists()


def test_pages_outside_a_narrower_range_are_kept_and_not_stored(serve, fetch):
    server = serve(hours(2500))
    with pytest.raises(KeyboardInterrupt):
        fetch(*SPOT, since=START, progress=interrupt_at(2000))
    assert len(fetch(*SPOT, since=START, until=START + DAY)[1].bars) == 24
    assert table(fetch(*SPOT)[1]) == server.venue.bars
    assert len(server.asked("klines")) == 4


def test_bars_are_not_stored_without_their_funding(serve, fetch, store):
    server = serve(hours(2500))
    server.fail(Reply("", 503), "fundingRate", after=1)
    with pytest.raises(ExchangeError, match=r"HTTP 503.*resumes"):
        fetch(*PERPETUAL, since=START)
    assert store.markets.names() == []

    server.faults.clear()
    server.requests.clear()
    _, market = fetch(*PERPETUAL, since=START)
    assert (table(market), settlements(market)) == (server.venue.bars, server.venue.funding)
    assert server.asked("klines") == []
    assert int(server.asked("fundingRate")[0]["startTime"]) > (START + 900 * HOUR) * 1000


def test_saving_reads_and_stores_the_history_no_more_often_for_more_pages(serve, fetch, store, monkeypatch):
    calls = []
    for owner, name in [(download.np, "fromfile"), (store.markets, "add")]:
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real: calls.append(real) or real(*given))
    serve(hours(6000))
    fetch(*SPOT, since=START + 5500 * HOUR, name="one page")
    for_one_page = len(calls)
    fetch(*SPOT, since=START, name="six pages")
    assert len(calls) == 2 * for_one_page > 0


def test_one_listing_is_fetched_once_at_a_time(serve, fetch):
    serve(hours(10))
    failures = []
    with ThreadPoolExecutor(1) as pool:
        fetch(*SPOT, progress=lambda *_: failures.append(pool.submit(fetch, *SPOT).exception()))
    assert isinstance(failures[0], ForvenError)
    assert "already being fetched" in str(failures[0])


def test_another_market_is_not_spliced_onto_a_name(serve, fetch, store):
    venue = serve(hours(100)).venue
    _, before = fetch(*SPOT, until=START + DAY, name="BTC")
    with pytest.raises(DataError, match="holds 1h spot bars, and these are 1h perpetual"):
        fetch(*PERPETUAL, name="BTC")
    with pytest.raises(DataError, match="holds 1h spot bars, and these are 4h spot"):
        fetch(*SPOT, "4h", name="BTC")
    venue.bars = candles(START, 100, level=7)
    with pytest.raises(DataError, match=r"BTC closed at .* Give another --name"):
        fetch(*SPOT, since=START + 2 * DAY, name="BTC")
    assert table(store.markets.load("BTC")) == table(before)


@pytest.mark.parametrize(
    ("level", "venues", "in_dollars"),
    [(100, 1, True), (3, 1, True), (0.2, 1, True), (30_000, 12, True), (100, 12, False), (1, 1, False)],
)
def test_volume_in_the_quote_currency_is_not_joined_to_units(serve, fetch, store, level, venues, in_dollars):
    """The file's volume is that of as many `venues` as this one."""
    venue = serve(hours(100)).venue
    served = {time: (level, level * 1.01, level * 0.99, level, 5.0 + time % 7) for time in venue.bars}
    unit = venues * (level if in_dollars else 1)
    venue.bars = {time: (*bar[:4], bar[4] * unit) for time, bar in served.items()}
    fetch(*SPOT, until=START + DAY, name="BTC")
    venue.bars = served
    with pytest.raises(DataError, match="in the quote currency") if in_dollars else nullcontext():
        fetch(*SPOT, name="BTC")
    assert store.markets.info("BTC").rows == (24 if in_dollars else 100)


def test_a_revised_bar_is_not_rewritten_and_does_not_block(serve, fetch):
    venue = serve(hours(100)).venue
    original = dict(venue.bars)
    fetch(*SPOT, until=START + DAY)
    for hour, volume in ((22, 12345.0), (23, 0.5)):
        venue.bars[START + hour * HOUR] = (*original[START + hour * HOUR][:4], volume)
    assert table(fetch(*SPOT)[1]) == original


def test_a_last_bar_that_was_stored_unfinished_is_completed(serve, fetch):
    venue = serve(hours(100)).venue
    finished, last = dict(venue.bars), START + 23 * HOUR
    venue.bars[last] = (*[finished[last][0]] * 4, 0.5)
    fetch(*SPOT, until=START + DAY)
    venue.bars[last] = finished[last]
    fetched, market = fetch(*SPOT)
    assert (table(market), fetched.added_rows) == (finished, len(finished) - 24)
    assert "still forming" in fetched.notes[-1]


def test_a_range_with_no_bars_stores_nothing(serve, fetch, store):
    serve(hours(10))
    with pytest.raises(NotFoundError, match="binance has no closed 1h bar of BTC/USDT from 2019-01-01"):
        fetch(*SPOT, since="2019-01-01", until="2019-02-01")
    assert store.markets.names() == []


def test_real_perpetual_bars_and_funding_come_back_as_served(serve, fetch, shared):
    import pandas as pd

    def read(name):
        frame = pd.read_csv(shared / "data" / name, nrows=4000)
        times = (
            pd.to_datetime(frame.pop("timestamp"), utc=True, format="ISO8601")
            .dt.as_unit("s")
            .astype(np.int64)
        )
        return dict(zip(times.tolist(), frame.itertuples(index=False, name=None), strict=True))

    bars = {time: bar[:5] for time, bar in read("BTCUSDT-binance-perp-1h.csv.gz").items()}
    end = max(bars) + HOUR
    funding = {
        t: row[0] for t, row in read("BTCUSDT-binance-funding-8h.csv.gz").items() if min(bars) <= t <= end
    }
    serve(Binance(end + 60, bars, funding))
    _, market = fetch(*PERPETUAL)
    assert table(market) == bars
    assert settlements(market) == pytest.approx(funding, abs=1e-8)


def test_a_fetch_asks_about_a_fall_across_a_halt_once_and_the_feed_keeps_one(serve, fetch, store):
    venue = serve(hours(200)).venue
    prices = {hour: 100.0 if hour < 20 else 0.1 for hour in [*range(20), *range(116, 200)]}
    venue.bars = {START + hour * HOUR: (*[price] * 4, 5.0) for hour, price in prices.items()}
    with pytest.raises(DataError, match=r"falls 1,000\.0-fold .* --jumps splice"):
        fetch(*SPOT, until=START + 150 * HOUR, name="X")
    fetch(*SPOT, until=START + 150 * HOUR, name="X", jumps="splice")
    _, market = fetch(*SPOT, name="X")
    assert market.bars.close == pytest.approx([0.1] * 104)

    Recent(store).add("X", News(np.array([[START + 210 * HOUR, *[0.001] * 4, 5.0]])))
    Recent(store).fold("X")
    assert store.markets.load("X").bars.close == pytest.approx([0.1] * 104 + [0.001])
    assert store.markets.as_written("X").bars.close[0] == 100
