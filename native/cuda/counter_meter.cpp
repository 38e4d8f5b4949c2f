#include "cuda/counter_meter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/system.h"
#include "core/thread_names.h"
#include "cuda/dispatches.h"
#include "cuda/stack_sizes.h"

namespace wavetap::cuda {
namespace {

// Of one run of the kernel. Any clock outside CUPTI would count the replays too.
constexpr char kDuration[] = "gpu__time_duration.sum";
constexpr char kUnknown[] = "this GPU has no such counter";
// Another process may hold the counters for a while. After this many, they are not coming.
constexpr int kMostFailures = 100;

void store_value(ThreadLog& log, const Launch& launch, std::string_view name, double value,
                 std::string_view unavailable) {
  format::CounterValue record{};
  record.dispatch_id = launch.dispatch_id;
  record.correlation_id = launch.correlation_id;
  record.name = log.intern(name);
  if (unavailable.empty()) {
    record.value = value;
  } else {
    record.unavailable = log.intern(unavailable);
  }
  log.append(record);
}

}  // namespace

CounterMeter::CounterMeter(const Profiler& profiler, const Settings& asked, uint32_t gpu)
    : profiler_(profiler), groups_(counter_groups(asked, gpu)) {
  if (!asked.variable("WAVETAP_COUNTER_REPLAY").empty() || groups_.empty()) {
    std::string all(asked.variable("WAVETAP_COUNTERS"));  // CUPTI plans the replays itself.
    std::replace(all.begin(), all.end(), ';', ' ');
    groups_ = {counters_for(all, gpu)};
  }
}

MetricSet* CounterMeter::metrics_for(Attempt& attempt, const Launch& launch, size_t group) {
  std::unique_ptr<MetricSet>& known = sets_[group % groups_.size()];
  if (known) return known.get();
  if (!chip_) {
    Chip chip = find_chip(profiler_, attempt, CUPTI_PROFILER_TYPE_RANGE_PROFILER, launch.gpu,
                          launch.context);
    if (!attempt) return nullptr;
    chip_ = chip;
  }
  CounterGroup names = asked_for(group);
  names.push_back(kDuration);
  auto made = std::make_unique<MetricSet>(profiler_, attempt, *chip_, names);
  if (attempt) known = std::move(made);
  return known.get();
}

std::string CounterMeter::refusal(const Attempt& failed) {
  failures_in_a_row_ = failed.lacks_permission() ? kMostFailures : failures_in_a_row_ + 1;
  profiler_.after_use();
  notice_once("counters are unavailable: " + profiler_.explain(failed));
  return last_reason_ = profiler_.reason(failed);
}

std::string CounterMeter::begin(const Launch& launch, size_t group) {
  if (failures_in_a_row_ >= kMostFailures) return last_reason_;
  Attempt attempt;
  metrics_ = metrics_for(attempt, launch, group);
  if (!metrics_) return refusal(attempt);
  if (metrics_->names.empty()) return kUnknown;
  if (!session_ || session_->context != launch.context || &session_->metrics != metrics_) {
    session_.emplace(profiler_, attempt, launch.context, *metrics_);
  }
  session_->start(attempt);
  if (!attempt) return session_.reset(), refusal(attempt);

  failures_in_a_row_ = 0;
  dispatches::note_row(launch.correlation_id);
  start_ns_ = system_time_ns();
  row_ = 0;
  store_kernel(launch, std::nullopt);  // In case it never ends.
  return "";
}

void CounterMeter::end(const Launch& launch, bool has_run) {
  Attempt attempt;
  std::vector<double> values = session_->finish(attempt);
  size_t seen = session_->kernels_seen;
  if (values.empty()) session_.reset();  // Who knows what state it is in.
  profiler_.after_use();
  if (!has_run) {
    if (Writer log; log) log->retract(row_);
    return;
  }
  std::string reason = attempt
                           ? "CUPTI measured " + std::to_string(seen) + " kernels in this launch"
                           : refusal(attempt);
  if (values.empty()) {
    notice_once("some kernels have neither counters nor an end: " + reason + ".");
  } else {
    reason = "CUPTI gave no number";
  }
  values.resize(metrics_->metrics.size(), NAN);

  std::optional<double> duration_ns;
  if (Writer log; log) {
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string& name = metrics_->metrics[i].name;
      store_value(*log, launch, name, values[i], std::isfinite(values[i]) ? "" : reason);
      if (name == kDuration && std::isfinite(values[i]) && values[i] >= 0) duration_ns = values[i];
    }
    for (const std::string& name : metrics_->unknown) store_value(*log, launch, name, 0, kUnknown);
  }
  if (duration_ns) store_kernel(launch, duration_ns);
}

void CounterMeter::leave_out(const Launch& launch, size_t group, const std::string& reason) {
  if (Writer log; log) {
    for (const std::string& name : asked_for(group)) store_value(*log, launch, name, 0, reason);
  }
}

void CounterMeter::release(CUcontext context) {
  if (!session_ || (context && context != session_->context)) return;
  session_.reset();
  profiler_.after_use();
}

// CUPTI does not trace a kernel that it measures. This one starts at its launch, and lasts as long
// as one of its runs.
void CounterMeter::store_kernel(const Launch& launch, std::optional<double> duration_ns) {
  auto record = blank_device_work<format::Kernel>();
  record.start_ns = record.launch_ns = start_ns_;
  record.correlation_id = launch.correlation_id;
  record.dispatch_id = launch.dispatch_id;
  record.kernel_id = format::kNoId;
  record.device = launch.gpu;
  record.tid = thread_id();
  record.grid_x = launch.grid[0];
  record.grid_y = launch.grid[1];
  record.grid_z = launch.grid[2];
  record.block_x = launch.block[0];
  record.block_y = launch.block[1];
  record.block_z = launch.block[2];
  record.shared_bytes = launch.dynamic_shared_bytes;
  record.local_bytes = stack_size(launch.name);
  record.stream = profiler_.stream_id(launch.context, launch.stream);
  if (duration_ns) {
    record.end_ns = start_ns_ + std::llround(*duration_ns);
    // Not before the launch, which may be what loads the kernel.
    auto attribute = [&](CUfunction_attribute which) {
      return profiler_.function_attribute(launch.function, launch.gpu, which);
    };
    record.shared_bytes += attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    record.registers = attribute(CU_FUNC_ATTRIBUTE_NUM_REGS);
  } else {
    record.flags = format::kFlagUnfinished;
  }
  if (Writer log; log) {
    note_thread(*log, record.tid);
    record.name = log->intern(launch.name);
    EventId row = log->append(record);
    if (duration_ns) log->add_integer(row, "counter_passes", metrics_->passes);
    log->retract(std::exchange(row_, row));
  }
}

}  // namespace wavetap::cuda
