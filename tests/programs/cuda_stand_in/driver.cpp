// Stands in for the CUDA driver and CUPTI at once, for program.py: an H100, and an A100 if STAND_IN
// has `two_gpus`. A kernel's name may ask for a fault. CUBIN names the module that kernels are in.
#include <sched.h>
#include <signal.h>

#include <atomic>
#include <fstream>

#include "metrics.h"
#include "pc_sampling.h"

union Record {
  CUpti_ActivityKernel9 kernel;
  CUpti_ActivityDevice4 device;
};

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc now;
static CUpti_CallbackFunc subscriber;
static auto& callbacks = *new std::set<std::pair<int, int>>;
static auto& records = *new std::vector<Record>;
static auto& capturing = *new std::set<CUstream>;
static auto& loaded_in = *new std::set<CUcontext>;
static std::atomic<uint32_t> calls{1000}, forced_flushes, spoiling_flushes;

static int gpu_count() { return plays("two_gpus") ? 2 : 1; }

#define ANSWERS(name, arguments, ...) \
  CUptiResult name arguments {        \
    LOCK;                             \
    __VA_ARGS__;                      \
    return CUPTI_SUCCESS;             \
  }
ANSWERS(cuptiActivitySetAttribute, (CUpti_ActivityAttribute, size_t*, void*))
ANSWERS(cuptiActivityGetNumDroppedRecords, (CUcontext, uint32_t, size_t*))
ANSWERS(cuptiSetThreadIdType, (CUpti_ActivityThreadIdType))
ANSWERS(cuptiEnableDomain, (uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain))
ANSWERS(cuptiFinalize, ())
ANSWERS(cuptiGetResultString, (CUptiResult, const char** text), *text = "CUPTI_ERROR_UNKNOWN")
ANSWERS(cuptiGetVersion, (uint32_t* version), *version = CUPTI_API_VERSION)
ANSWERS(cuptiGetCallbackName, (CUpti_CallbackDomain domain, uint32_t id, const char** name),
        *name = plays("copies") && domain == CUPTI_CB_DOMAIN_DRIVER_API &&
                        id == CUPTI_DRIVER_TRACE_CBID_cuMemcpyAsync
                    ? "cuMemcpyAsync"
                    : nullptr)
ANSWERS(cuptiGetDeviceId, (CUcontext context, uint32_t* gpu), *gpu = gpu_of(context))
ANSWERS(cuptiGetStreamId, (CUcontext, CUstream, uint32_t*))
ANSWERS(cuptiGetStreamIdEx, (CUcontext, CUstream stream, uint8_t is_own, uint32_t* id),
        *id = stream ? uintptr_t(stream) : 7 + is_own)
ANSWERS(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc clock), now = clock)
ANSWERS(cuptiActivityRegisterCallbacks,
        (CUpti_BuffersCallbackRequestFunc requested, CUpti_BuffersCallbackCompleteFunc completed),
        request = requested, complete = completed)
ANSWERS(cuptiSubscribe, (CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*),
        subscriber = callback)
ANSWERS(cuptiUnsubscribe, (CUpti_SubscriberHandle), callbacks.clear())
ANSWERS(cuptiEnableCallback,
        (uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id),
        on ? void(callbacks.insert({domain, id})) : void(callbacks.erase({domain, id})))
ANSWERS(cuptiActivityDisable, (CUpti_ActivityKind kind), traced_kinds.erase(kind))

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  LOCK;
  traced_kinds.insert(kind);
  untraced_gpus.clear();
  for (int gpu = 0; kind == CUPTI_ACTIVITY_KIND_DEVICE && gpu < gpu_count(); ++gpu) {
    CUpti_ActivityDevice4& device = records.emplace_back().device = {kind};
    device.id = gpu;
    device.computeCapabilityMajor = 9 - gpu;
    device.numMultiprocessors = 100;
    device.coreClockRate = 1'980'000;
    device.globalMemoryBandwidth = 3'352'320'000;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Record) : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityFlushAll(uint32_t is_forced) {
  LOCK;
  forced_flushes += is_forced;
  spoiling_flushes += is_forced && !busy_contexts.empty();
  if (records.empty()) return CUPTI_SUCCESS;
  uint8_t* buffer;
  size_t size, most_records, used = records.size() * sizeof(Record);
  request(&buffer, &size, &most_records);
  REQUIRE(used <= size);
  memcpy(buffer, records.data(), used);
  records.clear();
  complete(nullptr, 0, buffer, size, used);
  return CUPTI_SUCCESS;
}

