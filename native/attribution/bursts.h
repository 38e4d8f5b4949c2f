// By default, operators and the stacks of launches are taken only while that costs the program
// little. A program that launches very often gets them in bursts, and the reader carries them to
// the launches between.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/attributes.h"

namespace wavetap::attribution::bursts {

inline std::atomic<bool> is_on{true};
inline std::atomic<uint64_t> launches, operators;

// Losing a count to another thread does no harm.
WAVETAP_INLINE void count(std::atomic<uint64_t>& events) {
  events.store(events.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void restart();

// One of these is due several times a second. The first returns `is_on`.
bool pace();
void pace_without_gpu();

}  // namespace wavetap::attribution::bursts
