"""An exchange on loopback: its books, one venue's format, and faults on cue or by chance.

Topics are the format's methods, such as markets, place, look_up, cancel, trades, positions and quote.
To serve a feed as well, add a method and its topic to each format.
"""

import sys
import threading
from collections import Counter, defaultdict, deque
from contextlib import suppress
from pathlib import Path

from binance_format import BinanceFormat
from exchange_books import ExchangeBooks, Rejection
from hyperliquid_format import HyperliquidFormat

sys.path.append(str(Path(__file__).parents[1] / "exchanges"))
from loopback import Loopback, Reply, Request

__all__ = ["ACCOUNTS", "FAULTS", "LocalExchange", "Reply", "Request"]

ACCOUNTS = ("hyperliquid", "binance", "binance-spot")
FAULTS = {
    "place": ("lost_reply", "server_error", "late", "disconnect", "429", "empty"),
    "cancel": ("lost_reply", "server_error", "late", "disconnect", "429", "empty"),
    "look_up": ("not_found", "disconnect", "429", "empty"),
    "trades": ("duplicates", "short", "disconnect", "429", "empty"),
    "funding": ("duplicates", "disconnect", "empty"),
    "positions": ("disconnect", "429", "empty"),
    "balance": ("disconnect", "429", "empty"),
    "quote": ("disconnect", "empty"),
    "resting": ("disconnect", "429", "empty"),
    **dict.fromkeys(("clock", "role", "fees", "margin", "position_mode"), ("disconnect", "empty")),
}


class LocalExchange:
    def __init__(self, account):
        self.books = ExchangeBooks(spot="spot" in account, shrinks=account.startswith("hyperliquid"))
        self.format = (HyperliquidFormat if account.startswith("hyperliquid") else BinanceFormat)(self.books)
        self.chance, self.random = 0.0, None
        self.injected = Counter()
        self.weights = []  # on Hyperliquid, the time and the weight of each request answered
        self._cued, self._late = defaultdict(deque), []
        self._turn = threading.RLock()
        self.server = Loopback(self)

    @property
    def now(self):
        return self.books.time

    def cue(self, topic, *faults):
        """For the next requests on `topic`: a name in FAULTS, a Reply, None, or a function to call first."""
        self._cued[topic].extend(faults)

    def forget_cues(self):
        self._cued.clear()

    def wait(self, seconds):
        """Time passes, and requests that were held up arrive."""
        with self._turn:
            self.books.time += seconds
            while self._late:
                with suppress(Rejection):
                    topic, request = self._late.pop(0)
                    self._serve(topic, request)

    def heaviest_minute(self, since=0):
        """The most weight in any 60 seconds from then on."""
        spent = [each for each in self.weights if each[0] >= since]
        starts = {at for at, _ in spent}
        return max((sum(w for at, w in spent if start <= at < start + 60) for start in starts), default=0)

    def answer(self, request):
        with self._turn:
            reply = self._answer(request)
            if isinstance(self.format, HyperliquidFormat):
                self.weights.append(
                    (self.books.time, self.format.weight(request, getattr(reply, "body", reply)))
                )
            return reply

    def _answer(self, request):
        topic = self.format.topic(request)
        fault = self._fault(topic)
        if callable(fault):
            fault = fault()
        if isinstance(fault, Reply):
            return fault
        if fault:
            self.injected[fault] += 1
        if fault == "429":
            return Reply({"code": -1003, "msg": "Too many requests."}, 429, {"Retry-After": "1"})
        if fault == "late":
            self._late.append((topic, request))
        if fault in ("late", "disconnect"):
            raise ConnectionResetError
        try:
            if fault == "not_found":
                raise Rejection("unknown")
            status, body = 200, self._serve(topic, request)
        except Rejection as rejection:
            status, body = self.format.rejection(topic, str(rejection))
        return _spoiled(fault, status, body)

    def _serve(self, topic, request):
        self.format.admit(request)
        return getattr(self.format, topic)(request)

    def _fault(self, topic):
        if self._cued[topic]:
            return self._cued[topic].popleft()
        if self.chance and topic in FAULTS and self.random.random() < self.chance:
            return self.random.choice(FAULTS[topic])
        return None


def _spoiled(fault, status, body):
    match fault:
        case "lost_reply":
            raise ConnectionResetError
        case "server_error":
            return Reply("Service unavailable", 503)
        case "empty":
            return Reply(type(body)())
        case "duplicates":
            return Reply(body + body)
        case "short":
            return Reply(body[:-1])
    return Reply(body, status)
