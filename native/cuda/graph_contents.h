// The kernels of each graph, and what they took in the warm-up just before it was made.
//
// They are stored as facts, which outlast a ring.
#pragma once

#include "core/thread_log.h"
#include "cuda/cupti_library.h"

namespace wavetap::cuda::graph_contents {

// `id` is CUPTI's for the executable that the call with `correlation_id` has just made of `graph`.
void note_graph(uint32_t id, CUgraph graph, uint32_t correlation_id);
void note_kernel(const CUpti_ActivityKernel9& kernel);
// Does nothing after the first time.
void store(ThreadLog& log, uint32_t id);

}  // namespace wavetap::cuda::graph_contents
