// One strategy, run bar by bar by the accounts that backtests use.
#pragma once

#include <variant>

#include "leg.hpp"
#include "mirror.hpp"
#include "quotes.hpp"
#include "stream.hpp"

namespace forven {

// Consecutive bars. `inputs` has a row for each, in the order of the stream's keys.
struct Stretch {
  std::span<const std::int64_t> stamps;
  std::span<const double> high, low, inputs;
  Leg main;
  std::optional<Leg> hedge;
};

struct Mark {
  double time, equity, net_return, pnl, exposure;
};

// Prices, each NaN when there is none, and the size of a resting quote.
struct Levels {
  double stop, target, bid, ask, lot;
};

class Trader {
 public:
  Trader(std::string_view program, std::span<const double> keys, Engine engine, bool funded, double bar_seconds);

  // Feeds the indicators and trades nothing. After a restart, these are the bars already traded.
  void warm(const Stretch& bars);
  // Trades the bars from `first` on. Those before it show only whether the market has since resolved.
  std::vector<Mark> advance(const Stretch& bars, std::size_t first, double scale);
  void act(double time, Touchline main, std::optional<Touchline> hedge, double scale);
  void touch(double time, Touchline main);
  // At the quotes given, or else at the marks.
  void flatten(double time, std::optional<Touchline> main, std::optional<Touchline> hedge);
  void resume();

  Levels levels() const;
  bool finished() const;
  Mirror& mirror() { return mirror_; }

  void fields(auto&& field) {
    field("bars", bars_), field("acted", acted_), field("resolved", resolved_), field("quotes", quotes_);
    field("marked_growth", marked_growth_), field("marked_pnl", marked_pnl_), field("books", mirror_);
    std::visit([&](auto& account) { field("model", account); }, account_);
  }

 private:
  using Accounts = std::variant<Account<Kind::kPlain>, Account<Kind::kFunded>, Account<Kind::kBinary>, HedgedAccount, QuotingAccount>;

  Engine& engine() { return mirror_.engine; }
  Accounts open_account(bool funded) const;
  void validate(const Stretch& bars) const;
  void begin(double time, double scale);
  bool is(Slot slot) const { return stream_.slot(slot, 0) > 0; }
  double number(Slot slot, double absent) const { return stream_.has(slot) ? finite_only(stream_.slot(slot)) : absent; }
  Signal signal(int side) const;
  Plan plan() const;
  HedgedPlan hedged_plan() const { return {plan(), number(kHedgeRatio, 1)}; }
  QuotePlan quote_plan() const;
  Funding funding(const Leg& leg, int which, std::size_t at) const;
  LegBars leg_bars(const Stretch& bars, std::size_t at) const;
  void step(const Bar& bar, const Funding& funding, const LegBars& legs);
  void close_model(const std::array<Closing, 2>& last, const char* reason);
  void close_all(const std::array<Closing, 2>& last, Costs costs, const char* reason);
  void set_costs(Costs costs);
  Mark mark();
  Engine::OnFill by_hand();

  Stream stream_;
  Mirror mirror_;
  Accounts account_;
  double bar_seconds_;
  std::int64_t bars_ = 0;
  bool acted_ = false;  // on the open of the bar now forming
  bool resolved_ = false;
  Quotes quotes_;
  double close_ = 0, marked_growth_ = 1, marked_pnl_ = 0;
  std::array<double, 2> funding_shift_{};
};

}  // namespace forven
