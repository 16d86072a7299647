#include "simulator.hpp"

#include "quotes.hpp"
#include "signals.hpp"

namespace forven {
namespace {

// How far ahead funding is bounded. Further would loosen the bound, and stop at more bars where nothing happens.
constexpr std::size_t kFundingHorizon = 2048;

// Writes a statement while passing everything on to the daily marks.
struct FullBook {
  void charged(double quantity, const Fill& fill) {
    statement.fees += std::abs(quantity) * fill.fee;
    statement.slippage += std::abs(quantity) * fill.slippage;
    statement.funding -= quantity * fill.funding;
  }
  void moved(std::int64_t at, double quantity, double now_cash, double now_held) {
    daily.moved(at, quantity, now_cash, now_held);
    mark_until(std::size_t(at));
    cash = now_cash;
    held = now_held;
  }
  void closed(const RoundTrip& trip) {
    daily.closed(trip);
    statement.trades.push_back({trip.entry_bar, trip.exit_bar, trip.entry_price, trip.exit_price, trip.quantity,
                                trip.exit_equity / trip.entry_equity - 1, statement.fees, statement.slippage, statement.funding,
                                trip.stop, trip.target, trip.hedge_quantity, std::int32_t(trip.side), std::int32_t(trip.reason)});
  }
  void mark_until(std::size_t stop) {
    for (; marked < stop; ++marked) {
      statement.equity.push_back(cash + held * (leg.close[marked] - leg.funding(marked).close));
      statement.held.push_back(held);
    }
  }

  Marks::Book daily;
  const Leg& leg;
  std::size_t marked;
  Statement statement{};
  double cash = 1, held = 0;
};

const Marks::Book& daily(const Marks::Book& book) { return book; }
const Marks::Book& daily(const FullBook& book) { return book.daily; }

}  // namespace

Simulator::Simulator(Tape tape, double days_per_year, std::size_t cache_bytes)
    : tape_(std::move(tape)), marks_(tape_, days_per_year), evaluator_(tape_.size(), cache_bytes), never_(evaluator_.words()) {
  cover(0, tape_.size(), {}, false);
}

void Simulator::cover(std::size_t start, std::size_t stop, Costs costs, bool pessimistic) {
  if (start >= stop || stop > tape_.size()) throw std::invalid_argument("range: needs 0 <= start < stop <= bars");
  if (!costs.valid()) throw std::invalid_argument("costs: each must be a fraction from 0 up to 1");
  costs_ = costs;
  pessimistic_ = pessimistic;
  if (start == start_ && stop == stop_) return;
  marks_.cover(start_ = start, stop_ = stop);
  for (auto& [key, hedge] : hedges_) marks_.cover(hedge);
}

void Simulator::provide_leg(double key, Leg leg) {
  if (leg.size() != tape_.size()) throw std::invalid_argument("leg: needs one value for each bar");
  marks_.cover(hedges_.insert_or_assign(key, Marks::Hedge{std::move(leg)}).first->second);
}

// A signal on bar i acts on bar i + 1. Skipping passes over only those bars where the step would do nothing.
template <class Vectors, Kind kind, bool levels, class Book>
void Simulator::trade(const Signals& signals, bool skip, Book& book) {
  constexpr bool funded = kind == Kind::kFunded;
  Account<kind, levels> account(costs_);
  account.level_fills = level_fills_;
  const std::size_t stop = stop_;
  const Tape::Row* rows = tape_.rows.data();
  const Leg& leg = tape_.leg;
  const auto step = [&](std::size_t at) {
    const Signal signal = signals.at(at - 1, account.position().side > 0);
    account.step(std::int64_t(at), rows[at], funded ? leg.funding(at) : Funding{}, signal, [&] { return signals.plan<levels>(at - 1); }, book);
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
      const int side = account.position().side;
      const std::size_t latest = std::min(funded ? std::min(stop, at + kFundingHorizon) : stop, std::size_t(account.position().last_open));
      const std::size_t due = first_set(signals.departures[side > 0], at - 1, latest - 1) + 1;
      // A fill waits on memory more than on anything else, so the next trade's bars are guessed and fetched early.
      const std::size_t again = near_set(signals.entries, due - 1, stop - 1);
      const std::size_t longest = std::min(std::size_t(account.position().last_open - account.position().entry_bar), stop - 1 - again);
      const std::size_t out = near_set(signals.departures[bit(signals.go_long, again)], std::min(again + 1, stop - 1), again + longest);
      __builtin_prefetch(rows + again + 1);
      __builtin_prefetch(rows + out + 1);
      signals.prefetch_plan<levels>(again);
      if (funded) leg.prefetch_funding(again + 1);
      const Quiet quiet = account.quiet(funded ? leg.funding_bound(at - 1, std::min(due, stop - 1), side) : 0);
      if ((at = tape_.first_touch<Vectors>(at, due, quiet)) < stop) step(at++);
    }
  }
  account.finish(std::int64_t(stop - 1), leg.closing(stop - 1), book);
  level_fills_ = account.level_fills;
}

