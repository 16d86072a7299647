"""The account's worth. Profit comes from the books and the marks, never from a change in the balance,
so a deposit, a withdrawal or a balance read that lacks something cannot pass for a gain or a loss.
"""

from decimal import Decimal

from daemon.floor.gateway.book import Book, total
from daemon.floor.gateway.convergence import Convergence
from daemon.floor.gateway.journal import AccountState, Journal
from daemon.floor.gateway.records import ZERO, Account, GatewayError, Position
from daemon.floor.gateway.venue import Venue


def read_account(venue: Venue, journal: Journal, convergence: Convergence) -> Account:
    books, state, spot = journal.books(), journal.state(), venue.account.instruments == "spot"
    gaps: list[str] = []
    positions: dict[str, Position] = {}
    balance = None
    try:
        positions = {} if spot else venue.positions()
        if not (balance := venue.balances().get(venue.account.currency)):
            gaps.append(f"The balance shows no {venue.account.currency}.")
    except GatewayError as error:
        gaps.append(str(error))
    for symbol, book in books.items():
        _mark(book, positions.get(symbol), convergence, gaps)
        if book.net and symbol not in positions:
            positions[symbol] = Position(symbol, book.net, book.price)
            if not spot:
                gaps.append(f"The venue did not list {symbol}.")
    coins = total(book.net * book.price for book in books.values())
    profit = coins + total(each.cash for book in books.values() for each in book.ledgers.values())
    _advance(state, profit, balance + (coins if spot else 0) if balance and not gaps else None)
    gaps = [*dict.fromkeys(gaps)]
    journal.save(*books.values())
    journal.save_state(state)
    drawdown = 1 - state.growth / state.high_water
    return Account(state.equity, profit, state.transfers, state.growth, drawdown, [*positions.values()], gaps)


def _mark(book: Book, position: Position | None, convergence: Convergence, gaps: list[str]) -> None:
    """The book keeps the mark, so that a venue that stops answering leaves its worth where it last stood."""
    try:
        convergence.catch_up(book)
    except GatewayError as error:
        gaps.append(str(error))
    try:
        if book.net:
            convergence.reprice(book, position.mark if position else None)
    except GatewayError as error:
        gaps.append(str(error))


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
