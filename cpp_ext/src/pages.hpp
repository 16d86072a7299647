// Large arrays on huge pages where the system offers them: far fewer page faults and TLB misses.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <vector>

namespace forven {

inline constexpr std::size_t kHugePage = 2 << 20;

template <class T>
struct PageAllocator {
  using value_type = T;
  PageAllocator() = default;
  template <class U>
  PageAllocator(const PageAllocator<U>&) {}
  bool operator==(const PageAllocator&) const = default;

  T* allocate(std::size_t count) {
    const std::size_t unit = alignment(count), bytes = (count * sizeof(T) + unit - 1) / unit * unit;
    void* memory = ::operator new(bytes, std::align_val_t(unit));
#ifdef MADV_HUGEPAGE
    if (unit == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t count) { ::operator delete(memory, std::align_val_t(alignment(count))); }

 private:
  static std::size_t alignment(std::size_t count) { return count * sizeof(T) >= kHugePage / 2 ? kHugePage : 64; }
};

template <class T>
using Pages = std::vector<T, PageAllocator<T>>;

}  // namespace forven
