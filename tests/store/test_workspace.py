import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from forven_core.errors import ForvenError
from forven_core.store import Store, database, migrations
from forven_core.store.sqlite import sqlite3

PRELUDE = "import os, sys\nfrom forven_core.store import Store\nstore = Store(sys.argv[1])\n"


def start(home, script):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + script, home])


def test_forven_home_is_the_default(tmp_path, monkeypatch):
    monkeypatch.setenv("FORVEN_HOME", str(tmp_path / "new"))
    with Store() as store:
        assert (store.home, store.markets.list(), store.looks.total()) == (tmp_path / "new", [], 0)


def test_a_checkpoint_is_replaced_whole(store):
    assert store.checkpoints.load("run") is None
    store.checkpoints.save("run", {"old": b"x"})
    state = {"generation": 3, "seed": 2**100, "genomes": bytes(range(256)), "": b"", "front": [{"a": None}]}
    store.checkpoints.save("run", state)
    with pytest.raises(TypeError):
        store.checkpoints.save("run", {"code": print})
    assert store.checkpoints.load("run") == state


def test_an_older_store_is_upgraded_and_a_newer_one_refused(store, walk, monkeypatch):
    def add_notes(database):
        database.table("notes").create({"text": str})

    store.markets.add(walk("A"))
    with monkeypatch.context() as later:
        for module in (database, migrations):
            later.setattr(module, "MIGRATIONS", [*module.MIGRATIONS, add_notes])
        with Store(store.home) as upgraded:
            assert upgraded.markets.names() == ["A"]
    with closing(sqlite3.connect(store.home / "forven.db")) as raw:
        assert raw.execute("SELECT count(*) FROM notes").fetchone() == (0,)
        assert raw.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    with pytest.raises(ForvenError, match="Upgrade forven-actors"):
        Store(store.home)


def test_an_unusable_workspace_gets_one_line(tmp_path):
    (tmp_path / "forven.db").write_text("not a database" * 100)
    with pytest.raises(ForvenError, match="cannot be used"):
        Store(tmp_path)
    with pytest.raises(ForvenError, match="cannot be made"):
        Store(tmp_path / "forven.db")


def test_processes_and_threads_never_share_a_look_number(store, walk):
    store.markets.add(walk("A"))
    script = "for n in range(20): store.looks.take(['A'], f'{os.getpid()} {n}', 'bars', 'test')"
    processes = [start(store.home, script) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.looks.take(["A"], str(n // 2), "bars", "test"), range(40)))
    assert [process.wait() for process in processes] == [0, 0]
    assert [look.number for look in store.looks.list("A")] == list(range(1, 61))


def test_racing_imports_into_a_new_workspace_lose_nothing(tmp_path, walk):
    def add(part):
        with Store(tmp_path) as own:
            own.markets.add(walk("A", 25 * part, 25 * part + 25))
            return len(own.markets.load("A").bars)

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(add, range(8))) == 4800
    with Store(tmp_path) as store:
        assert store.markets.load("A").fingerprint() == walk("A").fingerprint()


def test_listing_imports_nothing_heavy(store, walk):
    store.markets.add(walk("A"))
    script = "assert store.markets.list()\nassert not {'numpy', 'pandas', 'pyarrow'} & set(sys.modules)"
    assert start(store.home, script).wait() == 0


def test_the_store_runs_on_a_sqlite_without_the_wal_reset_bug(store):
    store.control.set("written", True)
    version = store.database.value("SELECT sqlite_version()")
    assert tuple(map(int, version.split("."))) >= (3, 51, 3)
