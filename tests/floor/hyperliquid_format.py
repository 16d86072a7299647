"""Hyperliquid's REST replies for perpetuals, from an ExchangeBooks, by the rules in its API documentation.

A coin named like "xyz:TSLA" is a builder-deployed market, on the dex "xyz".
"""

import math
from decimal import Decimal as D

from exchange_books import ExchangeBooks, Order, Rejection

ACCOUNT, MASTER = "0x" + "ab12" * 10, "0x" + "cd34" * 10
API_WALLET = "0x3971292981aab0456bbbc199d527298355cbb514"  # the address of the rig's key
ERRORS = {
    "step": "Order has invalid size.",
    "minimum": "Order must have minimum value of $10.",
    "passed": "Invalid TP/SL price. asset=0",
    "reduce": "Reduce only order would increase position.",
    "funds": "Insufficient margin to place order.",
    "unknown": "Order was never placed, already canceled, or filled.",
    "finished": "Order was never placed, already canceled, or filled.",
    "unmatched": "Order could not immediately match against any resting orders.",
    "cap": "Cannot increase position when open interest is at cap. asset=0",
    "stops": "Too many open orders.",
}
_TOPICS = {
    "order": "place",
    "cancelByCloid": "cancel",
    "orderStatus": "look_up",
    "metaAndAssetCtxs": "markets",
    "spotMeta": "tokens",
    "userAbstraction": "abstraction",
    "userFillsByTime": "trades",
    "clearinghouseState": "positions",
    "userFunding": "funding",
    "l2Book": "quote",
    "allMids": "quote",
    "exchangeStatus": "clock",
    "frontendOpenOrders": "resting",
    "userRole": "role",
    "vaultDetails": "vault",
    "userFees": "fees",
    "activeAssetData": "margin",
    "perpDexs": "dexes",
}
_LIGHT = {
    "l2Book",
    "allMids",
    "clearinghouseState",
    "orderStatus",
    "spotClearinghouseState",
    "exchangeStatus",
}
_ROWS_A_WEIGHT = {"userFillsByTime": 20, "userFunding": 20, "fundingHistory": 20, "candleSnapshot": 60}
_FIRST_BUILDER_ASSET = 110_000
_WEEK = 7 * 86_400


