"""Damaged copies of generated files. Each is read with no wrong bar, or refused in one line."""

import gzip
import io
import json
import random
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forven_actors import assess
from forven_actors.operations.importing import import_files
from forven_core.errors import DataError, ForvenError
from forven_core.markets.reader import read_events, read_fills, read_funding, read_series, read_source
from forven_core.markets.reader.chains import read_chain
from forven_core.markets.reader.weights import read_weights
from forven_core.store import Store

pytestmark = pytest.mark.filterwarnings("error")

ROUNDS = 30
CLOSE = (1500 + np.random.default_rng(0).normal(0, 9, 30).cumsum()).round(2)
TIMES = pd.date_range("2024-01-13", periods=len(CLOSE), freq="h")
FRAME = pd.DataFrame(
    {
        "time": TIMES,
        "open": CLOSE - 1,
        "high": CLOSE + 2,
        "low": CLOSE - 3,
        "close": CLOSE,
        "volume": CLOSE // 7,
    }
).round({"open": 2, "high": 2, "low": 2})
COUNTED = FRAME.assign(time=TIMES.as_unit("s").asi8)
BARS = list(COUNTED.itertuples(index=False, name=None))
SCRAPS = [
    *(bytes([each]) for each in b"\0\t\n\r \"'(),-.019:;AEKTZ[]{|}%$\xff"),
    *b'nan inf 1e999 -0 1e-320 null true [] {} "" 0000-00-00 24:00 +99:99 Total time'.split(),
    *(each.encode() for each in "\ufeff\u2028\u00b2\u0663\u20ac\u2212\x85"),
    b"9" * 30,
    b"[" * 3000,
]


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.csv"), BY_LINE["iso.csv"], zipfile.ZIP_DEFLATED)


BY_LINE = {
    "iso.csv": FRAME.to_csv(index=False, date_format="%FT%TZ"),
    "bare.csv": COUNTED.to_csv(index=False, header=False),
    "german.csv": FRAME.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "quoted.csv": FRAME.to_csv(index=False, float_format="${:,.2f}".format, date_format="%m/%d/%Y %I:%M %p"),
    "split.tsv": FRAME.assign(date=TIMES.strftime("%Y%m%d"), time=TIMES.strftime("%H:%M")).to_csv(
        index=False, sep="\t"
    ),
    "a.jsonl": FRAME.to_json(orient="records", lines=True, date_format="iso"),
}
WHOLE = {
    **{
        f"{orient}.json": COUNTED.to_json(orient=orient).encode() for orient in ("values", "split", "columns")
    },
    "a.csv.gz": gzip.compress(BY_LINE["iso.csv"].encode(), mtime=0),
    "a.zip": written(zipped),
    "a.parquet": written(lambda to: FRAME.to_parquet(to, compression=None, store_schema=False)),
    "a.feather": written(lambda to: FRAME.to_feather(to, compression="uncompressed")),
    "a.xlsx": written(lambda to: FRAME.to_excel(to, index=False, engine="xlsxwriter")),
}
OTHERS = [
    (read_series, FRAME[["time", "close"]].assign(known_at=TIMES.shift(2))),
    (lambda path: read_series(path, sum_seconds=86_400), COUNTED[["time", "volume"]]),
    (read_events, FRAME[["time"]].assign(scheduled="yes")),
    (read_funding, COUNTED[["time"]].assign(funding_rate="0.01%")),
    (read_fills, FRAME[["time"]].assign(symbol="X", side="buy", price=CLOSE, qty="0.5BTC", fee=0.1)),
    (lambda path: read_source(path, "M"), COUNTED[["time"]].assign(Up=60, Down=41)),
    (lambda path: read_weights(path, "AB", 3600, list), FRAME[["time"]].assign(A=0.5, B=-CLOSE / 1e4)),
    (lambda path: read_weights(path, "AB", 3600, list), COUNTED[["time"]].assign(symbol="A", weight="5%")),
    (
        read_chain,
        FRAME[["time"]]
        .rename(columns={"time": "timestamp"})
        .assign(expiry="2024-03-15", right="C", strike=1500, underlying_price=CLOSE, bid=9, ask=10),
    ),
]


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(content) + 1)
        scrap = rng.choice([b"", rng.randbytes(1), *rng.choices(SCRAPS, k=4)])
        content = content[:at] + scrap + content[at + rng.choice([0, 1, len(scrap), len(scrap), 9]) :]
    return content