// Named apart from the declarations that CUPTI's headers bring.
#define DRIVER(name, arguments, ...)        \
  int stand_in_##name arguments asm(#name); \
  int stand_in_##name arguments {           \
    LOCK;                                   \
    __VA_ARGS__;                            \
    return 0;                               \
  }
DRIVER(cuInit, (unsigned))
DRIVER(cuDriverGetVersion, (int* version), *version = 13000)
DRIVER(cuDeviceGetCount, (int* count), *count = gpu_count())
DRIVER(cuDeviceGet, (int* device, int index), *device = index)
DRIVER(cuDeviceTotalMem_v2, (size_t* bytes, int), *bytes = 1 << 30)
DRIVER(cuDeviceGetName, (char* name, int, int gpu), strcpy(name, gpu ? "A100" : "H100"))
DRIVER(cuDeviceGetPCIBusId, (char* address, int, int gpu), sprintf(address, "0000:0%d:00.0", gpu))
DRIVER(cuDeviceGetAttribute, (int* value, int attribute, int gpu),
       *value = std::map<int, int>{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9 - gpu},
                                   {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 100},
                                   {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'980'000}}[attribute])
// The runtime launches a CUkernel, which the first of these does not take.
DRIVER(cuFuncGetAttribute, (int*, int, void*), return CUDA_ERROR_INVALID_HANDLE)
DRIVER(cuKernelGetAttribute, (int* value, int attribute, void*, int),
       *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? 32 : 1000)
DRIVER(cuCtxSynchronize, (), REQUIRE(capturing.empty()), busy_contexts.erase(current))
DRIVER(cuCtxPushCurrent_v2, (CUcontext))
// It leaves time for another thread's call.
extern "C" int stand_in_pop(CUcontext*) asm("cuCtxPopCurrent_v2");
int stand_in_pop(CUcontext*) { return usleep(2000); }
DRIVER(cuEventCreate, (CUcontext * *event, unsigned), *event = new CUcontext)
DRIVER(cuCtxRecordEvent, (CUcontext context, CUcontext* event), REQUIRE(capturing.empty()),
       *event = context)
DRIVER(cuEventQuery, (CUcontext * event),
       if (blocked_contexts.count(*event)) return CUDA_ERROR_NOT_READY;
       busy_contexts.erase(*event))
DRIVER(cuEventDestroy_v2, (CUcontext * event), delete event)
DRIVER(cuStreamIsCapturing, (CUstream stream, int* status), *status = capturing.count(stream))

static void call_back(CUpti_CallbackDomain domain, int id, const void* data) {
  std::unique_lock lock(mutex);
  CUpti_CallbackFunc callback = callbacks.count({domain, id}) ? subscriber : nullptr;
  lock.unlock();
  if (callback) callback(nullptr, domain, id, data);
}

static void tell_of_resource(int id, void* descriptor) {
  CUpti_ResourceData resource{current, {}, descriptor};
  call_back(CUPTI_CB_DOMAIN_RESOURCE, id, &resource);
}

