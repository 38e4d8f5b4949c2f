// Succeeds if rocm/hsa_abi.h agrees with AMD's header.
#include <hsa/hsa_api_trace.h>

#include <cstddef>

#include "rocm/hsa_abi.h"

namespace ours = wavetap::rocm::abi;

int main() {
  return offsetof(ours::HsaTables, amd_ext_) != offsetof(HsaApiTable, amd_ext_) ||
         offsetof(ours::AmdFunctions, hsa_amd_memory_pool_free_fn) !=
             offsetof(AmdExtTable, hsa_amd_memory_pool_free_fn);
}
