#include "operations.hpp"

#include <type_traits>

#include "indicators.hpp"
#include "vectors.hpp"

namespace forven {
namespace {

template <class Indicator>
constexpr int kInputs = requires(Indicator each) { each.step(0.0); }        ? 1
                        : requires(Indicator each) { each.step(0.0, 0.0); } ? 2
                                                                            : 3;

template <class Indicator>
Indicator make(int window) {
  if constexpr (std::is_default_constructible_v<Indicator>) return {};
  else return Indicator(window);
}

template <class Indicator>
double step(Indicator& indicator, const double* a, const double* b, const double* c, std::size_t i) {
  if constexpr (kInputs<Indicator> == 1) return indicator.step(a[i]);
  else if constexpr (kInputs<Indicator> == 2) return indicator.step(a[i], b[i]);
  else return indicator.step(a[i], b[i], c[i]);
}

template <class Indicator>
void batch(const Operands& operands, int window, double* out, std::size_t bars) {
  with_best_vectors([&](auto) {
    Indicator indicator = make<Indicator>(window);
    for (std::size_t from = 0; from < bars; from += kChunk) {
      const auto chunk = [&](int i) { return operands[i].data + (operands[i].advances ? from : 0); };
      const double *a = chunk(0), *b = chunk(1), *c = chunk(2);
      double* __restrict into = out + from;
      const std::size_t count = std::min(kChunk, bars - from);
      for (std::size_t i = 0; i < count; ++i) into[i] = step(indicator, a, b, c, i);
    }
  });
}

template <class Indicator>
struct Streamed final : State {
  explicit Streamed(int window) : indicator(make<Indicator>(window)) {}
  double step(const std::array<double, kMaxInputs>& inputs) override {
    return forven::step(indicator, &inputs[0], &inputs[1], &inputs[2], 0);
  }
  Indicator indicator;
};

constexpr int kMaxWindow = 100'000;
constexpr int kMaxScannedWindow = 2'000;  // for indicators that read their whole window on every bar

template <class Indicator>
constexpr Operation row(const char* name, int max_window = kMaxWindow) {
  return {name,
          kInputs<Indicator>,
          std::is_default_constructible_v<Indicator> ? 0 : max_window,
          std::is_empty_v<Indicator>,
          batch<Indicator>,
          [](int window) -> std::unique_ptr<State> { return std::make_unique<Streamed<Indicator>>(window); }};
}

// clang-format off
struct Less { double step(double a, double b) { return truth(a < b, a >= b); } };
struct LessEqual { double step(double a, double b) { return truth(a <= b, a > b); } };
struct Equal { double step(double a, double b) { return truth(a == b, a < b || a > b); } };
struct And { double step(double a, double b) { return truth(is_true(a) && is_true(b), a == 0 || b == 0); } };
struct Or { double step(double a, double b) { return truth(is_true(a) || is_true(b), a == 0 && b == 0); } };
struct Not { double step(double a) { return truth(a == 0, is_true(a)); } };
struct Where { double step(double test, double a, double b) { return is_true(test) ? a : test == 0 ? b : kUnknown; } };
struct Add { double step(double a, double b) { return finite_only(a + b); } };
struct Subtract { double step(double a, double b) { return finite_only(a - b); } };
struct Multiply { double step(double a, double b) { return finite_only(a * b); } };
struct Divide { double step(double a, double b) { return finite_only(a / b); } };
struct Remainder { double step(double a, double b) { return finite_only(a - b * std::floor(a / b)); } };
struct Power { double step(double a, double b) { return finite_only(std::pow(a, b) + (a - a) + (b - b)); } };
struct Min { double step(double a, double b) { return std::min(a, b) + (b - b); } };
struct Max { double step(double a, double b) { return std::max(a, b) + (b - b); } };
struct Abs { double step(double a) { return std::abs(a); } };
struct Sign { double step(double a) { return a > 0 ? 1 : a < 0 ? -1 : a; } };
struct Sqrt { double step(double a) { return std::sqrt(a); } };
struct Log { double step(double a) { return finite_only(std::log(a)); } };
struct Exp { double step(double a) { return finite_only(std::exp(a)); } };
// clang-format on

constexpr Operation kTable[] = {
    {"constant"},
    {"input"},
    {"store", 1},
    row<Less>("less"),
    row<LessEqual>("less_equal"),
    row<Equal>("equal"),
    row<And>("and"),
    row<Or>("or"),
    row<Not>("not"),
    row<Lag>("lag"),
    row<Within>("within"),
    row<Multiply>("multiply"),
    row<Where>("where"),
    row<Add>("add"),
    row<Subtract>("subtract"),
    row<Divide>("divide"),
    row<Remainder>("remainder"),
    row<Power>("power"),
    row<Min>("min"),
    row<Max>("max"),
    row<Abs>("abs"),
    row<Sign>("sign"),
    row<Sqrt>("sqrt"),
    row<Log>("log"),
    row<Exp>("exp"),
    row<Sma>("sma"),
    row<Sum>("sum"),
    row<Variance>("variance"),
    row<RollingExtreme<1>>("highest"),
    row<RollingExtreme<-1>>("lowest"),
    row<Slope>("slope"),
    row<Covariance>("covariance"),
    row<Ema>("ema"),
    row<Wilder>("wilder"),
    row<Rank>("rank", kMaxScannedWindow),
    row<MeanDeviation>("mean_deviation", kMaxScannedWindow),
    row<Cumulative>("cumulative"),
    row<BarsSince>("bars_since"),
};

}  // namespace

std::span<const Operation> operations() { return kTable; }

}  // namespace forven
