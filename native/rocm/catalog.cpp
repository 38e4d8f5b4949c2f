#include "rocm/catalog.h"

#include "core/registry.h"
#include "core/thread_log.h"
#include "rocm/backend.h"
#include "rocm/counters.h"
#include "rocm/sdk.h"

namespace wavetap::rocm {
namespace {

struct Device {
  int32_t node;
  bool is_gpu;
  uint32_t type_index;
};

Registry<abi::Handle, Device> devices;
Registry<uint64_t, Symbol> symbols;

const char* or_empty(const char* text) { return text ? text : ""; }

// The other columns of rocprofv3's agent_info.csv.
void store_agent_details(ThreadLog& log, Owner owner, const abi::Agent& agent) {
#define FACT(name)    \
  {                   \
    #name, agent.name \
  }
  const std::pair<const char*, uint64_t> facts[] = {
      FACT(cpu_cores_count),
      FACT(simd_count),
      FACT(cpu_core_id_base),
      FACT(simd_id_base),
      FACT(max_waves_per_simd),
      FACT(lds_size_in_kb),
      FACT(gds_size_in_kb),
      FACT(num_gws),
      FACT(wave_front_size),
      FACT(num_xcc),
      FACT(array_count),
      FACT(num_shader_banks),
      FACT(simd_arrays_per_engine),
      FACT(cu_per_simd_array),
      FACT(simd_per_cu),
      FACT(max_slots_scratch_cu),
      FACT(gfx_target_version),
      FACT(vendor_id),
      FACT(device_id),
      FACT(location_id),
      FACT(domain),
      FACT(drm_render_minor),
      FACT(num_sdma_engines),
      FACT(num_sdma_xgmi_engines),
      FACT(num_sdma_queues_per_engine),
      FACT(num_cp_queues),
      FACT(max_engine_clk_ccompute),
      FACT(max_engine_clk_fcompute),
      FACT(sdma_fw_version),
      FACT(fw_version),
      FACT(capability),
      FACT(cu_per_engine),
      FACT(max_waves_per_cu),
      FACT(family_id),
      FACT(workgroup_max_size),
      FACT(grid_max_size),
      FACT(local_mem_size),
      FACT(hive_id),
      FACT(gpu_id),
      {"workgroup_max_dim_x", agent.workgroup_max_dim.x},
      {"workgroup_max_dim_y", agent.workgroup_max_dim.y},
      {"workgroup_max_dim_z", agent.workgroup_max_dim.z},
      {"grid_max_dim_x", agent.grid_max_dim.x},
      {"grid_max_dim_y", agent.grid_max_dim.y},
      {"grid_max_dim_z", agent.grid_max_dim.z}};
#undef FACT
  for (auto [name, value] : facts) log.add_property(owner, name, format::kValueUnsigned, value);
  log.add_text(owner, "model_name", or_empty(agent.model_name));
}

void store_agent(ThreadLog& log, const abi::Agent& agent) {
  bool gpu = agent.type == abi::kAgentGpu;
  devices.set(agent.id, {int32_t(agent.node_id), gpu, uint32_t(agent.logical_node_type_id)});
  Owner owner{"device", agent.node_id};
  log.add_text(owner, "type", gpu ? "GPU" : agent.type == abi::kAgentCpu ? "CPU" : "other");
  log.add_integer(owner, "logical_index", agent.logical_node_id);
  log.add_integer(owner, "type_index", agent.logical_node_type_id);
  log.add_text(owner, "name",
               or_empty(*or_empty(agent.product_name) ? agent.product_name : agent.name));
  log.add_text(owner, "vendor", or_empty(agent.vendor_name));
  log.add_integer(owner, "compute_units", agent.cu_count);
  if (gpu) log.add_text(owner, "architecture", or_empty(agent.name));
  if (agent.local_mem_size > 0) log.add_integer(owner, "memory_bytes", agent.local_mem_size);
  store_agent_details(log, owner, agent);
}

abi::Status store_agents(int, const void** agents, size_t count, void*) {
  Writer log;
  for (size_t index = 0; log && index < count; ++index) {
    const auto& agent = *static_cast<const abi::Agent*>(agents[index]);
    if (Call::is_long_enough(agent.size, sizeof agent)) store_agent(*log, agent);
  }
  return abi::kSuccess;
}

void store(ThreadLog& log, const abi::CodeObject& object) {
  Owner owner{"code_object", object.code_object_id};
  log.add_integer(owner, "device", device_of(object.agent_id));
  log.add_text(owner, "uri", or_empty(object.uri));
  log.add_property(owner, "load_base", format::kValueAddress, object.load_base);
  log.add_integer(owner, "load_size", object.load_size);
  if (object.storage_type == abi::kStorageFile) log.add_text(owner, "storage", "file");
  if (object.storage_type == abi::kStorageMemory) log.add_text(owner, "storage", "memory");
}

void store(ThreadLog& log, const abi::KernelSymbol& symbol) {
  symbols.set(symbol.kernel_id, {or_empty(symbol.kernel_name), symbol.arch_vgpr_count,
                                 symbol.sgpr_count, symbol.accum_vgpr_count});
  Owner owner{"kernel_symbol", symbol.kernel_id};
  log.add_text(owner, "mangled_name", or_empty(symbol.kernel_name));
  log.add_integer(owner, "code_object", symbol.code_object_id);
  log.add_integer(owner, "registers", symbol.arch_vgpr_count);
  log.add_integer(owner, "scalar_registers", symbol.sgpr_count);
  log.add_integer(owner, "accum_registers", symbol.accum_vgpr_count);
  log.add_integer(owner, "shared_bytes", symbol.group_segment_size);
  log.add_integer(owner, "local_bytes", symbol.private_segment_size);
  log.add_integer(owner, "argument_bytes", symbol.kernarg_segment_size);
}

void store(ThreadLog& log, const abi::HostFunction& function) {
  Owner owner{"host_function", function.host_function_id};
  log.add_text(owner, "mangled_name", or_empty(function.device_function));
  log.add_integer(owner, "kernel_id", function.kernel_id);
  log.add_integer(owner, "code_object", function.code_object_id);
  log.add_property(owner, "address", format::kValueAddress, function.host_function);
}

struct CodeListener {
  int load, kernel_symbol, host_function;

