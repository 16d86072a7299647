"""What to tell a gateway and what to tell its agents, so that the two agree. It reads state and keeps none."""

from collections.abc import Mapping
from decimal import Decimal

from daemon.floor.gateway.book import Book, Ledger, side
from daemon.floor.gateway.instrument import exact
from daemon.floor.gateway.records import HOUSE, ZERO, Target
from daemon.floor.records import CEILING_LOWERED, Price
from daemon.floor.watchlist import Watchlist
from forven_core.config.floor import FloorConfig
from forven_core.promotion.venues import misfit
from forven_core.store.agents import AgentInfo, AgentPosition
from swarm.execution.steps import Trim

_ROUNDING = Decimal("1e-9")
_LOWEST_STOP = 0.1  # of the entry price; no order can rest near zero


class Plan:
    """`targets` holds only what the gateway has not been told, since restating an entry would renew it."""

    def __init__(
        self,
        account: str,
        config: FloorConfig,
        watchlist: Watchlist,
        books: Mapping[str, Book],
        prices: Mapping[str, Price],
        now: float,
    ) -> None:
        self._account, self._config, self._watchlist, self._books = account, config, watchlist, books
        self._quotes = {name: each.quote(now, config.stale_seconds) for name, each in prices.items()}
        self._mids = {
            watch.source.symbol: sum(quote) / 2
            for name, watch in watchlist.markets.items()
            if (quote := self._quotes.get(name)) and not misfit(watch.source, config.account(account))
        }
        self.targets: list[Target] = []
        self.trims: list[Trim] = []
        self.entries: dict[tuple[str, str], Trim] = {}  # by agent and symbol, what undoes each entry
        self._kept: set[tuple[str, str]] = set()
        positions = [
            (agent, position)
            for agent in watchlist.agents
            # Until its first live step, what it holds is still a shadow position.
            if watchlist.venues.get(agent.id) == account and agent.summary.chapter == agent.chapter
            for position in agent.summary.positions
        ]
        for agent, position in positions:
            self._hold(agent, position)
        for symbol, book in books.items():
            for name, ledger in book.ledgers.items():
                if name != HOUSE and (name, symbol) not in self._kept and ledger.stated != 0:
                    price = self._mids.get(symbol, book.price)
                    self.targets.append(Target(name, ledger.strategy_id, symbol, 0, None, price))

    def _hold(self, agent: AgentInfo, position: AgentPosition) -> None:
        watch = self._watchlist.markets.get(position.market)
        if watch is None or misfit(watch.source, self._config.account(self._account)):
            self._undo(agent, position, 0, None, "Its market is no longer fed from this venue.")
            return
        symbol = watch.source.symbol
        book = self._books.get(symbol)
        ledger = book.ledgers.get(agent.id, Ledger()) if book else Ledger()
        wanted, stop = exact(position.quantity), _stop(position)
        mark, weighted = abs(position.value / position.quantity), agent.summary.days_held is not None
        if weighted:  # Its latest change was made at its mark.
            position = position.model_copy(update={"entry_price": mark})
        if stop is None and (agent.summary.members or agent.id in self._watchlist.hedged):
            stop = self._protective_stop(ledger.stops.get(side(wanted)), mark, side(wanted))
        held = ledger.position if side(ledger.position) == side(wanted) else ZERO
        if abs(wanted - held) <= _ROUNDING * abs(wanted):
            wanted = held
        if book and ledger.closed_by and ledger.closed_side == side(wanted):
            price = float(book.venue_price or book.price)
            self._undo(agent, position, 0, price, f"The gateway closed it ({ledger.closed_by}).")
            self._kept.add((agent.id, symbol))  # zero is stated once the agent knows
            return
        if ledger.refusal == CEILING_LOWERED and held and abs(wanted) > abs(ledger.kept) * (1 + _ROUNDING):
            self._undo(agent, position, float(ledger.kept), self._mids.get(symbol), ledger.refusal)
            self._kept.add((agent.id, symbol))
            return
        if ledger.refusal and abs(wanted) > abs(held):
            self._undo(agent, position, float(held), position.entry_price, ledger.refusal)
            self._kept.add((agent.id, symbol))
            return
        if weighted and book and wanted != ledger.stated and _too_small(book, ledger, wanted, stop):
            if not held:
                return
            wanted = ledger.stated or held
        if (not held or (weighted and abs(wanted) > abs(held))) and wanted != ledger.stated:
            if reason := self._too_late(position):
                self._undo(agent, position, float(held), position.entry_price, reason)
                if held:
                    self._kept.add((agent.id, symbol))
                return
            self.entries[agent.id, symbol] = _trim(agent, position, float(held), position.entry_price, "")
        self._kept.add((agent.id, symbol))
        if (wanted, stop) != (ledger.stated, ledger.stops.get(side(wanted))):
            price = self._mids.get(symbol) or float(book.price if book else position.entry_price)
            self.targets.append(Target(agent.id, agent.strategy_id or "", symbol, wanted, stop, price))

    def _protective_stop(self, resting: Decimal | None, mark: float, way: int) -> Decimal:
        """For a rule that has none. It is moved once the price has gone half as far again, or half of the way."""
        distance = self._config.protective_stop_pct
        if resting and 0.5 < way * (1 - float(resting) / mark) / distance < 1.5:
            return resting
        return Decimal(f"{mark * (1 - way * distance):.4g}")

    def _too_late(self, position: AgentPosition) -> str:
        """As after a restart between an agent's decision and its order."""
        if not (quote := self._quotes.get(position.market)):
            return "Its price is stale."
        price = quote[position.quantity > 0]
        if abs(price / position.entry_price - 1) > self._config.entry_slippage_bps / 10_000:
            return f"The price moved from {position.entry_price:g} to {price:g} before it could be sent."
        return ""

    def _undo(
        self, agent: AgentInfo, position: AgentPosition, kept: float, price: float | None, why: str
    ) -> None:
        price = price or abs(position.value / position.quantity)
        self.trims.append(_trim(agent, position, kept, price, why))


def _too_small(book: Book, ledger: Ledger, wanted: Decimal, stop: Decimal | None) -> bool:
    """Whether the venue would take no order for the change. It is left to add up, since targets are whole positions."""
    instrument, held = book.instrument, ledger.position
    if not instrument.tradable(wanted, min(stop or book.price, book.price)):
        return abs(wanted) > abs(held) or wanted * held < 0  # It could not be closed at its stop.
    settled = wanted * held > 0 and ledger.goal == held and not ledger.refusal
    return settled and not instrument.tradable(instrument.floor(wanted) - held, book.price)


def _stop(position: AgentPosition) -> Decimal | None:
    """A rule with no stop reports the price that would ruin it."""
    return exact(position.stop) if (position.stop or 0) > _LOWEST_STOP * position.entry_price else None


def _trim(agent: AgentInfo, position: AgentPosition, kept: float, price: float, reason: str) -> Trim:
    return Trim(agent.id, position.market, position.quantity, kept, price, reason)
