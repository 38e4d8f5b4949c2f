#include "cuda/sharing.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "core/redirect.h"
#include "cuda/call_hooks.h"
#include "cuda/guest_records.h"
#include "cuda/pauses.h"

namespace wavetap::cuda::sharing {
namespace {

enum Who { kWe, kGuest };
constexpr size_t kMostKinds = 128, kMostDomains = 8;

// Read without a lock, from callbacks.
template <size_t kCount>
class Flags {
 public:
  bool operator[](size_t index) const { return index < kCount && flags_[index]; }
  void set(size_t index, bool on) {
    if (index < kCount && flags_[index].exchange(on) != on) count_ += on ? 1 : -1;
  }
  void set_all(bool on) {
    for (size_t index = 0; index < kCount; ++index) set(index, on);
  }
  bool any() const { return count_ > 0; }

 private:
  std::atomic<bool> flags_[kCount]{};
  std::atomic<int> count_{0};
};

// What is switched on. The calls are the runtime's, then the driver's.
struct Records {
  Flags<kMostKinds> kinds;
  Flags<kMostCalls> calls[2];

  bool any() const { return kinds.any() || calls[0].any() || calls[1].any(); }
  void clear() {
    kinds.set_all(false);
    for (auto& each : calls) each.set_all(false);
  }
};

struct Client {
  std::atomic<CUpti_CallbackFunc> callback{nullptr};  // Set while it is subscribed.
  std::atomic<void*> argument{nullptr};
  Flags<kMostCalls> callbacks[kMostDomains];
  Records on;
  // Records arrive late. For the guest, this holds until it has stopped and flushed.
  Records awaited;
};

struct Shared {
  const Cupti real;
  const Host host;
  Client clients[2]{};
  CUpti_SubscriberHandle subscriber = nullptr;
  bool is_set_up = true;
  // A whole kind of calls hooks them all, and so stays on. Only their records are switched.
  bool is_call_kind_on[2]{};
  Flags<kMostCalls> recorded_calls[2]{};
  CallHooks hooks[2]{{real, CUPTI_CB_DOMAIN_RUNTIME_API}, {real, CUPTI_CB_DOMAIN_DRIVER_API}};
  std::atomic<bool> has_had_guest{false};
  Flags<kMostKinds> guest_kinds_ever{};
  Pauses guest_pauses{};
  GuestRecords guest_records{};
  // A flush must not return while another thread's is still handing over a buffer, and ours must
  // not borrow one from a guest that is making its last.
  std::recursive_mutex switching{}, flushing{};
};

Shared* shared;

Client& client(Who who) { return shared->clients[who]; }
Client& other(Who who) { return shared->clients[!who]; }

bool is_call_kind(CUpti_ActivityKind kind) {
  return kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER;
}
// Kineto gets copies between GPUs without asking for their kind.
bool includes(const Flags<kMostKinds>& kinds, CUpti_ActivityKind kind) {
  return kinds[kind] || (kind == CUPTI_ACTIVITY_KIND_MEMCPY2 && kinds[CUPTI_ACTIVITY_KIND_MEMCPY]);
}
// CUPTI does not promise to refuse an id that it does not know.
bool is_known_call(bool of_driver, CUpti_CallbackId id) {
  auto domain = of_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
  const char* name = nullptr;
  return shared->real.cuptiGetCallbackName(domain, id, &name) == CUPTI_SUCCESS && name;
}
auto real_switch_of_calls(bool of_driver) {
  return of_driver ? shared->real.cuptiActivityEnableDriverApi
                   : shared->real.cuptiActivityEnableRuntimeApi;
}
// CUPTI counts the reasons for a call's hook, and each switch adds or takes one even if it changes
// nothing. One too many would take the hook from our callbacks, or from the tracing of kernels.
CUptiResult really_switch_call(bool of_driver, CUpti_CallbackId id, bool on) {
  if (shared->recorded_calls[of_driver][id] == on) return CUPTI_SUCCESS;
  CUptiResult result = real_switch_of_calls(of_driver)(id, on);
  if (result == CUPTI_SUCCESS) shared->recorded_calls[of_driver].set(id, on);
  return result;
}
CUptiResult really_switch(CUpti_ActivityKind kind, bool on) {
  return (on ? shared->real.cuptiActivityEnable : shared->real.cuptiActivityDisable)(kind);
}

bool is_of_calls(CUpti_CallbackDomain domain) {
  return domain == CUPTI_CB_DOMAIN_RUNTIME_API || domain == CUPTI_CB_DOMAIN_DRIVER_API;
}

CUptiResult renew_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (!client(kWe).callback && !client(kGuest).callback) return CUPTI_ERROR_NOT_INITIALIZED;
  bool is_heard = client(kWe).callbacks[domain][id] || client(kGuest).callbacks[domain][id];
  if (!is_of_calls(domain)) {
    return shared->real.cuptiEnableCallback(is_heard, shared->subscriber, domain, id);
  }
  bool of_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  bool is_recorded = shared->is_call_kind_on[of_driver] || client(kWe).on.calls[of_driver][id];
  return shared->hooks[of_driver].renew(shared->subscriber, id, is_heard, is_recorded);
}

void CUPTIAPI dispatch(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (is_of_calls(domain)) {
    shared->hooks[domain == CUPTI_CB_DOMAIN_DRIVER_API].count(
        id, static_cast<const CUpti_CallbackData*>(data)->callbackSite);
  }
  for (Who who : {kWe, kGuest}) {
    CUpti_CallbackFunc callback = client(who).callback;
    if (callback && size_t(domain) < kMostDomains && client(who).callbacks[domain][id]) {
      callback(client(who).argument, domain, id, data);
    }
  }
}

template <Who kWho>
CUptiResult subscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* argument) {
  std::lock_guard lock(shared->switching);
  if (!handle || !callback) return CUPTI_ERROR_INVALID_PARAMETER;
  if (client(kWho).callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  if (!other(kWho).callback) {
    if (auto result = shared->real.cuptiSubscribe(&shared->subscriber, dispatch, nullptr)) {
      return result;
    }
  }
  kWho == kGuest ? void(shared->has_had_guest = true) : client(kWe).awaited.clear();
  client(kWho).argument = argument;
  client(kWho).callback = callback;
  *handle = shared->subscriber;
  return CUPTI_SUCCESS;
}

// CUPTI's own way to have several subscribers needs all of them to use its newest functions. JAX
// takes this refusal as a sign to use the others.
CUptiResult subscribe_with_options(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                                   void* argument, CUpti_SubscriberParams* options) {
  constexpr size_t kAllowsSeveral = offsetof(CUpti_SubscriberParams, oldSubscriberSize) + 8;
  if (options && options->structSize > kAllowsSeveral &&
      reinterpret_cast<const uint8_t*>(options)[kAllowsSeveral]) {
    return CUPTI_ERROR_NOT_SUPPORTED;
  }
  return subscribe<kGuest>(handle, callback, argument);
}

template <Who kWho>
CUptiResult enable_callback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                            CUpti_CallbackId id) {
  std::lock_guard lock(shared->switching);
  if (size_t(domain) >= kMostDomains) return CUPTI_ERROR_INVALID_PARAMETER;
  client(kWho).callbacks[domain].set(id, on);
  return renew_callback(domain, id);
}

