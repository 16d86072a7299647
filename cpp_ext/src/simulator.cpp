#include "simulator.hpp"

#include <bit>

#include "indicators.hpp"

namespace forven {
namespace {

bool bit(const Word* words, std::size_t at) { return words[at / 64] >> (at % 64) & 1; }

// The first bar in [from, to) whose bit is set in `word(index)`, else `to`. Needs from < to.
template <class WordAt>
std::size_t first_set(WordAt&& word, std::size_t from, std::size_t to) {
  std::size_t index = from / 64;
  Word bits = word(index) & (~Word(0) << (from % 64));
  while (!bits) {
    if (++index * 64 >= to) return to;
    bits = word(index);
  }
  return std::min(to, index * 64 + std::countr_zero(bits));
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
    for (int slot = kLongEntry; slot <= kShortExit; ++slot) {
      if (const Node* node = program.slot(slot)) kept_bits_[slot] = evaluator.bits(program, *node);
      bits_[slot] = kept_bits_[slot] ? kept_bits_[slot].get() : never;
    }
    for (std::size_t i = 0; i < kFields.size(); ++i) {
      const Node* node = program.slot(kStopLoss + int(i));
      if (!node) continue;
      if (node->code == kConstant) constants_.*kFields[i] = node->value;
      else series_[i] = evaluator.series(program, *node);
    }
  }

  Signal<Word> word(std::size_t index) const {
    return Signal<Word>::from(bits_[kLongEntry][index], bits_[kLongExit][index], bits_[kShortEntry][index],
                              bits_[kShortExit][index]);
  }
  Signal<bool> at(std::size_t bar) const {
    const Signal<Word> all = word(bar / 64);
    const auto one = [&](Word bits) { return bool(bits >> (bar % 64) & 1); };
    return {one(all.go_long), one(all.go_short), one(all.long_exit), one(all.short_exit)};
  }
  Plan plan(std::size_t bar) const {
    Plan plan = constants_;
    for (std::size_t i = 0; i < kFields.size(); ++i)
      if (series_[i]) plan.*kFields[i] = series_[i][std::ptrdiff_t(bar)];
    return plan;
  }

 private:
  // In the order of their slots.
  static constexpr std::array kFields{&Plan::stop_loss, &Plan::take_profit, &Plan::trailing_stop, &Plan::max_bars, &Plan::size};

  std::array<const Word*, 4> bits_;
  std::array<Evaluator::Bits, 4> kept_bits_;
  std::array<Evaluator::Series, kFields.size()> series_;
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
  for (std::size_t at = std::max<std::size_t>(start_, 1); at < stop; ++at) {
    if (skip && account.flat()) {
      if (account.ruined()) break;
      const auto entries = [&](std::size_t index) { return signals.word(index).go_long | signals.word(index).go_short; };
      at = first_set(entries, at - 1, stop - 1) + 1;
    } else if (skip) {
      const Word is_long = -Word(account.position().side > 0);
      const auto exits = [&](std::size_t index) {
        const Signal<Word> word = signals.word(index);
        return ((word.long_exit | word.go_short) & is_long) | ((word.short_exit | word.go_long) & ~is_long);
      };
      const std::size_t latest = std::min(stop, std::size_t(account.position().last_open));
      if (at < latest) at = tape_.first_touch<Vectors>(at, first_set(exits, at - 1, latest - 1) + 1, account.quiet());
    }
    if (at == stop) break;
    account.step(std::int64_t(at), tape_.rows[at], signals.at(at - 1), [&] { return signals.plan(at - 1); }, book);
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
