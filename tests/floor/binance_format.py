"""Binance's REST replies, spot and linear, from an ExchangeBooks, by the rules in its API documentation."""

from decimal import Decimal as D

from exchange_books import Order, Rejection

ERRORS = {
    "step": (-1111, "Precision is over the maximum defined for this asset."),
    "minimum": (-4164, "Order's notional must be no smaller than 10 (unless you choose reduce only)."),
    "passed": (-2021, "Order would immediately trigger."),
    "reduce": (-2022, "ReduceOnly Order is rejected."),
    "funds": (-2010, "Account has insufficient balance for requested action."),
    "unknown": (-2013, "Order does not exist."),
    "finished": (-2011, "Unknown order sent."),
    "expired": (-1021, "Timestamp for this request is outside of the recvWindow."),
    "ahead": (-1021, "Timestamp for this request was 1000ms ahead of the server's time."),
    "cap": (-2027, "Exceeded the maximum allowable position at current leverage."),
    "stops": (-4045, "Reach max stop order limit."),
    "hedged": (-4061, "Order's position side does not match user's setting."),
    "parameters": (-1128, "Combination of optional parameters invalid."),
}
SPOT_ERRORS = ERRORS | {
    "step": (-1013, "Filter failure: LOT_SIZE"),
    "minimum": (-1013, "Filter failure: NOTIONAL"),
    "passed": (-2010, "Stop price would trigger immediately."),
    "stops": (-2010, "Filter failure: MAX_NUM_ALGO_ORDERS"),
}
_ACTIONS = {"POST": "place", "GET": "look_up", "DELETE": "cancel"}
_TOPICS = {
    "exchangeInfo": "markets",
    "leverageBracket": "brackets",
    "myTrades": "trades",
    "userTrades": "trades",
    "positionRisk": "positions",
    "account": "balance",
    "income": "funding",
    "depth": "quote",
    "bookTicker": "quote",
    "time": "clock",
    "openOrders": "resting",
    "openAlgoOrders": "resting",
    "dual": "position_mode",
    "symbolConfig": "margin",
    "commission": "fees",
    "commissionRate": "fees",
}
_FIRED = 500_000  # added to a perpetual stop's id, it gives the id of the order that the stop makes
_DAY = 86_400
_WEEK = 7 * _DAY


