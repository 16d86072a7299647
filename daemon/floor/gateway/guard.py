"""The last check before real money moves. It looks only at goals that add risk, so reductions always go."""

from decimal import Decimal

from daemon.floor.gateway import netting
from daemon.floor.gateway.book import Book, Ledger, side, total
from daemon.floor.gateway.checkup import Checkup
from daemon.floor.gateway.instrument import exact
from daemon.floor.gateway.journal import Journal
from daemon.floor.gateway.records import HOUSE
from daemon.floor.gateway.venue import Venue
from forven_core.clock import DAY_SECONDS
from forven_core.store import Store


class Guard:
    def __init__(
        self, store: Store, journal: Journal, venue: Venue, checkup: Checkup, entry_seconds: float
    ) -> None:
        self._store, self._journal, self._name, self._entry_seconds = (
            store,
            journal,
            venue.name,
            entry_seconds,
        )
        self._venue, self._checkup = venue, checkup
        self.reconciled = False

    def is_traded(self, book: Book) -> bool:
        """Whether a position in the symbol is the hive's business. Otherwise it is a person's own."""
        if book.net or book.order or book.stops or self._store.clock.now() - book.ordered_at < DAY_SECONDS:
            return True
        grants = (
            self._store.approvals.live_grant(each.strategy_id) for each in book.ledgers.values() if each.cash
        )
        return any(grant and grant.venue == self._name for grant in grants)

    def screen(self, book: Book, books: dict[str, Book]) -> None:
        """Refuses what may not go now. Halts, blocks and grants are read afresh each time."""
        adding = [(agent, each) for agent, each in book.ledgers.items() if each.adds_risk]
        if book.order or not adding:  # with an order in flight, what is already held is not known
            return
        with self._store.database.snapshot():
            barred = self._barred()
            adding.sort(key=lambda item: item[1].stated_at)
            # Newest first, so that the latecomer is the one refused when several share a ceiling.
            for agent, ledger in reversed(adding):
                reason = barred or self._unapproved(ledger, book, books) or self._unsound(ledger, book)
                if reason := reason or self._checkup.objection(ledger, book, books):
                    ledger.refuse(reason)
                    book.new_events.append(("refused", f"{agent}'s entry was refused. {reason}"))

    def close_offsets(self, book: Book) -> None:
        """During a halt, an exit that would leave the account more exposed takes the opposite positions with it."""
        agents = [each for agent, each in book.ledgers.items() if agent != HOUSE]
        held, kept = total(each.position for each in agents), total(each.kept for each in agents)
        if (abs(kept) > abs(held) or kept * held < 0) and self._store.control.halted():
            for ledger in agents:
                ledger.close("flatten")

    def awaits_room(self, book: Book, books: dict[str, Book]) -> bool:
        """Whether an entry fits under its ceiling only once reductions in other symbols have filled."""
        for ledger in book.ledgers.values():
            grant = self._store.approvals.live_grant(ledger.strategy_id) if ledger.adds_risk else None
            if grant and _value(ledger, books) > exact(grant.ceiling):
                return True
        return False

    def _barred(self) -> str | None:
        if self._store.control.halted():
            return "Trading is halted. Clear the halt with `forven resume --confirm`."
        if blocks := self._journal.state().blocks:
            return f"Entries are blocked: {' '.join(blocks.values())}"
        if not self.reconciled:
            return "The books have not been checked against the venue yet. Try again."
        return None

    def _unapproved(self, ledger: Ledger, book: Book, books: dict[str, Book]) -> str | None:
        grant = self._store.approvals.live_grant(ledger.strategy_id)
        if grant is None or grant[0] != self._name:
            return f"Strategy {ledger.strategy_id} is not approved for {self._name}. See `forven approvals`."
        if uncertified := self._store.evidence.reduce_only(ledger.strategy_id):
            return uncertified
        symbols = self._store.approvals.granted_symbols(ledger.strategy_id)
        if symbols is not None and book.symbol not in symbols.values():
            return f"The grant of strategy {ledger.strategy_id} does not cover {book.symbol}. See `forven ceiling`."
        # Reductions in other symbols are waited for, unless another agent's order here would wait with it.
        alone = len(netting.wants(book).keys() - {HOUSE}) == 1
        value = _value(ledger, books, once_reduced=alone and netting.exits_apart(book))
        if value > (ceiling := exact(grant[1])):
            return (
                f"Strategy {ledger.strategy_id} would hold {value:,.2f}, past its ceiling of {ceiling:,.2f}."
            )
        return None

    def _unsound(self, ledger: Ledger, book: Book) -> str | None:
        instrument, stop = book.instrument, ledger.stops.get(side(ledger.goal))
        if self._store.clock.now() - ledger.stated_at > self._entry_seconds:
            cause = book.order_backoff.reason or book.problem
            return f"It was not filled within {self._entry_seconds:g} seconds. {cause}".strip()
        if not instrument.active:
            return "The venue has suspended or delisted this market."
        if book.disputed or (book.symbol in self._venue.last_positions and not self.is_traded(book)):
            return "The account holds a position in this symbol that the hive did not open. Close it first."
        if instrument.spot and ledger.goal < 0:
            return "A spot market cannot be sold short. Use a perpetual."
        if stop and (book.price - stop) * ledger.goal <= 0:
            return f"The price {book.price:f} is already past the stop {stop:f}."
        held = ledger.goal * (1 - instrument.fee_rate) if instrument.spot else ledger.goal
        if not instrument.tradable(held, worst := min(stop or book.price, book.price)):
            return f"A position of {ledger.goal:f} could not be closed at {worst:f}: it is below the venue's minimum."
        return None


def _value(ledger: Ledger, books: dict[str, Book], once_reduced: bool = False) -> Decimal:
    """Of all that its strategy could hold with this entry made: now, or once its reductions have filled."""
    return total(
        book.price
        * abs(each.goal if each is ledger or once_reduced else max(each.goal, each.position, key=abs))
        for book in books.values()
        for each in book.ledgers.values()
        if each.strategy_id == ledger.strategy_id
    )
