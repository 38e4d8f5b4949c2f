// Turns CUPTI's activity records into ours.
#pragma once

#include "core/thread_log.h"
#include "cuda/call_table.h"

namespace wavetap::cuda {

// Returns 0 for a record that is no event.
EventId store_activity(ThreadLog& log, const CUpti_Activity& record, const CallTables& calls);

// What CUPTI may still be filling in. Of a kind that we do not know, everything is 0.
struct Progress {
  bool is_description, is_event, is_on_device;
  uint64_t start_ns, end_ns, details;
  bool is_in_graph = false;
};
Progress progress_of(const CUpti_Activity& record);
// In an incomplete record of device work, they mean nothing.
void clear_device_times(CUpti_Activity& record);

}  // namespace wavetap::cuda
