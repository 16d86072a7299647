// Indicators as streaming state: `step` takes one bar's inputs and gives that bar's value.
// NaN means "not known": during warm-up, and while a NaN input is inside the window.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "lanes.hpp"

namespace forven {

inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// Infinity becomes NaN; anything else is unchanged.
template <class T>
T finite_only(T x) { return x + (x - x); }

// Rolling sums of terms of the last n samples, in amortised constant time. The window is the tail of the
// previous block of n plus the head of the current one, so nothing is ever subtracted and no error builds up.
// Terms are taken about an anchor that lies in the window, which makes a flat window's spread exactly zero.
template <class Terms>
class Window {
 public:
  using Sample = typename Terms::Sample;
  using Sums = decltype(Terms::of(Sample{}, Sample{}, 0.0));

  explicit Window(int n) : samples_(n, Terms::unknown), tails_(n + 1, Terms::nothing), size_(n), at_(n) {}

  Sums push(Sample x) {
    if (at_ == size_) [[unlikely]] start_block(x);
    samples_[at_] = x;
    head_ = Terms::join(head_, Terms::of(x, anchor_, double(at_)));
    return Terms::join(head_, tails_[++at_]);
  }
  Sample anchor() const { return anchor_; }
  // The newest sample's distance from the anchor, in bars.
  int offset() const { return at_ - 1; }

 private:
  void start_block(Sample x) {
    Sums tail = Terms::nothing;
    for (int i = size_ - 1; i > 0; --i)
      tails_[i] = tail = Terms::join(tail, Terms::of(samples_[i], x, double(i - size_)));
    anchor_ = x;
    head_ = Terms::nothing;
    at_ = 0;
  }

  std::vector<Sample> samples_;
  std::vector<Sums> tails_;
  Sample anchor_{};
  Sums head_{};
  int size_, at_;
};

template <std::size_t N>
struct Added {
  using Sample = double;
  using Sums = std::array<double, N>;
  static constexpr double unknown = kUnknown;
  static constexpr Sums nothing{};
  static Sums join(Sums a, const Sums& b) {
    for (std::size_t i = 0; i < N; ++i) a[i] += b[i];
    return a;
  }
};
struct Total : Added<1> {
  static Sums of(double x, double, double) { return {x}; }
};
struct Offsets : Added<1> {
  static Sums of(double x, double anchor, double) { return {x - anchor}; }
};
struct Squares : Added<2> {
  static Sums of(double x, double anchor, double) { return {x - anchor, (x - anchor) * (x - anchor)}; }
};
struct Timed : Added<2> {
  static Sums of(double x, double anchor, double time) { return {x - anchor, (x - anchor) * time}; }
};
struct Paired : Added<3> {
  using Sample = std::array<double, 2>;
  static constexpr Sample unknown{kUnknown, kUnknown};
  static Sums of(Sample s, Sample anchor, double) {
    const double x = s[0] - anchor[0], y = s[1] - anchor[1];
    return {x, y, x * y};
  }
};
// The second term is zero, or NaN when any sample is.
template <int Sign>
struct Extreme : Added<2> {
  static constexpr Sums nothing{-std::numeric_limits<double>::infinity(), 0};
  static Sums of(double x, double, double) { return {Sign * x, x - x}; }
  static Sums join(const Sums& a, const Sums& b) { return {std::max(a[0], b[0]), a[1] + b[1]}; }
};

template <class Terms>
struct Rolling {
  explicit Rolling(int n) : window(n), n(n), share(1.0 / n) {}
  Window<Terms> window;
  double n, share;
};

struct Sma : Rolling<Offsets> {
  using Rolling::Rolling;
  double step(double x) {
    const double sum = window.push(x)[0];
    return window.anchor() + sum / n;
  }
};

struct Sum : Rolling<Total> {
  using Rolling::Rolling;
  double step(double x) { return window.push(x)[0]; }
};

// Of the population, as TA-Lib's is.
struct Variance : Rolling<Squares> {
  using Rolling::Rolling;
  double step(double x) {
    const auto [sum, squares] = window.push(x);
    return std::max((squares - sum * sum * share) * share, 0.0);
  }
};

template <int Sign>
struct RollingExtreme : Rolling<Extreme<Sign>> {
  using Rolling<Extreme<Sign>>::Rolling;
  double step(double x) {
    const auto [extreme, unknown] = this->window.push(x);
    return Sign * extreme + unknown;
  }
};

// The least-squares slope, per bar; 0 for a window of one.
struct Slope : Rolling<Timed> {
  using Rolling::Rolling;
  double step(double x) {
    const auto [sum, timed] = window.push(x);
    const double middle = window.offset() - (n - 1) / 2;
    return finite_only((timed - middle * sum) / std::max(n * (n * n - 1) / 12, 0.5));
  }
};

struct Covariance : Rolling<Paired> {
  using Rolling::Rolling;
  double step(double x, double y) {
    const auto sums = window.push({x, y});
    return (sums[2] - sums[0] * sums[1] * share) * share;
  }
};

// Starts from the mean of the first n inputs. A later NaN is passed through and leaves the average as it was.
class Smoothed {
 public:
  Smoothed(int n, double weight) : size_(n), weight_(weight) {}
  double step(double x) {
    if (std::isnan(x)) [[unlikely]] return x;
    if (seen_ == size_) [[likely]] return value_ += weight_ * (x - value_);
    return update<double>(x, value_, seen_);
  }
  // The same step with no branch, on state that is kept elsewhere, so that many members can take it at once.
  template <class T, class V>
  V update(V x, V& value, V& seen) const {
    const V count = seen == T(size_) ? seen : seen + 1;
    const V next = value + (seen == T(size_) ? T(weight_) * (x - value) : (x - value) / count);
    seen = x == x ? count : seen;
    value = x == x ? next : value;
    return count == T(size_) ? next : V{} + T(kUnknown);
  }

