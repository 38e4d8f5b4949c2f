// The range profiler and PM sampling. Names, configurations and passes are the real CUPTI's.
#pragma once

#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>

#include <cmath>
#include <utility>

#include "machine.h"

// What a counter data image holds here.
struct Data {
  size_t room, count;
  struct {
    uint64_t start_ns, end_ns, blocks;
  } items[1];
};
static Data& data_in(const uint8_t* image) { return *(Data*)image; }
static size_t data_bytes(size_t room) { return sizeof(Data) + room * sizeof(Data::items); }

struct CUpti_RangeProfiler_Object {
  enum { kEnabled, kConfigured, kStarted, kStopped } state;
  CUcontext context;
  size_t room, passes;
  uint8_t* image;
  int depth;
  std::vector<Kernel> kernels;
};
struct CUpti_PmSampling_Object {
  enum { kEnabled, kConfigured, kStarted, kStopped } state;
  size_t gpu, room, hardware_room;
  bool has_overflowed;
  uint64_t last_ns, interval_ns;
  std::vector<Kernel> samples;
};

// The part `ticks` samples by the clock, into buffers that fill, at a cost to the host.
constexpr size_t kHardwareBytesInSample = 7 << 10;
constexpr uint64_t kEvaluationNs = 40'000;

static uint64_t read_clock(clockid_t clock = CLOCK_BOOTTIME) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000L + time.tv_nsec;
}

static void tick(CUpti_PmSampling_Object& object) {
  if (!plays("ticks")) return;
  for (uint64_t now_ns = read_clock(); object.last_ns + object.interval_ns < now_ns;) {
    uint64_t start_ns = std::exchange(object.last_ns, object.last_ns + object.interval_ns);
    object.has_overflowed |= object.samples.size() == object.hardware_room;
    if (!object.has_overflowed)
      object.samples.push_back({"", 1, nullptr, start_ns, object.last_ns});
  }
}

static bool is_initialized;
static int range_sessions_begun;
static auto& range_profilers = *new std::map<unsigned, CUpti_RangeProfiler_Object>;
static auto& pm_samplers = *new std::map<unsigned, CUpti_PmSampling_Object>;

