"""The trading rules and the score, as plainly as they can be written, to hold the kernel against."""

import math
import statistics
from itertools import groupby
from types import SimpleNamespace

SIDES = {1: "long", -1: "short"}
ABSENT = {
    **dict.fromkeys(["long_entry", "long_exit", "short_entry", "short_exit"], 0),
    **dict.fromkeys(["stop_loss", "take_profit", "trailing_stop", "max_bars"], math.inf),
    "size": 1,
}


class Account:
    def __init__(self, costs):
        self.fee, self.slippage = costs.fee_bps / 1e4, costs.slippage_bps / 1e4
        self.balance = 1.0  # equity, leaving out the open trade's gain
        self.trade = None
        self.trades = []
        self.fees_paid = self.slippage_paid = 0.0

    def equity(self, price):
        trade = self.trade
        return self.balance + (trade.side * trade.quantity * (price - trade.entry_price) if trade else 0)

    def enter(self, bar, price, side, plan):
        fill = price * (1 + side * self.slippage)
        quantity = min(plan["size"], 100) * self.balance / (fill * (1 + self.fee))
        self.trade = SimpleNamespace(
            side=side, entry_bar=bar, entry_price=fill, quantity=quantity, plan=plan, best=fill
        )
        self.trade.entry_equity = self.balance
        self.pay(price, fill)

    def leave(self, bar, price, reason):
        trade = self.trade
        fill = price * (1 - trade.side * self.slippage)
        self.balance = self.equity(fill)
        self.pay(price, fill)
        if reason == "ruin" or self.balance < 0:
            self.balance = 0.0
        trade.exit_bar, trade.exit_price, trade.exit_reason = bar, fill, reason
        trade.net_return = self.balance / trade.entry_equity - 1
        self.trades.append(trade)
        self.trade = None

    def pay(self, price, fill):
        fee = self.trade.quantity * fill * self.fee
        self.balance -= fee
        self.fees_paid += fee
        self.slippage_paid += self.trade.quantity * abs(fill - price)

    def at_open(self, bar, price, signal):
        if self.trade and signal[f"{SIDES[self.trade.side]}_exit"] == 1:
            self.leave(bar, price, "signal")
        if self.trade and bar - self.trade.entry_bar + 1 > self.trade.plan["max_bars"]:
            self.leave(bar, price, "max_bars")
        sides = [side for side, name in SIDES.items() if signal[f"{name}_entry"] == 1]
        if len(sides) != 1 or signal[f"{SIDES[sides[0]]}_exit"] == 1:
            return
        distances = ("stop_loss", "take_profit", "trailing_stop", "size")
        if not (all(signal[name] > 0 for name in distances) and signal["max_bars"] >= 1):
            return
        if self.trade and self.trade.side != sides[0]:
            self.leave(bar, price, "reverse")
        if not self.trade and self.balance > 0:
            self.enter(bar, price, sides[0], signal)

    def within_bar(self, bar, open_, high, low):
        trade = self.trade
        side, plan = trade.side, trade.plan
        stops = {
            "ruin": trade.entry_price - side * self.balance / trade.quantity,
            "stop_loss": trade.entry_price - side * plan["stop_loss"],
            "trailing_stop": trade.best - side * plan["trailing_stop"],
        }
        reason = max(stops, key=lambda name: side * stops[name])
        stop, target = stops[reason], trade.entry_price + side * plan["take_profit"]
        worst, best = (low, high) if side > 0 else (high, low)
        if side * (open_ - stop) <= 0:
            self.leave(bar, open_, reason)
        elif side * (open_ - target) >= 0:
            self.leave(bar, open_, "take_profit")
        elif side * (worst - stop) <= 0:
            self.leave(bar, stop, reason)
        elif side * (best - target) >= 0:
            self.leave(bar, target, "take_profit")
        elif side * (best - trade.best) > 0:
            trade.best = best


def simulate(market, costs, slots, start, stop):
    """`slots` maps each slot that the strategy sets to its value on every bar."""
    bars, account = market.bars, Account(costs)
    equity, held = {}, {}
    for bar in range(start, stop):
        if bar > 0:
            signal = ABSENT | {name: values[bar - 1] for name, values in slots.items()}
            account.at_open(bar, bars.open[bar], signal)
        if account.trade:
            account.within_bar(bar, bars.open[bar], bars.high[bar], bars.low[bar])
        if account.trade and bar == stop - 1:
            account.leave(bar, bars.close[bar], "end")
        equity[bar] = account.equity(bars.close[bar])
        held[bar] = account.trade.side * account.trade.quantity if account.trade else 0.0

    result = SimpleNamespace(days=[], daily_returns=[], skill_returns=[], market_returns=[])
    daily_equity, exposures, price = [1.0], [], bars.open[start]
    for day, whole_day in groupby(range(len(bars)), lambda bar: bars.timestamp[bar] // 86_400):
        whole_day = list(whole_day)
        if not (traded := [bar for bar in whole_day if bar in equity]):
            continue
        marked, close = equity[traded[-1]], bars.close[traded[-1]]
        result.days.append(day * 86_400)
        result.daily_returns.append(marked / daily_equity[-1] - 1 if daily_equity[-1] else 0.0)
        result.market_returns.append(close / price - 1)
        usual_exposure = statistics.fmean(exposures[-90:] or [0])
        result.skill_returns.append(result.daily_returns[-1] - result.market_returns[-1] * usual_exposure)
        mean_held = sum(held[bar] for bar in traded) / len(whole_day)
        exposures.append(mean_held * close / marked if marked else 0.0)
        daily_equity.append(marked)
        price = close

    result.account, result.equity = account, list(equity.values())
    result.total_return = result.equity[-1] - 1
    result.sharpe = sharpe(result.daily_returns, market.days_per_year)
    result.skill_sharpe = sharpe(result.skill_returns, market.days_per_year)
    result.max_drawdown, result.daily_drawdown = drawdown(result.equity), drawdown(daily_equity)
    return result


def sharpe(returns, days_per_year):
    deviation = statistics.stdev(map(float, returns)) if len(returns) > 1 else 0
    return statistics.fmean(returns) / deviation * math.sqrt(days_per_year) if deviation else 0.0


def drawdown(equity):
    peak, deepest = 1.0, 0.0
    for value in equity:
        peak = max(peak, value)
        deepest = max(deepest, 1 - value / peak)
    return deepest
