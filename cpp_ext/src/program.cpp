#include "program.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <unordered_set>

namespace forven {
namespace {

void require(bool holds, const char* fault) {
  if (!holds) [[unlikely]] throw std::invalid_argument(fault);
}

}  // namespace

void Program::read(std::string_view bytes) {
  nodes_.clear();
  stack_.clear();
  slots_.fill(-1);
  require(bytes.size() % sizeof(Instruction) == 0, "program: cut off inside an instruction");
  require(bytes.size() / sizeof(Instruction) <= kMaxInstructions, "program: too long");
  const auto table = operations();

  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Instruction)) {
    Instruction instruction;
    std::memcpy(&instruction, bytes.data() + at, sizeof instruction);
    require(instruction.code < table.size(), "program: unknown operation");
    const Operation& operation = table[instruction.code];
    require(stack_.size() >= std::size_t(operation.inputs), "program: an operation lacks inputs");
    require(instruction.window <= unsigned(operation.max_window) && (instruction.window > 0 || !operation.max_window),
            "program: window out of range");

    if (instruction.code == kStore) {
      require(instruction.value >= 0 && instruction.value < double(kSlots), "program: unknown slot");
      slots_[int(instruction.value)] = stack_.back();
      stack_.pop_back();
      continue;
    }
    const std::uint64_t head = std::uint64_t(instruction.code) << 32 | instruction.window;
    Node node{instruction, mix(head, std::bit_cast<std::uint64_t>(instruction.value)), {}, 0};
    for (int i = operation.inputs - 1; i >= 0; --i) {
      const Node& input = nodes_[node.inputs[i] = stack_.back()];
      stack_.pop_back();
      node.hash = mix(node.hash, input.hash);
      node.depth = std::max(node.depth, input.depth + 1);
    }
    require(node.depth <= kMaxDepth, "program: nested too deeply");
    stack_.push_back(int(nodes_.size()));
    nodes_.push_back(node);
  }
  require(stack_.empty(), "program: a value is never stored");
}

std::size_t Program::cost() const {
  std::unordered_set<std::uint64_t> counted;
  std::size_t total = 0;
  for (const Node& node : nodes_)
    if (node.code > kStore && counted.insert(node.hash).second) total += operations()[node.code].cost(node.window);
  return total;
}

}  // namespace forven
