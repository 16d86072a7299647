from dataclasses import replace

import numpy as np
import pytest

from forven_core.errors import DataError
from forven_core.markets.bars import MemberTerms, Series
from forven_core.markets.likeness import Pattern, daily_closes, likenesses
from forven_core.strategies.language import parse
from forven_core.strategies.loading import open_markets, traded, whole_markets

RULE = parse("long_entry = close > 0")


@pytest.fixture
def daily(walk):
    return lambda name, start=0, stop=400, **options: walk(name, start, stop, hours=24, **options)


@pytest.fixture
def members(daily):
    """One lists after the seal, at day 260, and one ends long before it."""
    return [daily("a"), daily("b", seed=1), daily("ends", 0, 100, seed=2), daily("late", 300, seed=3)]


def look(store, names, strategy):
    return store.looks.take(names, strategy, "bars", "test").number


def seals(store, *names):
    return [store.markets.info(name).sealed_from for name in names]


def test_a_universe_has_one_seal_and_its_name_stands_for_its_members(store, members, day):
    info = store.markets.add_universe("U", members)
    assert (info.member_count, info.rows, info.last_time) == (4, 1000, day(399))
    assert {each.sealed_from for each in store.markets.list()} == {day(260)}
    assert store.markets.members(["U/late", "U"]) == ["U/late", "U/a", "U/b", "U/ends"]
    assert store.markets.names(members=False) == ["U"]
    assert [len(each.bars) for each in open_markets(store, ["U"], RULE)] == [260, 260, 100]
    assert len(whole_markets(store, ["U"], RULE)) == 4
    with pytest.raises(DataError, match="part of its universe"):
        store.markets.open_bars("U/late")
    with pytest.raises(DataError, match="such as U/a"):
        store.markets.load("U")


def test_a_later_member_is_dated_and_moves_no_fixed_seal(store, members, daily, day):
    store.markets.add_universe("U", members)
    store.markets.add(daily("U/a", 0, 500))
    assert store.markets.fix_seal(["U"]) == day(325)
    info = store.markets.add_universe("U", [daily("new", 0, 900, seed=4), members[1]])
    assert (info.sealed_from, info.last_time) == (day(325), day(899))
    assert store.markets.added_at("U") == {"U/new": 1_700_000_000}


def test_no_regrouping_gives_a_fresh_ledger_or_opens_a_bar(store, members, daily, day):
    store.markets.add_universe("U", members)
    look(store, ["U"], "first")
    store.markets.add_universe("Again", members)
    store.markets.add_universe(
        "Overlap", [daily("a", 0, 900), *(daily(f"x{n}", 0, 900, seed=n) for n in (5, 6))]
    )
    store.markets.add_universe("Noisy", [daily(f"{n}", 0, 900, seed=n, noise=0.2) for n in (0, 1)])
    store.markets.add(daily("Alone", 0, 900, seed=1))
    store.markets.group("Half", ["U/b", "U/late"])
    groups = [["U/a"], ["U/b", "U/late"], ["Again"], ["Overlap"], ["Noisy"], ["Alone"], ["Half"], ["U"]]
    assert {store.markets.open_until(names) for names in groups} == {day(260)}
    assert [look(store, names, str(names)) for names in groups] == list(range(2, 10))


def test_a_chance_likeness_shares_looks_but_no_seal_and_does_not_chain(store, daily, day):
    store.markets.add_universe("Funds", [daily(f"{n}", seed=n) for n in (0, 1, 2)])
    futures = [daily("index", 0, 900, noise=0.2), *(daily(f"{n}", 0, 900, seed=n) for n in (3, 4))]
    store.markets.add_universe("Futures", futures)
    store.markets.add(daily("Coin", 700, 900, seed=4, noise=0.2))
    assert seals(store, "Funds", "Futures", "Coin") == [day(260), day(585), day(830)]
    look(store, ["Coin"], "one")
    assert [store.looks.count([name]) for name in ("Funds", "Futures")] == [0, 1]
    look(store, ["Futures"], "two")
    assert [store.looks.count([name]) for name in ("Funds", "Futures", "Coin")] == [1, 2, 2]


@pytest.mark.parametrize(
    ("stop", "fixed", "expected"),
    [(200, False, [260, 260]), (200, True, [130, 130]), (900, True, [260, 585])],
)
def test_a_member_stored_before_binds_its_universe_only_by_an_earlier_fixed_seal(
    store, members, daily, day, stop, fixed, expected
):
    store.markets.add(daily("A", 0, stop))
    if fixed:
        look(store, ["A"], "one")
    assert store.markets.add_universe("U", members).looks == fixed
    assert seals(store, "U", "A") == [day(each) for each in expected]


