// Large arrays on huge pages where the system offers them: far fewer page faults and TLB misses.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace forven {

inline constexpr std::size_t kHugePage = 2 << 20;

// The address sanitizer sees an overrun only at the end of an allocation, so under it nothing is rounded or pooled.
#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kSanitized = true;
inline void mark_usable(const void* memory, std::size_t bytes, bool usable) {
  (usable ? __asan_unpoison_memory_region : __asan_poison_memory_region)(memory, bytes);
}
#else
inline constexpr bool kSanitized = false;
inline void mark_usable(const void*, std::size_t, bool) {}
#endif

template <class T>
struct PageAllocator {
  using value_type = T;
  PageAllocator() = default;
  template <class U>
  PageAllocator(const PageAllocator<U>&) {}
  bool operator==(const PageAllocator&) const = default;

  static constexpr std::size_t max_size() { return (std::size_t(1) << 47) / sizeof(T); }

  T* allocate(std::size_t count) {
    const std::size_t unit = alignment(count), step = kSanitized ? 1 : unit;
    const std::size_t bytes = (count * sizeof(T) + step - 1) / step * step;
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
