// Large arrays on huge pages where the system offers them: far fewer page faults and TLB misses.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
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

  // Large arrays are mapped apart from the heap. Freed within it, they leave holes that grow with each search.
  T* allocate(std::size_t count) {
    const std::size_t bytes = mapped_bytes(count);
    if (!bytes) {
      const std::size_t step = kSanitized ? 1 : std::size_t(kLine);
      return static_cast<T*>(::operator new((count * sizeof(T) + step - 1) / step * step, kLine));
    }
    void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    const std::size_t lead = -reinterpret_cast<std::uintptr_t>(mapped) % kHugePage;
    char* memory = static_cast<char*>(mapped) + lead;
    if (lead) munmap(mapped, lead);
    munmap(memory + bytes, kHugePage - lead);
#ifdef MADV_HUGEPAGE
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return reinterpret_cast<T*>(memory);
  }

  void deallocate(T* memory, std::size_t count) {
    if (const std::size_t bytes = mapped_bytes(count)) {
      munmap(memory, bytes);
    } else {
      ::operator delete(memory, kLine);
    }
  }

 private:
  static constexpr std::align_val_t kLine{64};

  // Zero for an array that belongs on the heap.
  static std::size_t mapped_bytes(std::size_t count) {
    const std::size_t bytes = count * sizeof(T);
    return kSanitized || bytes < kHugePage / 2 ? 0 : (bytes + kHugePage - 1) / kHugePage * kHugePage;
  }
};

template <class T>
using Pages = std::vector<T, PageAllocator<T>>;

}  // namespace forven
