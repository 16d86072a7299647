// An Engine's limits, and what its checks say of an order.
#pragma once

#include <array>
#include <cstdint>

namespace forven {

// In the order that they run.
enum class Check : std::int32_t {
  kPassed, kKillSwitch, kPriceSanity, kOrderSize, kPositionLimit, kNotionalCap, kDrawdown, kRateLimit, kDuplicate
};
inline constexpr std::array kCheckNames{"",         "kill_switch", "price_sanity", "order_size", "position_limit", "notional_cap",
                                        "drawdown", "rate_limit",  "duplicate"};

// For a refusal, the value found and the limit that it broke.
struct Verdict {
  Check check = Check::kPassed;
  double value = 0, limit = 0;

  bool passed() const { return check == Check::kPassed; }
};

// As in forven_core/trading/limits.py.
struct Limits {
  double price_band, max_order, max_position, max_notional, max_drawdown, orders_per_minute, duplicate_seconds;
};

struct Order {
  std::int64_t id = 0;
  int side = 1, leg = 0;
  double quantity = 0, price = 0, time = 0;  // a market order's price is the mark when it was placed
  bool market = false;
  bool marketable = false;  // has not yet had the chance to fill at the going price
  bool reduces = false;     // was let through as an exit, so may never open a position

  void fields(auto&& field) {
    field("id", id), field("side", side), field("quantity", quantity), field("price", price), field("time", time);
    field("market", market), field("marketable", marketable), field("reduces", reduces);
  }
};

}  // namespace forven
