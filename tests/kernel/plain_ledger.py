"""Cash, shares and funding payments, kept one by one as a broker would keep them."""

import math
from types import SimpleNamespace

OPEN, CLOSE = 1, 0  # of two things booked at one instant, a close comes first


class Leg:
    """One market, and the signed quantity held in it."""

    def __init__(self, market):
        self.market, self.binary = market, market.instrument == "binary"
        self.rows = {int(stamp): row for row, stamp in enumerate(market.bars.timestamp)}
        self.held = self.paid_by_one = 0.0
        self.price = math.nan  # the last close
        self.settlements = sorted(self.priced_settlements(), reverse=True) if market.funding else []

    def priced_settlements(self):
        """Each as (when it is booked, whether it is strictly inside a bar, what one unit pays)."""
        bars, length, row = self.market.bars, self.market.bar_seconds, 0
        for time, rate in zip(self.market.funding.time, self.market.funding.value, strict=True):
            while row < len(bars) and bars.timestamp[row] + length < time:
                row += 1
            if row == len(bars) or time <= bars.timestamp[0]:
                continue
            if time <= bars.timestamp[row]:
                yield (bars.timestamp[row], OPEN), False, rate * bars.open[row]
            else:
                end = bars.timestamp[row] + length
                yield (end, CLOSE), time < end, rate * bars.close[row]

    def due(self, until):
        """Takes the settlements up to then, and nets those inside a bar and the rest."""
        nets = {True: 0.0, False: 0.0}
        while self.settlements and self.settlements[-1][0] <= until:
            _, inside, amount = self.settlements.pop()
            nets[bool(inside)] += amount
            self.paid_by_one += amount
        return nets[True], nets[False]

    def value(self, quantity, price):
        if not quantity:
            return 0.0
        return -quantity * (1 - price) if self.binary and quantity < 0 else quantity * price


class Ledger:
    def __init__(self, costs, legs, at_closes=False):
        self.binary_fee, self.at_closes, self.gained_at_closes = costs.binary_fee_bps / 1e4, at_closes, 0.0
        self.fee, self.slippage = costs.fee_bps / 1e4, costs.slippage_bps / 1e4
        self.legs, self.main = legs, legs[0]
        self.cash, self.trade, self.trades = 1.0, None, []
        self.fees_paid = self.slippage_paid = self.funding_paid = 0.0

    def equity(self, *prices):
        prices = prices or [leg.price for leg in self.legs]
        return self.cash + sum(
            leg.value(leg.held, price) for leg, price in zip(self.legs, prices, strict=True)
        )

    def pay_funding(self, amount):
        self.cash -= amount
        self.funding_paid += amount

    def settle(self, until):
        for leg in self.legs:
            self.pay_funding(leg.held * sum(leg.due(until)))

    def affordable(self, leg, side, price, stake):
        cost = (
            (1 - price) * (1 + self.slippage)
            if leg.binary and side < 0
            else price * (1 + side * self.slippage)
        )
        return side * stake / (cost + self.fee_on(leg, cost))

    def fee_on(self, leg, price):
        return self.fee * price + leg.binary * self.binary_fee * price * max(1 - price, 0)

    def reached(self, level, close, bought):
        """The price for a level that is reached inside a bar."""
        if self.at_closes:
            self.gained_at_closes += bought * (level - close) / self.trade.entry_equity
        return close if self.at_closes else level

    def margin(self, value):
        """For a position that was worth this when it was entered."""
        equity = self.trade.entry_equity
        return max(0, min(0.025 * value, equity / 2, value - equity))

    def fill(self, leg, quantity, price, free=False):
        """Gives the price with slippage, which in a binary market is that of a yes share."""
        slippage = 0 if free else self.slippage
        no_shares = leg.binary and (leg.held or quantity) < 0
        bought, quoted = (-quantity, 1 - price) if no_shares else (quantity, price)
        paid = quoted * (1 + math.copysign(slippage, bought))
        fee = 0 if free else abs(bought) * self.fee_on(leg, paid)
        self.cash -= bought * paid + fee
        self.fees_paid += fee
        self.slippage_paid += abs(bought * (paid - quoted))
        leg.held += quantity
        return price - (paid - quoted) if no_shares else paid

    def begin(self, bar, side):
        self.trade = SimpleNamespace(side=side, entry_bar=bar, entry_equity=self.cash)
        return self.trade

    def end(self, bar, price, reason):
        trade, self.trade = self.trade, None
        if reason == "ruin" or self.cash < 0:
            self.cash = 0.0
        for leg in self.legs:
            leg.held = 0.0
        trade.exit_bar, trade.exit_price, trade.exit_reason = bar, price, reason
        trade.net_return = self.cash / trade.entry_equity - 1
        self.trades.append(trade)

    def leave(self, bar, prices, reason, outcomes=(None, None)):
        fills = [
            self.fill(leg, -leg.held, price if outcome is None else outcome, free=outcome is not None)
            for leg, price, outcome in zip(self.legs, prices, outcomes, strict=False)
        ]
        self.end(bar, fills[0], reason)
