// Keeps CUPTI's hook on a call for as long as a thread may be inside it.
//
// CUPTI hooks a call while it records it or calls back for it. If the hook goes between a thread's
// way in and its way out, every later call and kernel of that thread has one and the same
// correlation id. That spoils our links, and crashes torch.profiler. So a callback that nobody
// hears takes the place of the last reason for a hook.
#pragma once

#include <atomic>

#include "cuda/cupti_library.h"

namespace wavetap::cuda {

// Those of the runtime, or of the driver. Only `count` may be called without a lock.
class CallHooks {
 public:
  CallHooks(const Cupti& cupti, CUpti_CallbackDomain domain) : cupti_(cupti), domain_(domain) {}

  // Before the call's records go off, after they go on, and in place of cuptiEnableCallback.
  CUptiResult renew(CUpti_SubscriberHandle subscriber, CUpti_CallbackId id, bool is_heard,
                    bool is_recorded);
  void count(CUpti_CallbackId id, CUpti_ApiCallbackSite site);
  // Lets go of those that no thread has been inside since the last time.
  void release_unused(CUpti_SubscriberHandle subscriber);
  // With the end of the subscription.
  void forget();

 private:
  struct Hook {
    bool exists, calls_back, is_only_kept;
    bool is_counted;  // It has called back for as long as it has existed.
    std::atomic<int> threads_inside;
    std::atomic<bool> was_entered;
  };

  const Cupti& cupti_;
  const CUpti_CallbackDomain domain_;
  Hook hooks_[kMostCalls]{};
};

}  // namespace wavetap::cuda
