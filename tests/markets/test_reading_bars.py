import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS
from forven_core.markets.reader import limits, read_market, read_source

HEADER = "timestamp,open,high,low,close,volume"
START = 1_577_836_800
HOURS = [START, START + 3600, START + 7200]
ROWS = [f"2020-01-01T0{hour}:00:00Z,100,102,99,101,5" for hour in range(3)]


@pytest.fixture
def csv(tmp_path):
    def write(*lines):
        path = tmp_path / "prices.csv"
        path.write_text("\n".join(lines) + "\n")
        return path

    return write


@pytest.fixture
def frame():
    close = 100 + np.random.default_rng(1).normal(size=50)
    stamps = pd.date_range("2020-01-01", periods=50, freq="h", tz="UTC")
    columns = {"open": close, "high": close + 1, "low": close - 1, "close": close, "volume": np.arange(50)}
    return pd.DataFrame({"timestamp": stamps, **columns})


def test_every_container_gives_the_same_market(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "a.csv.gz", encoding="utf-8-sig", lineterminator="\r\n", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    indexed = frame.set_index("timestamp").rename_axis(None).rename(columns=str.title)
    indexed.to_parquet(tmp_path / "indexed.parquet")
    frames = [indexed, indexed.tz_convert("Asia/Tokyo"), indexed.tz_localize(None), frame[::-1]]
    frames += [frame.astype(str), frame.astype(object), frame.convert_dtypes(), pd.concat([frame, frame])]

    expected = read_market(frame, "M")
    assert expected.bars.timestamp[:3].tolist() == HOURS
    assert expected.bars.close.tolist() == frame.close.tolist()
    assert (expected.bar_seconds, expected.days_per_year) == (3600, 365)
    for source in [*tmp_path.glob("*.*"), *frames]:
        assert read_market(source, "M").fingerprint() == expected.fingerprint()


@pytest.mark.parametrize(
    "stamps",
    [
        *([str(time * ticks) for time in HOURS] for ticks in (1, 10**3, 10**6, 10**9)),
        ["2020-01-01 00:00", "2020-01-01 01:00", "2020-01-01 02:00"],
        ["2020-01-01T02:00:00+02:00", "2019-12-31T20:00:00-05:00", "2020-01-01T02:00:00.000Z"],
        ["2020-01-01", " 2020-01-01T01:00:00Z", str(HOURS[2])],
    ],
)
def test_times_are_read_as_utc(csv, stamps):
    path = csv(HEADER, *(f"{stamp}, 100 ,102,99,101,5" for stamp in stamps))
    assert read_market(path, "M").bars.timestamp.tolist() == HOURS


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("2020-01-01T05:00:00Z,100,99.1,101.4,100,5", "high 99.1 is below low 101.4"),
        ("2020-01-01T05:00:00Z,103,102,99,101,5", "open 103 is above high 102"),
        ("2020-01-01T05:00:00Z,100,102,99,98,5", "close 98 is below low 99"),
        ("2020-01-01T05:00:00Z,100,102,0,101,5", "low 0 is not above zero"),
        ("2020-01-01T05:00:00Z,100,1e308,99,101,5", "high 1e+308 is too large for a price"),
        ("2020-01-01T05:00:00Z,100,102,99,101,-1", "volume -1 is negative"),
        ("2020-01-01T05:00:00Z,100,102,99,,5", "close is missing"),
        ("2020-01-01T05:00:00Z,100,102,99,NaN,5", "close 'NaN' is not a finite number"),
        ("2020-01-01T05:00:00Z,100,inf,99,101,5", "high 'inf' is not a finite number"),
        ("2020-01-01T05:00:00Z,{low},102,99,101,5", "open '{low}' is not a finite number"),
        (
            "2020-13-01T05:00:00Z,100,102,99,101,5",
            "timestamp '2020-13-01T05:00:00Z' is not a date or a Unix time",
        ),
        ("17,100,102,99,101,5", "timestamp '17' is not a date or a Unix time"),
        ("now,100,102,99,101,5", "timestamp 'now' is not a date or a Unix time"),
        (",100,102,99,101,5", "timestamp is missing"),
        ("2020-01-01T05:00:00Z,100,102", "the table has 6 columns, and this row has 3"),
    ],
)
def test_a_bad_row_is_named_by_its_line_or_dropped(csv, row, fault):
    path = csv(HEADER, ROWS[0], "", "  ", row, *ROWS[1:])
    with pytest.raises(DataError) as error:
        read_market(path, "M")
    assert str(error.value) == f"prices.csv row 5: {fault}. Fix the row, or pass --drop-bad-rows."
    reading = read_source(path, "M", drop_bad_rows=True)
    assert (reading.market.bars.timestamp.tolist(), reading.tally.dropped_rows) == (HOURS, 1)