class BinanceFormat:
    def __init__(self, books):
        self.books = books

    def topic(self, request):
        return _ACTIONS[request.method] if request.topic in ("order", "algoOrder") else _TOPICS[request.topic]

    def admit(self, request):
        """Every signed request must be under 1 s ahead of the server's clock, and within its window behind."""
        if stamp := request.params.get("timestamp"):
            if int(stamp) >= self.books.time * 1000 + 1000:
                raise Rejection("ahead")
            if self.books.time * 1000 > int(stamp) + int(request.params["recvWindow"]):
                raise Rejection("expired")

    def clock(self, _):
        return {"serverTime": int(self.books.time * 1000)}

    def position_mode(self, _):
        return {"dualSidePosition": self.books.hedged}

    def margin(self, request):
        listing = self.books.listings[_coin(request)]
        kind = "ISOLATED" if listing.isolated else "CROSSED"
        return [{"symbol": request.params["symbol"], "marginType": kind, "leverage": listing.leverage}]

    def fees(self, request):
        rate, symbol = str(self.books.stated_fee_rate), request.params["symbol"]
        if not self.books.spot:
            return {"symbol": symbol, "makerCommissionRate": "0.0002", "takerCommissionRate": rate}
        nothing = dict.fromkeys(("maker", "taker", "buyer", "seller"), "0.00000000")
        return {"symbol": symbol, "standardCommission": nothing | {"taker": rate}, "taxCommission": nothing}

    def resting(self, _):
        key = "orderId" if self.books.spot else "algoId"
        return [{key: stop.id} for coin in self.books.listings for stop in self.books.stops(coin)]

    def rejection(self, topic, word):
        code, message = (SPOT_ERRORS if self.books.spot else ERRORS)[word]
        return 400, {"code": code, "msg": message}

    def markets(self, _):
        return {"symbols": [self._market(coin, listing) for coin, listing in self.books.listings.items()]}

    def brackets(self, _):
        bracket = {"notionalFloor": 0, "maintMarginRatio": 0.005, "cum": 0}
        return [{"symbol": f"{coin}USDT", "brackets": [bracket]} for coin in self.books.listings]

    def quote(self, request):
        if request.topic == "bookTicker":
            return [
                {
                    "symbol": f"{coin}USDT",
                    "bidPrice": str(each.price - D("0.01")),
                    "askPrice": str(each.price + D("0.01")),
                }
                for coin, each in self.books.listings.items()
            ]
        listing = self.books.listings[_coin(request)]
        return {"lastUpdateId": 1, "bids": listing.levels(-1), "asks": listing.levels(1)}

    def place(self, request):
        given = request.params
        if self.books.hedged:
            raise Rejection("hedged")
        trigger = given.get("triggerPrice") or given.get("stopPrice")
        order = Order(
            _coin(request),
            D(given["quantity"]) * (1 if given["side"] == "BUY" else -1),
            given.get("newClientOrderId") or given["clientAlgoId"],
            given.get("reduceOnly") == "true",
            D(given["price"]) if "price" in given else None,
            D(trigger) if trigger else None,
        )
        return self._shown(self.books.submit(order), request)

    def look_up(self, request):
        order = self._find(request)
        age, unfilled = self.books.time - order.at, order.status != "open" and not order.trades
        if not self.books.spot and (age > 90 * _DAY or (unfilled and age > 3 * _DAY)):
            raise Rejection("unknown")
        return self._shown(order, request)

    def cancel(self, request):
        order = self.books.cancel(self._find(request))
        if request.topic == "algoOrder":
            return {"algoId": order.id, "clientAlgoId": order.client_id, "code": "200", "msg": "success"}
        return self._shown(order, request)

    def trades(self, request):
        given = request.params
        start = max(int(given.get("startTime", 0)) / 1000, self.books.time - _WEEK)
        trades = [t for t in self.books.trades if t.order.coin == _coin(request) and t.at >= start]
        trades = [t for t in trades if given.get("orderId") in (None, str(self._order_id(t.order)))]
        limit = min(int(given.get("limit", 500)), 1000)
        if "fromId" in given and "startTime" in given:
            raise Rejection("parameters")
        if "fromId" in given or "startTime" in given:
            end = int(given.get("endTime", 2**62)) / 1000
            trades = [t for t in trades if t.id >= int(given.get("fromId", 0)) and t.at <= end][:limit]
        return [self._trade(t) for t in trades[-limit:]]

    def positions(self, _):
        return [
            {
                "symbol": f"{coin}USDT",
                "positionSide": "BOTH",
                "positionAmt": str(self.books.positions[coin]),
                "entryPrice": "100",
                "markPrice": str(listing.price),
                "unRealizedProfit": "0",
                "liquidationPrice": str(listing.liquidation_price or 0),
                "isolatedMargin": "0",
                "notional": str(self.books.coins(coin) * listing.price),
                "initialMargin": "10",
                "maintMargin": "1",
            }
            for coin, listing in self.books.listings.items()
            if self.books.positions[coin]
        ]

    def balance(self, _):
        if self.books.spot:
            held = {"USDT": self.books.cash, **self.books.positions}
            return {"balances": [{"asset": coin, "free": str(held[coin]), "locked": "0"} for coin in held]}
        return {"assets": [{"asset": "USDT", "marginBalance": str(self.books.equity()), "updateTime": 1}]}

    def funding(self, request):
        given = request.params
        rows = self.books.penalties if given["incomeType"] == "INSURANCE_CLEAR" else self.books.payments
        return [
            {
                "symbol": f"{coin}USDT",
                "income": str(amount),
                "asset": "USDT",
                "time": int(at * 1000),
                "tranId": n,
            }
            for n, (coin, at, amount) in enumerate(rows)
            if given.get("symbol") in (None, f"{coin}USDT") and at * 1000 >= int(given["startTime"])
        ][: min(int(given.get("limit", 100)), 1000)]

    def _find(self, request):
        given, is_algo = request.params, request.topic == "algoOrder"
        id = int(given.get("algoId" if is_algo else "orderId", 0))
        order = self.books.find(id % _FIRED, given.get("clientAlgoId" if is_algo else "origClientOrderId"))
        if is_algo != self._is_algo(order) and id < _FIRED:  # perpetual stops are in a list of their own
            raise Rejection("unknown")
        return order

    def _is_algo(self, order):
        return bool(order.trigger) and not self.books.spot

    def _order_id(self, order):
        return order.id + _FIRED * self._is_algo(order)

    def _shown(self, order, request):
        shown = {"symbol": f"{order.coin}USDT", "side": "BUY" if order.size > 0 else "SELL"}
        if request.topic == "algoOrder":
            status = {"open": "NEW", "canceled": "CANCELED"}.get(order.status, "FINISHED")
            return shown | {
                "algoId": order.id,
                "clientAlgoId": order.client_id,
                "algoStatus": status,
                "positionSide": "BOTH",
                "quantity": str(abs(order.size)),
                "actualOrderId": str(self._order_id(order)) if status == "FINISHED" else "",
            }
        resting = "PARTIALLY_FILLED" if order.filled else "NEW"
        return shown | {
            "orderId": self._order_id(order),
            "clientOrderId": order.client_id,
            "status": resting if order.status == "open" else order.status.upper(),
            "origQty": str(abs(order.size)),
            "executedQty": str(order.filled),
            "cummulativeQuoteQty" if self.books.spot else "cumQuote": str(order.filled * order.average),
            **({} if self.books.spot else {"avgPrice": str(order.average)}),
        }

    def _trade(self, trade):
        side = "BUY" if trade.size > 0 else "SELL"
        return {
            "symbol": f"{trade.order.coin}USDT",
            "id": trade.id,
            "orderId": self._order_id(trade.order),
            "price": str(trade.price),
            "qty": str(abs(trade.size)),
            "commission": str(trade.fee),
            "commissionAsset": trade.order.coin if trade.fee_in_base else "USDT",
            "time": int(trade.at * 1000),
        } | (
            {"isBuyer": side == "BUY", "isMaker": False}
            if self.books.spot
            else {"side": side, "maker": False}
        )

    def _market(self, coin, listing):
        market = {
            "symbol": f"{coin}USDT",
            "status": "TRADING",
            "baseAsset": coin,
            "quoteAsset": "USDT",
            "orderTypes": ["LIMIT", "MARKET", "STOP_LOSS" if self.books.spot else "STOP_MARKET"],
            "filters": [
                {"filterType": "PRICE_FILTER", "tickSize": "0.01"},
                {
                    "filterType": "LOT_SIZE",
                    "stepSize": str(listing.step),
                    "minQty": str(listing.step),
                    "maxQty": "500",
                },
                {"filterType": "MIN_NOTIONAL", "notional": str(listing.min_value)},
            ],
        }
        if listing.max_stops:
            key = "maxNumAlgoOrders" if self.books.spot else "limit"
            market["filters"].append({"filterType": "MAX_NUM_ALGO_ORDERS", key: listing.max_stops})
        contract = {
            "contractType": "PERPETUAL",
            "marginAsset": coin if listing.inverse else "USDT",
            "contractSize": str(listing.contract_size),
        }
        return market if self.books.spot else market | contract


def _coin(request):
    return request.params["symbol"].removesuffix("USDT")
