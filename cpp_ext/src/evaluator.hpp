// Evaluates a program's nodes over a whole history: numbers as arrays, conditions as one bit a bar.
#pragma once

#include <span>
#include <unordered_map>

#include "cache.hpp"
#include "program.hpp"
#include "vectors.hpp"

namespace forven {

class Evaluator {
 public:
  using Series = Cache<double>::Array;
  using Bits = Cache<Word>::Array;

  Evaluator(std::size_t bars, std::size_t cache_bytes);

  // An input can be provided only once, since cached values rest on it.
  void provide(double key, std::span<const double> values);

  Series series(const Program& program, const Node& node, bool keep = true);
  // The bars where the node is known to be `wanted`. Bits past the last bar mean nothing.
  Bits bits(const Program& program, const Node& node, bool wanted = true);
  Bits blank_bits() { return bits_.blank(); }
  std::size_t words() const { return words_; }

 private:
  class Argument;
  Bits compare(const Program& program, Test test, const Node& a, const Node& b);
  Bits shifted(const Bits& from, std::size_t bars);
  Bits joined(const Bits& a, const Bits& b, bool both);

  std::size_t bars_, words_;
  Cache<double> series_;
  Cache<Word> bits_;
  std::unordered_map<double, Series> inputs_;
};

}  // namespace forven
