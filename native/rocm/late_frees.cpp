#include "rocm/late_frees.h"

#include <atomic>
#include <string_view>

#include "core/attachment.h"
#include "core/recording_switch.h"
#include "core/system.h"
#include "core/thread_log.h"
#include "rocm/hsa_abi.h"

namespace wavetap::rocm::late_frees {
namespace {

constexpr const char* kDomain = "memory_allocation";

abi::FreeInPool* next_free;
std::atomic<bool> has_begun;

int free_in_pool(void* address) {
  bool records = has_begun && address && settings().wants(kDomain) &&
                 recording_switch::records(recording_switch::kOn);
  if (!records) return next_free(address);
  auto freed = blank_device_work<format::Allocation>();
  if (Writer log; log) freed.start_ns = freed.launch_ns = log->now();
  int status = next_free(address);
  if (Writer log; log && status == 0 && freed.start_ns != 0) {
    freed.end_ns = log->now();
    freed.tid = thread_id();
    freed.name = log->intern("FREE");
    freed.address = reinterpret_cast<uintptr_t>(address);
    log->append(freed);
  }
  return status;
}

}  // namespace

void prepare(const char* runtime, void** tables) {
  if (!runtime || runtime != std::string_view("hsa") || !attachment::may_want(kDomain)) return;
  abi::AmdFunctions* functions = static_cast<abi::HsaTables*>(tables[0])->amd_ext_;
  abi::FreeInPool*& entry = functions->hsa_amd_memory_pool_free_fn;
  // A runtime that starts again has reset its table, and the SDK still calls the first entry.
  if (!next_free) next_free = entry;
  if (entry == next_free) entry = free_in_pool;
}

void begin() { has_begun = true; }

}  // namespace wavetap::rocm::late_frees
