#include "cuda/launch.h"

#include <atomic>

#include "core/text.h"

namespace wavetap::cuda {
namespace {

enum Form { kPlain, kConfigured, kGraph, kCapture, kWait, kCopy };

struct Call {
  CUpti_CallbackId id;
  Form form;
  bool is_per_thread;  // Says which stream a null one is.
};
#define BOTH(name, form)                              \
  {CUPTI_DRIVER_TRACE_CBID_##name, form, false}, {    \
    CUPTI_DRIVER_TRACE_CBID_##name##_ptsz, form, true \
  }
constexpr Call kCalls[] = {
    BOTH(cuLaunchKernel, kPlain),
    BOTH(cuLaunchCooperativeKernel, kPlain),
    BOTH(cuLaunchKernelEx, kConfigured),
    BOTH(cuGraphLaunch, kGraph),
    BOTH(cuStreamBeginCapture, kCapture),
    BOTH(cuStreamBeginCapture_v2, kCapture),
    BOTH(cuStreamBeginCaptureToGraph, kCapture),
    BOTH(cuStreamEndCapture, kCapture),
    BOTH(cuLaunchHostFunc, kWait),
    {831, kWait, false},  // cuLaunchHostFunc_v2, which the headers of CUDA 13.0 lack.
    {832, kWait, true},
    BOTH(cuStreamAddCallback, kWait),
    BOTH(cuStreamWaitValue32, kWait),
    BOTH(cuStreamWaitValue32_v2, kWait),
    BOTH(cuStreamWaitValue64, kWait),
    BOTH(cuStreamWaitValue64_v2, kWait),
    BOTH(cuStreamBatchMemOp, kWait),
    BOTH(cuStreamBatchMemOp_v2, kWait),
    BOTH(cuWaitExternalSemaphoresAsync, kWait),
    BOTH(cuStreamWaitEvent, kWait),  // The event may be another GPU's or another process's.
    {CUPTI_DRIVER_TRACE_CBID_cuCtxWaitEvent, kWait, false},
    {CUPTI_DRIVER_TRACE_CBID_cuGreenCtxWaitEvent, kWait, false},
};
#undef BOTH

// They are over a hundred, so they are found by their names.
std::atomic<bool> is_heard_copy[kMostCalls];
constexpr Call kAnyCopy{0, kCopy, false};

const Call* find_call(CUpti_CallbackId id) {
  if (id < kMostCalls && is_heard_copy[id]) return &kAnyCopy;
  for (const Call& call : kCalls) {
    if (call.id == id) return &call;
  }
  return nullptr;
}

template <class Shape>
void read_shape(Launch& launch, const Shape& shape) {
  launch.grid[0] = shape.gridDimX;
  launch.grid[1] = shape.gridDimY;
  launch.grid[2] = shape.gridDimZ;
  launch.block[0] = shape.blockDimX;
  launch.block[1] = shape.blockDimY;
  launch.block[2] = shape.blockDimZ;
  launch.dynamic_shared_bytes = shape.sharedMemBytes;
  launch.stream = shape.hStream;
}

}  // namespace

void hear_launches(const Cupti& cupti, CUpti_SubscriberHandle subscriber, bool on) {
  for (const Call& call : kCalls) {
    if (!on && call.form == kCapture) continue;  // The teardown follows them too.
    const char* name = nullptr;
    cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, call.id, &name);
    if (!name && call.id >= CUPTI_DRIVER_TRACE_CBID_SIZE) continue;
    cupti.cuptiEnableCallback(on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, call.id);
  }
}

void hear_copies(const Cupti& cupti, CUpti_SubscriberHandle subscriber, bool on) {
  for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
    const char* name = nullptr;
    cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
    if (!name || !(starts_with(name, "cuMemcpy") || starts_with(name, "cuMemset"))) continue;
    is_heard_copy[id] = on;
    cupti.cuptiEnableCallback(on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

bool is_launch(CUpti_CallbackId id) { return find_call(id); }

std::optional<Launch> read_launch(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Call* known = find_call(id);
  if (!known || !call.context || !call.functionParams) return std::nullopt;
  Launch launch{Launch::kKernel, call.context, nullptr, call.correlationId};
  switch (known->form) {
    case kPlain: {  // cuLaunchKernel's begin with these.
      const auto& given =
          *static_cast<const cuLaunchCooperativeKernel_params*>(call.functionParams);
      read_shape(launch, given);
      launch.function = given.f;
      break;
    }
    case kConfigured: {
      const auto& given = *static_cast<const cuLaunchKernelEx_params*>(call.functionParams);
      if (!given.config) return std::nullopt;
      read_shape(launch, *given.config);
      launch.function = given.f;
      break;
    }
    case kGraph:
      launch.kind = Launch::kGraph;
      launch.stream = static_cast<const cuGraphLaunch_params*>(call.functionParams)->hStream;
      break;
    case kCapture:
      launch.kind = Launch::kCaptureChange;
      launch.stream = *static_cast<const CUstream*>(call.functionParams);
      break;
    case kWait:
      launch.kind = Launch::kWait;
      break;
    case kCopy:
      launch.kind = Launch::kCopy;
  }
  if (launch.kind == Launch::kKernel) {
    if (!launch.function) return std::nullopt;
    launch.name = call.symbolName ? call.symbolName : "";
  }
  if (!launch.stream)
    launch.stream = known->is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  return launch;
}

}  // namespace wavetap::cuda
