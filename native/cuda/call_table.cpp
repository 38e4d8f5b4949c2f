#include "cuda/call_table.h"

#include "core/settings.h"
#include "core/text.h"
#include "core/work_calls.h"

namespace wavetap::cuda {
namespace {

// cudaMemcpyAsync_ptsz_v7000 is cudaMemcpyAsync to the user.
std::string plain_name(std::string_view name) {
  for (std::string_view suffix : {"_ptsz", "_ptds", "_v"}) name = name.substr(0, name.find(suffix));
  return std::string(name);
}

}  // namespace

CallTable::CallTable(const Cupti& cupti, CUpti_CallbackDomain domain, bool is_early)
    : cupti_(cupti),
      is_early_(is_early),
      is_runtime_(domain == CUPTI_CB_DOMAIN_RUNTIME_API),
      wants_all_(is_runtime_ ? settings().wants("hip_runtime")
                             : settings().wants("hsa_core") || settings().wants("hsa_amd")),
      scope_{is_runtime_ ? "cuda_runtime" : "cuda_driver"},
      calls_(kMostCalls) {
  for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
    const char* name = nullptr;
    if (cupti.cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS || !name) continue;
    calls_[id].name = plain_name(name);
    if (attribution::graphs::are_wanted())
      calls_[id].graph_step = attribution::graphs::step_of(name);
    // Only a call's record says which thread started GPU work, and when.
    const char* work = work_started_by(calls_[id].name);
    calls_[id].launches = work && calls_[id].name.find("Launch") != std::string::npos;
    bool is_graph_launch = ends_with(calls_[id].name, "GraphLaunch");
    calls_[id].wanted =
        wants_all_ || (work && (settings().wants("work_calls") || settings().wants(work))) ||
        (is_graph_launch && (settings().wants("hip_graph") || settings().wants("memory_copy")));
  }
}

CUptiResult CallTable::set_enabled(bool on) const {
  auto enable_one =
      is_runtime_ ? cupti_.cuptiActivityEnableRuntimeApi : cupti_.cuptiActivityEnableDriverApi;
  CUptiResult result = CUPTI_SUCCESS;
  // Switching on all calls, less the others, makes every call slower until cuptiFinalize.
  // So does the tracing of waits, whose hooks on all calls must then outlast a pause.
  bool adds_each = is_early_ && !wants_all_ && !settings().wants("hip_event") && enable_one;
  if (!adds_each) {
    result = (on ? cupti_.cuptiActivityEnable : cupti_.cuptiActivityDisable)(
        is_runtime_ ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER);
  }
  for (CUpti_CallbackId id = 1; enable_one && id < kMostCalls; ++id) {
    if (adds_each && calls_[id].wanted) {
      if (CUptiResult status = enable_one(id, on)) result = status;
    } else if (!adds_each && on && !calls_[id].name.empty()) {
      enable_one(id, calls_[id].wanted);
    }
  }
  return result;
}

}  // namespace wavetap::cuda
