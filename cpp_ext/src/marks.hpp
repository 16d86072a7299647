// Turns fills into daily marks and a score, without visiting the bars between them.
//
// - Days are the UTC days that have bars. The first day's return is from starting equity, and the market's is
//   from the first bar's open.
// - A day's exposure is the mean signed quantity held at its bars' closes, times its last close, over its last equity.
// - A day's skill return is its return, less the market's times the mean exposure of the previous 90 days
//   (of as many as there are; none on the first day).
// - Sharpe ratios use the sample deviation, and are 0 when that is 0 or there is only one day.
#pragma once

#include <cmath>
#include <cstring>
#include <vector>

#include "program.hpp"
#include "tape.hpp"

namespace forven {

struct Score {
  double total_return, sharpe, skill_sharpe;
  double cost_sharpe;  // the skill Sharpe that fees and slippage took
  double daily_drawdown, time_in_market, mean_bars_held;
  double long_share;   // of the bars in the market
  double trend_share;  // of entries that went with the last 24 bars' move
  std::int64_t trades;
  std::uint64_t behaviour;  // equal for equal entry and exit bars and sides
};

class Marks {
 public:
  static constexpr std::size_t kExposureDays = 90;

  // Counters stay apart from the arrays, so that the compiler can keep them in registers.
  class Book {
   public:
    explicit Book(Marks& marks) : rows_(marks.tape_.rows.data()), days_(marks.days_.data()) {}

    void filled(std::int64_t at, const Account& account, double quantity, double, double) {
      const Tape::Row& row = rows_[at];
      Day& day = days_[row.day];
      day = {account.cash(), account.held(), day.traded + quantity * row.rest_of_day, 1};
    }
    void closed(std::int64_t at, const Account&, const Position& was, double price, Exit) {
      const std::int64_t bars = std::max<std::int64_t>(at - was.entry_bar, 1);
      const bool is_long = was.side > 0;
      ++trades_;
      bars_ += bars;
      long_bars_ += is_long * bars;
      with_trend_ += is_long == bool(rows_[was.entry_bar].rose);
      turnover_ += was.quantity * (was.entry_price + price) / was.entry_equity;
      behaviour_ = mix(behaviour_, std::uint64_t(at) << 32 | std::uint64_t(was.entry_bar) << 1 | is_long);
    }

   private:
    friend Marks;
    struct Day {
      double cash, held;  // after the day's last fill
      double traded;      // each fill's quantity times the share of the day that followed it
      std::uint64_t filled;
    };
    const Tape::Row* rows_;
    Day* days_;
    std::int64_t trades_ = 0, bars_ = 0, long_bars_ = 0, with_trend_ = 0;
    double turnover_ = 0;
    std::uint64_t behaviour_ = 0;
  };

  Marks(const Tape& tape, double days_per_year) : tape_(tape), days_per_year_(days_per_year), days_(tape.days.size() + 1) {}

  // Chooses the bars [start, stop) for the runs that follow.
  void cover(std::size_t start, std::size_t stop) {
    bars_ = stop - start;
    first_day = tape_.rows[start].day;
    count = tape_.rows[stop - 1].day - first_day + 1;
    const std::size_t padded = count + kLanes;
    for (auto* each : {&returns, &skill, &market, &exposure_, &fall_}) each->assign(padded, 0);
    equity_.assign(padded, 1);
    exposure_sums_.assign(kExposureDays + padded, 0);
    shares_.assign(padded, 0);
    for (std::size_t i = 1; i < count; ++i) shares_[i] = 1.0 / double(std::min(i, kExposureDays));
    std::copy_n(&tape_.day_return[first_day], count, market.begin());
    const double first_close = count > 1 ? tape_.day_close[first_day] : tape_.close[stop - 1];
    market[0] = first_close / tape_.rows[start].open - 1;
    if (count > 1) market[count - 1] = tape_.close[stop - 1] / tape_.day_close[first_day + count - 2] - 1;
  }

  Book open_book() {
    std::memset(&days_[first_day], 0, count * sizeof(Book::Day));
    days_.back() = {1, 0, 0, 0};
    return Book(*this);
  }

