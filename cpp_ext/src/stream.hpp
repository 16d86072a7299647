// Evaluates a program one bar at a time, with the same indicator states that the batch path loops over.
#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>
#include <unordered_map>

#include "indicators.hpp"
#include "program.hpp"

namespace forven {

class Stream {
 public:
  // `keys` names the inputs, in the order that `step` takes them.
  Stream(std::string_view bytes, std::span<const double> keys) : inputs_(keys.size()), values_(keys.size()) {
    Program program;
    program.read(bytes);
    cost_ = program.cost();
    std::unordered_map<std::uint64_t, std::size_t> places;
    std::size_t windows = 0;
    for (const Node& node : program.nodes()) {
      if (places.contains(node.hash)) continue;
      if (node.code == kInput) {
        const auto key = std::find(keys.begin(), keys.end(), node.value);
        if (key == keys.end()) throw std::invalid_argument("program: reads an input that was not provided");
        places[node.hash] = std::size_t(key - keys.begin());
        continue;
      }
      places[node.hash] = values_.size();
      values_.push_back(node.value);
      if (node.code == kConstant) continue;
      if ((windows += node.window) > kMaxWindowTotal) throw std::invalid_argument("program: windows too long in all");
      if (is_cross(node.code)) throw std::invalid_argument("program: compares members, and needs a universe");
      const Operation& operation = operations()[node.code];
      Step step{operation.start(int(node.window)), {}, values_.size() - 1};
      for (int i = 0; i < operation.inputs; ++i) step.inputs[i] = places.at(program.input(node, i).hash);
      steps_.push_back(std::move(step));
    }
    for (int slot = 0; slot < kSlots; ++slot)
      slots_[slot] = program.slot(slot) ? long(places.at(program.slot(slot)->hash)) : -1;
  }

  std::size_t inputs() const { return inputs_; }
  std::size_t cost() const { return cost_; }

  // Takes one value for each input.
  void step(const double* inputs) {
    std::copy_n(inputs, inputs_, values_.begin());
    for (const Step& step : steps_)
      values_[step.output] = step.state->step({values_[step.inputs[0]], values_[step.inputs[1]], values_[step.inputs[2]]});
  }

  // Steps through rows of inputs, end to end. Gives every slot's value after each.
  std::vector<double> feed(std::span<const double> rows) {
    if (!inputs_ || rows.size() % inputs_) throw std::invalid_argument("rows: need one column for each input");
    std::vector<double> slots;
    slots.reserve(rows.size() / inputs_ * kSlots);
    for (std::size_t at = 0; at < rows.size(); at += inputs_) {
      step(&rows[at]);
      for (int each = 0; each < kSlots; ++each) slots.push_back(slot(each));
    }
    return slots;
  }

  bool has(int slot) const { return slots_[slot] >= 0; }
  double slot(int slot, double absent = kUnknown) const { return slots_[slot] < 0 ? absent : values_[slots_[slot]]; }

 private:
  static constexpr std::size_t kMaxWindowTotal = 10'000'000;
  struct Step {
    std::unique_ptr<State> state;
    std::array<std::size_t, kMaxInputs> inputs;
    std::size_t output;
  };

  std::size_t inputs_, cost_;
  std::vector<double> values_;
  std::vector<Step> steps_;
  std::array<long, kSlots> slots_{};
};

}  // namespace forven
