"""What must hold of an account before an entry: `forven doctor` shows it, and the guard enforces it.

Nothing here sends an order or changes a setting, and no exit consults it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from daemon.floor.gateway.book import Book, Ledger, side, total
from daemon.floor.gateway.instrument import exact
from daemon.floor.gateway.records import CheckupResult, Diagnosis, GatewayError
from daemon.floor.gateway.venue import Margin, Venue
from forven_core.config.floor import FloorConfig
from forven_core.errors import ForvenError, NotFoundError
from forven_core.store import Stage, Store
from forven_core.store.sources import sources
from forven_core.store.strategies import hedges
from forven_core.store.universes import own_costs

_LARGEST_CLOCK_ERROR_SECONDS = 5
_REFRESH_SECONDS, _RETRY_SECONDS, _PRICE_SECONDS = 3600, 30, 10
_HEADROOM = 0.02  # less than routine reads need, so that they give way
_PACE_MILLISECONDS = 4000
_BPS = 10_000


class LiveMarket(NamedTuple):
    strategy_id: str
    symbol: str
    ceiling: Decimal


class Checkup:
    """Keeps the venue's last answers, so that an entry seldom waits for one."""

    def __init__(self, store: Store, config: FloorConfig, venue: Venue) -> None:
        self._store, self._config, self._venue, self._clock = store, config, venue, store.clock
        self._account_checks: dict[str, Callable[[], tuple[bool, str]]] = {
            "clock": self._check_clock,
            "key": venue.check_key,
            "position mode": self._check_position_mode,
            "balance": self._check_balance,
        }
        self._findings: dict[str, CheckupResult] = {}
        self._fees: dict[str, Decimal] = {}
        self._own_costs: dict[str, dict[str, float]] = {}  # by strategy and symbol, until fees are next read
        self._margins: dict[str, Margin | None] = {}
        self._due: dict[str, float] = {}  # when each thing is next read

    def diagnose(self) -> Diagnosis:
        """Reads everything afresh, for each live strategy's markets or else for BTC."""
        findings = [_finding(name, "", check) for name, check in self._account_checks.items()]
        live, currency = self._live_markets(), self._venue.account.currency
        example = f"BTC/{currency}" + ("" if self._venue.spot else f":{currency}")
        symbols = [*dict.fromkeys(each.symbol for each in live)] or [example]
        self._venue.watch(symbols)
        for symbol in symbols:
            if not self._venue.may_read(_HEADROOM):  # a running floor shares the limit
                self._venue.client.exchange.sleep(_PACE_MILLISECONDS)
            users = [each for each in live if each.symbol == symbol]
            findings.append(_finding("minimum size", symbol, partial(self._check_size, symbol, users)))
            findings.append(_finding("fee", symbol, partial(self._check_fee, symbol, users)))
            if not self._venue.spot:
                findings.append(_finding("margin", symbol, partial(self._check_margin, symbol)))
        return Diagnosis(
            venue=self._venue.name, passed=all(each.passed for each in findings), checks=findings
        )

    def prepare(self, symbol: str, needs_margin: bool) -> None:
        """Reads what an entry in the symbol is judged by, if it is not known yet."""
        for name in self._account_checks:
            if name not in self._findings:
                self._check_account(name)
        if symbol not in self._fees:
            self._fees[symbol] = self._venue.taker_fee(symbol)
        if symbol not in self._margins:
            if self._venue.may_read():
                self._margins[symbol] = self._venue.margin(symbol)
            elif needs_margin:
                raise GatewayError(f"The leverage of {symbol} is read when the rate limit allows.")

    def refresh(self) -> None:
        """For an idle moment. Reads the first thing that is due, if the rate limit has room."""
        now = self._clock.now()
        for name, seconds, read in self._readings():
            if now >= self._due.get(name, -math.inf) and self._venue.may_read(_HEADROOM):
                self._due[name] = now + min(seconds, _RETRY_SECONDS)
                with suppress(ForvenError):
                    if read() is not False:
                        self._due[name] = now + seconds
                return

    def objection(self, ledger: Ledger, book: Book, books: dict[str, Book]) -> str | None:
        """Why the entry may not go, by what has been read. It makes no request."""
        if failed := [each.detail for each in self._findings.values() if not each.passed]:
            return f"{' '.join(failed)} See `forven doctor --venue {self._venue.name}`."
        if book.symbol in self._fees and (excess := self._excess_fee(book.symbol, ledger.strategy_id)):
            return excess
        stop, limit = ledger.stops.get(side(ledger.goal)), self._liquidation_price(book, books)
        net = total(each.goal for each in book.ledgers.values())
        if stop and limit and ledger.goal * net > 0 and (limit - stop) * net >= 0:
            self._due.pop(book.symbol, None)  # so that a change of leverage is soon seen
            return (
                f"It would be liquidated at about {limit:.6g}, before its stop at {stop:f}. "
                f"Lower the leverage of {book.symbol} on the venue, or add margin."
            )
        return None

    def _readings(self) -> Iterator[tuple[str, float, Callable[[], object]]]:
        yield "strategies", _RETRY_SECONDS, lambda: self._venue.watch(m.symbol for m in self._live_markets())
        if symbols := sorted(self._venue.symbols):
            yield "prices", _PRICE_SECONDS, partial(self._venue.price, symbols[0])
        for name in self._account_checks:
            yield name, _REFRESH_SECONDS, partial(self._check_account, name)
        yield "markets", _RETRY_SECONDS, partial(self._venue.reload_markets, _REFRESH_SECONDS)
        for symbol in symbols:
            yield symbol, _REFRESH_SECONDS, partial(self._read_terms, symbol)

    def _check_account(self, name: str) -> bool:
        passed, detail = self._account_checks[name]()
        self._findings[name] = CheckupResult(name=name, symbol="", passed=passed, detail=detail)
        self._due[name] = self._clock.now() + (_REFRESH_SECONDS if passed else _RETRY_SECONDS)
        return passed

    def _read_terms(self, symbol: str) -> None:
        self._own_costs.clear()
        self._venue.instrument(symbol)
        self._fees[symbol] = self._venue.taker_fee(symbol)
        self._margins[symbol] = self._venue.margin(symbol)

    def _live_markets(self) -> list[LiveMarket]:
        grants = [
            (strategy, grant)
            for strategy in self._store.strategies.list(Stage.LIVE_GRADUATED, limit=1000)
            if (grant := self._store.approvals.live_grant(strategy.id)) and grant.venue == self._venue.name
        ]
        followed = sources(self._store, self._config) if grants else {}
        return [
            LiveMarket(strategy.id, followed[name].symbol, exact(grant.ceiling))
            for strategy, grant in grants
            for name in (
                *self._store.markets.members(strategy.markets),
                *hedges(self._store.database, strategy.id),
            )
            if name in followed
        ]

    def _check_clock(self) -> tuple[bool, str]:
        offset = self._venue.client.set_clock()
        found = f"This machine's clock is {abs(offset):.1f} s {'behind' if offset > 0 else 'ahead of'} the venue's."
        if abs(offset) > _LARGEST_CLOCK_ERROR_SECONDS:
            return False, f"{found} The limit is {_LARGEST_CLOCK_ERROR_SECONDS} s: set it by NTP."
        return True, found

    def _check_position_mode(self) -> tuple[bool, str]:
        if self._venue.hedged():
            return False, "The account is in hedge mode. Switch it to one-way mode on the venue."
        return True, "The account holds one position in each symbol."

    def _check_balance(self) -> tuple[bool, str]:
        currency = self._venue.account.currency
        if not (balance := self._venue.balances().get(currency)):
            raise GatewayError(f"The balance on {self._venue.name} shows no {currency}. Make a deposit.")
        return True, f"The account holds {balance:,.2f} {currency}."

    def _check_size(self, symbol: str, users: list[LiveMarket]) -> tuple[bool, str]:
        instrument = self._venue.instrument(symbol)
        if not instrument.active:
            return False, "The venue has suspended or delisted this market."
        price = self._venue.price(symbol)
        least = max(instrument.min_value, max(instrument.min_quantity, instrument.step) * price)
        found = f"The smallest order is worth {least:,.2f}, in steps of {instrument.step.normalize():f}."
        small = [
            f"The ceiling of strategy {each.strategy_id} is only {each.ceiling:,.2f}."
            for each in users
            if each.ceiling < least
        ]
        return not small, " ".join([found, *small])

    def _check_fee(self, symbol: str, users: list[LiveMarket]) -> tuple[bool, str]:
        self._venue.instrument(symbol)
        self._fees[symbol] = fee = self._venue.taker_fee(symbol)
        excesses = [text for each in users if (text := self._excess_fee(symbol, each.strategy_id))]
        return not excesses, " ".join(excesses) or f"The account pays {float(fee * _BPS):g} bp as a taker."

    def _check_margin(self, symbol: str) -> tuple[bool, str]:
        self._venue.instrument(symbol)
        if not (margin := self._venue.margin(symbol)):
            return True, "The venue does not tell it, so each entry is checked once it has filled."
        if not margin.isolated:
            return True, f"Cross margin at {margin.leverage:f}x: the whole balance backs the position."
        rate = margin.maintenance_rate(Decimal(0))
        distance = 1 - (1 - 1 / margin.leverage) / (1 - rate)
        return True, (
            f"Isolated margin at {margin.leverage:f}x: a long is liquidated by a fall of {distance:.1%}. "
            "An entry whose stop is farther is refused."
        )

    def _excess_fee(self, symbol: str, strategy_id: str) -> str | None:
        try:
            strategy = self._store.strategies.get(strategy_id)
            if strategy_id not in self._own_costs:
                self._own_costs[strategy_id] = self._costs_by_symbol(strategy.markets)
            own = self._own_costs[strategy_id].get(symbol)
            assumed = exact(strategy.costs.fee_bps if own is None else own)
        except NotFoundError:  # it has no certificate to compare with
            return None
        except ForvenError as error:
            return f"The fee that its certificate assumed could not be read. {error}"
        if (charged := self._fees[symbol] * _BPS) <= assumed:
            return None
        mend = f"`--fee-bps {float(charged):g}`" if own is None else f"a higher cost_bps for {symbol}"
        return (
            f"The account pays {float(charged):g} bp as a taker, and strategy {strategy_id} was certified at "
            f"{float(assumed):g} bp. Certify its rule again with {mend}."
        )

    def _costs_by_symbol(self, markets: list[str]) -> dict[str, float]:
        own = own_costs(self._store.database, markets)
        followed = sources(self._store, self._config) if own else {}
        return {followed[name].symbol: cost for name, cost in own.items() if name in followed}

    def _liquidation_price(self, book: Book, books: dict[str, Book]) -> Decimal | None:
        """Of the symbol's position once every goal is met, if other prices stay as they are."""
        net, margin = total(each.goal for each in book.ledgers.values()), self._margins.get(book.symbol)
        if not net or not margin:
            return None
        value = abs(net) * book.price
        if margin.isolated:
            backing = value / margin.leverage
        elif (balance := self._venue.collateral(book.symbol)) is None:
            return None
        else:
            backing = balance - total(self._maintenance(each) for each in books.values() if each is not book)
        # The price at which what is left of the backing equals the maintenance margin.
        price = (book.price - backing / net) / (1 - side(net) * margin.maintenance_rate(value))
        return price if price > 0 else None

    def _maintenance(self, book: Book) -> Decimal:
        value, margin = abs(book.net) * book.price, self._margins.get(book.symbol)
        if not margin:
            return Decimal(0)
        return value / margin.leverage if margin.isolated else value * margin.maintenance_rate(value)


def _finding(name: str, symbol: str, check: Callable[[], tuple[bool, str]]) -> CheckupResult:
    try:
        passed, detail = check()
    except GatewayError as error:
        passed, detail = False, str(error)
    return CheckupResult(name=name, symbol=symbol, passed=passed, detail=detail)
