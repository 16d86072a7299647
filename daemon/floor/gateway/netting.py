"""From agents' goals to internal crosses, one net order and the stops. Nothing here reaches a venue."""

import math
from collections import defaultdict
from decimal import Decimal

from daemon.floor.gateway.book import Book, Shares, VenueOrder, serve, side, total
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


def cannot_close_twice(book: Book, stop: VenueOrder) -> bool:
    """A reduce-only stop and a reduce-only exit cannot overlap if either is for the whole position."""
    if not stop.reduce_only:
        return False
    only_shrinks = all(change * book.net < 0 for change in wants(book).values())
    return not any(each.goal for each in book.ledgers.values()) or (
        only_shrinks and stop.quantity == -book.net
    )


def cross(book: Book, now: float) -> None:
    """Buyers and sellers trade with each other at the latest price, with no fee and no spread."""
    changes = wants(book)
    buyers = {agent: change for agent, change in changes.items() if change > 0}
    sellers = {agent: change for agent, change in changes.items() if change < 0}
    matched = min(total(buyers.values()), -total(sellers.values()))
    for agent, share in (serve(matched, buyers) | serve(-matched, sellers)).items():
        book.post(book.entry(agent, "cross", share, now))


def net_order(book: Book, entry_slippage: Decimal, now: float) -> VenueOrder | None:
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
    order = VenueOrder(quantity, book.price, serve(quantity, changes), _reduces(book, quantity))
    if not leaving:
        order.limit = book.price * (1 + side(quantity) * entry_slippage)
    return order


def exits_apart(book: Book) -> bool:
    """Whether any exit that is due is large enough for an order of its own."""
    closing = total(each.closing for each in book.ledgers.values())
    return not book.exiting or _sendable(book, _next_quantity(book, closing))


def protective_stops(book: Book) -> list[VenueOrder]:
    """One at each stop price on the net's side, nearest first, for as far as the net goes."""
    net, instrument = book.net, book.instrument
    levels: dict[Decimal, Shares] = defaultdict(dict)
    for agent, each in book.ledgers.items():
        if each.position * net > 0 and (price := each.stop):
            levels[price][agent] = -each.position
    prices = sorted(levels, reverse=net > 0)
    # Where the venue allows too few, the two closest rest as one at the farther. A place is kept for a swap.
    while instrument.max_stops and len(prices) > max(instrument.max_stops - (not instrument.spot), 1):
        nearer = min(range(len(prices) - 1), key=lambda index: abs(prices[index] - prices[index + 1]))
        levels[prices[nearer + 1]] |= levels[prices[nearer]]
        del prices[nearer]
    stops: list[VenueOrder] = []
    shares: Shares = {}
    left = -net
    for price in prices:
        shares |= levels[price]  # what was too small for an order of its own goes with the next
        quantity = instrument.floor(min(total(shares.values()), left, key=abs))
        if not instrument.tradable(quantity, price) and (instrument.spot or quantity != -net):
            continue
        pieces = math.ceil(quantity / instrument.one_order(quantity))
        for remaining in range(pieces, 0, -1):  # of like size, so that the last is not below the minimum
            piece = instrument.floor(quantity / remaining)
            stops.append(VenueOrder(piece, price, shares, not instrument.spot, is_stop=True))
            quantity, left = quantity - piece, left - piece
        shares = {}
    return stops


def compare_stops(book: Book) -> tuple[list[VenueOrder], list[VenueOrder]]:
    """The stops that are yet to be placed, and those that are to be cancelled."""
    missing, surplus = [], [*book.stops]
    for wanted in protective_stops(book):
        terms = wanted.quantity, wanted.price, wanted.shares.keys()
        same = (
            each
            for each in surplus
            if each.counts and (each.quantity, each.price, each.shares.keys()) == terms
        )
        if resting := next(same, None):
            surplus.remove(resting)
        else:
            missing.append(wanted)
    return missing, surplus


def still_protects(book: Book, stop: VenueOrder) -> bool:
    held = (book.ledgers[agent].position * stop.quantity < 0 for agent in stop.shares)
    return book.net * stop.quantity < 0 and any(held)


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
