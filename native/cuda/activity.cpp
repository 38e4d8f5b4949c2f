// CUPTI's records grew at the end from CUDA 12.0 to 13, so the 12.0 structs read them all.
#include "cuda/activity.h"

#include <cstdio>

#include "core/capture_file.h"
#include "core/thread_names.h"
#include "cuda/dispatches.h"
#include "cuda/graph_contents.h"
#include "cuda/managed_memory.h"
#include "cuda/stack_sizes.h"
#include "cuda/whole_graphs.h"

namespace wavetap::cuda {
namespace {

constexpr Scope kSyncScope{"sync"};

template <size_t kCount>
const char* pick(const char* const (&names)[kCount], size_t index) {
  return names[index < kCount ? index : 0];
}

const char* memory_kind(unsigned kind) {
  static constexpr const char* kNames[] = {"unknown",       "pageable",      "pinned",
                                           "device",        "array",         "managed",
                                           "device_static", "managed_static"};
  return pick(kNames, kind);
}

bool is_host_memory(unsigned kind) {
  return kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE || kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
}

uint64_t stream_id(uint32_t id) {
  return id == CUPTI_SYNCHRONIZATION_INVALID_VALUE ? format::kNoId : id;
}

template <class Record, class Activity>
Record device_work(const Activity& activity) {
  auto record = blank_device_work<Record>();
  record.start_ns = activity.start;
  record.end_ns = activity.end;
  record.correlation_id = activity.correlationId;
  record.stream = activity.streamId;
  record.queue = activity.channelID;
  record.device = activity.deviceId;
  if (activity.graphId != 0) {
    record.graph_exec = activity.graphId;
    record.graph_node = activity.graphNodeId;
  }
  // Work that is still running has no times.
  if (activity.start == 0 || activity.end == 0) record.flags = format::kFlagUnfinished;
  return record;
}

EventId store_kernel(ThreadLog& log, const CUpti_ActivityKernel9& kernel) {
  std::optional<dispatches::Dispatch> measured = dispatches::find(kernel.correlationId);
  if (measured && measured->has_row) return 0;
  if (whole_graphs::are_on()) graph_contents::note_kernel(kernel);
  auto record = device_work<format::Kernel>(kernel);
  record.name = log.intern(kernel.name);
  record.dispatch_id = measured ? measured->id : kernel.gridId;
  record.kernel_id = format::kNoId;
  record.grid_x = kernel.gridX;
  record.grid_y = kernel.gridY;
  record.grid_z = kernel.gridZ;
  record.block_x = kernel.blockX;
  record.block_y = kernel.blockY;
  record.block_z = kernel.blockZ;
  record.shared_bytes = kernel.staticSharedMemory + kernel.dynamicSharedMemory;
  record.local_bytes =
      std::max(kernel.localMemoryPerThread, stack_size(kernel.name ? kernel.name : ""));
  record.registers = kernel.registersPerThread;
  return log.append(record);
}

template <class Activity>
EventId store_copy(ThreadLog& log, const Activity& copy, int32_t source, int32_t destination) {
  struct Direction {
    const char* name;
    bool from_host, to_host;
  };
  // Indexed by CUpti_ActivityMemcpyKind. Arrays are device memory. The names are rocprofv3's.
  static constexpr Direction kToDevice{"MEMORY_COPY_HOST_TO_DEVICE", true, false};
  static constexpr Direction kToHost{"MEMORY_COPY_DEVICE_TO_HOST", false, true};
  static constexpr Direction kOnDevice{"MEMORY_COPY_DEVICE_TO_DEVICE", false, false};
  static constexpr Direction kDirections[] = {{"MEMORY_COPY_UNKNOWN", false, false},
                                              kToDevice,
                                              kToHost,
                                              kToDevice,
                                              kToHost,
                                              kOnDevice,
                                              kOnDevice,
                                              kOnDevice,
                                              kOnDevice,
                                              {"MEMORY_COPY_HOST_TO_HOST", true, true},
                                              kOnDevice};
  const Direction& direction =
      kDirections[copy.copyKind < std::size(kDirections) ? copy.copyKind : 0];

  auto record = device_work<format::Copy>(copy);
  record.name = log.intern(direction.name);
  record.bytes = copy.bytes;
  record.src_device = direction.from_host ? format::kHostDevice : source;
  record.dst_device = direction.to_host ? format::kHostDevice : destination;
  record.src_kind = log.intern(memory_kind(copy.srcKind));
  record.dst_kind = log.intern(memory_kind(copy.dstKind));
  return log.append(record);
}

EventId store_memset(ThreadLog& log, const CUpti_ActivityMemset4& memset) {
  auto record = device_work<format::Memset>(memset);
  record.name = log.intern("MEMSET");
  record.bytes = memset.bytes;
  record.value = memset.value;
  record.kind = log.intern(memory_kind(memset.memoryKind));
  return log.append(record);
}

EventId store_allocation(ThreadLog& log, const CUpti_ActivityMemory3& memory) {
  bool allocates = memory.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
  auto record = blank_device_work<format::Allocation>();
  record.start_ns = record.end_ns = memory.timestamp;
  record.correlation_id = memory.correlationId;
  if (memory.isAsync) record.stream = stream_id(memory.streamId);
  record.name = log.intern(allocates ? "ALLOC" : "FREE");
  record.device = is_host_memory(memory.memoryKind) ? format::kHostDevice : memory.deviceId;
  record.address = memory.address;
  record.bytes = memory.bytes;
  record.kind = log.intern(memory_kind(memory.memoryKind));
  return log.append(record);
}

EventId store_synchronisation(ThreadLog& log, const CUpti_ActivitySynchronization& sync) {
  static constexpr const char* kNames[] = {"Synchronize", "Event synchronize", "Stream wait event",
                                           "Stream synchronize", "Device synchronize"};
  auto record = blank_device_work<format::DeviceEvent>();
  record.start_ns = sync.start;
  record.end_ns = sync.end;
  record.correlation_id = sync.correlationId;
  record.stream = stream_id(sync.streamId);
  record.name = log.intern(pick(kNames, sync.type), &kSyncScope);
  record.flags = format::kFlagDeviceIsContext;
  record.device = sync.contextId;
  EventId event = log.append(record);
  if (sync.cudaEventId != CUPTI_SYNCHRONIZATION_INVALID_VALUE) {
    log.add_integer(event, "event", sync.cudaEventId);
  }
  return event;
}

EventId store_call(ThreadLog& log, const CUpti_ActivityAPI& call, const CallTable& table) {
  const char* name = table.name(call.cbid);
  if (!name) return 0;
  note_thread(log, call.threadId);
  EventId event = log.append(format::Call{call.start, call.end, call.correlationId, 0,
                                          log.intern(name, table.scope()), call.threadId});
  if (call.returnValue != 0) log.add_integer(event, "result", call.returnValue);
  if (table.graph_step(call.cbid) == attribution::graphs::Step::kReplay) {
    attribution::graphs::name_capture(log, event, call.correlationId);
  }
  return event;
}

void store_device(ThreadLog& log, const CUpti_ActivityDevice4& device) {
  Owner owner{"device", device.id};
  log.add_text(owner, "type", "GPU");
  log.add_text(owner, "vendor", "NVIDIA");
  log.add_text(owner, "name", device.name ? device.name : "");
  log.add_text(
      owner, "architecture",
      "sm_" + std::to_string(device.computeCapabilityMajor * 10 + device.computeCapabilityMinor));
  log.add_integer(owner, "memory_bytes", device.globalMemorySize);
  log.add_integer(owner, "compute_units", device.numMultiprocessors);
  if (device.coreClockRate)
    log.add_integer(owner, "clock_hz", device.coreClockRate * int64_t{1000});
  if (device.globalMemoryBandwidth) {
    log.add_integer(owner, "memory_bytes_per_second", device.globalMemoryBandwidth * 1000);
  }
  char uuid[2 * sizeof device.uuid.bytes + 1];
  for (size_t i = 0; i < sizeof device.uuid.bytes; ++i) {
    snprintf(uuid + 2 * i, 3, "%02x", uint8_t(device.uuid.bytes[i]));
  }
  log.add_text(owner, "uuid", uuid);
}

void store_stream(ThreadLog& log, const CUpti_ActivityStream& stream) {
  log.add_integer({"stream", stream.streamId}, "priority", int32_t(stream.priority));
}

template <class Activity>
const Activity& as(const CUpti_Activity& record) {
  return reinterpret_cast<const Activity&>(record);
}

template <class Use>
void with_device_work(CUpti_Activity& record, Use use) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
    case CUPTI_ACTIVITY_KIND_KERNEL:
      return use(reinterpret_cast<CUpti_ActivityKernel9&>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return use(reinterpret_cast<CUpti_ActivityMemcpy5&>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return use(reinterpret_cast<CUpti_ActivityMemcpyPtoP4&>(record));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return use(reinterpret_cast<CUpti_ActivityMemset4&>(record));
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return use(reinterpret_cast<CUpti_ActivityGraphTrace&>(record));
    default:
      return;
  }
}

}  // namespace

EventId store_activity(ThreadLog& log, const CUpti_Activity& record, const CallTables& calls) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
    case CUPTI_ACTIVITY_KIND_KERNEL:
      return store_kernel(log, as<CUpti_ActivityKernel9>(record));
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return whole_graphs::store_replay(log, as<CUpti_ActivityGraphTrace>(record));
    case CUPTI_ACTIVITY_KIND_RUNTIME:
      return store_call(log, as<CUpti_ActivityAPI>(record), calls.runtime);
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return store_call(log, as<CUpti_ActivityAPI>(record), calls.driver);
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
      const auto& copy = as<CUpti_ActivityMemcpy5>(record);
      return store_copy(log, copy, copy.deviceId, copy.deviceId);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      const auto& copy = as<CUpti_ActivityMemcpyPtoP4>(record);
      return store_copy(log, copy, copy.srcDeviceId, copy.dstDeviceId);
    }
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return store_memset(log, as<CUpti_ActivityMemset4>(record));
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return store_allocation(log, as<CUpti_ActivityMemory3>(record));
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return store_synchronisation(log, as<CUpti_ActivitySynchronization>(record));
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return store_managed_event(log, as<CUpti_ActivityUnifiedMemoryCounter2>(record));
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return store_device(log, as<CUpti_ActivityDevice4>(record)), 0;
    case CUPTI_ACTIVITY_KIND_CONTEXT: {
      const auto& context = as<CUpti_ActivityContext>(record);
      return log.add_integer({"context", context.contextId}, "device", context.deviceId), 0;
    }
    case CUPTI_ACTIVITY_KIND_STREAM:
      return store_stream(log, as<CUpti_ActivityStream>(record)), 0;
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
      return 0;  // Never asked for, and it only repeats a cudaEventRecord call.
    default:
      return capture_file::count_loss(format::Loss::kUnknownRecord), 0;
  }
}

