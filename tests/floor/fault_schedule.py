"""Seeded runs of several agents through faults and crashes, each checked against the exchange's books."""

import random
from collections import Counter
from contextlib import suppress
from decimal import Decimal as D

from exchange_books import Listing, Partial
from gateway_rig import Rig
from local_exchange import ACCOUNTS

DAY = 86_400
_UNSENDABLE = D("0.3")  # about the venue's smallest order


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
    with Rig(account, home, direct=True) as rig:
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


class CancelWatch:
    """Notes each cancel that leaves less of what agents keep under a stop. On spot a stop locks its coins, so
    the old one has to go first.
    """

    def __init__(self, rig):
        self.rig, self.uncovered, cancel = rig, [], rig.books.cancel

        def watched(order):
            before = self._covered(order)
            cancel(order)
            if self._covered(order) < before - _UNSENDABLE:
                self.uncovered.append(order)
            return order

        if not rig.books.spot:
            rig.books.cancel = watched

    def _covered(self, order):
        held = self.rig.books.coins(coin := order.coin)
        way, book = held.compare(0), self.rig.gateway._journal.books().get(self.rig.symbol(coin))
        if not book or book.net != held:  # it cannot protect what it has yet to hear of
            return 0
        agents = [agent for stop in book.stops if stop.client_id == order.client_id for agent in stop.shares]
        if not any(book.ledgers[agent].kept * way > 0 for agent in agents):
            return 0
        kept = sum(each.kept * way for each in book.ledgers.values())
        stopped = sum(max(each.kept * way, 0) for each in book.ledgers.values() if each.stop)
        resting = sum(max(-stop.left * way, 0) for stop in self.rig.books.stops(coin))
        return max(min(abs(held), kept, stopped, resting), 0)


def run_schedule(seed, home):
    """Raises AssertionError on any difference. Returns counts of what happened."""
    chance, rules = random.Random(seed), Counter()
    with Rig(ACCOUNTS[seed % len(ACCOUNTS)], home, direct=True) as rig:
        books, exchange, fuse, watch = rig.books, rig.exchange, Fuse(rig), CancelWatch(rig)
        _set_up_account(rig, chance, rules)
        exchange.random, faultiness = random.Random(f"faults {seed}"), chance.choice([0.05, 0.15, 0.3])
        wanted = {}
        for _ in range(5):
            exchange.chance, coin = faultiness, chance.choice(["BTC", "BTC", "BTC", "ETH"])
            targets = [
                _target(rig, agent, coin, chance) for agent in chance.sample("abc", chance.randint(1, 3))
            ]
            wanted |= {(target.agent, coin): target for target in targets}
            if chance.random() < 0.4:
                books.partials.append(
                    Partial(D(chance.randint(0, 9)) / 10, chance.choice([None, D(0), D("0.1")]))
                )
            if chance.random() < 0.3:  # the price jumps, and may fire a stop, as a request is on its way
                price = chance.randint(85, 115)
                exchange.cue(chance.choice(["place", "cancel"]), lambda c=coin, p=price: books.move(c, p))
            if chance.random() < 0.25:
                fuse.steps_left = chance.randrange(40)
            fuse.run(lambda targets=targets: rig.gateway.trade(targets))
            for _ in range(chance.randint(0, 2)):
                exchange.wait(chance.choice([1, 4, 12]))
                fuse.run(lambda: rig.gateway.work())
            exchange.wait(1)
            books.move(coin, books.listings[coin].price + chance.randint(-6, 6))
            _apply_a_rule(rig, coin, chance, rules)
            if chance.random() < 0.15:
                fuse.run(lambda: rig.gateway.reconcile())
            if chance.random() < 0.12:
                _recover(rig, fuse, wanted)
                exchange.wait(DAY * (days := chance.choice([4, 91])))
                rules[f"{days}_days_pass"] += 1
        _recover(rig, fuse, wanted)
        assert rig.gateway.flatten_all().flat, "it did not flatten"
        rig.check_books(by_hand=["SOL"])
        for coin in ("BTC", "ETH"):
            assert not books.stops(coin), "a stop outlived its position"
            assert abs(books.coins(coin)) <= _UNSENDABLE * books.spot, "a position outlived the halt"
        assert books.coins("SOL") == 7, "a position held by hand was traded"
        assert not watch.uncovered, "a position was left without its stop"
        fired = sum(bool(order.trigger and order.trades) for order in books.orders)
        counts = {"crashes": fuse.crashes, "orders": len(books.received), "fills": len(books.trades)}
        return {**exchange.injected, **rules, **counts, "stops_fired": fired}


