#include "cuda/hardware.h"

#include <utility>

#include "core/attachment.h"
#include "core/back_ends.h"
#include "core/communication.h"
#include "core/system.h"
#include "cuda/counter_meter.h"
#include "cuda/dispatches.h"
#include "cuda/idleness.h"
#include "cuda/pc_meter.h"

namespace wavetap::cuda {
namespace {

constexpr std::chrono::seconds kPatience{2};
// Unused counters are left to other processes after about the time that it takes to set them up.
// That holds up launches for a moment, so a GPU that stays busy is asked only now and then.
constexpr uint64_t kLongestKeptNs = 200'000'000, kNextTryNs = 1'000'000'000;
constexpr std::chrono::milliseconds kMoment{50};
constexpr uint64_t kSuspiciousNs = 30'000'000'000;

bool wants_pc_samples() { return !settings().variable("WAVETAP_PC_SAMPLING").empty(); }
bool wants_streams() { return !settings().variable("WAVETAP_SPM").empty(); }

// CUPTI may make and destroy a context of its own within a call of ours, while we hold a lock.
class Inside {
 public:
  Inside() { ++depth_; }
  ~Inside() { --depth_; }
  bool is_nested() const { return depth_ > 1; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace

// A launch call, from the way in to the way out.
struct Hardware::Call {
  const Hardware* owner;
  Launch launch;
  Gpu& gpu;
  int depth = 1;
  enum { kNone, kShared, kAlone, kWait } hold = kNone;
  bool was_capturing = false;
  size_t group = 0;
  std::string obstacle{};  // Why a chosen launch is not measured.
};

bool Hardware::is_asked_for() {
  return wants_counters(settings()) || wants_pc_samples() || wants_streams();
}

Hardware::Hardware(const Cupti& cupti, CUpti_SubscriberHandle subscriber, Pauses& pauses,
                   void (*after_use)())
    : profiler_(cupti, after_use),
      subscriber_(subscriber),
      pauses_(pauses),
      mode_(wants_counters(asked_) ? kCounters
            : wants_pc_samples()   ? kPcSamples
                                   : kStreams) {
  if (mode_ == kCounters && wants_pc_samples()) {
    notice("PC samples are not recorded: NVIDIA cannot take them beside counters. Record twice.");
  }
  dispatches::restart(mode_ != kStreams);
  hear(true);
}

// Concurrent tracing runs each kernel through code of CUPTI's, which continuous PC sampling does
// not go with. The other kind makes kernels take turns, as sampled ones do anyway.
CUpti_ActivityKind Hardware::kernel_kind() const {
  return mode_ == kPcSamples ? CUPTI_ACTIVITY_KIND_KERNEL : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
}

void Hardware::hear(bool on) {
  auto hear_resource = [&](CUpti_CallbackId id) {
    profiler_.cupti.cuptiEnableCallback(on, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  };
  hear_launches(profiler_.cupti, subscriber_, on);
  // A replay restores memory over what they write, and a forced flush takes their times.
  if (mode_ == kCounters) hear_copies(profiler_.cupti, subscriber_, on);
  hear_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  hear_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED);
  // The only news of modules that were loaded before we came.
  if (mode_ == kPcSamples && attachment::is_possible()) {
    hear_resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED);
  }
}

Hardware::Gpu& Hardware::gpu(uint32_t index) {
  std::lock_guard lock(mutex_);
  auto [found, is_new] = gpus_.try_emplace(index);
  Gpu& made = found->second;
  if (!is_new) return made;
  made.index = index;
  if (mode_ == kCounters) made.meter.reset(new CounterMeter(profiler_, asked_, index));
  if (mode_ == kPcSamples) made.meter.reset(new PcMeter(profiler_, asked_, index));
  if (mode_ == kStreams) {
    made.stream.reset(new CounterStream(profiler_, asked_, index, pauses_));
    auto flush = [&stream = *made.stream] {
      Inside inside;
      return stream.flush();
    };
    if (!back_ends::add_flusher(flush)) {
      made.stream->stop(true);
      notice_once("streamed counters are not recorded: wavetap could not start a thread.");
    }
  }
  return made;
}

std::vector<Hardware::Gpu*> Hardware::gpus() {
  std::lock_guard lock(mutex_);
  std::vector<Gpu*> all;
  for (auto& [index, device] : gpus_) all.push_back(&device);
  return all;
}

void Hardware::on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  KeepErrno keep_errno;
  Inside inside;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    const auto& resource = *static_cast<const CUpti_ResourceData*>(data);
    if (id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return note_module(id, resource);
    if (!inside.is_nested()) note_ending(resource.context);
  }
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || !is_launch(id) || inside.is_nested()) return;
  const auto& site = *static_cast<const CUpti_CallbackData*>(data);
  static __thread Call* current;
  if (current && current->owner != this) delete std::exchange(current, nullptr);

