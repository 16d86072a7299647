import gzip
import json
import os
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.reader import limits, read_market, read_source
from forven_core.store import Store

NAMES = ["timestamp", "open", "high", "low", "close", "volume"]
MOMENTS = [datetime(2024, 1, 13, 11, tzinfo=UTC) + timedelta(hours=hour) for hour in range(3)]
TIMES = [int(moment.timestamp()) for moment in MOMENTS]
VALUES = [1234.5, 1300.25, 1200.0, 1250.75, 45190.0]
BARS = [[time, *VALUES] for time in TIMES]
HEADER, PLAIN = ",".join(NAMES), "1234.5,1300.25,1200,1250.75,45190"


def rows_of(market):
    return [
        list(row) for row in zip(*(column.tolist() for column in vars(market.bars).values()), strict=True)
    ]


def text(header, row):
    return header + "".join(row.format(t=moment, s=int(moment.timestamp())) + "\n" for moment in MOMENTS)


@pytest.fixture
def file(tmp_path):
    def write(content, name="bars.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", f"{{s}}000,{PLAIN},{{s}}999,56000000,12"),
        ("", f"{{t:%Y.%m.%d,%H:%M}},{PLAIN}\r"),
        ("", "{t:%Y%m%d %H%M%S};1234.5;1300.25;1200;1250.75;45190"),
        ("", "{s},1200,1300.25,1234.5,1250.75,45190"),
        ("", "{s},1234.5,1250.75,1300.25,1200,45190"),
        ("", "{s},1234.5,1300.25,1200,1250.75,1240.1,45190,7"),
        ("", f"BTC,{{s}},{PLAIN}"),
        (f"My prices\nDate,2024-02-01\n\n{HEADER}\nUTC,USD,USD,USD,USD,BTC\n", f"{{s}},{PLAIN}"),
        (f"{HEADER}\n", f"{{s}},{PLAIN},"),
        (f"{HEADER}\n", f"{{t:%Y%m%d%H%M}},{PLAIN}"),
        (f"{HEADER}\n", f"{{t:%m/%d/%y %I:%M:%S %p}},{PLAIN}"),
        (f"{HEADER}\n", f"{{t:%Y-%m-%d %I-%p}},{PLAIN}"),
        (f"{HEADER}\n", f'"{{t:%a, %d %b %Y %H:%M:%S}} GMT",{PLAIN}'),
        (f"{HEADER}\n", f'"{{t:%B %d, %Y %H:%M}}",{PLAIN}'),
        (f"{HEADER}\n", f"{{t:%d.%m.%Y %H:%M:%S}}.000 GMT+0000,{PLAIN}"),
        (f"{HEADER}\n", '{s}, "$1,234.50", "US$ 1,300.25", 1.2K, 1 250.75 €, 45.19K'),
        (
            "sep=;\nDatum;Zeit;Eröffnung;Hoch;Tief;Schluss;Volumen\n",
            "{t:%d.%m.%Y;%H:%M};1.234,5;1300,25;1.200;1\xa0250,75;45.190",
        ),
        ("<TICKER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n", f"X,{{t:%Y%m%d,%H%M%S}},{PLAIN}"),
        (
            "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\n",
            f"{{t:%Y.%m.%d,%T}},{PLAIN},0".replace(",", "\t"),
        ),
        ("Date,Time,Open,High,Low,Close,Vol\n", f"{{t:%d-%b-%y,%H%M}},{PLAIN}"),
        ("t,T,o,h,l,c,v\n", f"{{s}}000,{{s}}999,{PLAIN}"),
        (f"Price,Open,High,Low,Close,Volume\nTicker{',7203.T' * 5}\nDate,,,,,\n", f"{{t:%F %T}},{PLAIN}"),
        ("time,open,high,low,close,real_volume,tick_volume\n", f"{{s}},{PLAIN},7"),
        (
            "unix,open,high,low,close,Volume USDT,Volume BTC\n",
            "{s},1234.5,1300.25,1200,1250.75,56000000,45190",
        ),
        ("Date,Close/Last,Volume,Open,High,Low\n", "{t:%F %T},$1250.75,45190,$1234.50,$1300.25,$1200"),
    ],
)
def test_each_way_of_writing_a_table_gives_the_same_bars(file, header, row):
    assert rows_of(read_market(file(text(header, row)), "M")) == BARS


