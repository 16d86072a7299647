"""One account's books in the store. A book is saved with its new entries and events in one transaction."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal

from pydantic import TypeAdapter

from daemon.floor.gateway.book import Book, VenueOrder
from daemon.floor.gateway.records import ZERO, Entry, GatewayError
from forven_core.config.floor import AccountConfig, FloorConfig
from forven_core.store import Store
from forven_core.store.gateway import AccountRows, account_states

LOCK_SECONDS = 60.0


@dataclass
class AccountState:
    settings: AccountConfig
    blocks: dict[str, str] = field(default_factory=dict)  # why entries are blocked, by who said so
    equity: Decimal | None = None
    profit: Decimal = ZERO
    transfers: Decimal = ZERO
    growth: Decimal = Decimal(1)
    high_water: Decimal = Decimal(1)
    sub_account: bool | None = None  # kept so that no exit depends on asking the venue


_BOOK, _ENTRY, _ORDER, _STATE = (
    TypeAdapter(Book),
    TypeAdapter(Entry),
    TypeAdapter(VenueOrder),
    TypeAdapter(AccountState),
)
_KEPT_ELSEWHERE = {"saved", "new_entries", "new_outcomes", "new_events"}


class Journal:
    def __init__(self, store: Store, name: str, settings: AccountConfig) -> None:
        self._store, self._name, self._settings = store, name, settings
        self.rows = AccountRows(store, name)

    @classmethod
    def of_all(cls, store: Store) -> dict[str, "Journal"]:
        """By account, for each that a gateway has opened. Reading them takes no keys."""
        rows = account_states(store).items()
        return {name: cls(store, name, _STATE.validate_json(text).settings) for name, text in rows}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by whoever changes the account's books, in any process."""
        import filelock

        lock = filelock.FileLock(self._store.home / f"gateway-{self._name}.lock")
        try:
            lock.acquire(LOCK_SECONDS, poll_interval=0.005)
        except filelock.Timeout:
            raise GatewayError(
                f"Another gateway has held {self._name} for {LOCK_SECONDS:g} seconds. "
                f"Stop the process that has {lock.lock_file} open, and try again."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def configured(self, config: FloorConfig) -> FloorConfig:
        """With this account as its books know it, so that closing a position needs no settings file."""
        return config.model_copy(update={"accounts": config.accounts | {self._name: self._settings}})

    def reset_high_water(self) -> None:
        state = self.state()
        state.growth = state.high_water = state.growth or Decimal(1)
        self.save_state(state)

    def state(self) -> AccountState:
        text = self.rows.state()
        return _STATE.validate_json(text) if text else AccountState(self._settings)

    def save_state(self, state: AccountState) -> None:
        self.rows.put_state(_STATE.dump_json(state).decode())

    def note_sub_account(self, sub_account: bool | None) -> None:
        if sub_account is not None and (state := self.state()).sub_account != sub_account:
            state.sub_account = sub_account
            self.save_state(state)

    def block(self, source: str, reason: str | None) -> None:
        with self._store.database.transaction():
            state = self.state()
            if state.blocks.pop(source, None) == reason:
                return
            if reason:
                state.blocks[source] = reason
            self.save_state(state)
            message = f"Entries are blocked: {reason}" if reason else f"The block by {source} is lifted."
            self._store.events.add(
                "gateway.blocked" if reason else "gateway.unblocked", message, subject=self._name
            )

    def books(self) -> dict[str, Book]:
        return {symbol: _read_book(text) for symbol, text in self.rows.books().items()}

    def save(self, *books: Book) -> None:
        """Costs no write to disk when nothing has changed."""
        texts = [(book, _BOOK.dump_json(book, exclude=_KEPT_ELSEWHERE).decode()) for book in books]
        changed = [
            (book, text)
            for book, text in texts
            if text != book.saved or book.new_entries or book.new_outcomes or book.new_events
        ]
        if not changed:
            return
        with self._store.database.transaction():
            for book, text in changed:
                self._write(book, text)
        for book, text in changed:
            book.saved, book.new_entries, book.new_outcomes, book.new_events = text, [], [], []

    def entries(self, after: float, *, agent: str | None = None, symbol: str | None = None) -> list[Entry]:
        """An agent's, or else a symbol's."""
        return list(map(_ENTRY.validate_json, self.rows.entries(after, agent, symbol)))

    def _write(self, book: Book, state: str) -> None:
        self.rows.put_book(book.symbol, state)
        for entry in book.new_entries:
            self.rows.add_entry(book.symbol, entry.agent, entry.at, _ENTRY.dump_json(entry).decode())
        for order, outcome in book.new_outcomes:
            intent = _ORDER.dump_json(order).decode()
            self.rows.add_order(book.symbol, order.client_id, order.venue_id, intent, outcome)
        for kind, message in book.new_events:
            self._store.events.add(f"gateway.{kind}", f"{book.symbol}: {message}", subject=self._name)


def _read_book(text: str) -> Book:
    book = _BOOK.validate_json(text)
    if '"stop":{' in text and (stop := json.loads(text).get("stop")):  # format 1 had one stop a symbol
        book.stops = [_ORDER.validate_python(stop)]
    book.saved = text
    return book