def test_an_unnamed_universe_is_sealed_by_its_dates_and_what_it_opens_stays_open(store, members, day):
    names = [each.name for each in store.markets.add_many(members)]
    assert store.markets.open_until(["a", "late"]) == day(260)
    assert seals(store, "ends", "late") == [day(65), day(365)]
    with pytest.raises(DataError, match="late has no open bars"):
        store.markets.open_until(traded(["a"], "late"))
    assert store.markets.open_until(traded(["a"], "ends")) == day(65)
    assert store.markets.open_until(names) == day(260)
    assert seals(store, *names) == [day(260)] * 4


def test_an_unnamed_universe_opens_no_fixed_seal_and_counts_the_looks_at_every_member(store, members, day):
    store.markets.add_many(members)
    for name in ("a", "ends"):
        look(store, [name], name)
    assert store.markets.open_until(["a", "b", "ends"]) == day(65)
    assert look(store, ["a", "ends"], "both") == 3


def test_removing_a_universe_takes_only_its_own_members(store, members, daily, day):
    store.markets.add(daily("Long", 0, 900, seed=7))
    store.markets.add_universe("U", members)
    assert store.markets.group("V", ["U/a", "Long"]).sealed_from == day(260)
    store.markets.remove("V")
    store.markets.remove("U/ends")
    assert (seals(store, "Long"), store.markets.info("U").rows) == ([day(585)], 900)
    store.markets.remove("U")
    assert (store.markets.names(), len(list(store.home.glob("bars/*")))) == (["Long"], 1)
    store.markets.add_universe("U", members)
    store.markets.fix_seal(["U"])
    with pytest.raises(DataError, match="cannot be removed"):
        store.markets.remove("U/ends")


def test_a_universe_has_one_timeframe_and_a_name_of_its_own(store, walk, daily):
    store.markets.add(daily("A"))
    with pytest.raises(DataError, match="one timeframe"):
        store.markets.add_universe("U", [daily("a"), walk("b")])
    with pytest.raises(DataError, match="single market"):
        store.markets.add_universe("A", [daily("a")])
    assert store.markets.names() == ["A"]


def test_columns_and_terms_are_kept_and_extended(store, daily):
    def with_carry(market, values):
        times = market.bars.timestamp
        return replace(market, columns={"carry": Series(times, times + 86400, np.array(values, float))})

    first = replace(
        with_carry(daily("A", 0, 3), [1, np.nan, 3]), terms=MemberTerms("FX", 2), closes_only=True
    )
    store.markets.add(first)
    assert store.markets.load("A").fingerprint() == first.fingerprint()
    store.markets.add(with_carry(daily("A", 1, 5), [2, 3, np.nan, 5]))
    held = store.markets.load("A")
    np.testing.assert_equal(held.columns["carry"].value, [1, 2, 3, np.nan, 5])
    assert (held.terms, held.closes_only, len(list(store.home.glob("bars/*")))) == (first.terms, True, 2)
    notes = []
    store.markets.add_many([with_carry(daily("A", 0, 3), [9, 2, 3])], note=notes.append)
    assert store.markets.load("A").fingerprint() == held.fingerprint()
    assert "differ from the stored ones" in notes[0]


def test_comparing_many_at_once_finds_what_comparing_each_pair_does(daily):
    ours = {f"a{n}": daily_closes(daily("", 10 * n, seed=n)) for n in range(12)}
    theirs = {f"b{n}": daily_closes(daily("", 0, 900, seed=n, noise=0.04 * n)) for n in range(12)}
    theirs["b0"] = theirs["b0"][:, (theirs["b0"][0] + 3) % 7 < 5]  # weekdays
    theirs["b1"] = theirs["b1"][:, ::7]
    theirs["b2"][0] += 1
    theirs["b3"][1] = 1 / theirs["b3"][1]
    each_pair = {(a, b) for a in ours for b in theirs if Pattern(ours[a]).fits(theirs[b])}
    assert 6 < len(each_pair) < 12
    assert {each[:2] for each in likenesses(ours, theirs)} == each_pair
    assert {each[1::-1] for each in likenesses(theirs, ours)} == each_pair
