// What a position in one market is worth, bar by bar: its prices, its funding and its outcome.
#pragma once

#include <span>
#include <stdexcept>
#include <vector>

#include "hedged.hpp"

namespace forven {

struct Terms {
  std::vector<Funding> funding;  // one a bar, or none
  bool binary = false;
  std::size_t resolves_at = -1;  // the bar after whose close it pays `outcome`
  double outcome = 0;
};

// A hedge is laid on the main market's bars: where it has none, its open is NaN and its close is its last.
class Leg {
 public:
  Leg(std::span<const double> open, std::span<const double> close, const Terms& terms)
      : open(open.begin(), open.end()), close(close.begin(), close.end()), binary(terms.binary),
        worth_(terms.funding.empty() ? std::vector<double>() : this->close), resolves_at_(terms.resolves_at), outcome_(terms.outcome) {
    if (open.size() != close.size() || (!terms.funding.empty() && terms.funding.size() != close.size()))
      throw std::invalid_argument("bars: columns differ in length");
    if (!(outcome_ >= 0 && outcome_ <= 1) || (binary ? !terms.funding.empty() : resolves_at_ < size()))
      throw std::invalid_argument("terms: only a binary market resolves, from 0 to 1, and it pays no funding");
    const auto possible = [&](double price) { return price > 0 && price < (binary ? 1 : kNever); };
    bool started = false;
    for (std::size_t i = 0; i < size(); ++i) {
      const bool trades = !std::isnan(open[i]);
      started |= trades;
      if ((trades && !possible(open[i])) || (started && !possible(close[i])))
        throw std::invalid_argument("bars: prices must be positive, finite, and in a binary market below 1");
    }
    double gross = 0, last = 0;
    for (const Funding& each : terms.funding) {
      gross += std::abs(each.open - last) + std::abs(each.close - each.open);
      if (!std::isfinite(gross + each.inside)) throw std::invalid_argument("terms: funding must be finite");
      worth_[funding_.size()] -= each.close;
      funding_.push_back({each, gross});
      last = each.close;
    }
  }

  std::size_t size() const { return close.size(); }
  std::size_t resolves_at() const { return resolves_at_; }
  Kind kind() const { return binary ? Kind::kBinary : funding_.empty() ? Kind::kPlain : Kind::kFunded; }
  Funding funding(std::size_t at) const { return funding_.empty() ? Funding{} : Funding(funding_[at]); }
  Closing closing(std::size_t at) const { return {close[at], funding(at).close, at >= resolves_at_ ? outcome_ : std::nan("")}; }
  const double* worths() const { return (worth_.empty() ? close : worth_).data(); }  // `Closing::worth` on every bar
  LegBar bar(std::size_t at) const { return {open[at], funding(at).open, closing(at)}; }

  // Of a funded leg. No `Funding::worst` of the bars after `from`, up to `to`, is higher, rounding included.
  double funding_bound(std::size_t from, std::size_t to, int side) const {
    return side * funding_[from].close + (funding_[to].gross * (1 + 1e-9) - funding_[from].gross);
  }
  void prefetch_funding(std::size_t at) const { __builtin_prefetch(funding_.data() + at); }

  // Over the bars from `first` to `last`: the returns of a long and of a binary market's no share, and the funding
  // that the former paid. 0 where unknown.
  std::array<double, 3> returns(std::size_t first, std::size_t last, bool from_open) const {
    const auto price = [&](std::size_t at) { return at >= resolves_at_ ? outcome_ : close[at]; };
    const double before = from_open ? open[first] : price(first - 1), after = price(last);
    const double paid = funding(last).close - (from_open ? funding(first).open : funding(first - 1).close);
    const auto known = [](double value) { return std::isfinite(value) ? value : 0; };
    return {known((after - paid) / before - 1), binary ? known((1 - after) / (1 - before) - 1) : 0, known(paid / before)};
  }

  std::vector<double> open, close;
  bool binary;

 private:
  struct alignas(32) Row : Funding {
    double gross;  // the running total of every change's magnitude
  };
  std::vector<Row> funding_;
  std::vector<double> worth_;  // of a funded leg
  std::size_t resolves_at_;
  double outcome_;
};

}  // namespace forven