  // The depth counts any launches that CUPTI makes within the program's.
  if (site.callbackSite == CUPTI_API_EXIT) {
    if (!current || --current->depth > 0) return;
    auto* result = static_cast<const CUresult*>(site.functionReturnValue);
    leave(*current, !result || *result == CUDA_SUCCESS);
    delete std::exchange(current, nullptr);
  } else if (current) {
    ++current->depth;
  } else if (std::optional<Launch> launch = read_launch(id, site); launch && !is_over_) {
    std::optional<uint32_t> index = profiler_.gpu_of(launch->context);
    if (!index) return notice_once("some launches are not measured: CUPTI cannot name their GPU.");
    launch->gpu = *index;
    current = new Call{this, std::move(*launch), gpu(*index)};
    enter(*current);
  }
}

void Hardware::enter(Call& call) {
  Launch& launch = call.launch;
  Gpu& device = call.gpu;
  if (mode_ == kStreams) {
    if (!launch.runs_kernels() || !is_recording_) return;
    // Starting may call what a capture forbids, and captured work does not run yet.
    if (device.stream->may_start() && !profiler_.is_capturing(launch.stream)) {
      device.stream->start();
    }
    return;
  }
  if (launch.kind == Launch::kWait) {
    device.wait_gate.lock_shared();
    call.hold = Call::kWait;
    if (is_over_) device.wait_gate.unlock_shared(), call.hold = Call::kNone;
    return;
  }
  call.was_capturing = launch.kind != Launch::kCopy && profiler_.is_capturing(launch.stream);
  if (launch.runs_kernels() && !call.was_capturing) {
    if (launch.kind == Launch::kKernel) launch.dispatch_id = dispatches::add(launch.correlation_id);
    if (is_recording_) measure(call);
  }
  if (call.hold == Call::kAlone) return;
  device.gate.lock_shared();
  call.hold = Call::kShared;
  if (is_over_) device.gate.unlock_shared(), call.hold = Call::kNone;  // We may hear no more.
}

void Hardware::measure(Call& call) {
  const Launch& launch = call.launch;
  Gpu& device = call.gpu;
  if (launch.kind == Launch::kGraph && mode_ == kCounters) {
    return notice_once(
        "kernels in CUDA graphs are traced, but have no counters. To measure them, run the "
        "program without graphs.");
  }
  const auto &grid = launch.grid, &block = launch.block;
  std::optional<size_t> group = chooser_.choose(
      launch.name, launch.gpu,
      {grid[0], grid[1], grid[2], block[0], block[1], block[2], launch.dynamic_shared_bytes});
  if (!group || !device.meter->wants(*group)) return;
  call.group = *group;
  // Run alone, or again, it would wait for ever.
  if (communication::role_of(launch.name) != communication::kNone) {
    call.obstacle = "a kernel that waits for other GPUs cannot be run by itself";
    return;
  }

  std::unique_lock turn(device.turnstile);
  turn.unlock();
  std::unique_lock alone(device.gate);
  if (is_over_) return;
  device.measuring_since_ns = system_time_ns();
  if (captures_ > 0) {
    call.obstacle = "a graph was being captured meanwhile";
  } else if (!profiler_.synchronize()) {
    call.obstacle = "the CUDA context had failed";
  } else if (device.meter->kept_context() != launch.context && !may_release(device, kPatience)) {
    call.obstacle = "another CUDA context kept the GPU busy";
  } else {
    call.obstacle = device.meter->begin(launch, *group);
  }
  if (call.obstacle.empty()) {
    call.hold = Call::kAlone;
    alone.release();
  } else {
    device.measuring_since_ns = 0;
  }
}

void Hardware::leave(Call& call, bool has_run) {
  const Launch& launch = call.launch;
  Gpu& device = call.gpu;
  if (call.hold == Call::kAlone) {
    profiler_.synchronize();
    device.meter->end(launch, has_run);
    if (device.meter->kept_context()) {
      device.release_at_ns = system_time_ns() + kLongestKeptNs;
      device.has_counted = true;
    }
    device.measuring_since_ns = 0;
    return device.gate.unlock();
  }
  if (call.hold == Call::kNone) return;
  if (call.hold == Call::kWait) return device.wait_gate.unlock_shared();
  if (launch.kind == Launch::kCaptureChange) {
    int change = profiler_.is_capturing(launch.stream) - call.was_capturing;
    if ((captures_ += change) < 0) ++captures_;  // It began before we came.
  }
  if (has_run && !call.obstacle.empty()) device.meter->leave_out(launch, call.group, call.obstacle);
  device.gate.unlock_shared();
}

void Hardware::note_ending(CUcontext context) {
  std::optional<uint32_t> index = profiler_.gpu_of(context);
  for (Gpu* device : gpus()) {
    if (!index || device->index == *index) release(*device, context);
  }
}

void Hardware::note_module(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
  bool is_module =
      id == CUPTI_CBID_RESOURCE_MODULE_LOADED || id == CUPTI_CBID_RESOURCE_MODULE_PROFILED;
  if (!is_module || mode_ != kPcSamples) return;
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor);
  if (!module || !module->pCubin) return;
  if (id == CUPTI_CBID_RESOURCE_MODULE_PROFILED && saved_modules_.find(module->moduleId)) return;
  saved_modules_.set(module->moduleId, true);
  save_cubin(profiler_, {module->pCubin, module->cubinSize});
}

