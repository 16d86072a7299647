"""The one ccxt object that holds an account's keys, and the wall that keeps them in."""

import json
import logging
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit

import ccxt

from daemon.floor.gateway.records import GatewayError
from forven_core.clock import Clock
from forven_core.config.floor import AccountConfig
from forven_core.errors import ConfigError, did_you_mean
from forven_core.exchanges.connection import checked_url, redirected
from forven_core.exchanges.keys import BASE_URL_VARIABLE, key_prefix

T = TypeVar("T")
ORDER_LIFE_MILLISECONDS = 10_000  # after this the venue discards a request; below any unknown_order_seconds
_TIMEOUT_MILLISECONDS = 10_000
_MINUTE_SECONDS = 60
_PAUSE_SECONDS = 5
_SLOWEST_CLOCK_READING_SECONDS = 4
_CLOCK_FAULT = re.compile("-1021|-5028|expired|nonce", re.IGNORECASE)
_NEEDED = ("createOrder", "cancelOrder", "fetchOrder", "fetchMyTrades", "fetchBalance", "fetchOrderBook")
_REFUSALS = (
    ccxt.InvalidOrder,
    ccxt.InsufficientFunds,
    ccxt.BadRequest,
    ccxt.AuthenticationError,
    ccxt.OperationRejected,
    ccxt.InvalidNonce,
    ccxt.ArgumentsRequired,
    ccxt.NotSupported,
)


class VenueRefusedError(GatewayError):
    """The request certainly had no effect. After any other GatewayError, it may have had one."""


class RateLimitError(VenueRefusedError):
    """The venue is limiting requests."""


class NoSuchOrderError(GatewayError):
    """The venue does not know the order, or not yet."""


class Unpicklable:
    def __reduce__(self) -> NoReturn:
        raise TypeError("A gateway holds keys, so it cannot be copied. Make it in the process that uses it.")


class Client(Unpicklable):
    def __init__(
        self, name: str, account: AccountConfig, clock: Clock, environment: Mapping[str, str]
    ) -> None:
        self._name, self._clock = name, clock
        self._paused_until = self._banned_until = 0.0
        self._spent: deque[tuple[float, float]] = deque()  # each request's time, and its share of the limit
        self._status, self._body = 0, ""  # of the last reply
        self.clock_offset = 0.0  # the venue's time less this machine's, in seconds
        self.exchange = exchange = _exchange(account, environment.get(BASE_URL_VARIABLE))
        self._secrets = _give_keys(exchange, name, environment)
        exchange.milliseconds = lambda: int((clock.now() + self.clock_offset) * 1000)
        # ccxt's own limiter would hold an order back for the reads before it. Here reads ask `has_room`.
        exchange.throttle = self.spend
        exchange.on_rest_response = self._note_reply
        # At debug level ccxt logs each request's headers, and so the key.
        exchange.logger = logging.Logger("silent", logging.CRITICAL + 1)

    @property
    def paused(self) -> bool:
        """After a 429. Entries and routine reads wait, which leaves the limit to exits and stops."""
        return self._clock.now() < self._paused_until

    def check_not_paused(self) -> None:
        self._check_past(self._paused_until)

    def check_not_banned(self) -> None:
        """Binance answers nothing during a ban, and asking makes it longer."""
        self._check_past(self._banned_until)

    def spend(self, cost: float | None = None) -> None:
        now = self._clock.now()
        while self._spent and not 0 <= now - self._spent[0][0] < _MINUTE_SECONDS:
            self._spent.popleft()
        self._spent.append(
            (now, (1 if cost is None else cost) * self.exchange.rateLimit / 1000 / _MINUTE_SECONDS)
        )

    def has_room(self, share: float) -> bool:
        """Whether the last minute's requests used less than this share of the venue's limit."""
        since = self._clock.now() - _MINUTE_SECONDS
        return not self.paused and sum(spent for at, spent in self._spent if at > since) < share

    def set_clock(self) -> float:
        """Stamps requests with the venue's time from now on. Returns how far that is ahead of this machine's."""
        if self.exchange.has.get("fetchTime"):
            before = self._clock.now()
            theirs = self._call_once(lambda: float(self.exchange.fetch_time()) / 1000)
            if abs((after := self._clock.now()) - before) > _SLOWEST_CLOCK_READING_SECONDS:
                raise GatewayError(f"{self._name} took too long to tell its time. Try again.")
            self.clock_offset = theirs - after  # errs behind, which venues forgive more readily
        return self.clock_offset

    def call(self, request: Callable[[], T]) -> T:
        """Makes the request once or, if it was refused for its timestamp, once more by the venue's clock."""
        try:
            return self._call_once(request)
        except VenueRefusedError as error:
            if not _CLOCK_FAULT.search(str(error)):
                raise
        with suppress(GatewayError):
            self.set_clock()
        return self._call_once(request)

    def _call_once(self, request: Callable[[], T]) -> T:
        self.check_not_banned()
        self._status, self._body = 0, ""
        try:
            return request()
        except GatewayError:
            raise
        except Exception as error:  # ccxt's parsers trip over odd replies in many ways
            failure = self._translated(error)
        # Raised out here so that it has no context: ccxt's errors lead to the signed request.
        raise failure

    def _check_past(self, until: float) -> None:
        if (seconds := until - self._clock.now()) > 0:
            raise RateLimitError(f"{self._name} is limiting requests. Try again in {seconds:.0f} seconds.")

    def _note_reply(
        self, status: int, reason: str, url: str, method: str, headers: Any, body: str, *_: Any
    ) -> str:
        self._status, self._body = status, body
        return body.strip()

    def _translated(self, error: Exception) -> GatewayError:
        text = str(error)
        for secret in self._secrets:
            text = re.sub(re.escape(secret), "[hidden]", text, flags=re.IGNORECASE)
        text = " ".join(re.sub(r"\?\S+", "", text).split())[:200]
        message = f"{self._name} gave {type(error).__name__}: {text!r}."
        if isinstance(error, ccxt.DDoSProtection | ccxt.RateLimitExceeded):
            asked = (self.exchange.last_response_headers or {}).get("Retry-After", "")
            self._paused_until = self._clock.now() + (int(asked[:6]) if asked.isdecimal() else _PAUSE_SECONDS)
            if self._status == HTTPStatus.IM_A_TEAPOT:
                self._banned_until = self._paused_until
            return RateLimitError(message)
        if isinstance(error, ccxt.OrderNotFound):
            return NoSuchOrderError(message)
        refused = isinstance(error, _REFUSALS) or self._states_a_refusal()
        return (
            VenueRefusedError if refused and not isinstance(error, ccxt.DuplicateOrderId) else GatewayError
        )(message)

    def _states_a_refusal(self) -> bool:
        """Venues have more reasons than ccxt lists, but one form for all of them."""
        try:
            reply = json.loads(self._body)
        except ValueError:
            return False
        match reply:
            case {"status": "err"} | {"response": {"data": {"statuses": [{"error": str()}]}}}:
                return self._status == HTTPStatus.OK  # Hyperliquid's
            case {"code": code, "msg": str()} if re.fullmatch(r"-\d+", str(code)):
                # Binance's. Codes from -1000 to -1099 are its own failures, and some leave the outcome unknown.
                return self._status == HTTPStatus.BAD_REQUEST and int(code) <= -1100
        return False


