#include "cuda/managed_memory.h"

#include <vector>

namespace wavetap::cuda {
namespace {

constexpr Scope kMigration{"page_migration"}, kFault{"page_fault"};

constexpr struct {
  CUpti_ActivityUnifiedMemoryCounterKind kind;
  const char* name;
  const Scope* scope;
  bool names_device_as_source;
} kEvents[] = {
    {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, "PAGE_MIGRATE_HOST_TO_DEVICE",
     &kMigration, false},
    {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, "PAGE_MIGRATE_DEVICE_TO_HOST",
     &kMigration, true},
    {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
     "PAGE_MIGRATE_DEVICE_TO_DEVICE", &kMigration, false},
    {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, "PAGE_FAULT", &kFault, true},
};

}  // namespace

CUptiResult watch_managed_memory(const Cupti& cupti) {
  if (!cupti.cuptiActivityConfigureUnifiedMemoryCounter) return CUPTI_ERROR_NOT_SUPPORTED;
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  for (const auto& event : kEvents) {
    counters.push_back(
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, event.kind, 0, 1});
  }
  return cupti.cuptiActivityConfigureUnifiedMemoryCounter(counters.data(), counters.size());
}

EventId store_managed_event(ThreadLog& log, const CUpti_ActivityUnifiedMemoryCounter2& counter) {
  for (const auto& known : kEvents) {
    if (known.kind != counter.counterKind) continue;
    auto record = blank_device_work<format::DeviceEvent>();
    record.start_ns = counter.start;
    record.end_ns = std::max(counter.start, counter.end);
    record.name = log.intern(known.name, known.scope);
    record.device = known.names_device_as_source ? counter.srcId : counter.dstId;
    EventId event = log.append(record);
    log.add_integer(event, known.scope == &kFault ? "faults" : "bytes", counter.value);
    log.add_property(event, "address", format::kValueAddress, counter.address);
    return event;
  }
  return 0;
}

}  // namespace wavetap::cuda
