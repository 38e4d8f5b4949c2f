// Records CUDA through CUPTI. The driver loads us from CUDA_INJECTION64_PATH inside cuInit.
#include "cuda/backend.h"

#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "attribution/attribution.h"
#include "attribution/graphs.h"
#include "core/attachment.h"
#include "core/back_ends.h"
#include "core/capture_file.h"
#include "core/recording_switch.h"
#include "core/settings.h"
#include "cuda/dispatches.h"
#include "cuda/graph_calls.h"
#include "cuda/hardware.h"
#include "cuda/heard_calls.h"
#include "cuda/idleness.h"
#include "cuda/managed_memory.h"
#include "cuda/records.h"
#include "cuda/sharing.h"
#include "cuda/stack_sizes.h"
#include "cuda/teardown.h"
#include "cuda/whole_graphs.h"
#include "cuda/work_tracing.h"

namespace wavetap::cuda {
namespace {

// These describe the work, and stay on during a pause.
constexpr CUpti_ActivityKind kDescriptionKinds[] = {
    CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONTEXT, CUPTI_ACTIVITY_KIND_STREAM};

void hear_work_calls();

struct Backend {
  explicit Backend(const Cupti& library) : cupti(library) {}

  const Cupti cupti;
  const pid_t owner = getpid();
  Records records{cupti};
  Teardown teardown{cupti};
  WorkTracing work{cupti, hear_work_calls};
  CUpti_SubscriberHandle subscriber = nullptr;
  // Both are of this recording, and never freed, since a callback may still be in them.
  std::atomic<const CallTables*> calls{nullptr};
  std::atomic<Hardware*> hardware{nullptr};  // If it asks for any.
  std::atomic<bool> has_begun{false}, tracing{false};
  std::atomic<Heard> heard{Heard::kUnknown};
  // A recording that starts paused has its calls on until CUPTI has taken them up.
  std::atomic<bool> is_priming{false};
  std::atomic<bool> has_heard_profiler_call{false}, has_managed_memory{false};
};

extern const BackEnd kBackEnd;
std::atomic<Backend*> backend;

// A forked child inherits our state, but must not touch CUDA.
Backend* own_backend() {
  Backend* found = backend;
  return found && found->owner == getpid() ? found : nullptr;
}

uint64_t CUPTIAPI timestamp() {
  static __thread ThreadClock clock;
  return clock.now();
}

void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = backend.load()->records.buffers.take();
  *size = *buffer ? BufferPool::kBufferBytes : 0;
  *most_records = 0;
}

void count_dropped_records() {
  size_t dropped = 0;
  backend.load()->cupti.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  capture_file::count_loss(format::Loss::kVendorDropped, dropped);
}

void CUPTIAPI drain_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used_bytes) {
  count_dropped_records();  // Before the program's own profiler can ask, which resets the count.
  backend.load()->records.store_returned(buffer, used_bytes);
}

Heard wanted_calls(const Backend& self) {
  // Only a call that has always been heard can lose its hook again, which makes a pause free.
  return self.is_priming || self.work.gate.is_counting() ? Heard::kAll : needed_calls(self.tracing);
}

void hear_work_calls() {
  Backend& self = *backend;
  Heard wanted = wanted_calls(self);
  if (self.heard.exchange(wanted) == wanted) return;
  hear_calls(self.cupti, self.subscriber, *self.calls, wanted, self.hardware);
}

void renew_heard_calls() {
  if (Backend& self = *backend; self.heard != wanted_calls(self)) {
    recording_switch::with_lock(hear_work_calls);
  }
}

void retry_pause() {
  if (attribution::graphs::is_capturing()) return;  // A switch may end the capture.
  recording_switch::with_lock([] {
    if (WorkTracing& work = backend.load()->work; work.is_pause_put_off()) work.pause();
  });
}

void pass_gate(Backend& self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
               CUpti_ApiCallbackSite site) {
  LaunchGate& gate = self.work.gate;
  if (!gate.is_counting() || !self.calls.load()->of(domain).launches(id)) return;
  gate.on_call(site);
  if (site == CUPTI_API_EXIT && self.work.is_pause_put_off() && gate.is_empty()) retry_pause();
}

