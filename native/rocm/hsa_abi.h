// The start of the tables through which HSA's calls go. AMD only ever appends to them.
#pragma once

#include <cstdint>

namespace wavetap::rocm::abi {

using FreeInPool = int(void* address);

struct AmdFunctions {
  uint32_t unread_version[4];
  void* unread_functions[14];
  FreeInPool* hsa_amd_memory_pool_free_fn;
};

struct HsaTables {
  uint32_t unread_version[4];
  void* unread_core;
  AmdFunctions* amd_ext_;
};

}  // namespace wavetap::rocm::abi
