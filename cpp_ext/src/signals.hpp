// A program's slots, evaluated over a whole history and read a bar at a time.
#pragma once

#include <bit>
#include <cstring>

#include "evaluator.hpp"
#include "indicators.hpp"
#include "interrupt.hpp"
#include "rules.hpp"

namespace forven {

inline bool bit(const Word* words, std::size_t at) { return words[at / 64] >> (at % 64) & 1; }

// The first bar in [from, to) whose bit is set, else `to`. Reading from `from`'s own byte covers the next 57 bars
// or more at once, where reading whole words would mispredict at every boundary.
inline std::size_t first_set(const Word* words, std::size_t from, std::size_t to) {
  static_assert(std::endian::native == std::endian::little);
  for (;;) {
    Word bits;
    std::memcpy(&bits, reinterpret_cast<const char*>(words) + from / 8, sizeof bits);
    bits >>= from % 8;
    const std::size_t next = from / 8 * 8 + 64;
    if (bits | (next >= to)) return std::min(to, from + std::countr_zero(bits));
    from = next;
  }
}

// As `first_set`, but with no branch, and so looking only 56 bars ahead.
inline std::size_t near_set(const Word* words, std::size_t from, std::size_t to) {
  Word bits;
  std::memcpy(&bits, reinterpret_cast<const char*>(words) + from / 8, sizeof bits);
  return std::min(to, from + std::countr_zero(bits >> from % 8 | Word(1) << 56));
}

// The conditions, and the plan for an entry.
class Signals {
 public:
  Signals(Evaluator& evaluator, const Program& program, const Word* never) {
    count_work(evaluator.words() * 64);
    std::array<Evaluator::Bits, 4> raw;
    for (int slot = kLongEntry; slot <= kShortExit; ++slot)
      if (const Node* node = program.slot(slot)) raw[slot] = evaluator.bits(program, *node);
    for (auto& each : kept_) each = evaluator.blank_bits();
    const auto in = [&](int slot) { return raw[slot] ? raw[slot].get() : never; };
    with_best_vectors([&](auto) {
      resolve(evaluator.words(), in(kLongEntry), in(kLongExit), in(kShortEntry), in(kShortExit), kept_[0].get(),
              kept_[1].get(), kept_[2].get(), kept_[3].get());
    });
    entries = kept_[0].get();
    go_long = kept_[1].get();
    departures = {kept_[2].get(), kept_[3].get()};
    exits_ = {in(kShortExit), in(kLongExit)};
    raw_ = std::move(raw);

    for (std::size_t i = 0; i < kFields.size(); ++i) {
      const Node* node = program.slot(kStopLoss + int(i));
      if (!node) continue;
      // Multiples of one series share it, which keeps it in the processor's cache.
      const bool multiple = node->code == kMultiply && program.input(*node, 0).code == kConstant;
      factors_[i] = multiple ? program.input(*node, 0).value : 1;
      if (node->code == kConstant) constants_.*kFields[i] = node->value;
      else series_[i] = evaluator.series(program, multiple ? program.input(*node, 1) : *node);
    }
    has_levels = program.slot(kStopLoss) || program.slot(kTakeProfit) || program.slot(kTrailingStop) || series_[3];
  }

  const Word* entries;                    // what a flat account acts on
  const Word* go_long;                    // which of those are long
  std::array<const Word*, 2> departures;  // what a short and a long act on
  bool has_levels;                        // a stop, a target, or a `max_bars` that varies

  Signal at(std::size_t bar, bool is_long) const {
    return {int(bit(entries, bar)) * (2 * int(bit(go_long, bar)) - 1), bit(exits_[is_long], bar)};
  }
  const Word* exits(bool is_long) const { return exits_[is_long]; }
  bool exit(std::size_t bar, bool is_long) const { return bit(exits_[is_long], bar); }
  // Without `levels`, for a program that has none.
  template <bool levels = true>
  Plan plan(std::size_t bar) const {
    Plan plan = levels ? constants_ : Plan{.max_bars = constants_.max_bars, .size = constants_.size};
    for_each_series<levels>(plan, [&](double& field, std::size_t i) { field = finite_only(factors_[i] * series_[i][bar]); });
    return plan;
  }
  template <bool levels>
  void prefetch_plan(std::size_t bar) const {
    for_each_series<levels>(constants_, [&](double, std::size_t i) { __builtin_prefetch(series_[i].get() + bar); });
  }

 private:
  // In the order of their slots.
  static constexpr std::array kFields{&Plan::stop_loss, &Plan::take_profit, &Plan::trailing_stop, &Plan::max_bars, &Plan::size};

  // Fields go by name, so that the compiler can keep a plan in registers.
  template <bool levels>
  void for_each_series(auto& plan, auto&& visit) const {
    const auto each = [&](auto& field, std::size_t i) {
      if (series_[i]) visit(field, i);
    };
    if (levels) each(plan.stop_loss, 0), each(plan.take_profit, 1), each(plan.trailing_stop, 2), each(plan.max_bars, 3);
    each(plan.size, 4);
  }

  static void resolve(std::size_t words, const Word* long_entry, const Word* long_exit, const Word* short_entry,
                      const Word* short_exit, Word* __restrict entries, Word* __restrict go_long,
                      Word* __restrict leave_short, Word* __restrict leave_long) {
    for (std::size_t i = 0; i < words; ++i) {
      const Word up = may_enter(long_entry[i], long_exit[i], short_entry[i]);
      const Word down = may_enter(short_entry[i], short_exit[i], long_entry[i]);
      entries[i] = up | down;
      go_long[i] = up;
      leave_short[i] = short_exit[i] | up;
      leave_long[i] = long_exit[i] | down;
    }
  }

  std::array<const Word*, 2> exits_;
  std::array<Evaluator::Bits, 4> raw_;
  std::array<Cache<Word>::Array, 4> kept_;
  std::array<Evaluator::Series, kFields.size()> series_;
  std::array<double, kFields.size()> factors_{};
  Plan constants_;
};

// Any other slot.
class Numbers {
 public:
  __attribute__((noinline)) Numbers(Evaluator& evaluator, const Program& program, Slot slot, double absent) {
    const Node* node = program.slot(slot);
    if (node && node->code != kConstant) series_ = evaluator.series(program, *node);
    else constant_.fill(node ? finite_only(node->value) : absent);
  }
  double operator[](std::size_t bar) const { return series_ ? finite_only(series_[bar]) : constant_[0]; }
  // The values on one word's 64 bars, infinities included.
  const double* word(std::size_t index) const { return series_ ? &series_[index * 64] : constant_.data(); }

 private:
  Evaluator::Series series_;
  std::array<double, 64> constant_;
};

}  // namespace forven
