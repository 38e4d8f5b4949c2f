// Host-trap and stochastic PC sampling. Each GPU has a buffer, since samples do not name theirs.
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "core/capture_file.h"
#include "core/thread_log.h"
#include "rocm/catalog.h"
#include "rocm/sampling.h"
#include "rocm/sdk.h"

namespace wavetap::rocm::sampling {
namespace {

constexpr size_t kBufferBytes = 4 << 20;
constexpr uint32_t kStallReasonMask = 0xF;  // In a snapshot.

struct Drain {
  int32_t device;
  uint64_t drops_counted = 0;
};

template <class Sample>
format::PcSample common_part(const Sample& sample, int32_t device) {
  format::PcSample record{};
  record.time_ns = sample.timestamp;
  // The SDK gives 0 for what it does not know.
  record.dispatch_id = sample.dispatch_id ? sample.dispatch_id : format::kNoId;
  record.code_object = sample.pc.code_object_id ? sample.pc.code_object_id : format::kNoId;
  record.correlation_id = sample.correlation_id.internal;
  record.code_offset = sample.pc.code_object_offset;
  record.exec_mask = sample.exec_mask;
  record.count = 1;
  record.device = device;
  record.hardware_id = sample.hw_id;
  record.workgroup_x = sample.workgroup_id.x;
  record.workgroup_y = sample.workgroup_id.y;
  record.workgroup_z = sample.workgroup_id.z;
  record.wave_in_group = sample.wave_in_group;
  record.details = format::kSampleHasPlace;
  return record;
}

void store(ThreadLog& log, const abi::HostTrapSample& sample, int32_t device) {
  log.append(common_part(sample, device));
}

uint64_t memory_counters(const abi::StochasticSample& sample) {
  uint64_t counters = 0;
  const char* start = reinterpret_cast<const char*>(&sample);
  if (sample.size >= sizeof sample + sizeof counters) {
    memcpy(&counters, start + sizeof sample, sizeof counters);
  } else {
    memcpy(&counters, start + sizeof sample - sizeof(uint32_t), sizeof(uint32_t));
  }
  return counters;
}

format::TextId name_of(ThreadLog& log, const char* (*spell)(int), int value) {
  const char* name = spell(value);
  return name ? log.intern(name) : log.intern("unknown " + std::to_string(value));
}

void store(ThreadLog& log, const abi::StochasticSample& sample, int32_t device) {
  format::PcSample record = common_part(sample, device);
  record.stall_reason = name_of(log, api.get_pc_sampling_instruction_not_issued_reason_name,
                                sample.snapshot & kStallReasonMask);
  record.instruction_type =
      name_of(log, api.get_pc_sampling_instruction_type_name, sample.inst_type);
  record.wave_count = sample.wave_count;
  record.issued = sample.wave_issued ? format::kSampleIssued : format::kSampleStalled;
  record.arbiter_state = sample.snapshot;
  record.details |= format::kSampleHasArbiterState;
  if (sample.has_memory_counter) {
    record.details |= format::kSampleHasMemoryCounters;
    record.memory_counters = memory_counters(sample);
  }
  log.append(record);
}

template <class Sample>
void store_payload(const abi::RecordHeader& header, int32_t device) {
  const auto& sample = *static_cast<const Sample*>(header.payload);
  if (!Call::is_long_enough(sample.size, sizeof sample)) return;
  if (Writer log; log) store(*log, sample, device);
}

void drain_buffer(abi::Handle, abi::Handle, abi::RecordHeader** headers, size_t count, void* data,
                  uint64_t drop_count) {
  Drain& drain = *static_cast<Drain*>(data);
  if (Writer log; log) log->ensure_file();  // Which holds the counts of losses.
  for (size_t index = 0; index < count; ++index) {
    const abi::RecordHeader& header = *headers[index];
    uint32_t kind = header.category == abi::kSamplingCategory ? header.kind : 0;
    if (kind == abi::kHostTrapRecord) {
      store_payload<abi::HostTrapSample>(header, drain.device);
    } else if (kind == abi::kStochasticRecord) {
      store_payload<abi::StochasticSample>(header, drain.device);
    } else {
      capture_file::count_loss(kind == abi::kInvalidRecord ? format::Loss::kPcSampleInvalid
                                                           : format::Loss::kUnknownRecord);
    }
  }
  if (drop_count > drain.drops_counted) {  // A running total.
    capture_file::count_loss(format::Loss::kPcSampleDropped, drop_count - drain.drops_counted);
    drain.drops_counted = drop_count;
  }
}

const char* method_name(int method) {
  return method == abi::kMethodHostTrap     ? "host_trap"
         : method == abi::kMethodStochastic ? "stochastic"
                                            : "unknown";
}

const char* unit_name(int unit) {
  return unit == abi::kUnitTime           ? "time"
         : unit == abi::kUnitCycles       ? "cycles"
         : unit == abi::kUnitInstructions ? "instructions"
                                          : "unknown";
}

// What the GPU offers now. Another process may have narrowed that since the launcher looked.
std::optional<abi::SamplingOffer> matching_offer(const Request& asked, const Gpu& gpu,
                                                 const std::string& what) {
  std::vector<abi::SamplingOffer> offers;
  auto collect = [](const abi::SamplingOffer* first, size_t count, void* into) {
    for (const auto* offer = first; count-- && offer->size >= sizeof *offer;) {
      static_cast<decltype(offers)*>(into)->push_back(*offer);
      offer = reinterpret_cast<decltype(offer)>(reinterpret_cast<const char*>(offer) + offer->size);
    }
    return abi::kSuccess;
  };
  if (!sdk->check(what, api.query_pc_sampling_agent_configurations(gpu.agent, collect, &offers))) {
    return std::nullopt;
  }
  uint64_t interval = asked.number("INTERVAL");
  std::string listed;
  for (const abi::SamplingOffer& offer : offers) {
    bool needs_power = offer.flags & abi::kIntervalPowerOfTwo;
    if (asked.text() == method_name(offer.method) && asked.text("UNIT") == unit_name(offer.unit) &&
        offer.min_interval <= interval && interval <= offer.max_interval &&
        !(needs_power && interval & (interval - 1))) {
      return offer;
    }
    listed += std::string(listed.empty() ? "" : "; ") + method_name(offer.method) + " by " +
              unit_name(offer.unit) + ", from " + std::to_string(offer.min_interval) + " to " +
              std::to_string(offer.max_interval) + (needs_power ? ", a power of two" : "");
  }
  notice("not recorded: " + what + ", which offers " + (listed.empty() ? "none" : listed) +
         ". See wavetap avail.");
  return std::nullopt;
}

bool has_kernel_filter() {
  for (const char* filter : {"INCLUDE", "EXCLUDE", "ITERATIONS", "DISPATCHES", "GPUS"}) {
    if (!Request{&settings(), "WAVETAP_KERNEL"}.text(filter).empty()) return true;
  }
  return false;
}

struct PcSampling final : Feature {
  abi::Handle context = 0;
  bool is_running = false;
  const pid_t owner = getpid();
  std::atomic<pid_t> last_told{owner};

