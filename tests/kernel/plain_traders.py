"""The numbered rules of the simulator, as plainly as they can be written."""

from plain_ledger import CLOSE, Ledger

SIDES = {1: "long", -1: "short"}


class Entering(Ledger):
    def at_open(self, bar, prices, signal):
        if self.trade and signal[f"{SIDES[self.trade.side]}_exit"] == 1:
            self.leave(bar, prices, "signal")
        if self.trade and bar - self.trade.entry_bar + 1 > self.trade.plan["max_bars"]:
            self.leave(bar, prices, "max_bars")
        sides = [side for side, name in SIDES.items() if signal[f"{name}_entry"] == 1]
        if len(sides) != 1 or signal[f"{SIDES[sides[0]]}_exit"] == 1:
            return
        distances = ("stop_loss", "take_profit", "trailing_stop", "size")
        known_ratio = abs(signal["hedge_ratio"]) >= 0
        if not (all(signal[name] > 0 for name in distances) and signal["max_bars"] >= 1 and known_ratio):
            return
        if self.trade and self.trade.side != sides[0]:
            self.leave(bar, prices, "reverse")
        if not self.trade and self.cash > 0:
            self.enter(bar, prices, sides[0], signal)

    def enter(self, bar, prices, side, plan):
        trade = self.begin(bar, side)
        stake = min(plan["size"], 1 if any(leg.binary for leg in self.legs) else 100) * self.cash
        ratio = plan["hedge_ratio"] if len(self.legs) > 1 else 0
        orders = (side, 1), (side if ratio < 0 else -side, abs(ratio))
        trade.fills = [
            self.fill(leg, self.affordable(leg, way, price, stake * weight / (1 + abs(ratio))), price)
            for leg, price, (way, weight) in zip(self.legs, prices, orders, strict=False)
        ]
        values = (leg.value(leg.held, fill) for leg, fill in zip(self.legs, trade.fills, strict=True))
        trade.margin = self.margin(sum(map(abs, values)))
        trade.entry_price = trade.best = trade.fills[0]
        trade.quantity, trade.plan, trade.best_gain, trade.due = abs(self.main.held), plan, 0, None


class Single(Entering):
    def step(self, bar, now, signal):
        self.at_open(bar, [now.open], signal)
        inside, at_close = self.main.due((now.end, CLOSE))
        if self.trade:
            self.within_bar(bar, now, inside, inside + at_close)
        self.pay_funding(self.main.held * (inside + at_close))

    def within_bar(self, bar, now, inside, in_all):
        trade, held = self.trade, self.main.held
        side, plan = trade.side, trade.plan
        stops = {
            "ruin": now.open - (self.equity(now.open) - trade.margin - max(held * in_all, 0)) / held,
            "stop_loss": trade.entry_price - side * plan["stop_loss"],
            "trailing_stop": trade.best - side * plan["trailing_stop"],
        }
        reason = max(stops, key=lambda name: side * stops[name])
        stop, target = stops[reason], trade.entry_price + side * plan["take_profit"]
        worst, best = (now.low, now.high) if side > 0 else (now.high, now.low)
        if side * (now.open - target) >= 0:
            self.leave(bar, [now.open], "take_profit")
        elif side * (now.open - stop) <= 0:
            self.leave(bar, [now.open], reason)
        elif side * (worst - stop) <= 0:
            self.pay_funding(max(held * inside, 0))
            self.leave(
                bar, [stop if reason == "ruin" else self.reached(stop, self.main.price, -held)], reason
            )
        elif side * (best - target) >= 0:
            self.pay_funding(max(held * inside, 0))
            self.leave(bar, [self.reached(target, self.main.price, -held)], "take_profit")
        elif side * (best - trade.best) > 0:
            trade.best = best