template <class Book>
Score Simulator::trade_hedged(const Signals& signals, bool skip, Book& book) {
  const Node& named = *program_.slot(kHedge);
  const auto found = named.code == kInput ? hedges_.find(named.value) : hedges_.end();
  if (found == hedges_.end()) throw std::invalid_argument("program: hedges with a leg that was not provided");
  Marks::Hedge& hedge = found->second;
  hedge.held.assign(marks_.count, 0);
  const Numbers ratio(evaluator_, program_, kHedgeRatio, 1);
  const auto bars = [&](std::size_t at) { return LegBars{tape_.leg.bar(at), hedge.leg.bar(at)}; };
  const double *main_worths = tape_.leg.worths(), *hedge_worths = hedge.leg.worths();
  HedgedAccount account(costs_, {tape_.leg.binary, hedge.leg.binary});
  const auto& pair = account.position();
  const std::size_t last = std::min({stop_ - 1, tape_.leg.resolves_at(), hedge.leg.resolves_at()});
  // Passes the bars with no signal on which nothing happens. A book of daily marks needs only each day's last.
  const auto coast = [&](std::size_t at) {
    const std::size_t latest = std::min(last, std::size_t(pair.last_open));
    if (latest <= at || pair.due) return at;
    const std::size_t until = first_set(signals.departures[pair.side > 0], at - 1, latest - 1) + 1;
    for (std::size_t day = tape_.rows[at].day; at < until; ++day) {
      const std::size_t next_day = tape_.day_starts[day + 1], end = std::min(until, next_day);
      if (signals.has_levels)
        for (; at < end && !pair.due && account.solvent(main_worths[at], hedge_worths[at]); ++at) account.test_levels(bars(at));
      else
        while (at < end && account.solvent(main_worths[at], hedge_worths[at])) ++at;
      if (at < next_day) break;
      account.mark(std::int64_t(at - 1), hedge_worths[at - 1], book);
    }
    return at;
  };
  std::size_t since = 0;
  double holding = 0;  // of the hedge, since that bar
  const auto count_holding = [&](std::size_t until) {
    for (std::size_t day = tape_.rows[since].day, from = since; holding != 0 && from < until; from = tape_.day_starts[++day])
      hedge.held[day - marks_.first_day] += holding * double(std::min(until, tape_.day_starts[day + 1]) - from);
    since = until, holding = pair.held[1];
  };
  for (std::size_t at = std::max<std::size_t>(start_, 1); at < stop_; ++at) {
    if (skip && account.flat() && (account.ruined() || (at = first_set(signals.entries, at - 1, stop_ - 1) + 1) == stop_)) break;
    if (std::is_same_v<Book, Marks::Book> && !account.flat()) at = coast(at);
    const Signal signal = signals.at(at - 1, pair.side > 0);
    account.step(std::int64_t(at), bars(at), signal, [&] { return HedgedPlan{signals.plan(at - 1), ratio[at - 1]}; }, book);
    if (pair.held[1] != holding) count_holding(at);
  }
  count_holding(stop_);
  account.finish(std::int64_t(stop_ - 1), bars(stop_ - 1), book);
  return marks_.score(daily(book), costs_, &hedge);
}

template <class Vectors, class Book>
Score Simulator::trade_quotes(const Signals& signals, bool skip, Book& book) {
  const auto numbers = [&](Slot slot, double absent) { return Numbers(evaluator_, program_, slot, absent); };
  const Numbers bid = numbers(kBid, kUnknown), ask = numbers(kAsk, kUnknown), skew = numbers(kSkew, 0);
  const Numbers lots = numbers(kLots, 1), size = numbers(kSize, 1);
  const Leg& leg = tape_.leg;
  // The closes at which a flat account, whose quotes have no skew, may rest one that the next bar fills.
  const auto fills = [&](int direction, Slot slot, const Numbers& price) {
    const Node* node = program_.slot(slot);
    return evaluator_.remembered(mix(mix(kSlots, slot), node ? node->hash : 0), [&](std::size_t word) {
      return tape_.trades_through<Vectors>(direction, word * 64 + 1, price.word(word));
    });
  };
  const auto buys = fills(1, kBid, bid), sells = fills(-1, kAsk, ask);
  const auto openings = evaluator_.blank_bits();
  for (std::size_t word = 0; word < evaluator_.words(); ++word)
    openings[word] = (buys[word] & ~signals.exits(true)[word]) | (sells[word] & ~signals.exits(false)[word]);
  QuotingAccount account(costs_, leg.binary);
  account.level_fills = level_fills_;
  for (std::size_t at = std::max<std::size_t>(start_, 1); at < stop_ && !account.ruined(); ++at) {
    if (skip && account.flat() && (at = first_set(openings.get(), at - 1, stop_ - 1) + 1) == stop_) break;
    const std::size_t i = at - 1;
    const QuotePlan plan{leg.close[i], bid[i], ask[i], skew[i], lots[i], size[i], signals.exit(i, true), signals.exit(i, false)};
    account.step(std::int64_t(at), tape_.rows[at], leg.funding(at), plan, book);
  }
  account.finish(std::int64_t(stop_ - 1), leg.closing(stop_ - 1), book);
  level_fills_ = account.level_fills;
  return marks_.score(daily(book), costs_);
}