  void begin() override {
    if (Writer log; log) log->add_text({"process", 0}, "pc_sampling", "rocprofiler-sdk");
    bool filters_serve_another = !settings().variable("WAVETAP_THREAD_TRACE").empty();
    if (has_kernel_filter() && !filters_serve_another) {
      notice("the kernel filters have no effect on AMD's PC samples; every kernel is sampled.");
    }
  }

  // The driver's session belongs to the process that opened it, and the SDK opens no second one.
  void on_code(abi::Handle) override {
    if (last_told.exchange(getpid()) == getpid()) return;
    notice(
        "PC samples are missing: ROCm cannot sample a process that was forked after it had loaded, "
        "as it does at `import torch`. Start workers with the spawn method, or fork before that.");
  }

  void set_tracing(bool on) override {
    if (std::exchange(is_running, on) == on) return;
    abi::Status status = (on ? sdk->start_context : sdk->stop_context)(context);
    if (on) sdk->check("PC samples", status);
  }
};

}  // namespace

Feature* start_pc_sampling(const Request& asked, const std::string& what) {
  // SDK 0.6 numbers its records in another way, and lacks these two.
  if (!api.get_pc_sampling_instruction_type_name ||
      !api.get_pc_sampling_instruction_not_issued_reason_name ||
      !api.query_pc_sampling_agent_configurations || !api.configure_pc_sampling_service) {
    return sdk->report_missing(what), nullptr;
  }
  auto* sampling = new PcSampling;
  if (!sdk->check(what, sdk->create_context(&sampling->context))) return nullptr;
  // A thread of our own, so that a flood of samples cannot hold kernels' records back.
  abi::Handle thread = 0;
  bool has_thread = sdk->create_callback_thread(&thread) == abi::kSuccess;
  for (const Gpu& gpu : gpus()) {
    std::string here = what + " on GPU " + std::to_string(gpu.index);
    std::optional<abi::SamplingOffer> offer = matching_offer(asked, gpu, here);
    abi::Handle buffer = 0;
    if (offer &&
        sdk->check(here, sdk->create_buffer(sampling->context, kBufferBytes, kBufferBytes / 2,
                                            abi::kLosslessPolicy, drain_buffer,
                                            new Drain{device_of(gpu.agent)}, &buffer)) &&
        sdk->check(here, api.configure_pc_sampling_service(sampling->context, gpu.agent,
                                                           offer->method, offer->unit,
                                                           asked.number("INTERVAL"), buffer, 0))) {
      if (has_thread) sdk->assign_callback_thread(buffer, thread);
      sampling->buffers.push_back(buffer);
    }
  }
  return sampling->buffers.empty() ? nullptr : sampling;
}

}  // namespace wavetap::rocm::sampling
