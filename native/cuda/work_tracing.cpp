#include "cuda/work_tracing.h"

#include <thread>
#include <utility>

#include "core/settings.h"

namespace wavetap::cuda {
namespace {

constexpr struct {
  const char* domain;
  CUpti_ActivityKind kind;
} kOtherKinds[] = {
    {"memory_copy", CUPTI_ACTIVITY_KIND_MEMCPY},
    {"memory_copy", CUPTI_ACTIVITY_KIND_MEMCPY2},
    {"memory_copy", CUPTI_ACTIVITY_KIND_MEMSET},
    {"memory_allocation", CUPTI_ACTIVITY_KIND_MEMORY2},
    // Not by default: it makes CUPTI intercept every call, which took 200 ns each.
    {"hip_event", CUPTI_ACTIVITY_KIND_SYNCHRONIZATION},
};

// Launches that began uncounted do not tell of their end, so they get time for it.
constexpr std::chrono::milliseconds kForUncountedLaunches{100}, kForCountedLaunches{5};

}  // namespace

void WorkTracing::start(CUpti_ActivityKind kernel_kind) {
  kernel_kind_ = kernel_kind;
  bool wants_kernels = settings().wants("kernel");
  if (wants_kernels && expects_pause_) gate.start_counting();
  renew_heard_calls_();
  if (wants_kernels && !std::exchange(traces_kernels_, true)) enable("kernel", kernel_kind);
  is_pause_put_off_ = false;
  for (const auto& [domain, kind] : kOtherKinds) {
    if (settings().wants(domain)) enable(domain, kind);
  }
  traces_others_ = true;
}

void WorkTracing::enable(const char* domain, CUpti_ActivityKind kind) {
  cupti_.tell_if_not_recorded(std::string("some ") + domain + " events are",
                              cupti_.cuptiActivityEnable(kind));
}

void WorkTracing::restore() {
  if (traces_kernels_) cupti_.cuptiActivityEnable(kernel_kind_);
  for (const auto& [domain, kind] : kOtherKinds) {
    if (traces_others_ && settings().wants(domain)) cupti_.cuptiActivityEnable(kind);
  }
}

void WorkTracing::pause() {
  pause_kernels();
  if (!std::exchange(traces_others_, false)) return;
  for (const auto& [domain, kind] : kOtherKinds) {
    if (settings().wants(domain)) cupti_.cuptiActivityDisable(kind);
  }
}

void WorkTracing::pause_kernels() {
  if (!traces_kernels_) return;
  if (!gate.is_counting()) {
    expects_pause_ = true;
    gate.start_counting();
    renew_heard_calls_();
    gate.close({});
    std::this_thread::sleep_for(kForUncountedLaunches);
  }
  if (gate.close(kForCountedLaunches)) stop_kernels();
  is_pause_put_off_ = traces_kernels_;
  gate.open();
}

void WorkTracing::stop_kernels() {
  if (std::exchange(traces_kernels_, false)) cupti_.cuptiActivityDisable(kernel_kind_);
  gate.stop_counting();
  is_pause_put_off_ = false;
}

}  // namespace wavetap::cuda
