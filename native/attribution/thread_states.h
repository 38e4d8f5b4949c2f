// What the kernel says of this process's threads.
#pragma once

#include <cstdint>
#include <vector>

namespace wavetap::attribution {

std::vector<uint32_t> all_threads();

// The processor time that a thread has had, or -1 if it has ended.
int64_t cpu_time_of(uint32_t tid);

// How long it has waited for a processor, as of when it last got one. 0 if the kernel does not say.
int64_t run_delay_of(uint32_t tid);

struct Scheduling {
  enum { kUnknown, kReady, kAsleep } state;  // A ready thread runs, or waits for a processor.
  uintptr_t futex;                           // The lock on which it sleeps, if any.
};
Scheduling scheduling_of(uint32_t tid);

}  // namespace wavetap::attribution
