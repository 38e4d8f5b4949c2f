// When thread traces start and stop: around one dispatch, a run of them, a region, or everything.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "core/hardware_request.h"
#include "core/text.h"
#include "core/thread_log.h"
#include "rocm/catalog.h"
#include "rocm/counter_catalog.h"
#include "rocm/exit_watch.h"
#include "rocm/sampling.h"
#include "rocm/sdk.h"
#include "rocm/trace_chunks.h"

namespace wavetap::rocm::sampling {
namespace {

enum class Mode { kDispatch, kConsecutive, kRegions, kContinuous };

Mode mode_named(std::string_view name) {
  return name == "continuous"    ? Mode::kContinuous
         : name == "regions"     ? Mode::kRegions
         : name == "consecutive" ? Mode::kConsecutive
                                 : Mode::kDispatch;
}

uint64_t resource_mode_named(std::string_view name) {
  return name == "hsa"           ? abi::kResourcesAtHsa
         : name == "code-object" ? abi::kResourcesAtCodeObject
                                 : abi::kResourcesByDefault;
}

// One GPU. Unless the mode is kDispatch, it traces while its context runs.
struct Tracer {
  Gpu gpu;
  ChunkSink sink;
  abi::Handle context = 0;
  bool has_code = false, is_running = false;
  uint64_t dispatches_to_come = 0;
  std::set<uint64_t> unfinished{};

  void stop() {
    if (std::exchange(is_running, false)) sdk->stop_context(context);
    dispatches_to_come = 0;
    unfinished.clear();
  }
};

class ThreadTrace final : public Feature {
 public:
  ThreadTrace(const Request& asked, const std::string& what)
      : asked_(asked), what_(what), mode_(mode_named(asked.text())) {}

  bool configure();
  void begin() override { chooser_ = new DispatchChooser(settings()); }
  void set_tracing(bool on) override;
  void on_code(abi::Handle agent) override;
  void on(const Call& call);

 private:
  void configure_gpu(const Gpu& gpu);
  std::vector<abi::TraceParameter> parameters(const Gpu& gpu, const std::string& what) const;
  bool is_chosen(const Tracer& tracer, uint64_t kernel_id);
  void start(Tracer& tracer, uint64_t number);
  void follow_switch();
  static int on_dispatch(abi::Handle agent, abi::Handle, abi::Correlation, uint64_t kernel_id,
                         uint64_t dispatch_id, void* self, uint64_t* data);
  static void stop_at_exit(int status, void*);

