"""Seeded runs of several agents through faults and crashes, each checked against the exchange's books."""

import random
from contextlib import suppress
from decimal import Decimal as D

from exchange_books import Partial
from gateway_rig import Rig
from local_exchange import ACCOUNTS


class Crash(BaseException):
    """No handler in the gateway catches it, so all that survives is what was committed."""


class Fuse:
    """Crashes at the nth step, where a step is just before or just after a request or a save."""

    def __init__(self, rig):
        self.rig, self.steps_left, self.crashes = rig, None, 0
        self._wire()

    def run(self, action):
        with suppress(Crash):
            return action()
        self.crashes += 1
        self.rig.restart()
        self._wire()

    def _wire(self):
        journal, ccxt = self.rig.gateway._journal, self.rig.ccxt
        journal.save, ccxt.fetch = self._fused(journal.save), self._fused(ccxt.fetch)

    def _fused(self, call):
        def fused(*arguments):
            self._step()
            result = call(*arguments)
            self._step()
            return result

        return fused

    def _step(self):
        if self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left < 0:
                self.steps_left = None
                raise Crash


def crash_at(step, account, home):
    """An entry with its stop, then a partly filled reduction. False once `step` is past the last step."""
    with Rig(account, home) as rig:
        rig.books.fee_rate = D(0) if rig.books.spot else rig.books.fee_rate
        rig.gateway.reconcile()
        fuse = Fuse(rig)
        fuse.steps_left = step
        for quantity in (10, 2):
            if quantity == 2:
                rig.books.partials.append(Partial(D("0.5"), on_cancel=D("0.125")))
            crashes = fuse.crashes
            fuse.run(lambda quantity=quantity: rig.want("a", quantity, 90))
            if fuse.crashes > crashes:
                rig.want("a", quantity, 90)
                rig.settle()
        rig.check_books()
        assert (rig.sent(), rig.held(), rig.resting()) == ([10, -8, -3], {"a": 2}, [(-2, 90)])
        return bool(fuse.crashes)


def run_schedule(seed, home):
    """Raises AssertionError on any difference. Returns counts of what happened."""
    chance = random.Random(seed)
    with Rig(ACCOUNTS[seed % len(ACCOUNTS)], home) as rig:
        books, exchange, fuse = rig.books, rig.exchange, Fuse(rig)
        exchange.random, exchange.chance = random.Random(f"faults {seed}"), chance.choice([0.05, 0.15, 0.3])
        wanted = {}
        for _ in range(5):
            coin = chance.choice(["BTC", "BTC", "BTC", "ETH"])
            targets = [
                _target(rig, agent, coin, chance) for agent in chance.sample("abc", chance.randint(1, 3))
            ]
            wanted |= {(target.agent, coin): target for target in targets}
            if chance.random() < 0.4:
                books.partials.append(
                    Partial(D(chance.randint(0, 9)) / 10, chance.choice([None, D(0), D("0.1")]))
                )
            if chance.random() < 0.3:  # the price jumps, and may fire the stop, as a request is on its way
                price = chance.randint(85, 115)
                exchange.cue(chance.choice(["place", "cancel"]), lambda c=coin, p=price: books.move(c, p))
            if chance.random() < 0.25:
                fuse.steps_left = chance.randrange(24)
            fuse.run(lambda targets=targets: rig.trade(*targets))
            for _ in range(chance.randint(0, 2)):
                exchange.wait(chance.choice([1, 4, 12]))
                fuse.run(lambda: rig.gateway.work())
            exchange.wait(1)
            books.move(coin, books.listings[coin].price + chance.randint(-6, 6))
            if not books.spot and chance.random() < 0.3:
                books.pay_funding(coin, "0.0001")
            if chance.random() < 0.15:
                fuse.run(lambda: rig.gateway.reconcile())
        exchange.chance, fuse.steps_left = 0, None
        exchange.forget_cues()
        books.partials.clear()
        rig.settle()
        assert rig.gateway.reconcile().agreed, "reconciliation failed"
        rig.check_books()
        _check_goals(rig, wanted)
        assert rig.gateway.flatten_all().flat, "it did not flatten"
        rig.check_books()
        assert not any(
            books.stops(coin) or abs(books.coins(coin)) > D("0.2") * books.spot for coin in books.listings
        )
        fired = sum(bool(order.trigger and order.trades) for order in books.orders)
        counts = {"crashes": fuse.crashes, "orders": len(books.received), "fills": len(books.trades)}
        return {**exchange.injected, **counts, "stops_fired": fired}


def _target(rig, agent, coin, chance):
    quantity = D(chance.randint(50, 500)) / 100 * chance.choice([0, 1, 1, 1 if rig.books.spot else -1])
    distance = chance.choice([None, 3, 5, 8])
    stop = distance and rig.books.listings[coin].price - D(distance).copy_sign(quantity)
    return rig.target(agent, quantity, stop, coin)


def _check_goals(rig, wanted):
    """With the faults over, each agent reaches its last target unless it has been told why not."""
    targets = [rig.target(agent, each.quantity, each.stop, coin) for (agent, coin), each in wanted.items()]
    rig.trade(*targets)
    status = rig.settle()
    refused, closed = (
        {(each.agent, each.symbol) for each in told} for told in (status.refused, status.closed)
    )
    for target in targets:
        key = target.agent, target.symbol
        if key in closed:
            assert status.position(*key) == 0, "a closed agent was reopened"
        elif key not in refused:
            allowance = D("0.025") * rig.books.spot  # fees in the coin, and less than a step
            assert abs(status.position(*key) - target.quantity) <= allowance, "a target was missed"
