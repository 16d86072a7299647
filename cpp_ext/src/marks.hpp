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
      day = {account.cash(), account.held(), day.traded + quantity * row.rest_of_day, ~std::uintptr_t(0)};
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
      std::uintptr_t filled;  // all ones if there was a fill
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
    const std::size_t padded = count + 2 * kLanes;
    for (auto* each : {&returns, &skill, &market, &exposure_, &peaks_}) each->assign(padded, 0);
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
    mark_equity();
    const double deepest_fall = mark_returns();
    const auto [plain, skilled] = mark_skill();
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
        .daily_drawdown = deepest_fall,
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

  static Lanes& lanes(double* at) { return *reinterpret_cast<Lanes*>(at); }
  static double total(Lanes each) { return each[0] + each[1] + each[2] + each[3]; }

  // Carries the account from fill to fill. Past the last day, equity stays as it is and nothing is held.
  void mark_equity() {
    const std::size_t n = count;
    const Book::Day *today = &days_[first_day], *latest = &days_.back();
    const double* close = &tape_.day_close[first_day];
    double *equity = equity_.data(), *value = exposure_.data(), *peaks = peaks_.data();  // equity[0] is the start
    double peak = 1, held = 0;
    for (std::size_t i = 0; i < n; ++i, ++today) {
      value[i] = (held + today->traded) * close[i];
      // Chosen by a mask, since a branch here would be mispredicted daily.
      latest = reinterpret_cast<const Book::Day*>((std::uintptr_t(latest) & ~today->filled) |
                                                  (std::uintptr_t(today) & today->filled));
      held = latest->held;
      const double marked = equity[i + 1] = latest->cash + held * close[i];
      peaks[i] = peak = std::max(peak, marked);
    }
    std::fill_n(equity + n + 1, kLanes, equity[n]);
    std::fill_n(peaks + n, kLanes, peak);
  }

  // Gives the deepest fall.
  double mark_returns() {
    double *equity = equity_.data(), *exposure = exposure_.data(), *peaks = peaks_.data(), *daily = returns.data();
    const Lanes zero{};
    Lanes lowest = zero + 1;
    for (std::size_t i = 0, n = count; i < n; i += kLanes) {
      const Lanes before = lanes(equity + i), after = lanes(equity + i + 1), kept = after / lanes(peaks + i);
      lanes(daily + i) = before > 0 ? (after - before) / before : zero;
      lanes(exposure + i) = after > 0 ? lanes(exposure + i) / after : zero;
      lowest = kept < lowest ? kept : lowest;
    }
    return 1 - std::min({lowest[0], lowest[1], lowest[2], lowest[3]});
  }

  // Gives the moments of plain returns and of skill returns.
  std::array<Moments, 2> mark_skill() {
    const std::size_t n = count;
    const double* exposure = exposure_.data();
    double* sums = exposure_sums_.data();  // [kExposureDays + i] sums the days before i
    double sum = 0;
    for (std::size_t i = 0; i < n; i += 2) {
      sums[kExposureDays + i + 1] = sum + exposure[i];
      sums[kExposureDays + i + 2] = sum += exposure[i] + exposure[i + 1];
    }
    double *daily = returns.data(), *out = skill.data(), *shares = shares_.data(), *moves = market.data();
    Lanes plain_sum{}, plain_squares{}, skill_sum{}, skill_squares{};
    for (std::size_t i = 0; i < n; i += kLanes) {
      const Lanes usual = (lanes(sums + kExposureDays + i) - lanes(sums + i)) * lanes(shares + i);
      const Lanes plain = lanes(daily + i), skilled = lanes(out + i) = plain - lanes(moves + i) * usual;
      plain_sum += plain;
      plain_squares += plain * plain;
      skill_sum += skilled;
      skill_squares += skilled * skilled;
    }
    const auto moments = [days = double(n)](double sum, double squares) {
      return Moments{sum / days, std::sqrt((squares - sum * sum / days) / (days - 1))};
    };
    return {moments(total(plain_sum), total(plain_squares)), moments(total(skill_sum), total(skill_squares))};
  }

  const Tape& tape_;
  double days_per_year_;
  std::size_t bars_ = 0;
  std::vector<Book::Day> days_;  // the last stands for the time before any fill
  std::vector<double> equity_, exposure_, exposure_sums_, shares_, peaks_;
};

}  // namespace forven