template <Who kWho>
CUptiResult enable_domain(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain) {
  std::lock_guard lock(shared->switching);
  if (size_t(domain) >= kMostDomains) return CUPTI_ERROR_INVALID_PARAMETER;
  client(kWho).callbacks[domain].set_all(on);
  if (!is_of_calls(domain) && (on || !other(kWho).callbacks[domain].any())) {
    return shared->real.cuptiEnableDomain(on, handle, domain);
  }
  // One by one, so that the other misses none meanwhile.
  for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
    if (!is_of_calls(domain) || is_known_call(domain == CUPTI_CB_DOMAIN_DRIVER_API, id)) {
      renew_callback(domain, id);
    }
  }
  return CUPTI_SUCCESS;
}

CUptiResult enable_all_domains(uint32_t on, CUpti_SubscriberHandle handle) {
  for (size_t domain = 1; domain < kMostDomains; ++domain) {
    enable_domain<kGuest>(on, handle, CUpti_CallbackDomain(domain));
  }
  return CUPTI_SUCCESS;
}

template <Who kWho>
CUptiResult unsubscribe(CUpti_SubscriberHandle handle) {
  std::lock_guard lock(shared->switching);
  if (!client(kWho).callback.exchange(nullptr)) return CUPTI_ERROR_INVALID_PARAMETER;
  for (size_t domain = 0; domain < kMostDomains; ++domain) {
    auto& callbacks = client(kWho).callbacks[domain];
    if (callbacks.any() && other(kWho).callback) {
      enable_domain<kWho>(0, handle, CUpti_CallbackDomain(domain));
    }
    callbacks.set_all(false);
  }
  if (other(kWho).callback) return CUPTI_SUCCESS;
  for (CallHooks& hooks : shared->hooks) hooks.forget();
  return shared->real.cuptiUnsubscribe(handle);
}

