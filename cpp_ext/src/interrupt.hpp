// Lets a long computation be stopped by whoever asked for it.
#pragma once

#include <chrono>
#include <cstddef>

namespace forven {

// Throws if the calling thread's work is no longer wanted. Set once, before any work.
inline void (*check_interrupt)() = [] {};

// Counts operations done, and calls `check_interrupt` some ten times a second. The clock is read once in a million.
[[gnu::noinline]] inline void count_work(std::size_t operations) {
  using Clock = std::chrono::steady_clock;
  static thread_local std::size_t done = 0;
  static thread_local Clock::time_point checked;
  if ((done += operations) < 1'000'000) return;
  done = 0;
  if (Clock::now() - checked < std::chrono::milliseconds(100)) return;
  checked = Clock::now();
  check_interrupt();
}

}  // namespace forven
