// Finds and opens CUPTI.
#pragma once

#include <cupti.h>

#include <optional>
#include <string>

namespace wavetap::cuda {

#define WAVETAP_CUPTI_FUNCTIONS(X)          \
  X(cuptiActivityDisable)                   \
  X(cuptiActivityEnable)                    \
  X(cuptiActivityFlushAll)                  \
  X(cuptiActivityGetNextRecord)             \
  X(cuptiActivityGetNumDroppedRecords)      \
  X(cuptiActivityRegisterCallbacks)         \
  X(cuptiActivityRegisterTimestampCallback) \
  X(cuptiActivitySetAttribute)              \
  X(cuptiEnableCallback)                    \
  X(cuptiEnableDomain)                      \
  X(cuptiFinalize)                          \
  X(cuptiGetCallbackName)                   \
  X(cuptiGetResultString)                   \
  X(cuptiGetStreamId)                       \
  X(cuptiGetVersion)                        \
  X(cuptiSetThreadIdType)                   \
  X(cuptiSubscribe)                         \
  X(cuptiUnsubscribe)

// Null in early CUDA 12 releases, or not needed by us.
#define WAVETAP_OPTIONAL_CUPTI_FUNCTIONS(X)     \
  X(cuptiActivityConfigureUnifiedMemoryCounter) \
  X(cuptiActivityEnableAndDump)                 \
  X(cuptiActivityEnableDriverApi)               \
  X(cuptiActivityEnableRuntimeApi)              \
  X(cuptiEnableAllDomains)                      \
  X(cuptiGetGraphExecId)                        \
  X(cuptiGetTimestamp)                          \
  X(cuptiSubscribe_v2)

// Above the id of any runtime or driver call.
constexpr CUpti_CallbackId kMostCalls = 2048;

constexpr struct {
  CUpti_ActivityAttribute name;
  uint8_t value;
} kBufferAttributes[] = {
    {CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 1},
    // A thread takes room in a buffer of its own without a lock, so a flush from another thread can
    // free it meanwhile. That crashes the program.
    {CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, 0},
};

struct Cupti {
#define X(name) decltype(&::name) name = nullptr;
  WAVETAP_CUPTI_FUNCTIONS(X)
  WAVETAP_OPTIONAL_CUPTI_FUNCTIONS(X)
#undef X
  std::string path;
  uint32_t version = 0;

  std::string describe(CUptiResult result) const;
  // `subject` ends in its verb, as "calls are" does.
  void tell_if_not_recorded(const std::string& subject, CUptiResult result) const;
};

// On failure, has told the user what to do.
std::optional<Cupti> open_cupti();

// As 13000 for CUDA 13.0, or 0 when unknown.
int driver_version();

}  // namespace wavetap::cuda
