#include "cuda/call_hooks.h"

#include <utility>

namespace wavetap::cuda {

CUptiResult CallHooks::renew(CUpti_SubscriberHandle subscriber, CUpti_CallbackId id, bool is_heard,
                             bool is_recorded) {
  if (id >= kMostCalls) return CUPTI_ERROR_INVALID_PARAMETER;
  Hook& hook = hooks_[id];
  hook.is_only_kept = hook.exists && !is_heard && !is_recorded;
  bool calls_back = is_heard || hook.is_only_kept;
  hook.is_counted = calls_back && (hook.is_counted || !hook.exists);
  hook.exists |= is_heard || is_recorded;
  if (std::exchange(hook.calls_back, calls_back) == calls_back) return CUPTI_SUCCESS;
  return cupti_.cuptiEnableCallback(calls_back, subscriber, domain_, id);
}

void CallHooks::count(CUpti_CallbackId id, CUpti_ApiCallbackSite site) {
  if (id >= kMostCalls) return;
  Hook& hook = hooks_[id];
  if (site == CUPTI_API_ENTER) {
    ++hook.threads_inside;
    hook.was_entered.store(true, std::memory_order_relaxed);
  } else if (--hook.threads_inside < 0) {
    ++hook.threads_inside;  // It went in before the hook came.
  }
}

void CallHooks::release_unused(CUpti_SubscriberHandle subscriber) {
  for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
    Hook& hook = hooks_[id];
    if (!hook.is_only_kept || !hook.is_counted) continue;
    if (hook.was_entered.exchange(false) || hook.threads_inside > 0) continue;
    cupti_.cuptiEnableCallback(0, subscriber, domain_, id);
    if (hook.threads_inside > 0) {  // It has just come, and is still on its way.
      cupti_.cuptiEnableCallback(1, subscriber, domain_, id);
    } else {
      hook.exists = hook.calls_back = hook.is_only_kept = hook.is_counted = false;
    }
  }
}

void CallHooks::forget() {
  for (Hook& hook : hooks_) {
    hook.exists = hook.calls_back = hook.is_only_kept = hook.is_counted = false;
    hook.threads_inside = 0;
  }
}

}  // namespace wavetap::cuda