def imported(path, **options):
    """Its bars as the store gives them back and the tally, or None if it is refused in one line."""
    try:
        reading = read_source(path, "M", **options)
        market = reading.market
    except DataError as error:
        assert str(error).isprintable()
        return None
    return list(zip(*(column.tolist() for column in vars(market.bars).values()), strict=True)), reading


@pytest.mark.parametrize("name", BY_LINE)
def test_damage_to_one_row_reaches_no_other(tmp_path, name):
    path, lines = tmp_path / name, BY_LINE[name].encode().splitlines(keepends=True)
    path.write_bytes(b"".join(lines))
    assert imported(path)[0] == BARS
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        row = rng.choice([0, len(BARS) - 1, rng.randrange(len(BARS))])
        at = row + len(lines) - len(BARS)
        line = damaged(lines[at][:-1], rng)
        path.write_bytes(b"".join([*lines[:at], line + b"\n", *lines[at + 1 :]]))
        if found := imported(path, drop_bad_rows=bool(seed % 2)):
            bars, reading = found
            tally, lost = reading.tally, set(BARS) - set(bars) - {BARS[row]}
            # A changed time may dispute or overlap another row's, and both are then dropped.
            assert len(lost) <= (tally.dropped_rows > 1) and len(set(bars) - set(BARS)) <= 1, (seed, line)
            assert len(bars) == len(BARS) or tally.dropped_rows or tally.empty_rows or tally.notes, (
                seed,
                line,
            )
            assert reading.market.bar_seconds == 3600 <= 2 * np.diff(reading.market.bars.timestamp).min()


@pytest.mark.parametrize("name", [*BY_LINE, *WHOLE])
def test_a_damaged_file_is_stored_or_refused(tmp_path, name):
    path, content = tmp_path / name, WHOLE.get(name) or BY_LINE[name].encode()
    with Store(durable=False) as store:
        for seed in range(ROUNDS):
            rng = random.Random(seed)
            path.write_bytes(
                damaged(content, rng)[: rng.choice([None, None, None, rng.randrange(len(content))])]
            )
            if found := imported(path, drop_bad_rows=True):
                bars, reading = found
                assert bars == BARS or not name.endswith((".gz", ".zip", ".xlsx")), (
                    seed
                )  # They have checksums.
                assert store.markets.add(reading.market).rows == len(bars), seed
                store.markets.remove("M")


@pytest.mark.parametrize(("read", "frame"), OTHERS)
def test_other_damaged_data_is_read_or_refused(tmp_path, read, frame):
    path, content = tmp_path / "a.csv", frame[:6].to_csv(index=False).encode()
    path.write_bytes(content)
    assert read(path)
    for seed in range(ROUNDS):
        path.write_bytes(damaged(content, random.Random(seed)))
        with suppress(DataError):
            read(path)


def test_a_damaged_track_record_is_assessed_or_refused(tmp_path):
    returns = np.random.default_rng(0).normal(0, 0.01, (80, 2)).round(5)
    frame = pd.DataFrame(returns, pd.bdate_range("2024-01-15", periods=80, name="date"), ["fast", "slow"])
    path, assessed = tmp_path / "a.csv", 0
    for seed in range(ROUNDS):
        path.write_bytes(damaged(frame.to_csv().encode(), random.Random(seed)))
        with suppress(ForvenError):
            assert np.isfinite(assess(path, drop_bad_rows=bool(seed % 2)).sharpe), seed
            assessed += 1
    assert 0 < assessed < ROUNDS


DAILY = FRAME.assign(time=pd.bdate_range("2024-01-15", periods=len(CLOSE)))
UNIVERSES = {
    "long.csv": pd.concat([DAILY.assign(symbol=name, carry=0.01) for name in "ABC"]).to_csv(index=False),
    "wide.csv": DAILY[["time"]].assign(AAA=CLOSE, BBB=CLOSE[::-1], CCC=CLOSE + 7).to_csv(index=False),
    "members.csv": "symbol,group,cost_bps,rolls_per_year,multiplier\nA,FX,2.5,4,1000\nB,Oil,1,12,50\n",
}