@pytest.mark.parametrize("heading", ["quote_volume", "Volume USDT", "Volume (USD)", "turnover"])
def test_volume_in_the_quote_currency_is_turned_into_units(file, heading):
    reading = read_source(file(text(f"time,open,high,low,close,{heading}\n", "{s},10,24,8,16,800")), "M")
    assert reading.market.bars.volume.tolist() == [50] * 3
    assert "quote currency" in reading.tally.notes[0]


@pytest.mark.parametrize(
    ("headings", "cells", "is_known"),
    [
        ("volume", "5e6", True),
        ("Volume BTC", "5e6", True),
        ("Volume,Quote Volume", "5e6,8e8", True),
        ("vol,amount", "5e6,8e8", True),
        ("Total Trade Quantity,Turnover (Lacs)", "5e6,8000", True),
        ("volume,amount", '5e6,"1,234"', True),
        ("Volume", "8e8", False),  # as Yahoo has it for coins
        ("volume,adj close", "8e8,160", False),
        ("volume", "8e10", False),  # as units, more than any market trades
        ("volume,quoteVolume", "8e8,5e6", False),  # as Poloniex had them
        ("vol,amount", "8e8,5e6", False),  # as HTX has
        ("Volume,Volume USD", "8e8,8e8", False),
        ("volume,marketCap", "8e8,4e9", False),
    ],
)
def test_a_coins_volume_is_stored_as_written_and_marked_if_it_could_be_money(file, headings, cells, is_known):
    path = file(text(f"time,open,high,low,close,{headings}\n", f"{{s}},100,240,80,160,{cells}"))
    heading, written = headings.split(",")[0], float(cells.split(",")[0])
    reading = read_source(path, "M")
    assert (reading.market.bars.volume[0], reading.market.volume_unit_unknown) == (written, not is_known)
    assert any("--columns" in note for note in reading.tally.notes) != is_known
    for options, units in [
        ({"instrument": "equity"}, written),
        ({"columns": f"volume={heading}"}, written),
        ({"columns": f"quote_volume={heading}"}, written / 160),
    ]:
        market = read_market(path, "M", **options)
        assert (market.bars.volume[0], market.volume_unit_unknown) == (units, False)


@pytest.mark.parametrize(("volume", "in_ticks"), [(0, True), (50, False)])
def test_a_volume_of_ticks_is_marked(file, volume, in_ticks):
    path = file(text("time,open,high,low,close,tick_volume,real_volume\n", f"{{s}},5,5,5,5,7,{volume}"))
    with Store() as store:
        store.markets.add(read_market(path, "M"))
        market = store.markets.load("M")
    assert (market.volume_unit_unknown, market.bars.volume[0]) == (in_ticks, volume or 7)


def test_rows_above_the_only_header_are_kept(file):
    lines = text("", f"{{s}},{PLAIN}").splitlines()
    assert rows_of(read_market(file("\n".join([lines[0], HEADER, *lines[1:]])), "M")) == BARS


def test_remarks_and_dated_blanks_are_passed_over_and_a_cut_row_is_not(file):
    table = text(f"{HEADER}\n", f"{{t:%F %T}},{PLAIN}")
    extras = f"2024-01-13 14:00:00,null,null,null,null,null\n{table}Total,1,2,3,4,5\nSaved on 2024-02-01\n"
    reading = read_source(file(table + extras), "M")
    assert rows_of(reading.market) == BARS
    assert (reading.tally.empty_rows, reading.tally.repeated_rows, reading.tally.dropped_rows) == (1, 3, 0)
    with pytest.raises(DataError, match="row 5: the table has 6 columns, and this row has 1"):
        read_market(file(table + "2024-01-1"), "M")


