// One account's books, open orders and risk checks. It has no clock: times are seconds, given by the caller.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "fills.hpp"
#include "risk.hpp"

namespace forven {

struct Touchline {
  double bid, ask;

  double operator()(int direction) const { return direction > 0 ? ask : bid; }
};

struct Holding {
  double quantity = 0, entry_price = 0;
  double mark = 0, funding = 0;  // the latest price, 0 until there is one, and the running total of funding
  double reference = 0;          // the latest price from a bar, which a stray quote cannot move
  bool binary = false;

  // What one unit on this side ties up.
  double unit(double side, double price) const { return binary && side < 0 ? 1 - price : price; }
  double value() const { return std::abs(quantity) * unit(quantity, mark); }
  bool possible(double price) const { return price > 0 && price < (binary ? 1 : kNever); }

  void fields(auto&& field) {
    field("quantity", quantity), field("entry_price", entry_price), field("mark", mark), field("funding", funding);
    field("reference", reference);
  }
};

struct Execution {
  double time;
  int leg;
  double quantity, price, fee;  // the quantity is signed
  std::int64_t order_id;        // 0 for a fill of no open order
};

class Engine {
 public:
  static constexpr std::size_t kMaxOpenOrders = 1'000, kRemembered = 16;
  using OnFill = std::function<void(double quantity, const Fill&)>;

  Engine(double capital, Costs costs, Limits limits, std::array<bool, 2> binary);

  // An order for the main leg. Without a price, it is a market order; without a time, it has the latest price's.
  Order order(int side, double quantity, std::optional<double> price, std::optional<double> time = {}) const;
  // `alongside` is the value of other legs that fill with it.
  Verdict check(const Order& order, double alongside = 0) const;
  // The first check that each limit order would fail alone. Quantities are signed.
  std::vector<std::int8_t> check_each(std::span<const double> quantities, std::span<const double> prices) const;
  // Counts an order that has passed, for the rate limit and as a possible duplicate.
  void count(const Order& order);
  // These give the order its id. Amending and cancelling throw std::out_of_range for an id that is not open.
  Verdict submit(Order& order);
  Verdict amend(std::int64_t id, std::optional<double> quantity, std::optional<double> price, std::optional<double> time);
  void cancel(std::int64_t id);

  void book(double time, int leg, double quantity, const Fill& fill, std::int64_t order_id = 0);
  void credit(double amount) { cash_ += amount; }
  void fill_marketable(double time, Touchline line, Costs costs, double funding, const OnFill& on_fill = {});
  void fill_resting(double time, const Bar& bar, Costs costs, const Funding& funding, const OnFill& on_fill = {});
  // For an Engine with no Trader: fills what one bar allows, and marks its close.
  void trade_bar(double time, double seconds, const Bar& bar, double close);
  // Fills what a quote allows, and marks the main leg at its middle.
  void quote(double time, Touchline line, const OnFill& on_fill = {});
  void mark(int leg, double price, double funding);
  void mark_quote(int leg, Touchline line);
  // Once every leg is marked at a bar's close.
  void end_bar(double time);
  // Cancels every order, and closes every leg at these prices.
  void liquidate(double time, const std::array<Closing, 2>& last, Costs costs);

  void set_capital(double capital);
  void halt();
  void resume() { halted_ = false; }
  void reset_drawdown() { peak_ = growth(); }

  double equity() const;
  double capital() const { return capital_; }
  double pnl() const { return equity() - paid_in_; }
  double fees() const { return fees_; }
  double time() const { return time_; }
  bool halted() const { return halted_; }
  // Of one unit of money put in at the start. Deposits buy shares, so they leave it as it is.
  double growth() const { return equity() / shares_; }
  double drawdown() const { return peak_ > 0 ? std::max(0.0, 1 - growth() / peak_) : 1; }
  Costs costs() const { return costs_; }
  Costs costs_at_quote() const { return {costs_.fee, 0, costs_.binary_fee}; }
  const Holding& holding(int leg) const { return legs_.at(std::size_t(leg)); }
  Closing closing(int leg) const { return {legs_[leg].mark, legs_[leg].funding, std::nan("")}; }
  const std::vector<Order>& orders() const { return orders_; }
  void validate(int leg, Touchline line) const;
  void validate(const Bar& bar, double close) const;

  void fields(auto&& field) {
    field("capital", capital_), field("cash", cash_), field("paid_in", paid_in_), field("shares", shares_), field("peak", peak_);
    field("fees", fees_), field("time", time_), field("halted", halted_), field("legs", legs_), field("orders", orders_);
    field("recent", recent_), field("last_id", last_id_), field("allowance", allowance_), field("counted_at", counted_at_);
    total_orders();
  }

  std::vector<Execution> fills;  // until the caller takes them

 private:
  double allowance(double time) const;
  bool only_reduces(const Order& order) const;
  std::vector<Order>::iterator find(std::int64_t id);
  void total_orders();
  void cancel_entries();
  void fill_orders(double time, const OnFill& on_fill, auto&& fill_of);

  Costs costs_;
  Limits limits_;
  double capital_, cash_, paid_in_, shares_, peak_ = 1, fees_ = 0, time_ = 0;
  bool halted_ = false;
  std::array<Holding, 2> legs_;
  std::vector<Order> orders_, recent_;
  std::array<double, 2> working_{}, working_value_{};  // of open sales, and of open buys
  std::int64_t last_id_ = 0;
  double allowance_, counted_at_ = 0;
};

}  // namespace forven
