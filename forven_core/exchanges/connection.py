"""One ccxt exchange object: where it points, which reads are repeated, and how a failure is worded."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import urlsplit

import ccxt.async_support as ccxt
from ccxt import prediction

from forven_core.clock import Clock
from forven_core.errors import ConfigError, ForvenError, NotFoundError, did_you_mean
from forven_core.exchanges.keys import BASE_URL_VARIABLE

PREDICTION_EXCHANGES = ("kalshi", "polymarket")
TIMEOUT_SECONDS = 20.0
PAUSES_SECONDS = (1, 2, 4, 8, 16)
MAX_PAUSE_SECONDS = 120

T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, but also from a notebook, whose thread already runs an event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


class ExchangeError(ForvenError):
    """An exchange that cannot be reached, or that refuses a request."""


class _Refusal(NamedTuple):
    """A reply that holds no data: an error status, or a body that is not JSON."""

    status: int
    body: str
    retry_after_seconds: int


class Connection:
    """Use as `async with`, for one `read` at a time. It holds no keys.

    `base_url`, by default FORVEN_EXCHANGE_URL, replaces the scheme and host of each of the exchange's URLs.
    """

    def __init__(
        self,
        exchange_id: str,
        base_url: str | None = None,
        timeout_seconds: float = TIMEOUT_SECONDS,
        *,
        websockets: bool = False,
    ) -> None:
        self.id = exchange_id.lower()
        self.base_url = checked_url(base_url or os.environ.get(BASE_URL_VARIABLE))
        # ccxt's own retries would repeat orders as readily as reads.
        settings = {"timeout": timeout_seconds * 1000, "options": {"maxRetriesOnFailure": 0}}
        self.exchange = _exchange_class(self.id, websockets)(settings)
        if self.base_url:
            self.exchange.urls["api"] = redirected(self.exchange.urls["api"], self.base_url)
        self._title = f"{self.id} at {urlsplit(self.base_url).netloc}" if self.base_url else self.id
        self._answered = False
        self._refusal: _Refusal | None = None
        self._date_header = ""
        self._pass_reply_on = self.exchange.on_rest_response
        self.exchange.on_rest_response = self._note_reply

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.exchange.close()

    async def now(self, clock: Clock) -> float:
        """The exchange's time. Where it tells none, the earlier of `clock` and its last reply's date."""
        if self.exchange.has.get("fetchTime") and (milliseconds := await self.read(self.exchange.fetch_time)):
            return float(milliseconds) / 1000
        with suppress(ValueError):
            return min(clock.now(), parsedate_to_datetime(self._date_header).timestamp())
        return clock.now()

    async def read(self, request: Callable[[], Awaitable[T]], not_found: str | None = None) -> T:
        """Makes a request that is safe to repeat, which an order is not. `not_found` words a 404."""
        tries = 0
        while True:
            self._refusal, failure = None, None
            try:
                result = await request()
            except ccxt.BaseError as error:
                failure = error
            except Exception:
                if self._refusal is None:  # otherwise ccxt tripped over a reply that holds no data
                    raise
            else:
                # ccxt reads some refusals as an empty list, which would pass for a hole in the history.
                if self._refusal is None:
                    return result
            if not_found and self._refusal and self._refusal.status == HTTPStatus.NOT_FOUND:
                raise NotFoundError(not_found) from failure
            pause = self._pause_seconds(failure, tries)
            if pause is None:
                raise ExchangeError(self._describe(failure)) from failure
            await self.exchange.sleep(1000 * pause)
            tries += 1

    def _note_reply(
        self,
        status: int,
        reason: str,
        url: str,
        method: str,
        headers: Mapping[str, str],
        body: str,
        *sent: Any,
    ) -> Any:
        """ccxt's errors carry no status, and it gives a regional block the same class as an outage."""
        self._answered = True
        headers_by_name = {name.lower(): value for name, value in headers.items()}
        self._date_header = headers_by_name.get("date", "")
        if status >= HTTPStatus.MULTIPLE_CHOICES or not _is_json(body):
            wait = headers_by_name.get("retry-after", "")
            self._refusal = _Refusal(status, body, int(wait[:9]) if wait.isdecimal() else 0)
        return self._pass_reply_on(status, reason, url, method, headers, body, *sent)

    def _pause_seconds(self, failure: Exception | None, tries: int) -> int | None:
        """How long to wait before another try, or None when one is pointless."""
        if self._refusal:
            status, _, asked = self._refusal
            passing = status in (200, 408, 429) or status >= 500
        else:
            # ccxt gives a reply that was cut short as its plain ExchangeError.
            cut_short = failure is not None and failure.__cause__ is not None
            passing, asked = cut_short or isinstance(failure, ccxt.OperationFailed), 0
        # An exchange that has never answered is more likely out of reach than busy.
        allowed = len(PAUSES_SECONDS) if self._answered else 1
        if not passing or tries >= allowed or asked > MAX_PAUSE_SECONDS:
            return None
        return max(PAUSES_SECONDS[tries], asked)

    def _describe(self, failure: Exception | None) -> str:
        match self._refusal:
            case _Refusal(status=403 | 451 as status):
                return (
                    f"{self._title} does not serve this location or address (HTTP {status}). "
                    "Use an exchange that does, or `forven data import` a file."
                )
            case _Refusal(status=418 | 429 as status, retry_after_seconds=seconds):
                wait = f"{seconds:,} seconds" if seconds else "a few minutes"
                return f"{self._title} is limiting this address (HTTP {status}). Try again in {wait}."
            case _Refusal(status=status, body=body) if status < HTTPStatus.MULTIPLE_CHOICES:
                return f"{self._title} sent {_excerpt(body)}, which is not JSON. Check the network or proxy."
            case _Refusal(status=status, body=body):
                step = (
                    "Try again later." if status >= 500 else "Check the symbol, the dates and any base URL."
                )
                return f"{self._title} answered HTTP {status}, {_excerpt(body)}. {step}"
        if isinstance(failure, ccxt.RequestTimeout):
            seconds_allowed = self.exchange.timeout / 1000
            return f"{self._title} did not answer in {seconds_allowed:g} seconds. Check the network."
        if failure is not None and failure.__cause__ is not None:
            return f"{self._title} cannot be reached. Check the network, or `forven data import` a file."
        return f"{self._title} refused the request, {_excerpt(str(failure))}. Check the symbol and the dates."