// Chooses, once for the whole run, the loop compiled for this strategy and market. Each loop keeps the book in a
// variable of its own, whose counters can then stay in registers.
template <class Skip, class OpenBook, class CloseBook>
Score Simulator::play_once(const Signals& signals, Skip skip, OpenBook&& open_book, CloseBook&& close_book) {
  const auto play_with = [&](auto&& loop) {
    Score score;
    with_best_vectors([&](auto vectors) {
      auto book = open_book();
      score = loop(vectors, book);
      close_book(book);
    });
    return score;
  };
  const auto single = [&]<Kind kind, bool levels = true>(std::integral_constant<Kind, kind>, std::bool_constant<levels> = {}) {
    return play_with([&]<class Vectors>(Vectors, auto& book) {
      trade<Vectors, kind, levels>(signals, skip, book);
      return marks_.score(daily(book), costs_);
    });
  };
  if (program_.slot(kBid) || program_.slot(kAsk)) return play_with([&]<class Vectors>(Vectors, auto& book) { return trade_quotes<Vectors>(signals, skip, book); });
  if (program_.slot(kHedge)) return play_with([&](auto, auto& book) { return trade_hedged(signals, skip, book); });
  if (tape_.leg.kind() == Kind::kFunded) return single(std::integral_constant<Kind, Kind::kFunded>{});
  if (tape_.leg.kind() == Kind::kBinary) return single(std::integral_constant<Kind, Kind::kBinary>{});
  if constexpr (std::is_same_v<Skip, std::true_type>)  // most of what a search scores
    if (!signals.has_levels) return single(std::integral_constant<Kind, Kind::kPlain>{}, std::false_type{});
  return single(std::integral_constant<Kind, Kind::kPlain>{});
}

// Rule 29 takes the worse of two whole runs. The worse price for each fill would tax every honest stop.
template <class Skip, class OpenBook, class CloseBook>
Score Simulator::play(std::string_view program, Skip skip, OpenBook&& open_book, CloseBook&& close_book) {
  program_.read(program);
  const Signals signals(evaluator_, program_, never_.data());
  for (level_fills_ = {pessimistic_ ? tape_.leg.close.data() : nullptr};; level_fills_ = {}) {
    const Score score = play_once(signals, skip, open_book, close_book);
    if (!(level_fills_.gain > 0)) return score;
  }
}

std::vector<Score> Simulator::score(std::span<const std::string_view> programs, std::vector<double>* skill) {
  std::vector<Score> scores;
  if (skill) skill->reserve(programs.size() * marks_.count);
  for (const std::string_view program : programs) {
    scores.push_back(play(program, std::true_type{}, [&] { return marks_.open_book(); }, [](Marks::Book&) {}));
    if (skill) skill->insert(skill->end(), marks_.skill.data(), marks_.skill.data() + marks_.count);
  }
  return scores;
}

Statement Simulator::run(std::string_view program, bool skip) {
  Statement statement;
  const auto open = [&] {
    FullBook book{marks_.open_book(), tape_.leg, start_};
    book.statement.equity.reserve(stop_ - start_);
    book.statement.held.reserve(stop_ - start_);
    return book;
  };
  const Score score = play(program, skip, open, [&](FullBook& book) {
    book.mark_until(stop_);
    statement = std::move(book.statement);
  });
  statement.score = score;
  const auto copy = [&](auto& into, const auto* from) { into.assign(from, from + marks_.count); };
  copy(statement.days, &tape_.days[marks_.first_day]);
  copy(statement.returns, marks_.returns.data());
  copy(statement.skill, marks_.skill.data());
  copy(statement.market, marks_.market.data());
  return statement;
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
