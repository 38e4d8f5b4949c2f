#include "cuda/teardown.h"

#include <thread>

#include "core/clock.h"
#include "core/text.h"
#include "cuda/idleness.h"

namespace wavetap::cuda {
namespace {

// Before CUDA 12.6, starting again after cuptiFinalize can crash a program that uses graphs.
constexpr uint32_t kFirstSafeVersion = 24;
constexpr int kPatienceMs = 5000;
// A look at the GPU holds up the program for a moment, and would spoil a graph's capture. By the
// first, one that began before we came has ended.
constexpr uint64_t kFirstLookNs = 2'000'000'000, kNextLookNs = 200'000'000;
constexpr std::chrono::microseconds kMoment{500};

bool is_call(const char* call, std::string_view of_runtime, std::string_view of_driver) {
  return call && (starts_with(call, of_runtime) || starts_with(call, of_driver));
}

bool waits_for_device(const char* call) {
  return is_call(call, "cudaDeviceSynchronize", "cuCtxSynchronize");
}

bool waits_for_a_part(const char* call) {
  return is_call(call, "cudaStreamSynchronize", "cuStreamSynchronize") ||
         is_call(call, "cudaEventSynchronize", "cuEventSynchronize");
}

bool begins_capture(const char* call) { return call && starts_with(call, "cuStreamBeginCapture"); }
bool ends_capture(const char* call) { return call && starts_with(call, "cuStreamEndCapture"); }

bool has_failed(const CUpti_CallbackData& call) {
  return call.functionReturnValue && *static_cast<const int*>(call.functionReturnValue) != 0;
}

}  // namespace

void Teardown::hear(bool (*is_wanted)(const char* call)) {
  for (auto domain : {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
    for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
      const char* name = nullptr;
      cupti_.cuptiGetCallbackName(domain, id, &name);
      if (is_wanted(name)) cupti_.cuptiEnableCallback(1, subscriber_, domain, id);
    }
  }
}

bool Teardown::follows(const char* call) { return begins_capture(call) || ends_capture(call); }

void Teardown::follow_captures(CUpti_SubscriberHandle subscriber) {
  subscriber_ = subscriber;
  hear(follows);
  captures_ = 0;
  next_look_ns_ = system_time_ns() + kFirstLookNs;
}

void Teardown::request(CUpti_SubscriberHandle subscriber, bool may_finalise) {
  if (cupti_.version < kFirstSafeVersion || !may_finalise) {
    return void(cupti_.cuptiUnsubscribe(subscriber));
  }
  subscriber_ = subscriber;
  is_subscribed_ = true;
  hear([](const char* call) { return waits_for_device(call) || waits_for_a_part(call); });
  state_ = kAwaitingWait;
}

void Teardown::cancel() {
  state_ = kIdle;
  for (int waited = 0; callers_ > 0; ++waited) {
    if (waited == kPatienceMs) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (is_subscribed_.exchange(false)) cupti_.cuptiUnsubscribe(subscriber_);
}

// Every thread that comes by must enter cuptiFinalize, which is how CUPTI holds it back meanwhile.
void Teardown::hear_every_call() {
  for (auto domain : {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
    cupti_.cuptiEnableDomain(1, subscriber_, domain);
  }
}

void Teardown::count_capture(const CUpti_CallbackData& call) {
  bool begins = begins_capture(call.functionName);
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (!begins) return;
    ++captures_;  // First, so that a look in progress fails.
    std::lock_guard after_the_look(looking_);
  } else if (begins == has_failed(call) && --captures_ < 0) {
    ++captures_;  // It began before we came. After an end that fails, no look is safe.
  }
}

bool Teardown::is_idle_after(const CUpti_CallbackData& wait) {
  std::unique_lock lock(looking_, std::try_to_lock);
  uint64_t now_ns = system_time_ns();
  if (!lock || captures_ > 0 || now_ns < next_look_ns_ || has_failed(wait)) return false;
  next_look_ns_ = now_ns + kNextLookNs;
  ApartFromCaptures apart;
  if (!falls_idle(wait.context, kMoment)) return false;
  hear_every_call();
  return falls_idle(wait.context, kMoment) && captures_ == 0;  // Other threads have gone on.
}

void Teardown::on_call(CUpti_CallbackDomain domain, const CUpti_CallbackData& call) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && follows(call.functionName)) count_capture(call);
  if (state_ == kIdle) return;
  ++callers_;
  bool is_exit = call.callbackSite == CUPTI_API_EXIT;
  if (waits_for_device(call.functionName)) {
    State before = is_exit ? kInWait : kAwaitingWait;
    std::unique_lock lock(looking_, std::try_to_lock);
    if (lock && !is_exit && state_ == before) hear_every_call();
    if (lock || is_exit) state_.compare_exchange_strong(before, is_exit ? kFinalising : kInWait);
  }
  if (State awaiting = kAwaitingWait;
      is_exit && state_ == awaiting && waits_for_a_part(call.functionName) && is_idle_after(call)) {
    state_.compare_exchange_strong(awaiting, kFinalising);
  }
  if (is_exit && state_ == kFinalising) {
    cupti_.cuptiFinalize();
    is_subscribed_ = false;
    state_ = kIdle;
  }
  --callers_;
}

}  // namespace wavetap::cuda