class Hedged(Entering):
    def step(self, bar, now, signal):
        hedge = self.legs[1]
        row = hedge.rows.get(now.time)
        if row is not None:
            opens = [now.open, hedge.market.bars.open[row]]
            if self.trade and self.trade.due:
                self.leave(bar, opens, self.trade.due)
            self.at_open(bar, opens, signal)
        elif self.trade and signal[f"{SIDES[self.trade.side]}_exit"] == 1:
            self.trade.due = self.trade.due or "signal"
        self.settle((now.end, CLOSE))
        closes = [leg.price for leg in self.legs]
        if self.trade and now.outcomes != [None, None]:
            self.leave(bar, closes, "resolution", now.outcomes)
        elif self.trade and self.equity() <= self.trade.margin:
            self.leave(bar, closes, "ruin")
        elif self.trade and row is not None:
            self.watch(self.trade)

    def watch(self, trade):
        gains = (leg.held * (leg.price - fill) for leg, fill in zip(self.legs, trade.fills, strict=True))
        gain = sum(gains) / trade.quantity
        stops = {
            "stop_loss": -trade.plan["stop_loss"],
            "trailing_stop": trade.best_gain - trade.plan["trailing_stop"],
        }
        if gain <= max(stops.values()):
            trade.due = max(stops, key=stops.get)
        elif gain >= trade.plan["take_profit"]:
            trade.due = "take_profit"
        trade.best_gain = max(trade.best_gain, gain)


class Quoting(Ledger):
    inventory = 0  # in lots

    def step(self, bar, now, signal):
        inside, at_close = self.main.due((now.end, CLOSE))
        if self.trade and signal[f"{SIDES[self.trade.side]}_exit"] == 1:
            self.leave(bar, [now.open], "signal")
        elif self.trade or self.size_lots(now, signal):
            self.pay_funding(self.main.held * inside)
            for way, price in self.crossed(now, signal):
                if price is not None and (self.trade or self.cash > 0):
                    self.fill_lot(bar, way, price, inside)
                if self.trade:
                    self.test_ruin(bar, now, max(-self.main.held * inside, self.main.held * at_close))
            self.pay_funding(self.main.held * at_close)

    def size_lots(self, now, signal):
        if not (self.cash > 0 and signal["size"] > 0 and signal["lots"] >= 1):
            return False
        self.lots = min(int(signal["lots"]), 1000)
        price, most = (1 + self.slippage, 1) if self.main.binary else (now.last_close, 100)
        self.lot = min(signal["size"], most) * self.cash / (self.lots * price * (1 + self.fee))
        return True

    def crossed(self, now, signal):
        """Each direction in the order that it fills, with its price if it does."""
        bid, ask = (signal[name] - signal["skew"] * self.inventory / self.lots for name in ("bid", "ask"))
        longest, shortest = (
            0 if signal[f"{name}_exit"] == 1 else side * self.lots for side, name in SIDES.items()
        )
        buy = 1, bid if now.low < bid < now.last_close and self.inventory + 1 <= longest else None
        sell = -1, ask if now.last_close < ask < now.high and self.inventory - 1 >= shortest else None
        return [sell, buy] if self.inventory < 0 else [buy, sell]

    def fill_lot(self, bar, way, price, inside):
        if not self.trade:
            self.begin(bar, way).fills = {1: [], -1: []}
        self.pay_funding(max(way * self.lot * inside, 0))
        price = self.reached(price, self.main.price, way * self.lot)
        self.trade.fills[way].append(self.fill(self.main, way * self.lot, price))
        self.inventory += way
        if not self.inventory:
            self.end(bar, None, "quote")

    def test_ruin(self, bar, now, funding):
        held = self.main.held
        worst = now.low if held > 0 else now.high
        entries = self.trade.fills[self.trade.side]
        margin = 0 if self.main.binary else self.margin(abs(held) * sum(entries) / len(entries))
        if (left := self.equity(worst) - funding - margin) <= 0:
            self.pay_funding(funding)
            self.leave(bar, [min(max(worst - left / held, now.low), now.high)], "ruin")

    def end(self, bar, price, reason):
        """`price` is that at which whatever inventory is left was sold."""
        trade = self.trade
        entries, exits = trade.fills[trade.side], trade.fills[-trade.side] + [price] * abs(self.inventory)
        trade.entry_price, trade.quantity = sum(entries) / len(entries), self.lot * len(entries)
        self.inventory = 0
        super().end(bar, sum(exits) / len(exits), reason)
