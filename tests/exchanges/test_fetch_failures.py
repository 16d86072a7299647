"""Busy, slow, blocked and absent exchanges, the base URL, and the command's output."""

import asyncio
import json
import signal
import sys

import ccxt.async_support as ccxt
import pytest
from loopback import CUT_SHORT, SILENCE, Reply
from venues import HOUR, Binance, Hyperliquid, at, candles, rates

from forven_actors.cli.main import main
from forven_core.exchanges.connection import Connection, ExchangeError

START = at("2020-01-01")
SPOT = ("binance", "BTC/USDT")
TOO_MANY = {"code": -1003, "msg": "Too many requests."}
RESTRICTED = {"code": 0, "msg": "Service unavailable from a restricted location."}


@pytest.fixture
def server(serve):
    end = START + 1500 * HOUR
    return serve(Binance(end + 600, candles(START, 1501), rates(START, end, 8 * HOUR)))


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["forven", "data", "fetch", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    on_sigterm = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, on_sigterm)


@pytest.mark.parametrize(
    ("reply", "waits"),
    [
        (Reply(TOO_MANY, 429), [1, 2, 4]),
        (Reply(TOO_MANY, 429, {"Retry-After": 3}), [3, 3, 4]),
        (Reply("<html>Bad gateway</html>", 502), [1, 2, 4]),
        (Reply("<html>Sign in</html>", headers={"Content-Type": "text/html"}), [1, 2, 4]),
        (Reply("[[1577836800000,"), [1, 2, 4]),
        (CUT_SHORT, [1, 2, 4]),
    ],
)
def test_a_passing_fault_is_waited_out_and_leaves_no_hole(server, fetch, pauses, reply, waits):
    server.fail(reply, "klines", after=1, times=3)
    assert len(fetch(*SPOT, since=START)[1].bars) == 1500
    assert pauses == waits


def test_hyperliquid_is_waited_for_while_its_markets_load(serve, fetch, pauses):
    server = serve(Hyperliquid(START + 11 * HOUR, candles(START, 10)))
    server.fail(Reply("null", 429), "metaAndAssetCtxs", times=1)
    server.fail(Reply("null", 429), "candleSnapshot", times=1)
    assert len(fetch("hyperliquid", "BTC/USDC:USDC")[1].bars) == 10
    assert pauses == [1, 1]


def test_a_fetch_works_inside_a_running_event_loop_as_in_a_notebook(server, fetch):
    async def cell():
        return fetch(*SPOT, since=START)

    assert len(asyncio.run(cell())[1].bars) == 1500


def test_a_timeout_is_tried_again(server, fetch, pauses):
    server.fail(SILENCE, "klines", times=1)
    assert len(fetch(*SPOT, since=START, timeout_seconds=0.3)[1].bars) == 1500
    assert pauses[0] == 1


def test_an_exchange_that_never_answers(server, fetch, pauses):
    server.fail(SILENCE)
    with pytest.raises(ExchangeError, match=r"did not answer in 0\.05 seconds"):
        fetch(*SPOT, timeout_seconds=0.05)
    assert pauses == [1]


@pytest.mark.parametrize(
    ("reply", "topic", "tries", "expected"),
    [
        (Reply(RESTRICTED, 451), "exchangeInfo", 1, "does not serve this location or address (HTTP 451)"),
        (Reply("<html>Blocked</html>", 403), "exchangeInfo", 1, "does not serve this location"),
        (Reply(TOO_MANY, 418, {"Retry-After": 60}), "klines", 1, "(HTTP 418). Try again in 60 seconds"),
        (Reply(TOO_MANY, 429, {"Retry-After": 7200}), "klines", 1, "Try again in 7,200 seconds"),
        (Reply(TOO_MANY, 429), "klines", 6, "is limiting this address (HTTP 429)"),
        (Reply({"code": -1121, "msg": "Invalid symbol."}, 400), "klines", 1, "Invalid symbol."),
        (Reply([], 402), "klines", 1, "answered HTTP 402"),
        (Reply("<html>\n\x1b[31m" + "x" * 9000), "exchangeInfo", 6, "which is not JSON"),
    ],
)
def test_a_refusal_is_one_line(server, command, store, reply, topic, tries, expected):
    server.fail(reply, topic)
    code, out, err = command(*SPOT, "--since", "2020-01-01")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert expected in err
    assert len(err) < 350
    assert (len(server.asked(topic)), store.markets.names()) == (tries, [])


