from contextlib import closing
from dataclasses import replace
from itertools import permutations

import pandas as pd
import pytest

from forven_core.errors import DataError, NotFoundError
from forven_core.store import Store
from forven_core.store.sqlite import sqlite3


def look(store, markets, strategy, data="bars"):
    return store.looks.take(markets, strategy, data, "test")


def test_the_seal_follows_the_history_until_it_is_fixed(store, walk, day):
    assert store.markets.add(walk("A", 100, 200)).sealed_from == day(165)
    assert store.markets.open_bars("A").bars.timestamp[-1] == day(165) - 3600
    assert store.markets.add(walk("A", 100, 300)).sealed_from == day(230)
    assert store.markets.fix_seal(["A"]) == day(230)
    for market in (walk("A", 100, 900), walk("A", 0, 100)):
        info = store.markets.add(market)
        assert (info.sealed_from, info.seal_fixed) == (day(230), True)


def test_targets_with_fixed_seals_are_cut_at_the_earliest_and_keep_their_own(store, walk, day):
    store.markets.add(walk("A", 0, 200))
    store.markets.add(walk("B", 0, 400, seed=1))
    assert [store.markets.fix_seal([name]) for name in "AB"] == [day(130), day(260)]
    assert store.markets.fix_seal(["B", "A"]) == day(130)
    assert [(each.sealed_from, each.seal_fixed) for each in store.markets.list()] == [
        (day(130), True),
        (day(260), True),
    ]


@pytest.mark.parametrize(("noise", "shared"), [(0.28, True), (0.38, False)])
def test_sharing_turns_on_the_correlation_that_pandas_finds(store, walk, noise, shared):
    markets = [walk("A", 0, 900), walk("B", 0, 900, noise=noise, hours=4)]
    first, second = (
        pd.Series(each.bars.close, pd.to_datetime(each.bars.timestamp, unit="s"))
        .resample("D")
        .last()
        .pct_change()
        for each in markets
    )
    assert 0.92 < first.corr(second) < 0.98
    assert (first.corr(second) > 0.95) == shared
    store.markets.add(markets[0])
    assert bool(store.markets.add(markets[1]).shares_ledger_with) == shared


def test_a_short_overlap_counts_only_for_a_copy(store, walk):
    store.markets.add(walk("A"))
    assert store.markets.add(walk("Near", 190, 300, noise=0.1)).shares_ledger_with == []
    cut_at_noon = replace(walk("Copy"), bars=walk("Copy").bars[:228])
    assert store.markets.add(cut_at_noon).shares_ledger_with == ["A"]


def test_the_order_of_imports_does_not_matter(tmp_path, walk, day):
    markets = [walk("Early", 0, 200), walk("Bridge", 100, 400, hours=24), walk("Late", 300, 500)]
    for number, order in enumerate(permutations(markets)):
        with Store(tmp_path / str(number)) as store:
            for market in order:
                store.markets.add(market)
            found = {(each.sealed_from, len(each.shares_ledger_with)) for each in store.markets.list()}
            assert found == {(day(130), 2)}


def test_the_same_file_under_a_new_name_inherits_the_seal_and_the_looks(store, walk, day):
    store.markets.add(walk("A"))
    look(store, ["A"], "first")
    info = store.markets.add(walk("B", 0, 900))
    assert (info.sealed_from, info.seal_fixed, info.looks) == (day(130), True, 1)
    assert look(store, ["B"], "second").number == 2
    assert [each.strategy_id for each in store.looks.list("A")] == ["first", "second"]


def test_a_bar_that_straddles_the_seal_is_sealed(store, walk, day):
    assert store.markets.add(walk("Hours", 0, 110)).sealed_from == day(71) + 12 * 3600
    store.markets.add(walk("Days", hours=24))
    assert store.markets.open_bars("Days").bars.timestamp[-1] == day(70)


def test_merged_ledgers_count_each_look_once_and_part_if_the_import_is_undone(store, walk, day):
    store.markets.add(walk("Early", 0, 200))
    store.markets.add(walk("Late", 300, 500))
    look(store, ["Early"], "one")
    look(store, ["Late"], "two")
    look(store, ["Early", "Late"], "both")
    apart = store.markets.list()
    assert ([each.looks for each in apart], store.looks.ledgers_used()) == ([2, 2], 2)

    info = store.markets.add(walk("Bridge", 100, 400))
    assert (info.looks, store.looks.ledgers_used(), store.markets.info("Late").sealed_from) == (
        3,
        1,
        day(130),
    )
    store.markets.remove("Bridge")
    assert store.markets.list() == apart


