"""The one ccxt object that holds an account's keys, and the wall that keeps them in."""

import logging
import re
from collections.abc import Callable, Mapping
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
_BURST_SECONDS = 20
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


class RefusedError(GatewayError):
    """The request certainly had no effect. After any other GatewayError, it may have had one."""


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
        self._paused_until = self._spent_until = 0.0
        self._urgent = False
        self.exchange = exchange = _exchange(account, environment.get(BASE_URL_VARIABLE))
        self._secrets = _give_keys(exchange, name, environment)
        exchange.milliseconds = lambda: int(clock.now() * 1000)
        exchange.throttle = self._throttle
        # At debug level ccxt logs each request's headers, and so the key.
        exchange.logger = logging.Logger("silent", logging.CRITICAL + 1)

    def check_not_paused(self) -> None:
        if (seconds := self._paused_until - self._clock.now()) > 0:
            raise RefusedError(f"{self._name} is limiting requests. Try again in {seconds:.0f} seconds.")

    def call(self, request: Callable[[], T], *, urgent: bool = False) -> T:
        """Makes the request once. An urgent one counts against the rate limit but does not wait for it."""
        self.check_not_paused()
        self._urgent = urgent
        try:
            return request()
        except GatewayError:
            raise
        except Exception as error:  # ccxt's parsers trip over odd replies in many ways
            failure = self._translated(error)
        # Raised out here so that it has no context: ccxt's errors lead to the signed request.
        raise failure

    def _translated(self, error: Exception) -> GatewayError:
        if isinstance(error, ccxt.DDoSProtection | ccxt.RateLimitExceeded):
            asked = (self.exchange.last_response_headers or {}).get("Retry-After", "")
            self._paused_until = self._clock.now() + (int(asked[:6]) if asked.isdecimal() else 2)
        text = str(error)
        for secret in self._secrets:
            text = re.sub(re.escape(secret), "[hidden]", text, flags=re.IGNORECASE)
        text = " ".join(re.sub(r"\?\S+", "", text).split())[:200]
        message = f"{self._name} gave {type(error).__name__}: {text!r}."
        if isinstance(error, ccxt.OrderNotFound):
            return NoSuchOrderError(message)
        if isinstance(error, _REFUSALS) and not isinstance(error, ccxt.DuplicateOrderId):
            return RefusedError(message)
        return GatewayError(message)

    def _throttle(self, cost: float | None = None) -> None:
        """ccxt's own limiter allows no burst: it would hold an order back for the read before it."""
        now = self._clock.now()
        self._spent_until = max(self._spent_until, now) + (cost or 1) * self.exchange.rateLimit / 1000
        if not self._urgent and (seconds := self._spent_until - now - _BURST_SECONDS) > 0:
            self.exchange.sleep(int(seconds * 1000))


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
