"""Long, wide and per-symbol tables, columns that the user names, and advice that works when it is followed."""

import shlex
import zipfile

import numpy as np
import pandas as pd
import pytest

from forven_core.errors import DataError
from forven_core.markets.reader import (
    read_events,
    read_fills,
    read_funding,
    read_market,
    read_series,
    read_source,
)

DAYS = pd.bdate_range("2024-01-08", periods=8, name="Date")
FIELDS = ["Open", "High", "Low", "Close", "Volume"]


def share(level):
    close = level + np.arange(len(DAYS)) / 4
    values = [close - 0.125, close + 0.5, close - 0.5, close, level * 1000 + np.arange(len(DAYS))]
    return pd.DataFrame(dict(zip(FIELDS, values, strict=True)), DAYS)


SHARES = {"AAA": share(100), "T": share(30)[2:]}
LONG = pd.concat(SHARES, names=["Name"]).reset_index()
BY_TICKER = pd.concat(SHARES, axis=1, names=["Ticker", "Price"], sort=True)
BY_FIELD = BY_TICKER.swaplevel(axis=1).sort_index(axis=1)


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def bars_of(market):
    return np.column_stack(list(vars(market.bars).values())[1:]).tolist()


def found(source, **options):
    return {each.name: bars_of(each) for each in read_source(source, "U", **options).markets}


def advice(read, *arguments, **options):
    """What the refusal says to give as --columns."""
    with pytest.raises(DataError, match="--columns ") as error:
        read(*arguments, **options)
    return shlex.split(str(error.value).partition("--columns ")[2])[0].rstrip(".")


BOTH = {f"U/{symbol}": frame.to_numpy().tolist() for symbol, frame in SHARES.items()}
ONE = BOTH["U/AAA"]


@pytest.mark.parametrize(
    "frame",
    [
        LONG,
        LONG.sort_values("Date").rename(columns={"Name": "ticker"}),
        BY_FIELD,
        BY_TICKER,
        BY_FIELD.rename_axis(columns=[None, None]),
        BY_TICKER.set_axis(BY_TICKER.columns.map(".".join), axis=1),
        BY_FIELD.set_axis(BY_FIELD.columns.map("_".join), axis=1),
    ],
    ids=["long", "by date", "yfinance", "grouped by ticker", "older yfinance", "quantmod", "flattened"],
)
def test_each_layout_of_several_markets_gives_the_same_bars(tmp_path, frame):
    frame.to_csv(tmp_path / "a.csv", index="Date" not in frame)
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, *tmp_path.glob("a.*")):
        assert found(source) == BOTH
        assert found(source, columns="volume=Volume") == BOTH
        assert found(source, select="t") == {"U": BOTH["U/T"]}


def test_a_folder_with_a_file_for_each_symbol_gives_a_market_for_each(tmp_path):
    for folder, names in {
        "tickers": ["AAA", "T"],
        "words": ["apple", "phone"],
        "codes": ["2002", "2020"],
    }.items():
        (tmp_path / folder).mkdir()
        for name, frame in zip(names, SHARES.values(), strict=True):
            frame.to_csv(tmp_path / folder / f"{name}.csv")
        expected = {f"U/{name}": bars for name, bars in zip(names, BOTH.values(), strict=True)}
        assert found(tmp_path / folder) == found(tmp_path / folder, drop_bad_rows=True) == expected
        assert found(tmp_path / folder, select=names[0]) == {"U": ONE}


@pytest.mark.parametrize("pattern", ["{}-2024-0{}.csv", "prices/{}/202{}.csv"])
def test_files_by_symbol_and_period_are_joined_by_symbol(tmp_path, pattern):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for symbol, frame in SHARES.items():
            archive.writestr(pattern.format(symbol, 1), frame[:4].to_csv())
            archive.writestr(pattern.format(symbol, 2), frame[3:].to_csv())
    assert found(tmp_path / "all.zip") == BOTH


def test_symbols_with_no_day_in_common_are_not_joined_unless_asked(file):
    paths = [file(share(100)[:4].to_csv(), "AAA.csv"), file(share(100)[4:].to_csv(), "BBB.csv")]
    assert found(paths) == {"U/AAA": ONE[:4], "U/BBB": ONE[4:]}
    assert found(paths, columns="symbol=") == {"U": ONE}


@pytest.mark.parametrize(
    "tickers",
    ["AAA T BBB", "AAA COIN BBB", "AAA O LOW", "C V P MSFT", "O H L ZZ", "aapl t c low", "7203 6758"],
)
def test_a_ticker_that_is_also_a_heading_is_a_market(file, tickers):
    closes = pd.DataFrame({name: share(20 + 70 * at).Close for at, name in enumerate(tickers.split())})
    path = file(closes.to_csv())
    markets = read_source(path, "U").markets
    assert {each.name[2:]: each.bars.close.tolist() for each in markets} == closes.to_dict("list")


