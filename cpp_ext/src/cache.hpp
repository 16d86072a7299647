// Arrays of one length, kept by hash within a budget.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "pages.hpp"

namespace forven {

// Dropped arrays are reused, because faulting in fresh pages costs more than computing an indicator.
// Arrays must not outlive their cache.
template <class T>
class Cache {
 public:
  using Array = std::shared_ptr<T[]>;

  Cache(std::size_t length, std::size_t budget_bytes)
      : length_(length), capacity_(std::max<std::size_t>(8, budget_bytes / (length * sizeof(T) + kOverheadBytes))) {}
  Cache(const Cache&) = delete;

  // Holds stale values, or zeros when new.
  Array blank() {
    if (spare_.empty()) grow();
    T* array = spare_.back();
    spare_.pop_back();
    mark_usable(array, length_ * sizeof(T), true);
    return Array(array, [this](T* dropped) {
      mark_usable(dropped, length_ * sizeof(T), false);
      spare_.push_back(dropped);
    });
  }

  Array find(std::uint64_t hash) {
    const auto found = index_.find(hash);
    if (found == index_.end()) return nullptr;
    by_age_.splice(by_age_.begin(), by_age_, found->second);
    return found->second->second;
  }

  void keep(std::uint64_t hash, const Array& array) {
    if (by_age_.size() == capacity_) {
      index_.erase(by_age_.back().first);
      by_age_.pop_back();
    }
    by_age_.emplace_front(hash, array);
    index_[hash] = by_age_.begin();
  }

 private:
  static constexpr std::size_t kOverheadBytes = 160;
  using Entries = std::list<std::pair<std::uint64_t, Array>>;

  // Slabs double up to a few huge pages, so that one backtest takes little memory and a search few faults.
  void grow() {
    const std::size_t stride = kSanitized ? length_ : (length_ + 7) / 8 * 8;
    const std::size_t arrays = kSanitized ? 1 : std::max<std::size_t>(1, std::min(allocated_, 4 * kHugePage / (stride * sizeof(T))));
    T* slab = slabs_.emplace_back(arrays * stride).data();
    spare_.reserve(allocated_ += arrays);
    for (std::size_t i = arrays; i-- > 0;) spare_.push_back(slab + i * stride);
  }

  std::size_t length_, capacity_, allocated_ = 0;
  std::vector<Pages<T>> slabs_;  // these two are declared first, so that they outlive the entries
  std::vector<T*> spare_;
  Entries by_age_;
  std::unordered_map<std::uint64_t, typename Entries::iterator> index_;
};

}  // namespace forven
