// The counters that rocprofiler-sdk knows, by name.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "rocm/counter_abi.h"
#include "rocm/counter_definitions.h"

namespace wavetap::rocm {

// Null if this SDK lacks one of them.
const abi::CounterFunctions* counter_api();

// Those of one GPU. Make it only once require_definitions() has said yes.
class GpuCounters {
 public:
  explicit GpuCounters(abi::Handle agent);

  // Says so, if two of these counters or of their terms are names of one hardware event. The SDK
  // accepts those together, and then aborts the program at its first kernel.
  std::string twins(const std::vector<std::string>& names) const;
  // If it is not added, tells the user that it is not among `what`.
  bool add_unless_twin(std::vector<std::string>& names, const std::string& name,
                       const std::string& what) const;
  // Formulas differ between SDKs, and some were wrong.
  void store_formulas(const std::vector<std::string>& names) const;

  const abi::Handle agent;
  std::map<std::string, abi::Handle> ids;  // Empty if the SDK has none for this GPU.

 private:
  // The counters and all that they are made of, each with its formula if it has one.
  std::map<std::string, std::string> terms(std::vector<std::string> names) const;

  HardwareEvents events_;
};

struct CounterInstance {
  std::string name;
  std::string place;  // Such as DIMENSION_XCC=0,DIMENSION_INSTANCE=3.
};

// What the id in a counter's record stands for. For one thread at a time.
class CounterInstances {
 public:
  // The name is empty if the SDK does not know the id.
  const CounterInstance& of(uint64_t record_id);

 private:
  std::unordered_map<uint64_t, CounterInstance> known_;
};

}  // namespace wavetap::rocm
