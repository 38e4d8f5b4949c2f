#include "cuda/heard_calls.h"

#include "attribution/attribution.h"
#include "attribution/graphs.h"
#include "core/text.h"
#include "core/work_calls.h"
#include "cuda/launch.h"
#include "cuda/teardown.h"

namespace wavetap::cuda {

Heard needed_calls(bool is_tracing) {
  if (!is_tracing) return attribution::graphs::is_capturing() ? Heard::kAll : Heard::kNothing;
  return !attribution::wants_stacks   ? Heard::kReplays
         : attribution::bursts::is_on ? Heard::kAll
                                      : Heard::kWaits;
}

void hear_calls(const Cupti& cupti, CUpti_SubscriberHandle subscriber, const CallTables& calls,
                Heard wanted, bool keeps_launches) {
  using attribution::graphs::Step;
  for (auto [domain, table] : {std::pair(CUPTI_CB_DOMAIN_RUNTIME_API, &calls.runtime),
                               std::pair(CUPTI_CB_DOMAIN_DRIVER_API, &calls.driver)}) {
    for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
      const char* name = table->name(id);
      Step step = table->graph_step(id);
      bool is_work = name && work_started_by(name) && !ends_with(name, "MemAllocManaged");
      if (step == Step::kNone && (!is_work || Teardown::follows(name))) continue;
      if (keeps_launches && domain == CUPTI_CB_DOMAIN_DRIVER_API && is_launch(id)) continue;
      Heard least = step == Step::kReplay                  ? Heard::kReplays
                    : step != Step::kNone                  ? Heard::kNothing
                    : attribution::is_only_in_bursts(name) ? Heard::kAll
                                                           : Heard::kWaits;
      cupti.cuptiEnableCallback(wanted >= least, subscriber, domain, id);
    }
  }
}

}  // namespace wavetap::cuda
