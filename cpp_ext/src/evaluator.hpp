// Evaluates a program's nodes over a whole history: numbers as arrays, conditions as one bit a bar.
#pragma once

#include <span>
#include <unordered_map>

#include "cache.hpp"
#include "program.hpp"
#include "vectors.hpp"

namespace forven {

// Comparisons worked out by one evaluator for others of the same history: a row of bits for each key.
struct Table {
  std::vector<std::uint64_t> keys;
  Pages<Word> rows;
};

class Evaluator {
 public:
  using Series = Cache<double>::Array;
  using Bits = std::shared_ptr<const Word[]>;

  Evaluator(std::size_t bars, std::size_t cache_bytes);

  // An input can be provided only once, since cached values rest on it.
  void provide(double key, std::span<const double> values);
  // Frees an input. Its key may be provided again, but only with the same values.
  void withdraw(double key) { inputs_.erase(key); }

  Series series(const Program& program, const Node& node, bool keep = true);
  // The bars where the node is known to be `wanted`. Bits past the last bar mean nothing.
  Bits bits(const Program& program, const Node& node, bool wanted = true);
  Cache<Word>::Array blank_bits() { return bits_.blank(); }
  // Bits that the caller works out a word at a time, and that are then cached under `hash`.
  Bits remembered(std::uint64_t hash, auto&& word_at) {
    if (Bits cached = bits_.find(hash)) return cached;
    auto out = bits_.blank();
    for (std::size_t word = 0; word < words_; ++word) out[word] = word_at(word);
    bits_.keep(hash, out);
    return out;
  }
  std::size_t words() const { return words_; }

  // All that these programs' inequalities need, true or false, or as much as fits in `max_bytes`.
  Table tabulate(std::span<const std::string_view> programs, std::size_t max_bytes);
  // The rows are read where they lie, and must outlive the evaluator.
  void adopt(std::span<const std::uint64_t> keys, std::span<const Word> rows);

 private:
  class Argument;
  Bits compare(const Program& program, Test test, const Node& a, const Node& b);
  Bits refuted(const Program& program, const Node& test);
  Bits shifted(const Bits& from, std::size_t bars);
  Bits joined(const Bits& a, const Bits& b, bool both);

  std::size_t bars_, words_;
  Cache<double> series_;
  Cache<Word> bits_;
  std::unordered_map<double, Series> inputs_;
  std::unordered_map<std::uint64_t, const Word*> adopted_;
};

}  // namespace forven
