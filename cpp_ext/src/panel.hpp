// Evaluates programs over a universe, a few rows at a time. A row is one bar of the calendar, with a value for each member.
//
// Indicators step only on a member's own bars, and keep their last value on its holidays. All else is worked out on
// every row. Programs share their common parts. `T` is double, or float where a search only has to rank.
#pragma once

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "indicators.hpp"
#include "interrupt.hpp"
#include "pages.hpp"
#include "program.hpp"

namespace forven {

// The `cross_` functions, over the members of one row that are listed, eligible and known.
template <class T>
class CrossSection {
 public:
  explicit CrossSection(std::span<const std::int32_t> groups) : everyone_(groups.size()), grouped_(groups.size()) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
    grouped_ = everyone_;
    std::ranges::stable_sort(grouped_, {}, [&](std::uint32_t member) { return groups[member]; });
    for (std::size_t i = 1; i <= groups.size(); ++i)
      if (i == groups.size() || groups[grouped_[i]] != groups[grouped_[i - 1]]) group_ends_.push_back(i);
  }

  void apply(unsigned code, bool by_group, const T* status, const T* x, const T* eligible, T* out) {
    if (!by_group) return within(everyone_, code, status, x, eligible, out);
    std::size_t from = 0;
    for (const std::size_t to : group_ends_) {
      within({&grouped_[from], to - from}, code, status, x, eligible, out);
      from = to;
    }
  }

 private:
  void within(std::span<const std::uint32_t> members, unsigned code, const T* status, const T* x, const T* eligible, T* out) {
    known_.clear();
    for (const std::uint32_t i : members)
      if (status[i] != kUnlisted && is_true(eligible[i]) && x[i] == x[i]) known_.emplace_back(x[i], i);
    const double count = double(known_.size());
    double shared = kUnknown;
    if (code != kCrossRank) {
      // About an anchor, so that the mean of equal values is exactly that value.
      const double anchor = code == kCrossMean && count ? known_[0].first : 0;
      double total = 0;
      for (const auto& each : known_) total += each.first - anchor;
      shared = code == kCrossMean ? anchor + total / count : total;
    }
    for (const std::uint32_t i : members) out[i] = status[i] != kUnlisted ? finite_only(T(shared)) : T(kUnknown);
    if (code != kCrossRank) return;
    std::ranges::sort(known_, {}, &Known::first);
    for (std::size_t from = 0, to = 0; from < known_.size(); from = to) {
      while (to < known_.size() && known_[to].first == known_[from].first) ++to;
      for (std::size_t tied = from; tied < to; ++tied) out[known_[tied].second] = T(double(from + to) / 2 / count);
    }
  }

  using Known = std::pair<T, std::uint32_t>;
  std::vector<std::uint32_t> everyone_, grouped_;
  std::vector<std::size_t> group_ends_;
  std::vector<Known> known_;
};

template <class T>
class PanelEvaluator {
 public:
  // Nodes whose hashes are in `given` are read from tables, as every input must be. `slots` are those to work out.
  PanelEvaluator(std::span<const std::string_view> programs, std::span<const int> slots, std::span<const std::uint64_t> given,
                 std::span<const std::int32_t> groups)
      : members_(groups.size()), slots_(slots.size()), given_(given.size()), cross_(groups) {
    if (!members_) throw std::invalid_argument("universe: needs a member");
    rows_ = std::max<std::size_t>(kFewestRows, kChunkBytes / sizeof(T) / members_);
    for (std::size_t i = 0; i < given.size(); ++i) known_[given[i]] = i;
    values_.resize(given.size());
    Program program;
    for (const std::string_view bytes : programs) {
      program.read(bytes);
      for (const int slot : slots) roots_.push_back(program.slot(slot) ? add(program, *program.slot(slot)) : kAbsent);
      ends_.push_back(steps_.size());
    }
    allocate();
  }

  std::size_t members() const { return members_; }
  std::size_t programs() const { return ends_.size(); }

  // Calls `use(program, first_row, rows)` while that program's values on those rows can be read with `row`.
  void advance(std::size_t rows, const T* status, std::span<const T* const> tables, auto&& use) {
    if (tables.size() != given_) throw std::invalid_argument("tables: need one for each hash");
    for (std::size_t first = 0; first < rows; first += rows_) {
      const std::size_t count = std::min(rows_, rows - first), offset = first * members_;
      count_work(count * members_ * (cost_ + ends_.size()));
      for (std::size_t i = 0; i < given_; ++i) values_[i] = tables[i] + offset;
      std::size_t next = 0;
      for (std::size_t program = 0; program < ends_.size(); ++program) {
        for (; next < ends_[program]; ++next) run(steps_[next], count, status + offset);
        use(program, first, count);
      }
    }
  }

