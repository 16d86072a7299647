// The step for one bar of a strategy with a hedge: rules 18 to 21 of docs/simulator.md.
#pragma once

#include <optional>
#include <utility>

#include "rules.hpp"

namespace forven {

struct HedgedPlan : Plan {
  double ratio = 1;
  bool usable() const { return Plan::usable() && std::isfinite(ratio); }
};

// `open` is NaN where the market has no bar, and `closing` is then its last.
struct LegBar {
  double open, funding_at_open;
  Closing closing;
};
using LegBars = std::array<LegBar, 2>;  // the main leg, then the hedge

class HedgedAccount {
 public:
  struct Pair {
    int side = 0;
    std::array<double, 2> held{}, entry_price{};
    double entry_equity = 0, turnover = 0;  // while it is open, both legs' value at entry
    double best = 0;  // gain so far, per unit of the main leg
    Plan plan;
    std::int64_t entry_bar = 0, last_open = 0;
    std::optional<Exit> due;  // at the next open that both markets have

    void fields(auto&& field) {
      field("side", side), field("held", held), field("entry_price", entry_price), field("entry_equity", entry_equity);
      field("turnover", turnover), field("best", best), field("plan", plan), field("entry_bar", entry_bar);
      field("last_open", last_open), field("due", due);
    }
  };

  HedgedAccount(Costs costs, std::array<bool, 2> binary) : costs_(costs), binary_(binary) {}

  bool flat() const { return pair_.side == 0; }
  bool ruined() const { return flat() && !(cash_ > 0); }
  const Pair& position() const { return pair_; }
  void set_costs(Costs costs) { costs_ = costs; }
  void fields(auto&& field) { field("cash", cash_), field("pair", pair_); }

  template <class ReadPlan, class Book>
  void step(std::int64_t at, const LegBars& bars, Signal signal, ReadPlan&& read_plan, Book& book) {
    if (!std::isnan(bars[1].open)) {
      const auto price = [&](int leg, int) { return bars[leg].open; };
      act(at, price, {bars[0].funding_at_open, bars[1].funding_at_open}, signal, read_plan, book);
    } else if (!flat() && signal.exit && !pair_.due) {
      pair_.due = Exit::kSignal;
    }
    watch(at, bars, book);
  }

  // `price` is given the leg and the direction of the fill.
  template <class Price, class ReadPlan, class Book>
  void act(std::int64_t at, Price&& price, std::array<double, 2> funding, Signal signal, ReadPlan&& read_plan, Book& book) {
    const auto fill_leg = [&](int leg, int direction, bool no_shares) {
      return costs_.in_market(binary_[leg]).fill(direction, price(leg, direction), no_shares, funding[leg]);
    };
    const auto leave = [&](Exit reason) { close(at, reason, book, fill_leg); };
    if (pair_.due) leave(*pair_.due);
    act_at_open(*this, at, signal, read_plan, leave, [&](const HedgedPlan& plan) { open(at, signal.enter, plan, book, fill_leg); });
  }

  template <class Book>
  void watch(std::int64_t at, const LegBars& bars, Book& book) {
    if (flat()) return;
    if (bars[0].closing.resolves() || bars[1].closing.resolves()) return finish(at, bars, book, Exit::kResolution);
    if (!solvent(bars[0].closing.worth(), bars[1].closing.worth())) return finish(at, bars, book, Exit::kRuin);
    mark(at, bars[1].closing.worth(), book);
    test_levels(bars);
  }

  // To the book, which knows one market, the hedge is part of the cash.
  template <class Book>
  void mark(std::int64_t at, double hedge_worth, Book& book) const {
    book.moved(at, 0, cash_with_hedge(hedge_worth), pair_.held[0]);
  }

  bool solvent(double main_worth, double hedge_worth) const {
    return cash_with_hedge(hedge_worth) + pair_.held[0] * main_worth > maintenance_margin(pair_.turnover, pair_.entry_equity);
  }

  void test_levels(const LegBars& bars) {
    if (std::isnan(bars[1].open)) return;
    Pair& p = pair_;
    if (std::min({p.plan.stop_loss, p.plan.take_profit, p.plan.trailing_stop}) == kNever) return;
    const auto gain_of = [&](int leg) { return p.held[leg] * (bars[leg].closing.price - p.entry_price[leg]); };
    const double gain = (gain_of(0) + gain_of(1)) / std::abs(p.held[0]);
    const double fixed = -p.plan.stop_loss, trailed = p.best - p.plan.trailing_stop;
    if (gain <= std::max(fixed, trailed)) p.due = trailed > fixed ? Exit::kTrailingStop : Exit::kStopLoss;
    else if (gain >= p.plan.take_profit) p.due = Exit::kTakeProfit;
    p.best = std::max(p.best, gain);
  }

  template <class Book>
  void finish(std::int64_t at, const LegBars& bars, Book& book, Exit reason = Exit::kEnd) {
    if (flat()) return;
    close(at, reason, book, [&](int leg, int direction, bool no_shares) { return bars[leg].closing.fill(costs_.in_market(binary_[leg]), direction, no_shares); });
  }

 private:
  template <class Book, class FillLeg>
  void open(std::int64_t at, int side, const HedgedPlan& plan, Book& book, FillLeg&& fill_leg) {
    pair_ = {};
    pair_.side = side;
    pair_.entry_equity = cash_;
    pair_.plan = plan;
    pair_.entry_bar = at;
    pair_.last_open = plan.last_open(at);
    const double stake = capped(plan.size, binary_[0] || binary_[1]) * cash_, ratio = std::abs(plan.ratio);
    const std::array shares{1 / (1 + ratio), ratio / (1 + ratio)};
    const std::array directions{side, plan.ratio < 0 ? side : -side};
    for (int leg : {0, 1}) {
      const int direction = directions[leg];
      const Fill fill = fill_leg(leg, direction, binary_[leg] && direction < 0);
      const double quantity = stake * shares[leg] / (fill.value + fill.fee);
      pair_.held[leg] = direction * quantity;
      pair_.entry_price[leg] = fill.price;
      pair_.turnover += quantity * fill.value;
      cash_ += quantity * fill.cash;
      book.charged(pair_.held[leg], fill);
    }
    book.moved(at, pair_.held[0], cash_, pair_.held[0]);
  }

  template <class Book, class FillLeg>
  void close(std::int64_t at, Exit reason, Book& book, FillLeg&& fill_leg) {
    Pair was = std::exchange(pair_, {});
    std::array<Fill, 2> fills;
    for (int leg : {0, 1}) {
      const bool is_short = was.held[leg] < 0;
      fills[leg] = fill_leg(leg, is_short ? 1 : -1, binary_[leg] && is_short);
      cash_ += std::abs(was.held[leg]) * fills[leg].cash;
      was.turnover += std::abs(was.held[leg]) * fills[leg].value;
      book.charged(-was.held[leg], fills[leg]);
    }
    cash_ = remaining(cash_, reason);
    book.moved(at, -was.held[0], cash_, 0);
    book.closed({was.side, was.entry_bar, at, was.entry_price[0], fills[0].price, std::abs(was.held[0]), was.entry_equity, cash_,
                 was.turnover, reason, kNever, kNever, was.held[1]});
  }

  double cash_with_hedge(double worth) const { return cash_ + pair_.held[1] * worth; }

  Costs costs_;
  std::array<bool, 2> binary_;
  double cash_ = 1;
  Pair pair_;
};

}  // namespace forven