void trace_managed_memory() {
  const Backend& self = *backend;
  if (!self.has_managed_memory) return;
  (self.tracing ? self.cupti.cuptiActivityEnable
                : self.cupti.cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

void note_managed_memory() {
  Backend& self = *backend;
  if (!settings().wants("memory_copy") || self.has_managed_memory.exchange(true)) return;
  if (CUptiResult result = watch_managed_memory(self.cupti)) {
    notice(
        "the faults and migrations of managed memory are not recorded: this system does not give "
        "them (" +
        self.cupti.describe(result) + ").");
  }
  recording_switch::with_lock(trace_managed_memory);
}

// On a thread that has not used CUDA yet, the runtime's stop does not reach the driver.
void obey_profiler_call(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        CUpti_ApiCallbackSite site) {
  static __thread bool has_reached_driver;
  bool of_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  bool starts = of_driver && id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart;
  bool stops = of_driver ? id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStop
                         : id == CUPTI_RUNTIME_TRACE_CBID_cudaProfilerStop_v4000;
  if (!starts && !stops) return;
  if (site == CUPTI_API_ENTER) return void(has_reached_driver = of_driver);
  if ((!of_driver && has_reached_driver) || !settings().is_recording()) return;
  backend.load()->has_heard_profiler_call = true;
  recording_switch::set(starts);
}

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    const auto* module = static_cast<const CUpti_ModuleResourceData*>(
        static_cast<const CUpti_ResourceData*>(data)->resourceDescriptor);
    if (module && module->pCubin) note_stack_sizes({module->pCubin, module->cubinSize});
  }
  Backend& self = *backend;
  auto tell_hardware = [&] {
    if (Hardware* hardware = self.hardware) hardware->on_callback(domain, id, data);
  };
  bool is_call = domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if (!is_call) return tell_hardware();
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  bool is_entry = call.callbackSite == CUPTI_API_ENTER;
  // A launch is inside the gate for as long as it is measured.
  if (is_entry) pass_gate(self, domain, id, call.callbackSite);
  tell_hardware();
  if (!is_entry) pass_gate(self, domain, id, call.callbackSite);
  obey_profiler_call(domain, id, call.callbackSite);
  if (is_entry) {
    if (self.has_begun) {
      attribution::note_call(call.functionName,
                             enter_call(*self.calls, domain, id, call, self.tracing));
    }
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged) {
      note_managed_memory();
    }
  }
  if (self.has_begun && domain == CUPTI_CB_DOMAIN_DRIVER_API) {
    attribution::graphs::Step step = self.calls.load()->driver.graph_step(id);
    if (step == attribution::graphs::Step::kDerive) self.records.has_seen_graph = true;
    whole_graphs::on_call(step, call, self.tracing);
  }
  if (self.has_begun && call.callbackSite == CUPTI_API_EXIT &&
      leave_call(*self.calls, domain, id, call)) {
    renew_heard_calls();
  }
  self.teardown.on_call(domain, call);
}

