// Counters for each dispatch on one GPU.
#pragma once

#include <map>
#include <memory>

#include "core/thread_log.h"
#include "cuda/launch.h"
#include "cuda/range_session.h"

namespace wavetap::cuda {

class CounterMeter : public Meter {
 public:
  CounterMeter(const Profiler& profiler, const Settings& asked, uint32_t gpu);

  bool wants(size_t group) const override { return !asked_for(group).empty(); }
  std::string begin(const Launch& launch, size_t group) override;
  void end(const Launch& launch, bool has_run) override;
  void leave_out(const Launch& launch, size_t group, const std::string& reason) override;
  void release(CUcontext context) override;
  CUcontext kept_context() const override { return session_ ? session_->context : nullptr; }

 private:
  const CounterGroup& asked_for(size_t group) const { return groups_[group % groups_.size()]; }
  MetricSet* metrics_for(Attempt& attempt, const Launch& launch, size_t group);
  std::string refusal(const Attempt& failed);
  void store_kernel(const Launch& launch, std::optional<double> duration_ns);

  const Profiler& profiler_;
  std::vector<CounterGroup> groups_;
  std::optional<Chip> chip_;
  std::map<size_t, std::unique_ptr<MetricSet>> sets_;
  int failures_in_a_row_ = 0;
  std::string last_reason_;
  std::optional<RangeSession> session_;

  // Of the launch that is being measured.
  MetricSet* metrics_ = nullptr;
  uint64_t start_ns_ = 0;
  EventId row_ = 0;
};

}  // namespace wavetap::cuda
