// The faults and migrations of managed memory.
#pragma once

#include "core/thread_log.h"
#include "cuda/cupti_library.h"

namespace wavetap::cuda {

// Once CUDA runs. A program that takes no managed memory is spared it.
CUptiResult watch_managed_memory(const Cupti& cupti);

EventId store_managed_event(ThreadLog& log, const CUpti_ActivityUnifiedMemoryCounter2& counter);

}  // namespace wavetap::cuda