@pytest.mark.parametrize("names", [["AAA", "BBB"], ["Apple", "Intel"]])
def test_shares_that_add_up_to_about_a_hundred_are_not_chances(names):
    frame = pd.DataFrame(dict(zip(names, [share(60).Close, share(40).Close], strict=True)))
    assert [
        each.bars.close.tolist() for each in read_source(frame, "U").markets
    ] == frame.T.to_numpy().tolist()


def test_a_bad_row_counts_against_its_own_market_only(file):
    long = LONG.copy()
    long.loc[10, "High"] = 1
    wide = pd.DataFrame({symbol: frame.Close for symbol, frame in SHARES.items()})
    wide.iloc[4, 1] = 0
    for text, row in [(long.to_csv(index=False), 12), (wide.to_csv(), 6)]:
        path = file(text)
        with pytest.raises(DataError, match=f"row {row}: "):
            found(path, instrument="equity", select="T")
        assert len(read_market(path, "U", instrument="equity", select="AAA").bars) == 8
        reading = read_source(path, "U", instrument="equity")
        assert [len(each.bars) for each in reading.markets] == [8, 5]
        assert {name: own.dropped_rows for name, own in reading.tallies.items()} == {"U/AAA": 0, "U/T": 1}


def test_one_market_is_selected_from_hundreds():
    frame = pd.concat({f"S{level}": share(level) for level in range(10, 650)}, names=["symbol"])
    assert found(frame, select="S100") == {"U": ONE}


@pytest.mark.parametrize("columns", [FIELDS, ["Close"]])
def test_markets_under_an_unknown_heading_are_never_merged(columns):
    frame = LONG.rename(columns={"Name": "Papier"})[["Date", "Papier", *columns]]
    flag = advice(found, frame, drop_bad_rows=True).replace("NAME", "Papier")
    assert list(found(frame, columns=flag)) == list(BOTH)


def test_each_perpetual_gets_its_own_funding():
    hours = pd.date_range("2024-01-01", periods=17, freq="h", name="time")
    bars = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], 5.0), hours)
    rates = {"AUSDT": 0.0001, "BUSDT": -0.0002}
    both = pd.concat(
        {name: bars.assign(funding_rate=pd.Series(rate, hours[::8])) for name, rate in rates.items()},
        names=["symbol"],
    )
    prices, funding = both.drop(columns="funding_rate"), both[["funding_rate"]].dropna()
    for source, options in [(both, {}), (both, {"funding": both}), (prices, {"funding": funding})]:
        markets = read_source(source, "U", **options).markets
        assert [each.funding.value.tolist() for each in markets] == [[rate] * 3 for rate in rates.values()]
        chosen = read_market(source, "U", select="BUSDT", **options)
        assert (chosen.instrument, chosen.funding.value.tolist()) == ("perpetual", [-0.0002] * 3)
    assert read_funding(funding, select="BUSDT").value.tolist() == [-0.0002] * 3
    with pytest.raises(DataError, match="The funding is of 'AUSDT', and the prices are of 'BUSDT'"):
        read_market(prices, "U", select="BUSDT", funding=funding[:3])
    assert read_market(both.ffill(), "U", select="AUSDT").funding is None


def test_the_close_wins_over_a_price_beside_it():
    frame = pd.DataFrame({"price": 7.0, "close": share(100).Close})
    assert read_market(frame, "M").bars.close.tolist() == frame.close.tolist()
    assert read_market(frame, "M", columns="close=price").bars.close[0] == 7


def test_trades_with_no_header_are_one_market_with_their_sizes(file):
    trades = [(0, 100.5, 1), (20, 101, 3.5), (20, 101, 3.5), (70, 102, 8)]
    path = file("".join(f"{1705312800 + at},{price},{size}\n" for at, price, size in trades))
    assert found(path, timeframe="1m") == {"U": [[100.5, 101, 100.5, 101, 8], [102, 102, 102, 102, 8]]}


