// The step for one bar of an account that holds weights. Backtests, searches and running agents all call it.
// Numbers are those of the rules in docs/universes.md.
//
// A holding is kept as its value, which moves with the member's price. A Ledger that wants the detail is told:
//   accrued(member, gain, funding, upkeep)        as prices move and time passes; the last two were paid
//   traded(member, before, after, cost, ending)   values held; `ending` when it is closed at its last price
#pragma once

#include <utility>
#include <vector>

#include "fills.hpp"
#include "panel.hpp"
#include "lanes.hpp"

namespace forven {

// What each member costs to trade, and to hold for a year. A rate for selling or for a short is negative, so that the
// cost of a signed value is the larger of its products with the two rates.
template <class T>
struct MemberCosts {
  // `given` has every member's fee, then slippage, rolls and borrowing, as fractions. The last two are yearly.
  MemberCosts(std::span<const T> given, std::size_t members) {
    if (given.size() != 4 * members) throw std::invalid_argument("costs: need four for each member");
    if (!std::ranges::all_of(given, [](T each) { return each >= 0 && each < 100; })) throw std::invalid_argument("costs: out of range");
    for (std::size_t i = 0; i < members; ++i) {
      const T fee = given[i], slippage = given[members + i], rolls = given[2 * members + i], borrowing = given[3 * members + i];
      // The fee is on the price with slippage, as `Costs::fill` has it.
      buying.push_back(slippage + fee * (1 + slippage)), selling.push_back(-slippage - fee * (1 - slippage));
      holding_long.push_back(rolls), holding_short.push_back(-rolls - borrowing);
      has_upkeep |= rolls + borrowing > 0;
    }
  }

  Pages<T> buying, selling, holding_long, holding_short;
  bool has_upkeep = false;
};

template <class V, class T>
V cost_of(V value, const T* positive_rate, const T* negative_rate) {
  return larger(value * load<V>(positive_rate), value * load<V>(negative_rate));
}

// One row. Returns and funding are fractions of the price before, and are 0 for a member with no bar.
template <class T>
struct Moves {
  const T* status;
  const T *gap, *body;                  // from its last close to this open, and on to this close
  const T *gap_funding, *body_funding;  // paid by a long; null if no member has any
  double years;                         // since the row before
};

// The constants of a weight rule. Zero leaves each out.
struct Sizing {
  double rebalance_bars, buffer, target_volatility, max_leverage;
};

// At a row's close. All but `equity` are fractions of it.
struct AccountMark {
  double equity, turnover, costs, net, gross;
};

struct NoLedger {};

// Rule 7: the yearly volatility of the weights as written, from the returns that they have had.
class VolatilityEstimate {
 public:
  static constexpr double kHalfLifeYears = 0.25, kWarmUpYears = 1.0 / 12, kMostGrossRatio = 2;

  // Time spent flat is not counted, or a rule that rests would come back with no limit on its size.
  void observe(double gain, double gross, double years) {
    if (!(gross > 0)) return;
    const double kept = std::exp2(-years / kHalfLifeYears);
    squares_ = kept * squares_ + gain * gain;
    gross_squares_ = kept * gross_squares_ + gross * gross * years;
    years_ = kept * years_ + years;
    ++bars_;
  }
  // 0 until it is known. Weights far larger than those it was measured on are taken to be that much riskier.
  double of(double gross) const {
    if (years_ < kWarmUpYears || bars_ < 10) return 0;
    return std::sqrt(squares_ / years_) * std::max(1.0, gross / (kMostGrossRatio * std::sqrt(gross_squares_ / years_)));
  }

 private:
  double squares_ = 0, gross_squares_ = 0, years_ = 0, bars_ = 0;
};

template <class T>
class WeightAccount {
 public:
  WeightAccount(std::size_t members, Sizing sizing) : held(members), written(members), due(members, T(kUnknown)), sizing_(sizing) {}

  double equity = 1;
  Pages<T> held;     // the signed value of each holding at its last price
  Pages<T> written;  // the weights read at the last close, before scaling
  Pages<T> due;      // those still to be traded to, or NaN
  double due_scale = 0;

  // Trading starts afresh, flat.
  void restart() {
    equity = 1;
    std::ranges::fill(held, 0);
  }