void prepare_for_guest() {
  shared->has_had_guest = true;
  if (!shared->is_set_up) shared->host.set_up();
  shared->is_set_up = true;
  if (!is_guest_tracing()) shared->host.mark_records();
  shared->guest_pauses.note(true);
  shared->guest_records.borrow_buffer();
}

void note_guests_switch(bool on) {
  if (!on && !client(kGuest).on.any()) shared->guest_pauses.note(false);
}

// `only` is the one call that has changed, or 0.
CUptiResult switch_calls_of_kind(bool of_driver, CUpti_CallbackId only) {
  const auto &ours = client(kWe).on.calls[of_driver], &theirs = client(kGuest).on.calls[of_driver];
  auto switch_one = real_switch_of_calls(of_driver);
  bool& is_on = shared->is_call_kind_on[of_driver];
  bool on = ours.any() || theirs.any() || (is_on && switch_one), is_new = on != is_on;
  if (is_new) {
    auto kind = of_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
    if (CUptiResult result = really_switch(kind, on)) return result;
    is_on = on, only = 0;
  }
  for (CUpti_CallbackId id = 1; on && switch_one && id < kMostCalls; ++id) {
    if (only ? id != only : !is_known_call(of_driver, id)) continue;
    if (is_new)
      really_switch_call(of_driver, id, true);  // Or going off would take the kind's hook.
    really_switch_call(of_driver, id, ours[id] || theirs[id]);
  }
  return CUPTI_SUCCESS;
}

template <Who kWho>
CUptiResult switch_kind(CUpti_ActivityKind kind, bool on,
                        CUptiResult (*enable)(CUpti_ActivityKind)) {
  std::lock_guard lock(shared->switching);
  Client& self = client(kWho);
  if (kWho == kGuest && on) prepare_for_guest(), shared->guest_kinds_ever.set(kind, true);
  self.on.kinds.set(kind, on);
  if (on) self.awaited.kinds.set(kind, true);
  CUptiResult result = CUPTI_SUCCESS;
  bool of_driver = kind == CUPTI_ACTIVITY_KIND_DRIVER;
  if (is_call_kind(kind)) {
    self.on.calls[of_driver].set_all(on);
    if (on) self.awaited.calls[of_driver].set_all(true);
    result = switch_calls_of_kind(of_driver, 0);
  } else if (on) {
    result = enable(kind);
  } else if (!includes(other(kWho).on.kinds, kind)) {
    result = really_switch(kind, false);
  }
  if (on && result != CUPTI_SUCCESS) self.on.kinds.set(kind, false);
  if (kWho == kGuest) note_guests_switch(self.on.kinds[kind]);
  return result;
}

template <Who kWho>
CUptiResult enable(CUpti_ActivityKind kind) {
  return switch_kind<kWho>(kind, true, shared->real.cuptiActivityEnable);
}
template <Who kWho>
CUptiResult enable_and_dump(CUpti_ActivityKind kind) {
  return switch_kind<kWho>(kind, true, shared->real.cuptiActivityEnableAndDump);
}
template <Who kWho>
CUptiResult disable(CUpti_ActivityKind kind) {
  return switch_kind<kWho>(kind, false, nullptr);
}

