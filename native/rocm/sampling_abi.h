// rocprofiler-sdk's ABI for PC sampling, streamed counters (SPM) and thread trace. See abi.h.
#pragma once

#include "rocm/abi.h"

namespace wavetap::rocm::abi {

// A CodeObject, up to where its bytes are. The last two hold only for kStorageMemory.
struct StoredCodeObject {
  uint64_t size, code_object_id;
  Handle agent_id, unread_hsa_agent;
  const char* uri;
  uint64_t unread_placement[3];
  int storage_type;
  uint64_t memory_base, memory_size;
};

// PC sampling, from SDK 1.0.

constexpr uint32_t kSamplingCategory = 2;
constexpr uint32_t kInvalidRecord = 1, kHostTrapRecord = 2, kStochasticRecord = 3;
constexpr int kMethodStochastic = 1, kMethodHostTrap = 2;
constexpr int kUnitInstructions = 1, kUnitCycles = 2, kUnitTime = 3;
constexpr uint64_t kIntervalPowerOfTwo = 1;

struct SamplingOffer {
  uint64_t size;
  int method, unit;
  size_t min_interval, max_interval;
  uint64_t flags;
};

struct ProgramCounter {
  uint64_t code_object_id, code_object_offset;
};

struct HostTrapSample {
  uint64_t size, hw_id;
  ProgramCounter pc;
  uint64_t exec_mask, timestamp, dispatch_id;
  Correlation correlation_id;
  Dimensions workgroup_id;
  uint32_t wave_in_group : 8;
};

// schema/amd_samples.py names the bits of hw_id, snapshot and memory_counters.
struct StochasticSample {
  uint64_t size;
  uint8_t has_memory_counter : 1;
  uint8_t wave_in_group;
  uint8_t wave_issued : 1;
  uint8_t inst_type : 5;
  uint64_t hw_id;
  ProgramCounter pc;
  uint64_t exec_mask;
  Dimensions workgroup_id;
  uint32_t wave_count;
  uint64_t timestamp, dispatch_id;
  Correlation correlation_id;
  uint32_t snapshot;
  // Then memory_counters: 32 bits up to SDK 1.2, and since then 64 aligned ones.
};

using OffersCallback = Status (*)(const SamplingOffer* offers, size_t count, void* data);

#define WAVETAP_SAMPLING_FUNCTIONS(X)                                                       \
  X(Status, query_pc_sampling_agent_configurations, Handle, OffersCallback, void*)          \
  X(Status, configure_pc_sampling_service, Handle, Handle, int, int, uint64_t, Handle, int) \
  X(const char*, get_pc_sampling_instruction_type_name, int)                                \
  X(const char*, get_pc_sampling_instruction_not_issued_reason_name, int)

// Streamed counters, from SDK 1.3.1.

constexpr int kIntervalInShaderCycles = 1;
constexpr int kSpmDataLoss = 2;

struct SpmOffer {
  uint64_t size;
  int type;
  uint64_t min_interval, max_interval;
};

struct SpmParameter {
  uint64_t size;
  int type;
  uint64_t value;
};

struct SpmDispatch {
  uint64_t size;
  Correlation correlation_id;
  DispatchInfo dispatch_info;
};

struct SpmRecord {
  uint64_t size, dispatch_id, id;
  Handle agent_id;
  uint64_t timestamp;
  double value;
};

using SpmOffersCallback = Status (*)(const SpmOffer** offers, size_t count, void* data);
using SpmCountersCallback = Status (*)(Handle agent, Handle* counters, size_t count, void* data);
using SpmDispatchCallback = void (*)(const SpmDispatch* dispatch, Handle* config,
                                     uint64_t* dispatch_data, void* data);
using SpmRecordsCallback = void (*)(const SpmDispatch* dispatch, const SpmRecord** records,
                                    size_t count, int flags, uint64_t dispatch_data, void* data);

#define WAVETAP_SPM_FUNCTIONS(X)                                                                 \
  X(Status, spm_query_agent_configurations, Handle, SpmOffersCallback, void*)                    \
  X(Status, spm_iterate_agent_supported_counters, Handle, SpmCountersCallback, void*)            \
  X(Status, spm_create_counter_config, Handle, Handle*, size_t, SpmParameter**, size_t, Handle*) \
  X(Status, spm_configure_callback_dispatch_service, Handle, SpmDispatchCallback, void*,         \
    SpmRecordsCallback, void*)

// Thread trace, from SDK 1.0.

constexpr int kTargetCu = 0, kEngineMask = 1, kBufferSize = 2, kSimdSelect = 3, kCounterPeriod = 4,
              kTracedCounter = 5, kSerializeAll = 6, kCounterExcludeMask = 7, kNoDetail = 8;
// One number with two meanings: a mode in SDK 1.3.2, and later a count.
constexpr int kBufferingMode = 9, kTripleBuffer = 2;
constexpr int kBufferCount = 9;
// From SDK 1.4.2.
constexpr int kResourceMode = 10;
constexpr int kResourcesByDefault = 0, kResourcesAtHsa = 1, kResourcesAtCodeObject = 4;
constexpr int kSkipDispatch = 0, kTraceDispatch = 3;
constexpr int kLastChunk = 1, kGpuBufferFull = 2, kCpuBufferFull = 4;

struct TraceParameter {
  int type;
  uint64_t value;  // Or a counter's id.
  uint64_t simd_mask : 4;
};

struct ShaderData {
  uint64_t size;
  void* data;
  uint64_t data_size;
  int64_t shader_engine_id;
  uint64_t chunk_index, read_offset;
  Handle agent;
  int flags;
};

// The shader-data callback up to SDK 1.2, in 1.3.2, and in 1.4.
using PlainChunkCallback = void (*)(Handle agent, int64_t engine, void* bytes, size_t size,
                                    uint64_t trace_data);
using FlaggedChunkCallback = void (*)(Handle agent, int64_t engine, void* bytes, size_t size,
                                      int flags, uint64_t trace_data);
using IndexedChunkCallback = void (*)(ShaderData chunk, uint64_t trace_data);
using TraceDispatchCallback = int (*)(Handle agent, Handle queue, Correlation correlation,
                                      uint64_t kernel_id, uint64_t dispatch_id, void* data,
                                      uint64_t* trace_data);

// The first `void*` of each is one of the three chunk callbacks.
#define WAVETAP_TRACE_FUNCTIONS(X)                                                                 \
  X(Status, configure_dispatch_thread_trace_service, Handle, Handle, TraceParameter*, size_t,      \
    TraceDispatchCallback, void*, void*)                                                           \
  X(Status, configure_device_thread_trace_service, Handle, Handle, TraceParameter*, size_t, void*, \
    uint64_t)

struct SamplingFunctions {
#define X(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  WAVETAP_SAMPLING_FUNCTIONS(X)
  WAVETAP_SPM_FUNCTIONS(X)
  WAVETAP_TRACE_FUNCTIONS(X)
#undef X
};

}  // namespace wavetap::rocm::abi
