// The calls for which we ask CUPTI to call back, to take their stacks and to follow graphs.
//
// Activity records arrive later, on another thread. A stack has to be taken during the call.
#pragma once

#include "cuda/call_table.h"

namespace wavetap::cuda {

// Each includes those before it.
enum class Heard { kUnknown, kNothing, kReplays, kWaits, kAll };

// What attribution needs at this moment.
Heard needed_calls(bool is_tracing);

// `keeps_launches`: counters or samples are taken around the driver's launches, so those stay on.
void hear_calls(const Cupti& cupti, CUpti_SubscriberHandle subscriber, const CallTables& calls,
                Heard wanted, bool keeps_launches);

}  // namespace wavetap::cuda
