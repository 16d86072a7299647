// The trading rules, written once as the step for one bar. Backtests and running agents both call it.
#pragma once

#include "fills.hpp"

namespace forven {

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
  // The bar at whose open `max_bars` leaves.
  std::int64_t last_open(std::int64_t entry_bar) const { return entry_bar + std::int64_t(std::min(max_bars, 1e15)); }

  void fields(auto&& field) {
    field("stop_loss", stop_loss), field("take_profit", take_profit), field("trailing_stop", trailing_stop);
    field("max_bars", max_bars), field("size", size);
  }
};

// Rules 1, 2 and 6. `read_plan` is called only when there is an entry to make.
template <class Trader, class ReadPlan, class Leave, class Enter>
void act_at_open(const Trader& trader, std::int64_t at, Signal signal, ReadPlan&& read_plan, Leave&& leave, Enter&& enter) {
  if (!trader.flat() && (signal.exit | (at >= trader.position().last_open))) leave(signal.exit ? Exit::kSignal : Exit::kMaxBars);
  if ((signal.enter != 0) & (signal.enter != trader.position().side)) {
    if (const auto plan = read_plan(); plan.usable()) {
      if (!trader.flat()) leave(Exit::kReverse);
      if (!trader.ruined()) enter(plan);
    }
  }
}

// Levels are held multiplied by `side`, so that higher is better for longs and shorts alike.
struct Position {
  int side = 0;
  double quantity = 0, entry_price = 0, entry_equity = 0;
  double stop = 0, target = 0, trailing_stop = 0;
  double best = 0;  // so far; kNever when there is no trailing stop to raise
  double ruin = 0;  // where it is liquidated, less the funding total; without funding, it is part of `stop`
  Exit stop_reason = Exit::kStopLoss;
  std::int64_t entry_bar = 0, last_open = 0;

  void fields(auto&& field) {
    field("side", side), field("quantity", quantity), field("entry_price", entry_price), field("entry_equity", entry_equity);
    field("stop", stop), field("target", target), field("trailing_stop", trailing_stop), field("best", best), field("ruin", ruin);
    field("stop_reason", stop_reason), field("entry_bar", entry_bar), field("last_open", last_open);
  }
};

// Between these prices, with no signal and before `last_open`, a step does nothing.
struct Quiet {
  double lower, upper;
};

// Known when compiling, so that a plain market pays nothing for the others' rules.
enum class Kind { kPlain, kFunded, kBinary };

// Without `levels`, no plan may have a stop, a target or a trailing stop, and the step spends nothing on them.
template <Kind kind, bool levels = true>
class Account {
 public:
  explicit Account(Costs costs) : costs_(costs) {}

  LevelFills level_fills;

  double cash() const { return cash_; }
  double held() const { return position_.side * position_.quantity; }
  bool flat() const { return position_.side == 0; }
  bool ruined() const { return flat() && !(cash_ > 0); }
  const Position& position() const { return position_; }
  double stop(double worst_funding) const { return kFunded ? std::max(position_.stop, position_.ruin + worst_funding) : position_.stop; }
  void set_costs(Costs costs) { costs_ = costs; }
  void fields(auto&& field) { field("cash", cash_), field("position", position_); }

  // For bars whose `Funding::worst` is at most `worst_funding`.
  Quiet quiet(double worst_funding) const {
    const Position& p = position_;
    const double one = p.side * stop(worst_funding), other = p.side * (levels ? std::min(p.target, p.best) : kNever);
    // Not sorted: where funding could carry the stop past the target, no bar is quiet.
    return p.side > 0 ? Quiet{one, other} : Quiet{other, one};
  }

  template <class ReadPlan, class Book>
  void step(std::int64_t at, const Bar& bar, const Funding& funding, Signal signal, ReadPlan&& read_plan, Book& book) {
    act(at, [&](int) { return bar.open; }, funding, signal, read_plan, book);
    if (!flat()) watch(at, bar, funding, book);
  }

  // `price` is given the direction of the fill.
  template <class Price, class ReadPlan, class Book>
  void act(std::int64_t at, Price&& price, const Funding& funding, Signal signal, ReadPlan&& read_plan, Book& book) {
    act_at_open(
        *this, at, signal, read_plan, [&](Exit reason) { close(at, exit_fill(price(-position_.side), funding.open), reason, book); },
        [&](const Plan& plan) { open(at, price(signal.enter), funding.open, signal.enter, plan, book); });
  }

