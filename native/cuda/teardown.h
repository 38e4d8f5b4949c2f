// Takes CUPTI out of the program after a detach.
//
// Once it has traced, CUPTI intercepts every CUDA call until cuptiFinalize, whatever is switched
// off. That must be called on the way out of a CUDA call, and may wait for the GPU, which could be
// waiting for the program. So it is left to a call that has just waited for the whole device,
// or for a stream or an event after which nothing else runs.
#pragma once

#include <atomic>
#include <mutex>

#include "cuda/cupti_library.h"

namespace wavetap::cuda {

class Teardown {
 public:
  explicit Teardown(const Cupti& cupti) : cupti_(cupti) {}

  // As a recording that may be detached begins.
  void follow_captures(CUpti_SubscriberHandle subscriber);
  static bool follows(const char* call);
  // Each ends the subscription, at once or in the end.
  void request(CUpti_SubscriberHandle subscriber, bool may_finalise);
  void cancel();

  void on_call(CUpti_CallbackDomain domain, const CUpti_CallbackData& call);

 private:
  enum State { kIdle, kAwaitingWait, kInWait, kFinalising };

  void hear(bool (*is_wanted)(const char* call));
  void hear_every_call();
  void count_capture(const CUpti_CallbackData& call);
  bool is_idle_after(const CUpti_CallbackData& wait);

  const Cupti& cupti_;
  std::atomic<CUpti_SubscriberHandle> subscriber_{nullptr};
  std::atomic<State> state_{kIdle};
  std::atomic<bool> is_subscribed_{false};
  std::atomic<int> callers_{0};
  std::atomic<uint64_t> next_look_ns_{UINT64_MAX};
  std::mutex looking_;  // No capture begins meanwhile.
  std::atomic<int> captures_{0};
};

}  // namespace wavetap::cuda
