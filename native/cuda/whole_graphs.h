// --whole-graphs: times each replay of a graph as one piece, which costs far less than its nodes,
// and looks inside a few.
//
// CUPTI traces the nodes of a replay that is launched while its tracing of graphs is off. But a
// graph that is instantiated then crashes the program once that is on again. So it stays on, even
// during a pause, and goes off for single launches while no other thread is in a call on a graph.
#pragma once

#include "attribution/graphs.h"
#include "core/thread_log.h"
#include "cuda/cupti_library.h"

namespace wavetap::cuda::whole_graphs {

// Within cuInit, before any graph exists.
void start(const Cupti& cupti);
bool are_on();
// Nothing more is timed whole.
void stop();

// On the way into and out of each of the driver's calls on a graph.
void on_call(attribution::graphs::Step step, const CUpti_CallbackData& call, bool is_recording);

// Whether it is a whole replay, and was not seen to be launched while recording.
bool may_be_of_a_pause(const CUpti_Activity& record);
EventId store_replay(ThreadLog& log, const CUpti_ActivityGraphTrace& replay);

}  // namespace wavetap::cuda::whole_graphs
