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
void restart_in_child();

// The capture of a graph is a burst from its start to its end.
void set_capturing(bool on);

// One of these is due several times a second.
void pace();
void pace_without_gpu();

// From a back end. PyTorch is slower with our callbacks on, even if they do nothing.
void set_paused(bool on);
bool needs_operators();

}  // namespace wavetap::attribution::bursts