def test_a_newcomer_takes_a_fixed_seal_and_never_moves_it(store, walk, day):
    store.markets.add(walk("A", 0, 400))
    store.markets.fix_seal(["A"])
    info = store.markets.add(walk("B", 0, 100))
    assert (info.sealed_from, info.seal_set_by, info.shares_ledger_with) == (day(260), "A", ["A"])
    assert store.markets.fix_seal(["B"]) == store.markets.fix_seal(["A"]) == day(260)
    assert store.markets.add(walk("B", 0, 900)).sealed_from == day(260)
    with pytest.raises(DataError, match="cannot be removed"):
        store.markets.remove("B")


def test_resealing_starts_after_the_last_bar_looked_at_and_keeps_the_old_looks(store, walk, day):
    store.markets.add(walk("A", 0, 400))
    first = look(store, ["A"], "s")
    with pytest.raises(DataError, match="looked at up to its last bar"):
        store.markets.reseal("A")
    before = store.markets.add(walk("A", 0, 500))
    rehearsed = store.markets.reseal("A", dry_run=True)
    assert store.markets.info("A") == before
    (info,) = store.markets.reseal("A")
    assert (info.sealed_from, info.looks, before.looks) == (day(400), 0, 1)
    assert rehearsed == [info] == store.markets.reseal("A")
    assert store.looks.list("A") == [first]
    assert look(store, ["A"], "s", "more bars").number == 1


def test_a_seal_moved_to_a_date_keeps_the_looks_that_reach_it_and_cannot_go_back(store, walk, day):
    store.markets.add(walk("A", 0, 400))
    look(store, ["A"], "s")
    (info,) = store.markets.reseal("A", day(300))
    assert (info.sealed_from, info.looks) == (day(300), 1)
    for since, cause in [(day(299), "cannot be sealed again"), (day(400), "would seal nothing")]:
        with pytest.raises(DataError, match=cause):
            store.markets.reseal("A", since)


def test_any_order_of_imports_and_looks_leaves_a_way_to_open_each_market(tmp_path, walk):
    markets = [walk("Spot", 0, 450), walk("Venue", 20, 120), walk("Perpetual", 270, 430, hours=4)]
    for number, order in enumerate(permutations(markets)):
        with Store(tmp_path / str(number)) as store:
            for market in order:
                store.markets.add(market)
                look(store, [market.name], market.name)
            for market in markets:
                info = store.markets.info(market.name)
                if not info.open_share:
                    with pytest.raises(DataError, match=info.reseal_command):
                        store.markets.open_bars(market.name)
                    store.markets.reseal(market.name, info.own_seal)
                assert len(store.markets.open_bars(market.name).bars) > 100
            assert store.markets.info("Spot").looks >= 2


def test_a_market_with_no_open_bars_says_why_and_fixes_nothing(store, walk):
    store.markets.add(walk("Spot"))
    store.markets.add(walk("Perpetual", 150, 300))
    for ask in (lambda: store.markets.open_bars("Perpetual"), lambda: store.markets.fix_seal(["Perpetual"])):
        with pytest.raises(DataError, match=r"Perpetual has no open bars.*seal of Spot"):
            ask()
    assert not store.markets.info("Spot").seal_fixed


def test_a_look_is_committed_fixes_the_seal_and_is_free_to_repeat(store, walk, day):
    store.markets.add(walk("A"))
    first = look(store, ["A"], "s")
    with Store(store.home) as other:
        assert other.looks.list("A") == [first]
        assert other.markets.info("A").seal_fixed
    assert (first.number, first.sealed_from, first.taken_at) == (1, day(130), 1_700_000_000)
    assert look(store, ["A"], "s", "more bars").number == 2
    assert (look(store, ["A"], "s"), store.looks.total()) == (first, 2)


def test_a_look_at_several_ledgers_is_written_to_each(store, walk):
    store.markets.add(walk("A"))
    store.markets.add(walk("B", seed=1))
    look(store, ["A"], "one")
    with pytest.raises(NotFoundError):
        look(store, ["B", "C"], "lost")
    assert look(store, ["B", "A"], "two").number == 2
    assert (store.looks.count(["A"]), store.looks.count(["B"]), store.looks.total()) == (2, 1, 2)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM looks",
        "UPDATE looks SET number = 0",
        "DELETE FROM look_markets",
        "UPDATE look_markets SET last_time = 0",
    ],
)
def test_the_ledger_cannot_be_rewritten(store, walk, sql):
    store.markets.add(walk("A"))
    look(store, ["A"], "s")
    with (
        closing(sqlite3.connect(store.home / "forven.db")) as raw,
        pytest.raises(sqlite3.Error, match="append-only"),
    ):
        raw.execute(sql)
