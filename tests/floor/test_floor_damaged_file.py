"""The floor with one market's price file damaged."""

from floor_rig import BUY, RULE, FloorRig, certified, promote, until

from swarm.lifecycle.factory import AgentFactory


def test_other_markets_trade_live_and_a_fetch_mends_the_damaged_one(forven_home):
    with FloorRig("binance", forven_home, coins=("ETH", "BTC")) as floor:
        on_eth = certified(floor.store, floor.config, RULE, ["ETH"])
        AgentFactory(floor.store, floor.config).from_stored(on_eth, capital=10_000)
        promote(floor.store, floor.config, on_eth, floor.account)
        live, before = floor.spawn(stage="live"), floor.store.markets.info("ETH")
        (path,) = forven_home.glob("bars/ETH-*.parquet")
        path.write_bytes(b"damaged")

        floor.coins = ("BTC",)
        floor.start()
        floor.bar(101, BUY)
        assert floor.held(live) > 0 and floor.books.received
        assert "ETH cannot be read" in floor.store.events.list(kind="floor.fault")[0].message

        floor.fetch("ETH")
        assert floor.store.markets.info("ETH").first == before.first
        until(lambda: floor.wait(5) or floor.price("ETH"))