@pytest.mark.parametrize("name", UNIVERSES)
def test_a_damaged_universe_is_stored_whole_or_not_at_all(tmp_path, name):
    (tmp_path / "long.csv").write_text(UNIVERSES["long.csv"])
    path, stored = tmp_path / name, 0
    files, members = ([tmp_path / "long.csv"], path) if name == "members.csv" else ([path], None)
    with Store(durable=False) as store:
        for seed in range(ROUNDS):
            path.write_bytes(damaged(UNIVERSES[name].encode(), random.Random(seed)))
            try:
                found = import_files(store, files, "U", members=members, drop_bad_rows=bool(seed % 2))
            except ForvenError as error:
                assert str(error).isprintable() and not store.markets.names(), seed
                continue
            markets = [store.markets.load(each) for each in store.markets.members(["U"])]
            assert sum(len(each.bars) for each in markets) == found.rows, seed
            assert all(np.isfinite(each.bars.close).all() and each.bars.low.min() > 0 for each in markets), (
                seed
            )
            store.markets.remove("U")
            stored += 1
    assert 0 < stored < ROUNDS


KEYS = st.sampled_from([*FRAME, "columns", "data", "index", "p", "symbol", "", "2024-01-13", "1705104000"])
CELLS = st.sampled_from(
    [None, True, 0, 0.5, 7, -1, 1e308, 10**30, 1705104000, 1705107600, "", "2024-01-13", "\ud800"]
)
DOCUMENTS = st.recursive(CELLS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=25)


@settings(max_examples=2 * ROUNDS, deadline=None, derandomize=True, database=None)
@given(DOCUMENTS)
def test_json_of_any_shape_is_read_or_refused(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(document))
    for read in (imported, read_series, read_events):
        with suppress(DataError):
            read(path)


def test_an_arrow_file_with_damaged_offsets_is_refused(tmp_path):
    """Unchecked, they crash the process."""
    frame, offsets = FRAME.assign(time=TIMES.astype(str)), np.array([19, 38, 57]).tobytes()
    content = written(lambda to: frame.to_feather(to, compression="uncompressed"))
    (tmp_path / "a.feather").write_bytes(content.replace(offsets, np.array([19, 2**40, 57]).tobytes()))
    with pytest.raises(DataError, match="cannot be read"):
        read_source(tmp_path / "a.feather", "M")


def without_sheets(buffer):
    with zipfile.ZipFile(io.BytesIO(WHOLE["a.xlsx"])) as book, zipfile.ZipFile(buffer, "w") as copy:
        for name in book.namelist():
            copy.writestr(name, book.read(name).replace(b"<sheet ", b"<sheeet "))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xlsx", written(without_sheets), "no sheets"),
        ("a.zip", WHOLE["a.zip"].replace(b"PK\1\2\x14\3\x14", b"PK\1\2\x14\3\xff"), "cannot be read"),
        ("a.csv", BY_LINE["bare.csv"].replace(",", "", 1).encode(), "row 1: the table has 6 columns"),
        ("a.csv", BY_LINE["iso.csv"].replace("T07:00", "T07:59").encode(), "07:59:00Z and 2024-01-13T08:00"),
        ("a.jsonl", BY_LINE["a.jsonl"].encode() + b"{", "at line 31 "),
        ("a.json", json.dumps([{"t": 1705104000, "a": 1e308, "b": 1e308}] * 2).encode(), "no 'open' column"),
        ("~$a.xlsx", b"", "cannot be read"),
    ],
    ids=range(7),
)
def test_what_fuzzing_has_found_is_refused(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=cause):
        read_source(name, "M")


def test_a_key_misspelt_in_one_record_does_not_blank_the_others_volume(tmp_path):
    (tmp_path / "a.jsonl").write_text(BY_LINE["a.jsonl"].replace("volume", "Volume", 1))
    assert imported(tmp_path / "a.jsonl")[0][1:] == BARS[1:]
