// The step for one bar of a strategy that rests quotes: rules 23 to 28 of docs/simulator.md.
#pragma once

#include "fills.hpp"

namespace forven {

inline constexpr double kMaxLots = 1'000;

// What was known at the previous close. A quote that is left out is NaN.
struct QuotePlan {
  double close, bid, ask, skew, lots, size;
  bool long_exit, short_exit;
};

// Resting for one bar; NaN when left out or filled.
struct Quotes {
  double bid = std::numeric_limits<double>::quiet_NaN(), ask = bid;

  void fields(auto&& field) { field("bid", bid), field("ask", ask); }
};

class QuotingAccount {
 public:
  QuotingAccount(Costs costs, bool binary) : costs_(costs.in_market(binary)), binary_(binary) {}

  LevelFills level_fills;

  double lot() const { return lot_; }
  double held() const { return inventory_ * lot_; }
  bool flat() const { return inventory_ == 0; }
  bool ruined() const { return flat() && !(cash_ > 0); }
  void set_costs(Costs costs) { costs_ = costs.in_market(binary_); }
  void fields(auto&& field) {
    field("cash", cash_), field("lot", lot_), field("inventory", inventory_), field("lots", lots_), field("trip", trip_);
  }

  template <class Book>
  void step(std::int64_t at, const Bar& bar, const Funding& funding, const QuotePlan& plan, Book& book) {
    Quotes quotes = act(at, [&](int) { return bar.open; }, funding, plan, book);
    watch(at, bar, funding, quotes, book);
  }

  // `price` is given the direction of the fill.
  template <class Price, class Book>
  Quotes act(std::int64_t at, Price&& price, const Funding& funding, const QuotePlan& plan, Book& book) {
    Quotes quotes;
    if (flat()) {
      if (ruined() || !(plan.size > 0 && plan.lots >= 1)) return quotes;
      lots_ = int(std::min(plan.lots, kMaxLots));
      const double dearest = binary_ ? 1 + costs_.slippage : plan.close;
      lot_ = capped(plan.size, binary_) * cash_ / (lots_ * dearest * (1 + costs_.fee));
    } else if (inventory_ > 0 ? plan.long_exit : plan.short_exit) {
      trade(at, -inventory_, fill(-side(), price(-side()), funding.open), Exit::kSignal, book);
      return quotes;
    }

    const double shift = plan.skew * inventory_ / lots_, bid = plan.bid - shift, ask = plan.ask - shift;
    if ((bid < plan.close) & (inventory_ < (plan.long_exit ? 0 : lots_))) quotes.bid = bid;
    if ((ask > plan.close) & (-inventory_ < (plan.short_exit ? 0 : lots_))) quotes.ask = ask;
    return quotes;
  }

  template <class Book>
  void watch(std::int64_t at, const Bar& bar, const Funding& funding, Quotes& quotes, Book& book) {
    const int adding = inventory_ < 0 ? -1 : 1;
    for (const int direction : {adding, -adding}) {
      if (double& price = direction > 0 ? quotes.bid : quotes.ask; bar.trades_through(direction, price)) {
        const double filled = level_fills.price(at, price, direction * lot_ / (flat() ? cash_ : trip_.entry_equity));
        trade(at, direction, fill(direction, filled, funding.within(direction)), Exit::kQuote, book);
        price = Quotes{}.bid;
      }
      if (!flat()) test_ruin(at, bar, funding, book);
      if (ruined()) return;
    }
  }

  template <class Book>
  void finish(std::int64_t at, const Closing& last, Book& book) {
    if (flat()) return;
    trade(at, -inventory_, last.fill(costs_, -side(), binary_ && inventory_ < 0), last.resolves() ? Exit::kResolution : Exit::kEnd, book);
  }

 private:
  int side() const { return inventory_ < 0 ? -1 : 1; }
  Fill fill(int direction, double price, double funding) const {
    return costs_.fill(direction, price, binary_ && (flat() ? direction : inventory_) < 0, funding);
  }

  // `reason` is the trade's, should this end it. Until then, its prices are sums weighted by quantity.
  template <class Book>
  void trade(std::int64_t at, int lots, const Fill& fill, Exit reason, Book& book) {
    if (flat()) trip_ = {lots, at, at, 0, 0, 0, cash_, 0, 0, reason};
    const double quantity = std::abs(lots) * lot_;
    const bool adds = lots * trip_.side > 0;
    (adds ? trip_.entry_price : trip_.exit_price) += quantity * fill.price;
    trip_.quantity += adds * quantity;
    trip_.turnover += quantity * fill.value;
    inventory_ += lots;
    cash_ += quantity * fill.cash;
    if (flat()) cash_ = remaining(cash_, reason);
    book.charged(lots * lot_, fill);
    book.moved(at, lots * lot_, cash_, held());
    if (flat())
      book.closed({trip_.side, trip_.entry_bar, at, trip_.entry_price / trip_.quantity, trip_.exit_price / trip_.quantity,
                   trip_.quantity, trip_.entry_equity, cash_, trip_.turnover, reason});
  }

  template <class Book>
  void test_ruin(std::int64_t at, const Bar& bar, const Funding& funding, Book& book) {
    const double paid = side() * funding.worst(side());
    const double value = binary_ ? 0 : std::abs(held()) * trip_.entry_price / trip_.quantity;
    const double spare = cash_ - maintenance_margin(value, trip_.entry_equity);
    if (spare + held() * ((inventory_ > 0 ? bar.low : bar.high) - paid) > 0) return;
    const double price = std::clamp(paid - spare / held(), bar.low, bar.high);
    trade(at, -inventory_, fill(-side(), price, paid), Exit::kRuin, book);
  }

  Costs costs_;
  bool binary_;
  double cash_ = 1, lot_ = 0;
  int inventory_ = 0, lots_ = 1;
  RoundTrip trip_{};
};

}  // namespace forven
