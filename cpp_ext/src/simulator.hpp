// Runs programs over one history.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "evaluator.hpp"
#include "marks.hpp"

namespace forven {

struct Trade {
  std::int64_t entry_bar, exit_bar;
  double entry_price, exit_price, quantity, net_return;
  double fees, slippage, funding;  // paid by all trades so far
  double stop, target, hedge_quantity;
  std::int32_t side, reason;
};

// One run in full. Equity is marked at the close of each bar covered.
struct Statement {
  Score score{};
  std::vector<Trade> trades;
  std::vector<double> equity, held;
  double fees = 0, slippage = 0, funding = 0;
  std::vector<std::int64_t> days;  // since 1970, with a return of each kind for each
  std::vector<double> returns, skill, market;
};

class Signals;

// Not thread-safe.
class Simulator {
 public:
  Simulator(Tape tape, double days_per_year, std::size_t cache_bytes);

  void provide(double key, std::span<const double> values) { evaluator_.provide(key, values); }
  Evaluator& evaluator() { return evaluator_; }
  // For programs whose hedge is the input with this key.
  void provide_leg(double key, Leg leg);

  // Later runs trade bars [start, stop), starting flat. Indicators always start from the first bar.
  // With `pessimistic`, they follow rule 29.
  void cover(std::size_t start, std::size_t stop, Costs costs, bool pessimistic);
  // Unless null, `skill` gets each program's daily skill returns, end to end.
  std::vector<Score> score(std::span<const std::string_view> programs, std::vector<double>* skill);
  // With `skip` off, every bar is stepped; the result is the same.
  Statement run(std::string_view program, bool skip);
  // A slot's value on every bar: as numbers, or read back from the bits that the simulator would use.
  std::vector<double> values(std::string_view program, int slot, bool as_bits);

 private:
  template <class Skip, class OpenBook, class CloseBook>
  Score play(std::string_view program, Skip skip, OpenBook&& open_book, CloseBook&& close_book);
  template <class Skip, class OpenBook, class CloseBook>
  Score play_once(const Signals& signals, Skip skip, OpenBook&& open_book, CloseBook&& close_book);
  template <class Vectors, Kind kind, bool levels, class Book>
  void trade(const Signals& signals, bool skip, Book& book);
  template <class Book>
  Score trade_hedged(const Signals& signals, bool skip, Book& book);
  template <class Vectors, class Book>
  Score trade_quotes(const Signals& signals, bool skip, Book& book);

  Tape tape_;
  Marks marks_;
  Evaluator evaluator_;
  std::unordered_map<double, Marks::Hedge> hedges_;
  Program program_;
  std::vector<Word> never_;
  std::size_t start_ = 0, stop_ = 0;
  Costs costs_;
  bool pessimistic_ = false;
  LevelFills level_fills_;  // of the run in progress
};

}  // namespace forven
