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

// Calls that began uncounted do not tell of their end, so they get time for it.
constexpr std::chrono::milliseconds kForUncountedCalls{100}, kForCountedCalls{5};

}  // namespace

template <class Action>
void WorkTracing::for_each_kind(Action action) const {
  if (settings().wants("kernel")) action("kernel", kernel_kind_);
  for (const auto& [domain, kind] : kOtherKinds) {
    if (settings().wants(domain)) action(domain, kind);
  }
}

void WorkTracing::start(CUpti_ActivityKind kernel_kind) {
  kernel_kind_ = kernel_kind;
  if (expects_pause_) gate.start_counting();
  renew_heard_calls_();
  for_each_kind([this](const char* domain, CUpti_ActivityKind kind) {
    cupti_.tell_if_not_recorded(std::string("some ") + domain + " events are",
                                cupti_.cuptiActivityEnable(kind));
  });
  is_on_ = true;
  is_pause_put_off_ = false;
}

void WorkTracing::restore() {
  if (!is_on_) return;
  for_each_kind([this](const char*, CUpti_ActivityKind kind) { cupti_.cuptiActivityEnable(kind); });
}

void WorkTracing::pause() {
  if (!is_on_) return;
  if (!gate.is_counting()) {
    expects_pause_ = true;
    gate.start_counting();
    renew_heard_calls_();
    gate.close({});
    std::this_thread::sleep_for(kForUncountedCalls);
  }
  if (gate.close(kForCountedCalls)) stop();
  is_pause_put_off_ = is_on_;
  gate.open();
}

void WorkTracing::stop() {
  if (!std::exchange(is_on_, false)) return;
  for_each_kind(
      [this](const char*, CUpti_ActivityKind kind) { cupti_.cuptiActivityDisable(kind); });
  gate.stop_counting();
  is_pause_put_off_ = false;
}

}  // namespace wavetap::cuda