template <Who kWho, bool kOfDriver>
CUptiResult enable_call(CUpti_CallbackId id, uint8_t on) {
  std::lock_guard lock(shared->switching);
  Client& self = client(kWho);
  auto kind = kOfDriver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
  if (kWho == kGuest && on) prepare_for_guest();
  self.on.calls[kOfDriver].set(id, on);
  // Beside the whole kind, it names an exception. By itself, it ends the tracing of that call.
  if (on || self.on.kinds[kind]) self.awaited.calls[kOfDriver].set(id, on);
  if (kWho == kGuest) note_guests_switch(on);
  if (kWho == kGuest || shared->is_call_kind_on[kOfDriver]) {
    return switch_calls_of_kind(kOfDriver, id);
  }
  auto domain = kOfDriver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
  if (!on) renew_callback(domain, id);
  CUptiResult result = really_switch_call(kOfDriver, id, on);
  if (on) renew_callback(domain, id);
  return result;
}

template <Who kWho>
CUptiResult flush(uint32_t flags) {
  std::lock_guard lock(shared->flushing);
  // Kineto's teardown forces one while the program goes on, which would cost running work its
  // times.
  if (kWho == kGuest && !is_guest_tracing()) flags &= ~CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
  CUptiResult result = shared->real.cuptiActivityFlushAll(flags);
  if (kWho == kWe) return result;
  shared->guest_records.deliver();
  bool is_forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
  if (is_forced && !client(kGuest).on.any()) client(kGuest).awaited.clear();
  if (!is_forced && is_guest_tracing()) shared->guest_records.borrow_buffer();
  return result;
}

void end_guests_tracing() {
  std::unique_lock lock(shared->switching);
  const Records& on = client(kGuest).on;
  for (size_t index = 0; index < kMostKinds; ++index) {
    auto kind = CUpti_ActivityKind(index);
    if (on.kinds[kind] ||
        (is_call_kind(kind) && on.calls[kind == CUPTI_ACTIVITY_KIND_DRIVER].any())) {
      disable<kGuest>(kind);
    }
  }
  lock.unlock();
  if (is_guest_tracing()) flush<kGuest>(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  shared->guest_records.set_buffers(nullptr, nullptr);
  shared->guest_records.set_clock(nullptr);
}

// Only the last one out really does it. No lock is held for that, since it is called on many
// threads at once, each of which must enter it.
template <Who kWho>
CUptiResult finalize() {
  if (kWho == kGuest) end_guests_tracing();
  if (other(kWho).callback || (kWho == kWe && is_guest_tracing())) {
    unsubscribe<kWho>(shared->subscriber);
    return CUPTI_SUCCESS;
  }
  CUptiResult result = shared->real.cuptiFinalize();
  std::lock_guard lock(shared->switching);
  client(kWho).callback = nullptr;
  for (auto& callbacks : client(kWho).callbacks) callbacks.set_all(false);
  client(kWho).on.clear();
  for (CallHooks& hooks : shared->hooks) hooks.forget();
  for (auto& calls : shared->recorded_calls) calls.set_all(false);
  shared->is_set_up = shared->is_call_kind_on[0] = shared->is_call_kind_on[1] = false;
  return result;
}

// The buffers and the clock stay ours.
CUptiResult register_buffers(CUpti_BuffersCallbackRequestFunc request,
                             CUpti_BuffersCallbackCompleteFunc complete) {
  if (!request || !complete) return CUPTI_ERROR_INVALID_PARAMETER;
  shared->guest_records.set_buffers(request, complete);
  return CUPTI_SUCCESS;
}

CUptiResult register_clock(CUpti_TimestampCallbackFunc clock) {
  if (!clock) return CUPTI_ERROR_INVALID_PARAMETER;
  shared->guest_records.set_clock(clock);
  return CUPTI_SUCCESS;
}

CUptiResult read_clock(uint64_t* time) {
  if (!time) return CUPTI_ERROR_INVALID_PARAMETER;
  *time = shared->guest_records.now();
  return CUPTI_SUCCESS;
}

CUptiResult set_attribute(CUpti_ActivityAttribute attribute, size_t* size, void* value) {
  for (const auto& ours : kBufferAttributes) {
    if (ours.name == attribute) return CUPTI_SUCCESS;
  }
  return shared->real.cuptiActivitySetAttribute(attribute, size, value);
}

// Kineto and XLA both take the system's numbers for threads.
CUptiResult set_thread_id_type(CUpti_ActivityThreadIdType) { return CUPTI_SUCCESS; }

#define WAVETAP_SWITCHES(X, who)                              \
  X(cuptiSubscribe, subscribe<who>)                           \
  X(cuptiUnsubscribe, unsubscribe<who>)                       \
  X(cuptiEnableCallback, enable_callback<who>)                \
  X(cuptiEnableDomain, enable_domain<who>)                    \
  X(cuptiActivityEnable, enable<who>)                         \
  X(cuptiActivityEnableAndDump, enable_and_dump<who>)         \
  X(cuptiActivityDisable, disable<who>)                       \
  X(cuptiActivityEnableRuntimeApi, (enable_call<who, false>)) \
  X(cuptiActivityEnableDriverApi, (enable_call<who, true>))   \
  X(cuptiActivityFlushAll, flush<who>)                        \
  X(cuptiFinalize, finalize<who>)

}  // namespace