class HyperliquidFormat:
    def __init__(self, books):
        self.books, self.master_books = books, ExchangeBooks()
        self.roles = {ACCOUNT: {"role": "user"}, API_WALLET: {"role": "agent", "data": {"user": ACCOUNT}}}

    def become_sub_account(self, vault=False):
        """It has no key of its own, so an action that does not name it lands on `master_books`."""
        self.roles = {
            MASTER: {"role": "user"},
            ACCOUNT: {"role": "vault"} if vault else {"role": "subAccount", "data": {"master": MASTER}},
            API_WALLET: {"role": "agent", "data": {"user": MASTER}},
        }

    @staticmethod
    def weight(request, body):
        """Of the 1,200 that an IP address may use in a minute."""
        if "action" in request.params:
            return 1
        kind = request.params["type"]
        rows = (
            math.ceil(len(body) / _ROWS_A_WEIGHT[kind])
            if kind in _ROWS_A_WEIGHT and isinstance(body, list)
            else 0
        )
        return rows + (2 if kind in _LIGHT else 60 if kind == "userRole" else 20)

    def admit(self, request):
        if self.books.time * 1000 > request.params.get("expiresAfter", float("inf")):
            raise Rejection("expired")

    def clock(self, _):
        return {"specialStatuses": None, "time": int(self.books.time * 1000)}

    def role(self, request):
        return self.roles.get(request.params["user"].lower(), {"role": "missing"})

    def vault(self, request):
        return {"vaultAddress": request.params["vaultAddress"], "leader": MASTER}

    def fees(self, _):
        return {"userCrossRate": str(self.books.stated_fee_rate), "activeReferralDiscount": "0.0"}

    def margin(self, request):
        listing = self.books.listings[request.params["coin"]]
        return {"leverage": {"type": "isolated" if listing.isolated else "cross", "value": listing.leverage}}

    def dexes(self, _):
        return [None, {"name": "xyz"}]

    def resting(self, request):
        return [
            {"coin": coin, "oid": stop.id}
            for coin in self._listed(request)
            for stop in self.books.stops(coin)
        ]

    def topic(self, request):
        return _TOPICS[request.params.get("action", request.params)["type"]]

    def rejection(self, topic, word):
        if word == "expired":  # the whole action fails, and no order in it has a status
            return 200, {"status": "err", "response": "Action already expired"}
        return 200, {"status": "unknownOid"} if topic == "look_up" else _statuses({"error": ERRORS[word]})

    def tokens(self, _):
        return {"tokens": [{"name": "USDC", "index": 0, "szDecimals": 8, "weiDecimals": 8}], "universe": []}

    def abstraction(self, _):
        return '"default"'

    def markets(self, request):
        listings = self._listed(request)
        universe = [
            {"name": coin, "szDecimals": -each.step.adjusted(), "maxLeverage": 40}
            for coin, each in listings.items()
        ]
        contexts = [{"markPx": str(each.price)} for each in listings.values()]
        return [{"universe": universe, "collateralToken": 0}, contexts]

    def quote(self, request):
        if request.topic == "allMids":
            return {coin: str(each.price) for coin, each in self._listed(request).items()}
        sides = map(self.books.listings[request.params["coin"]].levels, (-1, 1))
        return {
            "levels": [[{"px": price, "sz": size} for price, size in each[:20]] for each in sides],
            "time": 1,
        }

    def place(self, request):
        (given,) = request.params["action"]["orders"]
        trigger = given["t"].get("trigger")
        builder, index = divmod(given["a"], _FIRST_BUILDER_ASSET)
        coin, size = (
            list(self._of_dex("xyz" if builder else ""))[index],
            D(given["s"]) * (1 if given["b"] else -1),
        )
        order = Order(coin, size, given["c"], given["r"], D(given["p"]), trigger and D(trigger["triggerPx"]))
        self._acting(request).submit(order)
        if order.status == "open":
            return _statuses({"resting": {"oid": order.id}})
        if not order.filled:
            raise Rejection("unmatched")
        return _statuses(
            {"filled": {"totalSz": str(order.filled), "avgPx": str(order.average), "oid": order.id}}
        )

    def cancel(self, request):
        books = self._acting(request)
        books.cancel(books.find(client_id=request.params["action"]["cancels"][0]["cloid"]))
        return _statuses("success")

    def look_up(self, request):
        order = self.books.find(request.params["oid"], request.params["oid"])
        shown = {
            "coin": order.coin,
            "side": "B" if order.size > 0 else "A",
            "oid": order.id,
            "cloid": order.client_id,
            "origSz": str(abs(order.size)),
            "sz": str(abs(order.left)),
            "timestamp": int(order.at * 1000),
        }
        status = order.status.replace("expired", "canceled")
        if order.trigger and order.status == "filled" and order.id % 2:  # a fired stop may show either way
            status, shown["sz"] = "triggered", str(abs(order.size) - order.shrunk)
        return {
            "status": "order",
            "order": {
                "order": shown,
                "status": status,
                "statusTimestamp": int((order.ended_at or order.at) * 1000),
            },
        }

    def trades(self, request):
        start = max(request.params["startTime"] / 1000, self.books.time - _WEEK)
        return [
            {
                "coin": trade.order.coin,
                "px": str(trade.price),
                "sz": str(abs(trade.size)),
                "side": "B" if trade.size > 0 else "A",
                "time": int(trade.at * 1000),
                "oid": trade.order.id,
                "tid": trade.id,
                "fee": str(trade.fee),
                "feeToken": "USDC",
            }
            for trade in self.books.trades
            if trade.at >= start
        ][:2000]

    def positions(self, request):
        held = [
            {
                "coin": coin,
                "szi": str(self.books.positions[coin]),
                "positionValue": str(abs(self.books.positions[coin]) * listing.price),
                "liquidationPx": listing.liquidation_price and str(listing.liquidation_price),
                "unrealizedPnl": "0",
                "marginUsed": "10",
            }
            for coin, listing in self._listed(request).items()
            if self.books.positions[coin]
        ]
        value = 5000 if request.params.get("dex") else self.books.equity()  # each dex has its own collateral
        return {
            "assetPositions": [{"type": "oneWay", "position": each} for each in held],
            "marginSummary": {"accountValue": str(value), "totalMarginUsed": "0"},
        }

    def funding(self, request):
        return [
            {"time": int(at * 1000), "hash": "0x" + "0" * 64, "delta": {"coin": coin, "usdc": str(amount)}}
            for coin, at, amount in self.books.payments
            if at * 1000 >= request.params["startTime"]
        ][:500]

    def _listed(self, request):
        return self._of_dex(request.params.get("dex", ""))

    def _of_dex(self, dex):
        return {coin: each for coin, each in self.books.listings.items() if coin.rpartition(":")[0] == dex}

    def _acting(self, request):
        named = "0x" + request.params.get("vaultAddress", "").removeprefix("0x")
        if self.roles[ACCOUNT]["role"] in ("subAccount", "vault") and named == ACCOUNT:
            return self.books
        return self.books if self.roles[API_WALLET]["data"]["user"] == ACCOUNT else self.master_books


def _statuses(status):
    return {"status": "ok", "response": {"type": "order", "data": {"statuses": [status]}}}
