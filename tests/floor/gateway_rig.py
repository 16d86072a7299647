"""A store, a gateway and a local exchange, wired together as a user would wire the real ones."""

import os
from decimal import Decimal as D
from unittest import mock

from local_exchange import LocalExchange

from daemon.floor.gateway.gateway import Gateway
from daemon.floor.gateway.records import Target
from forven_core.config.floor import FloorConfig
from forven_core.store import Store

KEYS = {
    "API_KEY": "madeUpApiKey0123456789",
    "SECRET": "madeUpSecret9876543210",
    "PRIVATE_KEY": "0x" + "5eed" * 16,
    "WALLET_ADDRESS": "0x" + "ab12" * 10,
}


class Rig:
    """Use in a `with`. The strategy "s" is approved for the account, with a ceiling of 50,000."""

    def __init__(self, account, home, config=None):
        self.account, self.config = account, config or FloorConfig()
        self.exchange = LocalExchange(account)
        self.books = self.exchange.books
        self.store = Store(home, clock=self.books)
        prefix = f"FORVEN_{account.upper().replace('-', '_')}_"
        self.environment = {prefix + name: value for name, value in KEYS.items()}
        self.environment["FORVEN_EXCHANGE_URL"] = self.exchange.server.url
        self.approve("s", 50_000)
        self.restart()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.exchange.server.stop()
        self.store.close()

    def restart(self):
        with mock.patch.dict(os.environ, self.environment):
            self.gateway = Gateway(self.store, self.config, self.account)
        self.ccxt = self.gateway._venue.client.exchange
        self.ccxt.sleep = lambda _: None  # the clock is the exchange's, so a real wait would gain nothing
        return self.gateway

    def approve(self, strategy_id, ceiling, venue=None):
        approval = self.store.approvals.request("live", strategy_id, "A test.")
        self.store.approvals.record_approval(
            approval.id, confirmation="GO LIVE", ceiling=ceiling, venue=venue or self.account
        )

    def symbol(self, coin="BTC"):
        currency = self.config.account(self.account).currency
        return f"{coin}/{currency}" + ("" if self.books.spot else f":{currency}")

    def target(self, agent, quantity, stop=None, coin="BTC", strategy_id="s"):
        return Target(agent, strategy_id, self.symbol(coin), quantity, stop, self.books.listings[coin].price)

    def trade(self, *targets):
        self.gateway.set_targets(targets)
        return self.gateway.work()

    def want(self, *arguments, **options):
        return self.trade(self.target(*arguments, **options))

    def settle(self, step_seconds=5):
        for _ in range(100):
            self.exchange.wait(step_seconds)
            if not (status := self.gateway.work()).waiting:
                return status
        raise AssertionError(f"The gateway never settled: {status.waiting}")

    def held(self, coin="BTC"):
        holdings = self.gateway.status().holdings
        return {
            each.agent: each.position
            for each in holdings
            if each.position and each.symbol == self.symbol(coin)
        }

    def sent(self):
        """The sizes of the orders, other than stops, that reached the exchange."""
        return [order.size for order in self.books.received if not order.trigger]

    def resting(self, coin="BTC"):
        return [(stop.size, stop.trigger) for stop in self.books.stops(coin)]

    def check_books(self):
        check_books(self.books, self.gateway)


def check_books(books, gateway):
    """No order came twice, each fill is booked once, and positions and cash equal the exchange's."""
    holdings = gateway.status().holdings
    ids = [order.client_id for order in books.received]
    assert len(ids) == len(set(ids)), "an order was sent twice"
    assert books.most_stops <= 1, "two stops rested at once"
    entries = [entry for agent in {each.agent for each in holdings} for entry in gateway.fills(agent)]
    for order in books.orders:
        coins = (
            sum(t.size - t.fee * t.fee_in_base for t in order.trades)
            * books.listings[order.coin].contract_size
        )
        booked = sum(entry.quantity for entry in entries if entry.client_id == order.client_id)
        assert booked == coins, f"a fill was lost or doubled: {booked} booked of {coins}"
    for coin in books.listings:
        assert sum(each.position for each in holdings if each.symbol.startswith(f"{coin}/")) == books.coins(
            coin
        ), "the positions differ"
    assert sum(each.cash for each in holdings) == books.cash - D(100_000), "the cash differs"