  // Rules 4, 5 and 8, for an open position.
  template <class Book>
  void watch(std::int64_t at, const Bar& bar, const Funding& funding, Book& book) {
    Position& p = position_;
    const double first = p.side * bar.open;
    const double worst = std::min(p.side * bar.low, p.side * bar.high);
    const double best = std::max(p.side * bar.low, p.side * bar.high);
    const auto leave = [&](double level, Exit reason) {
      const bool at_level = !levels || level == first || reason == Exit::kRuin;
      const double price = at_level ? p.side * level : level_fills.price(at, p.side * level, -held() / p.entry_equity);
      close(at, exit_fill(price, !kFunded ? 0 : level == first ? funding.open : funding.within(-p.side)), reason, book);
    };
    if (const double floor = stop(funding.worst(p.side)); worst <= floor && (!levels || first < p.target)) {
      leave(std::min(first, floor), kFunded && floor > p.stop ? Exit::kRuin : p.stop_reason);
    } else if (levels && best >= p.target) {
      leave(std::max(first, p.target), Exit::kTakeProfit);
    } else if (levels && best > p.best) {
      p.best = best;
      if (const double trailed = p.best - p.trailing_stop; trailed > p.stop) {
        p.stop = trailed;
        p.stop_reason = Exit::kTrailingStop;
      }
    }
  }

  template <class Book>
  void finish(std::int64_t at, const Closing& last, Book& book) {
    if (flat()) return;
    const Fill fill = last.fill(costs(), -position_.side, no_shares(position_.side));
    close(at, fill, last.resolves() ? Exit::kResolution : Exit::kEnd, book);
  }

 private:
  static constexpr bool kFunded = kind == Kind::kFunded, kBinary = kind == Kind::kBinary;

  static bool no_shares(int side) { return kBinary && side < 0; }
  Costs costs() const { return costs_.in_market(kBinary); }
  Fill exit_fill(double price, double funding) const { return costs().fill(-position_.side, price, no_shares(position_.side), funding); }

  template <class Book>
  void open(std::int64_t at, double price, double funding, int side, const Plan& plan, Book& book) {
    const Fill fill = costs().fill(side, price, no_shares(side), funding);
    const double equity_per_unit = (kBinary ? fill.value + fill.fee : fill.value * (1 + costs_.fee)) / capped(plan.size, kBinary);
    const double level = side * fill.price;
    // The liquidation price acts as a stop that every position has.
    const double ruin = equity_per_unit - fill.fee - (plan.size > 1 ? maintenance_margin(fill.value, equity_per_unit) : 0);
    const double floor = kFunded ? kNever : ruin;
    const double nearest = levels ? std::min({plan.stop_loss, plan.trailing_stop, floor}) : floor;
    position_ = {
        .side = side,
        .quantity = cash_ / equity_per_unit,
        .entry_price = fill.price,
        .entry_equity = cash_,
        .stop = level - nearest,
        .target = level + plan.take_profit,
        .trailing_stop = plan.trailing_stop,
        .best = plan.trailing_stop < kNever ? level : kNever,
        .ruin = kFunded ? level - ruin - side * funding : 0,
        .stop_reason = !kFunded && (!levels || nearest == ruin) ? Exit::kRuin : nearest == plan.stop_loss ? Exit::kStopLoss : Exit::kTrailingStop,
        .entry_bar = at,
        .last_open = plan.last_open(at),
    };
    cash_ += position_.quantity * fill.cash;
    book.charged(held(), fill);
    book.moved(at, held(), cash_, held());
  }

  template <class Book>
  void close(std::int64_t at, const Fill& fill, Exit reason, Book& book) {
    const Position& was = position_;
    const int side = was.side;
    const double entry_value = no_shares(side) ? 1 - was.entry_price : was.entry_price;
    cash_ = remaining(cash_ + was.quantity * fill.cash, reason);
    position_.side = 0;
    book.charged(-side * was.quantity, fill);
    book.moved(at, -side * was.quantity, cash_, 0);
    book.closed({side, was.entry_bar, at, was.entry_price, fill.price, was.quantity, was.entry_equity, cash_,
                 was.quantity * (entry_value + fill.value), reason, was.stop_reason == Exit::kRuin ? kNever : side * was.stop, side * was.target});
  }

  Costs costs_;
  double cash_ = 1;
  Position position_;
};

}  // namespace forven