def run_portfolio_schedule(seed, home, symbols=50):
    """One agent rebalances many symbols, at its ceiling, through the same faults and crashes."""
    chance, ceiling = random.Random(seed), 50_000
    with Rig(ACCOUNTS[seed % len(ACCOUNTS)], home, direct=True) as rig:
        books, exchange, fuse, watch = rig.books, rig.exchange, Fuse(rig), CancelWatch(rig)
        coins = [f"C{number}" for number in range(symbols)]
        books.listings |= {coin: Listing() for coin in coins}
        exchange.random, faultiness = random.Random(f"faults {seed}"), chance.choice([0.05, 0.15, 0.3])
        for _ in range(2):
            exchange.chance, targets = faultiness, portfolio_targets(rig, coins, chance)
            books.partials += [Partial(D(chance.randint(0, 9)) / 10) for _ in range(5)]
            fuse.steps_left = chance.randrange(10 * symbols)
            fuse.run(lambda targets=targets: rig.gateway.trade(targets))
            for _ in range(2):
                exchange.wait(chance.choice([1, 4, 12]))
                fuse.run(lambda: rig.gateway.work())
                assert sum(abs(books.coins(coin)) for coin in coins) * 100 <= ceiling, (
                    "the ceiling was passed"
                )
        exchange.chance, fuse.steps_left = 0, None
        books.partials.clear()
        rig.settle(step_seconds=10)
        assert rig.gateway.reconcile().agreed, "reconciliation failed"
        rig.check_books()
        rig.gateway.trade(targets)
        status = rig.settle(step_seconds=10)
        for coin, target in zip(coins, targets, strict=True):
            held = status.position("a", target.symbol)
            assert abs(held - target.quantity) <= _UNSENDABLE, "a target was missed"
            _check_stops(books, coin, [(held, target.stop)])
        assert rig.gateway.flatten_all().flat, "it did not flatten"
        rig.check_books()
        assert not watch.uncovered, "a position was left without its stop"
        return {**exchange.injected, "crashes": fuse.crashes, "orders": len(books.received)}


def portfolio_targets(rig, coins, chance):
    """Worth 99% of the rig's ceiling together, each with a stop 30% away."""
    sizes = [chance.choice([0, 1, 2, 3, 5]) * chance.choice([1, 1 if rig.books.spot else -1]) for _ in coins]
    unit = D(495) / sum(map(abs, sizes))
    return [
        rig.target("a", round(size * unit, 2), 70 if size > 0 else 130, coin)
        for coin, size in zip(coins, sizes, strict=True)
    ]


def _set_up_account(rig, chance, rules):
    books = rig.books
    books.listings["SOL"], books.positions["SOL"] = Listing(), D(7)
    if rig.account == "hyperliquid" and chance.random() < 0.5:
        rig.exchange.format.become_sub_account()
        rules["sub_accounts"] += 1
    if chance.random() < 0.2:  # after the gateway has loaded the markets
        rig.gateway.reconcile()
        books.listings["ETH"].step = D("0.1")
        rig.exchange.wait(60)
        rules["steps_changed"] += 1


