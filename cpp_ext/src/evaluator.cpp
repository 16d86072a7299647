#include "evaluator.hpp"

#include <optional>
#include <stdexcept>

namespace forven {
namespace {

const Node kZero{{kConstant, 0, 0.0}, 0, {}, 0};

template <Test test>
void compare_all(Operand a, Operand b, Word* out, std::size_t words) {
  with_best_vectors([&]<class Vectors>(Vectors) {
    const std::size_t a_step = a.advances * 64, b_step = b.advances * 64;
    const double *left = a.data, *right = b.data;
    for (Word *into = out, *end = out + words; into < end; left += a_step, right += b_step)
      *into++ = Vectors::template compare<test>(left, right);
  });
}

void shift(const Word* in, Word* __restrict out, std::size_t words, unsigned bars) {
  if (words) out[0] = in[0] << bars;
  for (std::size_t i = 1; i < words; ++i) out[i] = in[i] << bars | in[i - 1] >> 1 >> (63 - bars);
}

void join(const Word* a, const Word* b, Word* __restrict out, std::size_t words, bool both) {
  for (std::size_t i = 0; i < words; ++i) out[i] = both ? a[i] & b[i] : a[i] | b[i];
}

}  // namespace

// Keeps an operand's values alive, without spreading a constant over the whole history.
class Evaluator::Argument {
 public:
  Argument(Evaluator& evaluator, const Program& program, const Node& node, bool keep) {
    if (node.code == kConstant) constant_.assign(kChunk, node.value);
    else series_ = evaluator.series(program, node, keep);
  }
  Operand operand() const { return series_ ? Operand{series_.get(), true} : Operand{constant_.data(), false}; }

 private:
  Series series_;
  std::vector<double> constant_;
};

// Series are padded to whole words, so that comparisons need no remainder loop, and bits by one word more, so
// that a word can be read from any byte.
Evaluator::Evaluator(std::size_t bars, std::size_t cache_bytes)
    : bars_(bars), words_((bars + 63) / 64), series_(words_ * 64, cache_bytes / 4 * 3), bits_(words_ + 1, cache_bytes / 4) {}

void Evaluator::provide(double key, std::span<const double> values) {
  if (values.size() != bars_) throw std::invalid_argument("input: needs one value for each bar");
  if (inputs_.contains(key)) throw std::invalid_argument("input: already provided");
  Series copy = series_.blank();
  std::copy(values.begin(), values.end(), copy.get());
  inputs_[key] = copy;
}

Evaluator::Series Evaluator::series(const Program& program, const Node& node, bool keep) {
  if (node.code == kInput) {
    const auto found = inputs_.find(node.value);
    if (found == inputs_.end()) throw std::invalid_argument("program: reads an input that was not provided");
    return found->second;
  }
  if (Series cached = series_.find(node.hash)) return cached;

  const Operation& operation = operations()[node.code];
  std::array<std::optional<Argument>, kMaxInputs> arguments;
  Operands operands;
  for (int i = 0; i < operation.inputs; ++i) {
    // The middle of a formula is cheap and seldom shared, so it does not displace anything.
    const Node& input = program.input(node, i);
    const bool middle = operation.stateless && operations()[input.code].stateless;
    operands[i] = arguments[i].emplace(*this, program, input, !middle).operand();
  }
  Series out = series_.blank();
  if (node.code == kConstant) std::fill_n(out.get(), bars_, node.value);
  else operation.batch(operands, int(node.window), out.get(), bars_);
  if (keep) series_.keep(node.hash, out);
  return out;
}

Evaluator::Bits Evaluator::bits(const Program& program, const Node& node, bool wanted) {
  const auto input = [&](int i) -> const Node& { return program.input(node, i); };
  switch (node.code) {
    case kLess:
      return wanted ? compare(program, Test::kLess, input(0), input(1))
                    : compare(program, Test::kLessEqual, input(1), input(0));
    case kLessEqual:
      return wanted ? compare(program, Test::kLessEqual, input(0), input(1))
                    : compare(program, Test::kLess, input(1), input(0));
    case kEqual:
      return compare(program, wanted ? Test::kEqual : Test::kUnequal, input(0), input(1));
    case kAnd:
    case kOr:
      return joined(bits(program, input(0), wanted), bits(program, input(1), wanted), (node.code == kAnd) == wanted);
    case kNot:
      return bits(program, input(0), !wanted);
    case kLag:
      return shifted(bits(program, input(0), wanted), node.window);
    case kWithin: {
      Bits covered = bits(program, input(0), wanted);
      for (std::size_t span = 1; span < node.window; span *= 2)
        covered = joined(covered, shifted(covered, std::min(span, node.window - span)), !wanted);
      return covered;
    }
    default:
      return compare(program, wanted ? Test::kUnequal : Test::kEqual, node, kZero);
  }
}

Evaluator::Bits Evaluator::compare(const Program& program, Test test, const Node& a, const Node& b) {
  const std::uint64_t hash = mix(mix(std::uint64_t(test), a.hash), b.hash);
  if (Bits cached = bits_.find(hash)) return cached;
  static constexpr std::array kLoops{compare_all<Test::kLess>, compare_all<Test::kLessEqual>,
                                     compare_all<Test::kEqual>, compare_all<Test::kUnequal>};
  const Argument left(*this, program, a, true), right(*this, program, b, true);
  Bits out = bits_.blank();
  kLoops[std::size_t(test)](left.operand(), right.operand(), out.get(), words_);
  bits_.keep(hash, out);
  return out;
}

Evaluator::Bits Evaluator::shifted(const Bits& from, std::size_t bars) {
  Bits out = bits_.blank();
  const std::size_t whole = std::min(bars / 64, words_), part = bars % 64, count = words_ - whole;
  std::fill_n(out.get(), whole, 0);
  with_best_vectors([&](auto) { shift(from.get(), out.get() + whole, count, unsigned(part)); });
  return out;
}

Evaluator::Bits Evaluator::joined(const Bits& a, const Bits& b, bool both) {
  Bits out = bits_.blank();
  with_best_vectors([&](auto) { join(a.get(), b.get(), out.get(), words_, both); });
  return out;
}

}  // namespace forven