Cupti share(const Cupti& library, Host host) {
  shared = new Shared{library, host};
  Cupti ours = library;
#define X(name, function) \
  if (ours.name) ours.name = function;
  WAVETAP_SWITCHES(X, kWe)
#undef X
  return ours;
}

bool invite_guest() {
  std::unique_lock lock(shared->switching);
  shared->is_set_up = true;
  lock.unlock();  // Redirecting waits for a library that is loading, which may call us.
  static const bool is_invited = [] {
    std::vector<Redirection> redirections;
#define X(name, function)                                                \
  if (decltype(&::name) real = shared->real.name, to = function; real) { \
    redirections.push_back({(void*)real, (void*)to});                    \
  }
    WAVETAP_SWITCHES(X, kGuest)
    X(cuptiSubscribe_v2, subscribe_with_options)
    X(cuptiEnableAllDomains, enable_all_domains)
    X(cuptiActivityRegisterCallbacks, register_buffers)
    X(cuptiActivityRegisterTimestampCallback, register_clock)
    X(cuptiGetTimestamp, read_clock)
    X(cuptiActivitySetAttribute, set_attribute)
    X(cuptiSetThreadIdType, set_thread_id_type)
#undef X
    return redirect(redirections);
  }();
  return is_invited;
}

void release_unused_hooks() {
  std::lock_guard lock(shared->switching);
  for (CallHooks& hooks : shared->hooks) hooks.release_unused(shared->subscriber);
}

bool is_guest_tracing() { return client(kGuest).awaited.any(); }

void pass_on(const CUpti_Activity& record, size_t bytes) {
  const Records& awaited = client(kGuest).awaited;
  bool is_awaited =
      is_call_kind(record.kind)
          ? awaited.calls[record.kind == CUPTI_ACTIVITY_KIND_DRIVER]
                         [reinterpret_cast<const CUpti_ActivityAPI&>(record).cbid]
          // One kind may bring others with it.
          : includes(awaited.kinds, record.kind) || !client(kWe).awaited.kinds[record.kind];
  auto [start_ns, end_ns] = span_of(record);
  if (is_awaited && !shared->guest_pauses.cover(start_ns, end_ns)) {
    shared->guest_records.add(record, bytes);
  }
}

void note_exit() { shared->guest_records.is_exiting = true; }

Asker asker_of(const CUpti_Activity& record) {
  if (!shared->has_had_guest || is_call_kind(record.kind)) return Asker::kWe;
  if (!client(kWe).awaited.kinds[record.kind]) return Asker::kGuest;
  auto [start_ns, end_ns] = span_of(record);
  bool is_shared = includes(shared->guest_kinds_ever, record.kind) &&
                   !shared->guest_pauses.cover(start_ns, end_ns);
  return is_shared ? Asker::kGuestUnlessWeRecord : Asker::kWe;
}

}  // namespace wavetap::cuda::sharing
