// The operations that programs are made of.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

namespace forven {

inline constexpr int kMaxInputs = 3;
inline constexpr std::size_t kChunk = 1024;

// A series, or a constant repeated kChunk times that does not advance.
struct Operand {
  const double* data = nullptr;
  bool advances = false;
};
using Operands = std::array<Operand, kMaxInputs>;

struct State {
  virtual ~State() = default;
  virtual double step(const std::array<double, kMaxInputs>& inputs) = 0;
};

// The rows that evaluators treat specially, in the table's order.
enum Code : unsigned { kConstant, kInput, kStore, kLess, kLessEqual, kEqual, kAnd, kOr, kNot, kLag, kWithin, kMultiply };

struct Operation {
  const char* name;
  int inputs = 0;
  int max_window = 0;  // 0 when it takes none
  bool stateless = false;
  void (*batch)(const Operands&, int window, double* out, std::size_t bars) = nullptr;
  std::unique_ptr<State> (*start)(int window) = nullptr;
};

std::span<const Operation> operations();

}  // namespace forven
