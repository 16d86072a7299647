// A compiled strategy: postfix instructions, checked and read into trees whose nodes are named by hash.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "operations.hpp"

namespace forven {

// `value` is a constant, an input's key or a slot's number.
struct Instruction {
  std::uint32_t code, window;
  double value;
};

// `kHedge` holds an input, whose key names the leg.
enum Slot {
  kLongEntry, kLongExit, kShortEntry, kShortExit, kStopLoss, kTakeProfit, kTrailingStop, kMaxBars, kSize,
  kHedge, kHedgeRatio, kBid, kAsk, kSkew, kLots,
  kWeight, kEligible, kRebalanceBars, kBuffer, kTargetVolatility, kMaxLeverage, kSlots
};
inline constexpr std::array<const char*, kSlots> kSlotNames{
    "long_entry", "long_exit", "short_entry", "short_exit", "stop_loss", "take_profit", "trailing_stop", "max_bars", "size",
    "hedge", "hedge_ratio", "bid", "ask", "skew", "lots",
    "weight", "eligible", "rebalance_bars", "buffer", "target_volatility", "max_leverage"};

inline constexpr std::size_t kMaxInstructions = 20'000;
inline constexpr int kMaxDepth = 400;

struct Node : Instruction {
  std::uint64_t hash;
  std::array<int, kMaxInputs> inputs;
  int depth;
};

inline std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  const auto product = static_cast<unsigned __int128>(hash ^ 0x9e3779b97f4a7c15) * (value ^ 0xd1b54a32d192ed03);
  return (std::uint64_t(product) ^ std::uint64_t(product >> 64)) + hash;
}

class Program {
 public:
  // Throws std::invalid_argument for anything malformed. Reuses its storage.
  void read(std::string_view bytes);

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& input(const Node& node, int i) const { return nodes_[node.inputs[i]]; }
  // Null when the strategy leaves the slot out.
  const Node* slot(int slot) const { return slots_[slot] < 0 ? nullptr : &nodes_[slots_[slot]]; }
  // The operations that one bar takes, with parts that are written twice counted once.
  std::size_t cost() const;

 private:
  std::vector<Node> nodes_;
  std::vector<int> stack_;
  std::array<int, kSlots> slots_{};
};

}  // namespace forven
