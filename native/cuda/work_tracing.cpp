#include "cuda/work_tracing.h"

#include <thread>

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
constexpr std::chrono::milliseconds kForUncountedLaunches{100};
constexpr std::chrono::milliseconds kLeastPatience{5}, kMostPatience{160};

}  // namespace

void WorkTracing::start(CUpti_ActivityKind kernel_kind) {
  kernel_kind_ = kernel_kind;
  if (settings().wants("kernel") && expects_pause_) gate.start_counting(renew_heard_calls_);
  renew_heard_calls_();
  enable("kernel", kernel_kind);
  is_pause_put_off_ = false;
  for (const auto& [domain, kind] : kOtherKinds) enable(domain, kind);
}

void WorkTracing::enable(const char* domain, CUpti_ActivityKind kind) {
  if (!settings().wants(domain) || !kinds_on_.insert(kind).second) return;
  cupti_.tell_if_not_recorded(std::string("some ") + domain + " events are",
                              cupti_.cuptiActivityEnable(kind));
}

void WorkTracing::disable(CUpti_ActivityKind kind) {
  if (kinds_on_.erase(kind)) cupti_.cuptiActivityDisable(kind);
}

void WorkTracing::restore() {
  for (CUpti_ActivityKind kind : kinds_on_) cupti_.cuptiActivityEnable(kind);
}

void WorkTracing::pause() {
  pause_kernels();
  for (const auto& [domain, kind] : kOtherKinds) disable(kind);
}

void WorkTracing::stop() {
  stop_kernels();
  for (const auto& [domain, kind] : kOtherKinds) disable(kind);
}

void WorkTracing::pause_kernels() {
  if (!kinds_on_.count(kernel_kind_)) return;
  if (!gate.is_counting()) {
    expects_pause_ = true;
    gate.start_counting(renew_heard_calls_);
    gate.close({});
    std::this_thread::sleep_for(kForUncountedLaunches);
  }
  // Threads that block in turn need more. It starts over, since one of them may hang.
  patience_ = is_pause_put_off_ && patience_ < kMostPatience ? 2 * patience_ : kLeastPatience;
  is_pause_put_off_ = !gate.close(patience_);
  if (!is_pause_put_off_) stop_kernels();
  gate.open();
}

void WorkTracing::stop_kernels() {
  disable(kernel_kind_);
  gate.stop_counting();
  is_pause_put_off_ = false;
}

}  // namespace wavetap::cuda
