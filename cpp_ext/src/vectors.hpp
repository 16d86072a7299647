// The few loops written with vector instructions, their portable twins, and the run-time choice between them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#define FORVEN_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#endif

namespace forven {

using Word = std::uint64_t;

// Each is false when either side is NaN.
enum class Test { kLess, kLessEqual, kEqual, kUnequal };

struct Portable {
  // Bit i is the test of a[i] against b[i], for 64 values.
  template <Test test>
  static Word compare(const double* a, const double* b) {
    Word word = 0;
    for (int i = 0; i < 64; ++i) {
      const bool holds = test == Test::kLess        ? a[i] < b[i]
                         : test == Test::kLessEqual ? a[i] <= b[i]
                         : test == Test::kEqual     ? a[i] == b[i]
                                                    : (a[i] < b[i]) | (a[i] > b[i]);
      word |= Word(holds) << i;
    }
    return word;
  }

  // Bit i is set when bar i touches either level, for 16 bars.
  static unsigned touches(const double* low, const double* high, double lower, double upper) {
    unsigned mask = 0;
    for (int i = 0; i < 16; ++i) mask |= unsigned((low[i] <= lower) | (high[i] >= upper)) << i;
    return mask;
  }
};

template <class Work>
__attribute__((flatten)) void with_portable(Work& work) {
  work(Portable{});
}

#ifdef FORVEN_AVX2
struct Avx2 {
  template <Test test>
  FORVEN_AVX2 static Word compare(const double* a, const double* b) {
    constexpr int predicate = test == Test::kLess        ? _CMP_LT_OQ
                              : test == Test::kLessEqual ? _CMP_LE_OQ
                              : test == Test::kEqual     ? _CMP_EQ_OQ
                                                         : _CMP_NEQ_OQ;
    Word word = 0;
    for (int i = 0; i < 64; i += 4)
      word |= Word(_mm256_movemask_pd(_mm256_cmp_pd(_mm256_loadu_pd(a + i), _mm256_loadu_pd(b + i), predicate))) << i;
    return word;
  }

  FORVEN_AVX2 static unsigned touches(const double* low, const double* high, double lower, double upper) {
    unsigned mask = 0;
    for (int i = 0; i < 16; i += 4) {
      const __m256d under = _mm256_cmp_pd(_mm256_loadu_pd(low + i), _mm256_set1_pd(lower), _CMP_LE_OQ);
      const __m256d over = _mm256_cmp_pd(_mm256_loadu_pd(high + i), _mm256_set1_pd(upper), _CMP_GE_OQ);
      mask |= unsigned(_mm256_movemask_pd(_mm256_or_pd(under, over))) << i;
    }
    return mask;
  }
};

template <class Work>
FORVEN_AVX2 __attribute__((flatten)) void with_avx2(Work& work) {
  work(Avx2{});
}

inline bool has_vectors() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }
#else
inline bool has_vectors() { return false; }
#endif

inline std::atomic<bool> vectors_allowed{true};

// Compiles `work`, with everything that it inlines, once per instruction set, and runs the best one.
template <class Work>
void with_best_vectors(Work&& work) {
#ifdef FORVEN_AVX2
  if (vectors_allowed.load(std::memory_order_relaxed) && has_vectors()) return with_avx2(work);
#endif
  with_portable(work);
}

}  // namespace forven