def _exchange(account: AccountConfig, base_url: str | None) -> Any:
    if account.exchange not in ccxt.exchanges:
        hint = did_you_mean(account.exchange[:40], ccxt.exchanges) or " Give a ccxt id."
        raise ConfigError(f"There is no exchange {account.exchange[:40]!r}.{hint}")
    spot, binance = account.instruments == "spot", account.exchange.startswith("binance")
    options: dict[str, Any] = {"maxRetriesOnFailure": 0, "defaultType": "spot" if spot else "swap"}
    if binance:
        options |= {
            "fetchMarkets": {"types": ["spot" if spot else "linear"]},
            "fetchCurrencies": False,
            "fetchMargins": False,
            "recvWindow": ORDER_LIFE_MILLISECONDS,
        }
    exchange = getattr(ccxt, account.exchange)({"timeout": _TIMEOUT_MILLISECONDS, "options": options})
    if binance and not spot:
        exchange.rateLimit = 25  # milliseconds a unit of weight, for 2,400 a minute
    if account.exchange == "hyperliquid":
        exchange.options["fetchMarkets"] = {"types": [options["defaultType"]]}
        # It would sign a referrer and a builder's approval, the latter even with `builderFee` off.
        exchange.initialize_client = lambda: True
    lacking = [
        name for name in (*_NEEDED, *([] if spot else ["fetchPositions"])) if not exchange.has.get(name)
    ]
    if exchange.precisionMode != ccxt.TICK_SIZE:
        lacking.append("size steps")
    if account.test_network and not binance and not exchange.urls.get("test"):
        lacking.append("a test network")
    if lacking:
        raise ConfigError(f"ccxt's {account.exchange} lacks {', '.join(lacking)}. Use another exchange.")
    if account.test_network:
        (exchange.enable_demo_trading if binance else exchange.set_sandbox_mode)(True)
    if base_url := checked_url(base_url):
        if urlsplit(base_url).hostname not in ("127.0.0.1", "::1", "localhost"):
            raise ConfigError(
                f"{BASE_URL_VARIABLE} names another machine, and keys are not sent there. Unset it."
            )
        if binance:  # it picks its table of errors by host name
            host, table = (
                exchange.urls["api"]["private" if spot else "fapiPrivate"],
                exchange.get_exceptions_by_url,
            )
            exchange.get_exceptions_by_url = lambda _, kind: table(host, kind)
        exchange.urls["api"] = redirected(exchange.urls["api"], base_url)
        exchange.session.trust_env = False
    return exchange


def _give_keys(exchange: Any, name: str, environment: Mapping[str, str]) -> list[str]:
    """Sets each credential, such as `apiKey` from FORVEN_NAME_API_KEY, and returns the texts to hide."""
    variables = {
        field: key_prefix(name) + re.sub("(?=[A-Z])", "_", field).upper()
        for field, needed in exchange.requiredCredentials.items()
        if needed
    }
    values = {field: environment.get(variable, "").strip() for field, variable in variables.items()}
    if missing := [variables[field] for field, value in values.items() if not value]:
        raise ConfigError(f"The account {name} has no keys. Set {' and '.join(missing)} in the environment.")
    for field, value in values.items():
        setattr(exchange, field, value)
    # An error may quote a key with its line breaks escaped, or without its prefix.
    return [part.removeprefix("0x") or part for value in values.values() for part in value.split()]
