"""A full disk, a killed import, and other writers at the worst moment."""

import multiprocessing
import os
import resource
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from forven_core.errors import WorkspaceError
from forven_core.markets.bars import Series
from forven_core.store import Store, database
from forven_core.store.column_files import ColumnFiles
from forven_core.store.likenesses import Newcomers
from forven_core.store.sqlite import sqlite3


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def rows_and_files(home):
    with closing(sqlite3.connect(home / "forven.db")) as raw:
        tables = raw.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'table'").fetchall()
        rows = {table: raw.execute(f'SELECT * FROM "{table[0]}"').fetchall() for table in tables}
    return rows, sorted(path.name for path in home.glob("*/*.parquet*"))


def files(store):
    return len(list(store.home.glob("*/*.parquet*")))


def write_with_ever_more_room(original, market):
    """A limit on the size of files stands in for the disk. Returns how often each write was refused."""
    times = market.bars.timestamp
    writes = [
        lambda store: store.markets.add(market),
        lambda store: store.markets.add(replace(market, name="B")),
        lambda store: store.series.add("S", Series(times, times, market.bars.close)),
        lambda store: store.looks.take(["A"], "id", "bars", "test"),
        lambda store: store.checkpoints.save("run", {"genomes": bytes(40_000)}),
    ]
    before, unlimited, refusals = rows_and_files(original), resource.getrlimit(resource.RLIMIT_FSIZE), []
    for number, write in enumerate(writes):
        home = shutil.copytree(original, original.with_name(f"copy{number}"))
        for refused in range(100):
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096 * refused, unlimited[1]))
            with Store(home) as store:
                with suppress(WorkspaceError):
                    write(store)
                    break
                assert len(store.markets.load("A").bars) == 240
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
            assert rows_and_files(home) == before
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert rows_and_files(home) != before
        refusals.append(refused)
    return refusals


def test_a_write_that_runs_out_of_room_changes_nothing_and_reads_go_on(store, walk):
    store.markets.add(walk("A", 0, 10))
    store.close()
    assert min(in_a_process(write_with_ever_more_room, store.home, walk("A", 0, 40))) > 1


def test_a_full_disk_is_named_and_undoes_even_a_transaction_that_ignores_it(store):
    store.control.set("before", 1)
    store.database.rows("PRAGMA max_page_count = 1")
    with pytest.raises(WorkspaceError, match="is full"):
        store.checkpoints.save("run", {"genomes": bytes(100_000)})
    with pytest.raises(WorkspaceError), store.database.transaction():
        store.control.set("first", 1)
        with suppress(Exception):
            store.checkpoints.save("run", {"genomes": bytes(100_000)})
        store.control.set("second", 1)
    assert [store.control.get(key) for key in ("before", "first", "second")] == [1, None, None]
    store.database.rows("PRAGMA max_page_count = 100000")
    store.checkpoints.save("run", {"genomes": bytes(100_000)})
    assert len(store.checkpoints.load("run")["genomes"]) == 100_000


def die_before_the_commit(home, market):
    Newcomers.join = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    Store(home).markets.add(market)


def test_a_killed_import_changes_nothing_and_the_next_sweeps_up(store, walk):
    before = store.markets.add(walk("A", 0, 100))
    with pytest.raises(BrokenProcessPool):
        in_a_process(die_before_the_commit, store.home, walk("A"))
    assert (store.markets.list(), files(store)) == ([before], 2)
    store.markets.add(walk("A", 0, 100))
    assert files(store) == 1


@pytest.fixture
def meanwhile(store, monkeypatch):
    """Has another connection act, once, just after a file is written or just before one is read."""
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0)

    def arrange(method, act):
        original = getattr(ColumnFiles, method)

        def interrupted(*arguments):
            monkeypatch.setattr(ColumnFiles, method, original)
            written = method == "write" and original(*arguments)
            with Store(store.home) as other:
                act(other)
            return written or original(*arguments)

        monkeypatch.setattr(ColumnFiles, method, interrupted)

    return arrange


def test_a_halt_does_not_wait_for_an_import(store, walk, meanwhile):
    meanwhile("write", lambda other: other.control.halt("Now.", "a person"))
    store.markets.add(walk("A"))
    assert store.control.halted()


@pytest.mark.parametrize("name", ["A", "B"])
def test_imports_that_overlap_in_time_both_count(store, walk, meanwhile, name):
    meanwhile("write", lambda other: other.markets.add(walk(name, 50, 200)))
    info = store.markets.add(walk("A", 0, 100))
    assert len(store.markets.load("A").bars) == (4800 if name == "A" else 2400)
    assert (info.shares_ledger_with, files(store)) == (([], 1) if name == "A" else (["B"], 2))


def test_a_read_follows_an_import_that_replaces_its_file(store, walk, meanwhile):
    store.markets.add(walk("A", 0, 100))
    meanwhile("read", lambda other: other.markets.add(walk("A")))
    assert len(store.markets.load("A").bars) == 4800


def test_a_file_that_another_import_replaces_is_not_taken_for_damaged(store, walk, meanwhile):
    store.markets.add(walk("A", 0, 100))
    meanwhile("on_disk", lambda other: other.markets.add(walk("A", 0, 150)))
    notes = []
    (info,) = store.markets.add_many([walk("A", 140, 200)], note=notes.append)
    assert (info.rows, notes, files(store)) == (4800, [], 1)


def test_an_import_in_a_transaction_that_is_undone_keeps_the_old_bars(store, walk):
    store.markets.add(walk("A", 0, 100))
    with store.database.rehearsal():
        store.markets.add(walk("A"))
    assert (len(store.markets.load("A").bars), files(store)) == (2400, 1)