def _exchange_class(exchange_id: str, websockets: bool) -> Any:
    if websockets:
        from ccxt import pro

        if exchange_id in pro.exchanges:
            return getattr(pro, exchange_id)
    if exchange_id in PREDICTION_EXCHANGES:
        return getattr(prediction, exchange_id)
    if exchange_id in ccxt.exchanges:
        return getattr(ccxt, exchange_id)
    hint = did_you_mean(exchange_id[:40], [*ccxt.exchanges, *PREDICTION_EXCHANGES]) or (
        " Give a ccxt id such as binance or hyperliquid, or for prediction markets kalshi or polymarket."
    )
    raise NotFoundError(f"There is no exchange {exchange_id[:40]!r} to fetch from.{hint}")


def checked_url(url: str | None) -> str | None:
    if not url:
        return None
    with suppress(ValueError):
        if re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", url, re.ASCII):
            parts = urlsplit(url)
            if parts.hostname and parts.port != 0:
                return url.rstrip("/")
    # The value is not repeated, since what is wrong with it may be a password.
    raise ConfigError(
        f"The base URL (--base-url or {BASE_URL_VARIABLE}) must be like https://host:port/path, "
        "with no password or query."
    )


def redirected(urls: Any, base_url: str) -> Any:
    """Some exchanges nest their URLs. Paths are kept, since they tell one API from another."""
    if isinstance(urls, dict):
        return {name: redirected(each, base_url) for name, each in urls.items()}
    base = base_url.replace("http", "ws", 1) if urls.startswith("ws") else base_url
    return base + urlsplit(urls).path


def _is_json(body: str) -> bool:
    try:
        json.loads(body)
    except ValueError:
        return False
    return True


def _excerpt(text: str) -> str:
    return repr(" ".join(text[:400].split())[:120])
