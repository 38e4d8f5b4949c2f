// --whole-graphs: times each replay of a graph as one piece, which costs far less than its nodes.
//
// CUPTI's tracing of graphs goes on once, before any exists, and stays on during a pause. Switching
// it on later crashes the next replay of a graph that was instantiated meanwhile. And a graph whose
// nodes were traced once goes on writing their times, over those of that replay. So what is inside
// comes from graph_contents.h.
#pragma once

#include "attribution/graphs.h"
#include "core/thread_log.h"
#include "cuda/cupti_library.h"

namespace wavetap::cuda::whole_graphs {

// Within cuInit.
void start(const Cupti& cupti);
bool are_on();
// For good: later replays are traced by node. False if they were not on.
bool stop();

// On the way into and out of each of the driver's calls on a graph.
void on_call(attribution::graphs::Step step, const CUpti_CallbackData& call, bool is_recording);

// Whether it is a whole replay, and was not seen to be launched while recording.
bool may_be_of_a_pause(const CUpti_Activity& record);
EventId store_replay(ThreadLog& log, const CUpti_ActivityGraphTrace& replay);

}  // namespace wavetap::cuda::whole_graphs
