#include "rocm/counter_groups.h"

#include <set>

#include "core/hardware_request.h"
#include "core/thread_log.h"
#include "rocm/counter_catalog.h"
#include "rocm/sdk.h"

namespace wavetap::rocm {
namespace {

std::string refusal(abi::Status status, bool is_alone) {
  if (status == abi::kExceedsHardware) {
    return is_alone ? "it needs more hardware counters than one pass has"
                    : "it does not fit in one pass with the counters before it";
  }
  const char* cause = sdk->get_status_string(status);
  return "rocprofiler-sdk answered: " + (cause ? cause : std::to_string(status));
}

// Returns why one pass cannot measure them, and otherwise sets `config`.
std::string configure(const GpuCounters& counters, const CounterGroup& names, abi::Handle& config) {
  if (std::string twins = counters.twins(names); !twins.empty()) return twins;
  std::vector<abi::Handle> ids;
  for (const std::string& name : names) ids.push_back(counters.ids.at(name));
  abi::Handle made = 0;  // Any other value is a configuration to extend.
  abi::Status status =
      counter_api()->create_counter_config(counters.agent, ids.data(), ids.size(), &made);
  if (status != abi::kSuccess) return refusal(status, names.size() == 1);
  config = made;
  return "";
}

PreparedGroup prepare(const GpuCounters& counters, const CounterGroup& names) {
  PreparedGroup group;
  CounterGroup known;
  for (const std::string& name : names) {
    if (counters.ids.count(name)) {
      known.push_back(name);
    } else {
      group.unavailable.emplace_back(name, counters.ids.empty()
                                               ? "rocprofiler-sdk has no counters for this GPU"
                                               : "this GPU has no such counter");
    }
  }
  if (known.empty() || configure(counters, known, group.config).empty()) {
    group.measured = known;
    return group;
  }
  // The launcher splits counters into passes only if it sees this GPU. Keep as many as fit.
  for (const std::string& name : known) {
    group.measured.push_back(name);
    if (std::string reason = configure(counters, group.measured, group.config); !reason.empty()) {
      group.measured.pop_back();
      group.unavailable.emplace_back(name, reason);
    }
  }
  return group;
}

void report(const std::vector<PreparedGroup>& groups, uint32_t gpu) {
  std::map<std::string, std::string> names_by_reason;
  for (const PreparedGroup& group : groups) {
    for (const auto& [name, reason] : group.unavailable) names_by_reason[reason] += " " + name;
  }
  for (const auto& [reason, names] : names_by_reason) {
    notice("unavailable on GPU " + std::to_string(gpu) + ":" + names + " (" + reason +
           "). See wavetap avail pmc-check.");
  }
}

}  // namespace

std::vector<PreparedGroup> prepare_groups(const Settings& asked, abi::Handle agent, uint32_t gpu,
                                          bool for_one_dispatch) {
  const GpuCounters counters(agent);
  std::vector<PreparedGroup> groups;
  std::set<std::string> seen;
  for (const CounterGroup& group : counter_groups(asked, gpu)) {
    CounterGroup names;
    for (const std::string& name : group) {
      if (seen.insert(name).second || !for_one_dispatch) names.push_back(name);
    }
    groups.push_back(prepare(counters, names));
    counters.store_formulas(groups.back().measured);
  }
  report(groups, gpu);
  return groups;
}

}  // namespace wavetap::rocm