template <class Parameters>
static CUptiResult real(const char* name, Parameters& given) {
  REQUIRE(dlopen("libnvperf_host.so", RTLD_LAZY | RTLD_NOLOAD));  // The one beside CUPTI.
  static void* library = dlopen(REAL_CUPTI, RTLD_LAZY);
  return reinterpret_cast<CUptiResult (*)(Parameters*)>(dlsym(library, name))(&given);
}
#define REAL(name)                                                \
  PROFILER(cuptiProfilerHost##name, CUpti_Profiler_Host_##name) { \
    return real("cuptiProfilerHost" #name, given);                \
  }
REAL(Deinitialize)
REAL(GetBaseMetrics)
REAL(GetMetricProperties)
REAL(ConfigAddMetrics)
REAL(GetConfigImageSize)
REAL(GetConfigImage)
REAL(GetNumOfPasses)

PROFILER(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize) {
  if (plays("forbidden_early")) return CUPTI_ERROR_NOT_INITIALIZED;  // As CUPTI 13.5 does.
  REQUIRE(!given.pCounterAvailabilityImage ||
          !strcmp((char*)given.pCounterAvailabilityImage, "all"));
  given.pCounterAvailabilityImage = nullptr;
  return real("cuptiProfilerHostInitialize", given);
}

static size_t passes_of(const uint8_t* config, size_t bytes) {
  CUpti_Profiler_Host_GetNumOfPasses_Params count{
      CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE, nullptr, bytes, (uint8_t*)config};
  REQUIRE(cuptiProfilerHostGetNumOfPasses(&count) == CUPTI_SUCCESS);
  return count.numOfPasses;
}

// A block takes 10 ns, and adds the length of its name to any other metric. No rate has a value.
PROFILER(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues) {
  const Data& data = data_in(given.pCounterDataImage);
  REQUIRE(given.pHostObject && given.rangeIndex < data.count);
  // In lumps, since a short sleep takes longer than was asked.
  if (plays("ticks") && given.rangeIndex % 100 == 50) usleep(100 * kEvaluationNs / 1000);
  for (size_t i = 0; i < given.numMetrics; ++i) {
    std::string name = given.ppMetricNames[i];
    double each = name == "gpu__time_duration.sum" ? 10 : name.size();
    given.pMetricValues[i] =
        name.find("_rate") == name.npos ? each * data.items[given.rangeIndex].blocks : NAN;
  }
  return CUPTI_SUCCESS;
}

PROFILER(cuptiProfilerInitialize, CUpti_Profiler_Initialize) {
  if (plays("forbidden_early")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  is_initialized = true;
  untraced_gpus.insert(gpu_of(current));
  return CUPTI_SUCCESS;
}

PROFILER(cuptiDeviceGetChipName, CUpti_Device_GetChipName) {
  REQUIRE(is_initialized);
  given.pChipName = given.deviceIndex == 0 ? "GH100" : "GA100";
  return CUPTI_SUCCESS;
}

template <class Parameters>
static CUptiResult availability(Parameters& given, unsigned gpu) {
  REQUIRE(is_initialized && !range_profilers.count(gpu) && !pm_samplers.count(gpu));
  if (given.pCounterAvailabilityImage) memcpy(given.pCounterAvailabilityImage, "all", 4);
  given.counterAvailabilityImageSize = 4;
  return plays("forbidden") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}
PROFILER(cuptiProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability) {
  return availability(given, gpu_of(given.ctx));
}
PROFILER(cuptiPmSamplingGetCounterAvailability, CUpti_PmSampling_GetCounterAvailability) {
  // It is given no context, so it may well make one.
  tell_of_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  return availability(given, given.deviceIndex);
}

// Defines a function that is allowed in one state, and moves `object` to another.
#define STEP(name, Type, pointer, from, to, ...) \
  PROFILER(name, Type) {                         \
    auto& object = *given.pointer;               \
    REQUIRE(object.state == object.from);        \
    object.state = object.to;                    \
    __VA_ARGS__;                                 \
    return CUPTI_SUCCESS;                        \
  }
#define RANGE(name, ...) \
  STEP(cuptiRangeProfiler##name, CUpti_RangeProfiler_##name, pRangeProfilerObject, __VA_ARGS__)
#define PM(name, ...) \
  STEP(cuptiPmSampling##name, CUpti_PmSampling_##name, pPmSamplingObject, __VA_ARGS__)

template <class Parameters>
static CUptiResult clear_data(Parameters& given, size_t room) {
  REQUIRE(room > 0 && given.counterDataSize == data_bytes(room));
  data_in(given.pCounterData) = {room, 0, {}};
  return CUPTI_SUCCESS;
}

PROFILER(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable) {
  REQUIRE(is_initialized && !range_profilers.count(gpu_of(given.ctx)));
  static int refusals = plays("taken_at_first") ? 1 : 0;
  if (refusals-- > 0) return CUPTI_ERROR_HARDWARE_BUSY;
  given.pRangeProfilerObject = &range_profilers[gpu_of(given.ctx)];
  given.pRangeProfilerObject->context = given.ctx;
  ++range_sessions_begun;
  return CUPTI_SUCCESS;
}
#define WHILE_STOPPED(name, ...)                                   \
  PROFILER(cuptiRangeProfiler##name, CUpti_RangeProfiler_##name) { \
    auto& object = *given.pRangeProfilerObject;                    \
    REQUIRE(object.state != object.kStarted);                      \
    __VA_ARGS__;                                                   \
    return CUPTI_SUCCESS;                                          \
  }
WHILE_STOPPED(GetCounterDataSize,
              REQUIRE(given.numMetrics > 0 && given.maxNumRangeTreeNodes >= given.maxNumOfRanges),
              given.counterDataSize = data_bytes(object.room = given.maxNumOfRanges))
PROFILER(cuptiRangeProfilerCounterDataImageInitialize,
         CUpti_RangeProfiler_CounterDataImage_Initialize) {
  return clear_data(given, given.pRangeProfilerObject->room);
}
WHILE_STOPPED(
    // The real one keeps the first metrics that it was given.
    SetConfig, REQUIRE(object.state == object.kEnabled), object.state = object.kConfigured,
    REQUIRE(given.range == CUPTI_AutoRange && given.replayMode == CUPTI_KernelReplay),
    REQUIRE(given.numNestingLevels == 1 && given.minNestingLevel == 1 && given.passIndex == 0),
    REQUIRE(data_in(object.image = given.pCounterDataImage).room >= given.maxRangesPerPass),
    object.passes = passes_of(given.pConfig, given.configSize))
RANGE(Start, kConfigured, kStarted, REQUIRE(!busy_contexts.count(object.context)))
RANGE(PushRange, kStarted, kStarted, REQUIRE(given.pRangeName), ++object.depth)
RANGE(PopRange, kStarted, kStarted, REQUIRE(object.depth-- > 0))
RANGE(Stop, kStarted, kStopped, REQUIRE(object.depth == 0 && !busy_contexts.count(object.context)),
      given.isAllPassSubmitted = 1)
RANGE(
    DecodeData, kStopped, kConfigured,
    for (const Kernel& kernel : std::exchange(object.kernels, {})) {
      Data& data = data_in(object.image);
      REQUIRE(data.count < data.room);
      data.items[data.count++] = {0, 0, kernel.blocks};
    })
PROFILER(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo) {
  given.numTotalRanges = data_in(given.pCounterDataImage).count;
  return CUPTI_SUCCESS;
}
PROFILER(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable) {
  REQUIRE(given.pRangeProfilerObject->state != CUpti_RangeProfiler_Object::kStarted);
  // The real one would wait for that work, and hold up the program meanwhile.
  REQUIRE(!blocked_contexts.count(given.pRangeProfilerObject->context));
  untraced_gpus.insert(gpu_of(given.pRangeProfilerObject->context));
  REQUIRE(range_profilers.erase(gpu_of(given.pRangeProfilerObject->context)));
  return CUPTI_SUCCESS;
}

// Returns how many times the kernel ran under the range profiler.
static size_t count(const Kernel& kernel) {
  auto found = range_profilers.find(gpu_of(kernel.context));
  if (found == range_profilers.end()) return 0;
  CUpti_RangeProfiler_Object& object = found->second;
  if (object.state != object.kStarted) return 0;
  REQUIRE(object.context == kernel.context);
  REQUIRE(object.kernels.empty());
  if (kernel.name != "unseen") object.kernels.push_back(kernel);
  return object.passes;
}

PROFILER(cuptiPmSamplingEnable, CUpti_PmSampling_Enable) {
  REQUIRE(is_initialized && !pm_samplers.count(given.deviceIndex));
  tear_down_at_exit();
  given.pPmSamplingObject = &pm_samplers[given.deviceIndex];
  given.pPmSamplingObject->gpu = given.deviceIndex;
  return CUPTI_SUCCESS;
}
PM(SetConfig, kEnabled, kConfigured, REQUIRE(passes_of(given.pConfig, given.configSize) == 1),
   REQUIRE(given.hardwareBufferSize > 0 && (object.gpu == 0 || given.triggerMode == 0)),
   object.hardware_room = given.hardwareBufferSize / kHardwareBytesInSample,
   object.interval_ns = given.samplingInterval / (given.triggerMode ? 1 : 1.9),
   dprintf(2, "GPU %zu: every %lu %s\n", object.gpu, given.samplingInterval,
           given.triggerMode ? "ns" : "cycles"))
PM(GetCounterDataSize, kConfigured, kConfigured,
   given.counterDataSize = data_bytes(object.room = given.maxSamples))
PROFILER(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize) {
  return clear_data(given, given.pPmSamplingObject->room);
}
// The first sample is nonsense, and the last has no length.
PM(Start, kConfigured, kStarted, object.samples.push_back({"", 999'999, nullptr, 1, 2}),
   object.last_ns = plays("ticks") ? read_clock() : 0)
PM(Stop, kStarted, kStopped, tick(object),
   object.samples.push_back({"", 999'999, nullptr, object.last_ns, object.last_ns}))
PROFILER(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData) {
  CUpti_PmSampling_Object& object = *given.pPmSamplingObject;
  Data& data = data_in(given.pCounterDataImage);
  REQUIRE(object.state >= object.kStarted && data.count == 0);
  if (object.state == object.kStarted) tick(object);
  if ((given.overflow = object.has_overflowed)) return CUPTI_ERROR_OUT_OF_MEMORY;
  static const uint64_t offset = plays("wall_clock")  ? read_clock(CLOCK_REALTIME) - read_clock()
                                 : plays("own_clock") ? 1L << 50
                                                      : 0;
  bool is_full = object.samples.size() > data.room;
  if (is_full) object.samples.resize(data.room);  // The rest is lost.
  for (const Kernel& sample : object.samples) {
    data.items[data.count++] = {sample.start_ns + offset, sample.end_ns + offset, sample.blocks};
  }
  object.samples.clear();
  given.decodeStopReason = is_full ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                                   : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
  return CUPTI_SUCCESS;
}
PROFILER(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo) {
  given.numCompletedSamples = data_in(given.pCounterDataImage).count;
  given.numTotalSamples = data_in(given.pCounterDataImage).room;
  return CUPTI_SUCCESS;
}
PROFILER(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo) {
  given.startTimestamp = data_in(given.pCounterDataImage).items[given.sampleIndex].start_ns;
  given.endTimestamp = data_in(given.pCounterDataImage).items[given.sampleIndex].end_ns;
  return CUPTI_SUCCESS;
}
PROFILER(cuptiPmSamplingDisable, CUpti_PmSampling_Disable) {
  REQUIRE(given.pPmSamplingObject->state != CUpti_PmSampling_Object::kStarted);
  REQUIRE(pm_samplers.erase(given.pPmSamplingObject->gpu));
  return CUPTI_SUCCESS;
}

// One sample of the idle time before the kernel, and one of the kernel.
static void stream(const Kernel& kernel) {
  auto found = pm_samplers.find(gpu_of(kernel.context));
  if (found == pm_samplers.end() || found->second.state != found->second.kStarted) return;
  if (plays("ticks")) return;
  CUpti_PmSampling_Object& object = found->second;
  object.has_overflowed |= kernel.name == "flood";
  uint64_t idle_ns = object.last_ns ? object.last_ns : kernel.start_ns - 1;
  object.samples.push_back({"", 0, nullptr, idle_ns, kernel.start_ns});
  object.samples.push_back(kernel);
  object.last_ns = kernel.end_ns;
}

extern "C" bool stand_in_streams() {
  LOCK;
  auto found = pm_samplers.find(0);
  return found != pm_samplers.end() && found->second.state == found->second.kStarted &&
         !found->second.has_overflowed;
}
