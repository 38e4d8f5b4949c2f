// PyTorch's caching allocator reports every tensor to its profiler through two functions, which we
// stand in front of. Their symbols spell out their arguments, so no other PyTorch can mislead us.
#include <atomic>
#include <cstdlib>

#include "attribution/attribution.h"
#include "attribution/stacks.h"
#include "core/library.h"
#include "core/recording_switch.h"
#include "core/system.h"
#include "core/thread_log.h"

#define WAVETAP_REPORT_USE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define WAVETAP_REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

namespace wavetap::attribution {

struct TorchDevice {
  int8_t type, index;
};

namespace {

constexpr int8_t kCuda = 1, kHip = 6;
// Smaller ones are many, and hold little. They still count in the totals of the others.
constexpr int64_t kLeastRecordedBytes = 32 << 10;
// Work on so much takes the GPU far longer than a stack takes us.
constexpr int64_t kLargeBytes = 16 << 20;

std::atomic<uint64_t> most_allocated[128];

template <class Function>
Function* original(const char* symbol) {
  KeepErrno keep_errno;
  std::string path = loaded_library("libc10.so");
  void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(dlsym(library ? library : RTLD_NEXT, symbol));
}

// `address` is 0 for an allocation that failed.
void store(uint64_t address, int64_t bytes, uint64_t allocated, uint64_t reserved,
           TorchDevice device) {
  if (!wants_tensors.load(std::memory_order_relaxed) || device.index < 0) return;
  if (device.type != kCuda && device.type != kHip) return;
  bool is_peak = allocated > most_allocated[device.index].load(std::memory_order_relaxed);
  bool is_small = address && std::abs(bytes) < kLeastRecordedBytes;
  if ((is_small && !is_peak) || !(recording_switch::now() & recording_switch::kOn)) return;
  if (is_peak) most_allocated[device.index].store(allocated, std::memory_order_relaxed);
  bool needs_stack = is_peak || !address || bytes >= kLargeBytes || bursts::is_on;
  Stack stack = wants_stacks && bytes > 0 && !is_small && needs_stack ? present_stack() : nullptr;
  if (Writer log; log) {
    log->append(format::Tensor{log->now(), address, is_small ? 0 : bytes, allocated, reserved,
                               stack ? intern(*log, stack) : 0, device.index});
  }
}

}  // namespace

void forget_peaks() {
  for (auto& most : most_allocated) most = 0;
}

WAVETAP_EXPORT void report_use(void*, int64_t, size_t, size_t, TorchDevice) asm(WAVETAP_REPORT_USE);
WAVETAP_EXPORT void report_failure(int64_t, size_t, size_t,
                                   TorchDevice) asm(WAVETAP_REPORT_FAILURE);

void report_use(void* address, int64_t bytes, size_t allocated, size_t reserved,
                TorchDevice device) {
  static auto* const next = original<decltype(report_use)>(WAVETAP_REPORT_USE);
  if (address) store(uintptr_t(address), bytes, allocated, reserved, device);
  if (next) next(address, bytes, allocated, reserved, device);
}

void report_failure(int64_t bytes, size_t allocated, size_t reserved, TorchDevice device) {
  static auto* const next = original<decltype(report_failure)>(WAVETAP_REPORT_FAILURE);
  store(0, bytes, allocated, reserved, device);
  if (next) next(bytes, allocated, reserved, device);
}

}  // namespace wavetap::attribution
