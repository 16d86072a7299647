// The operations that programs are made of.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>

namespace forven {

inline constexpr int kMaxInputs = 3;
inline constexpr std::size_t kChunk = 1024;
inline constexpr int kMaxWindow = 100'000;
inline constexpr int kMaxScannedWindow = 2'000;  // for indicators that read their whole window on every bar

// A series, or a constant repeated kChunk times that does not advance.
template <class T>
struct OperandOf {
  const T* data = nullptr;
  bool advances = false;

  const T* from(std::size_t at) const { return data + (advances ? at : 0); }
};
template <class T>
using OperandsOf = std::array<OperandOf<T>, kMaxInputs>;
using Operand = OperandOf<double>;
using Operands = OperandsOf<double>;

struct State {
  virtual ~State() = default;
  virtual double step(const std::array<double, kMaxInputs>& inputs) = 0;
};

// What a member of a universe is doing on a row. Held as a number, so that it can be compared alongside prices.
inline constexpr int kUnlisted = 0, kHoliday = 1, kTrading = 2;

// One indicator for each member of a universe. Each steps on that member's own bars, and holds its value between them.
template <class T>
struct PanelState {
  virtual ~PanelState() = default;
  virtual void step(const OperandsOf<T>& operands, const T* status, std::size_t rows, T* out) = 0;
};

// The rows that evaluators treat specially, in the table's order.
enum Code : unsigned { kConstant, kInput, kStore, kLess, kLessEqual, kEqual, kAnd, kOr, kNot, kLag, kWithin, kMultiply, kCrossRank, kCrossSum, kCrossMean };

inline bool is_cross(unsigned code) { return code >= kCrossRank && code <= kCrossMean; }

// An operation in one precision.
template <class T>
struct Form {
  void (*batch)(const OperandsOf<T>&, int window, T* out, std::size_t bars) = nullptr;
  std::unique_ptr<PanelState<T>> (*across)(int window, std::size_t members) = nullptr;
};

struct Operation {
  const char* name;
  int inputs = 0;
  int max_window = 0;  // 0 when it takes none
  bool stateless = false;
  std::unique_ptr<State> (*start)(int window) = nullptr;  // null for what one market alone cannot work out
  std::tuple<Form<double>, Form<float>> forms{};
  int effort = 1;  // about how many additions one value takes, a scan of its window apart

  std::size_t cost(std::size_t window) const { return effort + (max_window == kMaxScannedWindow ? window / 8 : 0); }
  template <class T>
  const Form<T>& form() const { return std::get<Form<T>>(forms); }
};

std::span<const Operation> operations();

}  // namespace forven
