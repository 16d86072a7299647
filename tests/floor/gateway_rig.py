"""A store, a gateway and a local exchange, wired together as a user would wire the real ones."""

import json
import os
from decimal import Decimal as D
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import requests
from local_exchange import LocalExchange, Request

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


class HostClock:
    """This machine's, which may be ahead of the exchange's."""

    def __init__(self, books):
        self.books, self.ahead = books, 0

    def now(self):
        return self.books.time + self.ahead


class Rig:
    """Use in a `with`. The strategy "s" is approved for the account, with a ceiling of 50,000.

    With `direct`, ccxt's requests reach the exchange by a call and not a socket, which costs far less.
    """

    def __init__(self, account, home, config=None, direct=False, exchange=None):
        self.direct = direct
        self.account, self.config = account, config or FloorConfig()
        self.exchange = exchange or LocalExchange(account)
        self.books = self.exchange.books
        self.clock = HostClock(self.books)
        self.store = Store(home, clock=self.clock)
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
        if self.direct:
            self.ccxt.session.request = self._answer
        return self.gateway

    def _answer(self, method, url, data=None, headers=None, **_):
        parts, sent = urlsplit(url), (data or b"").decode()
        params = dict(parse_qsl(parts.query)) | (
            json.loads(sent) if sent[:1] == "{" else dict(parse_qsl(sent))
        )
        reply = self.exchange.server.reply_to(Request(method, parts.path, params, headers))
        response = requests.Response()
        response.status_code, response.reason, response.url = reply.status, "", url
        response.headers.update({"Content-Type": "application/json"} | reply.headers)
        response._content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        return response

    def approve(self, strategy_id, ceiling, venue=None):
        approval = self.store.approvals.request("live", strategy_id, "A test.")
        self.store.approvals.record_approval(
            approval.id, confirmation="GO LIVE", ceiling=ceiling, venue=venue or self.account
        )

    def symbol(self, coin="BTC"):
        currency = self.config.account(self.account).currency
        return f"{coin.upper().replace(':', '-')}/{currency}" + ("" if self.books.spot else f":{currency}")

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
        return sorted(
            ((stop.left, stop.trigger) for stop in self.books.stops(coin)), key=lambda each: -each[1]
        )

    def check_books(self, by_hand=()):
        check_books(self.books, self.gateway, by_hand)


def check_books(books, gateway, by_hand=()):
    """No order came twice, each fill is booked once, and positions and cash equal the exchange's.

    `by_hand` are the coins that a person holds, and the hive does not trade.
    """
    holdings = gateway.status().holdings
    ids = [order.client_id for order in books.received if order.client_id]
    assert len(ids) == len(set(ids)), "an order was sent twice"
    entries = [entry for agent in {each.agent for each in holdings} for entry in gateway.fills(agent)]
    for order in books.orders:
        if not order.client_id or order.ended_at - order.at > 90 * 86_400:
            continue  # known only by its trades, which the positions and the cash account for
        coins = (
            sum(t.size - t.fee * t.fee_in_base for t in order.trades)
            * books.listings[order.coin].contract_size
        )
        booked = sum(entry.quantity for entry in entries if entry.client_id == order.client_id)
        assert booked == coins, f"a fill was lost or doubled: {booked} booked of {coins}"
    for coin in books.listings.keys() - by_hand:
        assert sum(
            each.position for each in holdings if each.symbol.startswith(f"{coin.upper().replace(':', '-')}/")
        ) == books.coins(coin), "the positions differ"
    assert sum(each.cash for each in holdings) == books.cash - D(100_000), "the cash differs"
