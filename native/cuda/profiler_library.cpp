#include "cuda/profiler_library.h"

#include "core/library.h"
#include "core/registry.h"
#include "core/settings.h"
#include "core/thread_log.h"

namespace wavetap::cuda {
namespace {

struct Failure {
  CUptiResult result;
  const char *reason, *remedy;
};
constexpr Failure kFailures[] = {
    {CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, "this user may not read the GPU's counters",
     "Run as root (in a container: --cap-add SYS_ADMIN), or load the nvidia module with "
     "NVreg_RestrictProfilingToAdminUsers=0."},
    {CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES,
     "this virtual machine may not read the GPU's counters",
     "Have profiling enabled for its vGPU on the host."},
    {CUPTI_ERROR_HARDWARE_BUSY, "another process is using the GPU's counters",
     "Stop other profilers, pause DCGM with `dcgmi profile --pause`, and record one process a "
     "GPU."},
    {CUPTI_ERROR_API_NOT_IMPLEMENTED, "this CUPTI is too old",
     "Use that of CUDA 12.6 update 2 or later: upgrade the program's own, or name one with "
     "--cupti."},
};

const Failure* known_failure(CUptiResult result) {
  for (const Failure& failure : kFailures) {
    if (failure.result == result) return &failure;
  }
  return nullptr;
}

// CUPTI opens this by its bare name, and so would miss the copy beside it or take another CUDA's.
void open_metric_library(const Cupti& cupti) {
  Dl_info found;
  if (!dladdr(reinterpret_cast<void*>(cupti.cuptiGetVersion), &found)) return;
  std::string path = found.dli_fname;
  dlopen((path.substr(0, path.rfind('/') + 1) + "libnvperf_host.so").c_str(), RTLD_LAZY);
}

}  // namespace

bool Attempt::lacks_permission() const {
  return result_ == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
         result_ == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES;
}

Profiler::Profiler(const Cupti& library, void (*hook)()) : cupti(library), after_use(hook) {
  open_metric_library(cupti);
  if (void* handle = dlopen(cupti.path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
#define X(name) load_symbol(handle, #name, name.function);
    WAVETAP_PROFILER_FUNCTIONS(X)
#undef X
    load_symbol(handle, "cuptiGetDeviceId", device_id_);
    load_symbol(handle, "cuptiGetStreamIdEx", stream_id_);
  }
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    load_symbol(driver, "cuCtxSynchronize", synchronize_);
    load_symbol(driver, "cuStreamIsCapturing", capture_status_);
    load_symbol(driver, "cuDeviceGetAttribute", device_attribute_);
    load_symbol(driver, "cuFuncGetAttribute", function_attribute_);
    load_symbol(driver, "cuKernelGetAttribute", kernel_attribute_);
  }
}

bool Profiler::initialize(Attempt& attempt) const {
  std::call_once(once_, [this] {
    auto parameters = WAVETAP_PARAMETERS(CUpti_Profiler_Initialize_Params, pPriv);
    initialization_(cuptiProfilerInitialize, parameters);
    after_use();
  });
  return attempt.note(initialization_.call(), initialization_.result());
}

std::string Profiler::chip(Attempt& attempt, uint32_t gpu) const {
  auto parameters = WAVETAP_PARAMETERS(CUpti_Device_GetChipName_Params, pChipName);
  parameters.deviceIndex = gpu;
  attempt(cuptiDeviceGetChipName, parameters);
  return parameters.pChipName ? parameters.pChipName : "";
}

std::string Profiler::reason(const Attempt& failed) const {
  if (const Failure* known = known_failure(failed.result())) return known->reason;
  return std::string(failed.call()) + " answered " + cupti.describe(failed.result());
}

std::string Profiler::explain(const Attempt& failed) const {
  const Failure* known = known_failure(failed.result());
  if (known) return reason(failed) + ". " + known->remedy;
  // Some versions give no better answer when permission is missing or the counters are taken.
  return reason(failed) +
         ". Stop other profilers, DCGM and MPS, and use a CUPTI that is as new as the GPU. Or "
         "permission is missing, which `wavetap doctor` tells. " +
         known_failure(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)->remedy;
}

std::optional<uint32_t> Profiler::gpu_of(CUcontext context) const {
  uint32_t gpu;
  if (!device_id_ || device_id_(context, &gpu) != CUPTI_SUCCESS) return std::nullopt;
  return gpu;
}

uint64_t Profiler::stream_id(CUcontext context, CUstream stream) const {
  bool is_per_thread = stream == CU_STREAM_PER_THREAD;
  if (is_per_thread || stream == CU_STREAM_LEGACY) stream = nullptr;
  uint32_t id;
  bool is_known = stream_id_ && stream_id_(context, stream, is_per_thread, &id) == CUPTI_SUCCESS;
  return is_known ? id : format::kNoId;
}

bool Profiler::synchronize() const { return synchronize_ && synchronize_() == CUDA_SUCCESS; }

bool Profiler::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = capture_status_ ? capture_status_(stream, &status) : CUDA_SUCCESS;
  return result == CUDA_SUCCESS ? status != CU_STREAM_CAPTURE_STATUS_NONE
                                : result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

int Profiler::device_attribute(uint32_t gpu, CUdevice_attribute attribute) const {
  int value = 0;
  return device_attribute_ && device_attribute_(&value, attribute, gpu) == CUDA_SUCCESS ? value : 0;
}

int Profiler::function_attribute(CUfunction function, uint32_t gpu,
                                 CUfunction_attribute attribute) const {
  int value = 0;
  if (function_attribute_ && function_attribute_(&value, attribute, function) == CUDA_SUCCESS) {
    return value;
  }
  // A launch may be given a CUkernel instead.
  bool is_kernel =
      kernel_attribute_ && kernel_attribute_(&value, attribute, function, gpu) == CUDA_SUCCESS;
  return is_kernel ? value : 0;
}

void notice_once(const std::string& message) {
  // The settings are those of one attachment, and the next is told anew.
  static Registry<std::string, const Settings*> told;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (const auto* last = told.find(message); last && *last == &settings()) return;
  told.set(message, &settings());
  notice(message);
}

}  // namespace wavetap::cuda
