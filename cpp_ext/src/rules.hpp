// The trading rules, written once as the step for one bar. Backtests and running agents both call it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

namespace forven {

inline constexpr double kNever = std::numeric_limits<double>::infinity();
inline constexpr double kMaxSize = 100;

// Fractions of a fill's value.
struct Costs {
  double fee = 0, slippage = 0;
};

struct Bar {
  double open, high, low;
};

// No entry while that side's exit is true, or while both entries are. Each bit is a bar.
inline std::uint64_t may_enter(std::uint64_t entry, std::uint64_t exit, std::uint64_t opposite_entry) {
  return entry & ~(exit | opposite_entry);
}

// What was true at the previous close.
struct Signal {
  int enter;  // the side that may enter: 1, -1, or 0 for neither
  bool exit;  // of the side now held
};

// How to enter, read at the signal bar. Distances are in price, and kNever when absent.
struct Plan {
  double stop_loss = kNever, take_profit = kNever, trailing_stop = kNever, max_bars = kNever, size = 1;

  // An entry whose stop or size is unknown, or not positive, is no entry: it neither opens nor reverses.
  bool usable() const { return (stop_loss > 0) & (take_profit > 0) & (trailing_stop > 0) & (max_bars >= 1) & (size > 0); }
};

enum class Exit : std::int32_t { kSignal, kReverse, kMaxBars, kStopLoss, kTakeProfit, kTrailingStop, kRuin, kEnd };
inline constexpr std::array kExitNames{"signal",      "reverse",       "max_bars", "stop_loss",
                                       "take_profit", "trailing_stop", "ruin",     "end"};

// Levels are held multiplied by `side`, so that higher is better for longs and shorts alike.
struct Position {
  int side = 0;
  double quantity = 0, entry_price = 0, entry_equity = 0;
  double stop = 0, target = 0, trailing_stop = 0;
  double best = 0;  // so far; kNever when there is no trailing stop to raise
  Exit stop_reason = Exit::kStopLoss;
  std::int64_t entry_bar = 0, last_open = 0;  // the bar at whose open `max_bars` leaves
};

// A Book hears `filled(bar, account, signed quantity, price with slippage, price without)` after every fill,
// then `closed(bar, account, position, price, reason)` if that fill ended a trade.
class Account {
 public:
  explicit Account(Costs costs, double equity = 1) : costs_(costs), cash_(equity) {}

  double cash() const { return cash_; }
  double held() const { return position_.side * position_.quantity; }
  bool flat() const { return position_.side == 0; }
  bool ruined() const { return flat() && !(cash_ > 0); }
  const Position& position() const { return position_; }

  // Between these prices, with no signal and before `last_open`, `step` does nothing.
  struct Quiet {
    double lower, upper;
  };
  Quiet quiet() const {
    const Position& p = position_;
    const double ahead = std::min(p.target, p.best);
    const double one = p.side * p.stop, other = p.side * ahead;
    return {std::min(one, other), std::max(one, other)};
  }

  // `read_plan` is called only when there is an entry to make.
  template <class ReadPlan, class Book>
  void step(std::int64_t at, const Bar& bar, Signal signal, ReadPlan&& read_plan, Book& book) {
    if (!flat() && (signal.exit | (at >= position_.last_open)))
      close(at, bar.open, signal.exit ? Exit::kSignal : Exit::kMaxBars, book);
    if ((signal.enter != 0) & (signal.enter != position_.side)) {
      if (const Plan plan = read_plan(); plan.usable()) {
        if (!flat()) close(at, bar.open, Exit::kReverse, book);
        if (!ruined()) open(at, bar.open, signal.enter, plan, book);
      }
    }
    if (!flat()) watch(at, bar, book);
  }

  template <class Book>
  void close(std::int64_t at, double price, Exit reason, Book& book) {
    const Position was = position_;
    const double paid = price * (1 - was.side * costs_.slippage);
    const double cash = cash_ + was.quantity * paid * (was.side - costs_.fee);
    cash_ = reason != Exit::kRuin && cash > 0 ? cash : 0;
    position_.side = 0;
    book.filled(at, *this, -was.side * was.quantity, paid, price);
    book.closed(at, *this, was, paid, reason);
  }

 private:
  template <class Book>
  void open(std::int64_t at, double price, int side, const Plan& plan, Book& book) {
    const double paid = price * (1 + side * costs_.slippage);
    const double equity_per_unit = paid * (1 + costs_.fee) / std::min(plan.size, kMaxSize);
    const double level = side * paid;
    // Where equity is zero acts as a stop that every position has.
    const double ruin = equity_per_unit - paid * costs_.fee;
    const double nearest = std::min({plan.stop_loss, plan.trailing_stop, ruin});
    position_ = {
        .side = side,
        .quantity = cash_ / equity_per_unit,
        .entry_price = paid,
        .entry_equity = cash_,
        .stop = level - nearest,
        .target = level + plan.take_profit,
        .trailing_stop = plan.trailing_stop,
        .best = plan.trailing_stop < kNever ? level : kNever,
        .stop_reason = nearest == ruin ? Exit::kRuin : nearest == plan.stop_loss ? Exit::kStopLoss : Exit::kTrailingStop,
        .entry_bar = at,
        .last_open = at + std::int64_t(std::min(plan.max_bars, 1e15)),
    };
    cash_ -= position_.quantity * paid * (side + costs_.fee);
    book.filled(at, *this, held(), paid, price);
  }

  template <class Book>
  void watch(std::int64_t at, const Bar& bar, Book& book) {
    Position& p = position_;
    const double first = p.side * bar.open;
    const double worst = std::min(p.side * bar.low, p.side * bar.high);
    const double best = std::max(p.side * bar.low, p.side * bar.high);
    if (worst <= p.stop && first < p.target) {
      close(at, p.side * std::min(first, p.stop), p.stop_reason, book);
    } else if (best >= p.target) {
      close(at, p.side * std::max(first, p.target), Exit::kTakeProfit, book);
    } else if (best > p.best) {
      p.best = best;
      if (const double trailed = p.best - p.trailing_stop; trailed > p.stop) {
        p.stop = trailed;
        p.stop_reason = Exit::kTrailingStop;
      }
    }
  }

  Costs costs_;
  double cash_;
  Position position_;
};

}  // namespace forven