  Score score(const Book& book, Costs costs) {
    mark_days();
    const Moments plain = moments(returns), skilled = moments(skill);
    const auto annual = [&](double mean, double deviation) {
      const double ratio = mean / deviation * std::sqrt(days_per_year_);
      return std::isfinite(ratio) ? ratio : 0.0;
    };
    const auto share = [](std::int64_t part, std::int64_t whole) { return whole ? double(part) / double(whole) : 0.0; };
    return {
        .total_return = equity_[count] - 1,
        .sharpe = annual(plain.mean, plain.deviation),
        .skill_sharpe = annual(skilled.mean, skilled.deviation),
        .cost_sharpe = annual(book.turnover_ * (costs.fee + costs.slippage) / double(count), skilled.deviation),
        .daily_drawdown = deepest_fall(),
        .time_in_market = std::min(1.0, share(book.bars_, std::int64_t(bars_))),
        .mean_bars_held = share(book.bars_, book.trades_),
        .long_share = share(book.long_bars_, book.bars_),
        .trend_share = share(book.with_trend_, book.trades_),
        .trades = book.trades_,
        .behaviour = book.behaviour_,
    };
  }

  // Of the last run scored: `count` days from `first_day`, then zeros.
  std::size_t first_day = 0, count = 0;
  std::vector<double> returns, skill, market;

 private:
  // Sums run in four fixed lanes, so that every instruction set adds in the same order.
  static constexpr std::size_t kLanes = 4;
  using Lanes = double __attribute__((vector_size(kLanes * sizeof(double)), aligned(8), may_alias));
  struct Moments {
    double mean, deviation;
  };

  void mark_days() {
    const std::size_t n = count;
    const Book::Day* days = days_.data();
    const double* close = &tape_.day_close[first_day];
    double* __restrict equity = equity_.data();  // [0] is starting equity
    double* __restrict exposure = exposure_.data();
    double* __restrict fall = fall_.data();
    std::size_t latest = days_.size() - 1;
    double peak = 1, held = 0;
    for (std::size_t i = 0; i < n; ++i) {
      const Book::Day& today = days[first_day + i];
      exposure[i] = (held + today.traded) * close[i];
      latest ^= (latest ^ (first_day + i)) & -today.filled;  // a branch here would be mispredicted daily
      held = days[latest].held;
      equity[i + 1] = days[latest].cash + held * close[i];
      fall[i] = peak = std::max(peak, equity[i + 1]);
    }
    // Adding the smallest double changes no equity but zero, after which returns are 0 / tiny.
    constexpr double tiny = std::numeric_limits<double>::min();
    double* __restrict daily = returns.data();
    for (std::size_t i = 0; i < n; ++i) {
      daily[i] = (equity[i + 1] - equity[i]) / (equity[i] + tiny);
      exposure[i] = exposure[i] * (equity[i + 1] > 0 ? 1.0 : 0.0) / (equity[i + 1] + tiny);
      fall[i] = 1 - equity[i + 1] / fall[i];
    }
    double* __restrict sums = exposure_sums_.data();  // [kExposureDays + i] sums the days before i
    double sum = 0;
    for (std::size_t i = 0; i < n; ++i) sums[kExposureDays + i + 1] = sum += exposure[i];
    double* __restrict out = skill.data();
    const double *shares = shares_.data(), *moves = market.data();
    for (std::size_t i = 0; i < n; ++i) out[i] = daily[i] - moves[i] * (sums[kExposureDays + i] - sums[i]) * shares[i];
  }

  Moments moments(const std::vector<double>& values) const {
    Lanes sums{}, squares{};
    for (std::size_t i = 0; i < count; i += kLanes) {
      const Lanes each = *reinterpret_cast<const Lanes*>(&values[i]);
      sums += each;
      squares += each * each;
    }
    const double n = double(count), sum = sums[0] + sums[1] + sums[2] + sums[3];
    return {sum / n, std::sqrt((squares[0] + squares[1] + squares[2] + squares[3] - sum * sum / n) / (n - 1))};
  }

  double deepest_fall() const {
    Lanes deepest{};
    for (std::size_t i = 0; i < count; i += kLanes) {
      const Lanes each = *reinterpret_cast<const Lanes*>(&fall_[i]);
      deepest = each > deepest ? each : deepest;
    }
    return std::max({deepest[0], deepest[1], deepest[2], deepest[3]});
  }

  const Tape& tape_;
  double days_per_year_;
  std::size_t bars_ = 0;
  std::vector<Book::Day> days_;  // the last stands for the time before any fill
  std::vector<double> equity_, exposure_, exposure_sums_, shares_, fall_;
};

}  // namespace forven
