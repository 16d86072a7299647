"""From agents' goals to internal crosses, one net order and one stop. Nothing here reaches a venue."""

from decimal import Decimal

from daemon.floor.gateway.book import Book, Order, Shares, serve, side, total
from daemon.floor.gateway.records import HOUSE


def wants(book: Book) -> Shares:
    """The change that each ledger needs. Exits come first, so they are served first."""
    ledgers = sorted(book.ledgers.items(), key=lambda item: (not item[1].closing, item[0] == HOUSE))
    return {agent: each.goal - each.position for agent, each in ledgers if each.goal != each.position}


def has_work(book: Book) -> bool:
    changes = wants(book)
    if set(changes) == {HOUSE}:
        return _sendable(book, _next_quantity(book, changes[HOUSE]))
    return bool(changes)


def only_shrinks(book: Book) -> bool:
    return all(change * book.net < 0 for change in wants(book).values())


def spares(book: Book, stop: Order) -> bool:
    """Whether all that the stop covers would still be held after every change that goes its way."""
    against = {agent: change for agent, change in wants(book).items() if change * stop.quantity > 0}
    left = book.net + total(against.values()) + stop.quantity
    return against.keys().isdisjoint(stop.shares) and left * stop.quantity <= 0


def cross(book: Book, now: float) -> None:
    """Buyers and sellers trade with each other at the latest price, with no fee and no spread."""
    changes = wants(book)
    buyers = {agent: change for agent, change in changes.items() if change > 0}
    sellers = {agent: change for agent, change in changes.items() if change < 0}
    matched = min(total(buyers.values()), -total(sellers.values()))
    for agent, share in (serve(matched, buyers) | serve(-matched, sellers)).items():
        book.post(book.entry(agent, "cross", share, now))


def net_order(book: Book, entry_slippage: Decimal, now: float) -> Order | None:
    """The next order, after `cross`. When what is left is too small for one, it is cleared away.

    Exits go first and at market, in an order of their own, so that no entry holds them back or shares their price.
    """
    changes = wants(book)
    exits = {agent: book.ledgers[agent].closing for agent in changes if book.ledgers[agent].closing}
    if leaving := _sendable(book, _next_quantity(book, total(exits.values()))):
        changes = exits
    quantity = _next_quantity(book, total(changes.values()))
    if not _sendable(book, quantity):
        _clear_remainders(book, now)
        return None
    order = Order(quantity, book.price, serve(quantity, changes), _reduces(book, quantity))
    if not leaving:
        order.limit = book.price * (1 + side(quantity) * entry_slippage)
    return order


def protective_stop(book: Book) -> Order | None:
    """At the farthest stop on the net's side: by then every agent that it covers should be out."""
    net = book.net
    covered = {a: each for a, each in book.ledgers.items() if each.stop and each.position * net > 0}
    if not covered:
        return None
    stops = [each.stop for each in covered.values() if each.stop]
    shares = {agent: -each.position for agent, each in covered.items()}
    dust = book.ledgers[HOUSE].position
    quantity = min(total(shares.values()) - (dust if dust * net > 0 else 0), -net, key=abs)
    if not (quantity := book.instrument.one_order(quantity)):
        return None
    return Order(
        quantity, min(stops) if net > 0 else max(stops), shares, not book.instrument.spot, is_stop=True
    )


def _reduces(book: Book, quantity: Decimal) -> bool:
    return not book.instrument.spot and quantity * book.net < 0


def _next_quantity(book: Book, change: Decimal) -> Decimal:
    """A reversal closes first, in an order of its own, so that the venue can hold that part to reduce-only."""
    return book.instrument.one_order(min(change, -book.net, key=abs) if _reduces(book, change) else change)


def _sendable(book: Book, quantity: Decimal) -> bool:
    closes_all = _reduces(book, quantity) and quantity == -book.net  # venues waive the minimum value for this
    return closes_all or book.instrument.tradable(quantity, book.price)


def _clear_remainders(book: Book, now: float) -> None:
    for agent, change in wants(book).items():
        if agent == HOUSE:
            continue
        ledger = book.ledgers[agent]
        if dust := ledger.closing:
            book.post(book.entry(agent, "dust", dust, now))
            book.post(book.entry(HOUSE, "dust", -dust, now))
        if ledger.adds_risk and book.instrument.floor(change - dust):
            ledger.refuse(f"A change of {change - dust:f} is below the venue's minimum order.")
        ledger.goal = ledger.position
