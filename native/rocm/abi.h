// The part of rocprofiler-sdk's ABI that we use. No registry has its headers, so it is declared
// here, and the tests compare every size, offset and constant with AMD's headers.
//
// Tracing kinds and operations are absent on purpose: their numbers move, so we find them by name.
#pragma once

#include <cstddef>
#include <cstdint>

namespace wavetap::rocm::abi {

using Status = int;
using Handle = uint64_t;  // Of a context, buffer, agent, queue, stream, graph or thread.

constexpr Status kSuccess = 0;
constexpr int kLosslessPolicy = 2;
constexpr uint32_t kTracingCategory = 1;
constexpr int kPhaseEnter = 1, kPhaseExit = 2;
constexpr int kAgentVersion0 = 1;
constexpr int kAgentCpu = 1, kAgentGpu = 2;
constexpr int kStorageFile = 1, kStorageMemory = 2;
// These two kinds of external correlation request have no name to look up.
constexpr int kRequestCopy = 10, kRequestDispatch = 11;
// Of rocprofiler-register.
constexpr int kRegisterNoTools = 1;

struct Correlation {
  uint64_t internal, external;
};
// SDK 1.0 (ROCm 7.0) made this the id of everything but asynchronous work, which moved every field
// behind it. Records that hold one are templates over the two forms.
struct NestedCorrelation {
  uint64_t internal, external, ancestor;
};

struct Dimensions {
  uint32_t x, y, z;
};

struct ToolResult {
  size_t size;
  int (*initialize)(void* finalize_early, void* tool_data);
  void (*finalize)(void* tool_data);
  void* tool_data;
};

struct Agent {
  uint64_t size;
  Handle id;
  int type;
  uint32_t cpu_cores_count, simd_count, unread_counts[3], cpu_core_id_base, simd_id_base,
      max_waves_per_simd, lds_size_in_kb, gds_size_in_kb, num_gws, wave_front_size, num_xcc,
      cu_count, array_count, num_shader_banks, simd_arrays_per_engine, cu_per_simd_array,
      simd_per_cu, max_slots_scratch_cu, gfx_target_version;
  uint16_t vendor_id, device_id;
  uint32_t location_id, domain, drm_render_minor, num_sdma_engines, num_sdma_xgmi_engines,
      num_sdma_queues_per_engine, num_cp_queues, max_engine_clk_ccompute, max_engine_clk_fcompute;
  uint32_t sdma_fw_version, fw_version, capability;
  uint32_t cu_per_engine, max_waves_per_cu, family_id, workgroup_max_size, grid_max_size;
  uint64_t local_mem_size, hive_id, gpu_id;
  Dimensions workgroup_max_dim, grid_max_dim;
  const void* unread_lists[3];
  const char *name, *vendor_name, *product_name, *model_name;
  uint32_t node_id;
  int32_t logical_node_id, logical_node_type_id;
};

// Callbacks, and their payloads.

template <class Id>
struct CallbackRecord {
  Handle context_id;
  uint64_t thread_id;
  Id correlation_id;
  int kind, operation, phase;
  void* payload;
};

struct CodeObject {
  uint64_t size, code_object_id;
  Handle agent_id, hsa_agent;
  const char* uri;
  uint64_t load_base, load_size;
  int64_t load_delta;
  int storage_type;
};

struct KernelSymbol {
  uint64_t size, kernel_id, code_object_id;
  const char* kernel_name;
  uint64_t kernel_object;
  uint32_t kernarg_segment_size, kernarg_segment_alignment, group_segment_size,
      private_segment_size;
  uint32_t sgpr_count, arch_vgpr_count, accum_vgpr_count;
};

struct HostFunction {
  uint64_t size, host_function_id, kernel_id, code_object_id, host_function, modules;
  const char* device_function;
};

struct RuntimeInitialization {
  uint64_t size, version;
};

struct HipStream {
  uint64_t size;
  Handle stream_id;
  uint64_t stream_value;
};

struct HipGraph {
  uint64_t size;
  Handle graph_exec_id;
};

// The end of a HIP call's payload. The arguments before it grow with HIP.
struct HipResult {
  int hipError_t_retval;
  int unread_others[5];
};

struct MarkerCall {
  uint64_t size;
  uint64_t args[2];  // A text or a range's id, then what a text names.
  uint64_t retval;
};

// Records in buffers.

struct RecordHeader {
  uint32_t category, kind;
  const void* payload;
};

struct AnyRecord {
  uint64_t size;
  int kind, operation;
};

struct DispatchInfo {
  uint64_t size;
  Handle agent_id, queue_id;
  uint64_t kernel_id, dispatch_id;
  uint32_t private_segment_size, group_segment_size;
  Dimensions workgroup_size, grid_size;
};

// The payload of a callback, unlike its neighbours.
struct DispatchCall {
  uint64_t size;
  uint64_t start_timestamp, end_timestamp;
  DispatchInfo dispatch_info;
};

struct Dispatch {
  AnyRecord head;
  Correlation correlation_id;
  uint64_t thread_id, start_timestamp, end_timestamp;
  DispatchInfo dispatch_info;
};

struct Copy {
  AnyRecord head;
  Correlation correlation_id;
  uint64_t thread_id, start_timestamp, end_timestamp;
  Handle dst_agent_id, src_agent_id;
  uint64_t bytes;
};

template <class Id>
struct Allocation {
  AnyRecord head;
  Id correlation_id;
  uint64_t thread_id, start_timestamp, end_timestamp;
  Handle agent_id;
  uint64_t address, allocation_size;
};

// From SDK 1.0, a 64-bit allocation_size follows.
template <class Id>
struct Scratch {
  AnyRecord head;
  Id correlation_id;
  Handle agent_id, queue_id;
  uint64_t thread_id, start_timestamp, end_timestamp;
  int flags;
};

struct GraphLaunch {
  AnyRecord head;
  NestedCorrelation correlation_id;
  uint64_t thread_id, start_timestamp, end_timestamp;
  Handle agent_id, queue_id, graph_exec_id;
  uint64_t kernel_dispatch_count;
};

struct HipEvent {
  AnyRecord head;
  Correlation correlation_id;
  uint64_t thread_id, start_timestamp, end_timestamp;
  Handle agent_id, queue_id;
  uint64_t hip_event_handle;
  Handle source_queue_id;
};

// The driver's events. Each record is one of these two, then its details.

struct KfdMoment {
  AnyRecord head;
  uint64_t timestamp;
  uint32_t pid;
};
struct KfdSpan {
  AnyRecord head;
  uint64_t start_timestamp, end_timestamp;
  uint32_t pid;
};

struct KfdPageMigrate {
  KfdSpan when;
  uint64_t start_address, end_address;
  Handle src_agent, dst_agent, prefetch_agent, preferred_agent;
  int32_t error_code;
};
struct KfdPageFault {
  KfdSpan when;
  Handle agent_id;
  uint64_t address;
};
struct KfdQueue {
  KfdSpan when;
  Handle agent_id;
};
struct KfdQueueEvent {
  KfdMoment when;
  Handle agent_id;
};
struct KfdUnmap {
  KfdMoment when;
  Handle agent_id;
  uint64_t start_address, end_address;
};
struct KfdDropped {
  AnyRecord head;
  uint64_t timestamp;
  uint32_t pid, count;
};

// SDK 0.6 has one kind for them all. Which member of `args` holds depends on the operation.
struct PageMigration {
  KfdMoment when;
  union {
    struct {
      uint64_t start_addr, end_addr;
      Handle from_agent, to_agent;
    } migrate;
    struct {
      uint8_t unread_migration[36];
      int32_t error_code;
    } migrate_end;
    struct {
      uint32_t flag;
      Handle agent_id;
      uint64_t address;
    } fault;
    struct {
      Handle agent_id;
    } eviction;
    struct {
      uint32_t rescheduled;
      Handle agent_id;
    } restore;
    struct {
      uint64_t start_addr, end_addr;
      Handle agent_id;
    } unmap;
    uint32_t dropped_events_count;
  } args;
};

using BufferCallback = void (*)(Handle context, Handle buffer, RecordHeader** headers, size_t count,
                                void* data, uint64_t drop_count);
template <class Id>
using TracingCallback = void (*)(CallbackRecord<Id> record, uint64_t* call_data, void* data);
using ArgumentCallback = int (*)(int kind, int operation, uint32_t position, const void* address,
                                 int32_t indirections, const char* type, const char* name,
                                 const char* value, int32_t dereferences, void* data);
template <class Id>
using IterateArguments = Status (*)(CallbackRecord<Id> record, ArgumentCallback callback,
                                    int32_t most_dereferences, void* data);
using RequestCallback = int (*)(uint64_t thread, Handle context, int kind, int operation,
                                uint64_t internal_id, uint64_t* external_id, void* data);
using AgentsCallback = Status (*)(int version, const void** agents, size_t count, void* data);

// The two functions that we define and AMD's libraries call.
using Configure = ToolResult*(uint32_t version, const char* version_text, uint32_t priority,
                              void* client_id);
using RegisterAttach = int(const char* variables, const char* tool_path);
using RegisterLibrary = int(const char* name, void* import_function, uint32_t version,
                            void** tables, uint64_t table_count, void* id);

// Each is `rocprofiler_` and its name. `void*` stands for a callback whose form depends on the Id.
#define WAVETAP_SDK_FUNCTIONS(X)                                                               \
  X(Status, get_version, uint32_t*, uint32_t*, uint32_t*)                                      \
  X(const char*, get_status_string, Status)                                                    \
  X(Status, is_initialized, int*)                                                              \
  X(Status, create_context, Handle*)                                                           \
  X(Status, start_context, Handle)                                                             \
  X(Status, stop_context, Handle)                                                              \
  X(Status, create_buffer, Handle, size_t, size_t, int, BufferCallback, void*, Handle*)        \
  X(Status, flush_buffer, Handle)                                                              \
  X(Status, create_callback_thread, Handle*)                                                   \
  X(Status, assign_callback_thread, Handle, Handle)                                            \
  X(Status, configure_buffer_tracing_service, Handle, int, const int*, size_t, Handle)         \
  X(Status, configure_callback_tracing_service, Handle, int, const int*, size_t, void*, void*) \
  X(Status, configure_external_correlation_id_request_service, Handle, const int*, size_t,     \
    RequestCallback, void*)                                                                    \
  X(Status, query_buffer_tracing_kind_name, int, const char**, uint64_t*)                      \
  X(Status, query_buffer_tracing_kind_operation_name, int, int, const char**, uint64_t*)       \
  X(Status, query_callback_tracing_kind_name, int, const char**, uint64_t*)                    \
  X(Status, query_callback_tracing_kind_operation_name, int, int, const char**, uint64_t*)     \
  X(Status, iterate_buffer_tracing_kinds, int (*)(int, void*), void*)                          \
  X(Status, iterate_buffer_tracing_kind_operations, int, int (*)(int, int, void*), void*)      \
  X(Status, iterate_callback_tracing_kinds, int (*)(int, void*), void*)                        \
  X(Status, iterate_callback_tracing_kind_operations, int, int (*)(int, int, void*), void*)    \
  X(Status, query_available_agents, int, AgentsCallback, size_t, void*)

struct Functions {
#define X(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  WAVETAP_SDK_FUNCTIONS(X)
#undef X
  void* iterate_callback_tracing_kind_operation_args = nullptr;  // An IterateArguments.
};

}  // namespace wavetap::rocm::abi