// CUPTI waits for ever for the end of a kernel that it counted, and holds back the times of all
// later work until a forced flush. That would cost another context's running work its times.
void complete_records() {
  Backend& self = *backend;
  if (self.records.context_count() > 1 || sharing::is_guest_tracing()) return;
  self.cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void flush() {
  Backend& self = *backend;
  attribution::bursts::pace();
  if (self.work.is_pause_put_off()) retry_pause();
  renew_heard_calls();
  sharing::release_unused_hooks();
  self.cupti.cuptiActivityFlushAll(0);
  self.records.store_withheld();
  if (Hardware* hardware = self.hardware) hardware->flush(complete_records);
  if (self.is_priming && self.records.has_seen_call) recording_switch::tell_listener();
}

// CUPTI's metric library registers exit handlers as it loads and as it first works. They would run
// before the handler that ends the back end, and leave nothing to decode the last samples with.
void end_hardware_first_at_exit() {
  constexpr uint64_t kFirstUses = 8;
  static std::atomic<uint64_t> uses;
  if (uses++ >= kFirstUses) return;
  atexit([] {
    Backend* self = own_backend();
    if (Hardware* hardware = self ? self->hardware.load() : nullptr) hardware->end();
  });
}

void after_profiler_use() {
  end_hardware_first_at_exit();
  // Starting any of CUPTI's profilers has been seen to switch its tracing off.
  recording_switch::with_lock([] { backend.load()->work.restore(); });
}

void set_tracing(bool on) {
  Backend& self = *backend;
  attribution::bursts::set_paused(!on);
  Hardware* hardware = self.hardware;
  if (hardware) hardware->set_recording(on);
  if (self.is_priming && (on || self.records.has_seen_call)) {
    self.is_priming = false;
    self.tracing = !on;
  }
  self.records.pauses.note(on);
  bool is_change = self.tracing.exchange(on) != on;
  if (!is_change) return hear_work_calls();
  trace_managed_memory();
  // Calls are heard before their records begin, and after they end. See call_hooks.h.
  on ? self.work.start(hardware ? hardware->kernel_kind() : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
     : self.work.pause();
  CUptiResult of_runtime = self.calls.load()->runtime.set_enabled(on);
  CUptiResult of_driver = self.calls.load()->driver.set_enabled(on);
  if (on) self.cupti.tell_if_not_recorded("CUDA runtime calls are", of_runtime);
  if (on) self.cupti.tell_if_not_recorded("CUDA driver calls are", of_driver);
  hear_work_calls();
}

void explain_refusal(const Cupti& cupti, CUptiResult result) {
  bool taken = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  notice("GPU work is not recorded: " +
         (taken
              ? "another profiler holds CUPTI. Run without Nsight Systems, Nsight Compute or "
                "the program's own profiler."
              : cupti.path + " answered " + cupti.describe(result) +
                    ". Check that it is no newer than the driver, or name another with --cupti."));
}

CUptiResult set_up_cupti() {
  const Cupti& cupti = backend.load()->cupti;
  for (auto [name, value] : kBufferAttributes) {
    size_t size = sizeof value;
    cupti.cuptiActivitySetAttribute(name, &size, &value);  // Older versions need neither.
  }
  if (auto result = cupti.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)) return result;
  if (auto result = cupti.cuptiActivityRegisterTimestampCallback(timestamp)) return result;
  return cupti.cuptiActivityRegisterCallbacks(lend_buffer, drain_buffer);
}

void before_guest_traces() {
  backend.load()->records.mark_before_guest();
  if (whole_graphs::stop()) {
    notice("--whole-graphs has ended, since the program's own profiler needs the kernels inside.");
  }
}

// Loads CUPTI only now, so that a dormant program runs without it.
bool open_backend() {
  if (backend) return true;
  std::optional<Cupti> library = open_cupti();
  if (!library) return false;
  load_idleness();
  backend = new Backend(sharing::share(*library, {set_up_cupti, before_guest_traces}));
  atexit([] {  // Before CUPTI's own handlers.
    sharing::note_exit();
    back_ends::finish(kBackEnd);
    if (Backend* self = own_backend()) self->teardown.cancel();
  });
  return true;
}

void describe_resources(const Cupti& cupti) {
  // CUDA was running before we came, so its devices and streams will not be announced.
  bool is_late = attachment::is_possible() && cupti.cuptiActivityEnableAndDump;
  for (CUpti_ActivityKind kind : kDescriptionKinds) {
    (is_late ? cupti.cuptiActivityEnableAndDump : cupti.cuptiActivityEnable)(kind);
  }
}

bool begin() {
  if (Writer log; log) log->add_integer({"runtime", 0}, "CUDA driver", driver_version());
  if (!open_backend()) return false;
  Backend& self = *backend;
  const Cupti& cupti = self.cupti;
  self.teardown.cancel();
  // CUPTI allows one subscriber. Being it is how profilers keep out of each other's way.
  CUptiResult result = cupti.cuptiSubscribe(&self.subscriber, on_callback, nullptr);
  if (result != CUPTI_SUCCESS) return explain_refusal(cupti, result), false;

  if ((result = set_up_cupti())) {
    cupti.cuptiUnsubscribe(self.subscriber);
    return explain_refusal(cupti, result), false;
  }
  if (!sharing::invite_guest()) {
    notice(
        "a profiler in the program, such as torch.profiler, will see no GPU work: this system does "
        "not let wavetap share CUPTI with it.");
  }
  if (Writer log; log) {
    log->add_integer({"runtime", 0}, "CUPTI", cupti.version);
    log->add_text({"process", 0}, "backend", "cuda");
  }
  bool is_early = !attachment::is_possible();
  self.records.start(self.calls = new CallTables(cupti, is_early));
  bool starts_paused = !(recording_switch::now() & recording_switch::kOn);
  self.work.begin_recording(!is_early || starts_paused || !settings().schedule.is_always() ||
                            Hardware::is_asked_for());
  if (is_early && starts_paused) {
    self.records.pauses.note(false);
    self.is_priming = true;
    hear_work_calls();
    self.calls.load()->runtime.set_enabled(true);
    self.calls.load()->driver.set_enabled(true);
  }
  if (!is_early) self.teardown.follow_captures(self.subscriber);
  whole_graphs::start(cupti);
  describe_resources(cupti);
  attribution::start();
  self.heard = Heard::kUnknown;
  self.has_begun = true;
  if (settings().wants("kernel")) {
    cupti.cuptiEnableCallback(1, self.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                              CUPTI_CBID_RESOURCE_MODULE_LOADED);
  }
  for (auto call : {CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, CUPTI_DRIVER_TRACE_CBID_cuProfilerStop,
                    CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged}) {
    cupti.cuptiEnableCallback(1, self.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, call);
  }
  cupti.cuptiEnableCallback(1, self.subscriber, CUPTI_CB_DOMAIN_RUNTIME_API,
                            CUPTI_RUNTIME_TRACE_CBID_cudaProfilerStop_v4000);
  if (Hardware::is_asked_for()) {
    self.hardware = new Hardware(cupti, self.subscriber, self.records.pauses, after_profiler_use);
  }
  return true;
}

// The exit does not wait for the GPU, as the program did not ask for that. Running work is flagged.
void end(bool at_exit) {
  Backend& self = *backend;
  auto has_all_back = [] { return backend.load()->records.buffers.lent().empty(); };
  // The program's own profiler goes on with our buffers, and needs the times of running work.
  bool leaves_guest = !at_exit && sharing::is_guest_tracing();
  if (!at_exit) {  // While the gate still hears the launches.
    wait_for_last_work([] { return retry_pause(), !backend.load()->work.is_pause_put_off(); });
    recording_switch::with_lock([] { backend.load()->work.stop(); });
  }
  bool keeps_counters = self.hardware && !self.hardware.load()->end();
  if (!at_exit) {
    if (keeps_counters) {
      notice(
          "no other recording can use the GPU's counters until this program ends: the GPU was too "
          "busy to release them.");
    }
    self.has_begun = false;
    attribution::stop();
    for (CUpti_ActivityKind kind : kDescriptionKinds) self.cupti.cuptiActivityDisable(kind);
    wait_for_last_work([] { return flush(), backend.load()->records.buffers.lent().empty(); });
  }
  if (!leaves_guest) self.cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  if (at_exit && !has_all_back()) {  // Another thread may still be launching.
    recording_switch::with_lock([] { backend.load()->work.stop(), set_tracing(false); });
    whole_graphs::stop();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    self.cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }
  count_dropped_records();
  if (!has_all_back() && !sharing::is_guest_tracing()) {
    notice(
        "GPU work may be missing: another profiler in the program took over CUPTI. Turn that one "
        "off.");
    self.records.forget_withheld();
  }
  if (at_exit) return;
  self.hardware = nullptr;
  self.has_managed_memory = false;
  dispatches::restart(false);
  if (self.has_heard_profiler_call.exchange(false)) recording_switch::forget_calls();
  // A wait for one context says nothing of another. And a graph that was traced fails at its next
  // replay once CUPTI has gone, as one that was made meanwhile may.
  bool may_finalise =
      self.records.context_count() <= 1 && !self.records.has_seen_graph && !keeps_counters;
  self.records.start(nullptr);
  self.teardown.request(self.subscriber, may_finalise);
}

const BackEnd kBackEnd{begin, set_tracing, flush, end, nullptr};

}  // namespace

void join() {
  static std::atomic<bool> joined;
  if (!attachment::is_in_use() || joined.exchange(true)) return;
  atexit([] { back_ends::finish(kBackEnd); });
  back_ends::add(kBackEnd);
}

void name_stream(void* stream, const char* name) {
  Backend* self = own_backend();
  uint32_t id;
  if (self && name &&
      self->cupti.cuptiGetStreamId(nullptr, CUstream(stream), &id) == CUPTI_SUCCESS) {
    if (Writer log; log) log->add_text({"stream", id}, "name", name);
  }
}

WAVETAP_EXPORT int InitializeInjection() {
  join();
  return 1;
}

}  // namespace wavetap::cuda
