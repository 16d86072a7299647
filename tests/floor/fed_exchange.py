"""The local exchange with market data: history over REST, and candles and quotes over websockets on the same port."""

import base64
import hashlib
import json
import socket
import struct
import time
from contextlib import suppress

from exchange_books import Listing
from local_exchange import LocalExchange
from loopback import _Handler
from venues import Binance, Hyperliquid

_HISTORY = {
    "time",
    "klines",
    "fundingRate",
    "exchangeStatus",
    "candleSnapshot",
    "fundingHistory",
    "spotMetaAndAssetCtxs",
}
_HANDSHAKE = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455


class FedExchange(LocalExchange):
    """`history[coin]` has the bars, the forming one included, and the funding rates.

    `sockets` counts the websockets opened.
    """

    def __init__(self, account, timeframe="1h", real_time=False, coins=()):
        super().__init__(account)
        self.books.listings |= {coin: Listing() for coin in coins if coin not in self.books.listings}
        self.hyperliquid, self.timeframe, self.real_time = (
            account.startswith("hyperliquid"),
            timeframe,
            real_time,
        )
        self.history = {
            coin: (Hyperliquid if self.hyperliquid else Binance)(0, {}) for coin in self.books.listings
        }
        self.sockets_up, self.subscriptions, self.arrivals = True, [], []
        self.sockets = 0
        self.server.RequestHandlerClass = _Upgrading

    def _answer(self, request):
        if self.real_time:
            self.books.time = time.time()
        if (not request.path.endswith("/exchange") and request.topic in _HISTORY) or "/dapi/" in request.path:
            asked = request.params.get("req", request.params)
            history = self.history[asked.get("coin") or asked.get("symbol", "BTC").removesuffix("USDT")]
            history.now = self.books.time
            return history.answer(request)
        known, at = len(self.books.received), time.perf_counter()
        reply = super()._answer(request)
        self.arrivals += [(at, order) for order in self.books.received[known:]]
        return reply

    def quote(self, price, coin="BTC"):
        """Moves the price, which may fire a resting stop, and tells the subscribers."""
        with self._turn:
            self.books.move(coin, str(price))
            bid, ask = (f"{price + gap:.2f}" for gap in (-0.01, 0.01))
            if self.hyperliquid:
                levels = [{"px": each, "sz": "9"} for each in (bid, ask)]
                self._push(coin, "bbo", {"channel": "bbo", "data": {"coin": coin, "time": 1, "bbo": levels}})
            else:
                self._push(
                    coin,
                    "bookTicker",
                    {"e": "bookTicker", "s": f"{coin}USDT", "b": bid, "a": ask, "B": "9", "A": "9"},
                )

    def candle(self, stamp, bar, coin="BTC"):
        with self._turn:
            self.history[coin].bars[stamp] = bar
            fields = {
                "t": stamp * 1000,
                "i": self.timeframe,
                **dict(zip("ohlcv", map(str, bar), strict=True)),
            }
            if self.hyperliquid:
                self._push(coin, "candle", {"channel": "candle", "data": fields | {"s": coin}})
            else:
                self._push(
                    coin, "kline", {"e": "kline", "s": f"{coin}USDT", "k": fields | {"s": f"{coin}USDT"}}
                )

    def drop_sockets(self):
        with self._turn:
            self.sockets_up = False
            dropped, self.subscriptions = self.subscriptions, []
        for connection, *_ in dropped:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def receive(self, connection, message):
        with self._turn:
            if message["method"] == "ping":
                _send(connection, 1, b'{"channel": "pong"}')
            elif message["method"] == "subscribe":
                self.subscriptions.append(
                    (connection, message["subscription"]["coin"], message["subscription"]["type"])
                )
            elif message["method"] == "SUBSCRIBE":
                symbol, channel = message["params"][0].split("@")
                self.subscriptions.append(
                    (connection, symbol.upper().removesuffix("USDT"), channel.split("_")[0])
                )

    def _push(self, coin, channel, message):
        for connection, *wanted in self.subscriptions:
            if wanted == [coin, channel]:
                _send(connection, 1, json.dumps(message).encode())


class _Upgrading(_Handler):
    def do_GET(self):
        exchange = self.server.venue
        if self.headers.get("Upgrade", "").lower() != "websocket":
            return self._serve()
        self.close_connection = True
        if not exchange.sockets_up:
            return None
        exchange.sockets += 1
        digest = hashlib.sha1(self.headers["Sec-WebSocket-Key"].encode() + _HANDSHAKE).digest()
        self.send_response_only(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        while len(head := self.rfile.read(2)) == 2:
            size = head[1] & 127
            size = struct.unpack("!H", self.rfile.read(2))[0] if size == 126 else size
            mask = self.rfile.read(4)
            payload = bytes(byte ^ mask[n % 4] for n, byte in enumerate(self.rfile.read(size)))
            if (opcode := head[0] & 15) == 1:
                exchange.receive(self.connection, json.loads(payload))
            elif opcode in (8, 9):  # a close is echoed, and a ping answered
                _send(self.connection, {8: 8, 9: 10}[opcode], payload)
        return None


def _send(connection, opcode, payload):
    size = bytes([len(payload)]) if len(payload) < 126 else struct.pack("!BH", 126, len(payload))
    with suppress(OSError):
        connection.sendall(bytes([128 | opcode]) + size + payload)