  template <class Payload>
  static void store_payload(const Call& call) {
    const auto* payload = call.payload_as<Payload>();
    if (Writer log; log && payload) store(*log, *payload);
  }

  void on(const Call& call) const {
    if (call.phase != abi::kPhaseEnter) return;  // Symbols stay: buffered dispatches need them.
    start_backend_if_forked();
    counters::note_gpu_use();
    if (call.operation == load) store_payload<abi::CodeObject>(call);
    if (call.operation == kernel_symbol) store_payload<abi::KernelSymbol>(call);
    if (call.operation == host_function) store_payload<abi::HostFunction>(call);
  }
};

struct RuntimeListener {
  Kind kind;

  void on(const Call& call) const {
    const auto* runtime = call.payload_as<abi::RuntimeInitialization>();
    Writer log;
    if (!log || !runtime) return;
    std::string_view name = kind.operation_name(call.operation);
    uint64_t version = runtime->version;
    log->add_text({"runtime", 0}, name.substr(name.rfind('_') + 1),
                  std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) +
                      "." + std::to_string(version % 100));
  }
};

}  // namespace

void store_devices() {
  sdk->check("agents", sdk->query_available_agents(abi::kAgentVersion0, store_agents,
                                                   sizeof(abi::Agent), nullptr));
}

std::vector<Gpu> gpus() {
  std::vector<Gpu> found;
  auto collect = [](int, const void** agents, size_t count, void* into) {
    for (size_t index = 0; index < count; ++index) {
      const auto& agent = *static_cast<const abi::Agent*>(agents[index]);
      if (agent.size < sizeof agent || agent.type != abi::kAgentGpu) continue;
      static_cast<std::vector<Gpu>*>(into)->push_back(
          {agent.id, uint32_t(agent.logical_node_type_id), or_empty(agent.name)});
    }
    return abi::kSuccess;
  };
  sdk->query_available_agents(abi::kAgentVersion0, collect, sizeof(abi::Agent), &found);
  return found;
}

void start_catalog(abi::Handle context) {
  if (auto kind = sdk->find(Service::kCallback, "CODE_OBJECT")) {
    subscribe(
        context, *kind, "kernel names",
        new CodeListener{kind->operation("_LOAD"), kind->operation("DEVICE_KERNEL_SYMBOL_REGISTER"),
                         kind->operation("HOST_KERNEL_SYMBOL_REGISTER")});
  } else {
    sdk->report_missing("kernel names");
  }
  if (auto kind = sdk->find(Service::kCallback, "RUNTIME_INITIALIZATION")) {
    subscribe(context, *kind, "runtime versions", new RuntimeListener{*kind});
  }
}

int32_t device_of(abi::Handle agent) {
  const Device* device = devices.find(agent);
  return device ? device->node : format::kNoDevice;
}

bool is_gpu(abi::Handle agent) {
  const Device* device = devices.find(agent);
  return device && device->is_gpu;
}

uint32_t gpu_index_of(abi::Handle agent) {
  const Device* device = devices.find(agent);
  return device ? device->type_index : UINT32_MAX;
}

const Symbol* symbol_of(uint64_t kernel_id) { return symbols.find(kernel_id); }

}  // namespace wavetap::rocm
