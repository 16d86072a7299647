"""A portfolio of 50 symbols at the gateway."""

import random

import pytest
from exchange_books import Listing
from fault_schedule import portfolio_targets, run_portfolio_schedule
from gateway_rig import Rig

COINS = [f"C{number}" for number in range(50)]


@pytest.mark.parametrize("seed", range(3))
def test_fault_schedules(forven_home, seed):
    assert run_portfolio_schedule(seed, forven_home)["orders"] > 100


def test_it_rebalances_at_its_ceiling_within_hyperliquids_rate_limit(forven_home):
    with Rig("hyperliquid", forven_home, direct=True) as rig:
        rig.books.listings |= {coin: Listing() for coin in COINS}
        chance = random.Random(1)
        for _ in range(3):
            status = rig.gateway.trade(targets := portfolio_targets(rig, COINS, chance))
            assert not status.waiting
            for coin, target in zip(COINS, targets, strict=True):
                assert abs(rig.books.coins(coin) - target.quantity) * 100 < 10  # the smallest order
            assert [len(rig.books.stops(coin)) for coin in COINS] == [bool(each.quantity) for each in targets]
            for _ in range(12):
                rig.exchange.wait(5)
                rig.gateway.work()
        assert rig.exchange.heaviest_minute() <= 1200
        rig.check_books()


def test_an_entry_waits_for_the_reduction_that_makes_room_for_it(forven_home):
    with Rig("binance", forven_home, direct=True) as rig:
        rig.want("a", 490)
        rig.exchange.cue("place", "429")
        status = rig.trade(rig.target("a", 490, coin="ETH"), rig.target("a", 0))
        assert (rig.held(), rig.held("ETH"), status.refused) == ({"a": 490}, {}, [])
        rig.settle()
        assert (rig.held(), rig.held("ETH")) == ({}, {"a": 490})
