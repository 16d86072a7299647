"""The account's worth. Profit comes from the books and the marks, never from a change in the balance,
so a deposit, a withdrawal or a balance read that lacks something cannot pass for a gain or a loss.
"""

from contextlib import suppress
from decimal import Decimal

from daemon.floor.gateway.book import Book, total
from daemon.floor.gateway.convergence import Convergence
from daemon.floor.gateway.journal import AccountState, Journal
from daemon.floor.gateway.reconciliation import Reconciler
from daemon.floor.gateway.records import ZERO, GatewayError, VenueAccount, VenuePosition
from daemon.floor.gateway.venue import Venue


def read_account(
    venue: Venue, journal: Journal, convergence: Convergence, reconciler: Reconciler, books: dict[str, Book]
) -> VenueAccount:
    state, spot = journal.state(), venue.spot
    for book in books.values():
        with suppress(GatewayError):  # it then counts as unchecked
            convergence.catch_up(book)
    unchecked = reconciler.observe(books, patient=True).unchecked
    gaps = [*unchecked.values()]
    positions = {} if "account" in unchecked else dict(venue.last_positions)
    balance = None
    try:
        just_read = spot and "account" not in unchecked
        if not (
            balance := (venue.last_balances if just_read else venue.balances()).get(venue.account.currency)
        ):
            gaps.append(f"The balance shows no {venue.account.currency}.")
    except GatewayError as error:
        gaps.append(str(error))
    for symbol, book in books.items():
        if not book.net:
            continue
        try:  # the book keeps the mark, so a venue that stops answering leaves its worth where it last stood
            convergence.reprice(book, positions[symbol].mark if symbol in positions else None)
        except GatewayError as error:
            gaps.append(str(error))
        if symbol not in positions:
            positions[symbol] = VenuePosition(symbol, book.net, book.price)
            if not spot:
                gaps.append(f"The venue did not list {symbol}.")
    coins = total(book.net * book.price for book in books.values())
    profit = coins + total(each.cash for book in books.values() for each in book.ledgers.values())
    _advance(state, profit, balance + (coins if spot else 0) if balance and not gaps else None)
    gaps = [*dict.fromkeys(gaps)]
    journal.save(*books.values())
    journal.save_state(state)
    drawdown = 1 - state.growth / state.high_water
    return VenueAccount(
        state.equity, profit, state.transfers, state.growth, drawdown, [*positions.values()], gaps
    )


def _advance(state: AccountState, profit: Decimal, equity: Decimal | None) -> None:
    gain = profit - state.profit
    if state.equity is None:
        if equity is None:
            return
        state.equity = equity - gain  # what was won or lost before the first balance counts too
    state.profit = profit
    expected = state.equity + gain
    equity = expected if equity is None else equity
    # The larger of the two, so that a balance read too low does not magnify a small loss.
    if (at_work := max(state.equity, equity - gain)) > 0:
        state.growth *= max(1 + gain / at_work, ZERO)
    state.transfers += equity - expected
    state.equity, state.high_water = equity, max(state.high_water, state.growth)
