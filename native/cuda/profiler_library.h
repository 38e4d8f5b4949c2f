// The part of CUPTI, and of the driver, that counters and samples need.
#pragma once

#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <mutex>
#include <string>

#include "cuda/cupti_library.h"

namespace wavetap::cuda {

// Each takes one struct. Those that an older CUPTI lacks fail when they are called.
#define WAVETAP_PROFILER_FUNCTIONS(X)             \
  X(cuptiDeviceGetChipName)                       \
  X(cuptiGetCubinCrc)                             \
  X(cuptiPCSamplingDisable)                       \
  X(cuptiPCSamplingEnable)                        \
  X(cuptiPCSamplingGetData)                       \
  X(cuptiPCSamplingGetNumStallReasons)            \
  X(cuptiPCSamplingGetStallReasons)               \
  X(cuptiPCSamplingSetConfigurationAttribute)     \
  X(cuptiPCSamplingStart)                         \
  X(cuptiPCSamplingStop)                          \
  X(cuptiPmSamplingCounterDataGetSampleInfo)      \
  X(cuptiPmSamplingCounterDataImageInitialize)    \
  X(cuptiPmSamplingDecodeData)                    \
  X(cuptiPmSamplingDisable)                       \
  X(cuptiPmSamplingEnable)                        \
  X(cuptiPmSamplingGetCounterAvailability)        \
  X(cuptiPmSamplingGetCounterDataInfo)            \
  X(cuptiPmSamplingGetCounterDataSize)            \
  X(cuptiPmSamplingSetConfig)                     \
  X(cuptiPmSamplingStart)                         \
  X(cuptiPmSamplingStop)                          \
  X(cuptiProfilerGetCounterAvailability)          \
  X(cuptiProfilerHostConfigAddMetrics)            \
  X(cuptiProfilerHostDeinitialize)                \
  X(cuptiProfilerHostEvaluateToGpuValues)         \
  X(cuptiProfilerHostGetConfigImage)              \
  X(cuptiProfilerHostGetConfigImageSize)          \
  X(cuptiProfilerHostGetMetricProperties)         \
  X(cuptiProfilerHostGetNumOfPasses)              \
  X(cuptiProfilerHostInitialize)                  \
  X(cuptiProfilerInitialize)                      \
  X(cuptiRangeProfilerCounterDataImageInitialize) \
  X(cuptiRangeProfilerDecodeData)                 \
  X(cuptiRangeProfilerDisable)                    \
  X(cuptiRangeProfilerEnable)                     \
  X(cuptiRangeProfilerGetCounterDataInfo)         \
  X(cuptiRangeProfilerGetCounterDataSize)         \
  X(cuptiRangeProfilerPopRange)                   \
  X(cuptiRangeProfilerPushRange)                  \
  X(cuptiRangeProfilerSetConfig)                  \
  X(cuptiRangeProfilerStart)                      \
  X(cuptiRangeProfilerStop)

// A zeroed struct that claims to end at the field `last`. CUPTI refuses a size that it does not
// know, so the headers' own sizes would fail with any CUPTI older than they are.
#define WAVETAP_PARAMETERS(Type, last) sized<Type>(offsetof(Type, last) + sizeof(Type::last))

template <class Parameters>
Parameters sized(size_t bytes) {
  Parameters parameters{};
  *reinterpret_cast<size_t*>(&parameters) = bytes;
  return parameters;
}

template <class Function>
struct Named {
  const char* name;
  Function function;
};

// A series of calls, which stops at the first that fails.
class Attempt {
 public:
  template <class Parameters>
  bool operator()(const Named<CUptiResult (*)(Parameters*)>& call, Parameters& parameters) {
    return *this && note(call.name, call.function ? call.function(&parameters)
                                                  : CUPTI_ERROR_API_NOT_IMPLEMENTED);
  }
  bool note(const char* name, CUptiResult answer) {
    if (*this) call_ = name, result_ = answer;
    return bool(*this);
  }
  explicit operator bool() const { return result_ == CUPTI_SUCCESS; }
  CUptiResult result() const { return result_; }
  const char* call() const { return call_; }
  bool lacks_permission() const;

 private:
  CUptiResult result_ = CUPTI_SUCCESS;
  const char* call_ = "";
};

class Profiler {
 public:
  Profiler(const Cupti& library, void (*hook)());

  // Not from within cuInit, since it needs the driver.
  bool initialize(Attempt& attempt) const;
  std::string chip(Attempt& attempt, uint32_t gpu) const;

  // In a few words, for a counter's `unavailable`.
  std::string reason(const Attempt& failed) const;
  // The same, and what to do about it.
  std::string explain(const Attempt& failed) const;

  std::optional<uint32_t> gpu_of(CUcontext context) const;
  uint64_t stream_id(CUcontext context, CUstream stream) const;

  // Of the calling thread's context. False if that has failed.
  bool synchronize() const;
  bool is_capturing(CUstream stream) const;
  // Each gives 0 for what it cannot find out.
  int device_attribute(uint32_t gpu, CUdevice_attribute attribute) const;
  int function_attribute(CUfunction function, uint32_t gpu, CUfunction_attribute attribute) const;

  const Cupti& cupti;
  // The back end's, for when one of CUPTI's profilers has been set up.
  void (*const after_use)();
#define X(name) Named<decltype(&::name)> name{#name, nullptr};
  WAVETAP_PROFILER_FUNCTIONS(X)
#undef X

 private:
  decltype(&cuptiGetDeviceId) device_id_ = nullptr;
  decltype(&cuptiGetStreamIdEx) stream_id_ = nullptr;
  CUresult (*synchronize_)() = nullptr;
  CUresult (*capture_status_)(CUstream, CUstreamCaptureStatus*) = nullptr;
  CUresult (*device_attribute_)(int*, CUdevice_attribute, CUdevice) = nullptr;
  CUresult (*function_attribute_)(int*, CUfunction_attribute, CUfunction) = nullptr;
  CUresult (*kernel_attribute_)(int*, CUfunction_attribute, CUfunction, CUdevice) = nullptr;
  mutable std::once_flag once_;
  mutable Attempt initialization_;
};

// For what would otherwise be said at every launch.
void notice_once(const std::string& message);

}  // namespace wavetap::cuda