def test_an_unreachable_exchange_is_one_line(server, command, pauses):
    server.stop()
    code, _, err = command(*SPOT)
    assert (code, err.count("\n"), pauses) == (1, 1, [1])
    assert err.startswith(f"binance at 127.0.0.1:{server.server_port} cannot be reached.")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("binanse BTC/USDT", "There is no exchange 'binanse' to fetch from. Did you mean 'binance'?"),
        ("Exchange BTC/USDT", "There is no exchange 'exchange'"),
        ("binance BTC/USTD", "binance does not list 'BTC/USTD'. Did you mean 'BTC/USDT'?"),
        ("binance BTC-PERP", "binance does not list 'BTC-PERP'."),
        ("binance BTC/USD:BTC", "BTC/USD:BTC is an inverse contract"),
        ("binance BTC/USDT --timeframe 7h", "binance has no timeframe '7h'. Use one of 1s, 1m, 3m,"),
        ("binance BTC/USDT --timeframe 1M", "binance has no timeframe '1M'."),
        ("kalshi X --timeframe hourly", "Use one of 1m, 1h, 1d."),
        ("binance BTC/USDT --since 01/02/2020", "'01/02/2020' is not a date."),
        ("binance BTC/USDT --since 2020-02-01 --until 2020-01-01", "is not before until"),
        ("binance BTC/USDT --since 2031-01-01", "It is only 2020-03-03T12:10:00Z at binance."),
        ("binance BTC/USDT --timeframe 1s", "and the limit is 30,000,000."),
        ("binance BTC/USDT --name =x", "cannot name"),
        ("binance BTC/USDT --base-url 127.0.0.1", "The base URL"),
        ("binance BTC/USDT --base-url http://me:secret@127.0.0.1", "with no password"),
    ],
)
def test_bad_input_is_one_line(server, command, line, expected):
    code, out, err = command(*line.split())
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert expected in err
    assert "secret" not in err
    assert server.asked("klines") == []


def test_the_command_shows_the_range_received_beside_the_range_asked_for(server, command):
    code, out, err = command("binance", "btc/usdt", "--timeframe", "1h", "--since", "2019-06-01")
    assert code == 0
    assert out.splitlines()[:3] == [
        "binance:BTC/USDT:1h: 1,500 bars of 1h (1,500 new). Gaps: 0.",
        "Asked for  2019-06-01T00:00:00Z to 2020-03-03T12:10:00Z",
        "Received   2020-01-01T00:00:00Z to 2020-03-03T12:00:00Z",
    ]
    assert err.splitlines()[-1].startswith("bars 6636/6636")


def test_the_option_wins_over_the_variable_and_json_is_one_document(server, serve, command):
    other = serve(Binance(START, {}))
    code, out, _ = command(
        "binance", "BTC/USDT:USDT", "--name", "BTC", "--base-url", server.url + "/", "--json"
    )
    document = json.loads(out)
    assert (code, other.requests) == (0, [])
    assert (document["name"], document["rows"], document["added_funding"]) == ("BTC", 1500, 188)
    assert (document["asked_since"], document["received_since"]) == (None, "2020-01-01T00:00:00Z")


def addresses(urls):
    return [urls] if isinstance(urls, str) else [url for each in urls.values() for url in addresses(each)]


@pytest.mark.parametrize("exchange_id", ["binance", "hyperliquid", "kalshi", "polymarket", "gate", "okx"])
def test_the_base_url_replaces_every_address_and_ccxt_repeats_nothing(server, exchange_id):
    exchange = Connection(exchange_id, server.url + "/relay").exchange
    prefixes = (f"{server.url}/relay", f"ws://127.0.0.1:{server.server_port}/relay")
    assert {url.startswith(prefixes) for url in addresses(exchange.urls["api"])} == {True}
    assert (exchange.options["maxRetriesOnFailure"], exchange.enableRateLimit) == (0, True)


def test_binance_gives_a_regional_block_the_class_of_an_outage(server):
    """Why a connection reads the status itself. This maps a reply, and sends nothing."""
    exchange = Connection("binance").exchange
    url, body = ccxt.binance().urls["api"]["public"] + "/klines", json.dumps(RESTRICTED)
    assert exchange.handle_errors(451, "", url, "GET", {}, body, RESTRICTED, {}, None) is None
    for status in (451, 503):
        with pytest.raises(ccxt.ExchangeNotAvailable):
            exchange.handle_http_status_code(status, "", url, "GET", body)


def test_the_command_makes_a_universe_of_several_symbols_only_under_a_name(server, command, store):
    both = ("binance", "BTC/USDT", "BTC/USDT:USDT", "--since", "2020-03-01")
    code, _, err = command(*both)
    assert (code, "--name" in err) == (1, True)
    code, out, _ = command(*both, "--name", "U")
    assert (code, out.startswith("U: 120 bars of 1h"), store.markets.info("U").member_count) == (0, True, 2)