template <class Work>
static void call(int id, const void* parameters, const char* name, Work work) {
  CUresult result = CUDA_SUCCESS;
  CUpti_CallbackData data{CUPTI_API_ENTER, "", parameters, &result, name, current};
  data.correlationId = ++calls;
  call_back(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  sched_yield();
  result = work(data.correlationId);
  sched_yield();
  data.callbackSite = CUPTI_API_EXIT;
  call_back(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

static size_t load_module() {
  static const std::string& cubin = *[] {
    std::ifstream file(getenv("CUBIN"));
    return new std::string(std::istreambuf_iterator<char>(file), {});
  }();
  CUpti_ModuleResourceData module{1, cubin.size(), cubin.data()};
  bool is_new = (std::lock_guard(mutex), loaded_in.insert(current).second);
  if (is_new) tell_of_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
  tell_of_resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED, &module);
  return cubin.size();
}

static CUresult run(const char* name, unsigned blocks, CUstream stream, uint32_t correlation,
                    uint32_t graph = 0) {
  size_t cubin_bytes = load_module();
  LOCK;
  if (!strcmp(name, "invalid")) return CUDA_ERROR_INVALID_VALUE;
  if (!strcmp(name, "fatal")) raise(SIGKILL);
  if (!strcmp(name, "slow")) usleep(20'000);
  if (capturing.count(stream)) return CUDA_SUCCESS;
  busy_contexts.insert(current);
  if (!now) return CUDA_SUCCESS;
  Kernel kernel{name, blocks, current, now(), 0};
  while ((kernel.end_ns = now()) < kernel.start_ns + 20'000) {
  }
  sample(kernel, cubin_bytes);
  ::stream(kernel);
  size_t passes = count(kernel);
  size_t runs = passes ? passes * plays("traces_replays") : !untraced_gpus.count(gpu_of(current));
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_KERNEL}) {
    for (size_t i = 0; i < runs * traced_kinds.count(kind); ++i) {
      CUpti_ActivityKernel9& record = records.emplace_back().kernel = {kind};
      record.name = strdup(name);
      record.start = kernel.start_ns;
      record.end = kernel.end_ns;
      record.deviceId = gpu_of(current);
      record.correlationId = correlation;
      record.graphId = graph;
      record.gridX = blocks;
      record.gridId = 1;
    }
  }
  return CUDA_SUCCESS;
}

#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name
extern "C" {

void stand_in_start() {
  if (const char* path = getenv("CUDA_INJECTION64_PATH")) {
    reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
  }
}

void stand_in_use(int gpu, int context) { current = CUcontext(0x100L * (gpu + 1) + context); }

void stand_in_destroy() {
  tell_of_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  LOCK;
  unsigned gpu = gpu_of(current);
  REQUIRE(!pm_samplers.count(gpu) && !(samplers.count(gpu) && samplers[gpu].context == current));
  REQUIRE(!(range_profilers.count(gpu) && range_profilers[gpu].context == current));
  loaded_in.erase(current);
}

// `way` chooses among the driver's calls.
void stand_in_launch(const char* name, unsigned blocks, long handle, int way) {
  auto stream = CUstream(handle);
  auto function = CUfunction(name);
  struct {
    CUfunction function;
    unsigned shape[7];
    CUstream stream;
  } plain{function, {blocks, 2, 3, 4, 5, 6, 24}, stream};
  CUlaunchConfig config{blocks, 2, 3, 4, 5, 6, 24, stream};
  const void* configured[] = {&config, function};
  int ids[] = {ID(cuLaunchKernel), ID(cuLaunchKernelEx), ID(cuLaunchCooperativeKernel),
               ID(cuLaunchKernel_ptsz)};
  call(ids[way], way == 1 ? (void*)configured : &plain, name,
       [&](uint32_t correlation) { return run(name, blocks, stream, correlation); });
}

void stand_in_launches(const char* name, int count) {
  while (count-- > 0) stand_in_launch(name, 1, 0, 0);
}

void stand_in_copy() {
  call(ID(cuMemcpyAsync), &callbacks, nullptr, [](uint32_t) {
    LOCK;
    busy_contexts.insert(current);
    return CUDA_SUCCESS;
  });
}

void stand_in_graph() {
  const void* parameters[] = {&callbacks, nullptr};
  call(ID(cuGraphLaunch), parameters, nullptr, [](uint32_t correlation) {
    return run("first_node", 1, nullptr, correlation, 1),
           run("last_node", 2, nullptr, correlation, 1);
  });
}

void stand_in_capture(long stream, bool on) {
  call(on ? ID(cuStreamBeginCapture_v2) : ID(cuStreamEndCapture), &stream, nullptr, [=](uint32_t) {
    LOCK;
    on ? void(capturing.insert(CUstream(stream))) : void(capturing.erase(CUstream(stream)));
    return CUDA_SUCCESS;
  });
}

// A function on the host that holds up the GPU until the program lets it go.
void stand_in_host_function() {
  call(ID(cuLaunchHostFunc), &callbacks, nullptr, [](uint32_t) {
    LOCK;
    blocked_contexts.insert(current);
    return CUDA_SUCCESS;
  });
}
void stand_in_let_go() {
  LOCK;
  blocked_contexts.clear();
}

void stand_in_profile(bool on) {
  call(on ? ID(cuProfilerStart) : ID(cuProfilerStop), nullptr, nullptr,
       [](uint32_t) { return CUDA_SUCCESS; });
}

int stand_in_callbacks() {
  LOCK;
  return callbacks.size();
}

int stand_in_forced_flushes() { return forced_flushes; }
// Those that would have cost running work its times.
int stand_in_spoiling_flushes() { return spoiling_flushes; }
int stand_in_range_sessions_begun() { return range_sessions_begun; }

// How many sessions are open.
int stand_in_sessions() {
  LOCK;
  return range_profilers.size() + pm_samplers.size() + samplers.size();
}
}
