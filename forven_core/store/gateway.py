"""One gateway account's state, books, entries and orders. Each is JSON that only the gateway reads."""

from forven_core.store import Store


def account_states(store: Store) -> dict[str, str]:
    """By account, for each that a gateway has opened."""
    rows = store.database.rows("SELECT account, state FROM gateway_accounts ORDER BY account")
    return {row[0]: row[1] for row in rows}


class AccountRows:
    def __init__(self, store: Store, account: str) -> None:
        self._database, self._account = store.database, account

    def state(self) -> str | None:
        state: str | None = self._database.value(
            "SELECT state FROM gateway_accounts WHERE account = ?", self._account
        )
        return state

    def put_state(self, state: str) -> None:
        self._database.write("REPLACE INTO gateway_accounts VALUES (?, ?)", self._account, state)

    def books(self) -> dict[str, str]:
        """By symbol."""
        rows = self._database.rows("SELECT symbol, state FROM gateway_books WHERE account = ?", self._account)
        return {row[0]: row[1] for row in rows}

    def put_book(self, symbol: str, state: str) -> None:
        sql = "INSERT INTO gateway_books VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET state = excluded.state"
        self._database.write(sql, self._account, symbol, state)

    def entries(self, after: float, agent: str | None, symbol: str | None) -> list[str]:
        """An agent's, or else a symbol's, oldest first."""
        column, name = ("symbol", symbol) if agent is None else ("agent", agent)
        sql = (
            f"SELECT entry FROM gateway_entries WHERE account = ? AND {column} = ? AND at > ? ORDER BY at, id"
        )
        return [row[0] for row in self._database.rows(sql, self._account, name, after)]

    def add_entry(self, symbol: str, agent: str | None, at: float, entry: str) -> None:
        self._database.insert(
            "gateway_entries", account=self._account, symbol=symbol, agent=agent, at=at, entry=entry
        )

    def has_filled(self, symbol: str, venue_id: str) -> bool:
        sql = "SELECT 1 FROM gateway_orders WHERE account = ? AND symbol = ? AND venue_id = ?"
        sql += " AND outcome LIKE 'Filled%'"
        return bool(self._database.value(sql, self._account, symbol, venue_id))

    def add_order(self, symbol: str, client_id: str, venue_id: str | None, intent: str, outcome: str) -> None:
        ids = {"account": self._account, "symbol": symbol, "client_id": client_id, "venue_id": venue_id}
        self._database.insert("gateway_orders", **ids, intent=intent, outcome=outcome)
