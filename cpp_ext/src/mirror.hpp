// The Book of a running strategy. Its account trades a model, exactly as in a backtest and from an equity of 1, and
// the mirror copies each fill into an Engine at the Engine's own scale. An entry that is shrunk, skipped or refused
// therefore changes no later decision, and so cannot bring about a trade that the backtest lacks.
#pragma once

#include <utility>

#include "engine.hpp"

namespace forven {

struct ClosedTrade {
  int side;
  double entry_time, entry_price, exit_time, exit_price;
  const char* reason;
  double quantity, net_return, pnl;
};

// An entry that was not made in full: refused, or else scaled down.
struct Withheld {
  double time, quantity, price, scale;
  Verdict verdict;
};

class Mirror {
 public:
  explicit Mirror(Engine engine) : engine(std::move(engine)) {}

  void charged(double quantity, const Fill& fill) { pending_.push_back({quantity, fill}); }

  // The legs of a trade are reported one by one, and are copied together here.
  void moved(std::int64_t, double quantity, double, double held) {
    if (pending_.empty()) return;
    if (quantity * model_held_ >= 0) enter();
    else leave(1 - held / model_held_);
    model_held_ = held;
    pending_.clear();
  }

  void closed(const RoundTrip& trip) {
    if (!(trip.exit_equity > 0) && trade_.entered > 0 && !trade_.by_hand) {
      // Rule 8: a ruined trade loses its stake, no more and no less.
      const double lost = trade_.entered / trip.quantity * trip.entry_equity;
      engine.credit(-lost - trade_.pnl);
      trade_.pnl = -lost;
      if (engine.equity() < 1e-9 * lost) engine.credit(-std::max(engine.equity(), 0.0));
    }
    model_equity_ = trip.exit_equity;
    refused_ = false;
    end_trade(reason ? reason : kExitNames[std::size_t(trip.reason)]);
  }

  // A manual order that sells more than was bought by hand is closing the strategy's position.
  void filled_by_hand(double quantity, const Fill& fill) {
    if (!(quantity * held_[0] < 0)) return;
    const double side = held_[0] > 0 ? 1 : -1, left = std::max(0.0, side * engine.holding(0).quantity);
    const double taken = std::min(std::abs(quantity), side * held_[0] - left);
    if (!(taken > 0)) return;
    trade_.by_hand = true;
    record(0, left ? -side * taken : std::clamp(quantity, -std::abs(held_[0]), std::abs(held_[0])), fill);
    if (!engine.holding(0).quantity && std::abs(held_[0]) < 1e-9 * taken) held_[0] = 0;
    if (!held_[0] && !held_[1]) end_trade("manual");
  }

  // Money moves only between trades, so that an open one keeps the leverage it was tested with.
  void set_capital(double capital) {
    if (capital == this->capital()) return;
    Engine(engine).set_capital(capital);  // refuses a bad amount now, not later
    next_capital_ = capital;
    if (!(trade_.entered > 0)) move_money();
  }

  double capital() const { return next_capital_ > 0 ? next_capital_ : engine.capital(); }
  double held(int leg) const { return held_[leg]; }
  bool sitting_out_a_refusal() const { return refused_ && !(trade_.entered > 0); }
  // The Engine's quantity for each unit of the model's, were it to add now.
  double multiple() const { return model_held_ && trade_.entered > 0 ? multiple_ : engine.equity() / model_equity_; }

  void fields(auto&& field) {
    field("engine", engine), field("held", held_), field("model_held", model_held_), field("model_equity", model_equity_);
    field("multiple", multiple_), field("next_capital", next_capital_), field("refused", refused_), field("trade", trade_);
    field("scale", scale);
  }

  Engine engine;
  double time = 0, scale = 1;    // for the fills to come
  const char* reason = nullptr;  // replaces the account's own
  std::vector<ClosedTrade> trades;  // these two, until the caller takes them
  std::vector<Withheld> withheld;

 private:
  struct Charge {
    double quantity;
    Fill fill;
  };
  // Prices are sums weighted by quantity.
  struct OpenTrade {
    int side = 0;
    double entry_time = 0, entry_equity = 0, entered = 0, entry_price = 0, exit_price = 0, pnl = 0;
    bool by_hand = false;

    void fields(auto&& field) {
      field("side", side), field("entry_time", entry_time), field("entry_equity", entry_equity), field("entered", entered);
      field("entry_price", entry_price), field("exit_price", exit_price), field("pnl", pnl), field("by_hand", by_hand);
    }
  };

  void enter() {
    multiple_ = multiple();
    const Charge& main = pending_[0];
    Withheld note{time, main.quantity * multiple_, main.fill.price, scale, {}};
    if (scale > 0) note.verdict = admit();
    refused_ = !note.verdict.passed();
    if (scale < 1 || refused_) withheld.push_back(note);
    if (!(scale > 0) || refused_) return;
    if (!(trade_.entered > 0)) trade_ = {main.quantity > 0 ? 1 : -1, time, engine.equity()};
    for (std::size_t leg = 0; leg < pending_.size(); ++leg) copy(int(leg), pending_[leg].quantity * multiple_ * scale);
  }

  // Both legs pass, or neither is traded.
  Verdict admit() {
    std::array<Order, 2> orders;
    double value = 0;
    for (std::size_t leg = 0; leg < pending_.size(); ++leg) {
      const auto& [quantity, fill] = pending_[leg];
      if (!quantity) continue;
      orders[leg] = {0, quantity > 0 ? 1 : -1, int(leg), std::abs(quantity) * multiple_ * scale, fill.price, time};
      if (const Verdict verdict = engine.check(orders[leg], value); !verdict.passed()) return verdict;
      value += orders[leg].quantity * fill.value;
    }
    for (const Order& order : orders)
      if (order.quantity) engine.count(order);
    return {};
  }

  // No limit stands between a strategy and its exit.
  void leave(double share) {
    for (std::size_t leg = 0; leg < pending_.size(); ++leg) copy(int(leg), -share * held_[leg]);
  }

  void copy(int leg, double quantity) {
    if (!quantity) return;
    engine.book(time, leg, quantity, pending_[leg].fill);
    record(leg, quantity, pending_[leg].fill);
  }

  void record(int leg, double quantity, const Fill& fill) {
    const double size = std::abs(quantity);
    held_[leg] += quantity;
    trade_.pnl += size * fill.cash;
    if (leg) return;
    const bool adds = quantity * trade_.side > 0;
    (adds ? trade_.entry_price : trade_.exit_price) += size * fill.price;
    trade_.entered += adds * size;
  }

  void end_trade(const char* why) {
    const OpenTrade& t = trade_;
    if (t.entered > 0)
      trades.push_back({t.side, t.entry_time, t.entry_price / t.entered, time, t.exit_price / t.entered, why, t.entered,
                        t.pnl / t.entry_equity, t.pnl});
    trade_ = {};
    move_money();
  }

  void move_money() {
    if (next_capital_ > 0) engine.set_capital(std::exchange(next_capital_, 0));
  }

  std::vector<Charge> pending_;
  std::array<double, 2> held_{};
  double model_held_ = 0, model_equity_ = 1, multiple_ = 0, next_capital_ = 0;
  bool refused_ = false;
  OpenTrade trade_;
};

}  // namespace forven
