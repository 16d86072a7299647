// What one fill costs, and what every kind of account reports. Numbers are those of the rules in docs/simulator.md.
//
// An account's equity is `cash + held * (price - funding)`, where `funding` is the running total that one unit held
// long has paid. So funding needs no step of its own, and a binary market's no share is a yes share held short.
//
// Accounts report to a Book:
//   charged(quantity, fill)           for every fill, of any leg; the quantity is signed
//   moved(bar, quantity, cash, held)  when the main leg or the cash has changed
//   closed(round_trip)                when a trade has ended
//
// A step is `act`, at the open, and then `watch`, over the bar. A running agent may call the two apart.
// `fields` names what a restart must keep. Stored states use those names, so they do not change.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

namespace forven {

inline constexpr double kNever = std::numeric_limits<double>::infinity();
inline constexpr double kMaxSize = 100;
inline constexpr double kMaintenanceRate = 0.025;

// Rules 3 and 15.
inline double capped(double size, bool binary) { return std::min(size, binary ? 1 : kMaxSize); }

// Rule 8: the equity at which a position worth `value` at entry is liquidated. Without borrowing it is 0.
inline double maintenance_margin(double value, double equity) {
  return std::max(0.0, std::min({kMaintenanceRate * value, equity / 2, value - equity}));
}

struct Bar {
  double open, high, low;

  // Rule 25, for a resting buy (1) or sale (-1).
  bool trades_through(int direction, double price) const { return direction > 0 ? low < price : high > price; }
};

// Running totals at a bar's open and close, and the net of the settlements strictly between.
struct Funding {
  double open = 0, inside = 0, close = 0;

  // Rule 11, for a buy (1) or a sale (-1) at an unknown time in the bar.
  double within(int direction) const { return open + (direction > 0 ? std::min(inside, 0.0) : std::max(inside, 0.0)); }
  // The most that this side has paid, of the totals at either end.
  double worst(int side) const { return std::max(side * open, side * close); }
};

// All for one unit.
struct Fill {
  double price;  // with slippage
  double value;  // on which costs were paid
  double cash;   // received
  double fee, slippage, funding;
};

// Fractions of a fill's value.
struct Costs {
  double fee = 0, slippage = 0;
  double binary_fee = 0;  // of price * (1 - price)

  bool valid() const { return fee >= 0 && fee < 1 && slippage >= 0 && slippage < 1 && binary_fee >= 0 && binary_fee < 1; }
  Costs in_market(bool binary) const { return {fee, slippage, binary ? binary_fee : 0}; }

  // Rules 7 and 14. With `no_shares`, what changes hands is the other side of a binary market.
  Fill fill(int direction, double price, bool no_shares, double funding) const {
    const double paid = no_shares ? price + direction * slippage * (1 - price) : price * (1 + direction * slippage);
    const double value = no_shares ? 1 - paid : paid;
    const double charged = (binary_fee > 0 ? fee + binary_fee * std::max(1 - value, 0.0) : fee) * value;
    return {paid, value, direction * (funding - paid) - charged, charged, direction * (paid - price), funding};
  }
};

// Rule 29: a stop, target or quote that is reached inside a bar fills at its level, or else at that bar's close.
struct LevelFills {
  const double* closes = nullptr;  // one a bar; null for fills at the level
  double gain = 0;                 // from filling at closes, as a sum of shares of equity

  // `bought` is the signed quantity over the equity at entry.
  double price(std::int64_t at, double level, double bought) {
    if (!closes) return level;
    gain += bought * (level - closes[at]);
    return closes[at];
  }
};

// Rule 16.
inline Fill settlement(int direction, double outcome) { return {outcome, 0, -direction * outcome, 0, 0, 0}; }

enum class Exit : std::int32_t { kSignal, kReverse, kMaxBars, kStopLoss, kTakeProfit, kTrailingStop, kRuin, kEnd, kResolution, kQuote };
inline constexpr std::array kExitNames{"signal",        "reverse", "max_bars", "stop_loss",  "take_profit",
                                       "trailing_stop", "ruin",    "end",      "resolution", "quote"};

// Rule 8: what is left of the cash when a trade ends.
inline double remaining(double cash, Exit reason) { return reason != Exit::kRuin && cash > 0 ? cash : 0; }

struct RoundTrip {
  int side;
  std::int64_t entry_bar, exit_bar;
  double entry_price, exit_price, quantity, entry_equity, exit_equity;
  double turnover;  // the value of all its fills
  Exit reason;
  // As they stood at the exit, and not stored: the levels, infinite where there were none, and the hedge's signed units.
  double stop = kNever, target = kNever, hedge_quantity = 0;

  void fields(auto&& field) {
    field("side", side), field("entry_bar", entry_bar), field("exit_bar", exit_bar), field("entry_price", entry_price);
    field("exit_price", exit_price), field("quantity", quantity), field("entry_equity", entry_equity);
    field("exit_equity", exit_equity), field("turnover", turnover), field("reason", reason);
  }
};

// One market's prices at a close, where a trade may have to end.
struct Closing {
  double price, funding;
  double outcome;  // NaN unless the market resolves here

  bool resolves() const { return !std::isnan(outcome); }
  double worth() const { return price - funding; }
  Fill fill(Costs costs, int direction, bool no_shares) const {
    return resolves() ? settlement(direction, outcome) : costs.fill(direction, price, no_shares, funding);
  }
};

}  // namespace forven
