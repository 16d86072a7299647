#include "simulator.hpp"

#include <bit>
#include <cstring>

#include "indicators.hpp"

namespace forven {
namespace {

bool bit(const Word* words, std::size_t at) { return words[at / 64] >> (at % 64) & 1; }

// The first bar in [from, to) whose bit is set, else `to`. Reading from `from`'s own byte covers the next 57 bars
// or more at once, where reading whole words would mispredict at every boundary.
std::size_t first_set(const Word* words, std::size_t from, std::size_t to) {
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

// Writes a statement while passing everything on to the daily marks.
struct FullBook {
  void filled(std::int64_t at, const Account& account, double quantity, double paid, double price) {
    daily.filled(at, account, quantity, paid, price);
    mark_until(std::size_t(at));
    cash = account.cash();
    held = account.held();
    statement.fees += std::abs(quantity) * paid * costs.fee;
    statement.slippage += quantity * (paid - price);
  }
  void closed(std::int64_t at, const Account& account, const Position& was, double price, Exit reason) {
    daily.closed(at, account, was, price, reason);
    statement.trades.push_back({was.entry_bar, at, was.entry_price, price, was.quantity,
                                account.cash() / was.entry_equity - 1, std::int32_t(was.side), std::int32_t(reason)});
  }
  void mark_until(std::size_t stop) {
    for (; marked < stop; ++marked) {
      statement.equity.push_back(cash + held * tape.close[marked]);
      statement.held.push_back(held);
    }
  }

  Marks::Book daily;
  const Tape& tape;
  Costs costs;
  std::size_t marked;
  Statement statement{};
  double cash = 1, held = 0;
};

}  // namespace

// A program's slots, evaluated.
class Simulator::Signals {
 public:
  Signals(Evaluator& evaluator, const Program& program, const Word* never) {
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
    go_long_ = kept_[1].get();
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
  }

  const Word* entries;                    // what a flat account acts on
  std::array<const Word*, 2> departures;  // what a short and a long act on

  Signal at(std::size_t bar, bool is_long) const {
    return {int(bit(entries, bar)) * (2 * int(bit(go_long_, bar)) - 1), bit(exits_[is_long], bar)};
  }
  Plan plan(std::size_t bar) const {
    Plan plan = constants_;
    for_each_series([&]<std::size_t i>(const double* series) { plan.*kFields[i] = finite_only(factors_[i] * series[bar]); });
    return plan;
  }
  void prefetch_plan(std::size_t bar) const {
    for_each_series([&]<std::size_t>(const double* series) { __builtin_prefetch(series + bar); });
  }

 private:
  // In the order of their slots.
  static constexpr std::array kFields{&Plan::stop_loss, &Plan::take_profit, &Plan::trailing_stop, &Plan::max_bars, &Plan::size};

  template <std::size_t i = 0, class Visit>
  void for_each_series(Visit&& visit) const {
    if (series_[i]) visit.template operator()<i>(series_[i].get());
    if constexpr (i + 1 < kFields.size()) for_each_series<i + 1>(visit);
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

  const Word* go_long_;
  std::array<const Word*, 2> exits_;
  std::array<Evaluator::Bits, 4> raw_, kept_;
  std::array<Evaluator::Series, kFields.size()> series_;
  std::array<double, kFields.size()> factors_{};
  Plan constants_;
};

Simulator::Simulator(Tape tape, double days_per_year, std::size_t cache_bytes)
    : tape_(std::move(tape)), marks_(tape_, days_per_year), evaluator_(tape_.size(), cache_bytes), never_(evaluator_.words()) {
  cover(0, tape_.size(), {});
}

void Simulator::cover(std::size_t start, std::size_t stop, Costs costs) {
  if (start >= stop || stop > tape_.size()) throw std::invalid_argument("range: needs 0 <= start < stop <= bars");
  if (!(costs.fee >= 0 && costs.fee < 1 && costs.slippage >= 0 && costs.slippage < 1))
    throw std::invalid_argument("costs: each must be a fraction from 0 up to 1");
  costs_ = costs;
  if (start != start_ || stop != stop_) marks_.cover(start_ = start, stop_ = stop);
}

// A signal on bar i acts on bar i + 1. Skipping passes over only those bars where the step would do nothing.
template <class Vectors, class Book>
void Simulator::trade(const Signals& signals, bool skip, Book& book) const {
  Account account(costs_);
  const std::size_t stop = stop_;
  const Tape::Row* rows = tape_.rows.data();
  const auto step = [&](std::size_t at) {
    const Signal signal = signals.at(at - 1, account.position().side > 0);
    account.step(std::int64_t(at), rows[at], signal, [&] { return signals.plan(at - 1); }, book);
  };
  std::size_t at = std::max<std::size_t>(start_, 1);
  if (!skip)
    while (at < stop) step(at++);
  // The step is written out twice, so that each copy is compiled, and predicted, for its own case.
  while (at < stop && !account.ruined()) {
    if (account.flat()) {
      if ((at = first_set(signals.entries, at - 1, stop - 1) + 1) == stop) break;
      step(at++);
    }
    while (!account.flat() && at < stop) {
      const std::size_t latest = std::min(stop, std::size_t(account.position().last_open));
      const std::size_t due = first_set(signals.departures[account.position().side > 0], at - 1, latest - 1) + 1;
      const std::size_t again = first_set(signals.entries, due - 1, std::min(stop, due + 48) - 1);
      __builtin_prefetch(rows + due);
      __builtin_prefetch(rows + again + 1);
      signals.prefetch_plan(again);
      if ((at = tape_.first_touch<Vectors>(at, due, account.quiet())) < stop) step(at++);
    }
  }
  if (!account.flat()) account.close(std::int64_t(stop - 1), tape_.close[stop - 1], Exit::kEnd, book);
}

Score Simulator::score(std::string_view program) {
  program_.read(program);
  const Signals signals(evaluator_, program_, never_.data());
  Score score;
  with_best_vectors([&]<class Vectors>(Vectors) {
    Marks::Book book = marks_.open_book();
    trade<Vectors>(signals, true, book);
    score = marks_.score(book, costs_);
  });
  return score;
}

Statement Simulator::run(std::string_view program, bool skip) {
  program_.read(program);
  const Signals signals(evaluator_, program_, never_.data());
  FullBook book{marks_.open_book(), tape_, costs_, start_};
  book.statement.equity.reserve(stop_ - start_);
  book.statement.held.reserve(stop_ - start_);
  with_best_vectors([&]<class Vectors>(Vectors) { trade<Vectors>(signals, skip, book); });
  book.mark_until(stop_);
  book.statement.score = marks_.score(book.daily, costs_);
  return std::move(book.statement);
}

std::vector<double> Simulator::values(std::string_view program, int slot, bool as_bits) {
  program_.read(program);
  const Node* node = slot >= 0 && slot < kSlots ? program_.slot(slot) : nullptr;
  if (!node) throw std::invalid_argument("program: stores nothing in that slot");
  if (!as_bits) {
    const Evaluator::Series series = evaluator_.series(program_, *node);
    return {series.get(), series.get() + tape_.size()};
  }
  const Evaluator::Bits yes = evaluator_.bits(program_, *node), no = evaluator_.bits(program_, *node, false);
  std::vector<double> values(tape_.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = truth(bit(yes.get(), i), bit(no.get(), i));
  return values;
}

}  // namespace forven
