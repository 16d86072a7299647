#include "operations.hpp"

#include <type_traits>

#include "indicators.hpp"
#include "interrupt.hpp"
#include "lanes.hpp"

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

template <class Indicator, class T>
T step(Indicator& indicator, const T* a, const T* b, const T* c, std::size_t i) {
  if constexpr (kInputs<Indicator> == 1) return T(indicator.step(a[i]));
  else if constexpr (kInputs<Indicator> == 2) return T(indicator.step(a[i], b[i]));
  else return T(indicator.step(a[i], b[i], c[i]));
}

template <class Indicator, class T>
void batch(const OperandsOf<T>& operands, int window, T* out, std::size_t bars) {
  with_lanes<T>([&](auto) {
    Indicator indicator = make<Indicator>(window);
    for (std::size_t from = 0; from < bars; from += kChunk) {
      const T *a = operands[0].from(from), *b = operands[1].from(from), *c = operands[2].from(from);
      T* __restrict into = out + from;
      const std::size_t count = std::min(kChunk, bars - from);
      for (std::size_t i = 0; i < count; ++i) into[i] = step(indicator, a, b, c, i);
      // Only a scan can take so long that it must be stopped part way.
      if constexpr (std::is_same_v<Indicator, Rank> || std::is_same_v<Indicator, MeanDeviation>) count_work(count * window);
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

template <class Indicator, class T>
struct Across final : PanelState<T> {
  Across(int window, std::size_t members) : indicators(members, make<Indicator>(window)), last(members, T(kUnknown)) {}
  void step(const OperandsOf<T>& operands, const T* status, std::size_t rows, T* out) override {
    for (std::size_t n = last.size(), at = 0; at < rows * n; at += n) {
      const T *a = operands[0].from(at), *b = operands[1].from(at), *c = operands[2].from(at);
      for (std::size_t i = 0; i < n; ++i) {
        if (status[at + i] == kTrading) last[i] = forven::step(indicators[i], a, b, c, i);
        out[at + i] = last[i];
      }
    }
  }
  std::vector<Indicator> indicators;
  std::vector<T> last;
};

// A search smooths every signal, so this one is done in vectors.
template <std::derived_from<Smoothed> Indicator, class T>
struct Across<Indicator, T> final : PanelState<T> {
  Across(int window, std::size_t members) : average(window), values(members), seen(members), last(members, T(kUnknown)) {}
  void step(const OperandsOf<T>& operands, const T* status, std::size_t rows, T* out) override {
    with_lanes<T>([&](auto width) {
      for (std::size_t n = last.size(), at = 0; at < rows * n; at += n) {
        const auto step_lanes = [average = average, x = operands[0].from(at), trading = status + at, into = out + at, values = values.data(),
                                 seen = seen.data(), last = last.data()]<class V>(V*, std::size_t i) {
          const auto trades = load<V>(trading + i) == T(kTrading);
          V value = load<V>(values + i), count = load<V>(seen + i);
          const V next = average.template update<T>(trades ? load<V>(x + i) : V{} + T(kUnknown), value, count);
          const V result = trades ? next : load<V>(last + i);
          store(values + i, value), store(seen + i, count), store(last + i, result), store(into + i, result);
        };
        sum_over<T, 1>(width, n, step_lanes);
      }
    });
  }
  Indicator average;
  std::vector<T> values, seen, last;
};

template <class Indicator, class T>
constexpr Form<T> form() {
  if constexpr (std::is_empty_v<Indicator>) return {batch<Indicator, T>};
  else {
    const auto across = [](int window, std::size_t members) -> std::unique_ptr<PanelState<T>> {
      return std::make_unique<Across<Indicator, T>>(window, members);
    };
    if constexpr (std::is_same_v<T, double>) return {batch<Indicator, T>, across};
    else return {nullptr, across};
  }
}

constexpr int kWindowEffort = 3, kLibraryEffort = 10, kSortEffort = 30;

template <class Indicator>
constexpr Operation row(const char* name, int max_window = kMaxWindow, int effort = std::is_empty_v<Indicator> ? 1 : kWindowEffort) {
  return {name,
          kInputs<Indicator>,
          std::is_default_constructible_v<Indicator> ? 0 : max_window,
          std::is_empty_v<Indicator>,
          [](int window) -> std::unique_ptr<State> { return std::make_unique<Streamed<Indicator>>(window); },
          {form<Indicator, double>(), form<Indicator, float>()},
          effort};
}

// clang-format off
struct Less { template <class T> T step(T a, T b) { return truth<T>(a < b, a >= b); } };
struct LessEqual { template <class T> T step(T a, T b) { return truth<T>(a <= b, a > b); } };
struct Equal { template <class T> T step(T a, T b) { return truth<T>(a == b, a < b || a > b); } };
struct And { template <class T> T step(T a, T b) { return truth<T>(is_true(a) && is_true(b), a == 0 || b == 0); } };
struct Or { template <class T> T step(T a, T b) { return truth<T>(is_true(a) || is_true(b), a == 0 && b == 0); } };
struct Not { template <class T> T step(T a) { return truth<T>(a == 0, is_true(a)); } };
struct Where { template <class T> T step(T test, T a, T b) { return is_true(test) ? a : test == 0 ? b : T(kUnknown); } };
struct OrElse { template <class T> T step(T a, T b) { return a == a ? a : b; } };
struct Add { template <class T> T step(T a, T b) { return finite_only(a + b); } };
struct Subtract { template <class T> T step(T a, T b) { return finite_only(a - b); } };
struct Multiply { template <class T> T step(T a, T b) { return finite_only(a * b); } };
struct Divide { template <class T> T step(T a, T b) { return finite_only(a / b); } };
struct Remainder { template <class T> T step(T a, T b) { return finite_only(a - b * std::floor(a / b)); } };
struct Power { template <class T> T step(T a, T b) { return finite_only(std::pow(a, b) + (a - a) + (b - b)); } };
struct Min { template <class T> T step(T a, T b) { return std::min(a, b) + (b - b); } };
struct Max { template <class T> T step(T a, T b) { return std::max(a, b) + (b - b); } };
struct Abs { template <class T> T step(T a) { return std::abs(a); } };
struct Sign { template <class T> T step(T a) { return a > 0 ? T(1) : a < 0 ? T(-1) : a; } };
struct Sqrt { template <class T> T step(T a) { return std::sqrt(a); } };
struct Log { template <class T> T step(T a) { return finite_only(std::log(a)); } };
struct Exp { template <class T> T step(T a) { return finite_only(std::exp(a)); } };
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
    {.name = "cross_rank", .inputs = 3, .effort = kSortEffort},  // each of a value, whether to go by group, and who is eligible
    {.name = "cross_sum", .inputs = 3, .effort = kWindowEffort},
    {.name = "cross_mean", .inputs = 3, .effort = kWindowEffort},
    row<Where>("where"),
    row<OrElse>("or_else"),
    row<Add>("add"),
    row<Subtract>("subtract"),
    row<Divide>("divide"),
    row<Remainder>("remainder"),
    row<Power>("power", 0, kLibraryEffort),
    row<Min>("min"),
    row<Max>("max"),
    row<Abs>("abs"),
    row<Sign>("sign"),
    row<Sqrt>("sqrt"),
    row<Log>("log", 0, kLibraryEffort),
    row<Exp>("exp", 0, kLibraryEffort),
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
