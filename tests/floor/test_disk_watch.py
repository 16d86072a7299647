"""What the disk watch makes of each way that writing can fail."""

import errno
import os
import tempfile

import pytest

from daemon.floor import halting
from daemon.floor.halting import RESERVE_BYTES
from forven_core.errors import WorkspaceError
from forven_core.store import Store


@pytest.fixture
def store(forven_home):
    with Store(forven_home) as store:
        store.events.add("test", "The workspace exists.")
        yield store


def fail_with(monkeypatch, code):
    def refuse(**_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (errno.ENOSPC, "is full"),
        (errno.EDQUOT, "is full"),
        (errno.EACCES, "Permission denied"),
        (errno.EIO, "Input/output error"),
    ],
)
def test_a_workspace_that_takes_no_more_halts_and_says_why(store, monkeypatch, code, words):
    fail_with(monkeypatch, code)
    halting.watch_disk(store)
    assert words in store.control.halted().reason
    assert not (store.home / "halt.reserve").exists()


@pytest.mark.parametrize("code", [errno.EMFILE, errno.ENFILE, errno.ENOMEM])
def test_a_process_short_of_files_or_memory_is_a_fault_and_closes_nothing(store, monkeypatch, code):
    fail_with(monkeypatch, code)
    with pytest.raises(WorkspaceError, match=os.strerror(code)):
        halting.watch_disk(store)
    assert store.control.halted() is None
    assert (store.home / "halt.reserve").stat().st_size == RESERVE_BYTES


def test_a_reserve_that_cannot_be_written_in_a_sound_workspace_is_a_fault(store):
    (store.home / "halt.reserve").mkdir()
    with pytest.raises(WorkspaceError, match=r"halt\.reserve"):
        halting.watch_disk(store)
    assert store.control.halted() is None
