#include "evaluator.hpp"

#include <optional>
#include <stdexcept>
#include <unordered_set>

#include "interrupt.hpp"

namespace forven {
namespace {

const Node kZero{{kConstant, 0, 0.0}, 0, {}, 0};

std::uint64_t key_of(Test test, const Node& a, const Node& b) { return mix(mix(std::uint64_t(test), a.hash), b.hash); }
Test test_of(const Node& node) { return node.code == kLess ? Test::kLess : node.code == kEqual ? Test::kEqual : Test::kLessEqual; }
bool always_known(const Node& node) { return node.code == kConstant && node.value == node.value; }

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

void refute(const Word* holds, const Word* left, const Word* right, Word* __restrict out, std::size_t words) {
  for (std::size_t i = 0; i < words; ++i) out[i] = left[i] & right[i] & ~holds[i];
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
  if (is_cross(node.code)) throw std::invalid_argument("program: compares members, and needs a universe");
  std::array<std::optional<Argument>, kMaxInputs> arguments;
  Operands operands;
  for (int i = 0; i < operation.inputs; ++i) {
    // The middle of a formula is cheap and seldom shared, so it does not displace anything.
    const Node& input = program.input(node, i);
    const bool middle = operation.stateless && operations()[input.code].stateless;
    operands[i] = arguments[i].emplace(*this, program, input, !middle).operand();
  }
  count_work(bars_);
  Series out = series_.blank();
  if (node.code == kConstant) std::fill_n(out.get(), bars_, node.value);
  else operation.form<double>().batch(operands, int(node.window), out.get(), bars_);
  if (keep) series_.keep(node.hash, out);
  return out;
}

Evaluator::Bits Evaluator::bits(const Program& program, const Node& node, bool wanted) {
  const auto input = [&](int i) -> const Node& { return program.input(node, i); };
  switch (node.code) {
    case kLess:
    case kLessEqual:
    case kEqual:
      return wanted ? compare(program, test_of(node), input(0), input(1)) : refuted(program, node);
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
  const std::uint64_t hash = key_of(test, a, b);
  if (const auto found = adopted_.find(hash); found != adopted_.end()) return Bits(Bits(), found->second);
  if (Bits cached = bits_.find(hash)) return cached;
  static constexpr std::array kLoops{compare_all<Test::kLess>, compare_all<Test::kLessEqual>,
                                     compare_all<Test::kEqual>, compare_all<Test::kUnequal>};
  const Argument left(*this, program, a, true), right(*this, program, b, true);
  count_work(bars_);
  auto out = bits_.blank();
  kLoops[std::size_t(test)](left.operand(), right.operand(), out.get(), words_);
  bits_.keep(hash, out);
  return out;
}

// A test is false where it is not true and both sides are known, as is whatever equals itself.
Evaluator::Bits Evaluator::refuted(const Program& program, const Node& test) {
  const Node &a = program.input(test, 0), &b = program.input(test, 1);
  const auto known = [&](const Node& side, const Node& other) {
    const Node& doubtful = always_known(side) ? other : side;
    return compare(program, Test::kEqual, doubtful, doubtful);
  };
  const Bits holds = bits(program, test), left = known(a, b), right = known(b, a);
  auto out = bits_.blank();
  with_best_vectors([&](auto) { refute(holds.get(), left.get(), right.get(), out.get(), words_); });
  return out;
}

Table Evaluator::tabulate(std::span<const std::string_view> programs, std::size_t max_bytes) {
  Table table;
  Program program;
  std::unordered_set<std::uint64_t> listed;
  // The first pass only counts, so that the rows are allocated once.
  for (const bool filling : {false, true}) {
    table.rows.resize(listed.size() * (words_ + 1));
    listed.clear();
    const auto list = [&](Test test, const Node& a, const Node& b) {
      if ((listed.size() + 1) * (words_ + 1) * sizeof(Word) > max_bytes) return;
      if (!listed.insert(key_of(test, a, b)).second || !filling) return;
      std::copy_n(compare(program, test, a, b).get(), words_ + 1, &table.rows[table.keys.size() * (words_ + 1)]);
      table.keys.push_back(key_of(test, a, b));
    };
    for (const std::string_view bytes : programs) {
      program.read(bytes);
      for (const Node& node : program.nodes()) {
        if (node.code != kLess && node.code != kLessEqual) continue;
        const Node &a = program.input(node, 0), &b = program.input(node, 1);
        list(test_of(node), a, b);
        for (const Node* side : {&a, &b})
          if (!always_known(*side)) list(Test::kEqual, *side, *side);
      }
    }
  }
  return table;
}

void Evaluator::adopt(std::span<const std::uint64_t> keys, std::span<const Word> rows) {
  if (rows.size() != keys.size() * (words_ + 1)) throw std::invalid_argument("table: is for another number of bars");
  for (std::size_t i = 0; i < keys.size(); ++i) adopted_.emplace(keys[i], &rows[i * (words_ + 1)]);
}

Evaluator::Bits Evaluator::shifted(const Bits& from, std::size_t bars) {
  auto out = bits_.blank();
  const std::size_t whole = std::min(bars / 64, words_), part = bars % 64, count = words_ - whole;
  std::fill_n(out.get(), whole, 0);
  with_best_vectors([&](auto) { shift(from.get(), out.get() + whole, count, unsigned(part)); });
  return out;
}

Evaluator::Bits Evaluator::joined(const Bits& a, const Bits& b, bool both) {
  auto out = bits_.blank();
  with_best_vectors([&](auto) { join(a.get(), b.get(), out.get(), words_, both); });
  return out;
}

}  // namespace forven