// With the gate held alone, so that no work can follow.
bool Hardware::may_release(Gpu& device, std::chrono::milliseconds patience) {
  CUcontext kept = device.meter->kept_context();
  return !kept || (captures_ == 0 && falls_idle(kept, patience));
}

void Hardware::release(Gpu& device, CUcontext context) {
  if (device.stream) return device.stream->stop(!context);
  // The system's clock, because thread sanitizers do not follow a wait on the steady one.
  auto deadline = std::chrono::system_clock::now() + kPatience;
  std::unique_lock alone(device.gate, deadline), without_waits(device.wait_gate, deadline);
  if (!alone || !without_waits) return;
  ApartFromCaptures apart;
  // The end of a context waits for its work anyway.
  if (context || may_release(device, kPatience)) device.meter->release(context);
  if (!device.meter->kept_context()) device.release_at_ns = 0;
}

void Hardware::tidy(Gpu& device, void (*while_idle)()) {
  auto is_due = [&] { return device.release_at_ns && system_time_ns() > device.release_at_ns; };
  if (system_time_ns() < device.next_look_ns || !(device.has_counted || is_due())) return;
  std::lock_guard turn(device.turnstile);
  // Long enough for a launch that is being counted.
  auto deadline = std::chrono::system_clock::now() + std::chrono::nanoseconds(kLongestKeptNs);
  std::unique_lock alone(device.gate, deadline), without_waits(device.wait_gate, deadline);
  if (is_over_) return;  // The metric library's exit handlers may have run.
  ApartFromCaptures apart;
  if (!alone || !without_waits || !may_release(device, kMoment)) {
    return void(device.next_look_ns = system_time_ns() + kNextTryNs);
  }
  if (device.has_counted.exchange(false) && device.meter->kept_context()) while_idle();
  if (!is_due()) return;
  device.meter->release(nullptr);
  device.release_at_ns = 0;
}

void Hardware::flush(void (*while_idle)()) {
  Inside inside;
  for (Gpu* device : gpus()) {
    tidy(*device, while_idle);
    uint64_t since_ns = device->measuring_since_ns;
    if (since_ns && system_time_ns() > since_ns + kSuspiciousNs) {
      notice_once(
          "a launch has been waiting for 30 s, as measured kernels run one at a time. If a kernel "
          "waits for the host or for another, choose others with --kernel-include-regex.");
    }
  }
}

bool Hardware::end() {
  Inside inside;
  if (is_over_.exchange(true)) return true;
  bool has_released = true;
  for (Gpu* device : gpus()) {
    release(*device, nullptr);
    has_released &= !device->release_at_ns;
  }
  hear(false);
  return has_released;
}

}  // namespace wavetap::cuda
