// Loops over a universe's members that are written once, for a vector of them and for one.
// Nest choices, and never join two comparisons with & or |: GCC then works lane by lane, several times slower.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "vectors.hpp"

namespace forven {

// How many bytes of members a loop takes at once. 0 takes them one by one.
template <std::size_t bytes>
using Width = std::integral_constant<std::size_t, bytes>;

#ifdef FORVEN_AVX2
template <class Work>
__attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,prefer-vector-width=512"), flatten)) void with_avx512(Work& work) {
  work(Width<64>{});
}
#endif

// As `with_best_vectors`, but `work` is given a Width. Only single precision gains enough from the widest to pay for compiling it.
template <class T, class Work>
void with_lanes(Work&& work) {
#ifdef FORVEN_AVX2
  if constexpr (std::is_same_v<T, float>)
    if (vectors_allowed.load(std::memory_order_relaxed) && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw"))
      return with_avx512(work);
#endif
  with_best_vectors([&]<class Vectors>(Vectors) { work(Width<std::is_same_v<Vectors, Portable> ? 16 : 32>{}); });
}

template <class T, std::size_t bytes>
struct Lanes {
  using Vector [[gnu::vector_size(bytes)]] = T;
  using Unaligned [[gnu::vector_size(bytes), gnu::aligned(sizeof(T))]] = T;
};

template <class V, class T>
V load(const T* from) {
  if constexpr (std::is_same_v<V, T>) return *from;
  else return *reinterpret_cast<const typename Lanes<T, sizeof(V)>::Unaligned*>(from);
}
template <class V, class T>
void store(T* into, V value) {
  if constexpr (std::is_same_v<V, T>) *into = value;
  else *reinterpret_cast<typename Lanes<T, sizeof(V)>::Unaligned*>(into) = value;
}
template <class V>
V magnitude(V value) {
  if constexpr (std::is_floating_point_v<V>) return std::abs(value);
  else {
    using Bits = decltype(value < value);
    return V(Bits(value) & ~Bits(-V{}));
  }
}
template <class V>
V larger(V a, V b) {
  return a > b ? a : b;
}

// Calls `visit(sums, member)`, which works on as many members as each of its `count` sums has lanes, and gives the totals.
// Every width but 0 adds in the same order, that of 64 bytes, so that every instruction set gives the same bits.
template <class T, std::size_t count, std::size_t bytes>
std::array<double, count> sum_over(Width<bytes>, std::size_t members, auto&& visit) {
  std::array<double, count> totals{};
  std::size_t member = 0;
  if constexpr (bytes > 0) {
    constexpr std::size_t kParts = 64 / bytes, kLanes = bytes / sizeof(T);
    using Vector = typename Lanes<T, bytes>::Vector;
    Vector wide[kParts][count];
    member = members / (kParts * kLanes) * (kParts * kLanes);
    if constexpr (count * kParts <= 4) {
      std::fill_n(&wide[0][0], kParts * count, Vector{});
      for (std::size_t at = 0; at < member; at += kParts * kLanes)
#pragma GCC unroll 4
        for (std::size_t part = 0; part < kParts; ++part) visit(wide[part], at + part * kLanes);
    } else {
      for (std::size_t part = 0; part < kParts; ++part) {  // one at a time, or the sums would not fit in registers
        Vector sums[count]{};
        for (std::size_t at = part * kLanes; at < member; at += kParts * kLanes) visit(sums, at);
        std::copy_n(sums, count, wide[part]);
      }
    }
    for (std::size_t sum = 0; member && sum < count; ++sum) {
      using Quarter = typename Lanes<T, 16>::Vector;
      Quarter quarters[4];
      for (std::size_t part = 0; part < kParts; ++part) __builtin_memcpy(quarters + part * (4 / kParts), &wide[part][sum], bytes);
      const Quarter all = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
      if constexpr (sizeof(T) == 4) totals[sum] = (all[0] + all[2]) + (all[1] + all[3]);
      else totals[sum] = all[0] + all[1];
    }
  }
  if (member == members) return totals;
  T narrow[count]{};
  for (; member < members; ++member) visit(narrow, member);
  for (std::size_t sum = 0; sum < count; ++sum) totals[sum] += narrow[sum];
  return totals;
}

}  // namespace forven
