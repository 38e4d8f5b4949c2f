// The kernels of each graph, and what each took when it ran outside one, as in a warm-up.
//
// They are stored as facts, which outlast a ring.
#pragma once

#include "core/thread_log.h"
#include "cuda/cupti_library.h"

namespace wavetap::cuda::graph_contents {

// `id` is CUPTI's for the executable that was just made of `graph`.
void note_graph(uint32_t id, CUgraph graph);
void note_kernel(const CUpti_ActivityKernel9& kernel);
// Does nothing after the first time.
void store(ThreadLog& log, uint32_t id);

}  // namespace wavetap::cuda::graph_contents
