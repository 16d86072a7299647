import math

import pytest

from forven_core.config import HiveConfig
from forven_core.errors import ForvenError
from forven_core.store import NewEvent, Store
from forven_core.store.sqlite import sqlite3


def test_events_are_filtered_paged_and_permanent(store):
    store.events.add_many([NewEvent("ab"[n % 2], str(n), subject=f"s{n % 3}") for n in range(12)])

    def numbers(**query):
        return [int(event.message) for event in store.events.list(**query)]

    assert numbers(limit=2, offset=1) == [10, 9]
    assert numbers(kind="a", subject="s0") == [6, 0]
    assert numbers(after=9, newest_first=False) == [9, 10, 11]
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        store.database.write("DELETE FROM events")


@pytest.mark.parametrize("bad", [{"at": math.nan}, {"at": 1.7e12}, {"data": {"a": object()}}])
def test_a_bad_event_stores_none_of_its_batch(store, bad):
    with pytest.raises(ForvenError):
        store.events.add_many([NewEvent("a", "fine"), NewEvent("a", "bad", **bad)])
    assert store.events.list() == []


def test_the_halt_latches_with_every_cause_and_no_setting_lifts_it(store):
    first = store.control.halt("drawdown", "risk")
    second, again = (store.control.halt("later", "operator") for _ in range(2))
    assert [each.reason for each in again.causes] == ["drawdown", "later"]
    assert first.id < second.id < again.id
    store.control.set("halt", None)
    store.control.set("mode", "auto")
    with Store(store.home) as other:
        assert (other.control.halted(), other.control.mode(), other.control.get("mode")) == (
            again,
            "observe",
            "auto",
        )
        assert other.control.resume() == again
    assert store.control.halted() is None
    assert [event.kind for event in store.events.list()] == ["resume", "halt", "halt", "halt"]


def test_a_setting_takes_the_same_spellings_as_the_command(store):
    assert HiveConfig(initial_mode="manual").initial_mode == store.control.set_mode("MANUAL") == "observe"
