"""A lost database costs no price file, and a damaged price file is mended by importing again."""

import shutil
import stat
import tempfile
from dataclasses import replace

import numpy as np
import pytest

from forven_core.errors import DamagedFileError, DataError, WorkspaceError
from forven_core.markets.bars import Series
from forven_core.markets.instrument import Instrument
from forven_core.markets.reader import read_source
from forven_core.store import Store

DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(
        path.read_bytes()[:900] + bytes(8) + path.read_bytes()[908:]
    ),
}


def closes(market):
    return Series(market.bars.timestamp, market.bars.timestamp, market.bars.close)


def file_of(store, label):
    (path,) = store.home.glob(f"*/{label}-*.parquet")
    return path


@pytest.mark.parametrize("loss", ["deleted", "emptied", "restored"])
def test_a_lost_database_costs_no_price_file(store, walk, tmp_path, loss):
    database = store.home / "forven.db"
    store.markets.add(walk("A", 0, 100))
    store.close()
    backup = shutil.copy(database, tmp_path)
    store.markets.add_many([walk("A"), walk("B", seed=1)])
    store.series.add("S", closes(walk("A")))
    store.close()
    before = {path: path.read_bytes() for path in store.home.glob("*/*.parquet")}
    shutil.copy(backup, database) if loss == "restored" else DAMAGE[loss](database)

    with Store(store.home) as reopened:
        reopened.markets.add(walk("C", seed=2))
        reopened.series.add("T", closes(walk("A")))
        reopened.markets.remove("C")
        reopened.series.remove("T")
        assert {path: path.read_bytes() for path in store.home.glob("*/*.parquet")} == before
        reopened.markets.add(read_source(file_of(store, "A"), "A").market)
        assert np.array_equal(reopened.markets.load("A").bars.close, walk("A").bars.close)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_market_is_named_and_mended_with_its_seal_and_looks(store, walk, damage):
    store.markets.add_many([walk("A"), walk("LIKE", noise=0.01), walk("B", seed=1)])
    store.looks.take(["A"], "id", "bars", "test")
    before = store.markets.list()
    DAMAGE[damage](file_of(store, "A"))
    with pytest.raises(DamagedFileError, match=r"^A cannot be read: .*A-\w+\.parquet is missing or damaged"):
        store.markets.load("A")
    assert len(store.markets.load("B").bars) == 4800

    for other in (walk("A", seed=1), walk("A", 300, 400), walk("A", hours=4)):
        with pytest.raises(DataError, match="another name"):
            store.markets.add(other)
    notes = []
    store.markets.add_many([walk("A", 0, 50)], note=notes.append)
    assert "to 2020-07-18T23:00:00Z: import the rest" in notes[0]
    store.markets.add(walk("A", 50, 200))
    assert store.markets.list() == before
    assert np.array_equal(store.markets.load("A").bars.close, walk("A").bars.close)


def test_an_import_mends_a_file_whose_bars_are_still_in_memory(store, walk):
    store.markets.add(walk("A"))
    held = store.markets.load("A")
    file_of(store, "A").unlink()
    store.markets.add(held)
    with Store(store.home) as other:
        assert len(other.markets.load("A").bars) == 4800


def test_bars_and_funding_are_mended_apart(store, walk):
    times = walk("A").bars.timestamp[::8].copy()
    funding = Series(times, times, np.full(len(times), 1e-4))
    perpetual = replace(walk("A"), instrument=Instrument.PERPETUAL, funding=funding)
    before = store.markets.add(perpetual)
    file_of(store, "A").unlink()
    assert store.markets.add(walk("A")) == before
    file_of(store, "A_funding").unlink()
    with pytest.raises(DataError, match="--funding"):
        store.markets.add(walk("A"))
    assert store.markets.add(replace(perpetual, bars=perpetual.bars[:100])) == before
    assert len(store.markets.load("A").funding.time) == 600


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_series_is_mended_and_what_is_unused_can_be_removed(store, walk, damage):
    store.markets.add(walk("A"))
    before = [store.series.add(name, closes(walk("A"))) for name in "ST"]
    for label in "AST":
        DAMAGE[damage](file_of(store, label))
    with pytest.raises(DamagedFileError, match=r"^S cannot be read"):
        store.series.load("S")
    store.series.add("S", closes(walk("A")))
    store.series.remove("T")
    store.markets.remove("A")
    assert (store.series.list(), store.markets.names()) == (before[:1], [])
    assert np.array_equal(store.series.load("S").value, walk("A").bars.close)


def test_no_damaged_byte_gives_other_values(store, walk):
    series = closes(walk("A", 0, 1))
    store.series.add("S", series)
    path = file_of(store, "S")
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert all(map(np.array_equal, vars(store.series.load("S")).values(), vars(series).values())), at
        except DamagedFileError:
            refused += 1
    assert refused > len(whole) / 3


def test_a_new_workspace_is_private_and_an_old_one_becomes_so(store):
    assert stat.S_IMODE(store.home.stat().st_mode) == 0o700
    store.home.chmod(0o755)
    Store(store.home).close()
    assert stat.S_IMODE(store.home.stat().st_mode) == 0o700


def test_the_temporary_folder_is_refused_and_left_open(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tmp_path.chmod(0o1777)
    with pytest.raises(WorkspaceError, match="cannot be made private"):
        Store(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777