  // Rules 2 to 5: trades at this row's opens, and marks at its closes. A ledger needs a `width` of 0.
  template <class Ledger>
  AccountMark step(auto width, const Moves<T>& moves, const MemberCosts<T>& costs, Ledger& ledger) {
    constexpr bool detailed = !std::is_same_v<Ledger, NoLedger>;
    if (!(equity > 0 && equity < kMostEquity)) return {equity, 0, 0, 0, 0};
    T *const values = held.data(), *const wanted = due.data();
    const T years = T(moves.years), buffer = T(sizing_.buffer);

    const T *buying = costs.buying.data(), *selling = costs.selling.data();
    const T *holding_long = costs.holding_long.data(), *holding_short = costs.holding_short.data();
    const bool has_upkeep = costs.has_upkeep, keeps_due = sizing_.rebalance_bars > 1;  // or else `read` replaces them all

    const auto [overnight] = sum_over<T, 1>(width, held.size(), [=, &ledger]<class V>(V* sums, std::size_t i) {
      const V value = load<V>(values + i), gain = value * load<V>(moves.gap + i);
      V kept = gain, funding{}, upkeep{};
      if (moves.gap_funding) kept -= funding = value * load<V>(moves.gap_funding + i);
      if (has_upkeep) kept -= upkeep = cost_of(value, holding_long + i, holding_short + i) * years;
      store(values + i, value + gain);
      sums[0] += kept;
      if constexpr (detailed) ledger.accrued(i, gain, funding, upkeep);
    });
    const double at_open = equity + overnight;
    const T stake = T(std::max(at_open, 0.0) * due_scale);

    const auto [gained, traded, paid, net, gross] = sum_over<T, 5>(width, held.size(), [=, &ledger]<class V>(V* sums, std::size_t i) {
      const V before = load<V>(values + i), status = load<V>(moves.status + i), weight = load<V>(wanted + i), target = weight * stake;
      // False when nothing is due, since the target is then NaN.
      const auto outside = magnitude(target - before) > buffer * magnitude(target);
      const V after = status == kTrading ? (outside ? target : before) : status == kUnlisted ? V{} : before;
      const V change = after - before, cost = cost_of(change, buying + i, selling + i);
      const V gain = after * load<V>(moves.body + i), value = after + gain;
      V kept = gain, funding{};
      if (moves.body_funding) kept -= funding = after * load<V>(moves.body_funding + i);
      store(values + i, value);
      if (keeps_due) store(wanted + i, status == kHoliday ? weight : V{} + T(kUnknown));
      sums[0] += kept, sums[1] += magnitude(change), sums[2] += cost, sums[3] += value, sums[4] += magnitude(value);
      if constexpr (detailed) {
        if (change != 0) ledger.traded(i, before, after, cost, status == kUnlisted);
        ledger.accrued(i, gain, funding, 0);
      }
    });
    equity = at_open + gained - paid;
    if (at_open > 0 && equity > maintenance_margin(gross, at_open)) return {equity, traded / equity, paid / equity, net / equity, gross / equity};
    close_all(costs, ledger);
    equity = 0;
    return {};
  }

  // Rules 1 and 7, at the close of the calendar's `row`th bar. `eligible` may be null.
  void read(auto width, std::size_t row, const Moves<T>& moves, const T* weights, const T* eligible) {
    T* const last = written.data();
    const bool targets = sizing_.target_volatility > 0;
    if (targets) {
      const auto [gain] = sum_over<T, 1>(width, held.size(), [=]<class V>(V* sums, std::size_t i) {
        const V gap = load<V>(moves.gap + i), body = load<V>(moves.body + i);
        sums[0] += load<V>(last + i) * (gap + body + gap * body);
      });
      volatility_.observe(gain, gross_, moves.years);
    }
    const bool rebalances = sizing_.rebalance_bars <= 1 || row % std::size_t(sizing_.rebalance_bars) == 0;
    T* const wanted = rebalances ? due.data() : last;
    gross_ = sum_over<T, 1>(width, held.size(), [=]<class V>(V* sums, std::size_t i) {
      V weight = load<V>(weights + i);
      if (eligible) weight = magnitude(load<V>(eligible + i)) > 0 ? weight : V{};
      weight = load<V>(moves.status + i) != kUnlisted ? weight : V{};
      weight = magnitude(weight) < T(kMostWeight) ? weight : V{};
      if (targets) store(last + i, weight);
      store(wanted + i, weight);
      sums[0] += magnitude(weight);
    })[0];
    const double volatility = volatility_.of(gross_);
    double scale = targets ? (volatility > 0 ? sizing_.target_volatility / volatility : 0) : 1;
    if (const double most = sizing_.max_leverage > 0 ? sizing_.max_leverage : kMaxSize; scale * gross_ > most) scale = most / gross_;
    if (rebalances) due_scale = scale;
  }

  // At the last prices. Gives the value traded and what that cost.
  template <class Ledger>
  std::array<double, 2> close_all(const MemberCosts<T>& costs, Ledger& ledger) {
    double traded = 0, paid = 0;
    for (std::size_t i = 0; i < held.size(); ++i) {
      const T value = std::exchange(held[i], 0), cost = cost_of(-value, &costs.buying[i], &costs.selling[i]);
      if constexpr (!std::is_same_v<Ledger, NoLedger>)
        if (value != 0) ledger.traded(i, value, 0, cost, true);
      traded += std::abs(value), paid += cost;
    }
    equity = std::max(equity - paid, 0.0);
    return {traded, paid};
  }

 private:
  // Only a rule that reads the future gets to `kMostEquity`, where it stops before its sums overflow.
  static constexpr double kMostWeight = 1e30, kMostEquity = std::is_same_v<T, float> ? 1e30 : 1e290;

  Sizing sizing_;
  VolatilityEstimate volatility_;
  double gross_ = 0;  // of `written`
};

}  // namespace forven
