// A price history, laid out for the simulator.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

#include "leg.hpp"
#include "pages.hpp"
#include "vectors.hpp"

namespace forven {

class Tape {
 public:
  // All that a fill reads, in half a cache line.
  struct alignas(32) Row : Bar {
    float rest_of_day;  // the share of the day's bars from this one on
    std::uint32_t day : 31;
    std::uint32_t rose : 1;  // over the kTrendBars before this open
  };
  static constexpr std::size_t kTrendBars = 24;

  using Column = std::span<const double>;
  Tape(std::span<const std::int64_t> stamps, Column open, Column high, Column low, Column close, const Terms& terms)
      : rows(stamps.size()), leg(open, close, terms), low_(low.begin(), low.end()), high_(high.begin(), high.end()) {
    const std::size_t bars = stamps.size();
    if (bars == 0 || bars >= 1u << 31) throw std::invalid_argument("bars: need between 1 and 2^31");
    if (open.size() != bars || high.size() != bars || low.size() != bars || close.size() != bars)
      throw std::invalid_argument("bars: columns differ in length");
    for (std::size_t i = 0; i < bars; ++i) {
      if (i && stamps[i] <= stamps[i - 1]) throw std::invalid_argument("bars: stamps must rise");
      if (!(low[i] > 0 && high[i] < (leg.binary ? 1 : kNever) && low[i] <= open[i] && low[i] <= close[i] && open[i] <= high[i] && close[i] <= high[i]))
        throw std::invalid_argument("bars: prices must be positive, finite, and between the low and the high");
      const std::int64_t day = stamps[i] / 86'400 - (stamps[i] % 86'400 < 0);
      if (days.empty() || days.back() != day) {
        days.push_back(day);
        day_starts.push_back(i);
      }
      rows[i] = {{open[i], high[i], low[i]}, 0, std::uint32_t(days.size() - 1), open[i] > open[i - std::min(i, kTrendBars)]};
    }
    day_starts.push_back(bars);
    for (std::size_t day = 0; day < days.size(); ++day) {
      const std::size_t from = day_starts[day], to = day_starts[day + 1];
      for (std::size_t i = from; i < to; ++i) rows[i].rest_of_day = float(to - i) / float(to - from);
      day_close.push_back(close[to - 1]);
      day_worth.push_back(leg.closing(to - 1).worth());
    }
    index_extremes();
  }

  std::size_t size() const { return rows.size(); }

  // The first bar in [from, to) that touches either price, else `to`.
  template <class Vectors>
  std::size_t first_touch(std::size_t from, std::size_t to, Quiet quiet) const {
    do {
      const Range& ahead = reach_[from / kBlock];
      if ((ahead.low > quiet.lower) & (ahead.high < quiet.upper)) {
        from = from / kBlock * kBlock + kReach;
      } else if (const unsigned mask = Vectors::touches(&low_[from], &high_[from], quiet.lower, quiet.upper)) {
        return std::min(to, from + std::countr_zero(mask));
      } else {
        from += kScan;
      }
    } while (from < to);
    return to;
  }

  // `Bar::trades_through` for the 64 bars that start at `from`, each with its own price.
  template <class Vectors>
  Word trades_through(int direction, std::size_t from, const double* prices) const {
    return direction > 0 ? Vectors::template compare<Test::kLess>(&low_[from], prices)
                         : Vectors::template compare<Test::kLess>(prices, &high_[from]);
  }

  Pages<Row> rows;
  Leg leg;
  std::vector<std::int64_t> days;  // since 1970; only those with bars
  std::vector<double> day_close, day_worth;  // without and with funding
  std::vector<std::size_t> day_starts;       // and then the number of bars

 private:
  static constexpr std::size_t kScan = 16, kBlock = 64, kReach = 4 * kBlock;
  struct Range {
    double low = kNever, high = -kNever;
    void cover(Range other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
  };

  void index_extremes() {
    reach_.resize((size() + kReach) / kBlock + 1);
    for (std::size_t i = 0; i < size(); ++i) reach_[i / kBlock].cover({low_[i], high_[i]});
    for (std::size_t block = 0; block * kBlock < size(); ++block)
      for (std::size_t next = 1; next < kReach / kBlock; ++next) reach_[block].cover(reach_[block + next]);
    low_.resize(size() + kBlock, kNever);
    high_.resize(size() + kBlock, -kNever);
  }

  std::vector<double> low_, high_;
  std::vector<Range> reach_;  // of the kReach bars from the start of each block
};

}  // namespace forven