@pytest.mark.parametrize(
    "document",
    [
        BARS,
        [NAMES, *BARS],
        {"code": 0, "result": {"list": [list(map(str, bar)) for bar in BARS[::-1]]}},
        [dict(zip("tohlcv", bar, strict=True)) for bar in BARS],
        {"s": "ok", **dict(zip("tohlcv", zip(*BARS, strict=True), strict=True))},
        {"columns": NAMES[1:], "index": TIMES, "data": [VALUES] * 3},
        {name: dict.fromkeys(map(str, TIMES), value) for name, value in zip(NAMES[1:], VALUES, strict=True)},
        {
            "about": {"a": "b"},
            "bars": {iso(time): dict(zip(NAMES[1:], VALUES, strict=True)) for time in TIMES},
        },
    ],
)
def test_each_shape_of_json_gives_the_same_bars(file, document):
    assert rows_of(read_market(file(json.dumps(document), "bars.json"), "M")) == BARS


def test_typed_files_and_frames_give_the_same_bars(tmp_path):
    frame = pd.DataFrame([VALUES] * 3, pd.DatetimeIndex(MOMENTS, name="Date"), NAMES[1:])
    frame.reset_index().to_feather(tmp_path / "a.feather")
    frame.reset_index().to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "Prices")
        sheet = book.add_worksheet("Bars")
        sheet.write_row(2, 1, NAMES)
        for at, moment in enumerate(MOMENTS):
            sheet.write_row(3 + at, 1, [moment.replace(tzinfo=None), *VALUES])
    by_ticker = pd.concat({"AAPL": frame}, axis=1)
    serials = frame.reset_index(drop=True).assign(date=[25569 + time / 86400 for time in TIMES]).round(6)
    periods = frame.tz_localize(None).to_period("h")
    for source in [*tmp_path.glob("a.*"), periods, by_ticker, by_ticker.swaplevel(axis=1), serials]:
        assert rows_of(read_market(source, "M")) == BARS


def test_several_files_a_folder_or_a_zip_make_one_market(file, tmp_path):
    lines = text("", f"{{s}},{PLAIN}").splitlines(keepends=True)
    paths = [
        file(gzip.compress("".join(lines[1:]).encode()), "a.csv.gz"),
        file(HEADER + "\n" + lines[0], "b.csv"),
    ]
    assert rows_of(read_market(tmp_path, "M")) == rows_of(read_market(paths, "M")) == BARS
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in paths:
            archive.write(path, f"months/{path.name}")
        for name in ("README.txt", "__MACOSX/._b.csv", "b.csv.CHECKSUM"):
            archive.writestr(name, "not bars")
    assert rows_of(read_market(tmp_path / "all.zip", "M")) == BARS
    with pytest.raises(DataError, match=r"c.csv row 1: .* is also in b.csv row 2"):
        read_market([*paths, file(lines[0].replace("45190", "1"), "c.csv")], "M")


@pytest.mark.parametrize(
    ("rows", "flag", "options", "first"),
    [
        (
            ["01/02/2024,5,5,5,5,1", "02/02/2024,5,5,5,5,1"],
            "--day-first",
            {"day_first": True},
            ("2024-02-01", 5),
        ),
        (
            ["01/02/2024,5,5,5,5,1", "01/03/2024,5,5,5,5,1"],
            "--month-first",
            {"day_first": False},
            ("2024-01-02", 5),
        ),
        (
            [f"2024-01-0{day};" + "1,234;" * 4 + "1" for day in "12"],
            "--decimal",
            {"decimal": "comma"},
            ("2024-01-01", 1.234),
        ),
        (
            [f"2024-01-0{day};" + "1,234;" * 4 + "1" for day in "12"],
            "--decimal",
            {"decimal": "point"},
            ("2024-01-01", 1234),
        ),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(file, rows, flag, options, first):
    path = file("\n".join(rows))
    with pytest.raises(DataError, match=flag):
        read_market(path, "M")
    bars = read_market(path, "M", **options).bars
    assert (iso(bars.timestamp[0])[:10], bars.close[0]) == first


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.70514E+12,5,5,5,5,1", "a spreadsheet has rounded"),
        ("{t:%F %T} CST,5,5,5,5,1", "several zones"),
        ("{t:%y-%m-%d %T},5,5,5,5,1", "is not a date"),
        ("{s},5,5,5,5,5,5,5,5,1", "the table has 6 columns"),
        ('{s},5.5,"5,55",5.5,5.5,1', "high '5,55' is not a finite number"),
        ('{s},5,5,5,5,"1\n"', "runs over a line end|no rows of data|the table has"),
    ],
)
def test_what_could_be_misread_is_refused(file, row, cause):
    with pytest.raises(DataError, match=cause):
        read_market(file(text(f"{HEADER}\n", row)), "M")