void clear_device_times(CUpti_Activity& record) {
  with_device_work(record, [](auto& work) { work.start = work.end = 0; });
}

Progress progress_of(const CUpti_Activity& record) {
  Progress progress{};
  with_device_work(const_cast<CUpti_Activity&>(record), [&](const auto& work) {
    progress = {false, true, true, work.start, work.end, work.correlationId, work.graphId != 0};
  });
  auto on_host = [](uint64_t start, uint64_t end, std::initializer_list<uint64_t> fields) {
    uint64_t details = 0;
    for (uint64_t field : fields) details = details * 1'000'003 + field;
    return Progress{false, true, false, start, end, details};
  };
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER: {
      const auto& call = as<CUpti_ActivityAPI>(record);
      return on_host(call.start, call.end,
                     {call.cbid, call.threadId, call.correlationId, call.returnValue});
    }
    case CUPTI_ACTIVITY_KIND_MEMORY2: {
      const auto& memory = as<CUpti_ActivityMemory3>(record);
      return on_host(
          memory.timestamp, memory.timestamp,
          {memory.memoryOperationType, memory.memoryKind, memory.correlationId, memory.address,
           memory.bytes, memory.deviceId, memory.streamId, memory.isAsync});
    }
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: {
      const auto& sync = as<CUpti_ActivitySynchronization>(record);
      return on_host(
          sync.start, sync.end,
          {sync.type, sync.correlationId, sync.contextId, sync.streamId, sync.cudaEventId});
    }
    case CUPTI_ACTIVITY_KIND_DEVICE:
    case CUPTI_ACTIVITY_KIND_CONTEXT:
    case CUPTI_ACTIVITY_KIND_STREAM:
      return {true, false, false, 0, 0, 0};
    default:
      return progress;
  }
}

}  // namespace wavetap::cuda