 private:
  double size_, weight_, seen_ = 0, value_ = 0;
};
struct Ema : Smoothed {
  explicit Ema(int n) : Smoothed(n, 2.0 / (n + 1)) {}
};
struct Wilder : Smoothed {
  explicit Wilder(int n) : Smoothed(n, 1.0 / n) {}
};

// The last n inputs, in no particular order.
class Recent {
 public:
  explicit Recent(int n) : values(n, kUnknown) {}
  // Returns the input that leaves.
  double push(double x) {
    std::swap(x, values[at_]);
    if (++at_ == values.size()) at_ = 0;
    return x;
  }
  std::vector<double> values;

 private:
  std::size_t at_ = 0;
};

struct Lag : Recent {
  using Recent::Recent;
  double step(double x) { return push(x); }
};

// The share of the window that is at or below the newest value.
struct Rank : Recent {
  explicit Rank(int n) : Recent(n), known(n) {}
  double step(double x) {
    push(x);
    long below = 0;
    for (const double each : values) below += each <= x;
    return double(below) / double(values.size()) + known.step(x - x);
  }
  Sum known;
};

struct MeanDeviation : Recent {
  explicit MeanDeviation(int n) : Recent(n), mean(n) {}
  double step(double x) {
    push(x);
    const double centre = mean.step(x);
    // Several running sums, since one would make each addition wait for the last.
    const auto [total] = sum_over<double, 1>(Width<16>{}, values.size(), [&]<class V>(V* sums, std::size_t at) {
      sums[0] += magnitude(load<V>(values.data() + at) - centre);
    });
    return total / double(values.size());
  }
  Sma mean;
};

struct Cumulative {
  double step(double x) { return std::isnan(x) ? x : total += x; }
  double total = 0;
};

// Conditions are numbers too: 1 for true, 0 for false, NaN for not yet known.
inline bool is_true(auto x) { return x < 0 || x > 0; }
template <class T = double>
T truth(bool yes, bool no) { return yes ? T(1) : no ? T(0) : T(kUnknown); }

struct BarsSince {
  double step(double x) { return bars = is_true(x) ? 0 : bars + 1; }
  double bars = kUnknown;
};

// True on any of the last n bars; false once false on all of them.
struct Within {
  explicit Within(int n) : n(n) {}
  double step(double x) {
    false_run = x == 0 ? false_run + 1 : 0;
    return truth(since.step(x) < n, false_run >= n);
  }
  double n, false_run = 0;
  BarsSince since;
};

}  // namespace forven