@pytest.mark.parametrize("factor", [0.25, 0.95], ids=["split", "dividend"])
def test_prices_follow_the_adjusted_close_and_the_traded_value_stays(factor):
    true = share(100)
    scale = np.where(np.arange(len(true)) < 3, factor, 1)
    written = true.div(scale, axis=0).assign(Volume=true.Volume * scale, **{"Adj Close": true.Close})
    reading = read_source(written, "M")
    np.testing.assert_allclose(bars_of(reading.market), ONE, rtol=1e-14)
    assert any("adjusted close" in note for note in reading.tally.notes)
    assert read_market(written[["Close", "Adj Close"]], "M").bars.close.tolist() == true.Close.tolist()
    assert found(written, columns="adj_close=") == {"U": written[FIELDS].to_numpy().tolist()}
    written.iloc[1, -1] = np.nan
    with pytest.raises(DataError, match="row 1: the adjusted close"):
        found(written)


def test_a_volume_of_minus_one_throughout_is_no_volume():
    assert read_market(share(100).assign(Volume=-1), "M").bars.volume.tolist() == [0] * 8


@pytest.mark.parametrize("options", [{}, {"drop_bad_rows": True}])
def test_a_negative_price_is_never_dropped(options):
    oil = share(18)
    oil.iloc[3, :4] = [17.73, 17.85, -40.32, -37.63]
    with pytest.raises(
        DataError, match=r"row 3 closes at -37\.63\. Prices at or below zero are not supported"
    ):
        found(oil, **options)
    assert read_series(oil).series.value.min() == -37.63


@pytest.mark.parametrize(
    "headings",
    [
        "Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen",
        "bidopen,bidhigh,bidlow,bidclose,tickqty",
        "a 1,b's,c 1,d 1,e 1",
    ],
)
@pytest.mark.parametrize("options", [{}, {"instrument": "spot"}])
def test_bars_with_unknown_headings_are_read_by_the_flag_that_the_refusal_gives(file, headings, options):
    path = file(share(100).to_csv(header=headings.split(",")))
    assert found(path, columns=advice(found, path, **options), **options) == {"U": ONE}


def test_columns_are_named_by_heading_or_by_number(file):
    frame = share(100)
    path = file(
        frame.to_csv(header=["PX_OPEN", "PX_HIGH", "PX_LOW", "PX_LAST", "PX_VOLUME"], index_label="Dates")
    )
    assert found(path) == found(path, columns="close=PX_LAST, date=dates") == {"U": ONE}
    path = file(frame[FIELDS[::-1]].to_csv(header=False))
    assert found(path, columns={"volume": 2, "close": 3, "low": 4, "high": 5, "open": 6}) == {"U": ONE}
    path = file(frame.rename(columns={"Close": "End, mid"}).to_csv())
    assert found(path, columns=advice(found, path).replace("NAME", "End, mid")) == {"U": ONE}
    path = file(pd.concat([frame, frame.Close + 9], axis=1).to_csv())
    assert found(path, columns=advice(found, path)) == {"U": ONE}


def test_a_time_can_be_named_as_the_bars_end():
    frame = share(100).set_axis(pd.date_range("2024-01-01 01:00", periods=8, freq="h", name="timestamp"))
    assert read_market(frame, "M", columns="close_time=timestamp").bars.timestamp[0] == 1_704_067_200


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("Close", "each role once"),
        ("close=Close,close=Open", "each role once"),
        ("clos=Close", "Did you mean 'close'"),
        ("close=Clos", "Did you mean 'Close'"),
        ("close=99", "a number from 1 to 6"),
        ("open=Close,close=Close", "two roles"),
    ],
)
def test_a_mistake_in_the_columns_is_named(columns, cause):
    with pytest.raises(DataError, match=cause):
        found(share(100), columns=columns)


def test_series_calendars_and_funding_take_columns_too(file):
    path = file("date,period,a,b,out\n2020-05-05,2024-01-01,0.001,0.002,2024-02-01 12:00\n")
    series = read_series(path, columns="timestamp=period,value=b,known_at=out").series
    assert [each.tolist() for each in vars(series).values()] == [[1_704_067_200], [1_706_788_800], [0.002]]
    assert read_events(path, columns="date=period").series.time.tolist() == [1_704_067_200]
    flag = advice(read_funding, path).replace("NAME", "b")
    assert read_market(share(100), "M", funding=path, columns=flag).funding.value.tolist() == [0.002]


