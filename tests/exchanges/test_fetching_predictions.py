"""Real ccxt objects for Kalshi and Polymarket: prices from 0 to 1, and the resolution."""

import json
from types import SimpleNamespace

import pytest
from venues import DAY, HOUR, Kalshi, Polymarket, at, candles, stamp

from forven_core.errors import DataError, NotFoundError
from forven_core.markets.bars import Resolution
from forven_core.markets.instrument import Instrument

START = at("2024-03-01")
END = START + 2 * DAY
TICKER = "KXRAIN-24MAR-T1"


def closes(market):
    return dict(zip(market.bars.timestamp.tolist(), market.bars.close.tolist(), strict=True))


def kalshi(count=48, **market):
    return Kalshi(START + count * HOUR + 600, candles(START, count + 1, level=0.5), market=market)


def polymarket(count=48, offset=19, **market):
    samples = {time + offset: bar[3] for time, bar in candles(START, count + 1, level=0.5).items()}
    return Polymarket(START + count * HOUR + 600, samples, market=market)


def expected(count, start=START):
    return {time: bar[3] for time, bar in candles(start, count, level=0.5).items()}


def test_kalshi_pages_from_the_markets_opening_and_stamps_bars_at_their_open(serve, fetch):
    server = serve(kalshi(4500))
    fetched, market = fetch("kalshi", TICKER.lower(), since="2020-01-01")
    assert closes(market) == expected(4500)
    assert (market.instrument, market.resolution) == (Instrument.BINARY, None)
    assert (market.name, fetched.received_since) == (f"kalshi:{TICKER}:1h", START)
    assert len(server.asked("candlesticks")) == 2


def test_kalshi_tells_no_time_so_a_slow_clock_holds_bars_back(serve, fetch):
    serve(kalshi())
    _, market = fetch("kalshi", TICKER, clock=SimpleNamespace(now=lambda: START + 10.5 * HOUR))
    assert closes(market) == expected(10)


def test_a_kalshi_hour_without_a_trade_stays_missing(serve, fetch):
    venue = kalshi()
    venue.bars[START + 5 * HOUR] = None
    serve(venue)
    fetched, market = fetch("kalshi", TICKER)
    assert closes(market) == expected(5) | expected(42, START + 6 * HOUR)
    assert fetched.market.gaps == 1


def test_kalshi_days_survive_the_change_to_summer_time(serve, fetch):
    winter, summer = (
        candles(at("2024-03-06T05:00"), 4, DAY, 0.5),
        candles(at("2024-03-10T04:00"), 4, DAY, 0.5),
    )
    serve(Kalshi(at("2024-03-20"), winter | summer))
    fetch("kalshi", TICKER, "1d", until="2024-03-10")
    assert list(closes(fetch("kalshi", TICKER, "1d")[1])) == [*winter, *summer]


@pytest.mark.parametrize(
    ("status", "result", "paid"),
    [
        ("finalized", "yes", 1),
        ("settled", "no", 0),
        ("determined", "yes", None),
        ("finalized", "scalar", None),
    ],
)
def test_kalshi_resolves_once_it_has_settled(serve, fetch, status, result, paid):
    venue = serve(kalshi()).venue
    assert fetch("kalshi", TICKER)[1].resolution is None
    venue.market = {
        "status": status,
        "result": result,
        "close_time": stamp(END),
        "settlement_ts": stamp(END + 300),
    }
    fetched, market = fetch("kalshi", TICKER)
    assert market.resolution == (None if paid is None else Resolution(END + 300, paid))
    assert market.before(END).resolution is None
    assert any("no resolution is stored" in note for note in fetched.notes) == (result == "scalar")


def test_a_resolution_after_until_is_left_out(serve, fetch):
    serve(kalshi(status="finalized", result="yes", close_time=stamp(END)))
    assert fetch("kalshi", TICKER, until=START + DAY)[1].resolution is None


def test_kalshis_no_side_is_refused_but_a_ticker_may_end_in_no(serve, fetch):
    venue = serve(kalshi()).venue
    with pytest.raises(NotFoundError, match="To hold its no side, go short"):
        fetch("kalshi", f"{TICKER}-NO")
    venue.ticker = "KXGAME-24MAR-NO"
    assert closes(fetch("kalshi", venue.ticker)[1]) == expected(48)


@pytest.mark.parametrize("offset", [0, 19])
def test_polymarket_pages_by_fifteen_days_and_loses_no_bar_at_the_edges(serve, fetch, offset):
    server = serve(polymarket(1000, offset))
    _, market = fetch("polymarket", Polymarket.SLUG, since=START)
    assert closes(market) == expected(1000)
    assert (market.instrument, market.resolution, market.bars.volume.max()) == (Instrument.BINARY, None, 0)
    assert len(server.asked("prices-history")) == 3


def test_polymarket_bars_are_whole_wherever_since_falls(serve, fetch):
    venue = polymarket(800)
    venue.bars |= {time + 1900: 0.9 for time in venue.bars}
    serve(venue)
    _, market = fetch("polymarket", Polymarket.SLUG, since=START + 1800)
    assert market.bars.open.tolist() == list(expected(799, START + HOUR).values())
    assert set(market.bars.close) == {0.9}


@pytest.mark.parametrize(("symbol", "paid"), [(Polymarket.SLUG, 1), (Polymarket.YES, 1), (Polymarket.NO, 0)])
def test_a_closed_polymarket_outcome_resolves_and_its_bars_stop(serve, fetch, symbol, paid):
    serve(polymarket(closed=True, closedTime="2024-03-02 00:00:00+00", outcomePrices=json.dumps(["1", "0"])))
    _, market = fetch("polymarket", symbol)
    assert market.resolution == Resolution(START + DAY, paid)
    assert closes(market) == pytest.approx(
        {t: price if paid else 1 - price for t, price in expected(24).items()}
    )


@pytest.mark.parametrize("prices", [["0.995", "0.005"], ["0.5", "0.5"]])
def test_a_last_price_or_a_split_is_no_resolution(serve, fetch, prices):
    serve(polymarket(closed=True, closedTime=stamp(END), outcomePrices=json.dumps(prices)))
    fetched, market = fetch("polymarket", Polymarket.SLUG)
    assert market.resolution is None
    assert "no resolution is stored" in fetched.notes[-1]


def test_a_price_of_one_is_a_payout_and_not_a_bar(serve, fetch):
    venue = polymarket()
    venue.bars[START + 47 * HOUR + 19] = 1
    serve(venue)
    fetched, market = fetch("polymarket", Polymarket.SLUG)
    assert (closes(market), fetched.dropped_rows) == (expected(47), 1)


@pytest.mark.parametrize(
    ("symbol", "requests"), [("will-it-snow", 1), ("123", 2), ("../time", 0), ("a?b=c", 0)]
)
def test_an_unknown_polymarket_symbol(serve, fetch, symbol, requests):
    server = serve(polymarket())
    with pytest.raises(NotFoundError, match="polymarket does not list"):
        fetch("polymarket", symbol)
    assert len(server.requests) == requests


def test_a_market_of_three_outcomes_is_refused(serve, fetch):
    serve(polymarket(outcomes='["A", "B", "C"]', clobTokenIds='["1", "2", "3"]'))
    with pytest.raises(DataError, match="has 3 traded outcomes"):
        fetch("polymarket", Polymarket.SLUG)
