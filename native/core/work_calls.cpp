#include "core/work_calls.h"

#include "core/text.h"

namespace wavetap {
namespace {

struct Rule {
  std::string_view prefix;
  const char* domain;
};

constexpr const char* kKernel = "kernel";
constexpr const char* kCopy = "memory_copy";
constexpr const char* kAllocation = "memory_allocation";
constexpr const char* kEvent = "hip_event";

// Matched against a call's name without its vendor's prefix. The first match counts.
constexpr Rule kRules[] = {
    {"Launch", kKernel},
    {"ModuleLaunch", kKernel},
    {"ExtLaunch", kKernel},
    {"ExtModuleLaunch", kKernel},
    {"HccModuleLaunch", kKernel},
    {"DrvLaunch", kKernel},
    {"GraphLaunch", kKernel},
    {"GraphUpload", kKernel},
    // Launches between these only build a graph, so no kernel is missing for them.
    {"StreamBeginCapture", kKernel},
    {"StreamEndCapture", kKernel},
    // A graph that these build must not be taken for a captured one of its size.
    {"GraphAddKernelNode", kKernel},
    {"GraphAddChildGraphNode", kKernel},
    {"GraphAddNode", kKernel},
    // Loading code keeps the first launch waiting.
    {"ModuleLoad", kKernel},
    {"LibraryLoad", kKernel},
    {"Memcpy", kCopy},
    {"DrvMemcpy", kCopy},
    {"Memset", kCopy},
    {"MemPrefetch", kCopy},
    {"Malloc", kAllocation},
    {"ExtMalloc", kAllocation},
    {"Free", kAllocation},
    {"HostAlloc", kAllocation},
    {"HostMalloc", kAllocation},
    {"HostFree", kAllocation},
    {"HostRegister", kAllocation},
    {"HostUnregister", kAllocation},
    {"MemAlloc", kAllocation},
    {"MemFree", kAllocation},
    {"MemHostAlloc", kAllocation},
    {"MemHostRegister", kAllocation},
    {"MemHostUnregister", kAllocation},
    {"MemCreate", kAllocation},
    {"MemRelease", kAllocation},
    {"MemMap", kAllocation},
    {"MemUnmap", kAllocation},
    {"ArrayCreate", kAllocation},
    {"Array3DCreate", kAllocation},
    {"ArrayDestroy", kAllocation},
    {"DeviceSynchronize", kEvent},
    {"CtxSynchronize", kEvent},
    {"ThreadSynchronize", kEvent},
    {"StreamSynchronize", kEvent},
    {"EventSynchronize", kEvent},
    {"EventRecord", kEvent},
    {"StreamWait", kEvent},
};

}  // namespace

const char* work_started_by(std::string_view call) {
  for (std::string_view vendor : {"cuda", "cu", "hip"}) {
    if (!starts_with(call, vendor)) continue;
    for (const Rule& rule : kRules) {
      if (starts_with(call.substr(vendor.size()), rule.prefix)) return rule.domain;
    }
  }
  return nullptr;
}

}  // namespace wavetap
