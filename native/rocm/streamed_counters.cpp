// AMD's streaming performance monitor (SPM), which samples counters while one kernel runs.
#include <algorithm>
#include <map>
#include <mutex>

#include "core/hardware_request.h"
#include "core/thread_log.h"
#include "rocm/catalog.h"
#include "rocm/counter_catalog.h"
#include "rocm/sampling.h"
#include "rocm/sdk.h"

namespace wavetap::rocm::sampling {
namespace {

constexpr uint64_t kDefaultInterval = 8192;

std::vector<abi::Handle> streamable(abi::Handle agent, const CounterGroup& names,
                                    const std::string& what) {
  std::vector<abi::Handle> offered, chosen;
  auto collect = [](abi::Handle, abi::Handle* ids, size_t count, void* into) {
    static_cast<std::vector<abi::Handle>*>(into)->assign(ids, ids + count);
    return abi::kSuccess;
  };
  if (!sdk->check(what, api.spm_iterate_agent_supported_counters(agent, collect, &offered))) {
    return {};
  }
  const GpuCounters counters(agent);
  CounterGroup taken;
  for (const std::string& name : names) {
    auto found = counters.ids.find(name);
    bool is_offered =
        found != counters.ids.end() && std::count(offered.begin(), offered.end(), found->second);
    if (!is_offered) {
      notice("not recorded: " + name + " among the " + what + ", which cannot stream it.");
    } else if (counters.add_unless_twin(taken, name, what)) {
      chosen.push_back(found->second);
    }
  }
  return chosen;
}

bool offers_interval(abi::Handle agent, uint64_t interval, const std::string& what) {
  abi::SpmOffer offer{};
  auto find = [](const abi::SpmOffer** offers, size_t count, void* into) {
    for (size_t index = 0; index < count; ++index) {
      const abi::SpmOffer& one = *offers[index];
      if (one.size >= sizeof one && one.type == abi::kIntervalInShaderCycles) {
        *static_cast<abi::SpmOffer*>(into) = one;
      }
    }
    return abi::kSuccess;
  };
  if (!sdk->check(what, api.spm_query_agent_configurations(agent, find, &offer))) return false;
  if (offer.min_interval <= interval && interval <= offer.max_interval) return true;
  notice("not recorded: " + what + ", which takes a --spm-sample-interval from " +
         std::to_string(offer.min_interval) + " to " + std::to_string(offer.max_interval) + ".");
  return false;
}

class StreamedCounters final : public Feature {
 public:
  StreamedCounters(const Request& asked, const std::string& what) : asked_(asked), what_(what) {}

  bool configure() {
    return sdk->check(what_, sdk->create_context(&context_)) &&
           sdk->check(what_, api.spm_configure_callback_dispatch_service(context_, on_dispatch,
                                                                         this, on_records, this));
  }

  void begin() override { chooser_ = new DispatchChooser(settings()); }
  // While the context runs, so does only one kernel at a time. Stopping it waits for those in
  // flight.
  void set_tracing(bool on) override {
    if (is_on_.exchange(on) == on) return;
    abi::Status status = (on ? sdk->start_context : sdk->stop_context)(context_);
    if (on) sdk->check(what_, status);
  }

 private:
  // 0 if this GPU has nothing to stream. Made at its first kernel, when the runtime is up.
  abi::Handle config_for(abi::Handle agent) {
    std::lock_guard lock(configs_mutex_);
    auto [entry, is_new] = configs_.try_emplace(agent, 0);
    if (!is_new) return entry->second;
    uint32_t gpu = gpu_index_of(agent);
    std::string what = what_ + " on GPU " + std::to_string(gpu);
    CounterGroup names = counters_for(asked_.text(), gpu);
    uint64_t interval = asked_.number("INTERVAL") ? asked_.number("INTERVAL") : kDefaultInterval;
    if (names.empty() || !offers_interval(agent, interval, what)) return 0;
    std::vector<abi::Handle> ids = streamable(agent, names, what);
    abi::SpmParameter period{sizeof period, abi::kIntervalInShaderCycles, interval};
    abi::SpmParameter* parameters[] = {&period};
    abi::Handle config = 0;
    if (!ids.empty() &&
        sdk->check(what, api.spm_create_counter_config(agent, ids.data(), ids.size(), parameters, 1,
                                                       &config))) {
      entry->second = config;
    }
    return entry->second;
  }

  static void on_dispatch(const abi::SpmDispatch* dispatch, abi::Handle* config, uint64_t*,
                          void* data) {
    auto& self = *static_cast<StreamedCounters*>(data);
    if (!self.is_on_ || !Call::is_long_enough(dispatch->size, sizeof *dispatch)) return;
    const abi::DispatchInfo& info = dispatch->dispatch_info;
    const Symbol* symbol = symbol_of(info.kernel_id);
    if (self.chooser_.load()->choose(symbol ? symbol->name : "", gpu_index_of(info.agent_id))) {
      *config = self.config_for(info.agent_id);
    }
  }

  static void on_records(const abi::SpmDispatch*, const abi::SpmRecord** records, size_t count,
                         int flags, uint64_t, void* data) {
    auto& self = *static_cast<StreamedCounters*>(data);
    if (flags & abi::kSpmDataLoss) capture_file::count_loss(format::Loss::kCounterSampleDropped);
    std::lock_guard lock(self.instances_mutex_);  // Each chiplet has a thread.
    for (size_t index = 0; index < count; ++index) {
      const abi::SpmRecord& record = *records[index];
      if (!Call::is_long_enough(record.size, sizeof record)) continue;
      const CounterInstance& counter = self.instances_.of(record.id);
      if (counter.name.empty()) {
        capture_file::count_loss(format::Loss::kUnknownRecord);
      } else if (Writer log; log) {
        log->append(format::KernelSample{
            record.timestamp, record.dispatch_id, record.value, log->intern(counter.name),
            counter.place.empty() ? 0 : log->intern(counter.place), device_of(record.agent_id), 0});
      }
    }
  }

  const Request asked_;
  const std::string what_;
  abi::Handle context_ = 0;
  std::atomic<bool> is_on_{false};
  std::atomic<DispatchChooser*> chooser_{nullptr};  // Each recording has its own.
  std::mutex configs_mutex_, instances_mutex_;
  std::map<abi::Handle, abi::Handle> configs_;
  CounterInstances instances_;
};

}  // namespace

Feature* start_streamed_counters(const Request& asked, const std::string& what) {
  if (!counter_api() || !api.spm_query_agent_configurations || !api.spm_create_counter_config ||
      !api.spm_iterate_agent_supported_counters || !api.spm_configure_callback_dispatch_service) {
    return sdk->report_missing(what), nullptr;
  }
  if (!require_definitions(what)) return nullptr;
  auto* counters = new StreamedCounters(asked, what);
  return counters->configure() ? counters : nullptr;
}

}  // namespace wavetap::rocm::sampling
