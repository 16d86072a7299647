// Turns fills into daily marks and a score, without visiting the bars between them.
//
// - Days are the UTC days that have bars. The first day's return is from starting equity, and the market's is
//   from the first bar's open.
// - A day's exposure is the mean signed quantity held at its bars' closes, times its last close, over its last equity.
// - A day's skill return is its return, less the market's times the mean exposure of the previous five years. Days before
//   the first position are not counted, and on that day nothing is taken off.
// - A hedge's exposure and return are taken off likewise, but funding only on the two legs' net exposure, so that
//   collecting it while hedged is skill. In a binary market, a short's exposure is the value of its
//   no shares, and where the mean exposure is short, the return is theirs.
// - Sharpe ratios use the sample deviation, and are 0 when returns do not vary or there is only one day.
#pragma once

#include <cmath>
#include <cstring>
#include <tuple>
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
  static constexpr std::size_t kExposureYears = 5;

  // Counters stay apart from the arrays, so that the compiler can keep them in registers.
  class Book {
   public:
    explicit Book(Marks& marks) : rows_(marks.tape_.rows.data()), days_(marks.days_.data()) {}

    void charged(double, const Fill&) {}
    void moved(std::int64_t at, double quantity, double cash, double held) {
      const Tape::Row& row = rows_[at];
      Day& day = days_[row.day];
      day = {cash, held, day.traded + quantity * row.rest_of_day, ~std::uintptr_t(0)};
    }
    void closed(const RoundTrip& was) {
      const std::int64_t bars = std::max<std::int64_t>(was.exit_bar - was.entry_bar, 1);
      const bool is_long = was.side > 0;
      ++trades_;
      bars_ += bars;
      long_bars_ += is_long * bars;
      with_trend_ += is_long == bool(rows_[was.entry_bar].rose);
      turnover_ += was.turnover / was.entry_equity;
      behaviour_ = mix(behaviour_, std::uint64_t(was.exit_bar) << 32 | std::uint64_t(was.entry_bar) << 1 | is_long);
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

  Marks(const Tape& tape, double days_per_year) : tape_(tape), days_per_year_(days_per_year), days_(tape.days.size() + 1) {
    if (!(days_per_year > 0 && days_per_year <= 366)) throw std::invalid_argument("days_per_year: must be from 0 to 366");
    window_ = std::max<std::size_t>(1, std::size_t(std::lround(kExposureYears * days_per_year)));
  }

  // Chooses the bars [start, stop) for the runs that follow.
  void cover(std::size_t start, std::size_t stop) {
    start_ = start;
    bars_ = stop - start;
    first_day = tape_.rows[start].day;
    count = tape_.rows[stop - 1].day - first_day + 1;
    const std::size_t padded = count + 2 * kLanes;
    for (auto* each : {&returns, &skill, &market, &no_returns_, &funding_, &usual_, &exposure_, &peaks_}) each->assign(padded, 0);
    equity_.assign(padded, 1);
    exposure_sums_.assign(window_ + padded, 0);
    inverse_days_.assign(count + padded, 0);
    for (std::size_t i = 1; i < count; ++i) inverse_days_[count + i] = 1.0 / double(std::min(i, window_));
    for (std::size_t i = 0; i < count; ++i) std::tie(market[i], no_returns_[i], funding_[i]) = std::tuple_cat(day_returns(tape_.leg, i));
  }

  Book open_book() {
    std::memset(&days_[first_day], 0, count * sizeof(Book::Day));
    days_.back() = {1, 0, 0, 0};
    return Book(*this);
  }

  // A hedge, and for each day covered: the sum of the quantities held in it at the day's closes, what one unit of that
  // sum is worth, and its `Leg::returns`.
  struct Hedge {
    Leg leg;
    std::vector<double> held{}, value{};
    std::vector<std::array<double, 3>> returns{};
  };

  void cover(Hedge& hedge) const {
    hedge.value.clear(), hedge.returns.clear();
    for (std::size_t i = 0, day = first_day; i < count; ++i, ++day) {
      hedge.value.push_back(hedge.leg.close[last_bar(i)] / double(tape_.day_starts[day + 1] - tape_.day_starts[day]));
      hedge.returns.push_back(day_returns(hedge.leg, i));
    }
  }

  Score score(const Book& book, Costs costs, const Hedge* hedge = nullptr) {
    mark_equity();
    const double deepest_fall = mark_returns();
    std::size_t first = 0;
    while (first < count && !days_[first_day + first].filled) ++first;
    shares_ = &inverse_days_[count - first];
    const auto [plain, skilled] = hedge || tape_.leg.binary ? mark_legs_skill(hedge) : mark_skill<true>();
    const auto annual = [&](double mean, double deviation) {
      const double ratio = mean / deviation * std::sqrt(days_per_year_);
      return std::isfinite(ratio) && deviation > kRounding * std::abs(mean) + 1e-14 ? ratio : 0.0;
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
  static constexpr double kRounding = 1e-6;  // a deviation this small beside the mean is left over from the sums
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
    const double *close = &tape_.day_close[first_day], *worth = tape_.leg.kind() == Kind::kFunded ? &tape_.day_worth[first_day] : close;
    double *equity = equity_.data(), *value = exposure_.data(), *peaks = peaks_.data();  // equity[0] is the start
    double peak = 1, held = 0;
    for (std::size_t i = 0; i < n; ++i, ++today) {
      value[i] = (held + today->traded) * close[i];
      // Chosen by a mask, since a branch here would be mispredicted daily.
      latest = reinterpret_cast<const Book::Day*>((std::uintptr_t(latest) & ~today->filled) |
                                                  (std::uintptr_t(today) & today->filled));
      held = latest->held;
      const double marked = equity[i + 1] = latest->cash + held * worth[i];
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

  std::size_t last_bar(std::size_t i) const { return std::min(tape_.day_starts[first_day + i + 1], start_ + bars_) - 1; }
  std::array<double, 3> day_returns(const Leg& leg, std::size_t i) const {
    return leg.returns(i ? tape_.day_starts[first_day + i] : start_, last_bar(i), i == 0);
  }

  // Adds to `drift_` what the usual exposure to a leg would have earned. `exposure_` holds its yes-priced exposures.
  void add_drift(const Hedge* hedge) {
    const Leg& leg = hedge ? hedge->leg : tape_.leg;
    double sum = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const auto [yes, no, funding] = hedge ? hedge->returns[i] : std::array{market[i], no_returns_[i], funding_[i]};
      const double usual = sum * shares_[i];
      drift_[i] += usual * (leg.binary && usual < 0 ? -no : yes);
      if (!hedge) usual_[i] = usual;
      else if (usual * usual_[i] < 0) drift_[i] += std::copysign(std::min(std::abs(usual), std::abs(usual_[i])), usual) * (funding - funding_[i]);
      if (leg.binary && exposure_[i] < 0) exposure_[i] *= 1 / leg.close[last_bar(i)] - 1;
      sum += exposure_[i] - (i < window_ ? 0 : exposure_[i - window_]);
    }
  }

  __attribute__((noinline)) std::array<Moments, 2> mark_legs_skill(const Hedge* hedge) {
    drift_.assign(skill.size(), 0);
    add_drift(nullptr);
    if (hedge) {
      for (std::size_t i = 0; i < count; ++i) {
        const double held = hedge->held[i], equity = equity_[i + 1], share = held * hedge->value[i] / equity;
        exposure_[i] = (held != 0) & (equity > 0) ? share : 0;
      }
      add_drift(hedge);
    }
    return mark_skill<false>();
  }

  // Gives the moments of plain returns and of skill returns. Unless `simple`, what is taken off is `drift_`.
  template <bool simple>
  std::array<Moments, 2> mark_skill() {
    const std::size_t n = count;
    const double* exposure = exposure_.data();
    double* sums = exposure_sums_.data();  // [window_ + i] sums the days before i
    double sum = 0;
    for (std::size_t i = 0; simple && i < n; i += 2) {
      sums[window_ + i + 1] = sum + exposure[i];
      sums[window_ + i + 2] = sum += exposure[i] + exposure[i + 1];
    }
    double *daily = returns.data(), *out = skill.data(), *shares = shares_, *moves = market.data();
    Lanes plain_sum{}, plain_squares{}, skill_sum{}, skill_squares{};
    for (std::size_t i = 0; i < n; i += kLanes) {
      const Lanes usual = (lanes(sums + window_ + i) - lanes(sums + i)) * lanes(shares + i);
      const Lanes drift = simple ? lanes(moves + i) * usual : lanes(drift_.data() + i);
      const Lanes plain = lanes(daily + i), skilled = lanes(out + i) = plain - drift;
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
  std::size_t window_, start_ = 0, bars_ = 0;
  std::vector<Book::Day> days_;  // the last stands for the time before any fill
  std::vector<double> equity_, exposure_, exposure_sums_, peaks_, no_returns_, funding_, usual_, drift_;
  std::vector<double> inverse_days_;  // `count` zeros, then for each day one over the days in its window
  double* shares_ = nullptr;          // the part of that which begins its count at the first position
};

}  // namespace forven
