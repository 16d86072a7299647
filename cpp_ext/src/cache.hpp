// Arrays of one length, kept by hash within a budget.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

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
    if (spare_.empty()) spare_.push_back(std::make_unique<T[]>(length_));
    T* array = spare_.back().release();
    spare_.pop_back();
    return Array(array, [this](T* dropped) { spare_.emplace_back(dropped); });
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

  std::size_t length_, capacity_;
  std::vector<std::unique_ptr<T[]>> spare_;  // declared first, so that it outlives the entries
  Entries by_age_;
  std::unordered_map<std::uint64_t, typename Entries::iterator> index_;
};

}  // namespace forven