  // Of the rows now in use. `slot` counts among those asked for. Null where the program leaves it out.
  const T* row(std::size_t program, std::size_t slot, std::size_t row) const {
    const std::size_t value = roots_[program * slots_ + slot];
    return value == kAbsent ? nullptr : values_[value] + (constants_.contains(value) ? 0 : row * members_);
  }

 private:
  static constexpr std::size_t kAbsent = -1, kChunkBytes = 16 << 10, kFewestRows = 8;
  static constexpr double kMaxWindowCells = 2e8;  // some 4 GB of indicators' state

  struct Step {
    unsigned code;
    bool by_group;
    std::array<std::size_t, kMaxInputs> inputs;
    std::size_t output;
    std::unique_ptr<PanelState<T>> state;
    T* into = nullptr;
    std::array<bool, kMaxInputs> advances{};
  };

  std::size_t add(const Program& program, const Node& node) {
    if (const auto found = known_.find(node.hash); found != known_.end()) return found->second;
    if (node.code == kInput) throw std::invalid_argument("program: reads an input that was not provided");
    const Operation& operation = operations()[node.code];
    Step step{node.code, false, {kAbsent, kAbsent, kAbsent}, 0, nullptr};
    for (int i = 0; i < operation.inputs; ++i) step.inputs[i] = add(program, program.input(node, i));
    step.output = known_[node.hash] = values_.size();
    values_.push_back(nullptr);
    if (node.code == kConstant) {
      values_.back() = constants_.try_emplace(step.output, std::max(members_, kChunk), T(node.value)).first->second.data();
      return step.output;
    }
    if (is_cross(node.code)) {
      step.by_group = is_true(program.input(node, 1).value);
    } else if (!operation.stateless) {
      if ((window_cells_ += double(node.window + 8) * double(members_)) > kMaxWindowCells)
        throw std::invalid_argument("program: its windows are too long for this many members");
      step.state = operation.form<T>().across(int(node.window), members_);
    }
    for (int i = 0; i < operation.inputs; ++i) step.advances[i] = !constants_.contains(step.inputs[i]);
    cost_ += operation.cost(node.window);
    steps_.push_back(std::move(step));
    return steps_.back().output;
  }

  // A buffer is used again once its value has been read for the last time, which keeps the work in the processor's cache.
  void allocate() {
    std::vector<std::size_t> readers(values_.size());
    for (const Step& step : steps_)
      for (const std::size_t input : step.inputs)
        if (input != kAbsent) ++readers[input];
    for (const std::size_t root : roots_)
      if (root != kAbsent) ++readers[root];
    std::vector<T*> spare, buffer_of(values_.size());
    const auto release = [&](std::size_t value) {
      if (value != kAbsent && !--readers[value] && buffer_of[value]) spare.push_back(buffer_of[value]);
    };
    for (std::size_t program = 0, next = 0; program < ends_.size(); ++program) {
      for (; next < ends_[program]; ++next) {
        Step& step = steps_[next];
        if (spare.empty()) spare.push_back(buffers_.emplace_back(rows_ * members_).data());
        values_[step.output] = buffer_of[step.output] = step.into = spare.back();
        spare.pop_back();
        std::ranges::for_each(step.inputs, release);
      }
      for (std::size_t slot = 0; slot < slots_; ++slot) release(roots_[program * slots_ + slot]);
    }
  }

  void run(Step& step, std::size_t rows, const T* status) {
    OperandsOf<T> operands;
    for (int i = 0; i < kMaxInputs; ++i)
      if (step.inputs[i] != kAbsent) operands[i] = {values_[step.inputs[i]], step.advances[i]};
    if (step.state) return step.state->step(operands, status, rows, step.into);
    if (!is_cross(step.code)) return operations()[step.code].template form<T>().batch(operands, 0, step.into, rows * members_);
    for (std::size_t at = 0; at < rows * members_; at += members_)
      cross_.apply(step.code, step.by_group, status + at, operands[0].from(at), operands[2].from(at), step.into + at);
  }

  std::size_t members_, slots_, given_, rows_ = 0, cost_ = 0;
  double window_cells_ = 0;
  CrossSection<T> cross_;
  std::unordered_map<std::uint64_t, std::size_t> known_;  // by hash, a node's place in `values_`
  std::unordered_map<std::size_t, Pages<T>> constants_;
  std::vector<const T*> values_;
  std::vector<Pages<T>> buffers_;
  std::vector<Step> steps_;
  std::vector<std::size_t> ends_, roots_;  // each program's last step, and the values of its slots
};

}  // namespace forven
