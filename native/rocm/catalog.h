// What records refer to: agents, code objects, kernel symbols, host functions and runtimes.
#pragma once

#include <string>
#include <vector>

#include "rocm/abi.h"

namespace wavetap::rocm {

struct Symbol {
  std::string name;
  uint32_t registers, scalar_registers, accum_registers;
};

struct Gpu {
  abi::Handle agent;
  uint32_t index;  // Among the GPUs, as in :device=N.
  std::string architecture;
};

void store_devices();
std::vector<Gpu> gpus();
void start_catalog(abi::Handle context);

// An agent's node id, or format::kNoDevice.
int32_t device_of(abi::Handle agent);
bool is_gpu(abi::Handle agent);
uint32_t gpu_index_of(abi::Handle agent);

// Null for an id that was never registered.
const Symbol* symbol_of(uint64_t kernel_id);

}  // namespace wavetap::rocm
