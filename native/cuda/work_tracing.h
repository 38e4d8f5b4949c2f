// Switches CUPTI's records of kernels, copies and allocations, at moments when that is safe.
#pragma once

#include <atomic>
#include <set>

#include "cuda/cupti_library.h"
#include "cuda/launch_gate.h"

namespace wavetap::cuda {

// Only `gate` and `is_pause_put_off` may be used without the lock of the recording's switch.
class WorkTracing {
 public:
  // `renew_heard_calls` must see to it that the gate hears all launches while it counts.
  WorkTracing(const Cupti& cupti, void (*renew_heard_calls)())
      : cupti_(cupti), renew_heard_calls_(renew_heard_calls) {}

  // Counting costs each launch a callback, so a recording that may never pause does without.
  void begin_recording(bool expects_pause) { expects_pause_ = expects_pause; }
  void start(CUpti_ActivityKind kernel_kind);
  // After something else may have switched it off.
  void restore();
  // While a thread blocks in a launch, this is put off for kernels and must be tried again.
  void pause();
  bool is_pause_put_off() const { return is_pause_put_off_; }
  // Whatever the program's threads are doing.
  void stop();

  LaunchGate gate;

 private:
  void enable(const char* domain, CUpti_ActivityKind kind);
  void disable(CUpti_ActivityKind kind);
  void pause_kernels();
  void stop_kernels();

  const Cupti& cupti_;
  void (*const renew_heard_calls_)();
  CUpti_ActivityKind kernel_kind_ = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  std::set<CUpti_ActivityKind> kinds_on_;
  bool expects_pause_ = false;
  std::chrono::milliseconds patience_{};
  std::atomic<bool> is_pause_put_off_{false};
};

}  // namespace wavetap::cuda