def test_rows_are_numbered_across_batches(csv):
    rows = [f"{START + 60 * minute},100,102,99,101,5" for minute in range(90_000)]
    rows[80_000] = rows[80_000].replace(",99,", ",-99,")
    with pytest.raises(DataError, match="row 80002: low -99"):
        read_market(csv(HEADER, *rows), "M")
    rows[70_000] += ",extra"
    with pytest.raises(DataError, match="row 70002: the table has 6 columns"):
        read_market(csv(HEADER, *rows), "M")


def test_rows_that_dispute_a_stamp_are_refused_or_both_dropped(csv):
    path = csv(HEADER, *ROWS, ROWS[0].replace("101", "100"))
    with pytest.raises(DataError, match="row 5: 2020-01-01T00:00:00Z is also in row 2"):
        read_market(path, "M")
    reading = read_source(path, "M", drop_bad_rows=True)
    assert (reading.market.bars.timestamp.tolist(), reading.tally.dropped_rows) == (HOURS[1:], 2)


def test_a_frame_names_its_bad_row_by_position(frame):
    frame.loc[7, "close"] = np.nan
    with pytest.raises(DataError, match="The frame row 7: close is missing"):
        read_market(frame, "M")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", f"{HEADER}\n".encode(), "has no rows"),
        ("a.csv", f"{HEADER}\n{ROWS[0]}\n".encode(), "only one usable bar"),
        ("a.csv", b"timestamp,vix\n2020-01-01,12\n", "no 'open' column"),
        ("a.csv", f"{HEADER},Close\n{ROWS[0]},1\n".encode(), "2 columns called 'close'"),
        ("a.csv", np.random.default_rng(0).bytes(5000), "cannot be read"),
        ("a.csv", "\n".join([HEADER, *ROWS]).encode("utf-16"), "cannot be read"),
        ("a.csv", "\n".join([HEADER, *ROWS, "café"]).encode("cp1252"), "cannot be read"),
        ("a.csv.gz", gzip.compress("\n".join([HEADER, *ROWS]).encode())[:-20], "cannot be read"),
        ("a.csv.gz", gzip.compress(b"0" * 10**6), "a line of over"),
        ("a.parquet", b"not parquet", "cannot be read"),
    ],
    ids=range(11),
)
@pytest.mark.filterwarnings("error")
def test_an_unusable_file_gets_one_line(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=cause) as error:
        read_market(tmp_path / name, "M")
    assert str(error.value).isprintable()


def test_input_past_the_limit_is_refused(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 49)
    frame.to_csv(tmp_path / "a.csv.gz")
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.csv.gz", tmp_path / "a.parquet"):
        with pytest.raises(DataError, match="over 49 rows"):
            read_market(source, "M")


def test_files_are_read_without_pandas(frame, csv, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet")
    script = (
        "import sys; from forven_core.markets.reader import read_market\n"
        "for path in sys.argv[1:]: read_market(path, 'M')\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, csv(HEADER, *ROWS, ""), tmp_path / "a.parquet"], check=True)


@pytest.mark.parametrize(("name", "seconds", "days"), [("SOLUSDT-1h", 3600, 365), ("SPY-1d", 86_400, 252)])
def test_real_files_match_pandas(shared, name, seconds, days):
    path = shared / "data" / f"{name}.csv.gz"
    market, peer = read_market(path, name), pd.read_csv(path)
    peer["timestamp"] = pd.to_datetime(peer.timestamp).dt.as_unit("s").astype("int64")
    assert (market.bar_seconds, market.days_per_year) == (seconds, days)
    for column in COLUMNS:
        np.testing.assert_allclose(getattr(market.bars, column), peer[column], rtol=1e-15)