@pytest.mark.parametrize(
    ("text", "fills"),
    [
        ("transactTime,symbol,side,lastQty,lastPx\n{0},X,Sell,10,99", [("sell", 10, 99, None)]),
        (
            "Contract,Direction,Quantity,Filled Price,Fee Paid,Time(UTC)\nX,BUY,1,99,0.1,{0}",
            [("buy", 1, 99, 0.1)],
        ),
        ("Date,Market,Type,Price,Amount,Fee\n{0},X,Buy,50,4,0.5%", [("buy", 4, 50, 1)]),
        ("PAIR,AMOUNT,PRICE,DATE\nX,2,99,{0}\nX,-2,98,{1}", [("buy", 2, 99, None), ("sell", 2, 98, None)]),
        (
            "Date(UTC);Pair;Type;Order Price;Filled;status\n"
            "{1};X;SELL;0;3;Filled\n;Date(UTC);Trading Price;Filled;Fee;\n;{1};98;3;0.3BNB;\n"
            "{0};X;BUY;0;3;Filled\n;Date(UTC);Trading Price;Filled;Fee;\n;{0};97;2;0.2BNB;\n;{0};96;1;0.1BNB;",
            [("buy", 1, 96, 0.1), ("buy", 2, 97, 0.2), ("sell", 3, 98, 0.3)],
        ),
    ],
    ids=["bitmex", "bybit", "fee in percent", "signed", "nested"],
)
def test_each_layout_of_fills(file, text, fills):
    read = read_fills(file(text.format("2024-01-15 09:00:00", "2024-01-16 09:00:00")))
    assert [(each.side, each.quantity, each.price, each.fee) for each in read] == fills
    assert {each.symbol for each in read} == {"X"}


def test_fills_are_read_by_the_flag_that_the_refusal_gives(file):
    path = file("time,symbol,Seite,price,qty\n2024-01-15 09:00,X,sell,99,1\n")
    assert read_fills(path, columns=advice(read_fills, path).replace("NAME", "Seite"))[0].side == "sell"


@pytest.mark.parametrize(
    ("case", "options", "markets", "first"),
    [
        ("split-column", {}, {"U": 6}, [100, 100, 100, 100, 4000]),
        ("dividend", {}, {"U": 6}, [95, 95, 95, 95, 1e5 / 95]),
        ("turnover-lacs", {}, {"U": 3}, [200, 202, 198, 200, 1e6]),
        ("two-stocks", {"instrument": "equity"}, {"U/AAA": 4, "U/BBB": 4}, [61.2] * 4 + [0]),
        ("quantmod", {}, {"U": 3}, [*(np.array([100, 101, 99, 100.5]) * 99 / 100.5), 5000 * 100.5 / 99]),
        ("ticks-no-header", {}, {"U": 4}, [100, 100, 100, 100, 1]),
        *(
            (case, {}, {"U/AAA": 3, "U/BBB": 3}, [100, 100.78, 99.82, 100.34, 1085739])
            for case in ("yfinance-two-tickers", "long-name-column")
        ),
        *(
            (f"wide-{case}", {"instrument": "equity"}, {f"U/{each}": 3 for each in names}, [180.5] * 4 + [0])
            for case, names in {
                "ticker-T": ["AAA", "T", "BBB"],
                "ticker-COIN": ["AAA", "COIN", "BBB"],
                "tickers-O-LOW": ["AAA", "O", "LOW"],
            }.items()
        ),
        ("ib-volume", {}, {"U": 3}, [1.09, 1.1, 1.08, 1.095, 0]),
        *(
            (case, {}, {"U": 3}, [100, 100.78, 99.82, 100.34, 1085739])
            for case in ("stooq-polish", "bloomberg", "fxcm-bid")
        ),
    ],
)
def test_collected_tables(shared, case, options, markets, first):
    path = shared / "cases" / "imports" / f"{case}.csv"
    if case in ("stooq-polish", "fxcm-bid"):
        options = {"columns": advice(found, path)}
    read = found(path, **options)
    assert {name: len(bars) for name, bars in read.items()} == markets
    assert next(iter(read.values()))[0] == pytest.approx(first)


def test_collected_fills_and_refusals(shared):
    folder = shared / "cases" / "imports"
    counts = {"binance-nested": 3, "percent-fee": 1, "signed": 2, "bitmex": 1, "bybit": 1}
    assert {case: len(read_fills(folder / f"fills-{case}.csv")) for case in counts} == counts
    assert [each.instrument != "binary" for each in read_source(folder / "two-stocks.csv", "U").markets] == [
        True
    ] * 2
    with pytest.raises(DataError, match="not supported"):
        found(folder / "negative-oil.csv", drop_bad_rows=True)
    assert read_market(shared / "files" / "yahoo.csv", "BTC").volume_unit_unknown


def test_a_series_is_selected_by_its_symbol():
    assert read_series(LONG, select="T").series.value.tolist() == SHARES["T"].Close.tolist()
    with pytest.raises(DataError, match="--select"):
        read_series(LONG)


def test_files_that_all_give_one_name_are_still_told_apart(file):
    paths = [file(frame.assign(name=2781).to_csv(), f"{symbol}.csv") for symbol, frame in SHARES.items()]
    assert found(paths) == BOTH
