"""Hyperliquid's REST replies for perpetuals, from an ExchangeBooks."""

from decimal import Decimal as D

from exchange_books import Order, Rejection

ERRORS = {
    "step": "Order has invalid size.",
    "minimum": "Order must have minimum value of $10.",
    "passed": "Invalid TP/SL price. asset=0",
    "reduce": "Reduce only order would increase position.",
    "funds": "Insufficient margin to place order.",
    "unknown": "Order was never placed, already canceled, or filled.",
    "finished": "Order was never placed, already canceled, or filled.",
    "unmatched": "Order could not immediately match against any resting orders.",
    "expired": "Action expired.",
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
}
_WEEK = 7 * 86_400


class HyperliquidFormat:
    def __init__(self, books):
        self.books = books

    def topic(self, request):
        return _TOPICS[request.params.get("action", request.params)["type"]]

    def rejection(self, topic, word):
        return 200, {"status": "unknownOid"} if topic == "look_up" else _statuses({"error": ERRORS[word]})

    def tokens(self, _):
        return {"tokens": [], "universe": []}

    def abstraction(self, _):
        return '"default"'

    def markets(self, _):
        listings = self.books.listings
        universe = [{"name": coin, "szDecimals": -each.step.adjusted()} for coin, each in listings.items()]
        return [{"universe": universe}, [{"markPx": str(each.price)} for each in listings.values()]]

    def quote(self, request):
        price = self.books.listings[request.params["coin"]].price
        return {"levels": [[{"px": str(price + D(gap)), "sz": "9"}] for gap in ("-0.01", "0.01")], "time": 1}

    def place(self, request):
        if self.books.time * 1000 > request.params.get("expiresAfter", float("inf")):
            raise Rejection("expired")
        (given,) = request.params["action"]["orders"]
        trigger = given["t"].get("trigger")
        coin, size = list(self.books.listings)[given["a"]], D(given["s"]) * (1 if given["b"] else -1)
        order = Order(coin, size, given["c"], given["r"], D(given["p"]), trigger and D(trigger["triggerPx"]))
        self.books.submit(order)
        if order.status == "open":
            return _statuses({"resting": {"oid": order.id}})
        if not order.filled:
            raise Rejection("unmatched")
        return _statuses(
            {"filled": {"totalSz": str(order.filled), "avgPx": str(order.average), "oid": order.id}}
        )

    def cancel(self, request):
        self.books.cancel(self.books.find(client_id=request.params["action"]["cancels"][0]["cloid"]))
        return _statuses("success")

    def look_up(self, request):
        order = self.books.find(request.params["oid"], request.params["oid"])
        shown = {
            "coin": order.coin,
            "side": "B" if order.size > 0 else "A",
            "oid": order.id,
            "cloid": order.client_id,
            "origSz": str(abs(order.size)),
            "sz": str(abs(order.size) - order.filled),
            "timestamp": int(order.at * 1000),
        }
        status = order.status.replace("expired", "canceled")
        if order.trigger and order.status == "filled" and order.id % 2:  # a fired stop may show either way
            status, shown["sz"] = "triggered", shown["origSz"]
        return {"status": "order", "order": {"order": shown, "status": status}}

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
        ]

    def positions(self, _):
        held = [
            {
                "coin": coin,
                "szi": str(self.books.positions[coin]),
                "positionValue": str(abs(self.books.positions[coin]) * listing.price),
                "liquidationPx": listing.liquidation_price and str(listing.liquidation_price),
                "unrealizedPnl": "0",
                "marginUsed": "10",
            }
            for coin, listing in self.books.listings.items()
            if self.books.positions[coin]
        ]
        return {
            "assetPositions": [{"type": "oneWay", "position": each} for each in held],
            "marginSummary": {"accountValue": str(self.books.equity()), "totalMarginUsed": "0"},
        }

    def funding(self, request):
        return [
            {"time": int(at * 1000), "hash": "0x" + "0" * 64, "delta": {"coin": coin, "usdc": str(amount)}}
            for coin, at, amount in self.books.payments
            if at * 1000 >= request.params["startTime"]
        ]


def _statuses(status):
    return {"status": "ok", "response": {"type": "order", "data": {"statuses": [status]}}}
