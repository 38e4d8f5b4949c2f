#include "rocm/counter_catalog.h"

#include <algorithm>
#include <cctype>

#include "core/library.h"
#include "core/text.h"
#include "core/thread_log.h"
#include "rocm/catalog.h"
#include "rocm/sdk.h"

namespace wavetap::rocm {
namespace {

const abi::CounterFunctions* bind() {
  abi::CounterFunctions bound;
  bool complete = true;
#define X(Result, name, ...) load_symbol(sdk->library, "rocprofiler_" #name, bound.name);
  WAVETAP_COUNTER_FUNCTIONS(X)
#undef X
  if (!bound.create_counter_config) {
    load_symbol(sdk->library, "rocprofiler_create_profile_config", bound.create_counter_config);
  }
#define X(Result, name, ...) complete &= bound.name != nullptr;
  WAVETAP_COUNTER_FUNCTIONS(X)
#undef X
  return complete ? new abi::CounterFunctions(bound) : nullptr;
}

abi::CounterInfo info_of(abi::Handle counter) {
  abi::CounterInfo info{};
  counter_api()->query_counter_info(counter, abi::kCounterInfoVersion0, &info);
  return info;
}

std::string name_of(abi::Handle counter) {
  const char* name = info_of(counter).name;
  return name ? name : "";
}

CounterInstance describe(uint64_t record_id) {
  const abi::CounterFunctions* api = counter_api();
  abi::Handle counter = 0;
  if (!api || api->query_record_counter_id(record_id, &counter) != abi::kSuccess) return {};
  std::vector<abi::CounterDimension> dimensions;
  auto collect = [](abi::Handle, const abi::CounterDimension* found, size_t count, void* into) {
    static_cast<decltype(dimensions)*>(into)->assign(found, found + count);
    return abi::kSuccess;
  };
  api->iterate_counter_dimensions(counter, collect, &dimensions);
  std::string place;
  for (const abi::CounterDimension& dimension : dimensions) {
    size_t position = 0;
    if (dimension.name &&
        api->query_record_dimension_position(record_id, dimension.id, &position) == abi::kSuccess) {
      place += (place.empty() ? "" : ",") + (dimension.name + ("=" + std::to_string(position)));
    }
  }
  return {name_of(counter), place};
}

}  // namespace

const abi::CounterFunctions* counter_api() {
  static const abi::CounterFunctions* functions = bind();
  return functions;
}

GpuCounters::GpuCounters(abi::Handle gpu_agent) : agent(gpu_agent) {
  auto collect = [](abi::Handle, abi::Handle* counters, size_t count, void* into) {
    for (size_t index = 0; index < count; ++index) {
      static_cast<decltype(ids)*>(into)->emplace(name_of(counters[index]), counters[index]);
    }
    return abi::kSuccess;
  };
  if (counter_api()) counter_api()->iterate_agent_supported_counters(agent, collect, &ids);
  for (const Gpu& gpu : gpus()) {
    if (gpu.agent == agent) events_ = hardware_events(gpu.architecture);
  }
}

std::map<std::string, std::string> GpuCounters::terms(std::vector<std::string> names) const {
  std::map<std::string, std::string> found;
  while (!names.empty()) {
    auto known = ids.find(names.back());
    names.pop_back();
    if (known == ids.end() || found.count(known->first)) continue;
    const char* expression = info_of(known->second).expression;
    std::string words = found[known->first] = expression ? expression : "";
    auto is_between_names = [](unsigned char c) { return !isalnum(c) && c != '_'; };
    std::replace_if(words.begin(), words.end(), is_between_names, ' ');
    for (std::string& word : split(words, ' ')) names.push_back(std::move(word));
  }
  return found;
}

std::string GpuCounters::twins(const std::vector<std::string>& names) const {
  std::map<HardwareEvents::mapped_type, std::string> readers;
  for (const auto& [name, formula] : terms(names)) {
    auto event = events_.find(name);
    if (event == events_.end()) continue;
    if (auto [other, is_new] = readers.emplace(event->second, name); !is_new) {
      return other->second + " and " + name + " are one hardware event, and cannot share a pass";
    }
  }
  return "";
}

bool GpuCounters::add_unless_twin(std::vector<std::string>& names, const std::string& name,
                                  const std::string& what) const {
  names.push_back(name);
  std::string reason = twins(names);
  if (reason.empty()) return true;
  names.pop_back();
  notice("not recorded: " + name + " among the " + what + ". " + reason + ".");
  return false;
}

void GpuCounters::store_formulas(const std::vector<std::string>& names) const {
  for (const auto& [name, formula] : terms(names)) {
    if (Writer log; log && !formula.empty()) {
      log->add_text({"counter_formula", uint64_t(device_of(agent))}, name, formula);
    }
  }
}

const CounterInstance& CounterInstances::of(uint64_t record_id) {
  auto found = known_.find(record_id);
  if (found == known_.end()) found = known_.emplace(record_id, describe(record_id)).first;
  return found->second;
}

}  // namespace wavetap::rocm