def _apply_a_rule(rig, coin, chance, rules):
    """What venues and people do that a gateway does not ask for."""
    books, listing = rig.books, rig.books.listings[coin]
    rule = chance.choice(
        ["funding", "funding", "clock_jumps", "caps", "liquidations", "closes_by_hand", None]
    )
    half = (books.coins(coin) / 2 // listing.step) * listing.step
    if rule == "funding" and not books.spot:
        others = chance.choice([0, 0, 0, 510])  # more than one of Hyperliquid's pages
        books.payments += [("SOL", books.time - 1 + n / 1000, D(0)) for n in range(others)]
        books.pay_funding(coin, "0.0001")
    elif rule == "clock_jumps":
        rig.clock.ahead = 1.2
    elif rule == "caps" and not books.spot:
        listing.at_open_interest_cap = not listing.at_open_interest_cap
    elif rule == "liquidations" and not books.spot and books.coins(coin):
        books.liquidate(coin, penalty=rig.account == "binance")
    elif rule == "closes_by_hand" and abs(half) > _UNSENDABLE and not (books.spot and books.stops(coin)):
        books.trade_by_hand(coin, -half)
    else:
        return
    rules[rule] += 1


def _recover(rig, fuse, wanted):
    """With the faults over, the books must come to equal the exchange's, with every stop in its place."""
    rig.exchange.chance, fuse.steps_left = 0, None
    rig.exchange.forget_cues()
    rig.books.partials.clear()
    for listing in rig.books.listings.values():
        listing.at_open_interest_cap = False
    rig.settle(step_seconds=10)
    if (
        "funding" in (found := rig.gateway.reconcile()).unchecked
    ):  # more pages than the rate limit had room for
        rig.exchange.wait(60)
        found = rig.gateway.reconcile()
    assert found.agreed, f"reconciliation failed: {found}"
    rig.check_books(by_hand=["SOL"])
    status = _check_goals(rig, wanted)
    for coin in ("BTC", "ETH"):
        held = [
            (status.position(agent, rig.symbol(coin)), each.stop)
            for (agent, of), each in wanted.items()
            if of == coin
        ]
        _check_stops(rig.books, coin, held)


def _check_stops(books, coin, held):
    """By any price, the venue's stops close what the agents' own stops would, up to the position."""
    way, stops = books.coins(coin).compare(0), books.stops(coin)
    assert all(stop.size * way < 0 for stop in stops), "a stop outlived its position"
    for price in {stop.trigger for stop in stops} | {stop for _, stop in held if stop}:
        due = sum(size * way for size, stop in held if size * way > 0 and stop and (stop - price) * way >= 0)
        resting = sum(abs(stop.left) for stop in stops if (stop.trigger - price) * way >= 0)
        due = min(due, abs(books.coins(coin)))
        assert due - _UNSENDABLE <= resting <= due, (
            f"a position was left without its stop: {resting} of {due} by {price}"
        )


def _target(rig, agent, coin, chance):
    quantity = D(chance.randint(50, 500)) / 100 * chance.choice([0, 1, 1, 1 if rig.books.spot else -1])
    distance = chance.choice([None, 3, 5, 8])
    stop = distance and rig.books.listings[coin].price - D(distance).copy_sign(quantity)
    return rig.target(agent, quantity, stop, coin)


def _check_goals(rig, wanted):
    """Each agent reaches its last target unless it has been told why not."""
    targets = [rig.target(agent, each.quantity, each.stop, coin) for (agent, coin), each in wanted.items()]
    rig.gateway.trade(targets)
    status = rig.settle(step_seconds=10)
    refused, closed = (
        {(each.agent, each.symbol) for each in told} for told in (status.refused, status.closed)
    )
    for target in targets:
        key = target.agent, target.symbol
        if key in closed:
            assert status.position(*key) == 0, "a closed agent was reopened"
        elif key not in refused:
            step = rig.books.listings[target.symbol.partition("/")[0]].step
            allowance = step - D("0.01") + (step + D("0.015")) * rig.books.spot  # with fees in the coin
            assert abs(status.position(*key) - target.quantity) <= allowance, "a target was missed"
    return status