def test_a_large_volume_is_not_taken_for_the_time(file):
    rows = "".join(f"5,5,5,5,{volume}\n" for volume in (493729600, 601904800, 552160000))
    for header in ("", "open,high,low,close,volume\n"):
        with pytest.raises(DataError, match="no 'timestamp' column"):
            read_market(file(header + rows), "M")


def test_another_encoding_is_read_when_named(file):
    path = file(text("", f"{{s}},{PLAIN}").encode("utf-16"))
    with pytest.raises(DataError, match="--encoding"):
        read_market(path, "M")
    assert rows_of(read_market(path, "M", encoding="utf-16")) == BARS


@pytest.mark.parametrize("step", [1, -1])
def test_local_times_cross_both_changes_of_the_clocks_as_pandas_has_them(file, step):
    moments = pd.date_range("2023-03-01", "2023-11-30", freq="30min", tz="UTC")
    local = moments.tz_convert("America/New_York").strftime("%m/%d/%Y %H:%M")
    path = file("".join(f"{stamp},5,5,5,5,1\n" for stamp in local[::step]))
    market = read_market(path, "M", timezone="America/New_York")
    assert np.array_equal(market.bars.timestamp, moments.as_unit("s").asi8)
    with pytest.raises(DataError, match="not a time zone"):
        read_market(path, "M", timezone="Nowhere/Town")


def test_a_stated_offset_wins_over_the_time_zone(file):
    for row in ("{s}", "{t:%FT%TZ}", "{t:%d %b %Y %T} +00:00"):
        assert rows_of(read_market(file(text("", f"{row},{PLAIN}")), "M", timezone="Asia/Tokyo")) == BARS


def test_the_hosts_time_zone_changes_nothing(file, tmp_path):
    path = file(text(f"{HEADER}\n", f"{{t:%d/%m/%Y %H:%M}},{PLAIN}"))
    script = "from forven_actors.cli.data import app; app()"
    outputs = [
        subprocess.run(
            [sys.executable, "-c", script, "import", path, "--name", "M", "--json"],
            env={**os.environ, "TZ": zone, "FORVEN_HOME": str(tmp_path / str(at))},
            capture_output=True,
            check=True,
        ).stdout
        for at, zone in enumerate(["UTC", "Pacific/Chatham"])
    ]
    assert outputs[0] == outputs[1]
    assert json.loads(outputs[1])["first"]["timestamp"] == "2024-01-13T11:00:00Z"


def test_an_archive_that_unpacks_too_far_is_refused(file, tmp_path, monkeypatch):
    content = text(f"{HEADER}\n", f"{{s}},{PLAIN}").encode() * 20_000
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    sources = [tmp_path / "a.zip", file(gzip.compress(content), "a.csv.gz")]
    for limit, cause in [("ALWAYS_UNPACKED_BYTES", "times its size"), ("MAX_BYTES", "over 100,000 bytes")]:
        monkeypatch.setattr(limits, limit, 100_000)
        for source in sources:
            with pytest.raises(DataError, match=cause):
                read_market(source, "M")


def test_a_sheet_with_a_far_stray_cell_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, NAMES)
        sheet.write(500_000, 100, "x")
    with pytest.raises(DataError, match="cells in a sheet"):
        read_market(tmp_path / "a.xlsx", "M")


def test_real_exports_are_read_as_recorded(shared):
    expected = json.loads((shared / "files" / "expected.json").read_text())
    bars = {name: facts for name, facts in expected.items() if facts["kind"] == "ohlcv"}
    assert bars
    for name, facts in bars.items():
        rows = rows_of(read_market(shared / "files" / name, "M"))
        first = dict(zip(NAMES, [iso(rows[0][0]), *rows[0][1:]], strict=True))
        assert (len(rows), first, iso(rows[-1][0])) == (
            facts["rows"],
            facts["first_bar"],
            facts["last_timestamp"],
        )