  const Request asked_;
  const std::string what_;
  Mode mode_;
  bool has_counters_ = false;
  std::atomic<DispatchChooser*> chooser_{nullptr};  // Each recording has its own.
  std::map<abi::Handle, Tracer*> tracers_;          // Fixed once configured.
  abi::Handle dispatch_context_ = 0;
  std::atomic<bool> is_on_{false};
  std::mutex mutex_;
  uint64_t region_ = 0;
  bool is_exiting_ = false;
  pid_t owner_ = 0;  // The process that has started a trace.
};

ThreadTrace* instance;

std::vector<abi::TraceParameter> ThreadTrace::parameters(const Gpu& gpu,
                                                         const std::string& what) const {
  uint64_t target = asked_.number("TARGET_CU");
  std::vector<abi::TraceParameter> list{{abi::kTargetCu, target, 0},
                                        {abi::kSimdSelect, asked_.number("SIMD_SELECT"), 0},
                                        {abi::kBufferSize, asked_.number("BUFFER_SIZE"), 0},
                                        {abi::kEngineMask, asked_.number("ENGINE_MASK"), 0}};
  // The rest only when asked for, since an older SDK refuses what it does not know.
  auto add = [&](const char* key, int type, uint64_t value) {
    if (asked_.number(key)) list.push_back({type, value, 0});
  };
  if (mode_ == Mode::kDispatch) add("SERIALIZE_ALL", abi::kSerializeAll, 1);
  add("NO_DETAIL", abi::kNoDetail, 1);
  // Earlier ones have only the mode `hsa`.
  if (is_sdk_at_least(1, 4, 2)) {
    list.push_back({abi::kResourceMode, resource_mode_named(asked_.text("RESOURCE_MODE")), 0});
  }
  if (!has_counters_) return list;
  add("COUNTER_PERIOD", abi::kCounterPeriod, asked_.number("COUNTER_PERIOD"));
  add("TARGET_ONLY", abi::kCounterExcludeMask, ~(uint64_t(1) << target % 64));
  const GpuCounters counters(gpu.agent);
  CounterGroup taken;
  std::string traced;
  for (const std::string& word : split(asked_.text("COUNTERS"), ' ')) {
    std::string_view mask = word;
    std::string name(take_part(mask, ':'));
    auto found = counters.ids.find(name);
    if (found == counters.ids.end()) {
      notice("not recorded: " + name + " in the " + what + ", which has no such counter.");
    } else if (counters.add_unless_twin(taken, name, what)) {
      uint64_t simds = mask.empty() ? 0xF : strtoul(mask.data(), nullptr, 16);
      list.push_back({abi::kTracedCounter, found->second, simds & 0xF});
      traced += (traced.empty() ? "" : " ") + word;
    }
  }
  if (Writer log; log)
    log->add_text({"thread_trace", uint64_t(device_of(gpu.agent))}, "counters", traced);
  return list;
}

void ThreadTrace::configure_gpu(const Gpu& gpu) {
  uint32_t flags = mode_ == Mode::kContinuous ? format::kTraceStreamed
                   : mode_ == Mode::kRegions  ? 0
                                              : format::kTraceOfDispatch;
  auto* tracer = new Tracer{
      gpu, {gpu.agent, asked_.number("ENGINE_MASK"), asked_.number("BUFFER_SIZE"), flags}};
  std::string what = what_ + " on GPU " + std::to_string(gpu.index);
  std::vector<abi::TraceParameter> list = parameters(gpu, what);
  auto configure_device = [&] {
    return api.configure_device_thread_trace_service(tracer->context, gpu.agent, list.data(),
                                                     list.size(), chunk_callback(), trace_data(0));
  };
  abi::Status status = abi::kSuccess;
  if (mode_ == Mode::kDispatch) {
    status = api.configure_dispatch_thread_trace_service(dispatch_context_, gpu.agent, list.data(),
                                                         list.size(), on_dispatch, chunk_callback(),
                                                         this);
  } else if (!sdk->check(what, sdk->create_context(&tracer->context))) {
    return;
  } else if (mode_ != Mode::kContinuous) {
    status = configure_device();
  } else {
    list.emplace_back();
    for (const abi::TraceParameter& way : ways_to_stream()) {
      list.back() = way;
      if ((status = configure_device()) == abi::kSuccess) break;
    }
  }
  if (!sdk->check(what, status)) return;
  tracer->sink.open();
  tracers_[gpu.agent] = tracer;
}

bool ThreadTrace::configure() {
  if (mode_ == Mode::kContinuous && ways_to_stream().empty()) {
    return sdk->report_missing("continuous thread traces (--att-no-intercept)"), false;
  }
  has_counters_ =
      !asked_.text("COUNTERS").empty() && require_definitions("the counters of " + what_);
  DefinitionsAtLeastEmpty definitions;
  if (!definitions) return require_definitions(what_);
  bool hears_dispatches = mode_ == Mode::kDispatch || mode_ == Mode::kConsecutive;
  if (hears_dispatches && !sdk->check(what_, sdk->create_context(&dispatch_context_))) return false;

  std::vector<std::string> unknown = split(asked_.text("GPUS"), ',');
  bool wants_all = unknown.empty();
  for (const Gpu& gpu : gpus()) {
    auto named = std::remove(unknown.begin(), unknown.end(), std::to_string(gpu.index));
    if (wants_all || named != unknown.end()) configure_gpu(gpu);
    unknown.erase(named, unknown.end());
  }
  for (const std::string& index : unknown) {
    notice("not recorded: " + what_ + " on GPU " + index + ", which does not exist.");
  }
  if (tracers_.empty()) return false;
  if (mode_ == Mode::kConsecutive) {
    std::optional<Kind> kind = sdk->find(Service::kCallback, "KERNEL_DISPATCH");
    if (!kind) return sdk->report_missing(what_ + " of consecutive kernels"), false;
    if (!subscribe(dispatch_context_, *kind, what_, this)) return false;
  }
  // It runs through pauses: stopping it would lose the traces of the kernels in flight.
  return !hears_dispatches || sdk->check(what_, sdk->start_context(dispatch_context_));
}

bool ThreadTrace::is_chosen(const Tracer& tracer, uint64_t kernel_id) {
  const Symbol* symbol = symbol_of(kernel_id);
  return is_on_ && chooser_.load()->choose(symbol ? symbol->name : "", tracer.gpu.index);
}

int ThreadTrace::on_dispatch(abi::Handle agent, abi::Handle, abi::Correlation, uint64_t kernel_id,
                             uint64_t dispatch_id, void* self, uint64_t* data) {
  auto& trace = *static_cast<ThreadTrace*>(self);
  auto found = trace.tracers_.find(agent);
  if (found == trace.tracers_.end() || !trace.is_chosen(*found->second, kernel_id)) {
    return abi::kSkipDispatch;
  }
  found->second->sink.note_start(dispatch_id);
  *data = trace_data(dispatch_id);
  return abi::kTraceDispatch;
}

void ThreadTrace::start(Tracer& tracer, uint64_t number) {
  if (tracer.is_running || is_exiting_) return;
  // The SDK's own exit handler, which comes later, discards a trace that still runs.
  if (std::exchange(owner_, getpid()) != getpid()) on_exit(stop_at_exit, nullptr);
  tracer.sink.number = number;
  tracer.sink.arrivals = 0;
  tracer.sink.note_start(number);
  tracer.is_running = sdk->check(what_, sdk->start_context(tracer.context));
}

void ThreadTrace::stop_at_exit(int status, void*) {
  if (instance->owner_ != getpid()) return;
  std::optional<ExitWatch> watch;
  if (instance->mode_ == Mode::kContinuous) watch.emplace(status);
  std::lock_guard lock(instance->mutex_);
  instance->is_exiting_ = true;
  for (auto [agent, tracer] : instance->tracers_) tracer->stop();
}

// A chosen kernel starts a run, or extends it. The run ends when its last kernel has.
void ThreadTrace::on(const Call& call) {
  const auto* dispatch = call.payload_as<abi::DispatchCall>();
  if (!dispatch || call.phase == abi::kPhaseExit) return;
  const abi::DispatchInfo& info = dispatch->dispatch_info;
  auto found = tracers_.find(info.agent_id);
  if (found == tracers_.end()) return;
  Tracer& tracer = *found->second;
  std::lock_guard lock(mutex_);
  if (call.phase != abi::kPhaseEnter) {
    tracer.unfinished.erase(info.dispatch_id);
    if (tracer.unfinished.empty() && !tracer.dispatches_to_come) tracer.stop();
    return;
  }
  if (is_chosen(tracer, info.kernel_id)) {
    start(tracer, info.dispatch_id);
    tracer.dispatches_to_come = asked_.number("CONSECUTIVE");
  }
  if (tracer.dispatches_to_come > 0) {
    --tracer.dispatches_to_come;
    tracer.unfinished.insert(info.dispatch_id);
  }
}

void ThreadTrace::follow_switch() {
  for (auto [agent, tracer] : tracers_) {
    if (!is_on_) {
      tracer->dispatches_to_come = 0;
      if (tracer->unfinished.empty()) tracer->stop();
    } else if (mode_ >= Mode::kRegions && tracer->has_code) {
      start(*tracer, region_);
    }
  }
}

void ThreadTrace::set_tracing(bool on) {
  std::lock_guard lock(mutex_);
  if (!is_on_.exchange(on) && on) ++region_;
  follow_switch();
}

// No GPU is traced before it has code: a start before the runtime's own can stall it.
void ThreadTrace::on_code(abi::Handle agent) {
  auto found = tracers_.find(agent);
  if (found == tracers_.end()) return;
  std::lock_guard lock(mutex_);
  if (!std::exchange(found->second->has_code, true)) follow_switch();
}

}  // namespace

Feature* start_thread_trace(const Request& asked, const std::string& what) {
  if (!is_sdk_at_least(1, 0, 0) || !api.configure_dispatch_thread_trace_service ||
      !api.configure_device_thread_trace_service) {
    return sdk->report_missing(what), nullptr;
  }
  instance = new ThreadTrace(asked, what);
  return instance->configure() ? instance : nullptr;
}

}  // namespace wavetap::rocm::sampling
